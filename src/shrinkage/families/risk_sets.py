"""Sums over Cox's risk sets in linear time: one linear map from rows to events, and its transpose.

A row that enters late is taken out of a running sum again, which cancels if the risks differ by many orders of
magnitude. Where they might (`careful`), such rows go into a segment tree over the moments instead: nothing is
subtracted, for a factor of log n.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy import uint64

from shrinkage._support.arrays import Array, plain
from shrinkage._support.compiled.decorators import callee, inlined, kernel
from shrinkage._support.compiled.lanes import load, store
from shrinkage._support.compiled.panels import LANES, new_panel
from shrinkage._support.lazy import lazy


@dataclass(frozen=True, eq=False)
class RiskSets:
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

    def over_rows(self, panel: Array, factors: Array, careful: bool = True) -> Array:
        """For each event, the sum over its risk set of the rows of `panel` times their `factors`."""
        sums = new_panel(len(self.moment), panel.shape[1], zeroed=False)
        _over_rows(*self._index, panel, plain(factors), *self._room(panel, careful), sums)
        return sums

    def over_events(self, panel: Array, careful: bool = True) -> Array:
        """For each row, the sum of the rows of `panel` over the events whose risk set holds it."""
        table, places = self.event_table(panel, careful)
        return table.take(places, axis=0)

    def event_table(self, panel: Array, careful: bool) -> tuple[Array, Array]:
        """The same as the rows of a panel that may be shorter, with the place of each row of X among them."""
        (table, tree), rows = self._room(panel, careful), len(self.last)
        sums = new_panel(rows * self.late_entry, panel.shape[1], zeroed=False)
        _over_events(*self._index, panel, table, tree, sums)
        return (sums, np.arange(rows, dtype=np.uint32)) if self.late_entry else (table, self._slots)

    @lazy
    def _slots(self) -> Array:
        """Each moment has a slot for the rows that leave after it, and then one for those that die at it.

        Deaths come at random, so they are told by their slot and not by a branch. Rows never at risk have the last.
        """
        return (2 * np.where(self.last >= 0, self.last, len(self.stratum)) + self.died).astype(np.uint32)

    @property
    def _index(self) -> tuple[Array, ...]:
        return (
            self._slots,
            self.before[: None if self.late_entry else 0],
            self.moment,
            self.fraction,
            self.stratum,
        )

    def _room(self, panel: Array, careful: bool) -> tuple[Array, Array]:
        """Sums for each slot; and the tree, if it is needed."""
        slots = 2 * len(self.stratum) + 2
        room = new_panel(slots + (slots - 2) * (careful and self.late_entry), panel.shape[1])
        return room[:slots], room[slots:]


class EventTimes(NamedTuple):
    """Every distinct event time of each stratum, in order, and where each row stands among them."""

    stratum: Array
    time: Array
    # Per row: how many moments lie before its stratum, up to its start, and up to its end.
    opening: Array
    entry: Array
    exit: Array

    @classmethod
    def of(cls, y: Array) -> "EventTimes":
        """For `y` = (time, event, start, stratum); a row is at risk on (start, time]."""
        time, event, start, stratum = y[:4]
        times = np.unique(time[event > 0])
        # One integer orders by stratum, then by time.
        base = stratum.astype(np.int64) * (len(times) + 1)
        entries, exits = (base + np.searchsorted(times, own, side="right") for own in (start, time))
        keys = np.unique(exits[event > 0])
        strata, positions = np.divmod(keys, len(times) + 1)
        counts = (np.searchsorted(keys, own, side="right") for own in (base, entries, exits))
        return cls(strata, times[positions - 1], *counts)


def find_risk_sets(y: Array, weights: Array, efron: bool, moments: EventTimes | None = None) -> RiskSets:
    """Index the risk sets of the events that have weight. `moments` are those of `y`, if they are known."""
    moments, died = moments or EventTimes.of(y), (y[1] > 0) & (weights > 0)
    codes, count = moments.exit[died] - 1, len(moments.time)
    ties, totals = np.bincount(codes, minlength=count), np.bincount(codes, weights[died], count)
    kept = ties > 0
    ties, totals, latest = ties[kept], totals[kept], np.append(0, kept.cumsum()) - 1
    last, before = latest[moments.exit], latest[moments.entry]
    last[last == before] = -1
    before[(before <= latest[moments.opening]) | (last < 0)] = -1
    moment = np.repeat(np.arange(len(ties)), ties)
    fraction = efron * (np.arange(len(moment)) - (np.cumsum(ties) - ties)[moment]) / ties[moment]
    per_event, per_moment = (
        (moment, fraction, (totals / ties)[moment]),
        (moments.stratum[kept], moments.time[kept]),
    )
    return RiskSets(last, before, died, *per_event, *per_moment, bool((before >= 0).any()))


@inlined
def _add(target: Array, into: int, factor: float, source: Array, row: int, part: tuple) -> None:
    """Add one of the lanes in a row; `part` is their place in it, and how many it has."""
    place = uint64(into) * part[1] + part[0]
    store(target, place, load(target, place) + load(source, uint64(row) * part[1] + part[0]) * factor)


@callee
def _cover(
    tree: Array, first: int, last: int, factor: float, values: Array, row: int, into_tree: bool, part: tuple
) -> None:
    """Add a row of `values` to the nodes that cover the moments `first` to `last`, or those nodes to it."""
    left, right = first + len(tree) // 2, last + 1 + len(tree) // 2
    while left < right:
        for node, odd in ((left, left & 1), (right - 1, right & 1)):
            if odd and into_tree:
                _add(tree, node, factor, values, row, part)
            elif odd:
                _add(values, row, factor, tree, node, part)
        left, right = (left + 1) // 2, right // 2


@kernel
def _over_rows(
    slots: Array, before: Array, moment: Array, fraction: Array, stratum: Array,
    values: Array, factors: Array, table: Array, tree: Array, sums: Array,
) -> None:  # fmt: skip
    """`before` is empty unless rows enter late. In the end, each moment's first slot has all who are at risk."""
    for lanes in range(uint64(values.shape[1] // LANES)):
        part = lanes, uint64(values.shape[1] // LANES)
        for row in range(uint64(len(slots))):
            slot, factor = np.int64(slots[row]), factors[row]
            if len(before) and before[row] >= 0:
                if len(tree):
                    _cover(tree, before[row] + 1, slot >> 1, factor, values, row, len(tree) > 0, part)
                    continue
                _add(table, 2 * before[row], -factor, values, row, part)
            _add(table, slot, factor, values, row, part)
        for own in range(len(stratum) - 1, -1, -1):
            _add(table, 2 * own, 1.0, table, 2 * own + 1, part)
            if own > 0 and stratum[own] == stratum[own - 1]:
                _add(table, 2 * own - 2, 1.0, table, 2 * own, part)
        for node in range(2, len(tree)):
            _add(tree, node, 1.0, tree, node // 2, part)
            if node >= len(stratum):
                _add(table, 2 * (node - len(stratum)), 1.0, tree, node, part)
        for row in range(uint64(len(before) if len(tree) else 0)):
            if before[row] >= 0 and slots[row] & 1:
                _add(table, np.int64(slots[row]), factors[row], values, row, part)
        for event in range(uint64(len(moment))):
            place = uint64(2 * moment[event]) * part[1] + lanes
            store(
                sums,
                event * part[1] + lanes,
                load(table, place) - load(table, place + part[1]) * fraction[event],
            )


@kernel
def _over_events(
    slots: Array, before: Array, moment: Array, fraction: Array, stratum: Array,
    values: Array, table: Array, tree: Array, sums: Array,
) -> None:  # fmt: skip
    """Fill `table` for rows that were there from the start; and if some enter late, `sums` for all rows."""
    for lanes in range(uint64(values.shape[1] // LANES)):
        part = lanes, uint64(values.shape[1] // LANES)
        for event in range(uint64(len(moment))):
            _add(table, 2 * moment[event], 1.0, values, event, part)
            _add(table, 2 * moment[event] + 1, -fraction[event], values, event, part)
        for node in range(len(tree) - 1, 1, -1):
            if node >= len(stratum):
                _add(tree, node, 1.0, table, 2 * (node - len(stratum)), part)
            _add(tree, node // 2, 1.0, tree, node, part)
        for own in range(1, len(stratum)):
            if stratum[own] == stratum[own - 1]:
                _add(table, 2 * own, 1.0, table, 2 * own - 2, part)
        for row in range(uint64(len(before))):
            slot = np.int64(slots[row])
            store(sums, row * part[1] + lanes, load(table, uint64(slot | 1) * part[1] + lanes) * (slot & 1))
            if before[row] >= 0 and len(tree):
                _cover(tree, before[row] + 1, slot >> 1, 1.0, sums, row, len(tree) == 0, part)
                continue
            _add(sums, row, 1.0, table, slot & -2, part)
            if before[row] >= 0:
                _add(sums, row, -1.0, table, 2 * before[row], part)
        for own in range(len(stratum)):
            _add(table, 2 * own + 1, 1.0, table, 2 * own, part)
