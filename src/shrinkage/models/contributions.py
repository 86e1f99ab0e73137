"""What each variable adds to the linear predictor, as tables of polynomials with the coefficients folded in.

Predictions for a table, effects, explanations and SQL all read these tables, and know no term's own logic.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage._support.lazy import lazy
from shrinkage.problem.description import Training
from shrinkage.problem.variables import Part
from shrinkage.tables.factors import Factor, Input
from shrinkage.tables.shapes import Line, Shape


class Place(NamedTuple):
    """The piece of a shape in which each value lies and, for a number, its distance from that piece's origin."""

    pieces: Array
    distances: Array | None

    @classmethod
    def of(cls, shape: Shape, values: Array) -> Self:
        """A category's values are codes. Any that is none of its levels goes to the piece after them."""
        if shape.labels:
            return cls(np.where(values >= 0, values, len(shape.labels)).astype(np.intp), None)
        pieces = shape.locate(values)
        return cls(pieces, values - shape.origins.take(pieces))


@dataclass(frozen=True, eq=False)
class Term:
    """A function of one input or several.

    Attributes
    ----------
    factors : tuple of Factor
    table : ndarray
        For each factor an axis of pieces and one of powers, and then the outputs. After its levels a category
        has a piece for their training mix.
    fill : ndarray or None
        Its value where an input is missing, if the model imputes.
    """

    factors: tuple[Factor, ...]
    table: Array
    fill: Array | None

    @classmethod
    def of(cls, part: Part, shares: Mapping[str, Array] | None) -> Self:
        """Fold in the coefficients of one part of a variable."""
        table = part.coefs
        for axis, factor in enumerate(part.factors):
            own = factor.shape.polynomials(np.moveaxis(table, 2 * axis, 0))
            if factor.shape.labels:
                own = _with_mix(own, factor, shares)
            table = np.moveaxis(own, (0, 1), (2 * axis, 2 * axis + 1))
        return cls(part.factors, table, part.fill)

    @lazy
    def _cells(self) -> Array:
        """The table as (powers of each factor..., outputs, pieces of all factors)."""
        last = self.table.ndim - 1
        ordered = self.table.transpose(*range(1, last, 2), last, *range(0, last, 2))
        return np.ascontiguousarray(ordered.reshape(*ordered.shape[: len(self.factors) + 1], -1))

    def evaluate(self, places: Sequence[Place]) -> Array:
        """Its values (outputs, rows), given a `Place` for each factor."""
        cells = places[0].pieces
        for axis in range(1, len(places)):
            cells = cells * self.table.shape[2 * axis] + places[axis].pieces
        values = self._cells.take(cells, axis=-1)
        for place in places:
            powers, values = values, values[-1]
            for power in range(len(powers) - 2, -1, -1):
                values = values * place.distances + powers[power]
        return values

    def at(self, values: Mapping[Input, Array | float]) -> Array:
        """Its values (outputs, rows) where the inputs have these values, none of them missing."""
        own = np.broadcast_arrays(*(np.atleast_1d(values[factor.input]) for factor in self.factors))
        return self.evaluate(
            [Place.of(factor.shape, cells) for factor, cells in zip(self.factors, own, strict=True)]
        )

    def along(self, kept: int, values: Mapping[Input, float]) -> "Term":
        """The function of the factor `kept` alone, with the other inputs held at `values`."""
        table = self.table
        for axis, factor in reversed(list(enumerate(self.factors))):
            if axis != kept:
                piece, distance = Place.of(factor.shape, np.array([values[factor.input]]))
                powers = np.moveaxis(table.take(piece[0], axis=2 * axis), 2 * axis, 0)
                table = np.polynomial.polynomial.polyval(0.0 if distance is None else distance[0], powers)
        return Term((self.factors[kept],), table, None if self.fill is None else self.at(values)[:, 0])

    def __neg__(self) -> "Term":
        return Term(self.factors, -self.table, None if self.fill is None else -self.fill)


def _with_mix(levels: Array, factor: Factor, shares: Mapping[str, Array] | None) -> Array:
    """A category's pieces and their training mix, which also stands for a level that had no weight."""
    if shares is None:  # format 1 takes an even mix beside a reference level, and else no level at all
        mix = levels.mean(axis=0) * (factor.shape.width < len(levels))
        return np.concatenate([levels, mix[None]])
    weights = shares[factor.input.column]
    table = np.concatenate([levels, np.tensordot(weights, levels, 1)[None]])
    table[np.flatnonzero(weights == 0)] = table[-1]
    return table


