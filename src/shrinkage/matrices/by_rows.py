"""Sparse matrices that are stored row by row, so that threads and caches can take a few rows at a time."""

from typing import Any

import numpy as np
from scipy.sparse import csc_array, csr_array

from shrinkage._support.arrays import Array, plain
from shrinkage._support.compiled.panels import new_panel
from shrinkage._support.lazy import lazy
from shrinkage.matrices.base import Cell, Index, Matrix
from shrinkage.matrices.row_tiles import RowTiles
from shrinkage.matrices.sparse_kernels import Compressed


class SparseRows(Matrix):
    """A range of the rows of a CSR matrix in float64, with no cell stored twice. If `uniform`, all are equal."""

    def __init__(self, rows: Compressed, width: int, uniform: bool = False) -> None:
        self.rows, self.shape, self.uniform = rows, (len(rows.starts) - 1, width), uniform
        self.entries = int(rows.starts[-1] - rows.starts[0])

    @classmethod
    def of(cls, values: csr_array) -> "SparseRows":
        """A view of a SciPy matrix."""
        return cls(Compressed.of(values), values.shape[1], bool((values.data == values.data[:1]).all()))

    def times(self, panel: Array) -> Array:
        return self.rows.gather(panel)

    def transposed_times(self, panel: Array) -> Array:
        return self.rows.scatter(panel, self.shape[1])

    def gram(self, weights: Array | None, first: int = 0, dtype: Any = np.float64) -> Array:
        return self.rows.outer_products(weights, first, self.shape[1])

    def take_rows(self, rows: Index) -> "SparseRows":
        if not isinstance(rows, slice) or rows.step is not None:
            return SparseRows.of(self._scipy()[rows])
        return SparseRows(self.rows.lines(rows), self.shape[1], self.uniform)

    def take_columns(self, columns: Index) -> "SparseRows":
        return SparseRows.of(self._scipy()[:, columns])

    def to_sparse(self) -> csc_array:
        return self._scipy().tocsc()

    def to_array(self) -> Array:
        return self._scipy().toarray()

    def square_sums(self, weights: Array | None) -> Array:
        return self._scipy().power(2).T @ (np.ones(self.shape[0]) if weights is None else weights)

    def shifted(self, shift: Array | None) -> "SparseRows":
        if shift is None or not shift.any():
            return self
        return SparseRows.of(self._scipy() - csr_array(np.ones((self.shape[0], 1))) @ csr_array(shift[None]))

    def user_cells(self) -> Array:
        return self.rows.values

    def tiles(self) -> RowTiles:
        nothing = np.empty((self.shape[0], 0), self.rows.values.dtype)
        rows = self.rows._replace(values=self.rows.values[:1]) if self.uniform else self.rows
        return RowTiles(nothing, ~np.arange(self.shape[1]), rows, self.shape[1])

    def rounded(self, threads: int) -> tuple[Matrix, Array]:
        return self._rounded, np.zeros(self.shape[1])

    @lazy
    def _rounded(self) -> RowTiles:
        values = self.rows.values[: 1 if self.uniform else None].clip(-1e38, 1e38).astype(np.float32)
        return SparseRows(self.rows._replace(values=values), self.shape[1]).tiles()

    def _scipy(self) -> csr_array:
        starts, columns, values = self.rows
        own = slice(starts[0], starts[-1])
        starts = (starts - starts[0]).astype(np.int32 if self.entries < 2**31 else np.int64)
        return csr_array((values[own], columns[own].view(np.int32), starts), shape=self.shape)


class Codes(Matrix):
    """The indicators of categories: row i has a 1 in the columns `codes[i]`, which are uint32.

    The code `width` stands for no column.
    """

    def __init__(self, codes: Array, width: int) -> None:
        self.codes, self.shape, self.entries = codes, (len(codes), width), codes.size

    def _padded(self, values: Array | None = None) -> SparseRows:
        """With a last column for that code. Products take few rows at a time, so the ones are few."""
        starts = np.arange(len(self.codes) + 1, dtype=np.uint64) * np.uint64(self.codes.shape[1])
        rows = Compressed(
            starts, plain(self.codes).ravel(), np.ones(self.entries) if values is None else values
        )
        return SparseRows(rows, self.shape[1] + 1)

    def tiles(self, dtype: Any = np.float64) -> RowTiles:
        return self._padded(np.ones(1, dtype)).tiles().take_columns(slice(-1))

    def rounded(self, threads: int) -> tuple[Matrix, Array]:
        return self.tiles(np.float32), np.zeros(self.shape[1])

    def times(self, panel: Array) -> Array:
        padded = new_panel(len(panel) + 1, panel.shape[1])
        padded[:-1] = panel
        return self._padded().times(padded)

    def transposed_times(self, panel: Array) -> Array:
        return self._padded().transposed_times(panel)[:-1]

    def gram(self, weights: Array | None, first: int = 0, dtype: Any = np.float64) -> Array:
        return self._padded().gram(weights, first)[:-1, :-1]

    def take_rows(self, rows: Index) -> "Codes":
        return Codes(self.codes[rows], self.shape[1])

    def take_columns(self, columns: Index) -> "Codes":
        chosen = np.arange(self.shape[1])[columns]
        renumbering = np.full(self.shape[1] + 1, len(chosen), dtype=np.uint32)
        renumbering[chosen] = np.arange(len(chosen))
        return Codes(renumbering.take(self.codes), len(chosen))

    def to_sparse(self) -> csc_array:
        return self._padded().to_sparse()[:, :-1]

    def square_sums(self, weights: Array | None) -> Array:
        return self.backward((np.ones(self.shape[0]) if weights is None else weights)[None])[0]

    def gaps(self) -> "Codes":
        return Codes(self.codes[:, :0], self.shape[1])

    def filled(self, fills: Array) -> "Codes":
        return self

    def first_nonfinite(self) -> Cell | None:
        return None
