"""The product of a large matrix with a panel of a few vectors, which is most of the solver's time.

BLAS first copies the large matrix into its own layout, and with only 8 to 48 vectors that copy takes as long as
the arithmetic. This kernel reads the matrix where it lies, in any order.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from shrinkage._support.arrays import Array
from shrinkage._support.compiled.decorators import callee, kernel
from shrinkage._support.compiled.lanes import HAS_AVX512, LANES, at, prefetch, spread

# Rows of a tile, whose 8 sums each stay in registers: AVX2 and NEON have room for 6, and AVX-512 for 12.
_TILE = 12 if HAS_AVX512 else 6
# Eight float32 sums suffice to keep the multipliers busy.
_SINGLE_TILE = 8
# Steps of a tile along and across contiguous lines, and the rows whose sums stay in cache together. On Zen 3
# these gave 35 to 45 GFLOP/s a core for 8 to 24 vectors, where BLAS gave 7 to 35.
_ALONG, _ACROSS, _BAND = 2048, 24, 2400


def add_product(matrix: Array, panel: Array, sums: Array) -> None:
    """`sums += matrix @ panel`, for a float64 matrix and two panels."""
    _add_product(matrix.__array_interface__["data"][0], *matrix.strides, panel, sums)


def tile_rows(number: Any) -> int:
    """The rows of a tile of this type."""
    return _TILE if number == ir.DoubleType() else _SINGLE_TILE


def tile_code(
    builder: Any, number: Any, line: Any, rows: Any, step: Any, depth: Any, panel: Any, sums: Any
) -> None:
    """In machine code: `sums[i] += sum_k cell * panel[k]` for one tile, with the cell at `line(i) + step(k)`.

    `panel` and `sums` are each an address of lanes, and a stride.
    """
    wide = ir.VectorType(number, LANES)
    # Rows beyond the last of `rows` do the work of the tile's first one again.
    counts = [rows.type(i) for i in range(tile_rows(number))]
    inside = [builder.select(builder.icmp_signed("<", i, rows), i, counts[0]) for i in counts]
    lines, places = [line(i) for i in inside], [at(builder, sums[0], sums[1], i, wide) for i in inside]
    totals = [cgutils.alloca_once_value(builder, builder.load(place, align=4)) for place in places]
    with cgutils.for_range(builder, depth) as loop:
        offset, factor = (
            step(loop.index),
            builder.load(at(builder, panel[0], panel[1], loop.index, wide), align=4),
        )
        for start, total in zip(lines, totals, strict=True):
            cell = builder.load(builder.inttoptr(builder.add(start, offset), number.as_pointer()), align=1)
            product = builder.fmul(spread(builder, cell, LANES), factor, flags=["contract"])
            builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)
    for total, place in zip(totals, places, strict=True):
        builder.store(builder.load(total), place, align=4)


@intrinsic
def _tile(
    typing: Any, matrix: Any, rows: Any, row_stride: Any, depth_stride: Any, panel: Any, sums: Any, stride: Any,
    depth: Any, ahead: Any, ahead_stride: Any, like: Any,
) -> Any:  # fmt: skip
    """`sums[i, :8] += sum_k matrix[i, k] * panel[k, :8]` for one tile, all given by address."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        matrix, rows, row_stride, depth_stride, panel, sums, stride, depth, ahead, ahead_stride, _ = arguments

        def step(k: Any) -> Any:
            prefetch(builder, ahead, ahead_stride, k)
            return builder.mul(depth_stride, k)

        def line(i: Any) -> Any:
            return builder.add(matrix, builder.mul(row_stride, i))

        tile_code(
            builder,
            context.get_value_type(like.dtype),
            line,
            rows,
            step,
            depth,
            (panel, stride),
            (sums, stride),
        )

    return types.void(*[types.int64] * 10, like), generate


@kernel
def _add_product(matrix: int, row_stride: int, depth_stride: int, panel: Array, sums: Array) -> None:
    source, target = np.int64(panel.ctypes.data), np.int64(sums.ctypes.data)
    multiply(matrix, row_stride, depth_stride, source, target, len(sums), len(panel), panel.shape[1], panel)


@callee
def multiply(
    matrix: int,
    row_stride: int,
    depth_stride: int,
    source: int,
    target: int,
    rows: int,
    depth: int,
    width: int,
    like: Array,
) -> None:
    """`add_product` for kernels, with the matrix, the panel and the sums given by address, typed `like` an array."""
    cell = like.itemsize
    height = _TILE if cell == 8 else _SINGLE_TILE
    # Follow the memory: along the rows if they are contiguous, otherwise across them in a few streams.
    along = abs(depth_stride) <= abs(row_stride)
    stretch, stride = _ALONG if along else _ACROSS, cell * width
    for band in range(0, rows, _BAND):
        for start in range(0, depth, stretch):
            length = min(stretch, depth - start)
            for tile in range(band, min(band + _BAND, rows), height):
                corner = matrix + tile * row_stride + start * depth_stride
                soon = corner + 4 * 64, depth_stride
                if along:
                    soon = corner + height * row_stride, cell * height if row_stride <= 4096 else 0
                for lane in range(0, stride, cell * LANES):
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
                        soon[0],
                        soon[1],
                        like,
                    )
