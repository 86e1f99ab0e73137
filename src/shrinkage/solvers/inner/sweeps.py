"""Sweeps of coordinate descent over sparse columns, for eight lambdas at once: one in each SIMD lane.

Each lane has its own curvature. The unknown is the *change* in the coefficients, so float32 is enough: the
caller measures the true gradient in float64, and calls again if it wants more digits.

The kernels keep two lanes for each row and output in `cells`: the change in the linear predictor, and its
curvature. For classes the second is the class's share, and `mixed` has each row's mean change under the shares.
"""

from typing import NamedTuple

import numpy as np
from numpy import float32, uint64

from shrinkage._support.arrays import Array
from shrinkage._support.compiled.decorators import kernel
from shrinkage._support.compiled.lanes import aligned_zeros, any_positive, load, maximum, minimum, store
from shrinkage._support.threads import check_cancelled

_WORK_PER_CALL = 2e8
# Work is counted in entries, and a visit to a column costs this many more.
_VISIT_WORK = 6
# Over-relaxation starts at the first number and gains the second with each sweep, up to the third. On random
# columns that spares a quarter of the work; at 1.85 nearly equal columns took twice as long.
_RELAXATION, _RELAXATION_GROWTH, _MOST_RELAXATION = 1.2, 0.02, 1.6
# A column stays in the partial sweeps while it gains this share of the last whole sweep's average for its work,
# and violates this share of the tolerance. A whole sweep follows after so many times its work. On restaurant
# reviews and on word counts in six classes, partial sweeps left about a third of the work or less.
_LEAST_GAIN, _LEAST_VIOLATION, _PARTIAL_WORK = 0.6, 0.2, 6
# The rows of a column's state: its change so far; its mean and diagonal under the curvature; the objective's slopes
# at no change, with the coefficient taken as positive and as negative; the change that would make it zero; H times
# the changes; and the changes that would reach each bound.
_CHANGE, _MEAN, _DIAGONAL, _ABOVE, _BELOW, _ZERO, _IMAGE, _LOWER, _UPPER, _DEPTH = range(10)
# The rows of what all columns share. `_LEVEL` is the mean of the change in the linear predictor.
_NOTHING, _LEVEL, _STRENGTH, _TOLERANCE, _GAIN = range(5)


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
    columns: SparseColumns, curvature: Array, penalty: Array, coefs: Array, gradients: Array, pulls: Array,
    lambdas: Array, tolerances: Array, sweeps: int,
) -> tuple[Array, bool]:  # fmt: skip
    """Solve in place, as an `InnerSolver` does. Returns the intercepts' changes, and whether it settled.

    `curvature` is (lambdas or 1, outputs, rows); with several outputs it holds the shares p of `diag(p) - p p'`.
    `penalty` has the rows l1, l2, lower and upper. `pulls` (lambdas, outputs) is the intercepts' gradient.
    """
    (_, outputs, rows), count, coupled = curvature.shape, len(lambdas), curvature.shape[1] > 1
    sizes = 2 * outputs * rows, rows * coupled, len(columns.own) * _DEPTH, _GAIN + 1
    lanes = cells, _, state, shared = tuple(aligned_zeros(size, float32) for size in sizes)
    totals = np.ones(1) if coupled else np.maximum(curvature.sum(axis=(1, 2)), 1e-300)
    cells[1::2, :count] = (curvature.reshape(len(curvature), -1) / totals[:, None]).T
    _measure(columns, lanes)

    # In these units every lane's tolerance is 1.
    units = tolerances / totals
    problem = columns, coefs, gradients, pulls, penalty, tolerances, units, state
    _prepare(*problem, lambdas)
    largest = max(penalty[1].max(initial=0), 1e-300)
    shared[_STRENGTH, :count] = np.minimum(lambdas * largest / totals, 1e30)
    ridges, active = (penalty[1] / largest).astype(float32), np.empty(len(columns.own), dtype=np.uint32)
    bounded = bool(np.isfinite(penalty[2:]).any())
    per_call, settled = max(10, int(_WORK_PER_CALL / (len(columns.values) + 1))), False
    while sweeps > 0 and not settled:
        check_cancelled()
        settled = _descend(columns, lanes, ridges, bounded, active, min(per_call, sweeps))
        sweeps -= per_call
    shifts = -pulls / totals[:, None] * (not coupled)
    _finish(*problem, shifts)
    return shifts, settled


