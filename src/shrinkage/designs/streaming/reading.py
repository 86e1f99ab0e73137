"""From a stored piece to checked numbers, alike in every piece and on every worker."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage.designs.responses import build_response, complete_rows, target_of
from shrinkage.designs.streaming.sources import Piece
from shrinkage.errors import InputError, renumbered
from shrinkage.families.base import Family, Response
from shrinkage.matrices import Matrix, as_matrix

if TYPE_CHECKING:
    from shrinkage.tables.schema import Schema


@dataclass(frozen=True)
class Rows:
    """The rows of a piece that are kept. `start` is the piece's place among all rows."""

    stored: Any  # the matrix or table
    roles: Mapping[str, Array]
    n_rows: int
    start: int
    kept: Array | None = None  # positions in the piece, if some rows were dropped

    def place(self, row: int) -> int:
        """The place of one of these rows among all stored rows."""
        return int(self.start + (row if self.kept is None else self.kept[row]))

    @property
    def y(self) -> Array:
        """The response as the user gave it."""
        return target_of(None, self.roles)


@dataclass(frozen=True)
class Layout:
    """Which stored columns play which part. A matrix has no `variables`."""

    drops_rows: bool
    variables: tuple[str, ...] = ()
    named: Mapping[str, str] = field(default_factory=dict)
    categorical: frozenset[str] = frozenset()

    def columns(self, predictors: bool) -> tuple[str, ...] | None:
        """What to read for the roles and, if asked or needed to tell the complete rows, for X."""
        if not (predictors or self.drops_rows):
            return tuple(dict.fromkeys(self.named.values()))
        return tuple(dict.fromkeys([*self.variables, *self.named.values()])) if self.variables else None

    def rows(self, pieces: Iterator[Piece], start: int) -> Iterator[Rows]:
        """The kept rows of consecutive pieces, with their roles. Pieces that keep none are passed over."""
        for piece in pieces:
            rows = self._rows(piece, start)
            start += piece.n_rows
            if rows.n_rows:
                yield rows

    def _rows(self, piece: Piece, start: int) -> Rows:
        stored, roles, complete = piece.x, dict(piece.vectors), None
        if self.variables and (self.named or self.drops_rows):
            from shrinkage.designs.streaming import tabular

            with renumbered(lambda row: start + row):
                roles, complete = tabular.read_roles(stored, self, roles)
        elif self.drops_rows:
            stored = as_matrix(stored)
            complete = complete_rows(stored, roles)
        if complete is None or complete.all():
            return Rows(stored, roles, piece.n_rows, start)
        kept = np.flatnonzero(complete)
        stored = stored.take(kept) if self.variables else stored.take_rows(kept)
        return Rows(stored, {role: values[kept] for role, values in roles.items()}, len(kept), start, kept)


@dataclass(frozen=True, eq=False)
class Reader:
    """Encodes rows with what a first look at all of them has learned."""

    layout: Layout
    schema: "Schema | None"
    family: Family
    weight_unit: float
    # For classes: every value of y, and its encoding. Empty if each piece can be encoded alone.
    labels: Array
    encodings: Array

    def matrix(self, rows: Rows) -> Matrix:
        """X in float64. Missing cells are left for the first pass to report, or to be imputed."""
        with renumbered(rows.place):
            if self.schema is None:
                return as_matrix(rows.stored)
            return as_matrix(self.schema.transform(rows.stored, allow_missing=True))

    def response(self, rows: Rows) -> Response:
        """y, the weights and the offset."""
        roles, count = rows.roles, rows.n_rows
        if not self.family.rowwise:  # such a response comes with each request
            return Response(np.empty((0, count)), np.ones(count))
        with renumbered(rows.place):
            if len(self.labels):
                y = self.encodings.take(positions(self.labels, rows.y, "y"), axis=1)
            elif self.family.has_classes:  # proportions, which the first look has checked
                y = np.asarray(rows.y, dtype=np.float64).reshape(1, count)
            else:
                y = self.family.encode(rows.y)[1]
            return build_response(self.family, y, roles, self.weight_unit)[0]


def without_dates(values: Array) -> Array:
    """Labels with dates turned into numbers, which sort alike."""
    values = np.asarray(values)
    return values.astype(np.int64) if values.dtype.kind in "mM" else values


def positions(labels: Array, values: Array, name: str) -> Array:
    """The position of each value among the sorted `labels`."""
    values = without_dates(values).reshape(-1)
    if values.dtype.kind == "O":
        values = np.array(values.tolist())
    found = np.minimum(np.searchsorted(labels, values), len(labels) - 1)
    if not (labels[found] == values).all():
        raise InputError(
            f"{name} has other labels than at the first pass. The data must not change in a fit."
        )
    return found
