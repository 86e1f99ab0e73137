"""Sums over Cox's risk sets in linear time: one linear map from rows to events, and its transpose."""

from typing import NamedTuple

import numpy as np

from shrinkage.arrays import Array
from shrinkage.compiling import kernel


class RiskSets(NamedTuple):
    """Who is at risk when. A *moment* is a distinct event time in a stratum; they are numbered in order."""

    last: Array  # per row: the last moment at which it is at risk, or -1 for none
    before: Array  # per row: the last moment of its stratum before it enters, or -1 for none
    died: Array  # per row: whether it has an event (of positive weight)
    moment: Array  # per event: its moment, ascending
    fraction: Array  # per event: the share of the tied rows that Efron's rule has removed
    weight: Array  # per event: the mean weight of the events at its moment
    stratum: Array  # per moment
    time: Array  # per moment

    def over_rows(self, values: Array, factors: Array) -> Array:
        """For each event, the sum of `values * factors[:, None]` (rows, m) over its risk set."""
        sums = np.empty((len(self.moment), values.shape[1]))
        work = np.zeros((2, len(self.stratum), values.shape[1]))
        _over_rows(*self[:5], self.stratum, np.ascontiguousarray(values, np.float64), factors, work, sums)
        return sums

    def over_events(self, values: Array) -> Array:
        """For each row, the sum of `values` (events, m) over the events whose risk set holds it."""
        sums = np.zeros((len(self.last), values.shape[1]))
        work = np.zeros((2, len(self.stratum), values.shape[1]))
        _over_events(*self[:5], self.stratum, values, work, sums)
        return sums


def find_risk_sets(y: Array, weights: Array, efron: bool) -> RiskSets:
    """Index the risk sets of `y` = (time, event, start, stratum); a row is at risk on (start, time]."""
    time, event, start, stratum = y
    died = (event > 0) & (weights > 0)
    times = np.unique(time[died])
    # One integer orders by stratum, then by time.
    base = stratum.astype(np.int64) * (len(times) + 1)
    exits = base + np.searchsorted(times, time, side="right")
    keys, codes, ties = np.unique(exits[died], return_inverse=True, return_counts=True)
    opening = np.searchsorted(keys, base, side="right")
    last = np.searchsorted(keys, exits, side="right") - 1
    before = np.searchsorted(keys, base + np.searchsorted(times, start, side="right"), side="right") - 1
    last[last == before] = -1
    before[(before < opening) | (last < 0)] = -1
    moment = np.repeat(np.arange(len(keys)), ties)
    rank = np.arange(len(moment)) - (np.cumsum(ties) - ties)[moment]
    mean_weight = np.bincount(codes, weights[died]) / ties
    strata, positions = np.divmod(keys, len(times) + 1)
    fraction = efron * rank / ties[moment]
    return RiskSets(last, before, died, moment, fraction, mean_weight[moment], strata, times[positions - 1])


@kernel
def _over_rows(
    last: Array,
    before: Array,
    died: Array,
    moment: Array,
    fraction: Array,
    stratum: Array,
    values: Array,
    factors: Array,
    work: Array,
    sums: Array,
) -> None:
    width = values.shape[1]
    for row in range(len(last)):
        leaves, enters, factor = last[row], before[row], factors[row]
        if leaves >= 0:
            for j in range(width):
                work[0, leaves, j] += factor * values[row, j]
        if enters >= 0:
            for j in range(width):
                work[0, enters, j] -= factor * values[row, j]
        if died[row]:
            for j in range(width):
                work[1, leaves, j] += factor * values[row, j]
    for later in range(len(stratum) - 1, 0, -1):
        if stratum[later] == stratum[later - 1]:
            for j in range(width):
                work[0, later - 1, j] += work[0, later, j]
    for event in range(len(moment)):
        at, share = moment[event], fraction[event]
        for j in range(width):
            sums[event, j] = work[0, at, j] - share * work[1, at, j]


@kernel
def _over_events(
    last: Array,
    before: Array,
    died: Array,
    moment: Array,
    fraction: Array,
    stratum: Array,
    values: Array,
    work: Array,
    sums: Array,
) -> None:
    width = values.shape[1]
    for event in range(len(moment)):
        at, share = moment[event], fraction[event]
        for j in range(width):
            work[0, at, j] += values[event, j]
            work[1, at, j] += share * values[event, j]
    for later in range(1, len(stratum)):
        if stratum[later] == stratum[later - 1]:
            for j in range(width):
                work[0, later, j] += work[0, later - 1, j]
    for row in range(len(last)):
        leaves, enters = last[row], before[row]
        if leaves >= 0:
            own = 1.0 if died[row] else 0.0
            for j in range(width):
                sums[row, j] = work[0, leaves, j] - own * work[1, leaves, j]
        if enters >= 0:
            for j in range(width):
                sums[row, j] -= work[0, enters, j]
