"""X as a few products, over dense, sparse, category-code and side-by-side storage."""

from typing import Any

import numpy as np
import scipy.sparse

from shrinkage.errors import InputError
from shrinkage.matrices.base import Matrix
from shrinkage.matrices.by_rows import Codes, SparseRows
from shrinkage.matrices.dense import Dense
from shrinkage.matrices.side_by_side import SideBySide
from shrinkage.matrices.sparse import Sparse

__all__ = ["Codes", "Dense", "Matrix", "SideBySide", "Sparse", "as_matrix"]

# Stored by columns, so many rows overflow the cache, and with this many for each column they can be shared out.
_TALL_ROWS, _TALL_RATIO = 20_000, 20

# A column of tall sparse data that has this share of its cells is faster dense. A commoner level of a category
# stays with the others, since rows of equal length are the fastest.
_FULL = 0.9


def as_matrix(x: Any) -> Matrix:
    """Check a user's X. A contiguous array of numbers is not copied."""
    if isinstance(x, Matrix):
        return x
    sparse = type(x) is not np.ndarray and scipy.sparse.issparse(x)
    if not sparse:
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
    if sparse:
        tall = x.shape[0] >= max(_TALL_ROWS, _TALL_RATIO * x.shape[1])
        by_rows = tall and x.format != "csc"
        x = (scipy.sparse.csr_array if by_rows else scipy.sparse.csc_array)(x, dtype=np.float64)
        if not x.has_canonical_format:
            x = x.copy()
            x.sum_duplicates()
        return _tall(x) if tall else Sparse(x)
    try:
        return Dense(x) if x.flags.forc and x.dtype.kind != "O" else Dense(Dense(x).to_array(copy=True))
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError(f"X must hold real numbers: {error}. Pass a table to have text encoded.") from None


def _tall(x: Any) -> Matrix:
    """Sparse rows, beside any columns that are mostly full, as the numbers among indicators are."""
    counts = np.diff(x.indptr) if x.format == "csc" else np.bincount(x.indices, minlength=x.shape[1])
    full = counts >= _FULL * x.shape[0]
    if not full.any():
        return SparseRows.of(x.tocsr())
    return SideBySide(Dense(x[:, full].toarray()), SparseRows.of(x[:, ~full].tocsr()), full)
