"""A model's variables: the units in which results speak, whatever columns of the matrix stand for them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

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
        return np.logical_or.reduceat(nonzero, self._starts, axis=-1)

    def sizes(self, coefs: Array) -> Array:
        """About the standard deviation of what each variable adds, as (..., variables), from (..., columns)."""
        return np.sqrt(np.add.reduceat((coefs * self._deviations) ** 2, self._starts, axis=-1))

    @lazy
    def _starts(self) -> Array:
        return self.sources.searchsorted(np.arange(len(self)))

    def fitted(self, coef: Array) -> list[Fitted]:
        """The variables of the model with these coefficients. With its intercept they add up to its link.

        A level that training did not see takes the mean over the levels, weighted by `Training.shares`.
        """
        coef = coef.reshape(len(coef), -1)
        used = self.selected(np.count_nonzero(coef, axis=1) > 0)
        chosen = (self[index] for index in np.flatnonzero(used).tolist())
        return [Fitted(variable, self._parts(variable, coef)) for variable in chosen]

    def _parts(self, variable: Variable, coef: Array) -> tuple[Part, ...]:
        parts, start = [], variable.positions.start
        for factors in variable.terms:
            widths = [factor.shape.width for factor in factors]
            own = slice(start, start := start + math.prod(widths))
            fill = None if self._fills is None else self._fills[own] @ coef[own]
            parts.append(Part(factors, coef[own].reshape(*widths, -1), fill))
        return tuple(parts)
