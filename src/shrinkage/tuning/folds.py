"""Which rows train and which are held out."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from numbers import Integral, Real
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
# A spread is measured between at least so many parts of the held-out rows.
_PARTS = 10
# For a single validation set the rows are dealt into so many lots, of which a share is held out.
_LOTS = 1000


@dataclass(frozen=True, eq=False)
class Split:
    """One fold. Unless streamed, rows are boolean masks; `train` may also be factors for their weights."""

    train: Any
    test: Any
    # Whether every row that is not held out trains, so that the fold's sums follow by subtraction.
    complementary: bool = True
    repeat: int = 0
    # If it is the only one: the parts of `test` that are scored apart, so that the score has a standard error.
    parts: tuple[Any, ...] = ()
    # The number of each row's group, which for ordered folds follows time; None without groups, or if streamed.
    groups: Array | None = None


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
    n_groups: int = 0  # 0 without groups, and for streamed rows
    share: float | None = None  # of the rows or groups, if one random set of them was held out

    def __str__(self) -> str:
        words = {
            "random": "stratified random folds" if self.stratified else "random folds",
            "blocked": "contiguous blocks",
            "forward": "forward-chained folds",
            "splitter": f"folds of {self.splitter}",
            "labels": "given folds",
        }[self.kind]
        words = f"{self.n_folds} {words}"
        if self.share is not None:
            words = f"one random validation set ({100 * self.share:g}%)"
        elif self.n_folds == 1:
            words = "one validation set"
        words += (" of whole groups" if self.grouped else "") + (f", gap {self.gap}" if self.gap else "")
        return words + (f", repeated {self.repeats} times" if self.repeats > 1 else "")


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
                "`folds` must be a whole number, a share between 0 and 1, one label per row, a column of a "
                f"table, 'blocked', 'forward' or a scikit-learn splitter, not {self.folds!r}."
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

    @property
    def share(self) -> float | None:
        """The share that is held out, if `folds` asks for one random validation set."""
        return float(self.folds) if self.kind == "random" and not isinstance(self.folds, Integral) else None

    def record(self, splits: Sequence[Split], family: Family) -> Folding:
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
            n_groups=0 if splits[0].groups is None else int(splits[0].groups.max()) + 1,
            share=self.share,
        )

    def n_lots(self, units: int) -> int:
        """For random folds: into how many lots that many rows or groups are dealt."""
        what = "rows" if self.groups is None else "groups"
        if self.share is None:
            if not 2 <= int(self.folds) <= units:
                raise InputError(
                    f"`folds` must be from 2 to the number of {what} ({units}), not {self.folds}."
                )
            return int(self.folds)
        lots = min(units, _LOTS)
        if not 2 <= round(self.share * lots) <= lots - 2:
            raise InputError(f"`folds={self.share:g}` is too near 0 or 1 to split these {units:,} {what}.")
        return lots

    def from_lots(self, lots: Array, repeat: int) -> list[Split]:
        """The random folds, given each row's lot; -1 for a row that is not used."""
        if self.share is None:
            return _partition(lots, repeat)
        # Lots that lie evenly apart hold even shares of every stratum.
        count = int(lots.max()) + 1
        held, parts = round(self.share * count), np.full(count + 1, -1)
        parts[np.arange(held) * count // held] = np.arange(held) % _PARTS
        test = parts[lots] >= 0
        return [Split((lots >= 0) & ~test, test, True, repeat, _masks(parts[lots]))]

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

    def require_repeatable(self) -> None:
        """Refuse folds that say nothing of how to split other rows."""
        if self.kind == "pairs" or hasattr(self.folds, "test_fold"):
            raise InputError("Fixed splits cannot be repeated inside a training set; give `folds` as labels.")

    def inner_splits(self, train: Array, strata: Array | None, most: int) -> list[Split]:
        """Split a training set as the whole was split, into at most `most` folds where that is our choice."""
        rows, plan = np.flatnonzero(train), replace(self, repeats=1)
        self.require_repeatable()
        if self.kind == "labels":
            plan = FoldPlan(most, groups=self.folds, seed=self.seed)
        if plan.kind != "splitter" and plan.share is None:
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
            splits = [
                split for repeat in range(self.repeats) for split in self._random(units, strata, repeat)
            ]
        else:
            splits = self._arranged(units, strata, seen)
        return splits if self.groups is None else [replace(split, groups=units) for split in splits]

    def _arranged(self, units: Array, strata: Array, seen: Array) -> list[Split]:
        used = units >= 0
        if self.kind in ORDERED:
            splits = list(self._ordered(units))
        elif self.kind == "labels":
            splits = _partition(units_of(self.folds, used, name="folds"))
        else:
            splits = self._given(used, strata, seen)
        if len(splits) == 1 and splits[0].train.any():
            return [self._in_parts(self._whole_groups(splits, units)[0], units, strata)]
        if len(splits) < 2:
            raise InputError("`folds` must give at least 2 folds among the rows of positive weight.")
        return self._whole_groups(splits, units)

    def _in_parts(self, split: Split, units: Array, strata: Array) -> Split:
        held, parts = np.unique(units[split.test], return_inverse=True)[1], np.full(len(units), -1)
        if not held.any():
            raise InputError("A single validation set needs at least 2 rows, or 2 of the `groups`.")
        count, random = min(_PARTS, held.max() + 1), np.random.default_rng(self.seed)
        parts[split.test] = deal_units(held, strata[split.test], count, random)
        return replace(split, parts=_masks(parts))

    def _whole_groups(self, splits: list[Split], units: Array) -> list[Split]:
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
        count, used, seed = self.n_lots(int(units.max()) + 1), units >= 0, repeat_seed(self.seed, repeat)
        _require_room((count if self.share is None else _PARTS) * self.repeats, len(units))
        labels = np.full(len(units), -1)
        if self.groups is None:
            sizes = np.bincount(strata[used])
            labels[used] = deal(strata[used], np.zeros_like(sizes), sizes, count, seed)
        else:
            labels[used] = deal_units(units[used], strata[used], count, np.random.default_rng(seed))
        return self.from_lots(labels, repeat)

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
    if (
        isinstance(folds, Real)
        and not isinstance(folds, bool)
        and (isinstance(folds, Integral) or 0 < float(folds) < 1)
    ):
        return "random"
    if hasattr(folds, "split"):
        return "splitter"
    listed = isinstance(folds, list | tuple) and len(folds) > 0 and isinstance(folds[0], list | tuple)
    return "pairs" if listed or isinstance(folds, Iterator) else "labels"


def repeats_of(splits: Sequence[Split]) -> Array:
    """The repeat that each score belongs to; a split in parts has a score for each."""
    return np.repeat([split.repeat for split in splits], [len(split.parts) or 1 for split in splits])


def independent_units(splits: Sequence[Split], folding: Folding, rows: Sequence[Array]) -> tuple[Array, str]:
    """For the held-out `rows` of the splits in turn: units, numbered from 0, that can be taken as independent.

    Only random folds declare the rows independent. Other folds may follow time or hide groups, so the units are
    the folds themselves, cut into runs of rows or time steps where there are few. Also returns what they are.
    """
    groups, everything = splits[0].groups, np.concatenate(rows)
    if folding.kind == "random" and not folding.grouped:
        units, words = everything, "rows"
    elif groups is not None and folding.kind not in ORDERED:
        units, words = groups[everything], "groups"
    else:
        each = 1 if folding.grouped and groups is None and len(splits) > 1 else -(-_PARTS // len(splits))
        steps = (np.unique(own if groups is None else groups[own], return_inverse=True)[1] for own in rows)
        runs = np.concatenate([fold * each + own * each // (own.max() + 1) for fold, own in enumerate(steps)])
        _, first, copies = np.unique(everything, return_index=True, return_inverse=True)
        units, words = runs[first][copies], "folds" if each == 1 else "runs of rows"
    return np.unique(units, return_inverse=True)[1], words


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


def _masks(labels: Array) -> tuple[Array, ...]:
    return tuple(labels == label for label in range(labels.max() + 1))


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
