"""X in few bits, for the check of all columns: at several times the speed, and with a bound on the error."""

from itertools import pairwise

import numpy as np

from shrinkage._support.arrays import Array, plain
from shrinkage._support.compiled.decorators import kernel
from shrinkage._support.compiled.lanes import LANES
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
    centers: Array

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

    def backward(self, vectors: Array, threads: int = 1, shift: Array | None = None) -> Array:
        """About `vectors @ (X - shift)`."""
        vectors, results = plain(vectors), np.empty((len(vectors), self.shape[1]))
        rest = self.centers if shift is None else self.centers - shift
        # Scaled to at most 1, the vectors are far from the ends of float32's range.
        sizes = np.abs(vectors).max(axis=1) + 1e-300
        totals, scaled = vectors.sum(axis=1), vectors / sizes[:, None]

        def fill(columns: slice) -> None:
            for rows in (slice(first, first + LANES) for first in range(0, len(vectors), LANES)):
                sums = self._products(scaled[rows], columns)
                _widen(sums, sizes[rows], totals[rows], rest, columns.start, columns.stop, results[rows])

        parallel_map(fill, self._shares(threads), threads)
        return results

    def _products(self, vectors: Array, columns: slice) -> Array:
        """The products of eight vectors at most with some columns less their `centers`, in float32."""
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
        self.centers = np.zeros(x.shape[1])

    def errors(self, means: Array, deviations: Array, share: float) -> Array:
        return single_product.rounding(self.shape[0]) * np.hypot(deviations, means)

    def _products(self, vectors: Array, columns: slice) -> Array:
        x = self.values[:, columns]
        layout = np.empty(0, x.dtype), x.__array_interface__["data"][0], *x.shape, *x.strides
        sums = single_product.new_sums(x.shape[1])
        single_product.products(layout, vectors, single_product.new_factors(len(x)), sums)
        return sums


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
        blocks, sums = (
            slice(columns.start // WIDTH, -(-columns.stop // WIDTH)),
            quantized.new_sums(columns.stop - columns.start),
        )
        layout = tuple(own[blocks] for own in self.layout)
        quantized.products(layout, vectors, quantized.new_factors(self.shape[0]), sums)
        return sums


@kernel
def _widen(
    sums: Array, sizes: Array, totals: Array, centers: Array, start: int, stop: int, results: Array
) -> None:
    for row in range(len(sizes)):
        for j in range(np.uint64(start), np.uint64(stop)):
            results[row, j] = sums[row, j - np.uint64(start)] * sizes[row] + centers[j] * totals[row]
