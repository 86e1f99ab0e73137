"""Coordinate descent on the columns themselves, for working sets whose Hessian would cost too much."""

import numpy as np
import scipy.sparse

from shrinkage._support.arrays import Array
from shrinkage._support.lazy import lazy
from shrinkage._support.threads import parallel_map
from shrinkage.matrices.sparse_kernels import Compressed
from shrinkage.penalties.terms import Terms
from shrinkage.solvers.inner.base import InnerSolver
from shrinkage.solvers.inner.column_model import ColumnModel
from shrinkage.solvers.inner.sweeps import LANES, SparseColumns, sweep

_MOST_SWEEPS = 1000


class ColumnDescent(InnerSolver):
    """Sweeps sixteen lambdas at once, each with the curvature at its own start, and never forms a Gram."""

    needs = frozenset({"elastic_net"})

    def __init__(self, model: ColumnModel, max_sweeps: int | None) -> None:
        objective = model.objective
        self.model, self.objective, self.max_sweeps = model, objective, max_sweeps or _MOST_SWEEPS
        self.true_newton = objective.family.rowwise and not objective.family.quadratic
        self.classes = objective.family.coupled and objective.n_outputs > 1

    def _columns(self, x: Array, own: Array, outputs: Array, centers: Array, centered: bool) -> SparseColumns:
        places = self.objective.places[own]
        starts, rows, values = Compressed.of(x if self.objective.n_outputs == 1 else x[:, places])
        scales = np.repeat(np.append(self.objective.inverse, 1)[places], np.diff(starts).astype(np.intp))
        values = (values * scales).astype(np.float32)
        return SparseColumns(starts, rows, values, outputs.astype(np.uint64), own, centers, centered)

    @lazy
    def _parts(self) -> list[tuple[SparseColumns, Array]]:
        """The independent problems, each with its intercepts: one per response, or one for all classes."""
        objective, parts = self.objective, []
        if self.classes:  # the intercepts are not eliminated, but are columns of ones
            x = scipy.sparse.hstack([self.model.x, np.ones((self.model.x.shape[0], 1))], "csc")
            own = np.arange(len(objective.places))
            columns = self._columns(x, own, objective.outputs, np.zeros(len(own)), False)
            return [(columns, np.flatnonzero(objective.places == self.model.x.shape[1]))]
        for slopes, intercept in map(self.model.members, range(objective.n_outputs)):
            centered = len(intercept) > 0 or not objective.family.has_intercept
            centers = self.model.centers[objective.places[slopes]]
            parts.append((self._columns(self.model.x, slopes, 0 * slopes, centers, centered), intercept))
        return parts

    def solve(
        self, terms: Terms, coefs: Array, gradients: Array, lambdas: Array, tolerances: Array, chain: bool
    ) -> None:
        def descend(rows: slice) -> None:
            shared = chain or self.objective.family.quadratic
            eta = self.model.shared_eta if shared else self.model.eta(coefs[rows])
            solve = self._solve_classes if self.classes else self._solve_apart
            solve(
                eta, terms, coefs[rows], gradients[rows], (lambdas[rows], tolerances[rows], self.max_sweeps)
            )

        # The smallest lambdas take longest, so they go first.
        blocks = [slice(max(0, stop - LANES), stop) for stop in range(len(lambdas), 0, -LANES)]
        parallel_map(descend, blocks, self.objective.design.threads)
        self.true_newton &= self.settled

    def _solve_apart(self, eta: Array, terms: Terms, coefs: Array, gradients: Array, goals: tuple) -> None:
        weights = self.model.row_weights(eta)[:, :1]
        for columns, intercept in self._parts:
            pulls = gradients[:, intercept].sum(axis=1)
            shifts, settled = sweep(columns, weights, None, terms, coefs, gradients, pulls, *goals)
            coefs[:, intercept] += shifts[:, None]
            gradients[:, intercept] = 0
            self.settled &= settled

    def _solve_classes(self, eta: Array, terms: Terms, coefs: Array, gradients: Array, goals: tuple) -> None:
        objective, ((columns, intercepts),) = self.objective, self._parts
        shares = objective.family.mean(eta)
        weights = shares * (self.model.block.response.weights / objective.moments.weight)
        # Solve in the uncentred columns, which are sparse; the intercepts make up the difference.
        own = objective.outputs[intercepts, None] == objective.outputs
        centers = own * np.append(self.model.centers, 0)[objective.places]
        before, pulls = coefs @ centers.T, np.zeros(len(coefs))
        gradients += gradients[:, intercepts] @ centers
        self.settled &= sweep(columns, weights, shares, terms, coefs, gradients, pulls, *goals)[1]
        gradients -= gradients[:, intercepts] @ centers
        coefs[:, intercepts] += coefs @ centers.T - before
