"""The distribution of a number over the training rows, from which knots, bands and robust scales are learned."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage._support.lazy import lazy
from shrinkage._support.tallying import tally

# With more distinct values than this, those that share their leading bits are merged.
_MOST_VALUES = 4096
# What a model keeps are means over groups of at least about so many rows, so that it holds no row's value.
_GROUP_ROWS = 4
SUMMARY_GROUPS = 12
# The median absolute deviation of the standard normal distribution.
_NORMAL_MAD = 0.6744897501960817


@dataclass(frozen=True, eq=False)
class Distribution:
    """Sorted values and their weights. The sum over blocks of rows does not depend on how they were divided.

    Values that differ only in their last `bits` are one, at their mean.
    """

    values: Array
    weights: Array
    bits: int
    n_rows: int
    low: float
    high: float
    most: int

    @classmethod
    def of(cls, values: Array, weights: Array | float, most: int = _MOST_VALUES) -> Self:
        """Of some rows, leaving out those that are missing or have no weight. A single number weighs every row."""
        weights = np.full(len(values), weights) if np.ndim(weights) == 0 else np.asarray(weights)
        if len(values) <= 4 * most or most & (most - 1):
            used = np.flatnonzero((weights > 0) & (values == values))
            used = used[values[used].argsort()]
            if not len(used):
                return cls(values[:0], values[:0], 0, 0, np.inf, -np.inf, most)
            values = values[used] + 0.0  # which turns -0 into 0
            return cls(*_merged(values, weights[used], 0, most), len(used), values[0], values[-1], most)
        # All rows need at least the bits that a sample of them does.
        sample = slice(None, None, len(values) // (3 * most) + 1)
        bits = cls.of(values[sample], weights[sample], most).bits
        while (found := tally(values, weights, bits, 4 * most)) is None:
            bits += 1
        means, sizes, (count, low, high) = found
        whole = cls.of(means, sizes, max(len(means), most))
        merged = _merged(whole.values, whole.weights, bits, most) if count else (means, sizes, 0)
        return cls(*merged, int(count), low, high, most)

    def __add__(self, other: "Distribution") -> "Distribution":
        if not (self.n_rows and other.n_rows):
            return self if self.n_rows else other
        values, weights = np.append(self.values, other.values), np.append(self.weights, other.weights)
        order = values.argsort(kind="stable")
        merged = _merged(values[order], weights[order], max(self.bits, other.bits), self.most)
        ends = min(self.low, other.low), max(self.high, other.high)
        return Distribution(*merged, self.n_rows + other.n_rows, *ends, self.most)

    def quantile(self, level: float) -> float:
        """Where `level` falls between two values, the midpoint."""
        totals = self.weights.cumsum()
        return float(
            self.values[(totals[:-1] / totals[-1]).searchsorted([level - 1e-9, level + 1e-9])].mean()
        )

    @lazy
    def spread(self) -> float:
        """The median absolute deviation as a normal standard deviation; if that is 0, among the other values."""
        center = self.quantile(0.5)
        for kept in (slice(None), self.values != center):
            sizes = self.of(np.abs(self.values[kept] - center), self.weights[kept], self.most)
            if sizes.n_rows and (median := sizes.quantile(0.5)):
                return median / _NORMAL_MAD
        return abs(center) or 1.0

    def groups(self, most: int) -> Array:
        """Where each group of values starts. There are at `most` so many, of about equal weight.

        A value with more than a group's share, such as the 0 of a count, is a group, and the rest share the others.
        """
        count = min(most, len(self.values), max(2, self.n_rows // _GROUP_ROWS))
        # The share of a group if the k heaviest values have one each, at the k that makes it least.
        share = (np.sort(self.weights).cumsum()[-count:] / np.arange(1, count + 1)).min()
        shares = np.minimum(self.weights / share, 1)
        return np.flatnonzero(np.diff(np.floor(shares.cumsum() - shares / 2 + 1e-9), prepend=-1))

    def means(self, most: int) -> Array:
        """The mean of each of the `groups`."""
        if most == SUMMARY_GROUPS:
            return self.summary[0]
        return _means(self.values, self.weights, self.groups(most))[0]

    def medians(self, most: int) -> Array:
        """The middle value of each of the `groups`."""
        starts = self.groups(most)
        return self.values[(starts + np.append(starts[1:], len(self.values)) - 1) // 2]

    @lazy
    def summary(self) -> tuple[Array, Array]:
        """The means of a few groups, and their shares of the weight."""
        means, weights = _means(self.values, self.weights, self.groups(SUMMARY_GROUPS))
        return means, weights / weights.sum()

    def span(self) -> tuple[float, float]:
        """The range, rounded outward to quarters of the distance between the two outer means, but not past 0."""
        means = self.summary[0]
        if len(means) == 1:
            return self.low, self.high
        outer, steps = means[[0, -1]], (means[[0, -1]] - means[[1, -2]]) / 4
        low, high = outer + np.ceil(([self.low, self.high] - outer) / steps - 1e-6) * steps
        return max(float(low), 0.0 if self.low >= 0 else -np.inf), float(high)


def _merged(values: Array, weights: Array, bits: int, most: int) -> tuple[Array, Array, int]:
    """Merge sorted values by ignoring the fewest of their last bits, but at least `bits`, that leaves few enough."""
    changes = values[1:].view(np.uint64) ^ values[:-1].view(np.uint64)
    if np.count_nonzero(changes) >= most:
        bits = max(bits, int(np.partition(changes, -most)[-most]).bit_length())
    starts = np.append(0, np.flatnonzero(changes >= np.uint64(1 << bits)) + 1)
    return *_means(values, weights, starts), bits


def _means(values: Array, weights: Array, starts: Array) -> tuple[Array, Array]:
    """The mean and the weight of each run of sorted values. The mean of equal values is exact."""
    totals = np.add.reduceat(weights, starts)
    means = np.add.reduceat(weights * values, starts) / totals
    return means.clip(values[starts], values[np.append(starts[1:], 0) - 1]), totals
