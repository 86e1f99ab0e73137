"""The one way in: from a piece of the user's rows to the rows that are kept, with their roles.

Rows in memory are one piece, which is read once. Streamed pieces are read again at each pass.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage.designs.streaming.reading import Rows
from shrinkage.designs.streaming.sources import Piece, require_length
from shrinkage.errors import InputError, Row, renumbered
from shrinkage.matrices import as_matrix
from shrinkage.problem.response import declared_classes
from shrinkage.problem.roles import missing_cells

if TYPE_CHECKING:
    from shrinkage.tables.schema import Schema


@dataclass(frozen=True)
class Layout:
    """How the pieces of a matrix are read. All its roles come apart from it, as vectors."""

    missing: str

    @property
    def drops_rows(self) -> bool:
        """Whether incomplete rows are left out."""
        return self.missing == "drop"

    def streamed(self, template: Any) -> Self:
        """The layout for pieces whose columns have the types of `template`."""
        return self

    def columns(self, predictors: bool, labels: bool = False) -> tuple[str, ...] | None:
        """What a source must read (None is all) for the roles and, if asked, for X or for its `labels`."""
        return None if predictors or self.drops_rows else ()

    def rows(self, pieces: Iterator[Piece], start: int) -> Iterator[Rows]:
        """The kept rows of consecutive pieces. Pieces that keep none are passed over."""
        for piece in pieces:
            with renumbered(int(start).__add__):
                rows = self.read(piece, start)
            start += piece.n_rows
            if rows.n_rows:
                yield rows

    def read(self, piece: Piece, start: int = 0, whole: bool = False) -> Rows:
        """The kept rows of one piece, with their roles. A piece that is `whole` holds all rows."""
        x, roles, gaps = self._parse(piece, whole)
        lacking = self._lacking(x)
        if self.drops_rows or lacking is not None:
            for role, values in piece.vectors.items():
                require_length(np.asarray(values), role, piece.n_rows)
            gaps = [*gaps, *map(missing_cells, piece.vectors.values())] if self.drops_rows else []
            incomplete = np.any(gaps if lacking is None else [*gaps, lacking], axis=0)
            if incomplete.any():
                kept = np.flatnonzero(~incomplete)
                roles = {role: np.asarray(values)[kept] for role, values in roles.items()}
                n_lagged = 0 if lacking is None else int(lacking.sum())
                return Rows(self._take(x, kept), roles, len(kept), start, kept, n_lagged)
        return Rows(x, roles, piece.n_rows, start)

    def _parse(self, piece: Piece, whole: bool) -> tuple[Any, Mapping[str, Any], list[Array]]:
        """X, all roles and, if rows are dropped, masks of those that lack a cell of the matrix or table."""
        if not self.drops_rows:
            return piece.x, piece.vectors, []
        x = as_matrix(piece.x)
        return x, piece.vectors, [x.gaps().forward(np.ones((1, x.shape[1])))[0] > 0]

    def _lacking(self, x: Any) -> Array | None:
        """Which rows of what `_parse` gave are too early to have their lags, if there are any lags."""
        return None

    def _take(self, x: Any, rows: Array) -> Any:
        return x.take_rows(rows)

    def declared_classes(self, x: Any, vectors: Mapping[str, Any]) -> tuple[Any, ...] | None:
        """What the response's type says of its classes, given a piece's X and the user's own vectors."""
        return declared_classes(vectors.get("target"))

    def encode(self, rows: Rows) -> tuple[Any, "Schema | None"]:
        """X and its schema, from rows that were read `whole`."""
        # Once rows are dropped, the first pass could not name the user's own row.
        if rows.kept is not None and (found := rows.stored.first_nonfinite()):
            row, column, value = found
            raise InputError(
                f"Column {column} of X is {value}", Row(row), ". Remove or replace it.", column=column
            )
        return rows.stored, None

    def labels(self, rows: Rows) -> Any:
        """What a streamed piece tells of the schema, as something that can be added up; None if nothing."""
        return None

    def schema(self, labels: Any, n_rows: int) -> "Schema | None":
        """The schema of streamed rows, from the sum of their `labels`."""
        return None
