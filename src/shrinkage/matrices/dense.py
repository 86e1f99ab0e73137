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
from shrinkage.matrices.single import Single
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
# Folds ask for the float32 copy at the same time, and must not each make one.
_MAKING_SINGLE = threading.Lock()


class Dense(Matrix):
    """`values - shift`. The values may be of any real type: they are never widened or shifted whole."""

    sparse = False

    def __init__(self, values: Array, shift: Array | None = None) -> None:
        self.values, self.shift, self.entries = values, shift, values.size
        self.shape = values.shape  # type: ignore[assignment, unused-ignore]
        self._ready = shift is None and values.dtype == np.float64

    @property
    def is_array(self) -> bool:  # type: ignore[override]
        return self._ready and self.values.flags.forc and self.values.flags.writeable

    def _tiles(self, whole_if_ready: bool = True) -> Iterator[tuple[slice, slice, Array]]:
        """The rows and columns of each tile, and its cells in float64."""
        if self._ready and whole_if_ready:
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
        result = np.zeros((len(vectors), self.shape[1]))
        for rows, columns, tile in self._tiles():
            result[:, columns] += np.dot(vectors[:, rows], tile)
        return result

    def gram(self, weights: Array | None, first: int = 0, dtype: Any = np.float64) -> Array:
        x = self.values if self.shift is None and dtype != np.float64 else self.to_array()
        if first:
            x = x.astype(dtype, copy=False)
            rows = x[:, first:].T if weights is None else x[:, first:].T * weights.astype(dtype)
            return rows @ x
        # A product of a matrix with its own transpose takes half the work.
        scaled = x.astype(dtype, copy=weights is not None)
        if weights is not None:
            scaled *= np.sqrt(weights).astype(dtype)[:, None]
        return np.dot(scaled.T, scaled) if x.shape[1] ** 2 <= _LOCKED_CELLS else scaled.T @ scaled

    def take_rows(self, rows: Index) -> Self:
        x: Any = self.values
        along = x.flags.f_contiguous and not isinstance(rows, slice)
        return type(self)(x.T.take(rows, axis=1).T if along else x[rows], self.shift)

    def take_columns(self, columns: Index) -> Self:
        x: Any = self.values
        along = x.flags.c_contiguous and not isinstance(columns, slice)
        shift = None if self.shift is None else self.shift[columns]
        return type(self)(x.take(columns, axis=1) if along else x[:, columns], shift)

    @property
    def nbytes(self) -> int:
        return self.values.nbytes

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
        sums, squares = np.zeros((2, self.shape[1]))
        for rows, columns, tile in self._tiles(whole_if_ready=False):
            sums[columns] += np.dot(weights[rows], tile)
            squares[columns] += (
                np.dot(weights[rows], np.square(tile)) if weighted else np.einsum("ij,ij->j", tile, tile)
            )
        return sums, squares

    def row_gram(self, scales: Array) -> Array:
        scaled = self.to_array() * scales
        return scaled @ scaled.T

    def shifted(self, shift: Array | None) -> Self:
        if shift is None and self._ready:
            return self
        assert shift is None or self.shift is None
        shift = self.shift if shift is None else shift
        if self.entries > _CONVERTED_CELLS:
            return type(self)(self.values, shift)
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

    def narrowed(self, columns: Array) -> Matrix | None:
        # Each fold in progress holds a copy, and two while it changes, so a large one is not made.
        most = self.shape[1] // (2 if self.nbytes < _LARGE_BYTES else 4)
        if len(columns) > most:
            return None
        if self.values.flags.f_contiguous or self.nbytes < _CACHED_BYTES:
            return self.take_columns(columns)
        return Dense(self._collected.vectors(columns, most).T)

    @property
    def single_bytes(self) -> int | None:  # type: ignore[override]
        return (
            Single.bytes_for(self.values)
            if self.shift is None and Single.can_stand_for(self.values)
            else None
        )

    def single(self) -> Single:
        with _MAKING_SINGLE:
            return self._single

    @lazy
    def _single(self) -> Single:
        return Single.of(self.values)

    @lazy
    def _collected(self) -> "_Collected":
        return _Collected(self.values)


class _Collected:
    """Columns of a C-ordered X are slow to collect, so that is done once for all working sets and folds."""

    def __init__(self, values: Array) -> None:
        self.values, self.lock = values, threading.Lock()
        self.kept, self.count = np.empty((0, len(values)), values.dtype), 0
        self.slots = np.full(values.shape[1], -1)

    def vectors(self, columns: Array, most: int) -> Array:
        """A copy of `columns` as rows. At `most` so many are kept."""
        with self.lock:
            new = columns[self.slots[columns] < 0]
            if self.count + len(new) > most:
                self.slots[:], self.count, new = -1, 0, columns
            start, self.count = self.count, self.count + len(new)
            if self.count > len(self.kept):
                kept, self.kept = (
                    self.kept,
                    np.empty((min(2 * self.count, most), len(self.values)), self.values.dtype),
                )
                self.kept[:start] = kept[:start]
            self.kept[start : self.count], self.slots[new] = (
                self.values.take(new, axis=1).T,
                range(start, self.count),
            )
            return self.kept.take(self.slots[columns], axis=0)


def _converted(values: Array, shift: Array | None) -> Array:
    if values.dtype == np.float64:
        return values if shift is None else values - np.asarray(shift, like=values)
    cells = values.astype(np.float64)
    if shift is not None:
        cells -= np.asarray(shift, like=values)
    return cells
