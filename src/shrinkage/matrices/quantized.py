"""Eight vectors times a matrix, both rounded to 16-bit integers, of which one instruction multiplies and adds pairs.

Each column and each vector has its own scale in every stretch of rows, at which its length there is about 2^15.
So no cell overflows, and by Cauchy and Schwarz no sum passes 2^31. A word holds the cells of two rows, and the words
of `WIDTH` columns lie together.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.types.containers import UniTuple
from numba.extending import intrinsic
from numpy import float32, int32, uint64

from shrinkage._support.arrays import Array
from shrinkage._support.compiled.decorators import callee, inlined, kernel
from shrinkage._support.compiled.lanes import LANES, at, prefetch, shuffled, spread
from shrinkage.matrices.single_product import WIDTH as _VECTOR

# Two of the machine's vectors for four lambdas at a time need half the broadcasts of one for eight.
WIDTH, _LANES_AT_ONCE = 2 * _VECTOR, 4
_STRETCH, _LENGTH = 96, 32_000.0
_PAIRS = _STRETCH // 2
# Bounds the error of a product as a share of the two lengths. Each cell of either side is off by half a unit, and
# the margin covers the float32 arithmetic of millions of rows.
ROUNDING = 1.01 * _STRETCH**0.5 / _LENGTH
# The columns that are rounded at a time, whose stretch stays in the second cache.
_BAND = 768
# A column with a larger scale has a useless bound. Cut to this, its products are at least finite.
_LARGEST_SCALE = 1e25


def new_layout(rows: int, columns: int) -> tuple[Array, Array]:
    """Room for a matrix: its words and its scales."""
    blocks = -(-columns // WIDTH)
    return np.empty((blocks, (rows + 1) // 2, WIDTH), int32), np.empty(
        (blocks, -(-rows // _STRETCH), WIDTH), float32
    )


def new_sums(columns: int) -> Array:
    """Room for the eight products, as rows."""
    return np.empty((LANES, (columns + WIDTH) | WIDTH), dtype=float32)


def new_factors(rows: int) -> tuple[Array, Array]:
    """Room for the eight vectors, which `place` arranges."""
    return np.zeros(((rows + 1) // 2, LANES), int32), np.zeros((-(-rows // _STRETCH), LANES), float32)


def fill(x: Array, centers: Array, columns: slice, layout: tuple[Array, Array], squares: Array) -> None:
    """Round some `columns` of `x - centers`, and add up their `squares`."""
    room = (
        np.zeros((_STRETCH + 1, _BAND), float32),
        np.empty(_BAND),
        np.empty(_BAND, float32),
        np.empty(_BAND, int32),
    )
    if x.flags.carray and x.dtype == np.float64:
        _fill(x, 0, centers, columns.start, columns.stop, *layout, squares, *room)
        return
    for left in range(columns.start, columns.stop, _BAND):
        band = np.array(x[:, left : min(left + _BAND, columns.stop)], np.float64, order="C")
        _fill(band, left, centers, left, left + band.shape[1], *layout, squares, *room)


@inlined
def _word(even: float, odd: float) -> int:
    return (int32(np.rint(even)) & 0xFFFF) | (int32(np.rint(odd)) << 16)  # type: ignore[return-value]


@kernel
def _fill(
    x: Array, origin: int, centers: Array, start: int, stop: int, words: Array, scales: Array, squares: Array,
    tile: Array, sums: Array, inverse: Array, line: Array,
) -> None:  # fmt: skip
    """Column `origin` of the matrix is the first of `x`."""
    for top in range(0, len(x), _STRETCH):
        height = min(_STRETCH, len(x) - top)
        for left in range(start, stop, _BAND):
            width, first, own = uint64(min(_BAND, stop - left)), uint64(left), uint64(left - origin)
            for j in range(uint64(_BAND)):
                sums[j], tile[uint64(height), j] = 0.0, 0.0
            for i in range(uint64(height)):
                for j in range(width):
                    cell = min(max(x[uint64(top) + i, own + j] - centers[first + j], -1e30), 1e30)
                    tile[i, j], sums[j] = cell, sums[j] + cell * cell
            for j in range(uint64(_BAND)):
                sums[j] += 1e-50  # which keeps the scale and its inverse within float32
                inverse[j] = _LENGTH / np.sqrt(sums[j]) * (j < width)
            for j in range(width):
                squares[first + j] += sums[j]
            blocks, corner = (width + uint64(WIDTH - 1)) // uint64(WIDTH), first // uint64(WIDTH)
            for j in range(blocks * uint64(WIDTH)):
                scale = min(np.sqrt(sums[j]) / _LENGTH, _LARGEST_SCALE)
                scales[corner + j // uint64(WIDTH), uint64(top // _STRETCH), j % uint64(WIDTH)] = scale
            for i in range(uint64(0), uint64(height), uint64(2)):
                for j in range(uint64(_BAND)):
                    line[j] = _word(tile[i, j] * inverse[j], tile[i + uint64(1), j] * inverse[j])
                pair = (uint64(top) + i) // uint64(2)
                for block in range(blocks):
                    for j in range(uint64(WIDTH)):
                        words[corner + block, pair, j] = line[block * uint64(WIDTH) + j]


@callee
def place(vector: Array, rows: int, scale: float, lane: int, factors: tuple) -> None:
    """Make the first `rows` of `vector * scale`, whose numbers are about 1 at most, one of the `factors`."""
    words, scales = factors
    for top in range(0, rows, _STRETCH):
        stop, squares = min(top + _STRETCH, rows), 1e-30
        for i in range(top, stop):
            squares += (vector[i] * scale) ** 2
        inverse, scales[top // _STRETCH, lane] = (
            scale * _LENGTH / np.sqrt(squares),
            np.sqrt(squares) / _LENGTH,
        )
        for i in range(top, stop, 2):
            words[i // 2, lane] = _word(vector[i] * inverse, vector[i + 1] * inverse if i + 1 < stop else 0.0)


@intrinsic
def _block(typing: Any, arguments: Any) -> Any:
    """Four products of `WIDTH` columns. All but the number of pairs and the stride of the sums are addresses."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        words, scales, factors, factor_scales, pairs, sums, stride = cgutils.unpack_tuple(builder, values[0])
        whole, word, number = ir.IntType(64), ir.IntType(32), ir.FloatType()
        integers, numbers = ir.VectorType(word, WIDTH), ir.VectorType(number, WIDTH)

        def cells(packed: Any) -> Any:
            halves = builder.bitcast(packed, ir.VectorType(ir.IntType(16), 2 * WIDTH))
            return builder.sext(halves, ir.VectorType(word, 2 * WIDTH))

        def of_lane(address: Any, row: Any, lane: int, kind: Any) -> Any:
            first = at(builder, address, whole(4 * LANES), row, kind)
            return spread(builder, builder.load(builder.gep(first, [whole(lane)])), WIDTH)

        results = [at(builder, sums, stride, whole(lane), numbers) for lane in range(_LANES_AT_ONCE)]
        for result in results:
            builder.store(numbers(None), result, align=4)
        with cgutils.for_range_slice(builder, whole(0), pairs, whole(_PAIRS)) as (first, stretch):
            end = builder.add(first, whole(_PAIRS))
            end = builder.select(builder.icmp_signed("<", end, pairs), end, pairs)
            scale = builder.load(at(builder, scales, whole(4 * WIDTH), stretch, numbers), align=4)
            totals = {
                lane: cgutils.alloca_once_value(builder, integers(None)) for lane in range(_LANES_AT_ONCE)
            }
            with cgutils.for_range(builder, end, start=first) as pair:
                place = words, whole(4 * WIDTH), pair.index
                prefetch(builder, builder.add(words, whole(4 * WIDTH * _PAIRS)), *place[1:])
                line = cells(builder.load(at(builder, *place, integers), align=4))
                for lane, total in totals.items():
                    both = builder.mul(line, cells(of_lane(factors, pair.index, lane, word)))
                    even, odd = (shuffled(builder, both, range(row, 2 * WIDTH, 2)) for row in (0, 1))
                    builder.store(builder.add(builder.add(even, odd), builder.load(total)), total)
            for lane, total in totals.items():
                found = builder.fmul(builder.sitofp(builder.load(total), numbers), scale)
                found = builder.fmul(found, of_lane(factor_scales, stretch, lane, number), flags=["contract"])
                found = builder.fadd(builder.load(results[lane], align=4), found, flags=["contract"])
                builder.store(found, results[lane], align=4)

    return types.void(UniTuple(types.int64, 7)), generate


@callee
def multiply(layout: tuple, factors: tuple, count: int, sums: Array) -> None:
    """Fill the first rows of `sums` with the products of the first `count` of the `factors`."""
    (words, scales), stride = layout, 4 * sums.shape[1]
    vectors, sizes = np.int64(factors[0].ctypes.data), np.int64(factors[1].ctypes.data)
    for block in range(len(words)):
        cells = np.int64(words.ctypes.data) + block * words.strides[0]
        own = np.int64(scales.ctypes.data) + block * scales.strides[0]
        for lane in range(0, count, _LANES_AT_ONCE):
            target = np.int64(sums.ctypes.data) + 4 * WIDTH * block + lane * stride
            _block((cells, own, vectors + 4 * lane, sizes + 4 * lane, words.shape[1], target, stride))


@kernel
def products(layout: tuple, vectors: Array, factors: tuple, sums: Array) -> None:
    """Fill the first rows of `sums` with `vectors @ matrix`."""
    for lane in range(len(vectors)):
        place(vectors[lane], vectors.shape[1], 1.0, lane, factors)
    multiply(layout, factors, len(vectors), sums)
