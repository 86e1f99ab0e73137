"""The few operations on a block of X that differ between dense and sparse storage."""

from typing import Any

import numpy as np
import scipy.sparse

from shrinkage._support.arrays import Array
from shrinkage._support.memory import require_memory
from shrinkage.designs.matrices import sparse_products
from shrinkage.designs.matrices.thin_product import suits, thin_product
from shrinkage.errors import InputError


def is_sparse(x: Any) -> bool:
    """Whether `x` is a SciPy sparse matrix."""
    return type(x) is not np.ndarray and scipy.sparse.issparse(x)


def as_matrix(x: Any, keep_type: bool = False) -> Array:
    """Return `x` as contiguous float64 or canonical CSC, copying only if it is neither.

    With `keep_type`, a contiguous array of other numbers is left as it is.
    """
    if not is_sparse(x):
        try:
            x = np.ma.filled(x.astype(np.float64), np.nan) if np.ma.isMaskedArray(x) else np.asarray(x)
        except ValueError as error:
            raise InputError(f"X must be a matrix of numbers: {error}") from None
    if x.ndim != 2:
        raise InputError(
            f"X must have rows and columns, but has shape {x.shape}. For one column use X[:, None]."
        )
    if x.dtype.kind not in "biufO":
        raise InputError(f"X must hold real numbers, not {x.dtype}. Pass a table to have text encoded.")
    if is_sparse(x):
        x = scipy.sparse.csc_array(x, dtype=np.float64)
        if not x.has_canonical_format:
            x = x.copy()
            x.sum_duplicates()
        return x
    if x.flags.forc and (x.dtype == np.float64 or (keep_type and x.dtype.kind != "O")):
        return x
    require_memory(x.size, "A float64 copy of X", "Save X with numpy.save and pass it as a memory map.")
    try:
        return x.astype(np.float64, order="K")
    except (TypeError, ValueError) as error:
        raise InputError(f"X must hold real numbers: {error}. Pass a table to have text encoded.") from None


def first_nonfinite(x: Array) -> tuple[int, int, float] | None:
    """The row, column and value of the first cell that is missing or infinite."""
    if is_sparse(x):
        cells = x.tocoo()
        wrong = np.flatnonzero(~np.isfinite(cells.data))
        return min(
            ((int(cells.row[i]), int(cells.col[i]), cells.data[i]) for i in wrong[:1000]), default=None
        )
    finite = np.isfinite(x)
    if finite.all():
        return None
    row = int(finite.all(axis=1).argmin())
    column = int(finite[row].argmin())
    return row, column, float(x[row, column])


def take_rows(x: Array, rows: Array) -> Array:
    """A copy of some rows."""
    return x[rows] if is_sparse(x) or not x.flags.f_contiguous else x.T.take(rows, axis=1).T


def take_columns(x: Array, columns: Array) -> Array:
    """A copy of some columns."""
    return x.take(columns, axis=1) if not is_sparse(x) and x.flags.c_contiguous else x[:, columns]


def shifted(x: Array, shift: Array | None) -> Array:
    """`x - shift`. In a sparse matrix only columns that are nearly full have a shift."""
    if shift is None:
        return x
    if is_sparse(x):
        return x - scipy.sparse.csc_array(np.ones((x.shape[0], 1))) @ scipy.sparse.csc_array(shift[None])
    return x - np.asarray(shift, like=x)


def as_dense(x: Array) -> Array:
    """A block as a dense array."""
    return x.toarray() if is_sparse(x) else x


def combine_columns(x: Array, coefs: Array) -> Array:
    """`coefs @ x.T`, with contiguous rows."""
    if is_sparse(x):
        return sparse_products.combine_columns(x, coefs)
    return thin_product(coefs, x) if suits(x, len(coefs)) else np.asarray(coefs, like=x) @ x.T


def combine_rows(x: Array, vectors: Array) -> Array:
    """`vectors @ x`."""
    return sparse_products.combine_rows(x, vectors) if is_sparse(x) else combine_columns(x.T, vectors)


def square_sums(x: Array, weights: Array | None) -> Array:
    """The weighted sum of squares of each column."""
    if is_sparse(x):
        squares = scipy.sparse.csc_array((x.data**2, x.indices, x.indptr), shape=x.shape)
        return squares.T @ (np.ones(x.shape[0]) if weights is None else weights)
    return np.einsum("ij,ij->j", x, x) if weights is None else np.einsum("ij,ij,i->j", x, x, weights)


def gram(x: Array, weights: Array | None, first: int = 0, dtype: Any = np.float64) -> Array:
    """Rows `first` onwards of `x' diag(weights) x`; dense products are made in `dtype`."""
    if is_sparse(x):
        return sparse_products.gram(x, weights, first)
    if first:
        return (x[:, first:].T if weights is None else x[:, first:].T * weights) @ x
    scaled = x.astype(dtype, copy=weights is not None)
    if weights is not None:
        scaled *= np.sqrt(weights).astype(dtype)[:, None]
    return scaled.T @ scaled
