"""Rows in memory, whose passes are shared out among threads in chunks that stay in cache."""

from copy import copy
from dataclasses import replace
from itertools import pairwise

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage._support.compiled.panels import LANES
from shrinkage._support.threads import parallel_map
from shrinkage.designs.base import Block, Design, Pass, Sums, add_up, in_lots
from shrinkage.designs.transforms import Transform
from shrinkage.families.base import Response
from shrinkage.matrices.base import Cell, Matrix
from shrinkage.matrices.coarse import Coarse
from shrinkage.matrices.shared import Shared

# A chunk of X stays in the last cache between its two products, and its row-wise results in the second.
_CHUNK_CELLS = 1 << 19
_CHUNK_RESULTS = 1 << 16
_LEAST_CHUNK_ROWS = 1024
# Work is counted in multiplications. Below this much, waking a thread costs more than it saves.
_LEAST_PARALLEL_WORK = 2e7
# What a row's own maths and an entry of a sparse matrix cost, in multiplications.
_ROW_WORK, _SPARSE_ENTRY_WORK = 100, 8
# The cells and the columns from which all columns are checked in few bits.
_LEAST_COARSE, _COARSE_COLUMNS = 2e6, 1000
# One compiled sweep pays from so many rows and cells, with a row's own maths counted as the third number of
# cells; and up to the entries in a row with which its rows stay in cache. It returns after so many multiplications.
_LEAST_SWEPT_ROWS, _LEAST_SWEPT_CELLS, _SWEPT_ROW_CELLS, _MOST_SWEPT_ENTRIES = 640, 1.5e6, 25, 1600
_SWEPT_WORK = 1 << 31

# Once glibc has freed a block this large it keeps smaller ones for reuse. Until then it hands each pass's
# temporaries back to the system, and faulting them in again made mid-sized fits 5 to 23% slower. No page is touched.
np.empty(4_000_000)


