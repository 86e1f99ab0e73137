"""The first look at streamed rows: their number, their weights, the classes of y and a table's categories.

It reads no numeric predictor, unless incomplete rows are to be dropped.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import issparse

from shrinkage._support.arrays import Array, as_labels
from shrinkage.designs.responses import require_weight, row_weights
from shrinkage.designs.streaming.reading import Layout, Reader, Rows
from shrinkage.designs.streaming.sources import Piece, Source, starts_of
from shrinkage.errors import InputError, renumbered
from shrinkage.families.base import Family
from shrinkage.families.classes import MOST_CLASSES


@dataclass(frozen=True)
class Census:
    """For each partition: its rows, those that are kept, and those of them that have weight."""

    stored: Array
    kept: Array
    used: Array
    sparse: bool


@dataclass(frozen=True)
class _Look:
    counts: Mapping[int, Array]
    weight: float = 0.0
    # For classes, the distinct values of y (the smallest and largest, if many); otherwise any one row of y.
    labels: Array | None = None
    cells: Mapping[str, Any] = field(default_factory=dict)


def survey(source: Source, layout: Layout, family: Family, **options: Any) -> tuple[Reader, Census]:
    """Look at all rows once. `options` are those of a table's encoding."""
    if not source.template.shape[1]:
        raise InputError("X needs at least one column.")
    labelled: tuple[str, ...] = ()
    if layout.variables:
        from shrinkage.designs.streaming import tabular

        labelled = tabular.labelled_columns(source.template, layout)
    columns = layout.columns(predictors=False)
    columns = None if columns is None else tuple(dict.fromkeys(columns + labelled))

    def look(sizes: Array) -> _Look:
        visit = partial(_look, layout=layout, family=family, labelled=labelled, starts=starts_of(sizes))
        return source.fold(source.everywhere(visit), partial(_merge, classes=family.has_classes), columns)

    try:
        found = look(np.zeros(source.n_partitions, np.intp) if source.sizes is None else source.sizes)
    except InputError:
        if source.sizes is not None:
            raise
        found = look(source.count_rows())  # the error can now name its row among all rows
    stored, kept, used = np.array([found.counts[partition] for partition in range(source.n_partitions)]).T
    source.sizes = stored
    if found.labels is None:
        raise InputError("No row is complete." if stored.any() else "X needs at least one row.")
    require_weight(used.any())

    schema, sparse = None, issparse(source.template)
    if layout.variables:
        schema, sparse = tabular.find_schema(layout, labelled, found.cells, int(kept.sum()), **options)
    labels = encodings = found.labels
    if family.rowwise:
        with renumbered(None):
            family, encodings = family.encode(labels)
    if not family.has_classes or len(labels) > MOST_CLASSES:
        labels = labels[:0]
    # A sparse cell is built from a row, a column and a value, each copied once.
    width = (
        source.template.shape[1]
        if schema is None
        else 6 * len(schema.terms)
        if sparse
        else len(schema.feature_names)
    )
    source.make_room(width + family.n_outputs - 1)
    reader = Reader(layout, schema, family, float(found.weight / used.sum()), labels, encodings)
    return reader, Census(stored, kept, used, sparse)


def _look(
    partition: int,
    pieces: Iterator[Piece],
    layout: Layout,
    family: Family,
    labelled: tuple[str, ...],
    starts: Array,
) -> _Look:
    counts = np.zeros(3, dtype=np.int64)

    def counted() -> Iterator[Piece]:
        for piece in pieces:
            counts[0] += piece.n_rows
            yield piece

    total, classes = _Look({partition: counts}), family.has_classes
    for rows in layout.rows(counted(), starts[partition]):
        with renumbered(rows.place):
            weights = row_weights(family, rows.roles, rows.n_rows)
            weights = np.ones(rows.n_rows) if weights is None else weights
            own = _Look({}, weights.sum(), _labels(rows, family), _cells(rows, labelled))
        counts[1:] += np.array([rows.n_rows, np.count_nonzero(weights)])
        total = _merge(total, own, classes)
    return total


def _labels(rows: Rows, family: Family) -> Array:
    if not family.rowwise:  # such a response is gathered, and checked whole
        return np.empty(0)
    if not family.has_classes:
        family.encode(rows.y)
        return np.array(rows.y[:1])
    labels = as_labels(rows.y, "y")[0]
    if len(labels) > (2 if family.name == "binomial" else MOST_CLASSES):
        family.encode(rows.y)  # proportions, or else an error that names its row
    return _trimmed(labels)


def _trimmed(labels: Array) -> Array:
    return labels if len(labels) <= MOST_CLASSES else np.append(labels[:MOST_CLASSES], labels[-1])


def _cells(rows: Rows, labelled: tuple[str, ...]) -> Mapping[str, Any]:
    if not labelled:
        return {}
    from shrinkage.designs.streaming.tabular import distinct_cells

    return distinct_cells(rows.stored, labelled)


def _merge(first: _Look, second: _Look, classes: bool) -> _Look:
    labels = second.labels if first.labels is None else first.labels
    if classes and first.labels is not None and second.labels is not None:
        labels = _trimmed(np.union1d(first.labels, second.labels))
    cells = first.cells or second.cells
    if first.cells and second.cells:
        from shrinkage.designs.streaming.tabular import merge_cells

        cells = merge_cells(first.cells, second.cells)
    return _Look({**first.counts, **second.counts}, first.weight + second.weight, labels, cells)
