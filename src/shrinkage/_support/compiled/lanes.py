"""A SIMD vector for kernels: one row of an array, which is 8 float32 or float64 numbers.

Sparse kernels spend their time finding an entry, not computing with it. With one lane per lambda they serve
a whole block of lambdas for about the price of one. LLVM lowers the vector to whatever the processor has.
Lanes support + - * / with lanes or, on the right, a number; and `minimum` and `maximum`.
"""

import operator
from collections.abc import Sequence
from typing import Any

import llvmlite.binding
import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, overload, register_model

from shrinkage._support.arrays import Array

LANES, _CACHE_LINE = 8, 64

_FEATURES = numba.config.CPU_FEATURES
if _FEATURES is None:
    _FEATURES = "" if numba.config.CPU_NAME else llvmlite.binding.get_host_cpu_features().flatten()
HAS_AVX512 = "+avx512f" in _FEATURES


def aligned_zeros(count: int, dtype: Any, zeroed: bool = True) -> Array:
    """`count` lanes, of zeros if `zeroed`, as the rows of an array that starts on a cache line."""
    memory = (np.zeros if zeroed else np.empty)(count * LANES + _CACHE_LINE, dtype=dtype)
    start = -memory.__array_interface__["data"][0] % _CACHE_LINE // memory.itemsize
    return memory[start : start + count * LANES].reshape(count, LANES)


class Lanes(types.Type):
    """The Numba type of the vector."""

    def __init__(self, dtype: Any) -> None:
        self.dtype, self.count = dtype, LANES
        super().__init__(f"Lanes({dtype})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        super().__init__(
            manager, kind, ir.VectorType(manager.lookup(kind.dtype).get_value_type(), kind.count)
        )


def _row(context: Any, builder: Any, kind: Any, array: Any, row: Any, row_kind: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    rows = builder.bitcast(data, context.get_value_type(Lanes(kind.dtype)).as_pointer())
    return builder.gep(rows, [context.cast(builder, row, row_kind, types.intp)])


@intrinsic
def load(typing: Any, array: Any, row: Any) -> Any:
    """Row `row` of an array from `aligned_zeros`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_row(context, builder, array, arguments[0], arguments[1], row), align=4)

    return Lanes(array.dtype)(array, row), generate


@intrinsic
def zeros(typing: Any, array: Any) -> Any:
    """Lanes of zeros, in the precision of an array."""
    kind = Lanes(array.dtype)
    return kind(array), lambda context, builder, signature, arguments: context.get_value_type(kind)(None)


@intrinsic
def store(typing: Any, array: Any, row: Any, lanes: Any) -> Any:
    """Write row `row` of an array from `aligned_zeros`, in its own precision."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        place, convert = _row(context, builder, array, arguments[0], arguments[1], row), builder.fptrunc
        convert = builder.fpext if array.dtype.bitwidth > lanes.dtype.bitwidth else convert
        builder.store(convert(arguments[2], place.type.pointee), place, align=4)

    return types.void(array, row, lanes), generate


def as_lanes(context: Any, builder: Any, value: Any, kind: Any, lanes: Lanes) -> Any:
    """In machine code: `value` if it is lanes already, and otherwise that number in every lane."""
    if isinstance(kind, Lanes):
        return value
    return spread(builder, context.cast(builder, value, kind, lanes.dtype), lanes.count)


def spread(builder: Any, number: Any, count: int) -> Any:
    """In machine code: a vector of `count` copies of a number."""
    first = builder.insert_element(ir.VectorType(number.type, count)(ir.Undefined), number, ir.IntType(32)(0))
    return shuffled(builder, first, [0] * count)


def shuffled(builder: Any, vector: Any, places: Sequence[int]) -> Any:
    """In machine code: the numbers at some `places` of a vector."""
    if list(places) == list(range(vector.type.count)):
        return vector
    return builder.shuffle_vector(vector, vector, ir.VectorType(ir.IntType(32), len(places))(list(places)))


def at(builder: Any, address: Any, step: Any, times: Any, kind: Any) -> Any:
    """In machine code: a pointer to the `kind` at `address + step * times`."""
    return builder.inttoptr(builder.add(address, builder.mul(step, times)), kind.as_pointer())


def prefetch(builder: Any, *place: Any) -> None:
    """In machine code: begin to load a place, given as for `at`, into the cache. It need not be valid."""
    integer = ir.IntType(32)
    signature = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, integer, integer, integer])
    function = builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], signature)
    builder.call(function, [at(builder, *place, ir.IntType(8)), integer(0), integer(3), integer(1)])  # type: ignore[call-arg]


def _binary(instruction: Any) -> Any:
    def typed(typing: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return instruction(builder, arguments[0], as_lanes(context, builder, arguments[1], right, left))

        return left(left, right), generate

    return intrinsic(typed)


minimum = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
maximum = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))


@intrinsic
def any_positive(typing: Any, lanes: Any) -> Any:
    """Whether any lane is above 0."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        mask = builder.bitcast(
            builder.fcmp_ordered(">", arguments[0], arguments[0].type(None)), ir.IntType(lanes.count)
        )
        return builder.icmp_unsigned("!=", mask, mask.type(0))

    return types.boolean(lanes), generate


def _overload(function: Any, instruction: str) -> None:
    compute = _binary(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"]))

    @overload(function)
    def choose(left, right):  # type: ignore[no-untyped-def]  # Numba wants the two signatures to be identical
        return (lambda left, right: compute(left, right)) if isinstance(left, Lanes) else None


for _function, _instruction in (
    (operator.add, "fadd"),
    (operator.sub, "fsub"),
    (operator.mul, "fmul"),
    (operator.truediv, "fdiv"),
):
    _overload(_function, _instruction)