class MemoryDesign(Design):
    """X is never changed. Unless `rowwise`, the loss needs all rows at once."""

    in_memory = True

    def __init__(self, x: Matrix, response: Response, threads: int = 1, rowwise: bool = True) -> None:
        self.x, self.response, self.threads, self.rowwise = x, response, threads, rowwise
        (self.n_rows, self.n_columns), self.sparse, self.nbytes = x.shape, x.sparse, x.nbytes
        self.narrow: Matrix | None = None
        self.coarse: Coarse | None = None
        self._is_rounded = False
        large = x.entries > _LEAST_COARSE and self.n_columns > _COARSE_COLUMNS
        needed = x.coarse_bytes if large else None
        self._has_coarse = needed is not None
        # Wide data has its coarse copy and its collected columns, and tall data its copy in float32.
        wide = needed is not None and self.n_columns > _MOST_SWEPT_ENTRIES
        self.shared_bytes = (needed or 0) + (
            x.nbytes // 4 if wide else 0 if self.sparse else min(4 * x.entries, x.nbytes)
        )
        # Kept from pass to pass, with what the family has derived from them.
        self._responses: dict[tuple[int, int], Response] = {}

    def whole(self) -> Block:
        return Block(self.x, self.response, self.narrow, self.coarse)

    def loaded(self, purpose: str) -> "MemoryDesign":
        return self

    def reduce(self, task: Pass) -> Sums:
        if task.coarse:  # it shares out the columns of its large product itself
            assert self.narrow is not None
            threads = self._threads_for(self.narrow.entries * task.width)
            return task(
                replace(self.whole(), narrow=Shared(self.narrow, threads) if threads > 1 else self.narrow)
            )
        read = self.x if task.full or self.narrow is None else self.narrow
        if task.sweeps and not read.is_swept and (tiles := self._tiles(read, task.width // task.n_lambdas)):
            return self._with(tiles, whole=read is self.x).reduce(task)
        if not (self.rowwise and read.divisible):
            # The rows cannot be shared out, so the lambdas are, or else at least the rows of the products.
            products = read.entries * (_SPARSE_ENTRY_WORK if self.sparse else 1)
            threads = self._threads_for(task.n_lambdas * (products + 2 * _ROW_WORK * self.n_rows))
            if (lots := min(threads, task.n_lambdas // LANES)) > 1:
                return in_lots(task, self.whole(), lots, lots)
            if threads == 1 or task.n_lambdas == 1 or not read.divisible:
                return task(self.whole())
            x, narrow = Shared(self.x, threads), self.narrow and Shared(self.narrow, threads)
            return task(Block(x, self.response, narrow))
        work = (read.entries + _ROW_WORK * self.n_rows) * (task.width + 8)
        if work < _LEAST_PARALLEL_WORK:
            return task(self.whole())
        per_row = read.entries // self.n_rows + 1
        # Writing a chunk's sums must cost much less than reading the chunk.
        least = max(_LEAST_CHUNK_ROWS, 8 * task.size(read.shape[1]) // per_row if self.sparse else 0)
        least = max(least, task.least_rows)
        rows = max(least, min(_CHUNK_CELLS // per_row, _CHUNK_RESULTS // task.width))
        rows = max(rows, _SWEPT_WORK // (per_row * task.width)) if read.is_swept else rows
        threads = min(self._threads_for(work), self.n_rows)
        # Many threads queue for the interpreter between small chunks, which costs more than missing the cache.
        rows *= -(-threads // 4)
        each = -(-self.n_rows // (rows * threads))
        chunks = list(
            pairwise(self.n_rows * chunk // (each * threads) for chunk in range(each * threads + 1))
        )
        shares = [chunks[first : first + each] for first in range(0, len(chunks), each)]
        return add_up(
            parallel_map(lambda own: add_up(task(self.block(*rows)) for rows in own), shares, threads)
        )

    def _tiles(self, read: Matrix, outputs: int) -> Matrix | None:
        """`read` for one sweep over its rows, if that pays. A matrix in float32 has no other way."""
        return read.tiles() if self._is_rounded or self._suits_sweeps(read, outputs) else None

    def _suits_sweeps(self, read: Matrix, outputs: int) -> bool:
        large = (read.entries + _SWEPT_ROW_CELLS * self.n_rows) * outputs > _LEAST_SWEPT_CELLS
        return (
            large and self.n_rows >= _LEAST_SWEPT_ROWS and read.entries <= _MOST_SWEPT_ENTRIES * self.n_rows
        )

    def _with(self, x: Matrix, whole: bool) -> "MemoryDesign":
        """A view in which `x` stands for the `whole` of X, or else for the working set's copy."""
        view = copy(self)
        view.x, view.narrow = (x, None) if whole else (self.x, x)
        return view

    def _threads_for(self, work: float) -> int:
        return int(min(self.threads, 1 + work // _LEAST_PARALLEL_WORK))

    def block(self, start: int, stop: int) -> Block:
        """A range of the rows."""
        rows = slice(start, stop)
        if (start, stop) not in self._responses:
            self._responses[start, stop] = self.response.take(rows)
        narrow = None if self.narrow is None else self.narrow.take_rows(rows)
        return Block(self.x.take_rows(rows), self._responses[start, stop], narrow)

    def head(self) -> Block:
        rows = slice(0, None, max(1, self.n_rows // 16))
        return Block(self.x.take_rows(rows), self.response.take(rows))

    def training(self, rows: Array, threads: int) -> "MemoryDesign":
        return MemoryDesign(self.x, self.response.reweighted(rows), threads, self.rowwise)

    def held_out(self, rows: Array) -> "MemoryDesign":
        index = np.flatnonzero(rows)
        return MemoryDesign(self.x.take_rows(index), self.response.take(index), 1, self.rowwise)

    def transformed(self, transform: Transform) -> "MemoryDesign":
        return MemoryDesign(transform.apply(self.x), self.response, self.threads, self.rowwise)

    def with_response(self, response: Response) -> "MemoryDesign":
        return MemoryDesign(self.x, response, 1, self.rowwise)

    def narrowed(self, columns: Array, rounds: bool = False) -> "MemoryDesign":
        # A sweep finds the columns of dense X where they lie, and all working sets share one float32 copy.
        in_place = (
            rounds and not self.sparse and self._suits_sweeps(self.x, 1) and self.x.rounded(self.threads)
        )
        view = copy(self)
        view.narrow = None if in_place else self.x.narrowed(columns, self.threads)
        return view

    def rounded(self, outputs: int) -> "tuple[MemoryDesign, Array] | None":
        read = self.narrow or self.x
        if not self._suits_sweeps(read, outputs) or (found := read.rounded(self.threads)) is None:
            return None
        view = self._with(found[0], whole=read is self.x)
        view._is_rounded = True
        return view, found[1]

    def with_coarse(self) -> "MemoryDesign | None":
        if not self._has_coarse or self.narrow is None:
            return None
        view = copy(self)
        view.coarse = self.x.coarse(self.threads)
        return view

    def fingerprint(self) -> bytes:
        parts = self.x.user_cells(), self.response.y[0]
        return np.concatenate(
            [values[:: len(values) // 101 + 1] for values in parts], dtype=np.float64
        ).tobytes()

    def find_nonfinite(self) -> Cell | None:
        return self.x.first_nonfinite()
