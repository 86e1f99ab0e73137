"""The interface between the solver and the rows: apply a function to each block of rows, and add up."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from shrinkage._support.arrays import Array
from shrinkage._support.threads import Item, Result, parallel_map
from shrinkage.families.base import Response

Sums = tuple[Any, ...]


@dataclass(frozen=True)
class Block:
    """Some rows: `x` is dense or CSC, in float64. `narrow` is a compact copy of the working set's columns."""

    x: Array
    response: Response
    narrow: Array | None = None


class Design:
    """X with its response, weights and offset. Designs are immutable, and views share their data."""

    n_rows: int
    n_columns: int
    # Of all rows; streamed rows have it only for a Cox model.
    response: Response
    threads: int = 1
    # A pass costs much more than its arithmetic, so that the solver should take few and large steps.
    streamed: bool = False
    sparse: bool = False

    def reduce(self, task: Callable[[Block], Sums], width: int = 1, full: bool = False) -> Sums:
        """The sum over all blocks of `task(block)`, from one pass.

        To size the blocks: `task` makes `width` numbers per row, and reads beyond `narrow` if `full`.
        """
        raise NotImplementedError

    def head(self) -> Block:
        """A few rows, from which to guess the size of each column."""
        raise NotImplementedError

    def training(self, rows: Any, threads: int) -> "Design":
        """A view, for many passes, in which only `rows` have weight."""
        raise NotImplementedError

    def held_out(self, rows: Any) -> "Design":
        """A design of `rows` alone, for a pass or two."""
        raise NotImplementedError

    def with_response(self, response: Response) -> "Design":
        """The same X with another response. Only a design that can hold a Cox model has this and `eta`."""
        raise NotImplementedError

    def eta(self, predictor: Any) -> Array:
        """A `Predictor`'s linear predictors of all rows, as (lambdas, outputs, rows)."""
        raise NotImplementedError

    def narrowed(self, columns: Array) -> "Design":
        """A view that may keep a compact copy of `columns` in its blocks."""
        return self

    def map_folds(
        self, function: Callable[[Item], Result], folds: Sequence[Item], threads: int
    ) -> list[Result]:
        """Apply `function`, which works on views of this design, to each fold. They may share passes."""
        return parallel_map(function, folds, threads)

    def fingerprint(self) -> bytes:
        """A sample of the data, which shows if it was overwritten; empty where that is not cheap to take."""
        return b""

    def find_nonfinite(self) -> tuple[int, int, float] | None:
        """The row, column and value of the first cell that is missing or infinite."""
        raise NotImplementedError


def add_sums(first: Sums | None, second: Sums) -> Sums:
    """Add the results of two blocks, reusing the memory of the first."""
    if first is None:
        return second
    total = list(first)
    for position, value in enumerate(second):
        if value is not None:
            total[position] += value
    return tuple(total)
