"""The interface between the solver and the rows: apply a pass to each block of rows, and add up."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import TYPE_CHECKING, Any

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage._support.threads import Item, Result, parallel_map
from shrinkage.errors import InputError
from shrinkage.families.base import Response
from shrinkage.matrices.base import Cell, Matrix

if TYPE_CHECKING:
    from shrinkage.designs.in_memory import MemoryDesign
    from shrinkage.designs.passes import Predictor
    from shrinkage.designs.transforms import Transform
    from shrinkage.matrices.coarse import Coarse

Sums = tuple[Any, ...]


@dataclass(frozen=True)
class Block:
    """Some rows. `narrow` is a compact copy of the working set's columns, and `coarse` is X in few bits."""

    x: Matrix
    response: Response
    narrow: Matrix | None = None
    coarse: "Coarse | None" = None


class Pass:
    """What one reading of the rows computes: sums for each block, which add up to those of all rows."""

    # It evaluates the family's loss, so that a family whose rows are coupled needs them all in one block.
    uses_loss = True
    # It reads `Block.coarse`.
    coarse = False
    # It can read `RowTiles` in place of the block's matrices.
    sweeps = False

    def __call__(self, block: Block) -> Sums:
        raise NotImplementedError

    @property
    def width(self) -> int:
        """About how many numbers it makes for each row."""
        return 1

    @property
    def least_rows(self) -> int:
        """In smaller blocks, too much of its time would go into its sums."""
        return 0

    @property
    def full(self) -> bool:
        """Whether it reads columns beyond `Block.narrow`."""
        return False

    def size(self, columns: int) -> int:
        """About how many numbers it returns, for an X of so many `columns`."""
        return self.width * columns

    @property
    def n_lambdas(self) -> int:
        """How many fits it serves. Above 1, each of its sums that is an array has a row or rows for each."""
        return 1

    def for_lambdas(self, lambdas: slice) -> "Pass":
        """The same pass for some of its fits."""
        return self


class Design:
    """X with its response, weights and offset. Designs are immutable, and views share their data."""

    n_rows: int
    n_columns: int
    threads: int = 1
    sparse: bool = False
    # The memory that X takes in this process.
    nbytes: int = 0
    # A pass costs much more than its arithmetic, so that the solver should take few and large steps.
    streamed: bool = False
    # Any cell can be read at once, through `loaded`.
    in_memory: bool = False
    # This process has the `response` of all rows, and a view's rows are given as a mask.
    holds_response: bool = True
    response: Response
    # About the memory that the copies of X take which all folds share.
    shared_bytes: int = 0

    def reduce(self, task: Pass) -> Sums:
        """The sum over all blocks of `task(block)`."""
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

    def transformed(self, transform: "Transform") -> "Design":
        """The same rows with a transform that has been learned."""
        raise NotImplementedError

    def find_nonfinite(self) -> Cell | None:
        """The first cell that is missing or infinite."""
        raise NotImplementedError

    def with_response(self, response: Response) -> "Design":
        """The same X with another response. Only a design that can couple its rows has this and `whole`."""
        raise NotImplementedError

    def whole(self) -> Block:
        """All rows as one block."""
        raise NotImplementedError

    def eta(self, predictor: "Predictor") -> Array:
        """The linear predictors of all rows, as (lambdas, outputs, rows)."""
        return predictor.eta(self.whole())

    def loaded(self, purpose: str) -> "MemoryDesign":
        """The design itself if it is `in_memory`; otherwise `purpose` is refused."""
        raise InputError(f"{purpose} needs all rows in memory. Load the data, or a sample of its rows.")

    def narrowed(self, columns: Array, rounds: bool = False) -> "Design":
        """A view that may keep a compact copy of `columns` in its blocks. If it `rounds`, most passes are `rounded`."""
        return self

    def with_coarse(self) -> "Design | None":
        """A view whose blocks have X in few bits, if that makes the check of all columns faster."""
        return None

    def rounded(self, outputs: int) -> "tuple[Design, Array] | None":
        """A view whose working set is in float32, if that pays; and the centres that its columns are less."""
        return None

    def map_folds(
        self, function: Callable[[Item], Result], folds: Sequence[Item], threads: int
    ) -> list[Result]:
        """Apply `function`, which works on views of this design, to each fold. They may share passes."""
        return parallel_map(function, folds, threads)

    def fingerprint(self) -> bytes:
        """A sample of the data, which shows if it was overwritten; empty where that is not cheap to take."""
        return b""


def add_up(blocks: Iterable[Sums]) -> Sums:
    """The total of the sums of several blocks, in the memory of the first."""
    return reduce(add_sums, blocks)


def add_sums(first: Sums | None, second: Sums) -> Sums:
    """Add the sums of two blocks, reusing the memory of the first."""
    if first is None:
        return second
    total = list(first)
    for position, value in enumerate(second):
        if value is not None:
            total[position] += value
    return tuple(total)


def in_lots(task: Pass, block: Block, count: int, threads: int) -> Sums:
    """`task(block)`, computed for `count` lots of its lambdas apart."""
    edges = [task.n_lambdas * lot // count for lot in range(count + 1)]
    lots = [task.for_lambdas(lambdas) for lambdas in map(slice, edges, edges[1:])]
    parts = parallel_map(lambda lot: lot(block), lots, threads)
    return tuple(np.concatenate(own) if np.ndim(own[0]) else own[0] for own in zip(*parts, strict=True))
