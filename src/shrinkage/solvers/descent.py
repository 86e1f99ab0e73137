"""Coordinate descent on the columns themselves, for working sets whose Hessian would cost too much.

Sixteen lambdas descend together, one in each SIMD lane. The unknown is the *change* in the coefficients, so
float32 is enough: the caller measures the true gradient in float64, and calls again if it wants more digits.
"""

import numpy as np
import scipy.sparse
from numpy import float32, uint64

from shrinkage.arrays import Array
from shrinkage.compiling import kernel
from shrinkage.designs import matrices
from shrinkage.designs.in_memory import MemoryDesign
from shrinkage.designs.sparse_products import Compressed
from shrinkage.lanes import aligned_zeros, any_positive, load, maximum, minimum, store
from shrinkage.penalties.terms import Terms
from shrinkage.solvers.inner import InnerSolver
from shrinkage.solvers.objective import Objective
from shrinkage.threads import check_cancelled, parallel_map

LANES = 16
_MOST_SWEEPS = 1000
_WORK_PER_CALL = 2e8
# The rows of a column's state: its change so far, and H times the changes; the slopes of the objective at no change, taking the
# coefficient as positive and as negative; and the changes that would make it zero or reach each bound.
_CHANGE, _IMAGE, _ABOVE, _BELOW, _ZERO, _LOWER, _UPPER = range(7)
# Mild over-relaxation: more helps random designs, and hurts those with near-duplicate columns.
_RELAXATION = 1.1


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
        x = x if matrices.is_sparse(x) else scipy.sparse.csc_array(x)
        self.outputs = []
        for output, weights in enumerate(curvature):
            own = objective.outputs == output
            slopes = np.flatnonzero(own & (objective.places < x.shape[1]))
            intercept = np.flatnonzero(own & (objective.places == x.shape[1]))
            places = objective.places[slopes]
            columns = x if len(places) == x.shape[1] and family.n_outputs == 1 else x[:, places]
            centered = len(intercept) > 0 or not family.has_intercept
            scales = objective.inverse[places]
            self.outputs.append(
                _Output(columns, weights, centers[places], scales, centered, slopes, intercept)
            )
        self.max_sweeps, self.threads = max_sweeps or _MOST_SWEEPS, objective.design.threads

    def solve(
        self, terms: Terms, coefs: Array, gradients: Array, lambdas: Array, tolerances: Array, chain: bool
    ) -> None:
        def descend(task: tuple[_Output, slice]) -> None:
            output, rows = task
            output.solve(
                terms, coefs[rows], gradients[rows], lambdas[rows], tolerances[rows], self.max_sweeps
            )

        # The smallest lambdas take longest, so they go first.
        blocks = [slice(max(0, stop - LANES), stop) for stop in range(len(lambdas), 0, -LANES)]
        parallel_map(descend, [(output, rows) for rows in blocks for output in self.outputs], self.threads)

    def multiply(self, vectors: Array) -> Array:
        """H times each row of `vectors`."""
        products = np.empty_like(vectors)
        for output in self.outputs:
            output.multiply(vectors, products)
        return products


