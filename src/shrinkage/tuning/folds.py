"""Which rows train and which are held out."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np

from shrinkage._support.arguments import whole_number
from shrinkage._support.arrays import Array, as_labels
from shrinkage._support.memory import require_memory
from shrinkage.designs.shuffling import deal
from shrinkage.errors import InputError
from shrinkage.families import Family
from shrinkage.problem.problem import Problem

ORDERED = ("blocked", "forward")
MOST_SPLITS = 100_000


@dataclass(frozen=True, eq=False)
class Split:
    """One fold. Unless streamed, rows are boolean masks; `train` may also be factors for their weights."""

    train: Any
    test: Any
    # Whether every row that is not held out trains, so that the fold's sums follow by subtraction.
    complementary: bool = True
    repeat: int = 0


@dataclass(frozen=True)
class Folding:
    """How the rows were split. It holds no rows, and reads as words."""

    kind: str = "labels"  # or "random", "blocked", "forward", "splitter"
    n_folds: int = 0
    repeats: int = 1
    gap: int = 0
    grouped: bool = False
    stratified: bool = False
    seed: int = 0
    splitter: str | None = None

    def __str__(self) -> str:
        words = {
            "random": "stratified random folds" if self.stratified else "random folds",
            "blocked": "contiguous blocks",
            "forward": "forward-chained folds",
            "splitter": f"folds of {self.splitter}",
            "labels": "given folds",
        }[self.kind]
        words += (" of whole groups" if self.grouped else "") + (f", gap {self.gap}" if self.gap else "")
        return f"{self.n_folds} {words}" + (f", repeated {self.repeats} times" if self.repeats > 1 else "")


@dataclass(frozen=True, eq=False)
class FoldPlan:
    """A way to split rows, which can be applied again inside a training set. See `cross_validate`."""

    folds: Any = 10
    groups: Any = None
    n_folds: int | None = None
    gap: int = 0
    repeats: int = 1
    seed: int = 0

    def __post_init__(self) -> None:
        whole_number(self.seed, "seed", 0)
        whole_number(self.gap, "gap", 0)
        whole_number(self.repeats, "repeats")
        if self.kind == "labels" and (self.folds is None or np.isscalar(self.folds)):
            raise InputError(
                "`folds` must be a whole number, one label per row, a column of a table, 'blocked', "
                f"'forward' or a scikit-learn splitter, not {self.folds!r}."
            )
        if self.kind not in ORDERED and (self.gap or self.n_folds is not None):
            raise InputError("`gap` and `n_folds` go with `folds='blocked'` or `folds='forward'`.")
        if self.n_folds is not None:
            whole_number(self.n_folds, "n_folds")
        if self.repeats > 1 and self.kind != "random":
            raise InputError("`repeats` needs random folds, as these folds would be the same every time.")

    @property
    def kind(self) -> str:
        """One of "random", "blocked", "forward", "splitter", "pairs" and "labels"."""
        return fold_kind(self.folds)

    def record(self, splits: list[Split], family: Family) -> Folding:
        """What a result remembers of the `splits` that this plan made."""
        kind, repeats = self.kind, splits[-1].repeat + 1
        return Folding(
            kind="labels" if kind == "pairs" else kind,
            n_folds=len(splits) // repeats,
            repeats=repeats,
            gap=self.gap,
            grouped=self.groups is not None,
            stratified=kind == "random" and type(family).strata is not Family.strata,
            seed=self.seed,
            splitter=type(self.folds).__name__ if kind == "splitter" else None,
        )

    def blocks(self, total: int) -> list[tuple[int, int]]:
        """The start and stop of each held-out block of "blocked" or "forward" folds, in `total` steps."""
        # A forecast needs some history, so the first third only ever trains.
        first = -(-total // 3) if self.kind == "forward" else 0
        count = self.n_folds or max(2, min(10, total - first))
        if not 2 <= count <= total - first:
            raise InputError(f"`n_folds` must be from 2 to {total - first} for these rows, not {count}.")
        size, longer = divmod(total - first, count)
        return list(pairwise(first + block * size + min(block, longer) for block in range(count + 1)))

    def splits(self, used: Array, strata: Array | None = None) -> list[Split]:
        """Split the rows where `used` is true. Random folds are balanced over the integer `strata`."""
        return self._splits(used, strata, np.arange(len(used)))

    def inner_splits(self, train: Array, strata: Array | None, most: int) -> list[Split]:
        """Split a training set as the whole was split, into at most `most` folds where that is our choice."""
        rows, plan = np.flatnonzero(train), replace(self, repeats=1)
        if self.kind == "pairs" or hasattr(self.folds, "test_fold"):
            raise InputError("Fixed splits cannot be repeated inside a training set; give `folds` as labels.")
        if self.kind == "labels":
            plan = FoldPlan(most, groups=self.folds, seed=self.seed)
        if plan.kind != "splitter":
            count = max(2, min(most, int(units_of(plan.groups, train).max()) + 1))
            plan = replace(plan, folds=count) if plan.kind == "random" else replace(plan, n_folds=count)
        try:
            return plan._splits(train, strata, rows)
        except InputError as error:
            raise InputError("The training rows of a fold are too few to be split again: ", error) from None

    def _splits(self, used: Array, strata: Array | None, seen: Array) -> list[Split]:
        """`seen` are the rows that a splitter is shown."""
        strata = np.zeros(len(used), np.intp) if strata is None else strata
        units = units_of(self.groups, used, ordered=self.kind in ORDERED)
        if self.kind == "random":
            return [split for repeat in range(self.repeats) for split in self._random(units, strata, repeat)]
        if self.kind in ORDERED:
            splits = list(self._ordered(units))
        elif self.kind == "labels":
            splits = _partition(units_of(self.folds, used, name="folds"))
        else:
            splits = self._given(used, strata, seen)
        if len(splits) < 2:
            raise InputError("`folds` must give at least 2 folds among the rows of positive weight.")
        for split in splits if self.groups is not None else ():
            shared = split.test & np.isin(units, units[split.train])
            if shared.any():
                label = np.ravel(self.groups)[shared][:1].tolist()[0]
                raise InputError(
                    f"`folds` puts group {label!r} among both the training and the held-out rows. "
                    "Give `folds` as a count, or use folds that keep each of `groups` whole."
                )
        return splits

    def _random(self, units: Array, strata: Array, repeat: int) -> list[Split]:
        count, used, seed = int(self.folds), units >= 0, repeat_seed(self.seed, repeat)
        if not 2 <= count <= units.max() + 1:
            what = "rows" if self.groups is None else "groups"
            raise InputError(
                f"`folds` must be from 2 to the number of {what} ({units.max() + 1}), not {count}."
            )
        _require_room(count * self.repeats, len(units))
        labels = np.full(len(units), -1)
        if self.groups is None:
            sizes = np.bincount(strata[used])
            labels[used] = deal(strata[used], np.zeros_like(sizes), sizes, count, seed)
        else:
            labels[used] = deal_units(units[used], strata[used], count, np.random.default_rng(seed))
        return _partition(labels, repeat)

    def _ordered(self, units: Array) -> Iterator[Split]:
        used, blocks = units >= 0, self.blocks(int(units.max()) + 1)
        _require_room(len(blocks), len(units))
        for start, stop in blocks:
            train = used & (units < start - self.gap)
            if self.kind == "blocked":
                train |= units >= stop + self.gap
            if train.sum() < 2:
                raise InputError(
                    f"A fold has under 2 training rows with `gap` {self.gap}; use a smaller gap."
                )
            yield _split(train, (units >= start) & (units < stop), used)

    def _given(self, used: Array, strata: Array, seen: Array) -> list[Split]:
        pairs: Iterable[Any] = self.folds
        splits: list[Split] = []
        try:
            if self.kind == "splitter":
                groups = None if self.groups is None else as_labels(self.groups, "groups")[1][seen]
                pairs = self.folds.split(np.empty((len(seen), 1)), strata[seen], groups)
            for pair in pairs:
                _require_room(len(splits) + 1, len(used))
                train, test = (_mask(seen[np.asarray(rows)], used) for rows in pair)
                if (train & test).any():
                    raise ValueError(f"row {(train & test).argmax()} both trains and is held out")
                if not train.any():
                    raise ValueError("a fold has no training rows")
                splits += [_split(train, test, used)] * bool(test.any())
        except (ValueError, IndexError, TypeError) as error:
            raise InputError(f"`folds` cannot split these {len(seen)} rows: {error}") from None
        repeats = getattr(self.folds, "n_repeats", 1)
        return [replace(split, repeat=i * repeats // len(splits)) for i, split in enumerate(splits)]


def make_splits(problem: Problem, folds: Any, seed: int = 0) -> list[Split]:
    """The splits of a problem's rows, for a `FoldPlan` or for what its `folds` may be."""
    plan = folds if isinstance(folds, FoldPlan) else FoldPlan(folds, seed=seed)
    design = problem.design
    if design.holds_response:
        if plan.kind == "pairs" and problem.n_dropped:
            raise InputError(
                "Row numbers in `folds` are ambiguous once rows are dropped; give labels instead."
            )
        return plan.splits(design.response.weights > 0, problem.family.strata(design.response.y))
    from shrinkage.tuning.streamed import streamed_splits

    return streamed_splits(design.stream, plan)  # type: ignore[attr-defined]


