"""A NumPy array, in C or Fortran order."""

from typing import Any, Self

import numpy as np
from scipy.sparse import csc_array

from shrinkage._support.arrays import Array
from shrinkage._support.memory import require_memory
from shrinkage.matrices.base import Cell, Index, Matrix
from shrinkage.matrices.thin_product import suits, thin_product

# A matrix of more cells than this is large enough for copies of its columns to matter.
_LARGE_CELLS = 1 << 22


class Dense(Matrix):
    """`values` may hold any real numbers, but products need them `in_float64`."""

    sparse = False

    def __init__(self, values: Array) -> None:
        self.values, self.entries = values, values.size
        self.shape = values.shape  # type: ignore[assignment, unused-ignore]

    def forward(self, coefs: Array) -> Array:
        return _times_transposed(coefs, self.values)

    def backward(self, vectors: Array) -> Array:
        return _times_transposed(vectors, self.values.T)

    def gram(self, weights: Array | None, first: int = 0, dtype: Any = np.float64) -> Array:
        x = self.values
        if first:
            return (x[:, first:].T if weights is None else x[:, first:].T * weights) @ x
        # A product of a matrix with its own transpose takes half the work.
        scaled = x.astype(dtype, copy=weights is not None)
        if weights is not None:
            scaled *= np.sqrt(weights).astype(dtype)[:, None]
        return (scaled.T @ scaled).astype(np.float64, copy=False)

    def take_rows(self, rows: Index) -> Self:
        x = self.values
        along = x.flags.f_contiguous and not isinstance(rows, slice)
        return type(self)(x.T.take(rows, axis=1).T if along else x[rows])  # type: ignore[arg-type, unused-ignore]

    def take_columns(self, columns: Index) -> Self:
        x = self.values
        along = x.flags.c_contiguous and not isinstance(columns, slice)
        return type(self)(x.take(columns, axis=1) if along else x[:, columns])  # type: ignore[arg-type, unused-ignore]

    def to_sparse(self) -> csc_array:
        return csc_array(self.to_array())

    def to_array(self) -> Array:
        return self.in_float64().values

    def in_float64(self) -> Self:
        return self if self.values.dtype == np.float64 else self.copied()

    def copied(self) -> Self:
        """A contiguous float64 copy."""
        require_memory(
            self.entries, "A float64 copy of X", "Save X with numpy.save and pass it as a memory map."
        )
        return type(self)(self.values.astype(np.float64, order="K"))

    def square_sums(self, weights: Array | None) -> Array:
        x = self.values
        return np.einsum("ij,ij->j", x, x) if weights is None else np.einsum("ij,ij,i->j", x, x, weights)

    def row_gram(self, scales: Array) -> Array:
        scaled = self.values * scales
        return scaled @ scaled.T

    def shifted(self, shift: Array | None) -> Self:
        return self if shift is None else type(self)(self.values - np.asarray(shift, like=self.values))

    def gaps(self) -> Self:
        return type(self)(np.isnan(self.values).astype(np.float64))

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

    def narrowed(self, columns: Array, known: tuple[Array, Matrix] | None) -> Matrix | None:
        # Each fold in progress holds a copy, and two while it changes, so a large one is not made.
        if (2 if self.entries < _LARGE_CELLS else 4) * len(columns) > self.shape[1]:
            return None
        if known is None or not len(known[0]):
            return self.take_columns(columns)
        # Columns of a C-ordered X are slow to collect, so those already at hand are reused.
        slots = np.full(self.shape[1], -1)
        slots[known[0]] = np.arange(len(known[0]))
        slots = slots[columns]
        vectors = known[1].to_array().T[slots]
        vectors[slots < 0] = self.take_columns(columns[slots < 0]).values.T
        return Dense(vectors.T)


def _times_transposed(vectors: Array, matrix: Array) -> Array:
    return thin_product(vectors, matrix) if suits(matrix, len(vectors)) else vectors @ matrix.T
