"""The product of a large matrix with a few vectors, which is most of the solver's time.

BLAS first copies the large matrix into its own layout, and with only 4 to 48 vectors that copy takes as long as
the arithmetic. This kernel reads the matrix where it lies, in any order. It needs 32 wide registers, so on a
processor without AVX-512 `suits` is false and BLAS is used.
"""

from typing import Any

import llvmlite.binding
import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic
from numpy import uint64

from shrinkage._support.arrays import Array, plain
from shrinkage._support.compiled.decorators import kernel

_LANES = 8  # numbers in a register, and rows of the matrix in a tile
_BAND = 256  # rows of the matrix whose sums stay in cache together
_AVAILABLE = numba.config.CPU_NAME is None and bool(llvmlite.binding.get_host_cpu_features().get("avx512f"))


def suits(matrix: Array, count: int) -> bool:
    """Whether `thin_product` beats BLAS for `count` vectors."""
    return _AVAILABLE and 1 < count <= 48 and matrix.size > 50_000 and len(matrix) >= 8


def thin_product(vectors: Array, matrix: Array) -> Array:
    """`vectors @ matrix.T`, in float64."""
    (count, depth), width = vectors.shape, -(-len(vectors) // _LANES) * _LANES
    result, work = np.empty((count, len(matrix))), np.empty((depth + _BAND + 1) * width)
    address = matrix.ctypes.data
    _multiply(plain(vectors), address, *matrix.strides, work, result)
    return result


def _tile(registers: int) -> Any:
    """Machine code for `sums[i, :] += sum_k matrix[i, k] * panel[k, :]`, on 8 rows and `registers` * 8 columns."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        matrix, row_stride, depth_stride, panel, sums, stride, depth, ahead, ahead_stride = arguments
        wide, integer = ir.VectorType(ir.DoubleType(), _LANES), ir.IntType(32)

        def at(base: Any, step: Any, times: Any, kind: Any, extra: int = 0) -> Any:
            times = base.type(times) if isinstance(times, int) else times
            address = builder.add(builder.add(base, builder.mul(step, times)), base.type(extra))
            return builder.inttoptr(address, kind.as_pointer())

        places = [[at(sums, stride, i, wide, 64 * r) for r in range(registers)] for i in range(_LANES)]
        totals = [
            [cgutils.alloca_once_value(builder, builder.load(p, align=8)) for p in row] for row in places
        ]
        prefetch_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, integer, integer, integer])
        prefetch = builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], prefetch_type)
        with cgutils.for_range(builder, depth) as loop:
            soon = at(ahead, ahead_stride, loop.index, ir.IntType(8))
            builder.call(prefetch, [soon, integer(0), integer(3), integer(1)])
            factors = [
                builder.load(at(panel, stride, loop.index, wide, 64 * r), align=8) for r in range(registers)
            ]
            column = builder.add(matrix, builder.mul(depth_stride, loop.index))
            for i, row in enumerate(totals):
                value = builder.load(at(column, row_stride, i, ir.DoubleType()), align=1)
                value = builder.insert_element(wide(ir.Undefined), value, integer(0))
                value = builder.shuffle_vector(value, value, ir.VectorType(integer, _LANES)(None))
                for total, factor in zip(row, factors, strict=True):
                    product = builder.fmul(value, factor, flags=["contract"])
                    builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)
        for row, row_places in zip(totals, places, strict=True):
            for total, place in zip(row, row_places, strict=True):
                builder.store(builder.load(total), place, align=8)

    def typed(
        context: Any, matrix: Any, row_stride: Any, depth_stride: Any, panel: Any, sums: Any, stride: Any,
        depth: Any, ahead: Any, ahead_stride: Any,
    ) -> Any:  # fmt: skip
        return types.void(*[types.int64] * 9), generate

    return intrinsic(typed)


_tile_8, _tile_16, _tile_24 = _tile(1), _tile(2), _tile(3)


@kernel
def _multiply(
    vectors: Array, matrix: int, row_stride: int, depth_stride: int, work: Array, result: Array
) -> None:
    (count, depth), rows = vectors.shape, result.shape[1]
    width = (count + 7) // 8 * 8
    # `work` holds, from a cache line's start: the vectors side by side, then a band's sums.
    panel = (-np.int64(work.ctypes.data) % 64) // 8
    sums, origin = panel + depth * width, np.int64(work.ctypes.data)
    for k in range(depth):
        for vector in range(width):
            work[uint64(panel + k * width + vector)] = (
                vectors[uint64(vector), uint64(k)] if vector < count else 0.0
            )
    # Follow the memory: along the rows if they are contiguous, otherwise across them in a few streams.
    along = abs(depth_stride) <= abs(row_stride)
    stretch = 512 if along else 32
    for band in range(0, rows, _BAND):
        size = min(_BAND, rows - band)
        for i in range(_BAND * width):
            work[uint64(sums + i)] = 0.0
        for start in range(0, depth, stretch):
            length = min(stretch, depth - start)
            for tile in range(0, size, 8):
                # The last tile steps back to stay inside the matrix.
                corner = matrix + min(band + tile, rows - 8) * row_stride + start * depth_stride
                ahead, step = corner + 4 * 64, depth_stride
                if along:
                    ahead, step = corner + 8 * row_stride, 64 if row_stride <= 8 * stretch else 0
                done = 0
                while done < width:
                    source, target = (
                        origin + 8 * (panel + start * width + done),
                        origin + 8 * (sums + tile * width + done),
                    )
                    if width - done == 8:
                        _tile_8(
                            corner, row_stride, depth_stride, source, target, 8 * width, length, ahead, step
                        )
                        done += 8
                    elif width - done in (16, 32):
                        _tile_16(
                            corner, row_stride, depth_stride, source, target, 8 * width, length, ahead, step
                        )
                        done += 16
                    else:
                        _tile_24(
                            corner, row_stride, depth_stride, source, target, 8 * width, length, ahead, step
                        )
                        done += 24
        for tile in range(0, size, 8):
            first = min(band + tile, rows - 8)
            for vector in range(count):
                for i in range(8):
                    result[uint64(vector), uint64(first + i)] = work[
                        uint64(sums + (tile + i) * width + vector)
                    ]
