"""Extrapolation from the last sweeps (Anderson's) and from the last lambdas."""

from numpy import uint64

from shrinkage._support.arrays import Array
from shrinkage._support.compiled.decorators import callee
from shrinkage.solvers.inner.blocks import LOWER, SINGLE, UNITS, UPPER, WEIGHT
from shrinkage.solvers.inner.blocks.penalty import Groups, gain
from shrinkage.solvers.inner.blocks.quadratic import Quadratic, copy_point, flush, push


@callee
def attempt(model: Quadratic, groups: Groups, shape: tuple, point: Array, trial: Array) -> bool:
    """Move to an extrapolated `trial` if it is lower, once it has the bounds and the zeros of `point`."""
    penalty, members, starts = groups
    gradient = trial[1]
    for group in range(len(starts) - 1):
        along = 0.0
        for i in range(starts[group], starts[group + 1]):
            along += penalty[UNITS, members[i]] ** 2 * point[0, members[i]] * trial[0, members[i]]
        for i in range(starts[group], starts[group + 1]):
            j = members[i]
            value = min(max(trial[0, j], penalty[LOWER, j]), penalty[UPPER, j])
            if (along <= 0 and penalty[WEIGHT, j] > 0) or (
                value * point[0, j] <= 0 and penalty[SINGLE, j] > 0
            ):
                value = 0.0
            if value != trial[0, j]:
                push(model, j, value - trial[0, j], gradient)
                trial[0, j] = value
    flush(model, gradient)
    lower = gain(groups, shape, point, trial) > 0
    if lower:
        copy_point(trial, point)
    return lower


@callee
def record(point: Array, start: Array, history: Array, slot: int) -> None:
    """Note a sweep from `start` to `point`, and in `slot`, unless that is -1, its change from the last."""
    last = len(history) - 1
    for side in range(3):
        for j in range(uint64(point.shape[1])):
            value = point[side, j] if side < 2 else point[0, j] - start[0, j]
            if slot >= 0:
                history[slot, side, j] = value - history[last, side, j]
            history[last, side, j] = value


@callee
def anderson(point: Array, history: Array, small: Array, stored: int, trial: Array) -> None:
    """Put in `trial` the combination of the last sweeps' results whose movements cancel best.

    Each entry of `history` is the difference between consecutive sweeps: in the point, and in the movement.
    The last entry holds the latest sweep itself.
    """
    depth, count = len(history) - 1, uint64(point.shape[1])
    used, newest = min(stored, depth), (stored - 1) % depth
    products, system = small[0], small[1]
    for a in range(used):
        across, along = 0.0, 0.0
        for j in range(count):
            across += history[a, 2, j] * history[newest, 2, j]
            along += history[a, 2, j] * history[depth, 2, j]
        products[a, newest] = products[newest, a] = across
        system[a, depth] = along
    for a in range(used):
        for b in range(used):
            system[a, b] = products[a, b]
        system[a, a] = system[a, a] * (1 + 1e-8) + 1e-300
    for a in range(used):
        for b in range(used):
            if b != a:
                ratio = system[b, a] / system[a, a]
                for c in range(a, used):
                    system[b, c] -= ratio * system[a, c]
                system[b, depth] -= ratio * system[a, depth]
    copy_point(point, trial)
    for a in range(used):
        weight = system[a, depth] / system[a, a]
        for j in range(count):
            trial[0, j] -= weight * history[a, 0, j]
            trial[1, j] -= weight * history[a, 1, j]


@callee
def extrapolate(points: Array, lambdas: Array, index: int, known: int, trial: Array) -> None:
    """The polynomial through the `known` solutions before `index`, at its lambda."""
    for side in range(2):
        for j in range(uint64(trial.shape[1])):
            trial[side, j] = 0.0
    for a in range(index - known, index):
        weight = 1.0
        for b in range(index - known, index):
            weight *= 1.0 if a == b else (lambdas[index] - lambdas[b]) / (lambdas[a] - lambdas[b])
        for side in range(2):
            for j in range(uint64(trial.shape[1])):
                trial[side, j] += weight * points[a, side, j]
