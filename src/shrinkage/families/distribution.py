"""The weighted distribution of some numbers, in bounded memory, such that those of blocks of rows add up."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage._support.lazy import lazy

# Beyond so many distinct values, all lose their lowest bits. The result does not depend on the order of the blocks.
MOST_VALUES = 1 << 16
# The median absolute deviation of the standard normal distribution.
_NORMAL_MAD = 0.6744897501960817


@dataclass(frozen=True, eq=False)
class Distribution:
    """Values with positive weights. Only a `merged` one, whose values are sorted and distinct, has quantiles."""

    values: Array
    weights: Array
    lost_bits: int = 0
    least_spread: float = 0.0

    def __add__(self, other: Self) -> Self:
        values, weights = np.append(self.values, other.values), np.append(self.weights, other.weights)
        total = type(self)(values, weights, max(self.lost_bits, other.lost_bits))
        return total.merged() if len(values) > 4 * MOST_VALUES else total

    def merged(self) -> Self:
        """The same distribution on at most `MOST_VALUES` values."""
        order, lost = np.argsort(self.values), self.lost_bits
        bits = (self.values[order] + 0.0).view(np.uint64)
        changes = bits[1:] ^ bits[:-1]
        if len(changes) >= MOST_VALUES:
            lost = max(lost, int(np.partition(changes, -MOST_VALUES)[-MOST_VALUES]).bit_length())
        firsts = np.append(0, np.flatnonzero(changes >> lost) + 1)
        values = (bits[firsts] >> lost << lost).view(np.float64)
        return type(self)(values, np.add.reduceat(self.weights[order], firsts), lost)

    @lazy
    def _shares(self) -> Array:
        totals = self.weights.cumsum()
        return totals / totals[-1]

    def quantile(self, level: float) -> float:
        """Where `level` falls between two values, the midpoint."""
        return float(self.values[np.searchsorted(self._shares[:-1], [level - 1e-9, level + 1e-9])].mean())

    @lazy
    def spread(self) -> float:
        """The median absolute deviation as a normal standard deviation; if that is 0, among the other values."""
        center = self.quantile(0.5)
        sizes = Distribution(np.abs(self.values - center), self.weights).merged()
        if len(sizes.values) > 1 and not sizes.quantile(0.5):
            sizes = Distribution(sizes.values[1:], sizes.weights[1:])
        return max(sizes.quantile(0.5) / _NORMAL_MAD, self.least_spread) or abs(center) or 1.0
