"""Panels: several vectors side by side, one row for each of their entries.

A row of a panel is a whole number of `Lanes`, so that a kernel serves 8 lambdas with each instruction.
"""

import numpy as np
from numpy import uint64

from shrinkage._support.arrays import Array, plain
from shrinkage._support.compiled.decorators import kernel
from shrinkage._support.compiled.lanes import LANES as LANES
from shrinkage._support.compiled.lanes import aligned_zeros

# Below this many numbers, aligning a panel or calling a kernel takes longer than it saves.
_SMALL = 4096


def new_panel(rows: int, vectors: int) -> Array:
    """A panel of zeros with room for so many vectors."""
    width = -(-vectors // LANES) * LANES
    if rows * width < _SMALL:
        return np.zeros((rows, width))
    return aligned_zeros(rows * width // LANES, np.float64).reshape(rows, width)


def to_panel(vectors: Array) -> Array:
    """The rows of `vectors` as the first columns of a panel."""
    panel = new_panel(vectors.shape[1], len(vectors))
    if panel.size < _SMALL or vectors.flags.f_contiguous:
        panel[:, : len(vectors)] = vectors.T
    else:
        _transpose(plain(vectors.astype(np.float64, copy=False)), panel)
    return panel


def from_panel(panel: Array, count: int) -> Array:
    """The first `count` columns of a panel, as the rows of an array."""
    if panel.size < _SMALL:
        return panel[:, :count].T.copy()
    vectors = np.empty((count, len(panel)))
    _transpose(panel, vectors)
    return vectors


@kernel
def _transpose(source: Array, target: Array) -> None:
    """Copy what fits, in squares that stay in the first cache."""
    rows, columns = min(source.shape[0], target.shape[1]), min(source.shape[1], target.shape[0])
    for top in range(0, rows, 32):
        for left in range(0, columns, 32):
            for j in range(uint64(left), uint64(min(left + 32, columns))):
                for i in range(uint64(top), uint64(min(top + 32, rows))):
                    target[j, i] = source[i, j]
