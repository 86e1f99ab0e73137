"""A dense X in float32, for the check of all columns: twice as fast, and with a known bound on its error."""

import numpy as np

from shrinkage._support.arrays import Array, plain
from shrinkage.matrices import single_product
from shrinkage.matrices.base import Index, Matrix

# The types that are read where they lie, and those of which a copy is smaller.
_READ = frozenset(map(np.dtype, ("?", "i1", "u1", "i2", "u2", "i4", "f4")))
_COPIED = frozenset(map(np.dtype, ("i8", "f8")))
# The rows from which the columns' centres are guessed.
_SAMPLE = 64


class Single(Matrix):
    """Stands for X in `backward`. `values` is X less `centers`, in float32 or in X's own smaller type."""

    def __init__(self, values: Array, centers: Array) -> None:
        self.values, self.centers, self.entries = values, centers, values.size
        self.shape = values.shape  # type: ignore[assignment, unused-ignore]

    @staticmethod
    def can_stand_for(x: Array) -> bool:
        """Whether `of` takes `x`."""
        return x.dtype in _READ | _COPIED and x.flags.forc and min(x.shape) >= single_product.WIDTH

    @staticmethod
    def bytes_for(x: Array) -> int:
        """The memory that `of` takes."""
        return x.nbytes // 2 * (x.dtype in _COPIED)

    @classmethod
    def of(cls, x: Array) -> "Single":
        """Only 64-bit numbers are copied."""
        if x.dtype in _READ:
            return cls(x.view(np.uint8) if x.dtype == bool else x, np.zeros(x.shape[1]))
        centers, values = x[:: len(x) // _SAMPLE + 1].mean(axis=0), np.empty_like(x, dtype=np.float32)
        try:
            with np.errstate(over="raise"):
                np.subtract(x, centers, out=values, casting="same_kind")
        except FloatingPointError:  # a fold that holds out such cells multiplies them by 0, which must give 0
            values[:] = (x - centers).clip(-1e38, 1e38)
        return cls(values, centers)

    def sizes(self, means: Array, deviations: Array) -> Array:
        """The root mean square of each stored column.

        By Cauchy and Schwarz, the error of its mean product with a vector is at most this, times that of the
        vector, times `rounding`.
        """
        return np.hypot(deviations, means - self.centers)

    @property
    def rounding(self) -> float:
        """The most that a product is off, as a share of the sum of its terms' sizes."""
        return single_product.rounding(self.shape[0])

    @property
    def layout(self) -> tuple:
        """The matrix as `single_product.multiply` takes it."""
        values = self.values
        return (
            np.empty(0, values.dtype),
            values.__array_interface__["data"][0],
            *values.shape,
            *values.strides,
        )

    def backward(self, vectors: Array) -> Array:
        rows, columns = self.shape
        if rows < single_product.WIDTH:
            return vectors @ (self.values + self.centers)
        room = single_product.new_factors(rows), single_product.new_sums(columns)
        results = np.empty((len(vectors), columns))
        single_product.products(self.layout, plain(vectors), self.centers, *room, results)
        return results

    def take_rows(self, rows: Index) -> "Single":
        return Single(self.values[rows], self.centers)
