"""Sweeps of coordinate descent over sparse columns, for sixteen lambdas at once: one in each SIMD lane.

Each lane has its own curvature. The unknown is the *change* in the coefficients, so float32 is enough: the
caller measures the true gradient in float64, and calls again if it wants more digits.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import float32, uint64

from shrinkage._support.arrays import Array, plain
from shrinkage._support.compiled.decorators import kernel
from shrinkage._support.compiled.lanes import aligned_zeros, any_positive, load, maximum, minimum, store
from shrinkage._support.threads import check_cancelled
from shrinkage.penalties.terms import Terms

LANES = 16
_WORK_PER_CALL = 2e8
# Mild over-relaxation: more helps random designs, and hurts those with near-duplicate columns.
_RELAXATION = 1.1
# The rows of a column's state: its change so far, and H times the changes; its mean and diagonal under the
# curvature; the objective's slopes at no change, with the coefficient taken as positive and as negative; and the
# changes that would make it zero or reach each bound.
_CHANGE, _IMAGE, _MEAN, _DIAGONAL, _ABOVE, _BELOW, _ZERO, _LOWER, _UPPER = range(9)
# The rows of what all columns share. `_LEVEL` is the mean of the change in the linear predictor.
_NOTHING, _LEVEL, _STRENGTH, _TOLERANCE = range(4)


class SparseColumns(NamedTuple):
    """Scaled CSC columns, one for each of the coordinates `own`; the solver's are these less `centers`."""

    starts: Array
    rows: Array
    values: Array
    outputs: Array
    own: Array
    centers: Array
    # Whether to centre them under the curvature, which eliminates the intercept.
    centered: bool


def sweep(
    columns: SparseColumns, weights: Array, shares: Array | None, terms: Terms,
    coefs: Array, gradients: Array, pulls: Array, lambdas: Array, tolerances: Array, sweeps: int,
) -> tuple[Array, bool]:  # fmt: skip
    """Solve in place, as an `InnerSolver` does. Returns the eliminated intercept's changes, and whether it settled.

    A row's curvature is `diag(weights) - weights shares'`, from arrays (lambdas or 1, outputs, rows);
    `shares` is None for one output. `pulls` is the gradient of the eliminated intercept.
    """
    own, depth = columns.own, _UPPER + 1 if terms.bounded else _ZERO + 1
    count, rows, totals = len(lambdas), weights[0].size, np.maximum(weights.sum(axis=(1, 2)), 1e-300)
    curvature, state, shared = (aligned_zeros(size, float32) for size in (rows, len(own) * depth, 4))
    curvature[:, :count] = (weights.reshape(len(weights), rows) / totals[:, None]).T
    # `image` is the curvature's diagonal times the change in the predictors; `mixed` is their mean under `shares`.
    image, mixing, mixed = (
        aligned_zeros(size, float32) for size in (rows, *[0 if shares is None else rows] * 2)
    )
    if shares is not None:
        mixing[:, :count] = shares.reshape(len(shares), rows).T
    matrix: Any = columns.starts, columns.rows, columns.values, columns.outputs * uint64(weights.shape[2])
    _measure(*matrix, curvature, mixing, columns.centered, state, depth, shared)

    # In these units every lane's tolerance is 1.
    units = tolerances / totals
    penalty = np.stack([terms.l1[own], terms.l2[own], terms.lower[own], terms.upper[own]])
    problem = coefs, gradients, own, columns.centers, plain(pulls), penalty, tolerances, units, state
    _prepare(*problem, lambdas, shared)
    largest = max(penalty[1].max(initial=0), 1e-300)
    shared[_STRENGTH, :count] = np.minimum(lambdas * largest / totals, 1e30)
    ridge, active = (penalty[1] / largest).astype(float32), np.empty(len(own), dtype=np.uint32)
    per_call, settled = max(10, int(_WORK_PER_CALL / (len(columns.values) + 1))), False
    while sweeps > 0 and not settled:
        check_cancelled()
        lanes = curvature, mixing, image, mixed, state, shared
        settled = _descend(*matrix, ridge, *lanes, depth, active, min(per_call, sweeps))
        sweeps -= per_call
    shifts = -pulls / totals
    _finish(*problem, shifts)
    return shifts, settled


@kernel
def _measure(
    starts: Array, rows: Array, values: Array, offsets: Array, curvature: Array, mixing: Array, centered: bool,
    state: Array, depth: int, shared: Array,
) -> None:  # fmt: skip
    nothing = load(shared, _NOTHING)
    for j in range(len(offsets)):
        mean = squares = coupled = nothing
        for i in range(starts[j], starts[j + 1]):
            term = load(curvature, offsets[j] + rows[i]) * values[i]
            mean, squares = mean + term, squares + term * values[i]
            if len(mixing):
                coupled = coupled + term * values[i] * load(mixing, offsets[j] + rows[i])
        mean = mean if centered else nothing
        store(state, j * depth + _MEAN, mean)
        store(state, j * depth + _DIAGONAL, maximum(squares - mean * mean - coupled, squares * 1e-5 + 1e-20))


