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
from shrinkage.designs.base import Block, Design, Sums, add_sums
from shrinkage.designs.imputation import filled, observed_means
from shrinkage.designs.in_memory import MemoryDesign
from shrinkage.designs.matrices import combine_rows, first_nonfinite
from shrinkage.designs.streaming.reading import Reader, Rows
from shrinkage.designs.streaming.selectors import Selector
from shrinkage.designs.streaming.sharing import SharedPasses
from shrinkage.designs.streaming.sources import Merge, Piece, Source, Value, Visit, starts_of
from shrinkage.designs.streaming.survey import Census
from shrinkage.families.base import Response

Scan = Callable[[int, Iterator[Rows], Reader], Value]


@dataclass(frozen=True, eq=False)
class _View:
    """Which rows have weight, which are present at all, and what fills the missing cells."""

    weighted: Selector | None = None
    present: Selector | None = None
    fills: Array | None = None
    # A response that this process holds, in the place of the stored one.
    given: Response | None = None

    def part(self, rows: slice) -> "_View":
        return self if self.given is None else replace(self, given=self.given.take(rows))


@dataclass(frozen=True, eq=False)
class _Job:
    view: _View
    task: Callable[[Block], Sums]
    width: int
    full: bool


class Stream:
    """Surveyed rows, shared by all views of a design. `passes` counts the times that all of X was read."""

    def __init__(self, source: Source, reader: Reader, census: Census) -> None:
        self.source, self.reader, self.census = source, reader, census
        self.n_columns = (
            source.template.shape[1] if reader.schema is None else len(reader.schema.feature_names)
        )
        self.passes = 0
        self.shared = SharedPasses(self._run)
        self._starts = starts_of(census.stored)
        self._head: Block | None = None

    def scan(self, function: Scan[Value], merge: Merge[Value], predictors: bool = False) -> Value:
        """Merge `function(partition, its rows, reader)` over the partitions. X is read only if need be."""
        layout = self.reader.layout
        self.passes += predictors or layout.drops_rows
        return self.source.fold(
            self.source.everywhere(self._visit(function)), merge, layout.columns(predictors)
        )

    def _visit(self, function: Scan[Value]) -> Visit[Value]:
        return partial(_visit, function=function, reader=self.reader, starts=self._starts)

    def _run(self, jobs: list[_Job]) -> list[Sums | None]:
        visits = self.source.everywhere(self._visit(partial(_work, jobs=jobs)))
        if any(job.view.given is not None for job in jobs):
            stops = np.cumsum(self.census.kept)
            for partition, rows in enumerate(map(slice, stops - self.census.kept, stops)):
                own = [replace(job, view=job.view.part(rows)) for job in jobs]
                visits[partition] = self._visit(partial(_work, jobs=own))
        # A gradient has `width` numbers for each column; a Gram matrix has about 16 * `width` columns.
        size = sum(
            8 * max(job.width * self.n_columns, min(16 * job.width, self.n_columns) ** 2) for job in jobs
        )
        self.passes += 1
        return self.source.fold(visits, _add_all, self.reader.layout.columns(predictors=True), size)

    def head(self) -> Block:
        """A few of the first rows."""
        if self._head is None:
            visits = {int(self.census.kept.astype(bool).argmax()): self._visit(_sample)}
            self._head = self.source.fold(visits, operator.add, self.reader.layout.columns(predictors=True))
        return self._head


class StreamedDesign(Design):
    """Rows that do not stay in memory. A view picks rows by a `Selector`, and keeps the whole's `n_rows`."""

    streamed = True

    def __init__(self, stream: Stream, threads: int) -> None:
        self.stream, self.threads, self.view = stream, threads, _View()
        self.n_rows, self.sparse = int(stream.census.kept.sum()), stream.census.sparse
        self.n_columns = stream.n_columns

    def _with(self, **changes: Any) -> Self:
        design = copy(self)
        design.view = replace(self.view, **changes)
        return design

    def reduce(self, task: Callable[[Block], Sums], width: int = 1, full: bool = False) -> Sums:
        return self.stream.shared.submit(_Job(self.view, task, width, full))

    def map_folds(
        self, function: Callable[[Item], Result], folds: Sequence[Item], threads: int
    ) -> list[Result]:
        return self.stream.shared.map(function, folds, self.threads)

    def head(self) -> Block:
        head, fills = self.stream.head(), self.view.fills
        return head if fills is None else Block(filled(head.x, fills), head.response)

    def training(self, rows: Selector, threads: int) -> "StreamedDesign":
        return self._with(weighted=rows)

    def held_out(self, rows: Selector) -> "StreamedDesign":
        return self._with(present=rows)

    def filled_with(self, fills: Array | None) -> Self:
        """A view with `fills[j]` in the missing cells of column j."""
        return self._with(fills=fills)

    def observed_means(self) -> tuple[Array, bool]:
        """From one pass, the weighted mean of each column's observed cells, and whether any is missing."""
        found, gaps = self.filled_with(None).reduce(_observe)
        return found.means, gaps > 0

    def find_nonfinite(self) -> tuple[int, int, float] | None:
        found = self.stream.scan(
            partial(_find_nonfinite, fills=self.view.fills), operator.add, predictors=True
        )
        return min(found, default=None)


def _visit(partition: int, pieces: Iterator[Piece], function: Any, reader: Reader, starts: Array) -> Any:
    return function(partition, reader.layout.rows(pieces, starts[partition]), reader)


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
                totals[position] = add_sums(totals[position], design.reduce(job.task, job.width, job.full))
    return totals


def _in_view(x: Array, response: Response, view: _View, labels: dict[Any, Array]) -> MemoryDesign | None:
    """A piece as a view sees it; None if it has none of the view's rows."""
    design = MemoryDesign(x, view.given or response)
    if view.weighted is not None:
        design = design.training(view.weighted.chosen[labels[view.weighted.rule]], 1)
    if view.present is not None:
        present = view.present.chosen[labels[view.present.rule]]
        if not present.any():
            return None
        design = design.held_out(present)
    return design if view.fills is None else MemoryDesign(filled(design.x, view.fills), design.response)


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
    return Block(reader.matrix(rows)[chosen], reader.response(rows).take(chosen))


def _find_nonfinite(
    partition: int, pieces: Iterator[Rows], reader: Reader, fills: Array | None
) -> list[tuple[int, int, float]]:
    for rows in pieces:
        x = reader.matrix(rows)
        if found := first_nonfinite(x if fills is None else filled(x, fills)):
            return [(rows.place(found[0]), *found[1:])]
    return []


@dataclass(frozen=True)
class _Means:
    """Means that add up as their rows do. A constant column's mean stays exact."""

    means: Array
    weights: Array

    def __add__(self, other: "_Means") -> "_Means":
        weights = self.weights + other.weights
        share = other.weights / np.where(weights > 0, weights, 1.0)
        return _Means(self.means + share * (other.means - self.means), weights)


def _observe(block: Block) -> Sums:
    x, weights = block.x, block.response.weights
    gaps, total = (x != x).astype(np.float64), weights.sum()
    observed = total - combine_rows(gaps, weights[None])[0]
    observed[observed < 1e-12 * total] = 0
    means = observed_means(x, weights) if total else np.zeros(x.shape[1])
    return _Means(means * (observed > 0), observed), float(gaps.sum())
