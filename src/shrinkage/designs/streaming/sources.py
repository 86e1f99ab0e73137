"""Where streamed rows come from: numbered partitions, each read as consecutive pieces of bounded size."""

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple, TypeVar

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage._support.threads import check_cancelled, parallel_map
from shrinkage.designs.streaming.mapping import release_pages
from shrinkage.errors import InputError

Value = TypeVar("Value")

# A piece of this many cells stays in the last cache while every fold works on it.
_PIECE_CELLS = 1 << 21
# Fewer rows than this, and writing a piece's sums costs as much as forming them.
_AMPLE_ROWS = 2048
# A piece in flight exists raw, decoded, imputed, shifted and weighted, beside its row-wise results.
_COPIES = 8


class Piece(NamedTuple):
    """Consecutive rows as they are stored. `vectors` holds the roles, such as y, that were given apart."""

    x: Any  # a matrix or a table; None if no column was asked for
    vectors: Mapping[str, Array]
    n_rows: int


Visit = Callable[[int, Iterator[Piece]], Value]
Merge = Callable[[Value, Value], Value]


class Source:
    """Partitioned rows. `template` is a matrix or table with their columns and no rows."""

    n_partitions: int
    # The rows in each partition, if that is known without reading them.
    sizes: Array | None = None

    def __init__(self, template: Any, budget: int, threads: int) -> None:
        self.template, self.budget, self.threads = template, budget, threads
        self.step = _PIECE_CELLS
        self.make_room(template.shape[1])

    def make_room(self, columns: int) -> None:
        """Shorten the pieces, if need be, so that each row can become `columns` numbers."""
        affordable = self.budget // (8 * _COPIES * self.threads * max(columns, 1))
        self.step = max(1, min(self.step, affordable, max(_AMPLE_ROWS, _PIECE_CELLS // (columns + 16))))

    def threads_for(self, size: int) -> int:
        """How many threads can each hold a total of `size` bytes, the next term and their sum."""
        return max(1, min(self.threads, self.budget // (3 * size + 1)))

    def fold(
        self,
        visits: Mapping[int, Visit[Value]],
        merge: Merge[Value],
        columns: Sequence[str] | None,
        size: int = 0,
    ) -> Value:
        """Merge `visits[partition](partition, pieces)` over these partitions, in an order that never changes.

        Only `columns` need be read; None means all. A result takes about `size` bytes. The functions must
        be picklable, and change no argument.
        """
        raise NotImplementedError

    def stack(self, visit: Visit[Array], like: Array) -> Array:
        """Join one result per row, each shaped and typed as the rows of `like`."""
        raise NotImplementedError

    def everywhere(self, visit: Visit[Value]) -> dict[int, Visit[Value]]:
        """The same visit to every partition."""
        return dict.fromkeys(range(self.n_partitions), visit)

    def count_rows(self) -> Array:
        """The rows in each partition, counted if need be."""
        if self.sizes is None:
            counts = self.fold(self.everywhere(_count), operator.or_, ())
            self.sizes = np.array([counts[partition] for partition in range(self.n_partitions)])
        return self.sizes


def _count(partition: int, pieces: Iterator[Piece]) -> dict[int, int]:
    return {partition: sum(piece.n_rows for piece in pieces)}


def starts_of(sizes: Array) -> Array:
    """The number of rows before each partition."""
    return np.cumsum(sizes, axis=0) - sizes


def require_length(values: Any, role: str, rows: int) -> None:
    """Check that a vector has one entry per row of X."""
    if values.shape[:1] != (rows,):
        name = "y" if role == "target" else role
        raise InputError(f"X has {rows} rows, but {name} has shape {values.shape}.")


class LocalSource(Source):
    """Partitions that this process reads, on its own threads."""

    def __init__(
        self, template: Any, sizes: Array, vectors: Mapping[str, Any], budget: int, threads: int
    ) -> None:
        super().__init__(template, budget, threads)
        self.sizes, self.starts, self.n_partitions = sizes, starts_of(sizes), len(sizes)
        self.vectors = {role: np.asanyarray(values) for role, values in vectors.items()}
        for role, values in self.vectors.items():
            require_length(values, role, int(sizes.sum()))

    def read(self, partition: int, columns: Sequence[str] | None) -> Iterator[Any]:
        """The partition's part of X, a bounded number of rows at a time."""
        raise NotImplementedError

    def _pieces(self, partition: int, columns: Sequence[str] | None) -> Iterator[Piece]:
        start = self.starts[partition]
        for x in self.read(partition, columns):
            check_cancelled()
            vectors = {role: values[start : start + len(x)] for role, values in self.vectors.items()}
            yield Piece(x, vectors, len(x))
            for values in vectors.values():
                release_pages(values)
            start += len(x)

    def fold(
        self,
        visits: Mapping[int, Visit[Value]],
        merge: Merge[Value],
        columns: Sequence[str] | None,
        size: int = 0,
    ) -> Value:
        chosen = list(visits)
        threads = min(self.threads_for(size), len(chosen))

        def share(thread: int) -> Value:
            return reduce(merge, (visits[i](i, self._pieces(i, columns)) for i in chosen[thread::threads]))

        return reduce(merge, parallel_map(share, range(threads), threads))

    def stack(self, visit: Visit[Array], like: Array) -> Array:
        sizes = self.count_rows()
        result = np.empty((sizes.sum(), *like.shape[1:]), like.dtype)

        def fill(i: int) -> None:
            result[self.starts[i] : self.starts[i] + sizes[i]] = visit(i, self._pieces(i, None))

        parallel_map(fill, range(self.n_partitions), self.threads)
        return result


class MatrixSource(LocalSource):
    """A matrix, usually a memory map, whose pages are let go as soon as they are used."""

    def __init__(self, x: Array, vectors: Mapping[str, Any], budget: int, threads: int) -> None:
        self.x, template = x, np.empty((0, x.shape[1]), x.dtype)
        step = Source(template, budget, threads).step
        # A few hundred partitions balance the threads, and keep what is known of each small.
        each = step * (1 + len(x) // (step * 512))
        sizes = np.diff(np.append(np.arange(0, max(len(x), 1), each), len(x)))
        super().__init__(template, sizes, vectors, budget, threads)

    def read(self, partition: int, columns: Sequence[str] | None) -> Iterator[Any]:
        start = self.starts[partition]
        rows = self.x[start : start + self.count_rows()[partition]]
        for first in range(0, len(rows), self.step):
            piece = rows[first : first + self.step]
            yield piece
            release_pages(piece)
