"""Coordinate descent on the columns themselves, for working sets whose Hessian would cost too much."""

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage._support.compiled.lanes import LANES
from shrinkage._support.lazy import lazy
from shrinkage._support.threads import parallel_map
from shrinkage.matrices.sparse_kernels import Compressed
from shrinkage.penalties.terms import Terms
from shrinkage.solvers.inner.base import InnerSolver
from shrinkage.solvers.inner.column_model import ColumnModel
from shrinkage.solvers.inner.sweeps import SparseColumns, sweep

# The sweeps before a leap is tried, its lengths, and the number of such calls after which descent counts as slow.
_MOST_SWEEPS, _LEAPS, _PATIENCE = 100, 1.5 ** np.arange(16), 10
# How far towards y the curvature is taken at most, and the least that is worth computing. On word counts in six
# classes it spared a fifth of the rounds.
_MOST_ANTICIPATED, _LEAST_ANTICIPATED = 0.5, 0.02
# Columns of more entries count as equally long, so that lengths are sorted as short integers.
_LONG = 30_000


class ColumnDescent(InnerSolver):
    """Sweeps eight lambdas at once, each with the curvature at its own start, and never forms a Gram."""

    needs, chains = frozenset({"elastic_net"}), False

    def __init__(self, model: ColumnModel, max_sweeps: int | None) -> None:
        objective, family = model.objective, model.objective.family
        self.model, self.objective, self.max_sweeps = model, objective, max_sweeps or _MOST_SWEEPS
        self.true_newton, self.unsettled = family.rowwise, 0
        self.classes = family.coupled and objective.n_outputs > 1

    @lazy
    def _parts(self) -> list[tuple[SparseColumns, Array]]:
        """The independent problems, each with its intercepts: one per response, or one for all classes."""
        model, objective = self.model, self.objective
        x = Compressed.of(model.x)
        if not self.classes:
            return [
                (
                    self._columns(x, slopes, len(intercept) > 0 or not objective.family.has_intercept),
                    intercept,
                )
                for slopes, intercept in map(model.members, range(objective.n_outputs))
            ]
        # The intercepts are not eliminated, but are a last column of ones. The rows' weights go into the columns.
        roots = np.sqrt(model.block.response.weights / objective.moments.weight)
        x = Compressed(
            np.append(x.starts, x.starts[-1] + np.uint64(len(roots))),
            np.append(x.indices, np.arange(len(roots), dtype=np.uint32)),
            np.append(x.values * roots.take(x.indices), roots),
        )
        intercepts = np.flatnonzero(objective.places == model.x.shape[1])
        return [(self._columns(x, np.arange(len(objective.places)), False), intercepts)]

    def _columns(self, x: Compressed, own: Array, centered: bool) -> SparseColumns:
        # In order of length the processor foresees where each column ends, which spares a tenth of the time.
        lengths = np.diff(x.starts)[self.objective.places[own]].clip(max=_LONG).astype(np.int16)
        own = own[np.argsort(-lengths, kind="stable")]
        places, outputs = self.objective.places[own], self.objective.outputs[own] * self.classes
        starts, rows, values = x.take(places, np.append(self.objective.inverse, 1)[places])
        lists = outputs.astype(np.uint64), own.astype(np.uint64), np.append(self.model.centers, 0)[places]
        return SparseColumns(starts, rows, values.astype(np.float32), *lists, centered)

    def _curvature(self, terms: Terms, coefs: Array, gradients: Array, lambdas: Array) -> Array:
        family, model = self.objective.family, self.model
        eta = model.shared_eta if family.quadratic else model.eta(coefs)
        # A badly fitted row has almost no curvature, so that its rare columns overshoot and the step is rejected.
        # Far from the optimum it is therefore given about that of a mean that has moved part of the way to y.
        distances = terms.violation(coefs, gradients, lambdas) / (np.abs(gradients).max(axis=1) + 1e-300)
        parts = _MOST_ANTICIPATED * np.minimum(distances * (lambdas > 0), 1)[:, None, None] ** 2
        response = model.block.response
        if self.classes:
            mean = family.mean(eta)
            return mean + parts * (response.y - mean)
        weights = model.row_weights(eta)
        if family.counts_events and parts.max() > _LEAST_ANTICIPATED:
            residuals = np.abs(family.mean(eta) - response.y) * response.weights
            return np.maximum(weights, parts / self.objective.moments.weight * residuals)
        return weights

    def solve(
        self, terms: Terms, coefs: Array, gradients: Array, lambdas: Array, tolerances: Array, chain: bool
    ) -> None:
        parts = [(*part, np.stack(terms.arrays[:4]).take(part[0].own, axis=1)) for part in self._parts]

        def descend(rows: slice) -> bool:
            starts, slopes, settled = coefs[rows].copy(), gradients[rows].copy(), True
            curvatures = self._curvature(terms, starts, slopes, lambdas[rows])
            for output, (columns, intercepts, penalty) in enumerate(parts):
                curvature = curvatures if self.classes else curvatures[:, output : output + 1]
                outputs = self.objective.outputs[intercepts] * self.classes
                pulls = np.zeros((len(starts), curvature.shape[1]))
                pulls[:, outputs] = slopes[:, intercepts]
                problem = coefs[rows], gradients[rows], pulls, lambdas[rows], tolerances[rows]
                shifts, done = sweep(columns, curvature, penalty, *problem, self.max_sweeps)
                coefs[rows, intercepts] += shifts[:, outputs]
                gradients[rows, intercepts], settled = 0, settled and done
            if not settled:
                coefs[rows] = self._leap(terms, starts, slopes, coefs[rows], lambdas[rows])
            return settled

        # The smallest lambdas take longest, so they go first.
        blocks = [slice(max(0, stop - LANES), stop) for stop in range(len(lambdas), 0, -LANES)]
        self.unsettled += not all(parallel_map(descend, blocks, self.objective.design.threads))
        self.settled = self.unsettled < _PATIENCE
        self.true_newton &= self.settled

    def _leap(self, terms: Terms, starts: Array, gradients: Array, ends: Array, lambdas: Array) -> Array:
        """About the lowest point of the model on the line from `starts` through `ends`.

        Sweeps creep along a direction of almost no curvature, such as raising all levels of a category alike.
        """
        steps, eta = ends - starts, self.model.eta(starts)
        curves = (self.model.row_weights(eta) * (self.model.eta(ends) - eta) ** 2).sum(axis=(1, 2))
        slopes, values = np.vecdot(gradients, steps), []
        for length in _LEAPS:
            trials = starts + length * steps
            outside = terms.bounded and ((trials < terms.lower) | (trials > terms.upper)).any(axis=1)
            value = length * (slopes + length * curves / 2) + terms.value(trials, lambdas)
            values.append(np.where(outside, np.inf, value))
        lengths = _LEAPS[np.argmin(values, axis=0), None]
        return np.where(lengths > 1, starts + lengths * steps, ends)