class _Output:
    """One output's quadratic, divided by the total curvature. Centring under it decouples the intercept."""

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
        self.x, self.scales, self.slopes, self.intercept = x, scales, slopes, intercept
        self.total = max(weights.sum(), 1e-300)
        self.weights = weights / self.total
        self.starts, self.rows, values = Compressed.of(x)
        # Column j of A is its stored values less means[j] times the unit vector of the weights' roots.
        self.values, (self.means, squares) = np.empty(len(values), float32), np.empty((2, len(slopes)))
        _scale(
            self.starts, self.rows, values, np.sqrt(self.weights), scales, self.values, self.means, squares
        )
        self.means *= centered
        self.tilt = self.means - centers * scales
        self.diagonal = np.maximum(squares - self.means**2, 1e-6 * squares + 1e-30)

    def multiply(self, vectors: Array, products: Array) -> None:
        own = vectors[:, self.slopes]
        image = matrices.combine_columns(self.x, own * self.scales) - (own @ self.means)[:, None]
        level = (vectors[:, self.intercept].sum(axis=1) + own @ self.tilt)[:, None]
        centered = matrices.combine_rows(self.x, image * self.weights) * self.scales
        products[:, self.slopes] = self.total * (centered + level * self.tilt)
        products[:, self.intercept] = self.total * level

    def solve(
        self, terms: Terms, coefs: Array, gradients: Array, lambdas: Array, tolerances: Array, sweeps: int
    ) -> None:
        own, count = self.slopes, len(self.slopes)
        depth = _UPPER + 1 if terms.bounded else _ZERO + 1
        penalty = np.stack([terms.l1[own], terms.l2[own], terms.lower[own], terms.upper[own]])
        pulls = gradients[:, self.intercept].sum(axis=1)
        state, image, shared = (aligned_zeros(rows, float32) for rows in (count * depth, self.x.shape[0], 6))
        # In these units every lane's tolerance is 1.
        units, active = tolerances / self.total, np.empty(count, dtype=np.uint32)
        _prepare(coefs, gradients, own, self.tilt, pulls, penalty, lambdas, tolerances, units, state, shared)
        ridge = penalty[1] / self.total
        largest = max(ridge.max(initial=0), 1e-300)
        shared[_STRENGTH, : len(lambdas)] = np.minimum(lambdas * largest, 1e30)
        columns = np.stack([self.means, self.diagonal, ridge / largest], axis=1).astype(float32)
        per_call = max(10, int(_WORK_PER_CALL / (len(self.values) + 1)))
        for done in range(0, sweeps, per_call):
            check_cancelled()
            most = min(per_call, sweeps - done)
            used = _descend(
                self.starts, self.rows, self.values, columns, state, depth, image, shared, active, most
            )
            if used < most:
                break
        shifts = -pulls / self.total
        _finish(coefs, gradients, own, self.tilt, pulls, penalty, tolerances, units, state, shifts)
        coefs[:, self.intercept] += shifts[:, None]
        gradients[:, self.intercept] = 0


# The rows of what all columns share.
_NOTHING, _MEAN, _STRENGTH, _TOLERANCE = range(4)


@kernel
def _scale(
    starts: Array,
    rows: Array,
    values: Array,
    roots: Array,
    scales: Array,
    scaled: Array,
    means: Array,
    squares: Array,
) -> None:
    for j in range(len(scales)):
        mean = square = 0.0
        for i in range(starts[j], starts[j + 1]):
            value = values[i] * scales[j] * roots[rows[i]]
            scaled[i], mean, square = value, mean + value * roots[rows[i]], square + value * value
        means[j], squares[j] = mean, square


@kernel
def _prepare(
    coefs: Array, gradients: Array, own: Array, tilt: Array, pulls: Array, penalty: Array, lambdas: Array,
    tolerances: Array, units: Array, state: Array, shared: Array,
) -> None:  # fmt: skip
    depth = len(state) // max(len(own), 1)
    for start in range(0, len(own), 64):  # in strips, so that each state's cache lines are written once
        for lane in range(uint64(len(lambdas))):
            lambda_, per_slope, per_coef, worst = lambdas[lane], 1 / tolerances[lane], 1 / units[lane], 0.0
            for j in range(uint64(start), uint64(min(start + 64, len(own)))):
                coef, row = coefs[lane, uint64(own[j])], j * uint64(depth)
                slope = (
                    gradients[lane, uint64(own[j])] - tilt[j] * pulls[lane] + lambda_ * penalty[1, j] * coef
                )
                threshold = lambda_ * penalty[0, j]
                above, below = (slope + threshold) * per_slope, (slope - threshold) * per_slope
                state[row + uint64(_ABOVE), lane], state[row + uint64(_BELOW), lane] = above, below
                state[row + uint64(_ZERO), lane] = -coef * per_coef
                if depth > _LOWER:
                    state[row + uint64(_LOWER), lane] = (penalty[2, j] - coef) * per_coef
                    state[row + uint64(_UPPER), lane] = (penalty[3, j] - coef) * per_coef
                up = -(below if coef < 0 else above) if coef < penalty[3, j] else 0.0
                worst = max(worst, up, (above if coef > 0 else below) if coef > penalty[2, j] else 0.0)
            # float32 cannot remove more than five digits of the violation.
            shared[_TOLERANCE, lane] = max(shared[_TOLERANCE, lane], 1.0, 1e-5 * worst)