@kernel
def _measure(columns: SparseColumns, lanes: tuple) -> None:
    starts, rows, values = columns.starts, columns.rows, columns.values
    cells, mixed, state, shared = lanes
    nothing, height = load(shared, _NOTHING), uint64(len(mixed))
    for j in range(len(columns.own)):
        mean = squares = coupling = nothing
        offset = columns.outputs[j] * height
        for i in range(starts[j], starts[j + 1]):
            term = load(cells, uint64(2) * (offset + rows[i]) + uint64(1)) * values[i]
            mean, squares, coupling = mean + term, squares + term * values[i], coupling + term * term
        mean = mean if columns.centered else nothing
        diagonal = squares - (coupling if height else mean * mean)
        store(state, j * _DEPTH + _MEAN, mean)
        store(state, j * _DEPTH + _DIAGONAL, maximum(diagonal, squares * 1e-5 + 1e-20))


@kernel
def _prepare(
    columns: SparseColumns, coefs: Array, gradients: Array, pulls: Array, penalty: Array, tolerances: Array,
    units: Array, state: Array, lambdas: Array,
) -> None:  # fmt: skip
    for j in range(uint64(len(columns.own))):
        place, output, center, row = (
            columns.own[j],
            columns.outputs[j],
            columns.centers[j],
            j * uint64(_DEPTH),
        )
        l1, l2, lower, upper = penalty[0, j], penalty[1, j], penalty[2, j], penalty[3, j]
        for lane in range(uint64(len(lambdas))):
            coef, per_slope, per_coef = coefs[lane, place], 1 / tolerances[lane], 1 / units[lane]
            tilt = state[row + uint64(_MEAN), lane] - center
            slope = gradients[lane, place] - tilt * pulls[lane, output] + lambdas[lane] * l2 * coef
            state[row + uint64(_ABOVE), lane] = (slope + lambdas[lane] * l1) * per_slope
            state[row + uint64(_BELOW), lane] = (slope - lambdas[lane] * l1) * per_slope
            state[row + uint64(_ZERO), lane] = -coef * per_coef
            state[row + uint64(_LOWER), lane] = (lower - coef) * per_coef
            state[row + uint64(_UPPER), lane] = (upper - coef) * per_coef


