"""Survival models on streamed rows. Risk sets couple all rows, so the response is held here.

A gradient takes two passes: the linear predictors come in, and the residuals go out to be multiplied by X.
"""

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage._support.threads import Item, Result
from shrinkage.designs.base import Block, Pass, Sums, in_lots
from shrinkage.designs.streaming.design import Stream, StreamedDesign
from shrinkage.designs.streaming.reading import Reader, Rows
from shrinkage.designs.streaming.sharing import MOST_AT_ONCE
from shrinkage.errors import InputError
from shrinkage.families.base import Response
from shrinkage.matrices.base import Index, Matrix

# Vectors of length n that a fit holds for its response and risk sets, and for each lambda of a pass.
_VECTORS_PER_FIT, _VECTORS_PER_LAMBDA = 24, 8


def gather_roles(stream: Stream, budget: int) -> dict[str, Array]:
    """The response, weights and folds of all kept rows, if the budget can hold a fit to them."""
    rows = int(stream.census.kept.sum())
    needed = 8 * rows * (_VECTORS_PER_FIT + _VECTORS_PER_LAMBDA)
    if needed > budget:
        raise InputError(
            f"A survival model's risk sets couple all rows, so this process must hold their response. "
            f"{rows:,} rows need {needed / 1e6:,.1f} MB, and `memory` is {budget / 1e6:,.1f} MB: "
            "raise it, or fit a sample of the rows."
        )
    parts = [roles for _, roles in sorted(stream.scan(_roles, operator.add), key=operator.itemgetter(0))]
    return {role: np.concatenate([roles[role] for roles in parts]) for role in parts[0]}


def _roles(partition: int, pieces: Iterator[Rows], reader: Reader) -> list[tuple[int, dict[str, Array]]]:
    return [(rows.start, {role: np.array(values) for role, values in rows.roles.items()}) for rows in pieces]


class SurvivalDesign(StreamedDesign):
    """Streamed X with its whole response. A view's `rows` are a mask, as in memory."""

    holds_response = True

    def __init__(self, stream: Stream, threads: int, response: Response, budget: int) -> None:
        super().__init__(stream, threads)
        self.response, self.view = response, replace(self.view, given=response)
        self.vectors = budget // (8 * self.n_rows)
        # How many fits share the budget just now. All views see this one list.
        self.fits = [1]

    def with_response(self, response: Response) -> "SurvivalDesign":
        design = self._with(given=response)
        design.response = response
        return design

    def training(self, rows: Any, threads: int) -> "SurvivalDesign":
        return self.with_response(self.response.reweighted(rows))

    def held_out(self, rows: Any) -> "SurvivalDesign":
        return self.training(rows, 1)

    def head(self) -> Block:
        x = super().head().x
        return Block(x, self.response.take(slice(x.shape[0])))

    def map_folds(
        self, function: Callable[[Item], Result], folds: Sequence[Item], threads: int
    ) -> list[Result]:
        together = min(len(folds), MOST_AT_ONCE)
        if self.vectors < together * (_VECTORS_PER_FIT + _VECTORS_PER_LAMBDA):
            return list(map(function, folds))
        self.fits[0] = together
        try:
            return super().map_folds(function, folds, threads)
        finally:
            self.fits[0] = 1

    def whole(self) -> Block:
        most = (self.vectors // self.fits[0] - _VECTORS_PER_FIT) // _VECTORS_PER_LAMBDA
        return Block(_StreamedMatrix(self, np.arange(self.n_columns), None, most), self.response)

    def reduce(self, task: Pass) -> Sums:
        if not task.uses_loss:
            return super().reduce(task)
        block = self.whole()
        return in_lots(task, block, -(-task.n_lambdas // (block.x.most_vectors or 1)), threads=1)

    def exchange(self, task: Pass, vectors: Array) -> Any:
        """One pass in which each block finds its part of `vectors` in the place of y."""
        carrier = Response(vectors, np.ones(self.n_rows, dtype=bool), weighted=False)
        return self.with_response(carrier).reduce(task)[0]


class _StreamedMatrix(Matrix):
    """The shifted columns of all streamed rows, as one matrix whose every product is a pass."""

    most_vectors: int
    takes_panels = False

    def __init__(
        self, design: SurvivalDesign, columns: Array, shift: Array | None, most_vectors: int
    ) -> None:
        self.design, self.columns, self.shift, self.most_vectors = design, columns, shift, most_vectors
        self.shape = design.n_rows, len(columns)

    def take_columns(self, columns: Index) -> "_StreamedMatrix":
        assert self.shift is None
        return _StreamedMatrix(self.design, self.columns[columns], None, self.most_vectors)

    def shifted(self, shift: Array | None) -> "_StreamedMatrix":
        return _StreamedMatrix(self.design, self.columns, shift, self.most_vectors)

    def forward(self, coefs: Array) -> Array:
        result, positions = np.empty((len(coefs), self.shape[0])), np.arange(self.shape[0])[None]
        product = _Product(self.columns, self.shift, len(coefs), coefs)
        for start, part in self.design.exchange(product, positions):
            result[:, start : start + part.shape[1]] = part
        return result

    def backward(self, vectors: Array) -> Array:
        return self.design.exchange(_Product(self.columns, self.shift, len(vectors)), vectors)


@dataclass(frozen=True, eq=False)
class _Product(Pass):
    """With `coefs`, a block's forward product and its first row, which comes as y. Otherwise its backward one."""

    columns: Array
    shift: Array | None
    width: int = 1
    coefs: Array | None = None

    uses_loss = False

    @np.errstate(all="ignore")
    def __call__(self, block: Block) -> Sums:
        everything = np.array_equal(self.columns, np.arange(block.x.shape[1]))
        x = (block.x if everything else block.x.take_columns(self.columns)).shifted(self.shift)
        y = block.response.y
        return (x.backward(y) if self.coefs is None else [(int(y[0, 0]), x.forward(self.coefs))],)