@kernel
def _descend(
    starts: Array, rows: Array, values: Array, columns: Array, state: Array, depth: int, image: Array,
    shared: Array, active: Array, sweeps: int,
) -> int:  # fmt: skip
    """Sweep until one over all columns finds every violation within tolerance. Returns the sweeps made."""
    nothing, mean = load(shared, _NOTHING), load(shared, _MEAN)
    strength, tolerance = load(shared, _STRENGTH), load(shared, _TOLERANCE)
    everything, size = True, 0
    for sweep in range(sweeps):
        worst, visits = nothing, len(columns) if everything else size
        size = 0 if everything else size
        for visit in range(visits):
            j = uint64(visit) if everything else uint64(active[visit])
            first, stop, row = starts[j], starts[j + uint64(1)], np.int64(j) * depth
            slope = mean * -columns[j, 0]
            for i in range(first, stop):
                slope = slope + load(image, rows[i]) * values[i]
            old, zero, ridge = load(state, row + _CHANGE), load(state, row + _ZERO), strength * columns[j, 2]
            store(state, row + _IMAGE, slope)
            slope, curve = slope + ridge * old, (ridge + columns[j, 1]) * (1 / _RELAXATION)
            # The proximal step is the median of the minima of the two branches and of the kink between them.
            above = old - (slope + load(state, row + _ABOVE)) / curve
            below = old - (slope + load(state, row + _BELOW)) / curve
            new = maximum(above, minimum(below, zero))
            if depth > _LOWER:
                new = minimum(maximum(new, load(state, row + _LOWER)), load(state, row + _UPPER))
            change = new - old
            size_of_change = maximum(change, nothing - change)
            if any_positive(size_of_change):
                for i in range(first, stop):
                    store(image, rows[i], load(image, rows[i]) + change * values[i])
                store(state, row + _CHANGE, new)
                mean, worst = mean + change * columns[j, 0], maximum(worst, size_of_change * curve)
            if everything and any_positive(maximum(above - zero, zero - below) + (below - above) * 0.01):
                active[size] = j
                size += 1
        store(shared, _MEAN, mean)
        settled = not any_positive(worst - tolerance)
        if settled and everything:
            return sweep
        everything = settled or sweep % 8 == 2
    return sweeps


@kernel
def _finish(
    coefs: Array, gradients: Array, own: Array, tilt: Array, pulls: Array, penalty: Array, tolerances: Array,
    units: Array, state: Array, shifts: Array,
) -> None:  # fmt: skip
    """Apply the changes, landing exactly on zeros and bounds."""
    depth = len(state) // max(len(own), 1)
    for start in range(0, len(own), 64):
        for lane in range(uint64(len(units))):
            for j in range(uint64(start), uint64(min(start + 64, len(own)))):
                place, row = uint64(own[j]), j * uint64(depth)
                change, old = state[row + uint64(_CHANGE), lane], coefs[lane, place]
                gradients[lane, place] += (
                    state[row + uint64(_IMAGE), lane] * tolerances[lane] - tilt[j] * pulls[lane]
                )
                if change != 0:
                    new = 0.0 if change == state[row + uint64(_ZERO), lane] else old + change * units[lane]
                    if depth > _LOWER:
                        new = penalty[2, j] if change <= state[row + uint64(_LOWER), lane] else new
                        new = penalty[3, j] if change >= state[row + uint64(_UPPER), lane] else new
                        new = min(max(new, penalty[2, j]), penalty[3, j])
                    coefs[lane, place] = new
                    shifts[lane] -= tilt[j] * (new - old)
