"""The design of streamed rows: each piece is decoded once per pass, and serves every fold."""

import operator
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage._support.threads import Item, Result
from shrinkage.designs.base import Block, Design, Pass, Sums, add_sums
from shrinkage.designs.in_memory import MemoryDesign
from shrinkage.designs.streaming.reading import Census, Reader, Rows
from shrinkage.designs.streaming.selectors import Selector
from shrinkage.designs.streaming.sharing import SharedPasses
from shrinkage.designs.streaming.sources import Merge, Piece, Source, Value, Visit, starts_of
from shrinkage.designs.transforms import Transform
from shrinkage.families.base import Response
from shrinkage.matrices.base import Cell, Matrix

Scan = Callable[[int, Iterator[Rows], Reader], Value]


@dataclass(frozen=True, eq=False)
class _View:
    """Which rows have weight, which are present at all, and how X is transformed."""

    weighted: Selector | None = None
    present: Selector | None = None
    transform: Transform | None = None
    # A response that this process holds, in the place of the stored one.
    given: Response | None = None

    def transformed(self, x: Matrix) -> Matrix:
        return x if self.transform is None else self.transform.apply(x)

    def width(self, columns: int) -> int:
        return columns if self.transform is None else self.transform.width(columns)

    def part(self, rows: slice) -> "_View":
        return self if self.given is None else replace(self, given=self.given.take(rows))


@dataclass(frozen=True, eq=False)
class _Job:
    view: _View
    task: Pass


class Stream:
    """Surveyed rows, shared by all views of a design. `passes` counts the times that all of X was read."""

    def __init__(self, source: Source, reader: Reader, census: Census) -> None:
        self.source, self.reader, self.census = source, reader, census
        self.passes = 0
        self.shared = SharedPasses(self._run)
        self._starts = starts_of(census.stored)
        self._head: Block | None = None

    def scan(self, function: Scan[Value], merge: Merge[Value], predictors: bool = False) -> Value:
        """Merge `function(partition, its rows, reader)` over the partitions. X is read only if need be."""
        columns = self.reader.columns(predictors)
        self.passes += columns == self.reader.columns(predictors=True)
        return self.source.fold(self.source.everywhere(self._visit(function)), merge, columns)

    def _visit(self, function: Scan[Value]) -> Visit[Value]:
        return partial(_visit, function=function, reader=self.reader, starts=self._starts)

    def _run(self, jobs: list[_Job]) -> list[Sums | None]:
        visits = self.source.everywhere(self._visit(partial(_work, jobs=jobs)))
        if any(job.view.given is not None for job in jobs):
            stops = np.cumsum(self.census.kept)
            for partition, rows in enumerate(map(slice, stops - self.census.kept, stops)):
                own = [replace(job, view=job.view.part(rows)) for job in jobs]
                visits[partition] = self._visit(partial(_work, jobs=own))
        size = 8 * sum(job.task.size(job.view.width(self.reader.n_columns)) for job in jobs)
        self.passes += 1
        return self.source.fold(visits, _add_all, self.reader.columns(predictors=True), size)

    def head(self) -> Block:
        """A few of the first rows."""
        if self._head is None:
            visits = {int(self.census.kept.astype(bool).argmax()): self._visit(_sample)}
            self._head = self.source.fold(visits, operator.add, self.reader.columns(predictors=True))
        return self._head


class StreamedDesign(Design):
    """Rows that do not stay in memory. A view picks rows by a `Selector`, and keeps the whole's `n_rows`."""

    streamed = True
    holds_response = False

    def __init__(self, stream: Stream, threads: int) -> None:
        self.stream, self.threads, self.view = stream, threads, _View()
        self.n_rows, self.sparse = int(stream.census.kept.sum()), stream.census.sparse
        self.n_columns = stream.reader.n_columns

    def _with(self, **changes: Any) -> Self:
        design = copy(self)
        design.view = replace(self.view, **changes)
        return design

    def reduce(self, task: Pass) -> Sums:
        return self.stream.shared.submit(_Job(self.view, task))

    def map_folds(
        self, function: Callable[[Item], Result], folds: Sequence[Item], threads: int
    ) -> list[Result]:
        return self.stream.shared.map(function, folds, self.threads)

    def head(self) -> Block:
        head = self.stream.head()
        return Block(self.view.transformed(head.x), head.response)

    def training(self, rows: Selector, threads: int) -> "StreamedDesign":
        return self._with(weighted=rows)

    def held_out(self, rows: Selector) -> "StreamedDesign":
        return self._with(present=rows)

    def transformed(self, transform: Transform) -> Self:
        design = self._with(transform=transform)
        design.n_columns = transform.width(self.n_columns)
        return design

    def find_nonfinite(self) -> Cell | None:
        search = partial(_find_nonfinite, view=_View(transform=self.view.transform))
        return min(self.stream.scan(search, operator.add, predictors=True), default=None)


def _visit(partition: int, pieces: Iterator[Piece], function: Any, reader: Reader, starts: Array) -> Any:
    return function(partition, reader.rows(pieces, starts[partition]), reader)


def _work(partition: int, pieces: Iterator[Rows], reader: Reader, jobs: list[_Job]) -> list[Sums | None]:
    rules = {own.rule for job in jobs for own in (job.view.weighted, job.view.present) if own is not None}
    labellers = {rule: rule.labeller(partition) for rule in rules}
    totals: list[Sums | None] = [None] * len(jobs)
    done = 0
    for rows in pieces:
        x, response, span = reader.matrix(rows), reader.response(rows), slice(done, done + rows.n_rows)
        done = span.stop
        labels = {rule: label(rows, response) for rule, label in labellers.items()}
        for position, job in enumerate(jobs):
            design = _in_view(x, response, job.view.part(span), labels)
            if design is not None:
                totals[position] = add_sums(totals[position], design.reduce(job.task))
    return totals


def _in_view(x: Matrix, response: Response, view: _View, labels: dict[Any, Array]) -> MemoryDesign | None:
    """A piece as a view sees it; None if it has none of the view's rows."""
    design = MemoryDesign(x, view.given or response)
    if view.weighted is not None:
        design = design.training(view.weighted.chosen[labels[view.weighted.rule]], 1)
    if view.present is not None:
        present = view.present.chosen[labels[view.present.rule]]
        if not present.any():
            return None
        design = design.held_out(present)
    return design if view.transform is None else design.transformed(view.transform)


def _add_all(first: list[Sums | None], second: list[Sums | None]) -> list[Sums | None]:
    """Add the sums of each job. Unlike `add_sums` it changes neither side, which a cluster may need again."""
    return [
        left or right
        if left is None or right is None
        else tuple(None if one is None else one + other for one, other in zip(left, right, strict=True))
        for left, right in zip(first, second, strict=True)
    ]


def _sample(partition: int, pieces: Iterator[Rows], reader: Reader) -> Block:
    rows = next(pieces)
    chosen = np.arange(0, rows.n_rows, max(1, rows.n_rows // 16))
    return Block(reader.matrix(rows).take_rows(chosen), reader.response(rows).take(chosen))


def _find_nonfinite(partition: int, pieces: Iterator[Rows], reader: Reader, view: _View) -> list[Cell]:
    for rows in pieces:
        if found := view.transformed(reader.matrix(rows)).first_nonfinite():
            return [(rows.place(found[0]), *found[1:])]
    return []
