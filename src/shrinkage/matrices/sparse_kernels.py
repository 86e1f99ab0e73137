"""Products with a compressed matrix. Finding an entry costs more than using it, so each serves 8 vectors."""

from typing import Any, NamedTuple

import numpy as np
from numpy import uint64

from shrinkage._support.arrays import Array, plain
from shrinkage._support.compiled.decorators import kernel
from shrinkage._support.compiled.lanes import load, store, zeros
from shrinkage._support.compiled.panels import LANES, new_panel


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

    def lines(self, some: slice) -> "Compressed":
        """A view of a range of the lines."""
        start, stop, _ = some.indices(len(self.starts) - 1)
        return self._replace(starts=self.starts[start : stop + 1])

    def take(self, lines: Array, scales: Array | None = None) -> "Compressed":
        """A copy of some lines, each times its scale."""
        starts = np.zeros(len(lines) + 1, np.uint64)
        np.cumsum(self.starts[1:][lines] - self.starts[lines], out=starts[1:])
        taken = Compressed(starts, np.empty(starts[-1], np.uint32), np.empty(starts[-1]))
        _take(*self[1:], self.starts[lines], np.ones(len(lines)) if scales is None else scales, *taken)
        return taken

    def scatter(self, panel: Array, length: int) -> Array:
        """The sum of the lines, of `length` cells, each times its row of `panel`."""
        sums = new_panel(length, panel.shape[1])
        _scatter(*self, panel, sums)
        return sums

    def gather(self, panel: Array) -> Array:
        """The inner products of each line with the vectors of `panel`."""
        sums = new_panel(len(self.starts) - 1, panel.shape[1], zeroed=False)
        _gather(*self, panel, sums)
        return sums

    def outer_products(self, weights: Array | None, first: int, length: int) -> Array:
        """Rows `first` onwards of the weighted sum of each line's outer product with itself."""
        result = np.zeros((length - first, length))
        _add_outer_products(
            *self, np.ones(len(self.starts) - 1) if weights is None else plain(weights), result
        )
        return result


@kernel
def _take(
    indices: Array,
    values: Array,
    firsts: Array,
    scales: Array,
    starts: Array,
    own_indices: Array,
    own_values: Array,
) -> None:
    for line in range(uint64(len(firsts))):
        source, target, scale = firsts[line], starts[line], scales[line]
        for i in range(starts[line + uint64(1)] - target):
            own_indices[target + i], own_values[target + i] = indices[source + i], values[source + i] * scale


@kernel
def _scatter(starts: Array, indices: Array, values: Array, panel: Array, sums: Array) -> None:
    step = uint64(panel.shape[1] // LANES)
    for line in range(uint64(len(panel))):
        for part in range(step):
            factors = load(panel, line * step + part)
            for i in range(starts[line], starts[line + uint64(1)]):
                place = indices[i] * step + part
                store(sums, place, load(sums, place) + factors * values[i])


@kernel
def _gather(starts: Array, indices: Array, values: Array, panel: Array, sums: Array) -> None:
    step = uint64(panel.shape[1] // LANES)
    for line in range(uint64(len(sums))):
        for part in range(step):
            # Two sums, so that each addition need not wait for the one before.
            even = odd = zeros(panel)
            i, stop = starts[line], starts[line + uint64(1)]
            while i + uint64(1) < stop:
                even = even + load(panel, indices[i] * step + part) * values[i]
                odd = odd + load(panel, indices[i + uint64(1)] * step + part) * values[i + uint64(1)]
                i += uint64(2)
            if i < stop:
                even = even + load(panel, indices[i] * step + part) * values[i]
            store(sums, line * step + part, even + odd)


@kernel
def _add_outer_products(starts: Array, indices: Array, values: Array, weights: Array, result: Array) -> None:
    """Each pair of a line's entries is added once, in the row of either, and then to its mirror image."""
    first = uint64(result.shape[1] - result.shape[0])
    for line in range(len(weights)):
        start, stop = starts[line], starts[line + 1] if weights[line] != 0 else starts[line]
        for left in range(start, stop):
            if indices[left] >= first:
                scaled, row = weights[line] * values[left], indices[left] - first
                for right in range(start, left + uint64(1)):
                    result[row, indices[right]] += scaled * values[right]
                for right in range(left + uint64(1), stop if first else left):
                    if indices[right] < first:
                        result[row, indices[right]] += scaled * values[right]
    # In squares that stay in cache, since one of each pair is read down a column.
    for top in range(0, len(result), 32):
        for left in range(0, top + 1, 32):
            for row in range(top, min(top + 32, len(result))):
                i = uint64(row)
                for j in range(uint64(left), uint64(min(left + 32, row))):
                    result[i, first + j] = result[j, first + i] = result[i, first + j] + result[j, first + i]
