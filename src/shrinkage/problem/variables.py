"""A model's variables: the units in which results speak, whatever columns of the matrix stand for them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage._support.lazy import lazy
from shrinkage.tables.factors import Factor, Input
from shrinkage.tables.shapes import Line

if TYPE_CHECKING:
    from shrinkage.tables.schema import Schema


@dataclass(frozen=True)
class Variable:
    """A number, a category, a curve, a range of lags or a product.

    Attributes
    ----------
    name : str
    positions : range
        Its columns of the matrix, and so its coefficients.
    terms : tuple of tuple of Factor
        The factors of each term. Only a range of lags has several terms, one for each lag. The columns of a
        term are the products of those of its factors, the last of which varies fastest.
    """

    name: str
    positions: range
    terms: tuple[tuple[Factor, ...], ...]

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns of the table that it reads."""
        read = (own.column for term in self.terms for factor in term for own in factor.input.read)
        return tuple(dict.fromkeys(read))

    @property
    def kind(self) -> str:
        """One of "lags", "product", and the kinds of shapes: "line", "levels", "curve", "bands", "polynomial"."""
        if len(self.terms) > 1:
            return "lags"
        return "product" if len(self.terms[0]) > 1 else self.terms[0][0].shape.kind

    @property
    def is_basis(self) -> bool:
        """Whether its coefficients mean something only together, as those of a curve do."""
        return any(factor.shape.is_basis for term in self.terms for factor in term)


class Part(NamedTuple):
    """A fitted term.

    Attributes
    ----------
    factors : tuple of Factor
    coefs : ndarray
        An axis for the columns of each factor, and a last one for the outputs.
    fill : ndarray or None
        What it adds to each output where any of its inputs is missing, if the model imputes.
    """

    factors: tuple[Factor, ...]
    coefs: Array
    fill: Array | None


class Fitted(NamedTuple):
    """A variable that is in a model. What it adds to the linear predictor is the sum of its parts."""

    variable: Variable
    parts: tuple[Part, ...]


