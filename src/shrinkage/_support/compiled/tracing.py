"""Formulas that are written for NumPy, turned into vector code for kernels.

A formula is called once with `Traced` arguments, which write down each operation. exp and log become
polynomials: the C library's take one number at a time, and without AVX-512 so do NumPy's.
"""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba.core import types
from numba.core.types.containers import UniTuple
from numba.extending import intrinsic
from numpy.lib.mixins import NDArrayOperatorsMixin

from shrinkage._support.compiled.lanes import LANES, Lanes, as_lanes, shuffled

_LANES = Lanes(types.float64)
_ARITHMETIC = {np.add: "fadd", np.subtract: "fsub", np.multiply: "fmul", np.true_divide: "fdiv"}


class _Format(NamedTuple):
    dtype: Any
    bits: int
    fraction: int  # the bits of the fraction
    bias: int  # of the exponent
    largest: float  # constants are cut to this size
    # log(2) in two parts, of which the first times any exponent is exact.
    log_2_high: float
    log_2_low: float
    exp_terms: int
    log_terms: int


_DOUBLE = _Format(
    np.float64, 64, 52, 1023, np.inf, 0.693147180369123816490, 1.90821492927058770002e-10, 13, 10
)
_SINGLE = _Format(np.float32, 32, 23, 127, 1e30, 0.693359375, -2.12194440e-4, 7, 4)
# In float32 an exponent is cut to this size, which leaves room for a weight at both ends of the range.
_SINGLE_EXPONENT = 60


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
    """Lanes of float64 or float32 in the code that `builder` is writing; or such lanes for each of several outputs."""

    def __init__(self, builder: Any, value: Any) -> None:
        self.builder, self.value = builder, value
        self.format = _DOUBLE if value.type.element == ir.DoubleType() else _SINGLE

    def __array_ufunc__(self, function: Any, method: str, *inputs: Any, out: Any = None) -> "Traced":
        builder = self.builder
        if function in (np.exp, np.log):
            return _exp(self) if function is np.exp else _log(self)
        count = max(own.value.type.count for own in inputs if isinstance(own, Traced))
        values = [self._widened(own, count) for own in inputs]
        if function is np.negative:
            return Traced(builder, builder.fneg(*values))
        if function in (np.maximum, np.minimum):  # NaN in the first argument stays
            second = builder.fcmp_ordered("<" if function is np.maximum else ">", *values)
            return Traced(builder, builder.select(second, *values[::-1]))
        return Traced(builder, getattr(builder, _ARITHMETIC[function])(*values, flags=["contract"]))

    def _widened(self, operand: Any, count: int) -> Any:
        """A vector of `count` numbers, in which a constant or the lanes of one output serve all outputs."""
        if isinstance(operand, Traced):
            own = operand.value.type.count
            return shuffled(self.builder, operand.value, [place % own for place in range(count)])
        largest = self.format.largest
        return ir.VectorType(self.value.type.element, count)(min(max(float(operand), -largest), largest))

    def clip(self: Any, low: float, high: float) -> Any:
        """As an array's."""
        return np.minimum(np.maximum(self, low), high)

    def sum(self, axis: int, keepdims: bool) -> Any:
        """The sum over the outputs."""
        return reduce(np.add, self._outputs())

    def max(self, axis: int, keepdims: bool) -> Any:
        """The largest of the outputs."""
        return reduce(np.maximum, self._outputs())

    def _outputs(self) -> list[Any]:
        parts = (range(first, first + LANES) for first in range(0, self.value.type.count, LANES))
        return [Traced(self.builder, shuffled(self.builder, self.value, part)) for part in parts]

    def on_bits(self, *steps: tuple[str, int]) -> "Traced":
        """The number whose bits follow from these by some integer instructions, each with its operand."""
        integers = ir.VectorType(ir.IntType(self.format.bits), self.value.type.count)
        bits = self.builder.bitcast(self.value, integers)
        for instruction, operand in steps:
            bits = getattr(self.builder, instruction)(bits, integers(operand))
        return Traced(self.builder, self.builder.bitcast(bits, self.value.type))


def _exp(x: Traced) -> Traced:
    """exp(x) = 2^k exp(r) with |r| <= log(2) / 2, and Taylor's series for exp(r)."""
    form = x.format
    x = x if form is _DOUBLE else x.clip(-_SINGLE_EXPONENT, _SINGLE_EXPONENT)
    # Adding this rounds a number to a whole one, which is then in the lowest bits.
    rounder = 1.5 * 2.0**form.fraction
    rounded = x * (1 / math.log(2)) + rounder
    k = rounded - rounder
    r = x - k * form.log_2_high - k * form.log_2_low
    series = 1 + r * _polynomial(r, [1 / math.factorial(power + 1) for power in range(form.exp_terms)])
    return series * rounded.on_bits(("add", form.bias), ("shl", form.fraction))


def _log(x: Traced) -> Traced:
    """x = 2^k m with m between sqrt(1/2) and sqrt(2), and log m = 2 atanh(s) with s = (m - 1) / (m + 1)."""
    form, fraction = x.format, x.format.fraction
    one, root_half = np.array([1, math.sqrt(0.5)], form.dtype).view(f"int{form.bits}").tolist()
    moved = x.on_bits(("add", one - root_half))
    m = moved.on_bits(("and_", (1 << fraction) - 1), ("add", root_half))
    # AVX2 cannot convert long integers, so the exponent is put into the lowest bits of 2^fraction.
    k = moved.on_bits(("lshr", fraction), ("or_", (form.bias + fraction) << fraction))
    s = (m - 1) / (m + 1)
    series = _polynomial(s * s, [2 / (2 * power + 1) for power in range(form.log_terms)])
    return (k - (2.0**fraction + form.bias)) * math.log(2) + s * series


def _polynomial(x: Traced, terms: Sequence[Any]) -> Any:
    """Estrin's scheme: terms are combined in pairs, so that few operations wait for each other."""
    if len(terms) == 1:
        return terms[0]
    pairs = [low + high * x for low, high in zip(terms[::2], terms[1::2], strict=False)]
    return _polynomial(x * x, [*pairs, *terms[2 * len(pairs) :]])
