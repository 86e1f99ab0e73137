"""The first look at streamed rows: their number, their weights, the classes of y and a table's categories.

It reads no numeric predictor, unless incomplete rows are to be dropped.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import issparse

from shrinkage._support.arrays import Array, as_labels
from shrinkage.designs.streaming.reading import Census, Reader, Rows, positions
from shrinkage.designs.streaming.sources import Piece, Source, starts_of
from shrinkage.errors import InputError, renumbered
from shrinkage.families.base import Family, Response
from shrinkage.families.classes import MOST_CLASSES
from shrinkage.matrices import Matrix, as_matrix
from shrinkage.problem.layout import Layout
from shrinkage.problem.roles import build_response, require_weight, row_weights, target_of
from shrinkage.tables.expansion import wide_terms
from shrinkage.tables.schema import Schema

# A sparse cell is built from a row, a column and a value, each copied once.
_NUMBERS_PER_SPARSE_CELL = 6
_COLUMNS_PER_SHAPE = 4  # of its 10 to 20, as a basis has fewer copies than a piece


@dataclass(frozen=True, eq=False)
class SurveyedReader(Reader):
    """Encodes rows with what the first look has learned."""

    layout: Layout
    schema: Schema | None
    n_columns: int
    family: Family
    weight_unit: float
    # For classes: every value of y, and its encoding. Empty if each piece can be encoded alone.
    classes: Array
    encodings: Array

    def columns(self, predictors: bool) -> tuple[str, ...] | None:
        return self.layout.columns(predictors)

    def rows(self, pieces: Iterator[Piece], start: int) -> Iterator[Rows]:
        return self.layout.rows(pieces, start)

    def matrix(self, rows: Rows) -> Matrix:
        with renumbered(rows.place):
            x = rows.stored if self.schema is None else self.schema.encode(rows.stored, "error", True)
            return as_matrix(x)

    def response(self, rows: Rows) -> Response:
        if not self.family.rowwise:  # such a response comes with each request
            return Response(np.empty((0, rows.n_rows)), np.ones(rows.n_rows))
        with renumbered(rows.place):
            y = target_of(None, rows.roles)
            if len(self.classes):
                y = self.encodings.take(positions(self.classes, y, "y"), axis=1)
            elif self.family.has_classes:  # proportions, which the first look has checked
                y = np.asarray(y, dtype=np.float64).reshape(1, rows.n_rows)
            else:
                y = self.family.encode(y)[1]
            return build_response(self.family, y, rows.roles, self.weight_unit)[0]


@dataclass(frozen=True)
class _Look:
    counts: Mapping[int, Array]
    weight: float = 0.0
    # For classes, the distinct values of y (the smallest and largest, if many); otherwise any one row of y.
    responses: Array | None = None
    labels: Any = None


def first_rows(source: Source, layout: Layout) -> Rows | None:
    """The kept rows of the first piece that has any, with their roles."""
    visit, columns = partial(_first_rows, layout=layout), layout.columns(predictors=False)
    found = (source.fold({i: visit}, lambda first, _: first, columns) for i in range(source.n_partitions))
    return next(filter(None, found), None)


def _first_rows(partition: int, pieces: Iterator[Piece], layout: Layout) -> Rows | None:
    return next(layout.rows(pieces, 0), None)


def survey(source: Source, layout: Layout, family: Family) -> tuple[SurveyedReader, Census]:
    """Look at all rows once."""
    if not source.template.shape[1]:
        raise InputError("X needs at least one column.")

    def look(sizes: Array) -> _Look:
        visit = partial(_look, layout=layout, family=family, starts=starts_of(sizes))
        columns = layout.columns(predictors=False, labels=True)
        return source.fold(source.everywhere(visit), partial(_merge, classes=family.has_classes), columns)

    try:
        found = look(np.zeros(source.n_partitions, np.intp) if source.sizes is None else source.sizes)
    except InputError:
        if source.sizes is not None:
            raise
        found = look(source.count_rows())  # the error can now name its row among all rows
    stored, kept, used = np.array([found.counts[partition] for partition in range(source.n_partitions)]).T
    source.sizes = stored
    if found.responses is None:
        raise InputError("No row is complete." if stored.any() else "X needs at least one row.")
    require_weight(used.any())

    classes = encodings = found.responses
    with renumbered(None):
        schema = layout.schema(found.labels, int(kept.sum()))
        if family.rowwise:
            family, encodings = family.encode(classes)
    if not family.has_classes or len(classes) > MOST_CLASSES:
        classes = classes[:0]
    sparse, n_columns = issparse(source.template), source.template.shape[1]
    width = n_columns
    if schema is not None:
        wide, n_columns = wide_terms(schema), schema.starts[-1]
        if schema.learns:
            n_columns = len(schema.raw_names) + int(np.diff(schema.starts) @ wide)
        sparse = bool(wide.any())
        width = _NUMBERS_PER_SPARSE_CELL * len(schema.terms) if sparse else n_columns
        if schema.learns:  # a piece's basis may be built whole
            width = max(width, _COLUMNS_PER_SHAPE * len(schema.terms))
    source.make_room(width + family.n_outputs - 1)
    unit = float(found.weight / used.sum())
    reader = SurveyedReader(layout, schema, n_columns, family, unit, classes, encodings)
    return reader, Census(stored, kept, used, sparse)


def _look(partition: int, pieces: Iterator[Piece], layout: Layout, family: Family, starts: Array) -> _Look:
    counts = np.zeros(3, dtype=np.int64)

    def counted() -> Iterator[Piece]:
        for piece in pieces:
            counts[0] += piece.n_rows
            yield piece

    total = _Look({partition: counts})
    for rows in layout.rows(counted(), starts[partition]):
        with renumbered(rows.place):
            weights = row_weights(family, rows.roles, rows.n_rows)
            weights = np.ones(rows.n_rows) if weights is None else weights
            own = _Look({}, weights.sum(), _responses(rows, family), layout.labels(rows))
        counts[1:] += np.array([rows.n_rows, np.count_nonzero(weights)])
        total = _merge(total, own, family.has_classes)
    return total


def _responses(rows: Rows, family: Family) -> Array:
    if not family.rowwise:  # such a response is gathered, and checked whole
        return np.empty(0)
    y = target_of(None, rows.roles)
    if not family.has_classes:
        family.encode(y)
        return np.array(y[:1])
    labels = as_labels(y, "y")[0]
    if len(labels) > (2 if family.kind == "binary" else MOST_CLASSES):
        family.encode(y)  # proportions, or else an error that names its row
    return _trimmed(labels)


def _trimmed(labels: Array) -> Array:
    return labels if len(labels) <= MOST_CLASSES else np.append(labels[:MOST_CLASSES], labels[-1])


def _merge(first: _Look, second: _Look, classes: bool) -> _Look:
    if first.responses is None or second.responses is None:  # one of them has no rows
        filled = second if first.responses is None else first
        responses, labels = filled.responses, filled.labels
    else:
        responses = _trimmed(np.union1d(first.responses, second.responses)) if classes else first.responses
        labels = first.labels and first.labels + second.labels
    return _Look({**first.counts, **second.counts}, first.weight + second.weight, responses, labels)
