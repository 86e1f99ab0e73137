"""A tall dense matrix in float32, for the steps of a fit that no certificate rests on."""

from typing import Any

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage._support.threads import parallel_map
from shrinkage.matrices.base import Index, Matrix
from shrinkage.matrices.coarse import sample_means
from shrinkage.matrices.row_tiles import RowTiles
from shrinkage.matrices.single_columns import new_columns

# The cells that are transposed at a time.
_TILE_CELLS = 1 << 15


class Rounded(Matrix):
    """`values` is float32, and so is all arithmetic. It takes no shift."""

    sparse = False

    def __init__(self, values: Array) -> None:
        self.values, self.entries = values, values.size
        self.shape = values.shape  # type: ignore[assignment, unused-ignore]

    @classmethod
    def of(cls, x: Array, threads: int) -> tuple["Rounded", Array]:
        """`x` less about its means, and those. It is kept by columns, so that a working set reads only its own."""
        centers, height = sample_means(x), max(64, _TILE_CELLS // (x.shape[1] + 1))
        values = new_columns(*x.shape).T[: len(x)]

        def fill(share: Array) -> None:
            for rows in (slice(top, top + height) for top in share):
                try:
                    with np.errstate(over="raise"):
                        values[rows] = x[rows] - centers
                except (
                    FloatingPointError
                ):  # a fold that holds out such cells multiplies them by 0, which must give 0
                    values[rows] = (x[rows] - centers).clip(-1e38, 1e38)

        parallel_map(fill, np.array_split(np.arange(0, len(x), height), threads), threads)
        return cls(values), centers

    def tiles(self) -> RowTiles:
        return RowTiles(self.values, np.arange(self.shape[1]))

    def forward(self, coefs: Array) -> Array:
        return (coefs.astype(np.float32) @ self.values.T).astype(np.float64)

    def backward(self, vectors: Array) -> Array:
        return (vectors.astype(np.float32) @ self.values).astype(np.float64)

    def gram(self, weights: Array | None, first: int = 0, dtype: Any = np.float64) -> Array:
        scaled = (
            self.values if weights is None else self.values * np.sqrt(weights).astype(np.float32)[:, None]
        )
        return np.dot(scaled[:, first:].T, scaled)

    def take_rows(self, rows: Index) -> "Rounded":
        return Rounded(self.values[rows])

    def take_columns(self, columns: Index) -> "Rounded":
        return Rounded(self.values.T[columns].T)

    def to_array(self) -> Array:
        return self.values