@kernel
def _descend(
    columns: SparseColumns, lanes: tuple, ridges: Array, bounded: bool, active: Array, sweeps: int
) -> bool:
    """Sweep until one over all columns finds every violation within tolerance, or give up after as much work.

    What converges slowly is mostly a few columns, such as rare words that occur together. So a sweep over all is
    followed by sweeps over those that still gain about as much for their work as the average did.
    """
    starts, rows, values = columns.starts, columns.rows, columns.values
    cells, mixed, state, shared = lanes
    nothing, strength, tolerance = load(shared, _NOTHING), load(shared, _STRENGTH), load(shared, _TOLERANCE)
    height, one, two, whole = (
        uint64(len(mixed)),
        uint64(1),
        uint64(2),
        len(values) + _VISIT_WORK * len(ridges),
    )
    everything, size, work, due, bar = True, 0, 0, 0, nothing
    while work <= sweeps * whole:
        visits, size = len(ridges) if everything else size, 0
        worst = gains = rise = nothing  # added to the level one by one, small rises would be lost
        level = load(shared, _LEVEL)
        damping = 1 / min(_RELAXATION + _RELAXATION_GROWTH * work / max(whole, 1), _MOST_RELAXATION)
        for visit in range(visits):
            j = uint64(visit) if everything else uint64(active[visit])
            first, stop, offset = starts[j], starts[j + one], columns.outputs[j] * height
            row, cost = np.int64(j) * _DEPTH, int(np.int64(stop - first)) + _VISIT_WORK
            mean, slope, other, work = load(state, row + _MEAN), nothing, nothing, work + cost
            if height:
                for i in range(first, stop):
                    at = two * (offset + rows[i])
                    slope = slope + (load(cells, at) - load(mixed, rows[i])) * (
                        load(cells, at + one) * values[i]
                    )
            else:
                for i in range(
                    first, stop
                ):  # two sums take turns, so that neither waits for its last addition
                    at = two * rows[i]
                    slope, other = other + load(cells, at) * (load(cells, at + one) * values[i]), slope
            slope = slope + other - (level + rise) * mean
            if everything:
                store(state, row + _IMAGE, slope)
            old, ridge = load(state, row + _CHANGE), strength * ridges[j]
            slope, curve = slope + ridge * old, (ridge + load(state, row + _DIAGONAL)) * damping
            # The proximal step is the median of the minima of the two branches and of the kink between them.
            step = (nothing + 1) / curve
            above = old - (slope + load(state, row + _ABOVE)) * step
            below = old - (slope + load(state, row + _BELOW)) * step
            new = maximum(above, minimum(below, load(state, row + _ZERO)))
            if bounded:
                new = minimum(maximum(new, load(state, row + _LOWER)), load(state, row + _UPPER))
            change = new - old
            distance = maximum(change, nothing - change)
            if any_positive(distance):
                if height:
                    for i in range(first, stop):
                        at, amount = two * (offset + rows[i]), change * values[i]
                        store(cells, at, load(cells, at) + amount)
                        store(mixed, rows[i], load(mixed, rows[i]) + load(cells, at + one) * amount)
                else:
                    for i in range(first, stop):
                        store(cells, two * rows[i], load(cells, two * rows[i]) + change * values[i])
                store(state, row + _CHANGE, new)
                violation, gain = distance * curve, distance * distance * curve
                rise, worst, gains = rise + change * mean, maximum(worst, violation), gains + gain
                active[size] = j
                size += any_positive(minimum(gain - bar * cost, violation - tolerance * _LEAST_VIOLATION))
        store(shared, _LEVEL, level + rise)
        if not any_positive(tolerance):
            # A start just outside the tolerance must still gain, and float32 cannot remove more than five digits.
            tolerance = maximum(minimum(maximum(worst * 0.125, 0.2), 1), worst * 1e-5)
            store(shared, _TOLERANCE, tolerance)
        settled = not any_positive(worst - tolerance)
        if everything:
            if settled:
                return True
            store(shared, _GAIN, gains)
            best = 0.0
            for lane in range(shared.shape[1]):
                best = max(best, shared[_GAIN, lane])
            bar, due = nothing + best * _LEAST_GAIN / whole, work + _PARTIAL_WORK * whole
        everything = settled or size == 0 or work > due
    return False


@kernel
def _finish(
    columns: SparseColumns, coefs: Array, gradients: Array, pulls: Array, penalty: Array, tolerances: Array,
    units: Array, state: Array, shifts: Array,
) -> None:  # fmt: skip
    """Apply the changes, landing exactly on zeros and bounds."""
    for j in range(uint64(len(columns.own))):
        place, output, center, row = (
            columns.own[j],
            columns.outputs[j],
            columns.centers[j],
            j * uint64(_DEPTH),
        )
        lower, upper = penalty[2, j], penalty[3, j]
        for lane in range(uint64(len(units))):
            change, old = state[row + uint64(_CHANGE), lane], coefs[lane, place]
            tilt = state[row + uint64(_MEAN), lane] - center
            gradients[lane, place] += (
                state[row + uint64(_IMAGE), lane] * tolerances[lane] - tilt * pulls[lane, output]
            )
            new = (old + change * units[lane]) * (change != state[row + uint64(_ZERO), lane])
            new = lower if change <= state[row + uint64(_LOWER), lane] else new
            new = upper if change >= state[row + uint64(_UPPER), lane] else new
            coefs[lane, place] = new = min(max(new, lower), upper)
            shifts[lane, output] -= tilt * (new - old)
