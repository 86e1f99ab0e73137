"""Which columns are neighbours, for a penalty on their differences."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage.errors import InputError
from shrinkage.problem.description import Training
from shrinkage.problem.naming import Named, column_mask
from shrinkage.tables.names import required
from shrinkage.tables.schema import Schema


@dataclass(frozen=True)
class Pairs(Named):
    """The rows of a file of edges, as text. The first is a header unless it names a column."""

    rows: Sequence[tuple[str, ...]]

    def spread(self, schema: Schema) -> list[Any]:
        names = schema.feature_names
        known = {name: column for column, name in enumerate(names)}
        if names[0] == "x0":  # the columns of a matrix are known by their positions too
            known = {str(column): column for column in range(len(names))} | known
        rows = self.rows[int(known.keys().isdisjoint(self.rows[0])) :]
        return [[known[required(name, known, "predictor")] for name in row] for row in rows]


def edges_of(training: Training, given: Any) -> Array:
    """The distinct pairs of columns among those `given`, or by default among the neighbours, as (pairs, 2)."""
    count = len(training.deviations)
    edges = np.sort(_default(training) if given is None else _positions(training, given), axis=1)
    keys = np.unique(edges[edges[:, 0] < edges[:, 1]] @ [count, 1])
    return np.column_stack(np.divmod(keys, count))


def _default(training: Training) -> Array:
    """The neighbouring cells of a field, or else adjacent plain numbers; and the consecutive lags of a column."""
    variables, sources = training.variables, training.variables.sources
    numbers, lags = np.ones(len(variables), dtype=bool), np.zeros(len(variables), dtype=bool)
    if training.schema is not None and not training.schema.is_plain:
        kinds = np.array([variables[index].kind for index in range(len(variables))])
        numbers, lags = kinds == "line", kinds == "lags"
        for index in np.flatnonzero(lags).tolist():  # a lagged category has several columns for each lag
            lags[index] = len(variables[index].positions) == len(variables[index].terms)
    left, right, cells = sources[:-1], sources[1:], np.empty((0, 2), dtype=np.intp)
    joined = lags[left] & (left == right)
    if training.grid is None:
        joined |= numbers[left] & numbers[right]
    else:
        cells = training.grid.edges
    return np.vstack([cells, np.flatnonzero(joined)[:, None] + [0, 1]])


def _positions(training: Training, given: Any) -> Array:
    count = len(training.deviations)
    try:
        edges = np.asarray(given)
    except ValueError:  # rows of different lengths
        edges = np.empty(1)
    if edges.shape == (0,):
        edges = edges.reshape(0, 2)
    if edges.ndim != 2 or edges.shape[1] != 2 or edges.dtype.kind not in "iufOUT":
        raise InputError(
            "`edges` must hold pairs of columns, such as [(0, 1), (1, 2)] or [('a', 'b')]. "
            "For an adjacency matrix, give numpy.transpose(matrix.nonzero())."
        )
    if edges.dtype.kind in "OUT":
        known = {name: column for column, name in enumerate(training.feature_names)}
        ends = edges.ravel().tolist()
        ends = [known[required(end, known, "predictor")] if isinstance(end, str) else end for end in ends]
        edges = np.reshape(ends, (-1, 2))
    elif training.schema is not None:
        labels = [int(name) for name in training.feature_names if name.isdecimal()]
        # This refuses a number that is the position of one column and the label of another.
        column_mask(np.intersect1d(edges, labels).astype(int).tolist(), count, training.schema, "edges")
    if len(wrong := edges[~np.isin(edges, np.arange(count))]):
        raise InputError(f"`edges` holds {wrong[0]}, which is not a column of X (0 to {count - 1}).")
    return edges.astype(np.intp)
