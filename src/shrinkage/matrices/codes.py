"""The indicator columns of categorical variables, stored as one code per row and variable."""

from typing import Any

import numpy as np
from scipy.sparse import csc_array, csr_array

from shrinkage._support.arrays import Array, plain
from shrinkage.matrices.base import Cell, Index, Matrix
from shrinkage.matrices.sparse_kernels import Compressed


class Codes(Matrix):
    """Row i has a 1 in the columns `codes[i]`, which are uint32. The code `width` stands for no column."""

    def __init__(self, codes: Array, width: int) -> None:
        self.codes, self.shape, self.entries = codes, (len(codes), width), codes.size

    def _rows(self) -> Compressed:
        """As compressed rows, with a spare last column. Products take few rows at a time, so the ones are few."""
        starts = np.arange(len(self.codes) + 1, dtype=np.uint64) * np.uint64(self.codes.shape[1])
        return Compressed(starts, plain(self.codes).ravel(), np.ones(self.entries))

    def forward(self, coefs: Array) -> Array:
        return self._rows().gather(np.pad(coefs, ((0, 0), (0, 1))))

    def backward(self, vectors: Array) -> Array:
        return self._rows().scatter(vectors, self.shape[1] + 1)[:, :-1]

    def gram(self, weights: Array | None, first: int = 0, dtype: Any = np.float64) -> Array:
        return self._rows().outer_products(weights, first, self.shape[1] + 1)[:-1, :-1]

    def take_rows(self, rows: Index) -> "Codes":
        return Codes(self.codes[rows], self.shape[1])

    def take_columns(self, columns: Index) -> "Codes":
        chosen = np.arange(self.shape[1])[columns]
        renumbering = np.full(self.shape[1] + 1, len(chosen), dtype=np.uint32)
        renumbering[chosen] = np.arange(len(chosen))
        return Codes(renumbering.take(self.codes), len(chosen))

    def to_sparse(self) -> csc_array:
        (rows, width), (starts, columns, ones) = self.shape, self._rows()
        return csr_array((ones, columns.view(np.int32), starts), shape=(rows, width + 1)).tocsc()[:, :width]

    def square_sums(self, weights: Array | None) -> Array:
        return self.backward((np.ones(self.shape[0]) if weights is None else weights)[None])[0]

    def gaps(self) -> "Codes":
        return Codes(self.codes[:, :0], self.shape[1])

    def filled(self, fills: Array) -> "Codes":
        return self

    def first_nonfinite(self) -> Cell | None:
        return None
