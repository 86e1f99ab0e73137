"""Cox models on streamed rows. Risk sets couple all rows, so the response is held here.

A gradient takes two passes: the linear predictors come in, and the residuals go out to be multiplied by X.
"""

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage._support.threads import Item, Result
from shrinkage.designs import matrices, passes
from shrinkage.designs.base import Block, Sums
from shrinkage.designs.passes import Predictor
from shrinkage.designs.streaming.design import Stream, StreamedDesign
from shrinkage.designs.streaming.reading import Reader, Rows
from shrinkage.designs.streaming.sharing import MOST_AT_ONCE
from shrinkage.errors import InputError
from shrinkage.families import Cox
from shrinkage.families.base import Response

# Vectors of length n that a fit holds for its response and risk sets, and for each lambda of a pass.
_VECTORS_PER_FIT, _VECTORS_PER_LAMBDA = 24, 8


def gather_roles(stream: Stream, budget: int) -> dict[str, Array]:
    """The response, weights and folds of all kept rows, if the budget can hold a fit to them."""
    rows = int(stream.census.kept.sum())
    needed = 8 * rows * (_VECTORS_PER_FIT + _VECTORS_PER_LAMBDA)
    if needed > budget:
        raise InputError(
            f"A Cox model's risk sets couple all rows, so this process must hold their response. "
            f"{rows:,} rows need {needed / 1e6:,.1f} MB, and `memory` is {budget / 1e6:,.1f} MB: "
            "raise it, or fit a sample of the rows."
        )
    parts = [roles for _, roles in sorted(stream.scan(_roles, operator.add), key=operator.itemgetter(0))]
    return {role: np.concatenate([roles[role] for roles in parts]) for role in parts[0]}


def _roles(partition: int, pieces: Iterator[Rows], reader: Reader) -> list[tuple[int, dict[str, Array]]]:
    return [(rows.start, {role: np.array(values) for role, values in rows.roles.items()}) for rows in pieces]


class SurvivalDesign(StreamedDesign):
    """Streamed X with its whole response. A view's `rows` are a mask, as in memory."""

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

    def _lots(self, count: int) -> list[slice]:
        """Divide `count` vectors of length n into lots that the budget affords."""
        step = (self.vectors // self.fits[0] - _VECTORS_PER_FIT) // _VECTORS_PER_LAMBDA
        return [slice(start, start + step) for start in range(0, count, step)]

    def reduce(self, task: Callable[[Block], Sums], width: int = 1, full: bool = False) -> Sums:
        function, options = getattr(task, "func", task), dict(getattr(task, "keywords", {}))
        if function is passes.saturated_loss:
            return task(Block(None, self.response))
        if function is passes.coupled_hessian:
            return (self._hessian(**options),)
        if "predictor" not in options:  # a sum over rows, such as the moments
            return super().reduce(task, width, full)
        predictor = options.pop("predictor")
        one = self._gradient if function is passes.gradient_sums else partial(self._score, function)
        parts = [one(predictor.rows(lot), **options) for lot in self._lots(len(predictor.slopes))]
        return tuple(np.concatenate(own) if np.ndim(own[0]) else own[0] for own in zip(*parts, strict=True))

    def _exchange(self, task: Callable[[Block], Sums], vectors: Array, width: int) -> Any:
        """One pass in which each block finds its part of `vectors` in the place of y."""
        cargo = Response(vectors, np.ones(self.n_rows, dtype=bool), weighted=False)
        return StreamedDesign.reduce(self.with_response(cargo), task, width, full=True)[0]

    def _combine(self, predictor: Predictor) -> Array:
        """The linear predictors without the offset."""
        eta = np.empty((len(predictor.slopes), 1, self.n_rows))
        task = partial(_placed_eta, predictor=predictor)
        for start, part in self._exchange(task, np.arange(self.n_rows)[None], len(eta)):
            eta[:, :, start : start + part.shape[2]] = part
        return eta

    def _multiply(self, predictor: Predictor, vectors: Array) -> Array:
        """The products of `vectors` with the predictor's columns."""
        return self._exchange(partial(_products, predictor=predictor), vectors, len(vectors))

    def eta(self, predictor: Predictor) -> Array:
        eta = self._combine(predictor)
        if self.response.offset is not None:
            eta += self.response.offset
        return eta

    def _gradient(self, predictor: Predictor, family: Cox, full: bool) -> Sums:
        """As `passes.gradient_sums`."""
        with np.errstate(all="ignore"):
            loss, residual, _ = family.evaluate(self.eta(predictor), self.response, predictor.nuisance)
            products = self._multiply(replace(predictor, columns=None) if full else predictor, residual[:, 0])
            return loss, residual[:, 0].sum(axis=1), products, None

    def _score(self, function: Callable[..., Sums], predictor: Predictor, **options: Any) -> Sums:
        """A task that needs X only for its linear predictors: these become the columns of a block."""
        count = len(predictor.slopes)
        identity = Predictor(None, np.eye(count)[:, None], np.zeros((count, 1)), predictor.nuisance)
        return function(Block(self._combine(predictor)[:, 0].T, self.response), predictor=identity, **options)

    def _hessian(
        self, family: Cox, predictor: Predictor, center: Array, scale: Array, layout: Any, dtype: Any
    ) -> Array:
        """As `passes.coupled_hessian`, a few columns z at a time, each lot in two passes.

        With risks r, the Hessian in eta takes z to r * sum over events of (z - its risk-set mean) / sum r.
        """
        sets, weights = family.risk_sets(self.response), self.response.weights
        eta = self.eta(predictor)[0, 0]
        risks = np.exp(np.clip(eta - eta[weights > 0].max(), -600, 0)) * weights
        totals = np.maximum(sets.over_rows(np.ones((self.n_rows, 1)), risks), 1e-290)
        hazards = sets.weight[:, None] / totals
        cumulative, count = sets.over_events(hazards), len(center)
        hessian = np.zeros((count + 1, count + 1))
        for lot in self._lots(count):
            slopes = np.diag(scale)[lot, None]
            z = self._combine(replace(predictor, slopes=slopes, intercepts=-slopes @ center))[:, 0].T
            images = z * cumulative - sets.over_events(hazards * (sets.over_rows(z, risks) / totals))
            # The images sum to zero, so that centring X would change nothing.
            hessian[:count, :count][lot] = self._multiply(predictor, images.T * risks) * scale
        return ((hessian + hessian.T) / 2)[np.ix_(layout[0], layout[0])]


def _placed_eta(block: Block, predictor: Predictor) -> Sums:
    return ([(int(block.response.y[0, 0]), predictor.eta(block))],)


def _products(block: Block, predictor: Predictor) -> Sums:
    with np.errstate(all="ignore"):
        return (matrices.combine_rows(predictor.own_columns(block), block.response.y),)