@dataclass(frozen=True, eq=False)
class Contributions:
    """The variables that are in a model.

    Attributes
    ----------
    lines, slopes : ndarray of shape (m,) and (m, outputs)
        The columns of the matrix that are just a column of X. There may be very many, so they are kept together.
    terms : dict
        The terms of each other variable, by its name.
    """

    training: Training
    lines: Array
    slopes: Array
    terms: Mapping[str, Sequence[Term]]

    @classmethod
    def of(cls, training: Training, columns: Array, slopes: Array) -> Self:
        """From the non-zero `columns` of the matrix, and their `slopes` (columns, outputs)."""
        schema, names = training.schema, training.feature_names
        if schema is None:
            return cls(training, columns, slopes, {})
        numbers = set(schema.variables).difference(schema.levels)
        if schema.formula is not None and schema.formula.clock is not None:  # lag 0 has its column's name
            terms_named = zip(schema.terms, schema.formula.names, strict=True)
            numbers -= {term[0] for term, name in terms_named if len(term) == 1 and term[0] != name}
        plain = np.array([names[column] in numbers for column in columns.tolist()], dtype=bool)
        terms: dict[str, list[Term]] = {}
        if not plain.all():
            coef = np.zeros((len(names), slopes.shape[1]))
            coef[columns[~plain]] = slopes[~plain]
            for variable, parts in training.variables.fitted(coef):
                if used := [Term.of(part, training.shares) for part in parts if part.coefs.any()]:
                    terms[variable.name] = used
        # A line that also takes part in a product becomes a term like the others.
        shared = {factor.input.name for own in terms.values() for term in own for factor in term.factors}
        for position in np.flatnonzero(plain).tolist():
            if (name := names[columns[position]]) in shared:
                plain[position] = False
                terms.setdefault(name, []).append(line_term(training, columns[position], slopes[position]))
        return cls(training, columns[plain], slopes[plain], terms)

    @lazy
    def line_names(self) -> list[str]:
        """The name of each of `lines`."""
        return list(map(self.training.feature_names.__getitem__, self.lines.tolist()))

    @lazy
    def factors(self) -> list[Factor]:
        """The distinct factors of `terms`."""
        return list(
            dict.fromkeys(own for terms in self.terms.values() for term in terms for own in term.factors)
        )

    @lazy
    def term_inputs(self) -> list[Input]:
        """The distinct inputs of `terms`."""
        return list(dict.fromkeys(factor.input for factor in self.factors))

    @lazy
    def inputs(self) -> list[Input]:
        """What is read of a row: the lines first. `cells` below hold a row of values for each, NaN if missing."""
        return [*map(Input, self.line_names), *self.term_inputs]

    @lazy
    def _wiring(self) -> tuple[list[int], list[tuple[str, Term, list[int]]]]:
        """The position of each factor's input, and each term with the positions of its factors."""
        inputs = {own: position for position, own in enumerate(self.term_inputs, len(self.lines))}
        factors = {own: position for position, own in enumerate(self.factors)}
        return [inputs[factor.input] for factor in self.factors], [
            (name, term, [factors[factor] for factor in term.factors])
            for name, terms in self.terms.items()
            for term in terms
        ]

    def line_values(self, cells: Array, gaps: Array | None) -> Array:
        """The values of the lines, with their gaps filled. `gaps` marks missing cells; None if there are none."""
        count, fills = len(self.lines), self.training.fills
        if gaps is None or fills is None:
            return cells[:count]
        return np.where(gaps[:count], fills[self.lines, None], cells[:count])

    def term_values(self, cells: Array, gaps: Array | None) -> Iterator[tuple[str, Array]]:
        """The name of each term's variable, and what the term adds, as (outputs, rows)."""
        inputs, terms = self._wiring
        places = [
            Place.of(factor.shape, cells[own]) for factor, own in zip(self.factors, inputs, strict=True)
        ]
        for name, term, factors in terms:
            values = term.evaluate([places[factor] for factor in factors])
            if gaps is not None and term.fill is not None:
                missing = gaps[[inputs[factor] for factor in factors]].any(axis=0)
                values = np.where(missing, term.fill[:, None], values)
            yield name, values

    def total(self, cells: Array, gaps: Array | None) -> Array:
        """What all variables add, as (outputs, rows)."""
        total = self.slopes.T @ self.line_values(cells, gaps)
        for _, values in self.term_values(cells, gaps):
            total += values
        return total


def line_term(training: Training, column: int, slope: Array) -> Term:
    """One of the lines as a term."""
    fill = None if training.fills is None else training.fills[column] * slope
    return Term.of(Part((Factor(Input(training.feature_names[column]), Line()),), slope[None], fill), None)
