"""Formulas that are written for NumPy, turned into vector code for kernels.

A formula is called once with `Traced` arguments, which write down each operation. exp and log become
polynomials: the C library's take one number at a time, and without AVX-512 so do NumPy's.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import types
from numba.core.types.containers import UniTuple
from numba.extending import intrinsic
from numpy.lib.mixins import NDArrayOperatorsMixin

from shrinkage._support.compiled.lanes import Lanes, as_lanes

_LANES = Lanes(types.float64)
_NUMBERS, _INTEGERS = (
    ir.VectorType(ir.DoubleType(), _LANES.count),
    ir.VectorType(ir.IntType(64), _LANES.count),
)
_ARITHMETIC = {np.add: "fadd", np.subtract: "fsub", np.multiply: "fmul", np.true_divide: "fdiv"}
# log(2) in two parts, of which the first times any exponent is exact.
_LOG_2_HIGH, _LOG_2_LOW = 0.693147180369123816490, 1.90821492927058770002e-10
# Adding this rounds a number to a whole one, which is then in the lowest bits.
_ROUNDER = 1.5 * 2.0**52


def traced(formula: Callable[..., Any], results: int = 1) -> Any:
    """`formula` for kernels. It takes one tuple of float64 lanes or numbers, and gives lanes or a tuple of them.

    The formula may use + - * /, `maximum`, `minimum`, `clip`, `exp` of -700 to 700, and `log` of positive numbers.
    """

    def typed(typing: Any, arguments: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
            values = (builder.extract_value(packed[0], i) for i in range(len(arguments)))
            lanes = (as_lanes(context, builder, *own, _LANES) for own in zip(values, arguments, strict=True))
            found = formula(*(Traced(builder, own) for own in lanes))
            if results == 1:
                return found.value
            return context.make_tuple(builder, signature.return_type, [own.value for own in found])

        return (_LANES if results == 1 else UniTuple(_LANES, results))(arguments), generate

    return intrinsic(typed)


class Traced(NDArrayOperatorsMixin):
    """Lanes of float64 in the code that `builder` is writing."""

    def __init__(self, builder: Any, value: Any) -> None:
        self.builder, self.value = builder, value

    def __array_ufunc__(self, function: Any, method: str, *inputs: Any, out: Any = None) -> "Traced":
        builder = self.builder
        if function in (np.exp, np.log):
            return _exp(self) if function is np.exp else _log(self)
        values = [own.value if isinstance(own, Traced) else _NUMBERS(float(own)) for own in inputs]
        if function is np.negative:
            return Traced(builder, builder.fneg(*values))
        if function in (np.maximum, np.minimum):  # NaN in the first argument stays
            second = builder.fcmp_ordered("<" if function is np.maximum else ">", *values)
            return Traced(builder, builder.select(second, *values[::-1]))
        return Traced(builder, getattr(builder, _ARITHMETIC[function])(*values, flags=["contract"]))

    def clip(self: Any, low: float, high: float) -> Any:
        """As an array's."""
        return np.minimum(np.maximum(self, low), high)

    def on_bits(self, *steps: tuple[str, int]) -> "Traced":
        """The number whose bits follow from these by some integer instructions, each with its operand."""
        bits = self.builder.bitcast(self.value, _INTEGERS)
        for instruction, operand in steps:
            bits = getattr(self.builder, instruction)(bits, _INTEGERS(operand))
        return Traced(self.builder, self.builder.bitcast(bits, _NUMBERS))


def _exp(x: Traced) -> Traced:
    """exp(x) = 2^k exp(r) with |r| <= log(2) / 2, and Taylor's series for exp(r)."""
    rounded = x * (1 / math.log(2)) + _ROUNDER
    k = rounded - _ROUNDER
    r = x - k * _LOG_2_HIGH - k * _LOG_2_LOW
    series = 1 + r * _polynomial(r, [1 / math.factorial(power) for power in range(1, 14)])
    return series * rounded.on_bits(("add", 1023), ("shl", 52))


def _log(x: Traced) -> Traced:
    """x = 2^k m with m between sqrt(1/2) and sqrt(2), and log m = 2 atanh(s) with s = (m - 1) / (m + 1)."""
    one, root_half = np.array([1, math.sqrt(0.5)]).view(np.int64).tolist()
    moved = x.on_bits(("add", one - root_half))
    m = moved.on_bits(("and_", (1 << 52) - 1), ("add", root_half))
    # AVX2 cannot convert integers, so the exponent is put into the lowest bits of 2^52.
    k = moved.on_bits(("lshr", 52), ("or_", (1023 + 52) << 52)) - (2.0**52 + 1023)
    s = (m - 1) / (m + 1)
    return k * math.log(2) + s * _polynomial(s * s, [2 / (2 * power + 1) for power in range(10)])


def _polynomial(x: Traced, terms: Sequence[Any]) -> Any:
    """Estrin's scheme: terms are combined in pairs, so that few operations wait for each other."""
    if len(terms) == 1:
        return terms[0]
    pairs = [low + high * x for low, high in zip(terms[::2], terms[1::2], strict=False)]
    return _polynomial(x * x, [*pairs, *terms[2 * len(pairs) :]])
