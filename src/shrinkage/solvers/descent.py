"""Coordinate descent on the columns themselves, for working sets whose Hessian would cost too much."""

import numpy as np
from numpy import uint64

from shrinkage.arrays import Array
from shrinkage.compiling import callee, kernel
from shrinkage.designs import matrices
from shrinkage.designs.in_memory import MemoryDesign
from shrinkage.penalties.terms import Terms
from shrinkage.solvers.inner import InnerSolver
from shrinkage.solvers.objective import Objective
from shrinkage.threads import check_cancelled

_MOST_SWEEPS = 2000
_WORK_PER_CALL = 5e8
# Sweeps between Anderson extrapolations.
_DEPTH = 5


class ColumnDescent(InnerSolver):
    """Works with H = A'A, where A holds the columns times the root of the curvature, and never forms it.

    A family's coupling between rows or outputs is left out, which the Newton loop corrects.
    """

    def __init__(self, objective: Objective, coefs: Array, nuisance: float, max_sweeps: int | None) -> None:
        assert isinstance(objective.design, MemoryDesign)
        block, family = objective.design.whole(), objective.family
        predictor = objective.predictor(coefs[None], np.array([nuisance]), objective.scaling.shift(4))
        x = predictor.own_columns(block)
        curvature = family.curvature(predictor.eta(block, x)[0], block.response, nuisance)
        curvature = np.broadcast_to(curvature / objective.moments.weight, (family.n_outputs, x.shape[0]))
        centers = objective.centers(predictor.shift, objective.columns)
        self.outputs = []
        for output, weights in enumerate(curvature):
            own = objective.outputs == output
            slopes = np.flatnonzero(own & (objective.places < x.shape[1]))
            places = objective.places[slopes]
            columns = x if np.array_equal(places, np.arange(x.shape[1])) else matrices.take_columns(x, places)
            intercept = np.flatnonzero(own & (objective.places == x.shape[1]))
            centered = len(intercept) > 0 or not family.has_intercept
            scales = objective.inverse[places]
            self.outputs.append(
                _Output(columns, weights, centers[places], scales, centered, slopes, intercept)
            )
        self.max_sweeps = max_sweeps or _MOST_SWEEPS

    def solve(
        self, terms: Terms, coefs: Array, gradients: Array, lambdas: Array, tolerances: Array, chain: bool
    ) -> None:
        for output in self.outputs:
            output.solve(terms, coefs, gradients, lambdas, tolerances, chain, self.max_sweeps)


class _Output:
    """One output's quadratic. Centring its columns under the curvature decouples the intercept."""

    def __init__(
        self,
        x: Array,
        weights: Array,
        centers: Array,
        scales: Array,
        centered: bool,
        slopes: Array,
        intercept: Array,
    ) -> None:
        self.slopes, self.intercept = slopes, intercept
        self.total = max(weights.sum(), 1e-300)
        means = matrices.combine_rows(x, weights[None])[0] / self.total if centered else centers
        self.tilt = (means - centers) * scales
        roots = np.sqrt(weights)
        self.rows = len(roots)
        if matrices.is_sparse(x):
            self.starts, self.indices = x.indptr.astype(np.uint64), x.indices.astype(np.uint32)
            self.values = x.data * roots[x.indices] * np.repeat(scales, np.diff(x.indptr))
            # Column j is its stored values less means[j] times the unit vector along `roots`.
            self.means = means * scales * np.sqrt(self.total)
        else:
            vectors = np.subtract(x.T, means[:, None], order="C")
            vectors *= scales[:, None]
            vectors *= roots
            self.starts = np.arange(len(vectors) + 1, dtype=np.uint64) * uint64(self.rows)
            self.indices, self.values = np.empty(0, dtype=np.uint32), vectors.ravel()
            self.means = np.zeros(len(vectors))
        self.diagonal = np.empty(len(slopes))
        _square_norms(self.starts, self.values, self.means, self.diagonal)

    def solve(
        self,
        terms: Terms,
        coefs: Array,
        gradients: Array,
        lambdas: Array,
        tolerances: Array,
        chain: bool,
        sweeps: int,
    ) -> None:
        own, count = self.slopes, len(self.slopes)
        penalty = np.stack([terms.l1[own], terms.l2[own], terms.lower[own], terms.upper[own]])
        # A state is the coefficients, then A times their change, then that vector's part along the mean.
        history = np.zeros((_DEPTH + 3, count + self.rows + 1))
        state, earlier = history[0], np.zeros((2, history.shape[1]))
        active, small = np.empty(count, dtype=np.uint32), np.empty((_DEPTH, _DEPTH + 1))
        per_call = max(2 * _DEPTH + 2, int(_WORK_PER_CALL / (len(self.values) + 1)))
        for index, lambda_ in enumerate(lambdas):
            start, pull = coefs[index, own], gradients[index, self.intercept].sum()
            gradient = gradients[index, own] - self.tilt * pull
            if index == 0 or not chain:
                state[:count], state[count:] = start, 0
            reach = 0.0
            if chain and index > 1 and lambdas[index - 2] > lambdas[index - 1]:
                reach = min(1.5, (lambdas[index - 1] - lambda_) / (lambdas[index - 2] - lambdas[index - 1]))
            earlier[1], earlier[0] = earlier[0], state
            result = np.empty(count)
            for done in range(0, sweeps, per_call):
                check_cancelled()
                if _descend(
                    self.starts, self.indices, self.values, self.means, self.diagonal, penalty, start, gradient,
                    lambda_, tolerances[index], min(per_call, sweeps - done), history, earlier[1],
                    0.0 if done else reach, active, small, result,
                ):  # fmt: skip
                    break
            coefs[index, own], gradients[index, own] = state[:count], result
            coefs[index, self.intercept] -= pull / self.total + self.tilt @ (state[:count] - start)
            gradients[index, self.intercept] = 0


