"""GraphNet on the columns themselves, for patches of thousands of cells.

A patch has far more cells than there are rows only where the squared differences matter. They then bound the
condition number, so that some dozens of products with X cost less than a Hessian and its factor.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from shrinkage._support.arrays import Array, plain
from shrinkage._support.compiled.lanes import LANES
from shrinkage._support.compiled.panels import new_panel
from shrinkage._support.threads import check_cancelled, parallel_map
from shrinkage.solvers.inner import graph_steps
from shrinkage.solvers.inner.base import InnerSolver
from shrinkage.solvers.inner.blocks.penalty import group_proximal
from shrinkage.solvers.inner.column_model import ColumnModel
from shrinkage.solvers.objective import Objective

_MOST_STEPS = 3000
# The steps of the power method, which approaches the largest eigenvalue from below, and the allowance for that.
_POWER_STEPS, _POWER_MARGIN = 8, 1.15
# FISTA judges the violation by the length of the last step, which is taken to this share of the tolerance.
_STEP_SHARE = 0.5
# Up to so many rows, the loss's Hessian in them can be used whole. Its diagonal is a poor model of a Cox fit near
# saturation.
_MOST_COUPLED = 1000
# ADMM's systems in the rows are cheap beside its products while the rows squared are below this many per column.
_SPLIT_ROWS = 45
# Rho as a share of the geometric mean of the two parts' curvatures, which was best from 0.03 to 0.06 on smooth
# fields; and the share of it for a coordinate that has no penalty.
_RHO, _FREE_SHARE = 0.045, 0.01
# ADMM's over-relaxation, its iterations between two looks at the violation, and those before FISTA takes over.
_RELAXATION, _STRIDE, _MOST_SPLIT_STEPS = 1.6, 5, 150

# Multiplies a panel of linear predictors by a matrix, for each of eight lambdas its own.
Weigh = Callable[[Array], Array]


def has_few_rows(objective: Objective) -> bool:
    """Whether ADMM serves this working set. With several outputs its systems cost what it saves."""
    rows = objective.design.n_rows
    return (
        objective.n_outputs == 1 and rows <= _MOST_COUPLED and rows**2 < _SPLIT_ROWS * len(objective.columns)
    )


class GraphColumns(InnerSolver):
    """Solves eight lambdas at once, each with the curvature W at its own start, so that H is `Z' W Z`.

    Z has the standardised columns and a last one of ones. With few rows ADMM inverts H through them, and is
    indifferent to the large eigenvalues of a smooth field. Otherwise FISTA takes steps that those limit.
    """

    needs, chains = frozenset({"graph"}), False

    def __init__(self, model: ColumnModel, most: int | None) -> None:
        self.model, self.objective, self.most = model, model.objective, most or _MOST_STEPS
        objective, rows = model.objective, model.objective.design.n_rows
        self.true_newton = objective.family.rowwise or rows <= _MOST_COUPLED
        self.splits = has_few_rows(objective)
        # X multiplies a panel with a row for each column and for the intercept, and eight lambdas for each output.
        places, outputs = objective.places, objective.outputs
        self.scales = np.append(objective.inverse, 1.0)[places]
        self.levels = np.append(-objective.centers(model.shift, objective.columns), 1.0)
        self.layout = places * objective.n_outputs + outputs, self.scales, self.levels[places], plain(outputs)
        self._row_gram: Array | None = None

    def solve(
        self, terms: Any, coefs: Array, gradients: Array, lambdas: Array, tolerances: Array, chain: bool
    ) -> None:
        def solve_lanes(first: int) -> bool:
            rows = slice(first, first + LANES)
            lanes = np.arange(first, first + LANES).clip(max=len(lambdas) - 1)  # spare ones repeat the last
            start, slopes, count = coefs[lanes].T.copy(), gradients[lanes].T.copy(), len(lambdas[rows])
            eta = self.model.shared_eta if self.objective.family.quadratic else self.model.eta(coefs[rows])
            problem = terms, start, slopes, lambdas[lanes], tolerances[lanes]
            hessians = self._row_hessians(eta) if self.splits else None
            weigh = self._weigher(eta) if hessians is None else partial(_by_lane, hessians)
            settled = (hessians is not None and self._admm(*problem, hessians)) or self._fista(
                *problem, weigh
            )
            coefs[rows], gradients[rows] = start.T[:count], slopes.T[:count]
            return settled

        self.settled = all(
            parallel_map(solve_lanes, range(0, len(lambdas), LANES), self.objective.design.threads)
        )
        self.true_newton &= self.settled

    def _row_hessians(self, eta: Array) -> Array:
        """For one output: W in each lane."""
        family, rows, response = self.objective.family, eta.shape[2], self.model.block.response
        if family.coupled:
            along = np.eye(rows), np.arange(rows), np.zeros(rows, dtype=np.intp)
            hessians = (
                np.array([family.hessian(own, response, *along) for own in eta])
                / self.objective.moments.weight
            )
        else:
            hessians = self.model.row_weights(eta) * np.eye(rows)
        return hessians[np.arange(LANES).clip(max=len(eta) - 1)]

    def _weigher(self, eta: Array) -> Weigh:
        """The product with W at each of `eta`."""
        model, family = self.model, self.objective.family
        lanes, rows = np.arange(LANES).clip(max=len(eta) - 1), eta.shape[2]
        if not family.rowwise and rows <= _MOST_COUPLED:
            return partial(_by_lane, self._row_hessians(eta))
        if family.rowwise and family.coupled:  # each row's classes have the Hessian diag(p) - pp'
            chances, shares = (
                family.mean(eta)[lanes].T.copy(),
                model.block.response.weights / self.objective.moments.weight,
            )
            return partial(_less_mean, chances * shares[:, None, None], chances, 1)
        weights = model.row_weights(eta)[lanes].T.copy()
        if family.has_intercept:
            return partial(np.multiply, weights.reshape(rows, -1))
        # A constant in the linear predictor changes nothing.
        return partial(_less_mean, weights, weights / (weights.sum(axis=0) + 1e-300), 0)

    def _product(self, weigh: Weigh, vectors: Array, origin: Array, base: Array) -> Array:
        """`base + Z' weigh(Z (vectors - origin))`, for panels."""
        x, result = self.model.own, np.empty_like(base)
        panel = new_panel(len(self.levels), self.objective.n_outputs * LANES)
        graph_steps.scatter(self.layout, vectors, origin, panel)
        eta = weigh(x.times(panel[:-1]) + self.levels @ panel)
        graph_steps.gather(self.layout, x.transposed_times(eta), eta.sum(axis=0), base, result)
        return result

    def _admm(
        self, terms: Any, coefs: Array, slopes: Array, lambdas: Array, tolerances: Array, hessians: Array
    ) -> bool:
        """Alternate between the quadratic and the penalty, in place. Returns False if FISTA should go on."""
        shares, rows = np.where(terms.unpenalized, _FREE_SHARE, 1.0)[:, None], hessians.shape[1]
        if self._row_gram is None:
            columns = np.vstack([self.model.own.to_array().T, np.zeros(rows)])[self.objective.places]
            columns = (columns + self.layout[2][:, None]) * (self.scales[:, None] / np.sqrt(shares))
            self._row_gram = columns.T @ columns
        products = hessians @ self._row_gram
        # The Frobenius norm stands for the largest eigenvalue of H. Where Q is as large, ADMM gains nothing.
        largest, bends = (
            np.sqrt(np.abs(np.einsum("lij,lji->l", products, products))),
            lambdas * terms.l2.mean(),
        )
        if not (largest > bends).all():
            return False
        rho = _RHO * np.sqrt(largest * bends) + 1e-6 * largest
        # With the shares in D, Woodbury's identity gives (H + rho D)^-1 H as D^-1 Z' (rho + W Z D^-1 Z')^-1 W Z.
        inverse = partial(_by_lane, np.linalg.solve(products + rho[:, None, None] * np.eye(rows), hessians))
        curvatures, weigh, nothing = shares * rho, partial(_by_lane, hessians), np.zeros_like(coefs)
        step, start, shift = _stepper(terms, lambdas, curvatures), coefs.copy(), slopes / curvatures
        dual, origin, found = -shift, start + shift, slopes
        for done in range(1, min(self.most, _MOST_SPLIT_STEPS) + 1):
            check_cancelled()
            # The quadratic's own iterate is `coefs - gap`.
            gap = dual + shift + self._product(inverse, coefs - dual, origin, nothing) / shares
            here, pull = coefs.copy(), _RELAXATION * gap - dual
            step(curvatures * pull, here, coefs)
            dual = here - coefs - pull
            if done % _STRIDE == 0 or done == self.most:
                found = self._product(weigh, coefs, start, slopes)
                if settled := not (terms.violation(coefs.T, found.T, lambdas) > tolerances).any():
                    break
        slopes[:], self.splits = found, settled
        return settled

    def _fista(
        self, terms: Any, coefs: Array, slopes: Array, lambdas: Array, tolerances: Array, weigh: Weigh
    ) -> bool:
        """Accelerated steps, in place, with H taken as its largest eigenvalue. Returns whether they sufficed."""
        vectors = np.random.default_rng(0).random((len(coefs), 1)).repeat(LANES, axis=1) - 0.25
        nothing = np.zeros_like(coefs)
        for _ in range(_POWER_STEPS):
            vectors = self._product(
                weigh, vectors / (np.linalg.norm(vectors, axis=0) + 1e-300), nothing, nothing
            )
        largest = _POWER_MARGIN * np.linalg.norm(vectors, axis=0) + 1e-300
        step = _stepper(terms, lambdas, np.tile(largest, (len(coefs), 1)))
        here, ahead, new, found = coefs.copy(), coefs.copy(), coefs.copy(), slopes
        ages, spare = np.zeros((2, LANES))
        for _ in range(self.most):
            check_cancelled()
            settled = not (step(found, ahead, new) > _STEP_SHARE * tolerances).any()
            graph_steps.extrapolate(ages, spare, here, ahead, new)
            here, new = new, here
            if settled:
                break
            found = self._product(weigh, ahead, coefs, slopes)
        slopes[:] = self._product(weigh, here, coefs, slopes)
        coefs[:] = here
        return settled


def _stepper(terms: Any, lambdas: Array, curvatures: Array) -> Callable[[Array, Array, Array], Array]:
    """`graph_steps.step` for its slopes, start and result; it returns each lambda's violation."""
    graph, limits, shrink = terms.laplacian, np.stack([terms.l1, terms.lower, terms.upper], axis=1), None
    laplacian = graph.indptr.astype(np.uint64), graph.indices.astype(np.uint64), plain(graph.data)
    separable = "elastic_net" in terms.lasso.offers
    if sweeps := separable and 4 * lambdas.max() * terms.l2.mean() > curvatures.mean():
        # Young's over-relaxation, from the share of the diagonal that is left for the smoothest change.
        diagonal = curvatures + np.outer(terms.l2, lambdas)
        left = np.maximum(curvatures / diagonal, 0.02)
        lengths = 2 / (1 + np.sqrt(left * (2 - left))) / diagonal
    else:  # all coordinates step together, and twice its diagonal lies above Q
        lengths = 1 / (curvatures + 2 * np.outer(terms.l2, lambdas))
    if not separable:  # a column enters for all outputs at once, by a map that has one metric for all lambdas
        lengths[:] = lengths.min(axis=1, keepdims=True)
        limits[:], shrink = (0, -np.inf, np.inf), group_proximal(terms.lasso.as_groups(), 1 / lengths[:, 0])

    def step(slopes: Array, start: Array, new: Array) -> Array:
        worst = np.empty(LANES)
        graph_steps.step(
            laplacian, limits, lambdas, curvatures, lengths, slopes, start, new, bool(sweeps), worst
        )
        if shrink is None:
            return worst
        new[:] = shrink(new.T, lambdas).T
        return (np.abs(new - start) / lengths).max(axis=0)

    return step


def _by_lane(matrices: Array, panel: Array) -> Array:
    """Each lane of a panel of linear predictors times its own matrix."""
    return (matrices @ panel.T.copy()[:, :, None])[:, :, 0].T.copy()


def _less_mean(weights: Array, shares: Array, axis: int, panel: Array) -> Array:
    """`weights` (rows, outputs, lanes) times the panel less its mean along an axis."""
    values = panel.reshape(weights.shape)
    return (weights * (values - (shares * values).sum(axis=axis, keepdims=True))).reshape(panel.shape)
