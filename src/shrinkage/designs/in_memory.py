"""A dense or sparse matrix in memory."""

from collections.abc import Callable
from copy import copy
from itertools import pairwise
from typing import Any

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage._support.lazy import lazy
from shrinkage._support.threads import parallel_map
from shrinkage.designs.base import Block, Design, Sums, add_sums
from shrinkage.designs.matrices import as_matrix, first_nonfinite, is_sparse, take_columns, take_rows
from shrinkage.families.base import Response

# A chunk of X stays in the last cache between its two products, and its row-wise results in the second.
_CHUNK_CELLS = 1 << 19
_CHUNK_RESULTS = 1 << 16
_LEAST_CHUNK_ROWS = 1024
# Multiplications below which starting a thread costs more than it saves.
LEAST_PARALLEL_WORK = 2e7

# Once glibc has freed a block this large it keeps smaller ones for reuse. Until then it hands each pass's
# temporaries back to the system, and faulting them in again can take a fifth of a fit. No page is touched here.
np.empty(4_000_000)


class MemoryDesign(Design):
    """Rows in memory: in C or Fortran order, or CSC. X is never changed, nor copied if it is float64."""

    def __init__(self, x: Array, response: Response, threads: int = 1, rowwise: bool = True) -> None:
        self.stored, self.response, self.threads = x, response, threads
        self.n_rows, self.n_columns = x.shape
        self.sparse = is_sparse(x)
        self.rowwise = rowwise
        self.divisible = rowwise and not self.sparse
        self.narrow: Array | None = None
        self.narrow_columns = np.empty(0, dtype=np.intp)
        self._responses: dict[tuple[int, int], Response] = {}

    @lazy
    def x(self) -> Array:
        """X in float64. Until this is needed, as for a single pass, other types are converted chunk by chunk."""
        if self.stored.dtype != np.float64:
            self.stored = as_matrix(self.stored)
        return self.stored

    def whole(self) -> Block:
        """All rows as one block."""
        return Block(self.x, self.response, self.narrow)

    def reduce(self, task: Callable[[Block], Sums], width: int = 1, full: bool = False) -> Sums:
        columns = self.n_columns if full or self.narrow is None else len(self.narrow_columns)
        work = self.n_rows * (columns + 100) * (width + 8)
        if not self.divisible or work < LEAST_PARALLEL_WORK:
            return task(self.whole())
        rows = max(_LEAST_CHUNK_ROWS, min(_CHUNK_CELLS // (columns + 1), _CHUNK_RESULTS // width))
        threads = int(min(self.threads, 1 + work // LEAST_PARALLEL_WORK, self.n_rows))
        each = -(-self.n_rows // (rows * threads))
        edges = [self.n_rows * chunk // (each * threads) for chunk in range(each * threads + 1)]

        def add_up(thread: int) -> Sums:
            total = None
            for start, stop in pairwise(edges[thread * each : (thread + 1) * each + 1]):
                total = add_sums(total, task(self._block(start, stop)))
            assert total is not None
            return total

        total, *others = parallel_map(add_up, range(threads), threads)
        for other in others:
            total = add_sums(total, other)
        return total

    def _block(self, start: int, stop: int) -> Block:
        if (start, stop) not in self._responses:
            self._responses[start, stop] = self.response.take(slice(start, stop))
        narrow = None if self.narrow is None else self.narrow[start:stop]
        return Block(
            self.stored[start:stop].astype(np.float64, copy=False), self._responses[start, stop], narrow
        )

    def head(self) -> Block:
        rows = slice(0, None, max(1, self.n_rows // 16))
        return Block(self.stored[rows].astype(np.float64), self.response.take(rows))

    def training(self, rows: Array, threads: int) -> "MemoryDesign":
        return MemoryDesign(self.stored, self.response.reweighted(rows), threads, self.rowwise)

    def held_out(self, rows: Array) -> "MemoryDesign":
        index = np.flatnonzero(rows)
        return MemoryDesign(take_rows(self.stored, index), self.response.take(index), 1, self.rowwise)

    def with_response(self, response: Response) -> "MemoryDesign":
        return MemoryDesign(self.x, response, 1, self.rowwise)

    def eta(self, predictor: Any) -> Array:
        return predictor.eta(self.whole())

    def narrowed(self, columns: Array) -> "MemoryDesign":
        x, view = self.x, copy(self)
        view.narrow_columns = columns
        # Each fold in progress holds a copy, and two while it changes, so a large one is not made.
        if not self.sparse and (2 if x.size < 1 << 22 else 4) * len(columns) > self.n_columns:
            view.narrow = None
        elif self.sparse or self.narrow is None or not len(self.narrow_columns):
            view.narrow = take_columns(x, columns)
        else:
            # Columns of a C-ordered X are slow to collect, so those already at hand are reused.
            slots = np.full(self.n_columns, -1)
            slots[self.narrow_columns] = np.arange(len(self.narrow_columns))
            slots = slots[columns]
            vectors = self.narrow.T[slots]
            vectors[slots < 0] = take_columns(x, columns[slots < 0]).T
            view.narrow = vectors.T
        return view

    def fingerprint(self) -> bytes:
        if not isinstance(self.response.y, np.ndarray):  # on a GPU, where each look is a transfer
            return b""
        cells = self.stored.data if self.sparse else self.stored.ravel("K")
        samples = [values[:: len(values) // 101 + 1] for values in (cells, self.response.y[0])]
        return np.concatenate(samples, dtype=np.float64).tobytes()

    def find_nonfinite(self) -> tuple[int, int, float] | None:
        return first_nonfinite(self.x)
