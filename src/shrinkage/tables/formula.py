"""The terms of a model whose columns are not just those of its table, with all that they have learned."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cached_property
from itertools import chain
from typing import Any, Self

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage._support.distribution import Distribution
from shrinkage.tables.clock import Clock
from shrinkage.tables.factors import Factor, Input
from shrinkage.tables.shapes import SHAPES

# Stands for an input that has no value in the training rows of a fold.
_NOTHING = Distribution.of(np.zeros(1), 1.0)
# A column of a nested pair is penalised this many times as much as one of a main effect.
_PAIR_PENALTY = 2.0


@dataclass(frozen=True)
class Formula:
    """Terms, each of which is a product of factors.

    Attributes
    ----------
    terms, names
        The factors of each term, and the variable to which it belongs. Those of a variable are consecutive.
    nested
        The terms that are pairs whose columns hold main effects of their two factors.
    clock
        The order of the rows, if there are lags.
    summaries
        For each `studied` input: the means of a few groups of its values, or its codes; and their shares.
    positional
        The table was an array, whose columns are called x0, x1 and so on.
    """

    terms: tuple[tuple[Factor, ...], ...]
    names: tuple[str, ...]
    nested: frozenset[int] = frozenset()
    clock: Clock | None = None
    summaries: Mapping[str, tuple[tuple[float, ...], tuple[float, ...]]] = field(default_factory=dict)
    positional: bool = False

    def __reduce__(self) -> tuple[Any, ...]:
        return Formula, tuple(getattr(self, own.name) for own in fields(self))

    @cached_property
    def factors(self) -> tuple[Factor, ...]:
        """The distinct factors."""
        return tuple(dict.fromkeys(chain(*self.terms)))

    @cached_property
    def inputs(self) -> tuple[Input, ...]:
        """The distinct inputs of the factors, and the categories of the anomalies."""
        own = [factor.input for factor in self.factors]
        return tuple(dict.fromkeys([*own, *(each.by for each in own if each.by is not None)]))

    @cached_property
    def learning(self) -> Array:
        """Which terms have columns that depend on the training rows."""
        learners = {factor for factor in self.factors if factor.learns}
        return np.array(
            [i in self.nested or not learners.isdisjoint(own) for i, own in enumerate(self.terms)]
        )

    @cached_property
    def studied(self) -> tuple[Input, ...]:
        """The inputs whose distribution is needed: none, unless a term learns or a category has no main effect."""
        mains = {term[0].input for term in self.terms if len(term) == 1}
        categories = {factor.input for factor in self.factors if factor.shape.labels}
        if categories <= mains and not self.learning.any():
            return ()
        needed = categories | {factor.input for factor in self.factors if factor.learns}
        needed |= {factor.input for term in self.terms if len(term) > 1 for factor in term}
        needed |= {own.by for own in needed if own.by is not None}
        return tuple(own for own in self.inputs if own in needed)

    def _with(self, changed: Mapping[Factor, Factor], **others: Any) -> Self:
        terms = tuple(tuple(map(changed.get, term, term)) for term in self.terms)
        return replace(self, terms=terms, **others)

    def with_inputs(self, inputs: Iterable[Input]) -> Self:
        """With these in the place of the inputs of the same names."""
        named = {own.name: own for own in inputs}
        factors = (own for own in self.factors if own.input.name in named)
        return self._with({own: Factor(named[own.input.name], own.shape) for own in factors})

    def learned(self, found: Mapping[str, Distribution | Array]) -> Self:
        """As taught by the distribution of each `studied` number, and the weight of each level of a category."""
        summaries, numbers = {}, {}
        for name, own in found.items():
            if isinstance(own, Distribution):
                numbers[name] = own if own.n_rows else _NOTHING
                points, shares = numbers[name].summary
            else:
                points, shares = np.arange(len(own)), own / (own.sum() or 1)
            summaries[name] = tuple(points.tolist()), tuple(shares.tolist())
        changed = {
            own: Factor(own.input, own.shape.learned(numbers[own.input.name]))
            for own in self.factors
            if own.input.name in numbers
        }
        return self._with(changed, summaries=summaries)

    def moments(self, factor: Factor) -> tuple[Array, Array]:
        """About the mean of each column of a factor over the training rows, and their second moments."""
        if factor not in self._moments:
            points, shares = map(np.array, self.summaries[factor.input.name])
            basis = factor.shape.basis(points)
            self._moments[factor] = shares @ basis, (basis.T * shares) @ basis
        return self._moments[factor]

    @cached_property
    def _moments(self) -> dict[Factor, tuple[Array, Array]]:
        return {}

    def penalty_scales(self, starts: tuple[int, ...], deviations: Array) -> Array:
        """What the penalty of each column is multiplied by, given where each term starts.

        Per standard deviation, a product that few rows share would be cheap, and fit those rows. So its scale is at
        least what it would be if the two factors were independent.
        """
        scales = np.ones(len(deviations))
        paired = {factor for term in self.nested for factor in self.terms[term]}
        sizes = {factor: np.sqrt(self.moments(factor)[1].diagonal()) for factor in paired}
        for term in self.nested:
            own = slice(starts[term], starts[term + 1])
            first, second = (sizes[factor] for factor in self.terms[term])
            scales[own] = _PAIR_PENALTY * np.maximum(1, np.outer(first, second).ravel() / deviations[own])
        return scales

    def to_dict(self) -> dict[str, Any]:
        """The formula as plain JSON values."""
        places = {factor: place for place, factor in enumerate(self.factors)}
        return {
            "factors": [asdict(factor) | {"kind": factor.shape.kind} for factor in self.factors],
            "terms": [[places[factor] for factor in term] for term in self.terms],
            "names": self.names,
            "nested": sorted(self.nested),
            "clock": self.clock and asdict(self.clock),
            "summaries": dict(self.summaries),
            "positional": self.positional,
        }

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Self:
        """The inverse of `to_dict`."""
        saved = _frozen(saved)
        factors = [
            Factor(_input(own["input"]), SHAPES[own["kind"]](**own["shape"])) for own in saved["factors"]
        ]
        return cls(
            tuple(tuple(factors[place] for place in term) for term in saved["terms"]),
            saved["names"],
            frozenset(saved["nested"]),
            saved["clock"] and Clock(**saved["clock"]),
            saved["summaries"],
            bool(saved["positional"]),
        )


def _input(saved: Mapping[str, Any]) -> Input:
    if saved["function"] not in (None, "log", "sqrt"):
        raise ValueError(f"it uses the unknown function {saved['function']!r}")
    return Input(**{**saved, "by": saved["by"] and _input(saved["by"])})


def _frozen(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _frozen(own) for key, own in value.items()}
    return tuple(map(_frozen, value)) if isinstance(value, list | tuple) else value