def fold_kind(folds: Any) -> str:
    """What sort of thing `folds` is. The name of a column counts as labels."""
    if isinstance(folds, str):
        return folds if folds in ORDERED else "labels"
    if isinstance(folds, Integral) and not isinstance(folds, bool):
        return "random"
    if hasattr(folds, "split"):
        return "splitter"
    listed = isinstance(folds, list | tuple) and len(folds) > 0 and isinstance(folds[0], list | tuple)
    return "pairs" if listed or isinstance(folds, Iterator) else "labels"


def repeat_seed(seed: int, repeat: int) -> int:
    """The seed of one repeat; the first is that of a run without repeats."""
    return int(np.random.SeedSequence([seed, repeat]).generate_state(1)[0]) if repeat else int(seed)


def units_of(groups: Any, used: Array, ordered: bool = False, name: str = "groups") -> Array:
    """Number the groups, or else the rows, from 0; -1 where not `used`.

    If `ordered`, the numbers follow time: text must then hold dates, or be numbered.
    """
    units = np.full(len(used), -1)
    if groups is None:
        units[used] = np.arange(used.sum())
        return units
    values = np.asarray(groups)
    if values.dtype == object and all(hasattr(value, "year") and value == value for value in values.flat):
        values = values.astype(str)  # dates, periods, and times with a zone
    labels, codes = as_labels(values, name)
    if len(codes) != len(used):
        raise InputError(f"`{name}` must have one label per row ({len(used)}), not {len(codes)}.")
    present, codes = np.unique(codes[used], return_inverse=True)
    if ordered and labels.dtype.kind in "US":
        from shrinkage.tuning.chronology import time_ranks

        codes = time_ranks(labels[present].astype(str).tolist())[codes]
    units[used] = codes
    return units


