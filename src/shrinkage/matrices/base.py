"""The operations that every form of X supplies."""

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.sparse import csc_array

from shrinkage._support.arrays import Array
from shrinkage._support.compiled.panels import from_panel, new_panel, to_panel

if TYPE_CHECKING:
    from shrinkage.matrices.coarse import Coarse
    from shrinkage.matrices.row_tiles import RowTiles

# Some rows or columns: a range of them, or their positions.
Index = slice | Array
# The row, column and value of a cell.
Cell = tuple[int, int, float]


class Matrix:
    """An immutable matrix. Vectors over its rows live where it does; sums over its rows are NumPy arrays.

    A form must define `times`, `transposed_times`, `gram`, `take_rows`, `take_columns` and `to_sparse`.
    All else follows from `to_sparse`, unless the form has a faster way.
    """

    shape: tuple[int, int]
    # The numbers that a product reads.
    entries: int
    # Most cells are zero, and cost nothing.
    sparse: bool = True
    # A range of rows can be taken without a copy.
    divisible: bool = True
    # False where it lives elsewhere, and has only `forward` and `backward`.
    takes_panels: bool = True
    # It is a `RowTiles`: any of its columns are a view, and it keeps a few rows in cache by itself.
    is_swept: bool = False
    # `to_array` gives its own cells, contiguous and writable, and no copy.
    is_array: bool = False
    # The memory that its `coarse` takes, or None if it has none.
    coarse_bytes: int | None = None
    # Where each product is a pass over stored rows: how many vectors it may take at once.
    most_vectors: int | None = None

    def times(self, panel: Array) -> Array:
        """`X @ panel`, as a panel."""
        raise NotImplementedError

    def transposed_times(self, panel: Array) -> Array:
        """`X.T @ panel`, as a panel."""
        raise NotImplementedError

    def forward(self, coefs: Array) -> Array:
        """`coefs @ X.T`, in C order."""
        return from_panel(self.times(to_panel(coefs)), len(coefs))

    def backward(self, vectors: Array) -> Array:
        """`vectors @ X`."""
        return from_panel(self.transposed_times(to_panel(vectors)), len(vectors))

    def gram(self, weights: Array | None, first: int = 0, dtype: Any = np.float64) -> Array:
        """Rows `first` onwards of `X' diag(weights) X`. Dense products may be made, and returned, in `dtype`."""
        raise NotImplementedError

    def cross(self, other: "Matrix", weights: Array | None) -> Array:
        """`X' diag(weights) other`, where `other` is sparse."""
        panel = new_panel(*self.shape)
        np.multiply(
            self.to_array(), 1.0 if weights is None else weights[:, None], out=panel[:, : self.shape[1]]
        )
        return from_panel(other.transposed_times(panel), self.shape[1])

    def take_rows(self, rows: Index) -> "Matrix":
        """Some rows."""
        raise NotImplementedError

    def take_columns(self, columns: Index) -> "Matrix":
        """Some columns, each at most once."""
        raise NotImplementedError

    @property
    def nbytes(self) -> int:
        """About how much memory it takes: for each sparse entry, a number and an index."""
        return 12 * self.entries

    def to_sparse(self) -> csc_array:
        """The matrix as CSC."""
        raise NotImplementedError

    def to_array(self) -> Array:
        """The matrix as a float64 array, which must not be changed."""
        return self.to_sparse().toarray()

    def square_sums(self, weights: Array | None) -> Array:
        """The weighted sum of squares of each column."""
        return self._as_sparse().square_sums(weights)

    def column_sums(self, weights: Array, weighted: bool) -> tuple[Array, Array]:
        """The weighted sum of each column and of its squares. Unless `weighted`, the weights are all 1."""
        return self.backward(weights[None])[0], self.square_sums(weights if weighted else None)

    def row_gram(self, scales: Array) -> Array:
        """`X diag(scales)^2 X'`."""
        return self._as_sparse().row_gram(scales)

    def shifted(self, shift: Array | None) -> "Matrix":
        """`X - shift`. In a sparse matrix only columns that are nearly full should have a shift."""
        return self if shift is None or not shift.any() else self._as_sparse().shifted(shift)

    def gaps(self) -> "Matrix":
        """1 where a cell is missing, and 0 elsewhere."""
        return self._as_sparse().gaps()

    def filled(self, fills: Array) -> "Matrix":
        """The matrix with `fills[j]` in the missing cells of column j."""
        return self._as_sparse().filled(fills)

    def first_nonfinite(self) -> Cell | None:
        """The first cell that is missing or infinite."""
        return self._as_sparse().first_nonfinite()

    def user_cells(self) -> Array:
        """A flat view of the memory that may be shared with the user's own array."""
        return np.empty(0)

    def narrowed(self, columns: Array, threads: int = 1) -> "Matrix | None":
        """A copy of `columns` for many passes, if that pays."""
        return None if len(columns) == self.shape[1] else self.take_columns(columns)

    def coarse(self, threads: int = 1) -> "Coarse":
        """What stands for it in few bits. It may be a copy, which is made once and kept."""
        raise NotImplementedError

    def tiles(self) -> "RowTiles | None":
        """A view for one sweep over its rows, if its form allows that."""
        return None

    def rounded(self, threads: int) -> "tuple[Matrix, Array] | None":
        """It in float32 less some centres, and those. That has `tiles`, and may be a copy, which is made once."""
        return None

    def _as_sparse(self) -> "Matrix":
        from shrinkage.matrices.sparse import Sparse

        return Sparse(self.to_sparse())
