"""From the terms as they were written to a `Formula`, once it is known which columns are categories."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from shrinkage.errors import InputError
from shrinkage.problem.calls import Calls, Written
from shrinkage.problem.options import Options
from shrinkage.tables.clock import Clock, is_dates
from shrinkage.tables.factors import Factor, Input
from shrinkage.tables.formula import Formula
from shrinkage.tables.frame import Frame
from shrinkage.tables.names import listing, quoted
from shrinkage.tables.shapes import Curve, Levels, Line
from shrinkage.tables.text import position_of

Labels = Mapping[str, tuple[str, ...]]
Term = tuple[Written, ...]

# The most levels of a category in a term that learns: if that is one of all pairs, and if it is asked for by name.
MOST_PAIRED_LEVELS, MOST_SHAPED_LEVELS = 30, 1000
# The parts of a band's label, such as "under 25 years".
_ABOVE, _BELOW = re.compile(r"(?i)[>≥]|over|above|more"), re.compile(r"(?i)[<≤]|under|below|less")
_NO_UNIT = re.compile(r"[\W\d_]|under|below|less|over|above|more|than|to|and|or|inf")
_NUMBER = re.compile(r"(?<![\d.])-?\d*\.?\d+")


@dataclass(frozen=True)
class Shaping:
    """What a formula, or `smooth`, asks of a table.

    Attributes
    ----------
    terms
        The main effects, and then the products.
    automatic
        The last so many terms are all pairs of the main effects.
    categorical
        The columns that the formula makes categories.
    bases, orders, ordered
        For some categories: the level that is the base, all levels in order, and those whose type orders them.
    """

    terms: tuple[Term, ...]
    smooth: bool
    automatic: int
    categorical: frozenset[str]
    bases: Mapping[str, str]
    orders: Labels
    ordered: frozenset[str]
    clock: Clock | None
    positional: bool

    @classmethod
    def of(
        cls,
        frame: Frame,
        others: tuple[str, ...],
        groups: str | None,
        options: Options,
        pairs_of: Callable[[tuple[str, ...]], Iterable[tuple[str, str]]],
    ) -> Self:
        """`others` are the columns without a role, and `pairs_of` gives the `interactions` among main effects."""
        calls, clock = Calls(str), None
        if (text := options.formula) is None:
            terms: list[Term] = [(Written.of_column(name),) for name in others]
        else:
            terms, calls = text.terms(frame.require, others), text.calls
            if calls.has_lags:
                clock = _clock(frame, calls.timing, groups, options.groups_are_times)
                if dates := {name for name in clock.columns or () if is_dates(frame, name)} & {*others}:
                    terms = text.terms(frame.require, [name for name in others if name not in dates])
        written = _distinct(terms)
        mains = {term[0].name: term[0] for term in written if len(term) == 1}
        known = {term for term in written if len(term) == 2}
        pairs = [(mains[first], mains[second]) for first, second in pairs_of(tuple(mains))]
        pairs = [pair for pair in pairs if known.isdisjoint([pair, pair[::-1]])]
        shaped = {own.factors[0].input.column for term in written for own in term if own.name != own.spelled}
        return cls(
            terms=(*written, *pairs),
            smooth=bool(options.smooth),
            automatic=0 if isinstance(options.interactions, Iterable) else len(pairs),
            categorical=frozenset(calls.categorical),
            bases=calls.bases,
            orders=calls.orders,
            ordered=frozenset(filter(frame.is_ordered, shaped)),
            clock=clock,
            positional=options.positional,
        )

    @property
    def only_lists(self) -> bool:
        """Whether it just says which columns of a table are predictors, as `y ~ . - id` does."""
        return not (self.smooth or self.positional or self.categorical) and all(
            len(term) == 1 and term[0].spelled == term[0].factors[0].input.column for term in self.terms
        )

    def require_apart(self, dropped: Container[str], responses: Mapping[str, str]) -> None:
        """Refuse to read a dropped column, a response of the same row, or a column that is named as a term is."""
        for own in self.read:
            if own.column in dropped or (own.column in responses and not own.lag):
                cause = "in `drop`" if own.column in dropped else f"the {responses[own.column]}"
                raise InputError(
                    f"The formula has {quoted(own.column)} as a predictor, but it is {cause}.",
                    column=own.column,
                )
        columns = {own.column for own in self.read}
        for own in (factor.input for factor in self.factors if factor.input.name != factor.input.column):
            if clashes := columns & ({own.key, own.raw_name, own.name} - {own.column}):
                raise InputError(
                    f"The formula has a term and a column called {quoted(min(clashes))}. Rename it."
                )

    @cached_property
    def factors(self) -> tuple[Factor, ...]:
        """The distinct factors, as they were written."""
        return tuple(dict.fromkeys(factor for term in self.terms for own in term for factor in own.factors))

    @cached_property
    def read(self) -> tuple[Input, ...]:
        """Each column at each lag at which it is read."""
        return tuple(dict.fromkeys(own for factor in self.factors for own in factor.input.read))

    def sorted_levels(self, levels: Labels) -> dict[str, tuple[str, ...]]:
        """The levels of each category: in their order if it is in `steps`, and with any base first."""
        found = dict(levels)
        for factor in self.factors:
            name = factor.input.column
            if name in levels and not factor.takes_levels:
                raise InputError(
                    f"Column {quoted(name)} is a category here, so the formula cannot also take it as a number in "
                    f"{factor.name}. Use a copy of the column.",
                    column=name,
                )
            if name in levels and factor.shape.is_basis and (name in self.orders or name not in self.ordered):
                if name in self.bases:
                    raise InputError(
                        f"Column {quoted(name)} cannot have both a base and `steps`.", column=name
                    )
                found[name] = _in_order(name, levels[name], self.orders.get(name))
        for name, base in self.bases.items():
            if (place := position_of(base, own := found[name])) is None:
                shown = listing(list(map(quoted, own)))
                raise InputError(
                    f"Column {quoted(name)} has no level {quoted(base)} to be its base: it has {shown}."
                )
            found[name] = (own[place], *own[:place], *own[place + 1 :])
        return found

    def kept(self, levels: Labels) -> list[Term]:
        """The terms, without the automatic pairs that would undo a monotone shape or have very many columns."""

        def pair_well(term: Term) -> bool:
            factors = [own.factors[0] for own in term]
            many = any(len(levels.get(own.input.column, ())) > MOST_PAIRED_LEVELS for own in factors)
            shaped = self.smooth or any(own.learns for own in factors)
            return not ((many and shaped) or any(own.shape.sign for own in factors))

        first = len(self.terms) - self.automatic
        return [*self.terms[:first], *filter(pair_well, self.terms[first:])]

    def formula(self, terms: Sequence[Term], levels: Labels, skips: Callable[[int], bool]) -> Formula:
        """The formula of the `kept` terms. `skips` says of each whether its categories leave out their first level."""
        mains = {term[0] for term in terms if len(term) == 1}
        factors: list[tuple[Factor, ...]] = []
        names, nested = list[str](), set[int]()
        for place, (term, name) in enumerate(zip(terms, _names(terms), strict=True)):
            for written in itertools.product(*(own.factors for own in term)):
                shaped = tuple(self._shaped(own, levels, len(term) > 1, skips(place)) for own in written)
                if len(term) > 1 and any(own.shape.sign for own in shaped):
                    raise InputError(
                        f"The product {name} cannot be monotone. Keep `monotone` for main effects."
                    )
                simple = all(len(own.factors) == 1 and own in mains for own in term)
                if self.smooth and len(term) == 2 and simple and all(own.shape.nests for own in shaped):
                    nested.add(len(factors))
                if len(factors) in nested or any(own.learns for own in shaped):
                    _require_few_levels(name, shaped)
                factors.append(shaped)
                names.append(name)
        return Formula(
            tuple(factors), tuple(names), frozenset(nested), self.clock, positional=self.positional
        )

    def _shaped(self, factor: Factor, levels: Labels, in_product: bool, skips: bool) -> Factor:
        own, shape = factor.input, factor.shape
        if labels := levels.get(own.column):
            if shape.is_basis:
                return Factor(own, shape.of_levels(labels))
            base = labels[0] if own.column in self.bases else None
            return Factor(own, Levels(labels, int(skips and len(labels) > 1), base))
        if self.smooth and shape == Line() and own == Input(own.column):
            shape = Curve()
        elif not in_product:
            return factor
        return Factor(own, shape.in_product() if in_product else shape)


def _clock(frame: Frame, timing: Mapping[str, Any], groups: str | None, groups_are_times: bool) -> Clock:
    if not frame.n_rows:  # it only shows the columns of a stream
        raise InputError(
            "A lag needs each row's neighbours, so the table must be in memory. Load it, or raise `memory`."
        )
    if "time" in timing:
        return Clock(timing["time"], timing.get("by")).measured(frame)
    return Clock.found(frame, timing.get("by"), groups, groups_are_times)


def _distinct(terms: Sequence[Term]) -> list[Term]:
    """Each term once, the main effects first. A factor counts once in a product."""
    found: dict[frozenset[Written], Term] = {}
    for term in terms:
        found.setdefault(
            own := frozenset(term), term if len(own) == len(term) else tuple(dict.fromkeys(term))
        )
    return sorted(found.values(), key=len)


def _require_few_levels(name: str, factors: tuple[Factor, ...]) -> None:
    if math.prod(len(own.shape.labels or " ") for own in factors) > MOST_SHAPED_LEVELS:
        raise InputError(
            f"The term {name} has a shape for each of over {MOST_SHAPED_LEVELS:,} levels. Merge rare ones.",
            option="formula",
        )


def _names(terms: Sequence[Term]) -> list[str]:
    """The name of each variable: its column's, unless two terms would share that."""
    short = [":".join(own.name for own in term) for term in terms]
    counts = Counter(short)
    names = [
        name if counts[name] == 1 else ":".join(own.spelled for own in term)
        for name, term in zip(short, terms, strict=True)
    ]
    if (repeated := Counter(names).most_common(1)[0])[1] > 1:
        raise InputError(f"The formula has two different terms {repeated[0]}. Keep one.", option="formula")
    return names


def _in_order(name: str, labels: tuple[str, ...], order: tuple[str, ...] | None) -> tuple[str, ...]:
    """The levels in the given order, or in that of their numbers, as in "<25", "25-29", ">29"."""
    if order is not None:
        if lacking := [label for label in labels if position_of(label, order) is None]:
            raise InputError(
                f"Column {quoted(name)} has {quoted(lacking[0])}, which its `levels` do not list."
            )
        return tuple(sorted(labels, key=lambda label: position_of(label, order) or 0))
    keys = [
        (float(found[0]), bool(_ABOVE.match(label)) - bool(_BELOW.match(label)))
        for label in labels
        if (found := _NUMBER.search(label.replace(",", "")))
    ]
    units = {_NO_UNIT.sub("", label.lower()) for label in labels}
    if len(set(keys)) == len(labels) and len(units) == 1:
        return tuple(label for _, label in sorted(zip(keys, labels, strict=True)))
    if len(labels) == 1 or labels == ("false", "true"):
        return labels
    raise InputError(
        f"steps({name}) needs the order of its levels. Make the column an ordered categorical, or list them in "
        f"order, as in steps({name}, levels={list(labels[:6])}).",
        column=name,
    )
