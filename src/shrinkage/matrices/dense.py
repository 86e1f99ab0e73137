"""A NumPy array, in C or Fortran order."""

import threading
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from scipy.sparse import csc_array

from shrinkage._support.arrays import Array
from shrinkage._support.compiled.panels import new_panel
from shrinkage._support.lazy import lazy
from shrinkage._support.memory import require_memory
from shrinkage.matrices.base import Cell, Index, Matrix
from shrinkage.matrices.coarse import Coarse
from shrinkage.matrices.collected import Collected
from shrinkage.matrices.column_sums import add_column_sums
from shrinkage.matrices.picked import Picked
from shrinkage.matrices.rounded import Rounded
from shrinkage.matrices.row_tiles import RowTiles
from shrinkage.matrices.thin_product import add_product

# Up to this many cells are converted to float64 whole: a chunk of a pass, which then serves two products.
_CONVERTED_CELLS = 600_000
# Larger matrices are converted in tiles that stay in cache: so many cells, and at most so many in a line.
_TILE_CELLS, _TILE_LINE = 1 << 16, 1 << 10
# From this many cells, and for so many vectors, our own product beats BLAS even with the panels to be made.
_THIN_CELLS, _THIN_VECTORS = 50_000, range(2, 161)
# `@` keeps the interpreter's lock if its result has at most so many cells. `np.dot` never does, but it
# copies a matrix that is not contiguous.
_LOCKED_CELLS = 500
# A matrix of more bytes than this is large enough for copies of its columns to matter.
_LARGE_BYTES = 1 << 25
# A matrix of fewer bytes stays in the last cache, where collecting columns is quick.
_CACHED_BYTES = 1 << 23
# From so many cells, a working set's columns are read where they lie, and not copied.
_LEAST_PICKED = 200_000
_SUMMED = frozenset(map(np.dtype, ("i1", "u1", "f4")))
# From so many columns, a few rows are not copied until they must be.
_WIDE = 1000
# Folds ask for a copy in fewer bits at the same time, and must not each make one.
_COPYING = threading.Lock()


