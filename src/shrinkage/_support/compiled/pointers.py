"""Plain pointers for the kernels, which Numba compiles in about half the time of arrays, and vector operations."""

from typing import Any

import numpy as np
from numba.core import cgutils, types
from numba.core.types.containers import BaseTuple
from numba.core.types.misc import CPointer
from numba.extending import intrinsic

from shrinkage._support.compiled.decorators import callee, fortran

# The first cell of a contiguous array. It can be indexed, and knows no length.
Pointer = Any

_potrf = fortran("lapack", "dpotrf", 5)


@intrinsic
def pointers(typing: Any, named: Any) -> Any:
    """A named tuple with a pointer in place of each array."""
    kinds = [CPointer(kind.dtype) if isinstance(kind, types.Array) else kind for kind in named]
    result = BaseTuple.from_types(kinds, named.instance_class)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = [
            context.make_array(kind)(context, builder, value).data if isinstance(kind, types.Array) else value
            for kind, value in zip(named, cgutils.unpack_tuple(builder, arguments[0]), strict=True)
        ]
        return context.make_tuple(builder, result, values)

    return result(named), generate


@intrinsic
def after(typing: Any, pointer: Any, count: Any) -> Any:
    """The pointer `count` cells further on."""
    return pointer(pointer, types.intp), lambda context, builder, _, given: builder.gep(given[0], given[1:])


@intrinsic
def as_float32(typing: Any, pointer: Any) -> Any:
    """The same memory, read as float32."""
    kind = CPointer(types.float32)
    return kind(pointer), lambda context, builder, _, given: builder.bitcast(
        given[0], context.get_value_type(kind)
    )


@intrinsic
def _address(typing: Any, pointer: Any) -> Any:
    return types.uintp(pointer), lambda context, builder, _, given: builder.ptrtoint(given[0], cgutils.intp_t)


def _marker(*attributes: str) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        for attribute in attributes:
            builder.function.attributes.add(attribute)

    return intrinsic(lambda typing: (types.void(), generate))


# A function that calls the first is compiled once, and not again in each caller. With the second its loops are
# not unrolled or vectorised either, which takes long and only slows a loop over one group.
not_inlined, scalar_code = _marker("noinline"), _marker("noinline", "optsize", "noimplicitfloat")


@callee
def dot(left: Pointer, right: Pointer, count: int) -> float:
    not_inlined()
    total = np.float32(0)  # it takes the type of the terms
    for i in range(count):
        total += left[i] * right[i]
    return total  # type: ignore[return-value]


@callee
def add(multiple: float, source: Pointer, target: Pointer, count: int) -> None:
    not_inlined()
    for i in range(count):
        target[i] += multiple * source[i]


@callee
def copy(source: Pointer, target: Pointer, count: int) -> None:
    not_inlined()
    for i in range(count):
        target[i] = source[i]


@callee
def clear(target: Pointer, count: int) -> None:
    for i in range(count):
        target[i] = 0.0


@callee
def cholesky(matrix: Pointer, order: int, arguments: Pointer) -> bool:
    """Overwrite the upper triangle with R, where R'R was the matrix. `arguments` is room for three int32."""
    # Fortran takes every argument by address, and to it the upper triangle is the lower ("L").
    arguments[0], arguments[1] = 0x4C4C4C4C, order
    size = _address(after(arguments, 1))
    _potrf(_address(arguments), size, _address(matrix), size, _address(after(arguments, 2)))
    return arguments[2] == 0


@callee
def solve_negated(factor: Pointer, order: int, vector: Pointer) -> None:
    """Multiply `vector` by `-(R'R)^-1`."""
    scalar_code()
    for a in range(order):
        row = after(factor, a * order + a)
        vector[a] /= row[0]
        add(-vector[a], after(row, 1), after(vector, a + 1), order - a - 1)
    for a in range(order - 1, -1, -1):
        row = after(factor, a * order + a)
        vector[a] = -(vector[a] + dot(after(row, 1), after(vector, a + 1), order - a - 1)) / row[0]
