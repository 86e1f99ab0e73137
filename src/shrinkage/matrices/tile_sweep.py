"""One sweep over the rows of a tall matrix: predictors, the loss and the gradient, for a few rows at a time.

The rows stay in cache from the first product to the second, and those of no weight are passed over. It serves
eight lambdas, in float64 or in float32. Dense cells are found through two lists of offsets, for rows and for
columns, so that a working set needs no copy and each output multiplies only its own columns.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.types.containers import UniTuple
from numba.extending import intrinsic
from numpy import uint64

from shrinkage._support.arrays import Array
from shrinkage._support.compiled.by_address import call
from shrinkage._support.compiled.decorators import callee, inlined, kernel
from shrinkage._support.compiled.lanes import LANES, at, load, prefetch, store
from shrinkage.matrices.thin_product import tile_code, tile_rows

# The rows at a time: a whole number of tiles on any processor.
HEIGHT = 48


@intrinsic
def listed_product(typing: Any, sample: Any, arguments: Any) -> Any:
    """`sums[i] += sum_k cell * panel[k]`, with a cell of the `sample`'s type at `cells + lines[i] + steps[k]`.

    Each tile asks for its first line's cells `ahead` bytes on. That touches every cache line of the next rows: in
    the first product for Fortran order, and in the second for C order. A product that is `alone` asks for the other
    lines' cells too.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        cells, lines, count, steps, depth, *panels, ahead, alone = cgutils.unpack_tuple(builder, values[1])
        number, whole = context.get_data_type(sample.dtype), ir.IntType(64)

        def listed(offsets: Any, i: Any) -> Any:
            return builder.load(at(builder, offsets, whole(8), i, whole))

        def line(i: Any) -> Any:
            return builder.add(cells, listed(lines, builder.add(first, i)))

        def step(k: Any) -> Any:
            prefetch(builder, soon, offset := listed(steps, k), whole(1))
            return offset

        with cgutils.for_range_slice(builder, whole(0), count, whole(tile_rows(number))) as (first, _):
            soon = builder.add(line(whole(0)), ahead)
            with cgutils.for_range_slice(builder, whole(0), builder.mul(depth, alone), whole(8)) as (k, _):
                for i in map(whole, range(1, tile_rows(number))):
                    inside = builder.select(
                        builder.icmp_signed("<", i, builder.sub(count, first)), i, whole(0)
                    )
                    prefetch(builder, line(inside), builder.add(listed(steps, k), ahead), whole(1))
            sums = builder.add(panels[2], builder.mul(panels[3], first)), panels[3]
            tile_code(builder, number, line, builder.sub(count, first), step, depth, panels[:2], sums)

    return types.void(sample, UniTuple(types.int64, 11)), generate


@callee
def _sparse_product(
    sparse: tuple, rows: Array, count: int, tile: Array, panel: Array, backward: bool
) -> None:
    """Add the sparse `rows` times `panel` to `tile`; or their transpose times `tile` to `panel`."""
    outputs, varies = uint64(tile.shape[1] // LANES), len(sparse[2]) > 1  # one value stands for all
    if outputs == 1 and not varies:  # with constants, the loops for categories have half the instructions
        _sparse_rows(sparse, rows, count, tile, panel, backward, uint64(1), outputs == 0)
    else:
        _sparse_rows(sparse, rows, count, tile, panel, backward, outputs, varies)


@inlined
def _sparse_rows(
    sparse: tuple,
    rows: Array,
    count: int,
    tile: Array,
    panel: Array,
    backward: bool,
    outputs: int,
    varies: bool,
) -> None:
    starts, indices, values = sparse
    only = values[0] if len(values) else values.dtype.type(0)
    for output in range(outputs):
        for i in range(uint64(count)):
            own, first, stop = load(tile, i * outputs + output), starts[rows[i]], starts[rows[i] + uint64(1)]
            if backward:
                for entry in range(first, stop):
                    place = indices[entry] * outputs + output
                    store(panel, place, load(panel, place) + own * (values[entry] if varies else only))
            else:
                for entry in range(first, stop):
                    own = own + load(panel, indices[entry] * outputs + output) * (
                        values[entry] if varies else only
                    )
                store(tile, i * outputs + output, own)


@kernel
def sweep(
    dense: tuple,
    sparse: tuple,
    forward: tuple,
    backward: tuple,
    loss: tuple,
    between: Array,
    lane: int,
    room: tuple,
) -> None:
    """Multiply by the `forward` panels, apply the `loss`, and add the transposed products to the `backward` ones.

    `dense` is the address of the cells, the rows, their stride, and the rows after which sums are made float64.
    Each direction is the offsets of its dense columns, where each output's begin among those, and a panel for them
    and one for the sparse columns. Without a loss one direction has no outputs, and its vectors are those of
    `between` from `lane` on.
    """
    cells, height, stride, stretch = dense
    formula, constants, sums, y, weights, offset = loss
    tile, flat, rows, lines, own_y, own_weights, own_offset, partial, totals = room
    line_list, start, lanes = np.int64(lines.ctypes.data), np.int64(tile.ctypes.data), LANES * tile.itemsize
    row, due, alone = 0, stretch, np.int64(formula == 0)
    part, parts = uint64(lane // LANES), uint64(between.shape[1] // LANES)
    while row < height:
        count, top = 0, row
        while count < HEIGHT and row < height:
            rows[count], lines[count] = row, row * stride
            count, row = count + (len(weights) == 0 or weights[uint64(row)] != 0), row + 1
        (columns, edges, factors, sparse_factors), ahead = forward, (row - top) * stride
        for j in range(uint64(len(flat))):
            flat[j] = 0.0
        for i in range(uint64(count * (len(edges) == 1))):
            store(tile, i, load(between, rows[i] * parts + part))
        for output in range(len(edges) - 1):
            first, own = edges[output], start + output * lanes
            steps, panel = (
                np.int64(columns.ctypes.data) + 8 * first,
                np.int64(factors.ctypes.data) + lanes * first,
            )
            depth = edges[output + 1] - first
            listed_product(
                tile,
                (cells, line_list, count, steps, depth, panel, lanes, own, tile.strides[0], ahead, alone),
            )
        if len(sparse_factors):
            _sparse_product(sparse, rows, count, tile, sparse_factors, len(edges) < 0)
        if formula:
            for i in range(uint64(count)):
                own_weights[i] = weights[rows[i]]
            for j in range(uint64(len(y))):
                for i in range(uint64(count)):
                    own_y[j, i] = y[j, rows[i]]
                for i in range(uint64(count * (offset.shape[1] == height))):
                    own_offset[j, i] = offset[j, rows[i]]
            call(formula, (tile, count, constants, sums, own_y, own_weights, own_offset))
        columns, edges, products, sparse_products = backward
        for i in range(uint64(count * (len(edges) == 1))):
            store(between, rows[i] * parts + part, load(tile, i))
        for output in range(len(edges) - 1):
            first, own = edges[output], start + output * lanes
            steps, panel = (
                np.int64(columns.ctypes.data) + 8 * first,
                np.int64(products.ctypes.data) + lanes * first,
            )
            depth = edges[output + 1] - first
            listed_product(
                tile,
                (cells, steps, depth, line_list, count, own, tile.strides[0], panel, lanes, ahead, alone),
            )
        if len(sparse_products):
            _sparse_product(sparse, rows, count, tile, sparse_products, len(edges) > 0)
        if row >= min(due, height):
            due = row + stretch
            for j in range(uint64(len(totals))):
                totals[j], partial[j] = totals[j] + partial[j], 0.0
