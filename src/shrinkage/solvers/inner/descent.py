"""Coordinate descent on the columns themselves, for working sets whose Hessian would cost too much."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse

from shrinkage._support.arrays import Array
from shrinkage._support.lazy import lazy
from shrinkage._support.threads import parallel_map
from shrinkage.designs import matrices
from shrinkage.designs.base import Block
from shrinkage.designs.in_memory import MemoryDesign
from shrinkage.designs.matrices.sparse_products import Compressed
from shrinkage.penalties.terms import Terms
from shrinkage.solvers.inner.base import InnerSolver
from shrinkage.solvers.inner.sweeps import LANES, Columns, sweep
from shrinkage.solvers.objective import Objective

_MOST_SWEEPS = 1000


class ColumnDescent(InnerSolver):
    """Works with the columns and the curvature of each row, and never forms their Gram.

    Cox's coupling between rows is left out, which the Newton loop corrects.
    """

    # Whether each lambda's curvature is taken at its own start, for a true Newton step.
    follows = False

    def __init__(self, objective: Objective, coefs: Array, nuisance: float, max_sweeps: int | None) -> None:
        assert isinstance(objective.design, MemoryDesign)
        self.objective, self.point, self.nuisance = objective, coefs[None].copy(), nuisance
        self.block: Block = objective.design.whole()
        self.shift, self.max_sweeps = objective.scaling.shift(4), max_sweeps or _MOST_SWEEPS
        self.own = objective.predictor(self.point, np.zeros(1), self.shift).own_columns(self.block)
        self.x = self.own if matrices.is_sparse(self.own) else scipy.sparse.csc_array(self.own)
        self.centers = objective.centers(self.shift, objective.columns) * objective.inverse
        self.classes = objective.family.coupled and objective.n_outputs > 1

    def _eta(self, coefs: Array) -> Array:
        return self.objective.predictor(coefs, np.zeros(len(coefs)), self.shift).eta(self.block, self.own)

    def _stand_in(self, eta: Array) -> Array:
        objective, response = self.objective, self.block.response
        weights = np.array([objective.family.stand_in(row, response, self.nuisance) for row in eta])
        return np.broadcast_to(weights / objective.moments.weight, eta.shape)

    def _members(self, output: int) -> tuple[Array, Array]:
        """The slopes and the intercept, if any, of one output."""
        own, slopes = self.objective.outputs == output, self.objective.places < self.x.shape[1]
        return np.flatnonzero(own & slopes), np.flatnonzero(own & ~slopes)

    def _columns(self, x: Array, own: Array, outputs: Array, centers: Array, centered: bool) -> Columns:
        places = self.objective.places[own]
        starts, rows, values = Compressed.of(x if self.objective.n_outputs == 1 else x[:, places])
        scales = np.repeat(np.append(self.objective.inverse, 1)[places], np.diff(starts).astype(np.intp))
        return Columns(
            starts,
            rows,
            (values * scales).astype(np.float32),
            outputs.astype(np.uint64),
            own,
            centers,
            centered,
        )

    @lazy
    def _parts(self) -> list[tuple[Columns, Array]]:
        """The independent problems, each with its intercepts: one per response, or one for all classes."""
        objective, parts = self.objective, []
        if self.classes:  # the intercepts are not eliminated, but are columns of ones
            x, own = (
                scipy.sparse.hstack([self.x, np.ones((self.x.shape[0], 1))], "csc"),
                np.arange(len(objective.places)),
            )
            columns = self._columns(x, own, objective.outputs, np.zeros(len(own)), False)
            return [(columns, np.flatnonzero(objective.places == self.x.shape[1]))]
        for slopes, intercept in map(self._members, range(objective.n_outputs)):
            centered = len(intercept) > 0 or not objective.family.has_intercept
            centers = self.centers[objective.places[slopes]]
            parts.append((self._columns(self.x, slopes, 0 * slopes, centers, centered), intercept))
        return parts

    def solve(
        self, terms: Terms, coefs: Array, gradients: Array, lambdas: Array, tolerances: Array, chain: bool
    ) -> None:
        def descend(rows: slice) -> None:
            eta = self._eta(coefs[rows]) if self.follows and not chain else self._shared_eta
            solve = self._solve_classes if self.classes else self._solve_apart
            solve(eta, terms, coefs[rows], gradients[rows], lambdas[rows], tolerances[rows])

        # The smallest lambdas take longest, so they go first.
        blocks = [slice(max(0, stop - LANES), stop) for stop in range(len(lambdas), 0, -LANES)]
        parallel_map(descend, blocks, self.objective.design.threads)

    @lazy
    def _shared_eta(self) -> Array:
        return self._eta(self.point)

    def _solve_apart(self, eta: Array, terms: Terms, coefs: Array, gradients: Array, *goals: Array) -> None:
        weights = self._stand_in(eta)[:, :1]
        for columns, intercept in self._parts:
            pulls = gradients[:, intercept].sum(axis=1)
            shifts, settled = sweep(
                columns, weights, None, terms, coefs, gradients, pulls, goals[0], goals[1], self.max_sweeps
            )
            coefs[:, intercept] += shifts[:, None]
            gradients[:, intercept] = 0
            self.settled &= settled

    def _solve_classes(self, eta: Array, terms: Terms, coefs: Array, gradients: Array, *goals: Array) -> None:
        objective, ((columns, intercepts),) = self.objective, self._parts
        shares = objective.family.mean(eta)
        weights = shares * (self.block.response.weights / objective.moments.weight)
        # Solve in the uncentred columns, which are sparse; the intercepts make up the difference.
        centers = (objective.outputs[intercepts, None] == objective.outputs) * np.append(self.centers, 0)[
            objective.places
        ]
        before, pulls = coefs @ centers.T, np.zeros(len(coefs))
        gradients += gradients[:, intercepts] @ centers
        self.settled &= sweep(
            columns, weights, shares, terms, coefs, gradients, pulls, goals[0], goals[1], self.max_sweeps
        )[1]
        gradients -= gradients[:, intercepts] @ centers
        coefs[:, intercepts] += coefs @ centers.T - before

    @lazy
    def outputs(self) -> list["Output"]:
        """The quadratic of each output alone, for solvers that do their own sweeps."""
        objective, outputs = self.objective, []
        for output, weights in enumerate(self._stand_in(self._shared_eta)[0]):
            slopes, intercept = self._members(output)
            places, total = objective.places[slopes], max(weights.sum(), 1e-300)
            x, scales = self.x if objective.n_outputs == 1 else self.x[:, places], objective.inverse[places]
            means = (
                (x.T @ weights) * scales / total * (len(intercept) > 0 or not objective.family.has_intercept)
            )
            outputs.append(
                Output(
                    x, scales, weights / total, total, means, means - self.centers[places], slopes, intercept
                )
            )
        return outputs

    def multiply(self, vectors: Array) -> Array:
        """The quadratics of the `outputs` times each row of `vectors`."""
        products = np.empty_like(vectors)
        for output in self.outputs:
            own = vectors[:, output.slopes]
            image = matrices.combine_columns(output.x, own * output.scales) - (own @ output.means)[:, None]
            level = (vectors[:, output.intercept].sum(axis=1) + own @ output.tilt)[:, None]
            centered = matrices.combine_rows(output.x, image * output.weights) * output.scales
            products[:, output.slopes] = output.total * (centered + level * output.tilt)
            products[:, output.intercept] = output.total * level
        return products


@dataclass(frozen=True, eq=False)
class Output:
    """With V = x * scales, the Hessian is `total (V' diag(weights) V - means means' + tilt tilt')`.

    The intercept's entry in `tilt` is 1.
    """

    x: Array
    scales: Array
    weights: Array
    total: float
    means: Array
    tilt: Array
    slopes: Array
    intercept: Array
