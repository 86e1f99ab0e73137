"""Panels: several vectors side by side, one row for each of their entries.

A row of a panel is a whole number of `Lanes`, so that a kernel serves 8 lambdas with each instruction. With several
outputs, the lanes of the first 8 lambdas come first, output by output, and then those of the next 8.
"""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy import uint64

from shrinkage._support.arrays import Array, plain
from shrinkage._support.compiled.decorators import kernel
from shrinkage._support.compiled.lanes import LANES as LANES
from shrinkage._support.compiled.lanes import aligned_zeros

# Below this many numbers, aligning a panel or calling a kernel takes longer than it saves.
_SMALL = 4096


def new_panel(rows: int, vectors: int, dtype: Any = np.float64, zeroed: bool = True) -> Array:
    """A panel, of zeros if `zeroed`, with room for so many vectors."""
    width = -(-vectors // LANES) * LANES
    if rows * width < _SMALL:
        return np.zeros((rows, width), dtype)
    return aligned_zeros(rows * width // LANES, dtype, zeroed).reshape(rows, width)


@lru_cache(256)
def panel_columns(count: int, outputs: int = 1) -> Array:
    """The column of each of `count` vectors, which come lambda by lambda with one for each output."""
    lambdas, output = np.divmod(np.arange(count, dtype=np.uint64), np.uint64(outputs))
    return (lambdas // LANES * outputs + output) * LANES + lambdas % LANES


def to_panel(vectors: Array, outputs: int = 1) -> Array:
    """The rows of `vectors` as the columns of a panel."""
    count, length = vectors.shape
    panel = new_panel(length, -(-count // (outputs * LANES)) * outputs * LANES)
    if panel.size < _SMALL or vectors.flags.f_contiguous:
        panel[:, slice(count) if outputs == 1 else panel_columns(count, outputs)] = vectors.T
    else:
        _transpose(plain(vectors.astype(np.float64, copy=False)), panel, panel_columns(count, outputs), True)
    return panel


def from_panel(panel: Array, count: int, outputs: int = 1) -> Array:
    """The `count` vectors of a panel, as the rows of an array."""
    if panel.size < _SMALL:
        return panel[:, slice(count) if outputs == 1 else panel_columns(count, outputs)].T.copy()
    vectors = np.empty((count, len(panel)))
    _transpose(vectors, panel, panel_columns(count, outputs), False)
    return vectors


@kernel
def _transpose(vectors: Array, panel: Array, columns: Array, into_panel: bool) -> None:
    """Copy one to the other, in strips that stay in the first cache."""
    for top in range(0, len(panel), 32):
        for vector in range(uint64(len(vectors))):
            column = columns[vector]
            for i in range(uint64(top), uint64(min(top + 32, len(panel)))):
                if into_panel:
                    panel[i, column] = vectors[vector, i]
                else:
                    vectors[vector, i] = panel[i, column]
