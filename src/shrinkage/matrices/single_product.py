"""Eight vectors times a large matrix, in float32. The cells may be small integers, which are converted in registers.

The machine's vectors follow the matrix's memory: across its columns in C order, and down its rows in Fortran order.
Where that side is no whole number of vectors, the last one overlaps the one before.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.types.containers import UniTuple
from numba.extending import intrinsic

from shrinkage._support.arrays import Array
from shrinkage._support.compiled.decorators import callee, kernel
from shrinkage._support.compiled.lanes import HAS_AVX512, LANES, at, prefetch, shuffled, spread

# The numbers in one of the machine's vectors. Neither side of the matrix may be shorter.
WIDTH = 16 if HAS_AVX512 else 8
# Steps across and along contiguous lines before the sums are stored, and the columns whose sums stay in cache.
_ACROSS, _ALONG, _BAND = 24, 64, 2400


def rounding(rows: int) -> float:
    """Bounds the error of a product as a share of the sum of its terms' sizes, with their own rounding.

    Each term passes through the additions of one stretch, and then through one for each stretch.
    """
    return (_ALONG + rows / _ACROSS + 12) * 2.0**-24


def new_factors(rows: int) -> Array:
    """Room for the eight vectors, which `_place` arranges."""
    return np.zeros((rows + WIDTH) * LANES, dtype=np.float32)


def new_sums(columns: int) -> Array:
    """Room for the eight products, as rows."""
    return np.zeros((LANES, (columns + WIDTH) | WIDTH), dtype=np.float32)


def _stretch(along: bool) -> Any:
    """Adds `count` steps to the sums of `WIDTH` columns, or if `along` to those of one."""

    def typed(typing: Any, sample: Any, arguments: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
            cells, step, factors, count, sums, stride, ahead = cgutils.unpack_tuple(builder, values[1])
            number, whole = ir.FloatType(), ir.IntType(64)
            wide, stored = (
                ir.VectorType(number, WIDTH),
                ir.VectorType(context.get_data_type(sample.dtype), WIDTH),
            )
            totals = [cgutils.alloca_once_value(builder, wide(None)) for _ in range(LANES)]
            with cgutils.for_range(builder, count) as loop:
                prefetch(builder, ahead, step, loop.index)
                line = builder.load(at(builder, cells, step, loop.index, stored), align=1)
                if sample.dtype != types.float32:
                    line = (builder.sitofp if sample.dtype.signed else builder.uitofp)(line, wide)
                kind = wide if along else number
                first = at(builder, factors, whole(4 * LANES * (WIDTH if along else 1)), loop.index, kind)
                for lane, total in enumerate(totals):
                    factor = builder.load(builder.gep(first, [whole(lane)]), align=4)
                    product = builder.fmul(
                        line, factor if along else spread(builder, factor, WIDTH), flags=["contract"]
                    )
                    builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)
            for lane, total in enumerate(totals):
                found = _halved(builder, builder.load(total)) if along else builder.load(total)
                target = at(builder, sums, stride, whole(lane), found.type)
                builder.store(builder.fadd(builder.load(target, align=4), found), target, align=4)

        return types.void(sample, UniTuple(types.int64, 7)), generate

    return intrinsic(typed)


def _halved(builder: Any, vector: Any) -> Any:
    """In machine code: the sum of a vector, by adding its halves."""
    while (count := vector.type.count // 2) > 0:
        halves = range(count), range(count, 2 * count)
        vector = builder.fadd(*(shuffled(builder, vector, half) for half in halves))
    return vector


_add_across, _add_along = _stretch(False), _stretch(True)


@callee
def _place(vector: Array, matrix: tuple, lane: int, factors: Array) -> None:
    """Make `vector` one of the `factors`. `matrix` is as for `_multiply`."""
    rows, along = matrix[2], matrix[4] < matrix[5]
    for i in range(rows):
        # The last vector begins at `rows - WIDTH`, and has zeros for the rows of the one before.
        slot = i if i < rows // WIDTH * WIDTH else i + WIDTH - rows % WIDTH
        slot = (slot // WIDTH * LANES + lane) * WIDTH + slot % WIDTH if along else i * LANES + lane
        factors[slot] = vector[i]


@callee
def _multiply(matrix: tuple, factors: Array, sums: Array) -> None:
    """Fill `sums`. `matrix` holds an array of its type, its address, its shape and its strides."""
    sample, cells, rows, columns, down, across = matrix
    source, target, stride = np.int64(factors.ctypes.data), np.int64(sums.ctypes.data), 4 * sums.shape[1]
    for lane in range(LANES):
        for j in range(np.uint64(sums.shape[1])):
            sums[lane, j] = 0
    if down < across:
        steps = rows // WIDTH
        for band in range(0, columns, _BAND):
            for start in range(0, steps + _ALONG * (rows % WIDTH > 0), _ALONG):
                last = start >= steps
                corner, count = (
                    min(start * WIDTH, rows - WIDTH) * down,
                    1 if last else min(_ALONG, steps - start),
                )
                own = source + 4 * LANES * WIDTH * min(start, steps)
                for j in range(band, min(band + _BAND, columns)):
                    first = cells + corner + j * across
                    _add_along(
                        sample, (first, WIDTH * down, own, count, target + 4 * j, stride, first + 2 * across)
                    )
        return
    for band in range(0, columns, _BAND):
        for start in range(0, rows, _ACROSS):
            own, count = source + 4 * LANES * start, min(_ACROSS, rows - start)
            for j in range(band, min(band + _BAND, columns), WIDTH):
                first = cells + start * down + min(j, columns - WIDTH) * across
                _add_across(sample, (first, down, own, count, target + 4 * j, stride, first + 192))
    for lane in range(LANES):
        for j in range(columns // WIDTH * WIDTH, columns):
            sums[lane, j] = sums[lane, j + WIDTH - columns % WIDTH]


@kernel
def products(matrix: tuple, vectors: Array, factors: Array, sums: Array) -> None:
    """Fill the first rows of `sums` with `vectors @ matrix`."""
    for lane in range(len(vectors)):
        _place(vectors[lane], matrix, lane, factors)
    _multiply(matrix, factors, sums)
