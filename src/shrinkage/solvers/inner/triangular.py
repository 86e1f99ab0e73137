"""Solves with an upper Cholesky factor R for a panel of vectors, at about three times LAPACK's speed for so few.

The panel's rows are `step` lanes wide, and `SPARE_ROWS` more follow them, for work.
"""

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage._support.compiled.decorators import callee, kernel
from shrinkage._support.compiled.lanes import LANES, load, store
from shrinkage._support.compiled.panels import new_panel
from shrinkage.matrices.thin_product import multiply

# So many rows are solved one by one, and then taken out of all others by one product.
SPARE_ROWS = 24
# The vectors of a panel that stays in cache.
_MOST_VECTORS = 56


@callee
def substitute(factor: Array, size: int, panel: Array, step: int, transposed: bool) -> None:
    """Multiply the first `size` rows of `panel` by the inverse of R, or of R' if `transposed`."""
    stride, origin, cell = factor.shape[1], np.int64(panel.ctypes.data), factor.itemsize
    row_bytes = cell * LANES * step
    for done in range(0, size, SPARE_ROWS):
        count = min(SPARE_ROWS, size - done)
        first = done if transposed else size - done - count
        for turn in range(count):
            i = first + (turn if transposed else count - 1 - turn)
            inverse = 1 / factor[i, i]
            for part in range(step):
                value = load(panel, i * step + part) * inverse
                store(panel, i * step + part, value)
                store(panel, (size + i - first) * step + part, value * -1.0)
                for j in range(i + 1 if transposed else first, first + count if transposed else i):
                    entry = factor[min(i, j), max(i, j)]
                    store(panel, j * step + part, load(panel, j * step + part) - value * entry)
        rest = first + count if transposed else 0
        corner = np.int64(factor.ctypes.data) + cell * (first * stride + rest if transposed else first)
        down, across = (cell, cell * stride) if transposed else (cell * stride, cell)
        solved, others = origin + size * row_bytes, origin + rest * row_bytes
        multiply(corner, down, across, solved, others, size - done - count, count, LANES * step, panel)


def solve(factor: Array, vectors: Array, whole: bool = True) -> Array:
    """(R'R)^-1 times each row of `vectors`, for a C-ordered R; or if not `whole`, just the inverse of R'."""
    solved = np.empty(vectors.shape)
    for rows in (slice(first, first + _MOST_VECTORS) for first in range(0, len(vectors), _MOST_VECTORS)):
        count = len(solved[rows])
        panel = new_panel(len(factor) + SPARE_ROWS, count, factor.dtype)
        panel[: len(factor), :count] = vectors[rows].T
        _solve(factor, panel, 1 + whole)
        solved[rows] = panel[: len(factor), :count].T
    return solved


@kernel
def _solve(factor: Array, panel: Array, turns: int) -> None:
    for turn in range(turns):
        substitute(factor, len(factor), panel, panel.shape[1] // LANES, turn == 0)
