"""A SciPy matrix of compressed columns."""

from typing import Any

import numpy as np
from scipy.sparse import csc_array

from shrinkage._support.arrays import Array
from shrinkage._support.lazy import lazy
from shrinkage.matrices.base import Cell, Index, Matrix
from shrinkage.matrices.sparse_kernels import Compressed


class Sparse(Matrix):
    """`values` is CSC in float64, with no cell stored twice."""

    divisible = False

    def __init__(self, values: csc_array) -> None:
        self.values, self.shape, self.entries = values, values.shape, values.nnz

    @lazy
    def columns(self) -> Compressed:
        """The same for kernels."""
        return Compressed.of(self.values)

    def times(self, panel: Array) -> Array:
        return self.columns.scatter(panel, self.shape[0])

    def transposed_times(self, panel: Array) -> Array:
        return self.columns.gather(panel)

    def forward(self, coefs: Array) -> Array:
        return (self.values @ coefs[0])[None] if len(coefs) == 1 else super().forward(coefs)

    def backward(self, vectors: Array) -> Array:
        return (self.values.T @ vectors[0])[None] if len(vectors) == 1 else super().backward(vectors)

    def gram(self, weights: Array | None, first: int = 0, dtype: Any = np.float64) -> Array:
        return Compressed.of(self.values.tocsr()).outer_products(weights, first, self.shape[1])

    def take_rows(self, rows: Index) -> "Sparse":
        return Sparse(self.values[rows])

    def take_columns(self, columns: Index) -> "Sparse":
        starts, rows, values = self.columns.take(np.arange(self.shape[1])[columns])
        starts = starts.astype(self.values.indptr.dtype)
        return Sparse(
            csc_array((values, rows.view(np.int32), starts), shape=(self.shape[0], len(starts) - 1))
        )

    def to_sparse(self) -> csc_array:
        return self.values

    def square_sums(self, weights: Array | None) -> Array:
        weights = np.ones(self.shape[0]) if weights is None else weights
        return self._holding(self.values.data**2).backward(weights[None])[0]

    def row_gram(self, scales: Array) -> Array:
        scaled = self._holding(self.values.data * self._per_entry(scales)).values
        return (scaled @ scaled.T).toarray()

    def shifted(self, shift: Array | None) -> "Sparse":
        if shift is None:
            return self
        return Sparse(self.values - csc_array(np.ones((self.shape[0], 1))) @ csc_array(shift[None]))

    def gaps(self) -> "Sparse":
        return self._holding(np.isnan(self.values.data).astype(np.float64))

    def filled(self, fills: Array) -> "Sparse":
        return self._holding(np.where(np.isnan(self.values.data), self._per_entry(fills), self.values.data))

    def first_nonfinite(self) -> Cell | None:
        wrong = np.flatnonzero(~np.isfinite(self.values.data))
        if not len(wrong):
            return None
        entry = wrong[self.values.indices[wrong].argmin()]
        column = np.searchsorted(self.values.indptr, entry, side="right") - 1
        return int(self.values.indices[entry]), int(column), float(self.values.data[entry])

    def user_cells(self) -> Array:
        return self.values.data

    def _holding(self, data: Array) -> "Sparse":
        """The same pattern with other entries."""
        return Sparse(csc_array((data, self.values.indices, self.values.indptr), shape=self.shape))

    def _per_entry(self, per_column: Array) -> Array:
        return np.repeat(per_column, np.diff(self.values.indptr))
