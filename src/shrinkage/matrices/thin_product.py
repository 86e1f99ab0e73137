"""The product of a large matrix with a panel of a few vectors, which is most of the solver's time.

BLAS first copies the large matrix into its own layout, and with only 8 to 48 vectors that copy takes as long as
the arithmetic. This kernel reads the matrix where it lies, in any order.
"""

from typing import Any

import llvmlite.binding
import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from shrinkage._support.arrays import Array
from shrinkage._support.compiled.decorators import kernel

_FEATURES = numba.config.CPU_FEATURES
if _FEATURES is None:
    _FEATURES = "" if numba.config.CPU_NAME else llvmlite.binding.get_host_cpu_features().flatten()
# Rows of a tile, whose 8 sums each stay in registers: AVX2 and NEON have room for 6, and AVX-512 for 12.
_TILE = 12 if "+avx512f" in _FEATURES else 6
# Steps of a tile along and across contiguous lines, and the rows whose sums stay in cache together. On Zen 3
# these gave 35 to 45 GFLOP/s a core for 8 to 24 vectors, where BLAS gave 7 to 35.
_ALONG, _ACROSS, _BAND = 2048, 24, 2400


def add_product(matrix: Array, panel: Array, sums: Array) -> None:
    """`sums += matrix @ panel`, for a float64 matrix and two panels."""
    multiply(matrix.__array_interface__["data"][0], *matrix.strides, panel, sums)


@intrinsic
def _tile(
    typing: Any, matrix: Any, rows: Any, row_stride: Any, depth_stride: Any, panel: Any, sums: Any, stride: Any,
    depth: Any, ahead: Any, ahead_stride: Any,
) -> Any:  # fmt: skip
    """`sums[i, :8] += sum_k matrix[i, k] * panel[k, :8]` for `_TILE` rows, all given by address."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        matrix, rows, row_stride, depth_stride, panel, sums, stride, depth, ahead, ahead_stride = arguments
        wide, integer = ir.VectorType(ir.DoubleType(), 8), ir.IntType(32)

        def at(base: Any, step: Any, times: Any, kind: Any) -> Any:
            return builder.inttoptr(builder.add(base, builder.mul(step, times)), kind.as_pointer())

        # Rows beyond the end of the matrix do the work of the tile's first one again.
        counts = [rows.type(i) for i in range(_TILE)]
        inside = [builder.select(builder.icmp_signed("<", i, rows), i, counts[0]) for i in counts]
        places = [at(sums, stride, i, wide) for i in inside]
        totals = [cgutils.alloca_once_value(builder, builder.load(place, align=8)) for place in places]
        lines = [builder.add(matrix, builder.mul(row_stride, i)) for i in inside]
        prefetch_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, integer, integer, integer])
        prefetch = builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], prefetch_type)
        with cgutils.for_range(builder, depth) as loop:
            soon = at(ahead, ahead_stride, loop.index, ir.IntType(8))
            builder.call(prefetch, [soon, integer(0), integer(3), integer(1)])
            factor = builder.load(at(panel, stride, loop.index, wide), align=8)
            for line, total in zip(lines, totals, strict=True):
                value = builder.load(at(line, depth_stride, loop.index, ir.DoubleType()), align=1)
                value = builder.insert_element(wide(ir.Undefined), value, integer(0))
                value = builder.shuffle_vector(value, value, ir.VectorType(integer, 8)(None))
                product = builder.fmul(value, factor, flags=["contract"])
                builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)
        for total, place in zip(totals, places, strict=True):
            builder.store(builder.load(total), place, align=8)

    return types.void(*[types.int64] * 10), generate


@kernel
def multiply(matrix: int, row_stride: int, depth_stride: int, panel: Array, sums: Array) -> None:
    """`add_product` for kernels, with the address and the strides of the matrix."""
    (depth, width), source, target = panel.shape, np.int64(panel.ctypes.data), np.int64(sums.ctypes.data)
    rows = len(sums)
    # Follow the memory: along the rows if they are contiguous, otherwise across them in a few streams.
    along = abs(depth_stride) <= abs(row_stride)
    stretch, stride = _ALONG if along else _ACROSS, 8 * width
    for band in range(0, rows, _BAND):
        for start in range(0, depth, stretch):
            length = min(stretch, depth - start)
            for tile in range(band, min(band + _BAND, rows), _TILE):
                corner = matrix + tile * row_stride + start * depth_stride
                ahead, step = corner + 4 * 64, depth_stride
                if along:
                    ahead, step = corner + _TILE * row_stride, 8 * _TILE if row_stride <= 4096 else 0
                for lane in range(0, stride, 64):
                    factors, totals = source + start * stride + lane, target + tile * stride + lane
                    _tile(
                        corner,
                        rows - tile,
                        row_stride,
                        depth_stride,
                        factors,
                        totals,
                        stride,
                        length,
                        ahead,
                        step,
                    )