@kernel
def _prepare(
    coefs: Array, gradients: Array, own: Array, centers: Array, pulls: Array, penalty: Array, tolerances: Array,
    units: Array, state: Array, lambdas: Array, shared: Array,
) -> None:  # fmt: skip
    depth = len(state) // max(len(own), 1)
    for start in range(0, len(own), 64):  # in strips, so that each state's cache lines are fetched once
        for lane in range(uint64(len(lambdas))):
            lambda_, per_slope, per_coef, worst = lambdas[lane], 1 / tolerances[lane], 1 / units[lane], 0.0
            for j in range(uint64(start), uint64(min(start + 64, len(own)))):
                coef, row = coefs[lane, uint64(own[j])], j * uint64(depth)
                tilt = state[row + uint64(_MEAN), lane] - centers[j]
                slope = gradients[lane, uint64(own[j])] - tilt * pulls[lane] + lambda_ * penalty[1, j] * coef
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
    starts: Array, rows: Array, values: Array, offsets: Array, ridges: Array,
    curvature: Array, mixing: Array, image: Array, mixed: Array, state: Array, shared: Array,
    depth: int, active: Array, sweeps: int,
) -> bool:  # fmt: skip
    """Sweep until one over all columns finds every violation within tolerance, or give up."""
    nothing, level = load(shared, _NOTHING), load(shared, _LEVEL)
    strength, tolerance = load(shared, _STRENGTH), load(shared, _TOLERANCE)
    everything, size, coupled = True, 0, len(mixing) > 0
    for sweep in range(sweeps):
        worst, visits = nothing, len(ridges) if everything else size
        size = 0 if everything else size
        for visit in range(visits):
            j = uint64(visit) if everything else uint64(active[visit])
            first, stop, offset, row = starts[j], starts[j + uint64(1)], offsets[j], np.int64(j) * depth
            mean = load(state, row + _MEAN)
            slope = nothing - level * mean
            for i in range(first, stop):
                slope = slope + load(image, offset + rows[i]) * values[i]
            if coupled:
                for i in range(first, stop):
                    slope = slope - load(curvature, offset + rows[i]) * load(mixed, rows[i]) * values[i]
            store(state, row + _IMAGE, slope)
            old, zero, ridge = load(state, row + _CHANGE), load(state, row + _ZERO), strength * ridges[j]
            slope, curve = slope + ridge * old, (ridge + load(state, row + _DIAGONAL)) * (1 / _RELAXATION)
            # The proximal step is the median of the minima of the two branches and of the kink between them.
            above = old - (slope + load(state, row + _ABOVE)) / curve
            below = old - (slope + load(state, row + _BELOW)) / curve
            new = maximum(above, minimum(below, zero))
            if depth > _LOWER:
                new = minimum(maximum(new, load(state, row + _LOWER)), load(state, row + _UPPER))
            change = new - old
            distance = maximum(change, nothing - change)
            if any_positive(distance):
                for i in range(first, stop):
                    at = offset + rows[i]
                    store(image, at, load(image, at) + load(curvature, at) * (change * values[i]))
                if coupled:
                    for i in range(first, stop):
                        store(
                            mixed,
                            rows[i],
                            load(mixed, rows[i]) + load(mixing, offset + rows[i]) * (change * values[i]),
                        )
                store(state, row + _CHANGE, new)
                level, worst = level + change * mean, maximum(worst, distance * curve)
            if everything and any_positive(maximum(above - zero, zero - below) + (below - above) * 0.01):
                active[size] = j
                size += 1
        store(shared, _LEVEL, level)
        settled = not any_positive(worst - tolerance)
        if settled and everything:
            return True
        everything = settled or sweep % 8 == 2
    return False


@kernel
def _finish(
    coefs: Array, gradients: Array, own: Array, centers: Array, pulls: Array, penalty: Array, tolerances: Array,
    units: Array, state: Array, shifts: Array,
) -> None:  # fmt: skip
    """Apply the changes, landing exactly on zeros and bounds."""
    depth = len(state) // max(len(own), 1)
    for start in range(0, len(own), 64):
        for lane in range(uint64(len(units))):
            for j in range(uint64(start), uint64(min(start + 64, len(own)))):
                place, row = uint64(own[j]), j * uint64(depth)
                change, old = state[row + uint64(_CHANGE), lane], coefs[lane, place]
                tilt = state[row + uint64(_MEAN), lane] - centers[j]
                gradients[lane, place] += (
                    state[row + uint64(_IMAGE), lane] * tolerances[lane] - tilt * pulls[lane]
                )
                if change != 0:
                    new = 0.0 if change == state[row + uint64(_ZERO), lane] else old + change * units[lane]
                    if depth > _LOWER:
                        new = penalty[2, j] if change <= state[row + uint64(_LOWER), lane] else new
                        new = penalty[3, j] if change >= state[row + uint64(_UPPER), lane] else new
                        new = min(max(new, penalty[2, j]), penalty[3, j])
                    coefs[lane, place] = new
                    shifts[lane] -= tilt * (new - old)
