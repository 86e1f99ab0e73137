"""The columns of a formula that learns from the rows, as a recipe that is applied to its raw inputs.

The raw inputs are a matrix that all folds share: a dense column for each number and for the codes of each
category, and beside these the sparse columns of any terms with many levels.
"""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage.matrices import Dense, Matrix, SideBySide
from shrinkage.matrices.computed import FILL, SOURCE, ZERO, Computed
from shrinkage.matrices.piecewise import Piecewise
from shrinkage.tables.expansion import MISSING, Shares, wide_columns, wide_terms
from shrinkage.tables.factors import Factor, Input

if TYPE_CHECKING:
    from shrinkage.tables.formula import Formula
    from shrinkage.tables.schema import Schema

# A basis of at most so many cells is built once and kept.
_KEPT_CELLS = 1 << 18


def raw_inputs(
    schema: "Schema", columns: Mapping[str, Array], n_rows: int, block: Array | None, shares: Shares
) -> Matrix:
    """From the values of each input before any anomaly is taken. `block` holds just the raw columns, if given."""
    if block is None:
        block = np.empty((n_rows, len(schema.raw_names)), order="F")
        for place, name in enumerate(schema.raw_names):
            values = columns[name]
            block[:, place] = (
                values if values.dtype.kind == "f" else np.where(values == MISSING, np.nan, values)
            )
    if not wide_terms(schema).any():
        return Dense(block)
    wide = wide_columns(schema, columns, n_rows, shares)
    return SideBySide(Dense(block), wide, np.arange(block.shape[1] + wide.shape[1]) < block.shape[1])


def raw_values(own: Input, columns: Mapping[str, Array]) -> Array:
    """The values of an input, from the raw columns."""
    if own.by is None:
        return columns[own.raw_name]
    codes = np.nan_to_num(columns[own.by.raw_name], nan=MISSING).astype(np.intp)
    return own.less_means(columns[own.raw_name], codes)


@dataclass(frozen=True, eq=False)
class Basis:
    """See `Computed`. The anomalies follow the raw columns; the columns that are not `computed` are sparse."""

    raw_names: tuple[str, ...]
    anomalies: tuple[Input, ...]
    elements: Array
    recipes: Array
    computed: Array

    @classmethod
    def for_schema(cls, schema: "Schema", formula: "Formula") -> Self:
        """The recipe of all terms that are not sparse."""
        anomalies = tuple(own for own in formula.studied if own.by is not None)
        places = {name: j for j, name in enumerate([*schema.raw_names, *(own.name for own in anomalies)])}
        tables, sources = [np.empty((0, FILL + 1))], list[int]()

        @cache
        def listed(factor: Factor, nested: bool) -> list[tuple[int, ...]]:
            """The elements of each of a factor's columns."""
            table, recipes = recipe_of(factor.shape)
            if nested or (factor.shape.labels and factor.input.name in formula.summaries):
                table, means = table.copy(), formula.moments(factor)[0]
                if nested:  # a pair holds main effects, which remain where only the other variable is missing
                    table[:, FILL] = means
                if factor.shape.labels:  # for an unseen level
                    table[:, ZERO] = means
            first = len(sources)
            tables.append(table)
            sources.extend([places[factor.input.name]] * len(table))
            return [tuple(first + element for element in own) for own in recipes]

        recipe_of, wide = cache(lambda shape: shape.recipe()), wide_terms(schema)
        products = [
            sum(parts, ())
            for term in np.flatnonzero(~wide).tolist()
            for parts in itertools.product(
                *(listed(own, term in formula.nested) for own in formula.terms[term])
            )
        ]
        recipes = np.array(list(itertools.zip_longest(*products, fillvalue=-1)), dtype=np.intp, ndmin=2).T
        elements = np.concatenate(tables)
        elements[:, SOURCE] = sources
        computed = np.repeat(~wide, np.diff(schema.starts))
        return cls(schema.raw_names, anomalies, elements, np.ascontiguousarray(recipes), computed)

    @staticmethod
    def columns(schema: "Schema | Basis", inputs: Matrix) -> dict[str, Array]:
        """The dense columns of the raw inputs, by name."""
        return dict(zip(schema.raw_names, _parts(inputs)[0].T, strict=True))

    def of(self, inputs: Matrix, new_rows: bool = False) -> Matrix:
        """The columns of the model, from the raw inputs of some rows. Only `new_rows` may have unseen levels."""
        raw, wide = _parts(inputs)
        if self.anomalies:
            columns = self.columns(self, inputs)
            raw = np.array([*raw.T, *(raw_values(own, columns) for own in self.anomalies)]).T
        x: Any = Computed.of(raw, self.elements, self.recipes)
        x = Dense(x.to_array()) if x.entries <= _KEPT_CELLS else x if new_rows else Piecewise.instead_of(x)
        return x if wide is None else SideBySide(x, wide, self.computed)


def _parts(inputs: Any) -> tuple[Array, Matrix | None]:
    return (inputs.dense.values, inputs.other) if inputs.sparse else (inputs.values, None)
