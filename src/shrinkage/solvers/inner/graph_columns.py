"""GraphNet on the columns themselves, for patches of thousands of cells.

A patch has far more cells than there are rows only where the squared differences matter. They then bound the
condition number, so that some hundreds of gradient steps cost less than a Hessian and its factor.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from shrinkage._support.arrays import Array, plain
from shrinkage._support.compiled.decorators import kernel
from shrinkage._support.compiled.lanes import LANES, load, maximum, minimum, store
from shrinkage._support.compiled.panels import new_panel, to_panel
from shrinkage._support.threads import check_cancelled, parallel_map
from shrinkage.solvers.inner.base import InnerSolver
from shrinkage.solvers.inner.blocks.penalty import group_proximal
from shrinkage.solvers.inner.column_model import ColumnModel

_MOST_STEPS = 3000
# The steps of the power method, which approaches the largest eigenvalue from below, and the allowance for that.
_POWER_STEPS, _POWER_MARGIN = 8, 1.15
# The violation is judged by the length of the last step, which is taken to this share of the tolerance.
_STEP_SHARE = 0.5
# Where the loss couples the rows, its Hessian in up to so many is used whole. Its diagonal is a poor model of a Cox
# fit near saturation.
_MOST_COUPLED = 1000

# Multiplies a panel of linear predictors by the loss's Hessian in them, for each of eight lambdas its own.
Weigh = Callable[[Array], Array]


class GraphColumns(InnerSolver):
    """FISTA for eight lambdas at once, each with the curvature at its own start.

    Coordinate j takes steps of `1 / (h + 2 lambda Q_jj)`, where h is the largest eigenvalue of H.
    """

    needs, chains = frozenset({"graph"}), False

    def __init__(self, model: ColumnModel, most: int | None) -> None:
        self.model, self.objective, self.most = model, model.objective, most or _MOST_STEPS
        objective = model.objective
        self.true_newton = objective.family.rowwise or objective.design.n_rows <= _MOST_COUPLED
        # A panel has a row for each column and for the intercept, and in it eight lambdas for each output.
        self.slots = objective.places * objective.n_outputs + objective.outputs
        self.scales = np.append(objective.inverse, 1.0)[objective.places]
        self.levels = np.append(-objective.centers(model.shift, objective.columns), 1.0)

    def solve(
        self, terms: Any, coefs: Array, gradients: Array, lambdas: Array, tolerances: Array, chain: bool
    ) -> None:
        def descend(rows: slice) -> bool:
            return self._descend(terms, coefs[rows], gradients[rows], lambdas[rows], tolerances[rows])

        blocks = [slice(start, start + LANES) for start in range(0, len(lambdas), LANES)]
        self.settled = all(parallel_map(descend, blocks, self.objective.design.threads))
        self.true_newton &= self.settled

    def _weigher(self, coefs: Array) -> Weigh:
        """The curvature at each row of `coefs`. Spare lanes repeat the last."""
        model, family = self.model, self.objective.family
        eta = model.shared_eta if family.quadratic else model.eta(coefs)
        lanes, rows, response = np.arange(LANES).clip(max=len(eta) - 1), eta.shape[2], model.block.response
        total = self.objective.moments.weight
        if not family.rowwise and rows <= _MOST_COUPLED:
            along = np.eye(rows), np.arange(rows), np.zeros(rows, dtype=np.intp)
            hessians = np.array([family.hessian(own, response, *along) / total for own in eta])[lanes]
            return lambda panel: (hessians @ panel.T.copy()[:, :, None])[:, :, 0].T.copy()
        if family.rowwise and family.coupled:  # each row's classes have the Hessian diag(p) - pp'
            chances = family.mean(eta)[lanes].T.copy()
            return partial(_less_mean, chances * (response.weights / total)[:, None, None], chances, 1)
        weights = model.row_weights(eta)[lanes].T.copy()
        if family.has_intercept:
            return partial(np.multiply, weights.reshape(rows, -1))
        # A constant in the linear predictor changes nothing.
        return partial(_less_mean, weights, weights / (weights.sum(axis=0) + 1e-300), 0)

    def _multiply(self, panel: Array, weigh: Weigh) -> Array:
        """`Z' W Z panel`, where Z has the centred columns and a last one of ones."""
        x = self.model.own
        eta = weigh(x.times(panel[:-1]) + self.levels @ panel)
        image = np.dot(self.levels[:, None], eta.sum(axis=0)[None])
        image[:-1] += x.transposed_times(eta)
        return image

    def _product(self, vectors: Array, weigh: Weigh) -> Array:
        """H times a panel with a row for each coordinate."""
        panel = new_panel(len(self.levels), self.objective.n_outputs * LANES)
        panel.reshape(-1, LANES)[self.slots] = vectors * self.scales[:, None]
        return self._multiply(panel, weigh).reshape(-1, LANES)[self.slots] * self.scales[:, None]

    def _largest_eigenvalue(self, weigh: Weigh) -> float:
        vectors = np.random.default_rng(0).random((len(self.slots), 1)).repeat(LANES, axis=1) - 0.25
        for _ in range(_POWER_STEPS):
            vectors = self._product(vectors / (np.linalg.norm(vectors, axis=0) + 1e-300), weigh)
        return _POWER_MARGIN * float(np.linalg.norm(vectors, axis=0).max()) + 1e-300

    def _descend(self, terms: Any, coefs: Array, gradients: Array, lambdas: Array, tolerances: Array) -> bool:
        """Solve for up to eight lambdas, in place. Returns whether the steps sufficed."""
        count, weigh, graph = len(lambdas), self._weigher(coefs), terms.laplacian
        curvature = self._largest_eigenvalue(weigh) + 2 * lambdas.max() * terms.l2
        limits, shrink = np.stack([terms.l1, terms.lower, terms.upper, 1 / curvature], axis=1), None
        if "elastic_net" not in terms.lasso.offers:  # a column enters for all outputs at once
            limits[:, :3], shrink = (0, -np.inf, np.inf), group_proximal(terms.lasso.as_groups(), curvature)
        laplacian = graph.indptr.astype(np.uint64), graph.indices.astype(np.uint64), plain(graph.data)
        start, slope, here, ahead, new = map(to_panel, (coefs, gradients, coefs, coefs, coefs))
        panel = new_panel(len(self.levels), self.objective.n_outputs * LANES)
        layout, image = (self.slots, self.scales), np.zeros_like(panel)
        strengths, ages, sums = to_panel(lambdas[:, None]), np.zeros(LANES), np.zeros((3, LANES))
        for _ in range(self.most):
            check_cancelled()
            _step(laplacian, limits, layout, strengths, slope, image.reshape(-1, LANES), ahead, new)
            if shrink is not None:
                new[:, :count] = shrink(new[:, :count].T, lambdas).T
            _extrapolate(curvature, layout, ages, sums, start, here, ahead, new, panel.reshape(-1, LANES))
            here, new = new, here
            if settled := not (sums[0, :count] > _STEP_SHARE * tolerances).any():
                break
            image = self._multiply(panel, weigh)
        coefs[:] = here[:, :count].T
        gradients += self._product(here - start, weigh)[:, :count].T
        return settled


def _less_mean(weights: Array, shares: Array, axis: int, panel: Array) -> Array:
    """`weights` (rows, outputs, lanes) times the panel less its mean along an axis."""
    values = panel.reshape(weights.shape)
    return (weights * (values - (shares * values).sum(axis=axis, keepdims=True))).reshape(panel.shape)


@kernel
def _step(
    laplacian: tuple, limits: Array, layout: tuple, strengths: Array, slope: Array, image: Array, ahead: Array,
    new: Array,
) -> None:  # fmt: skip
    """A step down the gradient at `ahead`, with the soft threshold and the bounds. `image` is from `_multiply`."""
    (starts, neighbours, entries), (slots, scales), lambdas = laplacian, layout, load(strengths, 0)
    for i in range(len(slots)):
        pull = lambdas * 0.0
        for entry in range(starts[i], starts[i + 1]):
            pull = pull + load(ahead, neighbours[entry]) * entries[entry]
        gradient = load(slope, i) + load(image, slots[i]) * scales[i] + pull * lambdas
        value, threshold = load(ahead, i) - gradient * limits[i, 3], lambdas * (limits[i, 0] * limits[i, 3])
        value = maximum(value - threshold, 0.0) + minimum(value + threshold, 0.0)
        store(new, i, minimum(maximum(value, limits[i, 1]), limits[i, 2]))


@kernel
def _extrapolate(
    curvature: Array, layout: tuple, ages: Array, sums: Array, start: Array, here: Array, ahead: Array, new: Array,
    panel: Array,
) -> None:  # fmt: skip
    """Put `ahead` beyond `new`, and its distance from `start` in `panel`.

    `sums[0]` becomes the largest gradient that the last step implies. Momentum that points uphill is dropped.
    """
    slots, scales = layout
    largest = downhill = load(sums, 0) * 0.0
    for i in range(len(slots)):
        step = (load(new, i) - load(ahead, i)) * curvature[i]
        largest = maximum(largest, maximum(step, step * -1.0))
        downhill = downhill + step * (load(new, i) - load(here, i))
    store(sums, 0, largest)
    store(sums, 1, downhill)
    for lane in range(LANES):
        ages[lane] = ages[lane] + 1 if sums[1, lane] >= 0 else 0
        sums[2, lane] = ages[lane] / (ages[lane] + 3)
    for i in range(len(slots)):
        value = load(new, i) + (load(new, i) - load(here, i)) * load(sums, 2)
        store(ahead, i, value)
        store(panel, slots[i], (value - load(start, i)) * scales[i])
