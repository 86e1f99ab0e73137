"""Products with a compressed matrix. Those with several vectors take 8 at a time, one in each SIMD lane."""

from typing import Any, NamedTuple

import numpy as np
from numpy import uint64

from shrinkage._support.arrays import Array, plain
from shrinkage._support.compiled.decorators import kernel
from shrinkage._support.compiled.lanes import aligned_zeros, load, store


class Compressed(NamedTuple):
    """The lines (columns of CSC, rows of CSR) of a matrix, in the one type that the kernels are compiled for."""

    starts: Array
    indices: Array
    values: Array

    @classmethod
    def of(cls, x: Any) -> "Compressed":
        """The arrays of a CSC or CSR matrix. Unsigned indices spare Numba's checks for negative ones."""
        indices = plain(x.indices.astype(np.int32, copy=False)).view(np.uint32)
        return cls(x.indptr.astype(np.uint64), indices, plain(x.data))

    def scatter(self, factors: Array, length: int) -> Array:
        """For each row of `factors`, the sum of the lines times their factors. A line has `length` cells."""
        result = np.empty((len(factors), length))
        _scatter(*self, plain(factors), aligned_zeros(length + 1, float), result)
        return result

    def gather(self, vectors: Array) -> Array:
        """The inner product of each of `vectors` with each line."""
        result = np.empty((len(vectors), len(self.starts) - 1))
        _gather(*self, plain(vectors), aligned_zeros(vectors.shape[1] + 1, float), result)
        return result

    def outer_products(self, weights: Array | None, first: int, length: int) -> Array:
        """Rows `first` onwards of the weighted sum of each line's outer product with itself."""
        result = np.zeros((length - first, length))
        _add_outer_products(
            *self, np.ones(len(self.starts) - 1) if weights is None else plain(weights), result
        )
        return result


@kernel
def _scatter(starts: Array, rows: Array, values: Array, coefs: Array, sums: Array, result: Array) -> None:
    spare = uint64(result.shape[1])
    for first in range(0, len(coefs), 8):
        count = uint64(min(8, len(coefs) - first))
        for j in range(uint64(coefs.shape[1])):
            used = False
            for lane in range(count):
                sums[spare, lane] = coefs[uint64(first) + lane, j]
                used |= sums[spare, lane] != 0
            if used:
                factors = load(sums, spare)
                for i in range(starts[j], starts[j + uint64(1)]):
                    store(sums, rows[i], load(sums, rows[i]) + factors * values[i])
        for row in range(spare):
            for lane in range(count):
                result[uint64(first) + lane, row], sums[row, lane] = sums[row, lane], 0.0


@kernel
def _gather(starts: Array, rows: Array, values: Array, vectors: Array, panel: Array, result: Array) -> None:
    spare = uint64(vectors.shape[1])
    zero = load(panel, spare)
    for first in range(0, len(vectors), 8):
        count = uint64(min(8, len(vectors) - first))
        for row in range(spare):
            for lane in range(count):
                panel[row, lane] = vectors[uint64(first) + lane, row]
        for j in range(uint64(result.shape[1])):
            total = zero
            for i in range(starts[j], starts[j + uint64(1)]):
                total = total + load(panel, rows[i]) * values[i]
            store(panel, spare, total)
            for lane in range(count):
                result[uint64(first) + lane, j] = panel[spare, lane]


@kernel
def _add_outer_products(starts: Array, columns: Array, values: Array, weights: Array, result: Array) -> None:
    first = result.shape[1] - result.shape[0]
    for row in range(len(weights)):
        if weights[row] != 0:
            for left in range(starts[row], starts[row + 1]):
                if columns[left] >= first:
                    scaled, target = weights[row] * values[left], uint64(columns[left] - first)
                    for right in range(starts[row], starts[row + 1]):
                        result[target, columns[right]] += scaled * values[right]
