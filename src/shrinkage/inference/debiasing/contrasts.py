"""The rows that `debias` reports: a number's coefficient, and a level, band or point of a curve against its base."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage.errors import InputError
from shrinkage.models.base_case import BaseCase, contrasts
from shrinkage.problem.description import Training
from shrinkage.problem.naming import column_mask
from shrinkage.problem.variables import Variable


class Block(NamedTuple):
    """Effects that are estimated in one go: `matrix` times the coefficients of `columns`.

    `variable` names the one variable that they all belong to. If it is None, each column is a variable of its
    own, and `matrix` is the identity.
    """

    variable: str | None
    columns: Array
    matrix: Array


class Label(NamedTuple):
    """One effect's name, what it is measured against, and its column of X or else its variable's first."""

    name: str
    base: str
    column: int


class Contrasts:
    """The effects of the columns that are `wanted`, as `chosen_columns` gives them.

    Attributes
    ----------
    singles : ndarray
        The columns that are a variable each.
    blocks : list of Block
        All effects of the other variables, whose rows follow those of `singles`.
    shown, labels
        Which of all those rows are reported, in the order asked, and their labels.
    """

    def __init__(self, training: Training, wanted: Mapping[int, bool], base: Any) -> None:
        chosen = np.array(list(wanted), dtype=np.intp)
        variables, names = training.variables, training.feature_names
        self.training, self.base = training, BaseCase(training, base).given
        sources = variables.sources[chosen]
        every = () if training.schema is None or training.schema.is_plain else range(len(variables))
        own = {index: variable for index in every if (variable := variables[index]).kind != "line"}
        plain = ~np.isin(sources, list(own))
        self.singles, self.blocks = chosen[plain], list[Block]()
        labels = [Label(names[column], "", column) for column in self.singles.tolist()]
        # Each reported row, beside the place among the chosen columns that asks for it.
        shown, places = list(range(len(labels))), np.flatnonzero(plain).tolist()
        for source in dict.fromkeys(sources[~plain].tolist()):
            variable, asked = own[source], np.flatnonzero(sources == source)
            whole = wanted[chosen[asked[0]]]
            matrix, found = self._of(variable)
            place = dict(zip(chosen[asked].tolist(), asked.tolist(), strict=True))
            for row, label in enumerate(found):
                if label.name and (whole or variable.is_basis or label.column in place):
                    shown.append(len(labels) + row)
                    places.append(asked[0] if whole else place.get(label.column, asked[0]))
            self.blocks.append(Block(variable.name, np.array(variable.positions), matrix))
            labels += found
        self.shown = np.array(shown, dtype=np.intp)[np.argsort(places, kind="stable")]
        self.labels = [labels[row] for row in self.shown]

    def _of(self, variable: Variable) -> tuple[Array, list[Label]]:
        """A variable's effects as a matrix over its coefficients. One that means nothing alone has no name."""
        names, positions, shape = self.training.feature_names, variable.positions, variable.terms[0][0].shape
        spanning = variable.kind == "levels" and shape.width == len(shape.labels or ())
        if variable.kind in ("product", "lags") or spanning:
            labels = [Label("" if variable.is_basis else names[column], "", column) for column in positions]
            return np.eye(len(positions)), labels
        base = self.base
        # A category is measured against its first level, as in R, so that a name means the same in every sample.
        if variable.kind == "levels" and shape.labels and getattr(shape, "base", None) is None:
            base = {variable.columns[0]: shape.labels[0]} | base
        points, matrix = contrasts(variable, self.training, base)
        rows, labels = np.delete(np.arange(len(matrix)), points.base), []
        for row in rows.tolist():
            text = points.labels[row]
            name, column = f"{variable.name}{' ' if points.kind == 'bands' else '='}{text}", positions[0]
            if variable.kind == "levels":  # the first level has no column, and takes that of the base
                column = positions[(row or points.base) - 1]
                name = names[column] if row else name
            labels.append(Label(name, points.labels[points.base], column))
        return matrix[rows], labels


def chosen_columns(training: Training, columns: Any) -> dict[int, bool]:
    """The positions of the columns asked for, in the order asked, and whether each came with its whole variable."""
    count = len(training.deviations)
    if columns is None:
        return dict.fromkeys(range(count), True)
    items, chosen = [columns] if isinstance(columns, str | Integral) else list(columns), dict[int, bool]()
    is_mask = all(isinstance(item, bool | np.bool_) for item in items)
    for own in [items] if is_mask else zip(items):
        found = np.flatnonzero(column_mask(own, count, training.schema, "columns")).tolist()
        chosen |= dict.fromkeys(found, not is_mask and len(found) > 1)
    if not chosen:
        raise InputError("`columns` names no column; leave it out to have all of them.")
    return chosen