def deal_units(units: Array, strata: Array, count: int, random: np.random.Generator) -> Array:
    """A random fold for each row, that keeps `units` whole and balances their sizes and strata."""
    sizes = np.bincount(units)
    rarity = np.bincount(strata).argsort(kind="stable").argsort()
    rarest = np.full(len(sizes), len(rarity))
    np.minimum.at(rarest, units, rarity[strata])
    return deal_groups(sizes, rarest, count, random)[units]


def deal_groups(sizes: Array, rarest: Array, count: int, random: np.random.Generator) -> Array:
    """A fold for each group, given its size and the rank by rarity of its rarest stratum."""
    # Similar groups are dealt in the same round, one to each fold.
    order = np.lexsort((random.random(len(sizes)), -sizes, rarest))
    rounds = random.permuted(np.tile(np.arange(count), (-(-len(sizes) // count), 1)), axis=1)
    return rounds.ravel()[order.argsort()]


def _partition(labels: Array, repeat: int = 0) -> list[Split]:
    used, count = labels >= 0, int(labels.max()) + 1
    _require_room(count, len(labels))
    return [Split(used & (labels != label), labels == label, True, repeat) for label in range(count)]


def _split(train: Array, test: Array, used: Array) -> Split:
    return Split(train, test, np.array_equal(train | test, used))


def _mask(rows: Array, used: Array) -> Array:
    counts = np.bincount(rows, minlength=len(used))
    if counts.max() > 1:
        raise ValueError(f"a fold lists row {counts.argmax()} twice")
    return (counts > 0) & used


def _require_room(splits: int, rows: int) -> None:
    remedy = "Use fewer, or `path.select('loo')` for leave-one-out."
    if splits > MOST_SPLITS:
        raise InputError(f"There can be at most {MOST_SPLITS:,} folds in all, not {splits:,}. {remedy}")
    require_memory(splits * rows / 4, f"Marking the rows of {splits:,} folds", remedy)