class Variables:
    """The variables of a model, each of which is described only when it is asked for.

    Without a `schema`, each of the columns `names` is a variable. `deviations` and `fills` are the columns'.
    """

    def __init__(
        self, schema: "Schema | None", names: Sequence[str], deviations: Array, fills: Array | None
    ) -> None:
        self._schema, self._deviations, self._fills = schema, deviations, fills
        self.names = names if schema is None else schema.source_names

    def __len__(self) -> int:
        return len(self.names)

    @lazy
    def sources(self) -> Array:
        """For each column of the matrix, the index of its variable. It never decreases."""
        return np.arange(len(self)) if self._schema is None else self._schema.sources

    def __getitem__(self, index: int) -> Variable:
        name, schema, index = self.names[index], self._schema, index % len(self)
        positions = range(*self.sources.searchsorted([index, index + 1]).tolist())
        if schema is None:
            return Variable(name, positions, ((Factor(Input(name), Line()),),))
        return Variable(name, positions, tuple(map(schema.factors_of, schema.terms_of(index))))

    def selected(self, nonzero: Array) -> Array:
        """Which variables are in a model, as (..., variables), from which of its columns are, as (..., columns)."""
        used = np.logical_or.reduceat(nonzero, self._starts, axis=-1)
        for pair, mains in self._nested.items():
            used[..., mains] |= used[..., [pair]]
        return used

    def sizes(self, coefs: Array) -> Array:
        """About the standard deviation of what each variable adds, as (..., variables), from (..., columns)."""
        squares = np.add.reduceat((coefs * self._deviations) ** 2, self._starts, axis=-1)
        if self._schema is not None and self._schema.formula is not None and self._schema.learns:
            summaries = self._schema.formula.summaries
            for index, (variable, parts) in self._fitted(coefs.reshape(-1, coefs.shape[-1]).T).items():
                if variable.is_basis or self._nested:
                    own = [_variance(part, summaries) for part in parts]
                    if all(variance is not None for variance in own):
                        squares[..., index] = np.sum(own, axis=0).reshape(coefs.shape[:-1])  # type: ignore[arg-type]
        return np.sqrt(squares)

    @lazy
    def _starts(self) -> Array:
        return self.sources.searchsorted(np.arange(len(self)))

    @lazy
    def _nested(self) -> dict[int, list[int]]:
        """For each pair whose columns hold main effects, the variables of those."""
        schema = self._schema
        if schema is None or schema.formula is None or not schema.formula.nested:
            return {}
        terms, sources = schema.formula.terms, schema.term_sources
        mains = {
            own[0].input: sources[i] for i, own in enumerate(terms) if len(own) == 1 and own[0].shape.nests
        }
        return {
            sources[i]: [mains[factor.input] for factor in terms[i]] for i in sorted(schema.formula.nested)
        }

    @lazy
    def nested(self) -> frozenset[str]:
        """The names of the pairs of a smooth model. `fitted` centres them, and gives their margins to the mains."""
        return frozenset(self.names[pair] for pair in self._nested)

    def fitted(self, coef: Array) -> list[Fitted]:
        """The variables of the model with these coefficients. With its intercept they add up to its link.

        A level that training did not see takes the mean over the levels, weighted by `Training.shares`.
        """
        return list(self._fitted(coef.reshape(len(coef), -1)).values())

    def _fitted(self, coef: Array) -> dict[int, Fitted]:
        used = self.selected(np.count_nonzero(coef, axis=1) > 0)
        variables = {index: self[index] for index in np.flatnonzero(used).tolist()}
        parts = {index: self._parts(variable, coef) for index, variable in variables.items()}
        margins: dict[tuple[int, Factor], tuple[Any, Any]] = {}
        for pair in sorted(self._nested.keys() & parts.keys()):
            assert self._schema is not None and self._schema.formula is not None
            means = [self._schema.formula.moments(factor)[0] for factor in parts[pair][0].factors]
            parts[pair][0], *own = _split(parts[pair][0], *means)
            for main, ((factor,), coefs, fill) in zip(self._nested[pair], own, strict=True):
                before = margins.get((main, factor), (0, 0))
                margins[main, factor] = before[0] + coefs, before[1] + fill
        for (main, margin), (added, more) in margins.items():
            (factor,), coefs, fill = parts[main][0]
            shape, coefs = factor.shape.joined(coefs, margin.shape, added)
            parts[main][0] = Part(
                (Factor(factor.input, shape),), coefs, None if fill is None else fill + more
            )
        return {index: Fitted(variable, tuple(parts[index])) for index, variable in variables.items()}

    def _parts(self, variable: Variable, coef: Array) -> list[Part]:
        parts, start = [], variable.positions.start
        for factors in variable.terms:
            widths = [factor.shape.width for factor in factors]
            own = slice(start, start := start + math.prod(widths))
            fill = None if self._fills is None else self._fills[own] @ coef[own]
            parts.append(Part(factors, coef[own].reshape(*widths, -1), fill))
        return parts


def _split(pair: Part, first_means: Array, second_means: Array) -> tuple[Part, Part, Part]:
    """A pair as what its two factors add only together, and what each adds alone.

    For columns u and v with means a and b, `u v = (u - a)(v - b) + b u + a (v - b)`. A missing u counts as a.
    """
    (first, second), coefs = pair.factors, pair.coefs
    alone, beside = np.tensordot(coefs, second_means, (1, 0)), np.tensordot(first_means, coefs, 1)
    second_alone, beside = second.shape.centered(beside, second_means)
    second_shape, coefs = second.shape.centered(coefs.swapaxes(0, 1), second_means)
    first_shape, coefs = first.shape.centered(coefs.swapaxes(0, 1), first_means)
    centered = Factor(first.input, first_shape), Factor(second.input, second_shape)
    zero = np.zeros(coefs.shape[-1])
    return (
        Part(centered, coefs, None if pair.fill is None else zero),
        Part((first,), alone, first_means @ alone),
        Part((Factor(second.input, second_alone),), beside, zero),
    )


def _variance(part: Part, summaries: Mapping[str, tuple[Sequence[float], Sequence[float]]]) -> Array | None:
    """The variance of each output, if the inputs were independent and took just the values of their summaries."""
    values, weights = part.coefs, np.ones(1)
    for axis, factor in enumerate(part.factors):
        if factor.input.name not in summaries:
            return None
        points, shares = map(np.array, summaries[factor.input.name])
        values = factor.shape.evaluate(points, values.swapaxes(0, axis)).swapaxes(0, axis)
        weights = np.outer(weights, shares).ravel()
    values = values.reshape(len(weights), -1)
    return weights @ (values - weights @ values) ** 2
