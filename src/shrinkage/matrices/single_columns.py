"""Some columns of a matrix, centred, scaled and rounded to float32 in one reading."""

import numpy as np
from numpy import uint64

from shrinkage._support.arrays import Array, plain
from shrinkage._support.compiled.decorators import kernel


def single_columns(
    x: Array, rows: slice, columns: Array, centers: Array | None, weights: Array | None = None
) -> Array:
    """`(x[rows, columns] - centers) * sqrt(weights)`, for float64 `x`. Both have contiguous columns."""
    height = rows.stop - rows.start
    centers = np.zeros(len(columns)) if centers is None else plain(centers)
    scales, result = (
        np.ones(height) if weights is None else np.sqrt(weights),
        new_columns(height, len(columns)),
    )
    _fill(x.T, np.uint64(rows.start), plain(columns), centers, scales, result)
    return result.T[:height]


def new_columns(height: int, count: int) -> Array:
    """Room for float32 columns, as longer rows. An odd number of cache lines keeps them out of each other's sets."""
    return np.empty((count, (height + 15) // 16 * 16 | 16), np.float32)


@kernel
def _fill(lines: Array, top: int, columns: Array, centers: Array, scales: Array, result: Array) -> None:
    for j in range(uint64(len(columns))):
        line, center = uint64(columns[j]), centers[j]
        for i in range(uint64(len(scales))):
            # A fold that holds out a huge cell multiplies it by 0, which must give 0.
            result[j, i] = min(max((lines[line, top + i] - center) * scales[i], -1e38), 1e38)
