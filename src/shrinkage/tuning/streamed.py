"""The folds of rows that are not in memory. They are the folds that the same rows would get there."""

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from shrinkage._support.arrays import Array, as_labels
from shrinkage.designs.streaming.design import Stream
from shrinkage.designs.streaming.reading import Reader, Rows, without_dates
from shrinkage.designs.streaming.selectors import ByPosition, ByValue, Dealt, Selector, strata_of
from shrinkage.designs.streaming.sources import starts_of
from shrinkage.errors import InputError, renumbered
from shrinkage.families import Family
from shrinkage.tuning.folds import FoldPlan, Split, deal_groups, repeat_seed

MOST_FOLDS = 1000
# Every worker is sent the table of all labels, at every pass.
MOST_GROUPS = 2_000_000


def streamed_splits(stream: Stream, plan: FoldPlan) -> list[Split]:
    """The splits of rows whose response is not at hand."""
    if plan.kind in ("splitter", "pairs"):
        raise InputError(
            "A splitter or a list of rows needs all rows in memory. Give `folds` as a count, labels, "
            "'blocked' or 'forward'."
        )
    if plan.kind == "labels" and plan.groups is not None:
        raise InputError("For rows that are not in memory, give either labels as `folds`, or `groups`.")
    if plan.kind == "labels" or plan.groups is not None:
        return _by_value(stream, plan)
    return _dealt(stream, plan) if plan.kind == "random" else _by_position(stream, plan)


def _require_few(count: int) -> None:
    if count > MOST_FOLDS:
        raise InputError(f"Rows that are not in memory take at most {MOST_FOLDS:,} folds, not {count:,}.")


def _count(plan: FoldPlan, units: int) -> int:
    lots = plan.n_lots(units)
    _require_few((lots if plan.share is None else 1) * plan.repeats)
    return lots


def _selecting(splits: list[Split], selector: Callable[[Array], Selector]) -> list[Split]:
    """The splits of the rows, from those of a rule's labels."""
    return [
        replace(
            own,
            train=selector(own.train),
            test=selector(own.test),
            parts=(*map(selector, own.parts),),
            groups=None,
        )
        for own in splits
    ]


def _dealt(stream: Stream, plan: FoldPlan) -> list[Split]:
    family, counts = stream.reader.family, stream.census.used[:, None]
    folds = _count(plan, int(counts.sum()))
    if type(family).strata is not Family.strata:
        found = stream.scan(_count_strata, operator.or_)
        counts = np.array([found[partition] for partition in range(len(counts))])
    splits = []
    for repeat in range(plan.repeats):
        rule = Dealt(family, counts, folds, repeat_seed(plan.seed, repeat))
        splits += _selecting(plan.from_lots(np.arange(folds), repeat), partial(Selector, rule))
    return splits


def _strata_counts(rows: Rows, reader: Reader, codes: Array | int, length: int) -> Array:
    """(length, strata): the rows with weight that have each code and stratum."""
    response, width = reader.response(rows), max(2, len(reader.family.classes))
    cells = (codes * width + strata_of(reader.family, response))[response.weights > 0]
    return np.bincount(cells, minlength=length * width).reshape(length, width)


def _count_strata(partition: int, pieces: Iterator[Rows], reader: Reader) -> dict[int, Array]:
    counts = np.zeros(max(2, len(reader.family.classes)), dtype=np.int64)
    return {partition: sum((_strata_counts(rows, reader, 0, 1)[0] for rows in pieces), counts)}


def _by_position(stream: Stream, plan: FoldPlan) -> list[Split]:
    total, gap = int(stream.census.used.sum()), plan.gap
    _require_few(plan.n_folds or 0)
    blocks = plan.blocks(total)
    # Between two consecutive edges, all rows have the same part in every fold.
    edges = np.unique(
        np.clip([[0, start - gap, start, stop, stop + gap] for start, stop in blocks], 0, total)
    )
    rule = ByPosition(edges[1:], starts_of(stream.census.used))
    lengths, splits = np.diff(edges, append=total), []
    for start, stop in blocks:
        train = (edges < start - gap) | ((edges >= stop + gap) & (plan.kind == "blocked"))
        test = (edges >= start) & (edges < stop)
        if lengths @ train < 2:
            raise InputError(f"A fold has under 2 training rows with `gap` {gap}; use a smaller gap.")
        splits.append(Split(Selector(rule, train), Selector(rule, test), lengths @ (train | test) == total))
    return splits


@dataclass(frozen=True)
class _Tally:
    """The distinct values of a role, and the rows that each has in each stratum."""

    values: Array
    counts: Array


def _tally(partition: int, pieces: Iterator[Rows], reader: Reader, role: str) -> _Tally | None:
    total = None
    for rows in pieces:
        with renumbered(rows.place):
            values, codes = as_labels(without_dates(rows.roles[role]), role)
        total = _merge(total, _Tally(values, _strata_counts(rows, reader, codes, len(values))))
    return total


def _merge(left: _Tally | None, right: _Tally | None) -> _Tally | None:
    if left is None or right is None:
        return left or right
    values, codes = np.unique(np.concatenate([left.values, right.values]), return_inverse=True)
    if len(values) > MOST_GROUPS:
        raise InputError(f"Rows that are not in memory take at most {MOST_GROUPS:,} groups. Merge them.")
    counts = np.zeros((len(values), left.counts.shape[1]), np.int64)
    for own, part in zip(np.split(codes, [len(left.values)]), (left, right), strict=True):
        counts[own] += part.counts
    return _Tally(values, counts)


def _by_value(stream: Stream, plan: FoldPlan) -> list[Split]:
    role = "folds" if plan.kind == "labels" else "groups"
    tally = stream.scan(partial(_tally, role=role), _merge)
    assert tally is not None
    rule, used = ByValue(role, tally.values), tally.counts.sum(axis=1) > 0
    if plan.kind == "random":
        count, counts = _count(plan, int(used.sum())), tally.counts[used]
        rarity = counts.sum(axis=0).argsort(kind="stable").argsort()
        rarest, splits = np.where(counts > 0, rarity, len(rarity)).min(axis=1), []
        for repeat in range(plan.repeats):
            folds, random = np.full(len(used), -1), np.random.default_rng(repeat_seed(plan.seed, repeat))
            folds[used] = deal_groups(counts.sum(axis=1), rarest, count, random)
            splits += _selecting(plan.from_lots(folds, repeat), partial(Selector, rule))
        return splits
    _require_few(int(used.sum()) if plan.kind == "labels" else plan.n_folds or 0)
    # The plan splits a miniature, in which each value has at most two rows.
    miniature = np.repeat(np.arange(len(used)), np.minimum(tally.counts.sum(axis=1), 2))

    def selector(rows: Array) -> Selector:
        return Selector(rule, np.bincount(miniature[rows], minlength=len(used)) > 0)

    labels: dict[str, Any] = {role: tally.values[miniature]}
    return _selecting(replace(plan, **labels).splits(np.ones(len(miniature), dtype=bool)), selector)
