"""Dense columns beside sparse ones, as in a table of numbers and categories."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse

from shrinkage._support.arrays import Array
from shrinkage.matrices.base import Cell, Index, Matrix
from shrinkage.matrices.dense import Dense
from shrinkage.matrices.row_tiles import RowTiles


class SideBySide(Matrix):
    """The columns marked in `is_dense` are those of `dense`, in order, and the rest are those of `other`."""

    def __init__(self, dense: Dense, other: Matrix, is_dense: Array) -> None:
        self.dense, self.other, self.is_dense = dense, other, is_dense
        self.shape, self.entries = (dense.shape[0], len(is_dense)), dense.entries + other.entries
        self.divisible = other.divisible

    def _each(self, change: Callable[[Any, Array], Any]) -> "SideBySide":
        """Apply `change(part, which columns it holds)` to both parts."""
        return SideBySide(
            change(self.dense, self.is_dense), change(self.other, ~self.is_dense), self.is_dense
        )

    def _joined(self, dense: Array, other: Array) -> Array:
        """Values for all columns, along the last axis, from those for each part."""
        joined = np.empty((*dense.shape[:-1], self.shape[1]))
        joined[..., self.is_dense], joined[..., ~self.is_dense] = dense, other
        return joined

    def _places(self) -> Array:
        """Each column's position in its own part."""
        return np.where(self.is_dense, self.is_dense.cumsum(), (~self.is_dense).cumsum()) - 1

    def times(self, panel: Array) -> Array:
        sums = self.other.times(panel[~self.is_dense])
        return self.dense.times(panel[self.is_dense], sums)

    def transposed_times(self, panel: Array) -> Array:
        sums = np.empty((self.shape[1], panel.shape[1]))
        sums[self.is_dense], sums[~self.is_dense] = (
            own.transposed_times(panel) for own in (self.dense, self.other)
        )
        return sums

    def gram(self, weights: Array | None, first: int = 0, dtype: Any = np.float64) -> Array:
        cross, skipped = self.dense.cross(self.other, weights), int(self.is_dense[:first].sum())
        dense, other = self.dense.gram(weights, skipped), self.other.gram(weights, first - skipped)
        # The two parts one after the other, and then each row and column in its place.
        blocks = np.block([[dense, cross[skipped:]], [cross.T[first - skipped :], other]])
        places = self._places()
        rows = np.where(self.is_dense, places - skipped, places + len(dense) - first + skipped)[first:]
        return blocks.take(rows, axis=0).take(places + self.dense.shape[1] * ~self.is_dense, axis=1)

    def take_rows(self, rows: Index) -> "SideBySide":
        return self._each(lambda part, _: part.take_rows(rows))

    def take_columns(self, columns: Index) -> "SideBySide":
        is_dense, places = self.is_dense[columns], self._places()[columns]
        return SideBySide(
            self.dense.take_columns(places[is_dense]), self.other.take_columns(places[~is_dense]), is_dense
        )

    @property
    def nbytes(self) -> int:
        return self.dense.nbytes + self.other.nbytes

    def to_sparse(self) -> scipy.sparse.csc_array:
        stacked = scipy.sparse.hstack([self.dense.to_sparse(), self.other.to_sparse()], "csc")
        return stacked[:, self._places() + self.dense.shape[1] * ~self.is_dense]

    def to_array(self) -> Array:
        return self._joined(self.dense.to_array(), self.other.to_array())

    def square_sums(self, weights: Array | None) -> Array:
        return self._joined(self.dense.square_sums(weights), self.other.square_sums(weights))

    def shifted(self, shift: Array | None) -> "SideBySide":
        return self if shift is None else self._each(lambda part, own: part.shifted(shift[own]))

    def tiles(self) -> RowTiles | None:
        return self._tiles_of(self.dense, self.other)

    def rounded(self, threads: int) -> tuple[Matrix, Array] | None:
        other = self.other.rounded(threads)
        if other is None or (dense := self.dense.rounded(threads)) is None:
            return None
        tiles = self._tiles_of(dense[0], other[0])
        return None if tiles is None else (tiles, self._joined(dense[1], other[1]))

    def _tiles_of(self, dense: Matrix, other: Matrix) -> RowTiles | None:
        left, right = dense.tiles(), other.tiles()
        return (
            None if left is None or right is None or right.dense.size else left.beside(right, self.is_dense)
        )

    def gaps(self) -> "SideBySide":
        return self._each(lambda part, _: part.gaps())

    def filled(self, fills: Array) -> "SideBySide":
        return self._each(lambda part, own: part.filled(fills[own]))

    def first_nonfinite(self) -> Cell | None:
        cells = [
            (found[0], int(np.flatnonzero(own)[found[1]]), found[2])
            for part, own in ((self.dense, self.is_dense), (self.other, ~self.is_dense))
            if (found := part.first_nonfinite())
        ]
        return min(cells, default=None)
