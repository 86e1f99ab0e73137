"""X in few bits, for the check of all columns: at several times the speed, and with a bound on the error."""

from itertools import pairwise

import numpy as np

from shrinkage._support.arrays import Array, plain
from shrinkage._support.threads import parallel_map
from shrinkage.matrices import quantized, single_product
from shrinkage.matrices.quantized import WIDTH

# The types that are read where they lie, and those of which a copy is much smaller.
_READ = frozenset(map(np.dtype, ("?", "i1", "u1", "i2", "u2", "i4", "f4")))
_COPIED = frozenset(map(np.dtype, ("i8", "f8")))
# The rows from which the columns' centres are guessed.
_SAMPLE = 64
# The cells that are worth a thread.
_LEAST_SHARE = 2e6


def sample_means(x: Array) -> Array:
    """The columns' means in a few rows."""
    return x[:: len(x) // _SAMPLE + 1].mean(axis=0, dtype=np.float64)


class Coarse:
    """Stands for X in `backward`."""

    shape: tuple[int, ...]

    @staticmethod
    def bytes_for(x: Array) -> int | None:
        """The memory that `of` takes, or None if it cannot stand for `x`."""
        usable = x.dtype in _READ | _COPIED and x.flags.forc and min(x.shape) >= single_product.WIDTH
        return x.nbytes // 4 * (x.dtype in _COPIED) if usable else None

    @staticmethod
    def of(x: Array, threads: int = 1) -> "Coarse":
        """Only 64-bit numbers are copied."""
        return InPlace(x) if x.dtype in _READ else Quantized(x, threads)

    def errors(self, means: Array, deviations: Array, share: float) -> Array:
        """The most that each column's mean product with a vector is off, if the vector's root mean square is 1.

        The means are under weights of which the largest has this `share`. The bounds are Cauchy and Schwarz's.
        """
        raise NotImplementedError

    def backward(self, vectors: Array, threads: int = 1) -> Array:
        """About `vectors @ X`."""
        parts = parallel_map(lambda own: self._products(plain(vectors), own), self._shares(threads), threads)
        return parts[0] if len(parts) == 1 else np.hstack(parts)

    def _products(self, vectors: Array, columns: slice) -> Array:
        raise NotImplementedError

    def _shares(self, threads: int) -> list[slice]:
        """Ranges of columns that begin on whole vectors."""
        rows, columns = self.shape
        count = max(1, min(threads, int(rows * columns / _LEAST_SHARE), columns // WIDTH))
        edges = [columns // WIDTH * share // count * WIDTH for share in range(count)]
        return [slice(*own) for own in pairwise([*edges, columns])]


class InPlace(Coarse):
    """X's own float32 or small integers, multiplied in float32."""

    def __init__(self, x: Array) -> None:
        self.values, self.shape = x.view(np.uint8) if x.dtype == bool else x, x.shape

    def errors(self, means: Array, deviations: Array, share: float) -> Array:
        return single_product.rounding(self.shape[0]) * np.hypot(deviations, means)

    def _products(self, vectors: Array, columns: slice) -> Array:
        x = self.values[:, columns]
        layout = np.empty(0, x.dtype), x.__array_interface__["data"][0], *x.shape, *x.strides
        results = np.empty((len(vectors), x.shape[1]))
        single_product.products(
            layout, vectors, single_product.new_factors(len(x)), single_product.new_sums(x.shape[1]), results
        )
        return results


class Quantized(Coarse):
    """A copy of X less `centers` in 16-bit integers. `layout` is as `quantized.multiply` takes it."""

    def __init__(self, x: Array, threads: int) -> None:
        self.shape, self.centers = x.shape, sample_means(x)
        self.layout, self._squares = quantized.new_layout(*x.shape), np.zeros(x.shape[1])

        def fill(columns: slice) -> None:
            quantized.fill(x, self.centers, columns, self.layout, self._squares)

        parallel_map(fill, self._shares(threads), threads)

    def errors(self, means: Array, deviations: Array, share: float) -> Array:
        return quantized.ROUNDING * np.sqrt(self._squares * share)

    def _products(self, vectors: Array, columns: slice) -> Array:
        centers, blocks = self.centers[columns], slice(columns.start // WIDTH, -(-columns.stop // WIDTH))
        layout, results = tuple(own[blocks] for own in self.layout), np.empty((len(vectors), len(centers)))
        room = quantized.new_factors(self.shape[0]), quantized.new_sums(len(centers))
        quantized.products(layout, vectors, centers, *room, results)
        return results
