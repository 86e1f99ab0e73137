"""A working set's columns of a wide matrix, read where they lie."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.sparse import csc_array

from shrinkage._support.arrays import Array
from shrinkage._support.compiled.decorators import kernel
from shrinkage._support.compiled.panels import new_panel
from shrinkage._support.lazy import lazy
from shrinkage.matrices.base import Index, Matrix
from shrinkage.matrices.rounded import Rounded
from shrinkage.matrices.single_columns import single_columns
from shrinkage.matrices.tile_sweep import listed_product

# The rows from which the centres are guessed.
_SAMPLE = 32
# The steps of a product along the columns and across them, and the bytes that it asks for ahead.
_ALONG, _ACROSS, _AHEAD = 512, 16, 256


@dataclass(eq=False)
class Picked(Matrix):
    """`source[rows, columns] - shift`, for a float64 `source` in Fortran order and a range of its `rows`."""

    source: Array
    columns: Array
    rows: range
    shift: Array | None = None

    sparse, nbytes = False, 0

    def __post_init__(self) -> None:
        self.shape = len(self.rows), len(self.columns)
        self.entries, self._own = len(self.rows) * len(self.columns), slice(self.rows.start, self.rows.stop)

    def times(self, panel: Array) -> Array:
        return self._product(panel, False)

    def transposed_times(self, panel: Array) -> Array:
        return self._product(panel, True)

    def _product(self, panel: Array, transposed: bool) -> Array:
        x, columns = self.source[self._own], self.columns
        if self.shift is not None:
            x, columns = self._cells, np.arange(len(columns))
        offsets = np.arange(len(x)) * x.strides[0], columns * x.strides[1]
        lines, steps = offsets[::-1] if transposed else offsets
        sums = new_panel(len(lines), panel.shape[1])
        _add_product(
            x.__array_interface__["data"][0], lines, steps, _ALONG if transposed else _ACROSS, panel, sums
        )
        return sums

    def gram(self, weights: Array | None, first: int = 0, dtype: Any = np.float64) -> Array:
        if dtype == np.float32:
            scaled = single_columns(self.source, self._own, self.columns, self.shift, weights)
        else:
            scaled = self.to_array() * (1.0 if weights is None else np.sqrt(weights)[:, None])
        return scaled[:, first:].T @ scaled

    def rounded(self, threads: int) -> tuple[Matrix, Array]:
        assert self.shift is None
        centers = self.source[self._own][:: len(self.rows) // _SAMPLE + 1, self.columns].mean(axis=0)
        return Rounded(single_columns(self.source, self._own, self.columns, centers)), centers

    def take_rows(self, rows: Index) -> Matrix:
        if isinstance(rows, slice) and rows.step is None:
            return replace(self, rows=self.rows[rows])
        from shrinkage.matrices.dense import Dense

        return Dense(self.to_array()[rows])

    def take_columns(self, columns: Index) -> "Picked":
        shift = None if self.shift is None else self.shift[columns]
        return replace(self, columns=self.columns[columns], shift=shift)

    def shifted(self, shift: Array | None) -> "Picked":
        assert shift is None or self.shift is None
        return self if shift is None else replace(self, shift=shift)

    @lazy
    def _cells(self) -> Array:
        cells = self.source.T[self.columns, self._own].T
        return cells if self.shift is None else np.subtract(cells, self.shift, out=cells)

    def to_array(self) -> Array:
        return replace(self)._cells  # which is not kept

    def to_sparse(self) -> csc_array:
        return csc_array(self.to_array())


@kernel
def _add_product(cells: int, lines: Array, steps: Array, stretch: int, panel: Array, sums: Array) -> None:
    """`sums[i] += sum_k cell * panel[k]`, with the cell at `cells + lines[i] + steps[k]`."""
    own, stride = np.int64(lines.ctypes.data), panel.strides[0]
    for start in range(0, len(steps), stretch):
        listed, depth = np.int64(steps.ctypes.data) + 8 * start, min(stretch, len(steps) - start)
        for lane in range(0, stride, 64):
            factors, totals = (
                np.int64(panel.ctypes.data) + start * stride + lane,
                np.int64(sums.ctypes.data) + lane,
            )
            listed_product(
                sums, (cells, own, len(lines), listed, depth, factors, stride, totals, stride, _AHEAD, 0)
            )