class Dense(Matrix):
    """`values - shift`. The values may be of any real type: they are never widened or shifted whole.

    Given `rows`, it is those of a wide array, which are copied only if more is asked than their sums or some columns.
    """

    sparse = False

    def __init__(self, values: Array, shift: Array | None = None, rows: Array | None = None) -> None:
        self._stored, self.shift, self._rows = values, shift, rows
        self.shape = len(values if rows is None else rows), values.shape[1]
        self.entries, self._ready = (
            self.shape[0] * self.shape[1],
            shift is None and values.dtype == np.float64,
        )
        self._coarse: Coarse | None = None
        self._rounded: tuple[Matrix, Array] | None = None

    @lazy
    def values(self) -> Array:
        """The cells, without the shift."""
        return self._stored if self._rows is None else self._stored[self._rows]

    @property
    def is_array(self) -> bool:  # type: ignore[override]
        return self._ready and self.values.flags.forc and self.values.flags.writeable

    @property
    def _is_summed_in_place(self) -> bool:
        """Each type of cell is a kernel to compile, which only a large matrix repays."""
        x = self._stored
        known = x.dtype == np.float64 or (x.dtype in _SUMMED and self.entries > _CONVERTED_CELLS)
        return known and x.flags.forc and x.flags.writeable and x.flags.aligned

    def _tiles(self) -> Iterator[tuple[slice, slice, Array]]:
        """The rows and columns of each tile, and its cells in float64."""
        if self._ready:
            yield slice(None), slice(None), self.values
            return
        (rows, columns), by_rows = self.shape, abs(self.values.strides[1]) <= abs(self.values.strides[0])
        line = max(1, min(_TILE_LINE, columns if by_rows else rows))
        height, width = (_TILE_CELLS // line, line) if by_rows else (line, _TILE_CELLS // line)
        for top in range(0, rows, height):
            for left in range(0, columns, width):
                down, across = slice(top, top + height), slice(left, left + width)
                shift = None if self.shift is None else self.shift[across]
                yield down, across, _converted(self.values[down, across], shift)

    def times(self, panel: Array, sums: Array | None = None) -> Array:
        sums = new_panel(self.shape[0], panel.shape[1]) if sums is None else sums
        for rows, columns, tile in self._tiles():
            add_product(tile, panel[columns], sums[rows])
        return sums

    def transposed_times(self, panel: Array) -> Array:
        sums = new_panel(self.shape[1], panel.shape[1])
        for rows, columns, tile in self._tiles():
            add_product(tile.T, panel[rows], sums[columns])
        return sums

    def forward(self, coefs: Array) -> Array:
        if self.entries > _THIN_CELLS and len(coefs) in _THIN_VECTORS:
            return super().forward(coefs)
        if self._ready:
            return coefs @ self.values.T
        result = np.zeros((len(coefs), self.shape[0]))
        for rows, columns, tile in self._tiles():
            result[:, rows] += coefs[:, columns] @ tile.T
        return result

    def backward(self, vectors: Array) -> Array:
        strided = not self.values.flags.forc
        locked = strided and 0 < len(vectors) * self.shape[1] <= _LOCKED_CELLS
        if self.entries > _THIN_CELLS and (locked or len(vectors) in _THIN_VECTORS):
            return super().backward(vectors)
        if self._ready:
            return vectors @ self.values if strided else np.dot(vectors, self.values)
        if len(vectors) == 1 and self._is_summed_in_place:
            return self.column_sums(vectors[0], True)[0][None]
        result = np.zeros((len(vectors), self.shape[1]))
        for rows, columns, tile in self._tiles():
            result[:, columns] += np.dot(vectors[:, rows], tile)
        return result

    def gram(self, weights: Array | None, first: int = 0, dtype: Any = np.float64) -> Array:
        x = self.values if self.shift is None and dtype != np.float64 else self.to_array()
        if weights is None:
            scaled = x.astype(dtype, copy=False)
        else:  # multiplied first, so that no cell of a row without weight can overflow
            roots = np.sqrt(weights).astype(np.result_type(x.dtype, dtype))[:, None]
            scaled = np.multiply(x, roots, out=np.empty_like(x, dtype), casting="same_kind")
        # A product of a matrix with its own transpose takes half the work.
        rows = scaled[:, first:].T
        return np.dot(rows, scaled) if len(rows) * x.shape[1] <= _LOCKED_CELLS else rows @ scaled

    def take_rows(self, rows: Index) -> Self:
        x: Any = self._stored
        if self._rows is not None:
            return type(self)(x, self.shift, self._rows[rows])
        if isinstance(rows, slice):
            return type(self)(x[rows], self.shift)
        if x.flags.f_contiguous:
            return type(self)(x.T.take(rows, axis=1).T, self.shift)
        if x.shape[1] > max(len(x), _WIDE) and x.flags.c_contiguous:
            return type(self)(x, self.shift, np.arange(len(x))[rows])
        return type(self)(x[rows], self.shift)

    def take_columns(self, columns: Index) -> Self:
        x: Any = self._stored
        shift = None if self.shift is None else self.shift[columns]
        if isinstance(columns, slice) or not x.flags.c_contiguous:
            return type(self)(self.values[:, columns], shift)
        if self._rows is None:
            return type(self)(x.take(columns, axis=1), shift)
        return type(self)(x.take(self._rows[:, None] * x.shape[1] + columns), shift)

    @property
    def nbytes(self) -> int:
        return self.values.nbytes if self._rows is None or "values" in vars(self) else self._rows.nbytes

    def to_sparse(self) -> csc_array:
        return csc_array(self.to_array())

    def to_array(self, copy: bool = False) -> Array:
        if self._ready and not copy:
            return self.values
        require_memory(
            self.entries, "A float64 copy of X", "Save X with numpy.save and pass it as a memory map."
        )
        return self.values.astype(np.float64) if self._ready else _converted(self.values, self.shift)

    def square_sums(self, weights: Array | None) -> Array:
        given = np.ones(self.shape[0]) if weights is None else weights
        return self.column_sums(given, weights is not None)[1]

    def column_sums(self, weights: Array, weighted: bool) -> tuple[Array, Array]:
        sums, x = np.zeros((2, self.shape[1])), self._stored
        shift = np.zeros(self.shape[1]) if self.shift is None else self.shift
        if self._is_summed_in_place:
            add_column_sums(x, self._rows, shift, weights, sums)
            return sums[0], sums[1]
        for rows, columns, tile in Dense(x if self._rows is None else x[self._rows], shift)._tiles():
            add_column_sums(tile, None, np.zeros(tile.shape[1]), weights[rows], sums[:, columns])
        return sums[0], sums[1]

    def row_gram(self, scales: Array) -> Array:
        scaled = self.to_array() * scales
        return scaled @ scaled.T

    def shifted(self, shift: Array | None) -> Self:
        if shift is None and self._ready:
            return self
        assert shift is None or self.shift is None
        shift = self.shift if shift is None else shift
        if self.entries > _CONVERTED_CELLS or self._rows is not None:
            return type(self)(self._stored, shift, self._rows)
        return type(self)(_converted(self.values, shift))

    def gaps(self) -> Self:
        return type(self)(np.isnan(self.values))

    def filled(self, fills: Array) -> Self:
        return type(self)(np.where(np.isnan(self.values), np.asarray(fills, like=self.values), self.values))

    def first_nonfinite(self) -> Cell | None:
        finite = np.isfinite(self.values)
        if finite.all():
            return None
        row = int(finite.all(axis=1).argmin())
        column = int(finite[row].argmin())
        return row, column, float(self.values[row, column])

    def user_cells(self) -> Array:
        return self.values.ravel("K")

    def narrowed(self, columns: Array, threads: int = 1) -> Matrix | None:
        # Each fold in progress holds a copy, and two while it changes, so a large one is not made.
        most = self.shape[1] // (2 if self.nbytes < _LARGE_BYTES else 4)
        if len(columns) > most:
            return None
        if self.nbytes < _CACHED_BYTES:
            return self.take_columns(columns)
        x = self.values
        if not x.flags.f_contiguous:
            kept, columns = self._collected.find(columns, most, threads)
            x = kept.T
        if self._ready and x.flags.writeable and len(x) * len(columns) > _LEAST_PICKED:
            return Picked(x, columns, range(len(x)))
        return Dense(x.T.take(columns, axis=0).T)

    @property
    def coarse_bytes(self) -> int | None:  # type: ignore[override]
        return Coarse.bytes_for(self.values) if self.shift is None and self._rows is None else None

    def coarse(self, threads: int = 1) -> Coarse:
        with _COPYING:
            self._coarse = self._coarse or Coarse.of(self.values, threads)
        return self._coarse

    def tiles(self) -> RowTiles | None:
        return RowTiles(self.values, np.arange(self.shape[1])) if self._ready else None

    def rounded(self, threads: int) -> tuple[Matrix, Array] | None:
        if self.shift is not None or 4 * self.entries > max(self.nbytes, _LARGE_BYTES):
            return None
        with _COPYING:
            self._rounded = self._rounded or Rounded.of(self.values, threads)
        return self._rounded

    @lazy
    def _collected(self) -> Collected:
        return Collected(self.values)


def _converted(values: Array, shift: Array | None) -> Array:
    if values.dtype == np.float64:
        return values if shift is None else values - np.asarray(shift, like=values)
    cells = values.astype(np.float64)
    if shift is not None:
        cells -= np.asarray(shift, like=values)
    return cells
