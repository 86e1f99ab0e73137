"""What a streamed design asks of the code that reads its rows."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage.designs.streaming.sources import Piece
from shrinkage.errors import InputError
from shrinkage.families.base import Family, Response
from shrinkage.matrices import Matrix


class Rows(NamedTuple):
    """The rows of a piece that are kept. `start` is the piece's place among all rows."""

    stored: Any  # the matrix or table
    roles: Mapping[str, Array]
    n_rows: int
    start: int
    kept: Array | None = None  # positions in the piece, if some rows were dropped
    n_lagged: int = 0  # those of them that were too early to have their lags

    def place(self, row: int) -> int:
        """The place of one of these rows among all stored rows."""
        return int(self.start + (row if self.kept is None else self.kept[row]))


class Census(NamedTuple):
    """For each partition: its rows, those that are kept, and those of them that have weight."""

    stored: Array
    kept: Array
    used: Array
    sparse: bool


class Reader:
    """Turns stored pieces into checked numbers, alike in every piece and on every worker."""

    family: Family
    n_columns: int

    def columns(self, predictors: bool) -> tuple[str, ...] | None:
        """What a source must read (None is all) for the roles and, if asked, for X."""
        raise NotImplementedError

    def rows(self, pieces: Iterator[Piece], start: int) -> Iterator[Rows]:
        """The kept rows of consecutive pieces, of which the first has the place `start`."""
        raise NotImplementedError

    def matrix(self, rows: Rows) -> Matrix:
        """X in float64. Missing cells are left for the first pass to report, or to be imputed."""
        raise NotImplementedError

    def response(self, rows: Rows) -> Response:
        """y, the weights and the offset."""
        raise NotImplementedError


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
