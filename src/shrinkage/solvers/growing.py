"""Square matrices that grow and shrink in place, as the top left corner of a larger array."""

import numpy as np

from shrinkage._support.arrays import Array

# A smaller matrix is copied instead, which takes less than a loop over its rows.
_LEAST_ORDER = 400


def grown(matrix: Array, order: int, dtype: type = np.float64) -> Array:
    """`matrix` with more rows and columns, whose new cells are not set. `matrix` itself must not be used again."""
    room = matrix if matrix.flags.c_contiguous else matrix.base
    assert room is not None
    if len(room) < order or room.dtype != dtype:
        room = np.empty((order + order // 4 * (order > _LEAST_ORDER),) * 2, dtype)
        room[: len(matrix), : len(matrix)] = matrix
    return room[:order, :order]


def shrunk(matrix: Array, kept: Array) -> Array:
    """The rows and columns `kept`, which are in increasing order. `matrix` itself must not be used again."""
    if len(kept) == len(matrix):
        return matrix
    if matrix.flags.c_contiguous:
        return matrix.take(kept, axis=0).take(kept, axis=1)
    for row, source in enumerate(kept):
        matrix[row, : len(kept)] = matrix[source].take(kept)
    return matrix[: len(kept), : len(kept)]


def whole_rows(matrix: Array) -> Array:
    """For kernels: the rows of `matrix`, contiguous and so perhaps longer."""
    return matrix if matrix.flags.c_contiguous else matrix.base[: len(matrix)]  # type: ignore[index]