@kernel
def _square_norms(starts: Array, values: Array, means: Array, norms: Array) -> None:
    for j in range(len(norms)):
        total = 0.0
        for i in range(starts[j], starts[j + 1]):
            total += values[i] * values[i]
        norms[j] = max(total - means[j] * means[j], 1e-10 * total + 1e-300)


@callee
def _dot(starts: Array, indices: Array, values: Array, means: Array, j: int, image: Array) -> float:
    total, first = 0.0, starts[j]
    if len(indices):
        for i in range(first, starts[j + 1]):
            total += values[i] * image[indices[i]]
    else:
        for i in range(starts[j + 1] - first):
            total += values[first + i] * image[i]
    return total - means[j] * image[len(image) - 1]


@callee
def _add(
    starts: Array, indices: Array, values: Array, means: Array, j: int, change: float, image: Array
) -> None:
    first = starts[j]
    if len(indices):
        for i in range(first, starts[j + 1]):
            image[indices[i]] += change * values[i]
    else:
        for i in range(starts[j + 1] - first):
            image[i] += change * values[first + i]
    image[len(image) - 1] += change * means[j]


@callee
def _value(state: Array, penalty: Array, start: Array, gradient: Array, lambda_: float) -> float:
    count, total = len(start), 0.0
    for j in range(uint64(count)):
        coef = state[j]
        total += gradient[j] * (coef - start[j])
        total += lambda_ * (penalty[0, j] * (abs(coef) - abs(start[j])) + 0.5 * penalty[1, j] * coef * coef)
    for i in range(uint64(count), uint64(len(state) - 1)):
        total += 0.5 * state[i] * state[i]
    return total - 0.5 * state[len(state) - 1] ** 2


@callee
def _anderson(history: Array, count: int, small: Array) -> None:
    """Put the combination of the last iterates with the least movement in the last row of `history`."""
    depth = len(small)
    for a in range(depth):
        for b in range(a + 1):
            total = 0.0
            for j in range(uint64(count)):
                total += (history[a + 2, j] - history[a + 1, j]) * (history[b + 2, j] - history[b + 1, j])
            small[a, b] = small[b, a] = total
        small[a, a], small[a, depth] = small[a, a] * (1 + 1e-10) + 1e-300, 1.0
    for a in range(depth):
        for b in range(depth):
            if b != a:
                ratio = small[b, a] / small[a, a]
                for c in range(depth + 1):
                    small[b, c] -= ratio * small[a, c]
    total = 0.0
    for a in range(depth):
        total += small[a, depth] / small[a, a]
    trial = history[depth + 2]
    for j in range(uint64(len(trial))):
        trial[j] = 0.0
    for a in range(depth):
        weight = small[a, depth] / small[a, a] / total
        for j in range(uint64(len(trial))):
            trial[j] += weight * history[a + 2, j]


@kernel
def _descend(
    starts: Array, indices: Array, values: Array, means: Array, diagonal: Array, penalty: Array,
    start: Array, gradient: Array, lambda_: float, tolerance: float, sweeps: int,
    history: Array, earlier: Array, reach: float, active: Array, small: Array, result: Array,
) -> bool:  # fmt: skip
    """Sweep until one over all columns finds no violation above `tolerance`; `result` gets the gradients."""
    count, depth = len(start), len(small)
    state, trial = history[0], history[depth + 2]
    image, trial_image = state[count:], trial[count:]
    extrapolated = reach > 0
    if extrapolated:  # along the path
        for j in range(uint64(len(state))):
            trial[j] = state[j] + reach * (state[j] - earlier[j])
    everything, size, stored = True, 0, 0
    for _ in range(sweeps):
        if extrapolated:
            # Keep each coefficient's sign and bounds, and keep the trial only if the objective falls.
            for j in range(count):
                value = min(max(trial[j], penalty[2, j]), penalty[3, j])
                if penalty[0, j] > 0 and value * state[j] <= 0:
                    value = 0.0
                if value != trial[j]:
                    _add(starts, indices, values, means, j, value - trial[j], trial_image)
                    trial[j] = value
            if _value(trial, penalty, start, gradient, lambda_) < _value(
                state, penalty, start, gradient, lambda_
            ):
                for j in range(uint64(len(state))):
                    state[j] = trial[j]
            extrapolated = False
        if stored == 0:
            for j in range(uint64(len(state))):
                history[1, j] = state[j]
        worst, visits = 0.0, count if everything else size
        if everything:
            size = 0
        for visit in range(visits):
            j = visit if everything else np.int64(active[visit])
            slope = gradient[j] + _dot(starts, indices, values, means, j, image)
            curve, target = diagonal[j] + lambda_ * penalty[1, j], diagonal[j] * state[j] - slope
            excess = abs(target) - lambda_ * penalty[0, j]
            value = min(max(np.copysign(max(excess, 0.0), target) / curve, penalty[2, j]), penalty[3, j])
            change = value - state[j]
            result[j] = slope + diagonal[j] * change
            if change != 0:
                _add(starts, indices, values, means, j, change, image)
                state[j] = value
                worst = max(worst, abs(change) * curve)
            if everything and excess > -0.02 * lambda_ * penalty[0, j]:
                active[size] = j
                size += 1
        if worst <= tolerance and everything:
            return True
        everything = worst <= tolerance
        for j in range(uint64(len(state))):
            history[stored + 2, j] = state[j]
        stored = (stored + 1) % depth
        if stored == 0 and not everything:
            _anderson(history, count, small)
            extrapolated = True
    return False
