"""Sums over Cox's risk sets in linear time: one linear map from rows to events, and its transpose.

A row that enters late is taken out of a running sum again, which cancels if the risks differ by many orders of
magnitude. Where they might (`careful`), such rows go into a segment tree over the moments instead: nothing is
subtracted, for a factor of log n.
"""

from typing import NamedTuple

import numpy as np

from shrinkage._support.arrays import Array, plain
from shrinkage._support.compiled.decorators import callee, inlined, kernel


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
    late_entry: bool

    def over_rows(self, values: Array, factors: Array, careful: bool = True) -> Array:
        """For each event, the sum of `values * factors[:, None]` (rows, m) over its risk set."""
        sums, values = (
            np.empty((len(self.moment), values.shape[1])),
            plain(values.astype(np.float64, copy=False)),
        )
        _over_rows(*self[:5], self.stratum, values, plain(factors), *self._room(values, careful), sums)
        return sums

    def over_events(self, values: Array, careful: bool = True) -> Array:
        """For each row, the sum of `values` (events, m) over the events whose risk set holds it."""
        sums = np.zeros((len(self.last), values.shape[1]))
        _over_events(*self[:5], self.stratum, plain(values), *self._room(values, careful), sums)
        return sums

    def _room(self, values: Array, careful: bool) -> tuple[Array, Array]:
        """Sums per moment over all at risk and over the tied events; and the tree, if it is needed."""
        moments, width = len(self.stratum), values.shape[1]
        return np.zeros((2, moments, width)), np.zeros((2 * moments * (careful and self.late_entry), width))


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
    return RiskSets(
        last,
        before,
        died,
        moment,
        fraction,
        mean_weight[moment],
        strata,
        times[positions - 1],
        bool((before >= 0).any()),
    )


@inlined
def _add(target: Array, into: int, factor: float, source: Array, row: int) -> None:
    for j in range(target.shape[1]):
        target[into, j] += factor * source[row, j]


@callee
def _cover(
    tree: Array, first: int, last: int, factor: float, values: Array, row: int, into_tree: bool
) -> None:
    """Add a row of `values` to the nodes that cover the moments `first` to `last`, or those nodes to it."""
    left, right = first + len(tree) // 2, last + 1 + len(tree) // 2
    while left < right:
        for node, odd in ((left, left & 1), (right - 1, right & 1)):
            if odd and into_tree:
                _add(tree, node, factor, values, row)
            elif odd:
                _add(values, row, factor, tree, node)
        left, right = (left + 1) // 2, right // 2


@kernel
def _over_rows(
    last: Array, before: Array, died: Array, moment: Array, fraction: Array, stratum: Array,
    values: Array, factors: Array, work: Array, tree: Array, sums: Array,
) -> None:  # fmt: skip
    at_risk, tied = work[0], work[1]
    for row in range(len(last)):
        if before[row] >= 0 and len(tree):
            _cover(tree, before[row] + 1, last[row], factors[row], values, row, len(tree) > 0)
        elif last[row] >= 0:
            _add(at_risk, last[row], factors[row], values, row)
            if before[row] >= 0:
                _add(at_risk, before[row], -factors[row], values, row)
        if died[row]:
            _add(tied, last[row], factors[row], values, row)
    for later in range(len(stratum) - 1, 0, -1):
        if stratum[later] == stratum[later - 1]:
            _add(at_risk, later - 1, 1.0, at_risk, later)
    for node in range(2, len(tree)):
        _add(tree, node, 1.0, tree, node // 2)
        if node >= len(stratum):
            _add(at_risk, node - len(stratum), 1.0, tree, node)
    for event in range(len(moment)):
        at, share = moment[event], fraction[event]
        for j in range(values.shape[1]):
            sums[event, j] = at_risk[at, j] - share * tied[at, j]


@kernel
def _over_events(
    last: Array, before: Array, died: Array, moment: Array, fraction: Array, stratum: Array,
    values: Array, work: Array, tree: Array, sums: Array,
) -> None:  # fmt: skip
    running, tied = work[0], work[1]
    for event in range(len(moment)):
        _add(running, moment[event], 1.0, values, event)
        _add(tied, moment[event], fraction[event], values, event)
    for node in range(len(tree) - 1, 1, -1):
        if node >= len(stratum):
            _add(tree, node, 1.0, running, node - len(stratum))
        _add(tree, node // 2, 1.0, tree, node)
    for later in range(1, len(stratum)):
        if stratum[later] == stratum[later - 1]:
            _add(running, later, 1.0, running, later - 1)
    for row in range(len(last)):
        if before[row] >= 0 and len(tree):
            _cover(tree, before[row] + 1, last[row], 1.0, sums, row, len(tree) == 0)
        elif last[row] >= 0:
            _add(sums, row, 1.0, running, last[row])
            if before[row] >= 0:
                _add(sums, row, -1.0, running, before[row])
        if died[row]:
            _add(sums, row, -1.0, tied, last[row])
