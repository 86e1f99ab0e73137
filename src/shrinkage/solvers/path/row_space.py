"""Wide ridge in the row space: n orthogonal combinations stand in for the p penalised columns."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import scipy.linalg

from shrinkage._support.arrays import Array
from shrinkage._support.threads import parallel_map
from shrinkage.designs.in_memory import MemoryDesign
from shrinkage.designs.moments import measure
from shrinkage.matrices import Dense, Matrix
from shrinkage.penalties.terms import Terms
from shrinkage.solvers.inner.ridge import UNEVEN
from shrinkage.solvers.objective import Objective
from shrinkage.solvers.scaling import Scaling
from shrinkage.solvers.solution import Solution

_MOST_ROWS = 6000
_CHUNK_CELLS = 1 << 20


class _Reduced(Objective):
    """The loss in the row space, which cannot be reduced again."""


def suits_row_space(objective: Objective, terms: Terms) -> bool:
    """Whether this is a ridge problem in memory with fewer rows than penalised columns."""
    design = objective.design
    if not (terms.is_ridge and design.in_memory) or isinstance(objective, _Reduced):
        return False
    penalized = np.count_nonzero(terms.movable & ~terms.unpenalized) // objective.n_outputs
    return objective.moments.count < min(int(penalized), _MOST_ROWS)


class RowSpace:
    """With Z the penalised columns divided by sqrt(l2) and ZZ' = L L', ridge on L has the same fit.

    Unpenalised columns stay `apart`, and so do any that are large enough to drown the others in ZZ'.
    """

    def __init__(self, objective: Objective, terms: Terms) -> None:
        design, scaling, outputs = (
            objective.design.loaded("Wide ridge"),
            objective.scaling,
            objective.n_outputs,
        )
        self.design, self.outputs = design, outputs
        self.rows = np.flatnonzero(design.response.weights)
        l2 = (terms.l2 * terms.movable)[:-outputs:outputs]
        levels = (objective.moments.means[: len(l2)] - scaling.centers) * scaling.inverse
        squares = np.divide(1 + levels**2, l2, out=np.zeros_like(l2), where=l2 > 0)
        large = squares > UNEVEN * np.partition(squares, -len(self.rows))[-len(self.rows)]
        self.apart = np.flatnonzero(terms.unpenalized[:-outputs:outputs] | large)
        self.roots = np.divide(1, np.sqrt(l2), out=np.zeros_like(l2), where=(l2 > 0) & ~large)
        self.scales, self.shift = self.roots * scaling.inverse, scaling.shift(4)
        self.centers = objective.centers(self.shift, slice(None))
        cells = 1 if design.sparse else design.n_rows * design.n_columns
        count = -(-cells // _CHUNK_CELLS)
        if count > 1 or design.sparse:  # the same number for each thread
            count = -(-count // design.threads) * design.threads
        width = -(-design.n_columns // count)
        self.chunks = [slice(start, start + width) for start in range(0, design.n_columns, width)]
        shares = [self.chunks[thread :: design.threads] for thread in range(design.threads)]
        products: Any = sum(
            parallel_map(self._row_products, [share for share in shares if share], design.threads)
        )
        products = products.take(self.rows, axis=0).take(self.rows, axis=1)
        cutoff = 1e-14 * np.sqrt(len(products)) * products.diagonal().max()
        factor, order, rank, _ = scipy.linalg.lapack.dpstrf(
            products.T, tol=cutoff, lower=True, overwrite_a=True
        )
        factor, self.pivots = np.tril(factor[:, :rank]), self.rows[order[:rank] - 1]
        self.triangle, lengths = factor[:rank], np.linalg.norm(factor, axis=0)
        factor = factor[order.argsort()]

        apart = design.x.take_columns(self.apart).to_array()[self.rows]
        x = np.hstack([factor, (apart - scaling.centers[self.apart]) * scaling.inverse[self.apart]])
        reduced = MemoryDesign(Dense(x), design.response.take(self.rows), design.threads, design.rowwise)
        moments = measure(reduced, objective.family, products=False)
        # The components are scaled to unit size, which keeps their Hessian well conditioned.
        self.sizes = np.concatenate([lengths / np.sqrt(len(x)), np.ones(len(self.apart))])
        zeros = np.zeros(len(self.sizes))
        own = Scaling(zeros, self.sizes, 1 / self.sizes, 0.0)
        self.objective = _Reduced(reduced, objective.family, moments, own, objective.intercept)
        l2 = np.repeat(np.concatenate([self.sizes[: len(lengths)] ** -2, l2[self.apart], [0.0]]), outputs)
        upper = np.concatenate([np.full(len(self.sizes) * outputs, np.inf), terms.upper[-outputs:]])
        self.terms = Terms(np.zeros_like(l2), l2, -upper, upper, l2)

    def _columns(self, chunk: slice) -> Matrix:
        return self.design.x.take_columns(chunk).shifted(None if self.shift is None else self.shift[chunk])

    def _row_products(self, chunks: list[slice]) -> Array:
        products = np.zeros((self.design.n_rows, self.design.n_rows))
        along, constant = np.zeros(self.design.n_rows), 0.0
        for chunk in chunks:
            x, scales = self._columns(chunk), self.scales[chunk]
            centers = self.centers[chunk] * scales
            products += x.row_gram(scales)
            along += x.forward((centers * scales)[None])[0]
            constant += centers @ centers
        return products - along - along[:, None] + constant

    def _slopes(self, chunk: slice, duals: Array, slopes: Array) -> None:
        products = self._columns(chunk).backward(duals)
        products -= duals.sum(axis=1)[:, None] * self.centers[chunk]
        products *= self.scales[chunk] * self.roots[chunk]
        slopes[:, :-1][:, chunk] = products.reshape(len(slopes), self.outputs, -1).transpose(0, 2, 1)

    def expand(self, solution: Solution) -> Solution:
        """A solution of the reduced problem in the original coordinates."""
        count, components = len(solution.lambdas), len(self.triangle)
        coefs = solution.on(np.arange(self.objective.size)).reshape(count, -1, self.outputs)
        duals = np.zeros((count * self.outputs, self.design.n_rows))
        scores = (
            coefs[:, :components].transpose(0, 2, 1).reshape(len(duals), components) / self.sizes[:components]
        )
        duals[:, self.pivots] = scipy.linalg.solve_triangular(
            self.triangle, scores.T, trans="T", lower=True
        ).T
        slopes = np.empty((count, self.design.n_columns + 1, self.outputs))
        parallel_map(partial(self._slopes, duals=duals, slopes=slopes), self.chunks, self.design.threads)
        slopes[:, np.append(self.apart, -1)] = coefs[:, components:]
        return replace(solution, coordinates=np.arange(slopes[0].size), coefs=slopes.reshape(count, -1))
