"""The kernels of block descent: sweeps over groups, Anderson extrapolation, and Newton steps.

A point is a (2, N) array: coefficients, and the quadratic's gradient there. With a Hessian of m rows that
several outputs share, coordinate `k * m + j` is row j in output k. `penalty` has the rows named below, and
`shape` is (lambda, knee, gamma, concavity), with concavity 0 for a convex penalty.

A tapered penalty is always replaced by its tangent at the present size, which lies above it. So every step
goes downhill and is well defined whatever the curvature, even where that is below the penalty's concavity.
"""

from typing import NamedTuple

import numpy as np
from numpy import uint64

from shrinkage._support.arrays import Array
from shrinkage._support.compiled.decorators import callee, fortran, kernel

SINGLE, RIDGE, LOWER, UPPER, UNITS, WEIGHT, CURVATURE = range(7)
# What a solver remembers between calls: the size of its factor and whether that still serves, the length of
# its history, the iterations at an unfinished lambda, and whether sweeps have lately proved too slow.
FACTORED, TRUSTED, STORED, ITERATIONS, EAGER = range(5)
# Multiplications between chances for Ctrl-C.
_WORK_PER_CALL = 1e9


class Quadratic(NamedTuple):
    """H, either dense, or as `B' S B` for a sparse B and a diagonal S; the other form's arrays are empty."""

    hessian: Array
    # For each output: up to four rows of H that wait to be added and their count, and their multiples.
    waiting: Array
    amounts: Array
    # B by columns, with the values of B and of S B; and S B times the changes that wait.
    starts: Array
    rows: Array
    values: Array
    image: Array


_potrf = fortran("lapack", "dpotrf", 5)


@callee
def _fade(size: float, threshold: float, shape: tuple) -> float:
    """The slope of a group's penalty in its length."""
    if shape[3] == 0:
        return threshold
    return min(threshold, max(shape[2] * threshold - size, 0.0) * shape[3])


@callee
def _shrink(
    penalty: Array, members: Array, first: int, last: int, lambda_: float, joint: float, x: Array
) -> None:
    """Replace z in `x[first:last]` by the minimiser of `sum(h x^2 / 2 - z x)` plus a convex group penalty.

    At length r it is `x_j = z_j r / (h_j r + joint u_j^2)`, clipped; Newton's method finds the r that fits.
    """
    pull = 0.0
    for i in range(first, last):
        j = members[i]
        blocked = (penalty[UPPER, j] if x[i] > 0 else penalty[LOWER, j]) == 0
        x[i] = 0.0 if blocked else np.copysign(max(abs(x[i]) - lambda_ * penalty[SINGLE, j], 0.0), x[i])
        pull += (x[i] / penalty[UNITS, j]) ** 2
    length, low, high = 0.0, 0.0, np.inf
    if joint == 0:
        length = 1.0
    elif pull > joint * joint:
        for _ in range(60):
            total, rate = 0.0, 0.0
            for i in range(first, last):
                j = members[i]
                curve, unit = penalty[CURVATURE, j] + lambda_ * penalty[RIDGE, j], penalty[UNITS, j]
                inverse = 1 / (curve * length + joint * unit * unit)
                share, speed = x[i] * inverse, curve * inverse
                bound = penalty[UPPER, j] if share > 0 else penalty[LOWER, j]
                if abs(share) * length > abs(bound):
                    share, speed = bound / length, 1 / length
                total += (unit * share) ** 2
                rate += (unit * share) ** 2 * speed
            low, high = (length, high) if total > 1 else (low, length)
            step = (np.sqrt(total) - 1) * total / rate
            if abs(total - 1) < 1e-8:
                length = max(length + step, 0.0)
                break
            length = length + step if low < length + step < high else 0.5 * (low + high)
    for i in range(first, last):
        j = members[i]
        curve = penalty[CURVATURE, j] + lambda_ * penalty[RIDGE, j]
        value = x[i] * length / (curve * length + joint * penalty[UNITS, j] ** 2)
        x[i] = min(max(value, penalty[LOWER, j]), penalty[UPPER, j])


@kernel
def shrink_rows(
    penalty: Array, members: Array, starts: Array, lambdas: Array, values: Array, x: Array
) -> None:
    """The proximal map of a convex penalty in the metric of its CURVATURE row, for each row of `values`."""
    for row in range(len(values)):
        for i in range(len(members)):
            x[i] = values[row, members[i]] * penalty[CURVATURE, members[i]]
        for group in range(len(starts) - 1):
            joint = lambdas[row] * penalty[WEIGHT, members[starts[group]]]
            _shrink(penalty, members, starts[group], starts[group + 1], lambdas[row], joint, x)
        for i in range(len(members)):
            values[row, members[i]] = x[i]


@callee
def _add_four(model: Quadratic, output: int, gradient: Array) -> None:
    """Add the rows of H that wait for one output to its gradient. Four at once spare loads and stores."""
    hessian, waiting, amounts, rows = (
        model.hessian,
        model.waiting[output],
        model.amounts[output],
        uint64(len(model.hessian)),
    )
    a, b, c, d = hessian[waiting[0]], hessian[waiting[1]], hessian[waiting[2]], hessian[waiting[3]]
    p, q, r, s = amounts[0], amounts[1], amounts[2], amounts[3]
    for k in range(rows):
        gradient[output * rows + k] += p * a[k] + q * b[k] + r * c[k] + s * d[k]
    waiting[4], amounts[0], amounts[1], amounts[2], amounts[3] = 0, 0.0, 0.0, 0.0, 0.0


@callee
def _push(model: Quadratic, j: int, change: float, gradient: Array) -> None:
    """`gradient += H[:, j] * change`, some of which may wait until `_flush`."""
    if len(model.image):
        for i in range(model.starts[j], model.starts[j + uint64(1)]):
            model.image[model.rows[i]] += change * model.values[1, i]
        model.waiting[0, 4] = 1
        return
    output, row = divmod(j, uint64(len(model.hessian)))
    slot = model.waiting[output, 4]
    model.waiting[output, slot], model.amounts[output, slot] = row, change
    model.waiting[output, 4] = slot + uint64(1)
    if slot == 3:
        _add_four(model, output, gradient)


@callee
def _owed(model: Quadratic, j: int) -> float:
    """What still waits to be added to `gradient[j]`."""
    total = 0.0
    if len(model.image):
        for i in range(model.starts[j], model.starts[j + uint64(1)]):
            total += model.image[model.rows[i]] * model.values[0, i]
    else:
        output, row = divmod(j, uint64(len(model.hessian)))
        for slot in range(4):
            total += model.amounts[output, slot] * model.hessian[model.waiting[output, slot], row]
    return total


@callee
def _flush(model: Quadratic, gradient: Array) -> None:
    for output in range(uint64(len(model.waiting))):
        if model.waiting[output, 4] and len(model.image):
            for j in range(uint64(len(gradient))):
                gradient[j] += _owed(model, j)
            for i in range(len(model.image)):
                model.image[i] = 0.0
            model.waiting[output, 4] = 0
        elif model.waiting[output, 4]:
            _add_four(model, output, gradient)


@callee
def _sweep(
    model: Quadratic, penalty: Array, members: Array, starts: Array, shape: tuple, point: Array, x: Array,
    visit: Array,
) -> int:  # fmt: skip
    """Minimise a majoriser in each group marked in `visit`; returns how many coordinates moved."""
    lambda_, gradient, moved = shape[0], point[1], 0
    for group in range(len(visit)):
        if not visit[group]:
            continue
        first, last, size = starts[group], starts[group + 1], 0.0
        for i in range(first, last):
            j = members[i]
            x[i] = penalty[CURVATURE, j] * point[0, j] - gradient[j] - _owed(model, j)
            size += (penalty[UNITS, j] * point[0, j]) ** 2
        j = members[first]
        threshold = lambda_ * penalty[WEIGHT, j]
        if last - first == 1:
            # The loss is exact along one coordinate, so the tangent can be renewed at almost no cost.
            value, unit, target = point[0, j], penalty[UNITS, j], x[first]
            inverse = 1 / (penalty[CURVATURE, j] + lambda_ * penalty[RIDGE, j])
            for _ in range(6):
                slope = lambda_ * penalty[SINGLE, j] + unit * _fade(abs(value) * unit, threshold, shape)
                before, value = value, np.copysign(max(abs(target) - slope, 0.0) * inverse, target)
                value = min(max(value, penalty[LOWER, j]), penalty[UPPER, j])
                if value == before:
                    break
            x[first] = value
        else:
            _shrink(penalty, members, first, last, lambda_, _fade(np.sqrt(size), threshold, shape), x)
        for i in range(first, last):
            j = members[i]
            if x[i] != point[0, j]:
                _push(model, j, x[i] - point[0, j], gradient)
                point[0, j] = x[i]
                moved += 1
    _flush(model, gradient)
    return moved


@callee
def _examine(
    penalty: Array, members: Array, starts: Array, shape: tuple, point: Array, slopes: Array, free: Array,
    owners: Array, sizes: Array, visit: Array,
) -> tuple:  # fmt: skip
    """List the `free` coordinates, their groups and the objective's `slopes`, and mark whom to `visit`.

    Returns their count and the largest violations among them and among the others.
    """
    lambda_, count, inside, outside = shape[0], 0, 0.0, 0.0
    for group in range(len(starts) - 1):
        first, last, size = starts[group], starts[group + 1], 0.0
        for i in range(first, last):
            size += (penalty[UNITS, members[i]] * point[0, members[i]]) ** 2
        size = sizes[group] = np.sqrt(size)
        joint = _fade(size, lambda_ * penalty[WEIGHT, members[first]], shape)
        bend, pull, largest = joint / size if size > 0 else 0.0, 0.0, 0.0
        for i in range(first, last):
            j = members[i]
            coef, unit, single = point[0, j], penalty[UNITS, j], lambda_ * penalty[SINGLE, j]
            slope = point[1, j] + (lambda_ * penalty[RIDGE, j] + bend * unit * unit) * coef
            smooth = coef != 0 or (single == 0 and (size > 0 or joint == 0))
            if smooth and penalty[LOWER, j] < coef and coef < penalty[UPPER, j]:
                slopes[count], free[count], owners[count] = slope + np.copysign(single, coef), j, group
                inside = max(inside, abs(slopes[count]))
                count += 1
            else:
                up = -slope - (single if coef >= 0 else -single) if coef < penalty[UPPER, j] else 0.0
                down = slope - (single if coef <= 0 else -single) if coef > penalty[LOWER, j] else 0.0
                rate = max(up, down, 0.0)
                pull, largest = pull + (rate / unit) ** 2, max(largest, rate)
        visit[group] = size > 0 or pull >= joint * joint
        if size > 0:
            outside = max(outside, largest)
        elif pull > joint * joint:
            outside = max(outside, largest * (1 - joint / np.sqrt(pull)))
    return count, inside, outside


@callee
def _gain(penalty: Array, members: Array, starts: Array, shape: tuple, point: Array, trial: Array) -> float:
    """How far the objective falls from `point` to `trial`, formed from differences so that little cancels."""
    lambda_, total = shape[0], 0.0
    for group in range(len(starts) - 1):
        old, new, difference = 0.0, 0.0, 0.0
        for i in range(starts[group], starts[group + 1]):
            j = members[i]
            a, b, square = point[0, j], trial[0, j], penalty[UNITS, j] ** 2
            total += 0.5 * (b - a) * (point[1, j] + trial[1, j] + lambda_ * penalty[RIDGE, j] * (a + b))
            total += lambda_ * penalty[SINGLE, j] * (abs(b) - abs(a))
            old, new, difference = (
                old + square * a * a,
                new + square * b * b,
                difference + square * (b - a) * (a + b),
            )
        if difference != 0:
            old, new, threshold = (
                np.sqrt(old),
                np.sqrt(new),
                lambda_ * penalty[WEIGHT, members[starts[group]]],
            )
            if shape[3] == 0:
                total += threshold * difference / (old + new)
            else:
                knee, end = shape[1] * threshold, shape[2] * threshold
                total += threshold * (min(new, knee) - min(old, knee))
                old, new = min(max(old, knee), end), min(max(new, knee), end)
                total += (new - old) * (end - 0.5 * (old + new)) * shape[3]
    return -total


@callee
def _copy(source: Array, target: Array) -> None:
    for j in range(uint64(source.shape[1])):
        target[0, j], target[1, j] = source[0, j], source[1, j]


@callee
def _attempt(
    model: Quadratic, penalty: Array, members: Array, starts: Array, shape: tuple,
    point: Array, trial: Array,
) -> bool:  # fmt: skip
    """Move to an extrapolated `trial` if it is lower, once it has the bounds and the zeros of `point`."""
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
                _push(model, j, value - trial[0, j], gradient)
                trial[0, j] = value
    _flush(model, gradient)
    lower = _gain(penalty, members, starts, shape, point, trial) > 0
    if lower:
        _copy(trial, point)
    return lower


@callee
def _record(point: Array, start: Array, history: Array, slot: int) -> None:
    """Note a sweep from `start` to `point`, and in `slot`, unless that is -1, its change from the last."""
    last = len(history) - 1
    for side in range(3):
        for j in range(uint64(point.shape[1])):
            value = point[side, j] if side < 2 else point[0, j] - start[0, j]
            if slot >= 0:
                history[slot, side, j] = value - history[last, side, j]
            history[last, side, j] = value


@callee
def _anderson(point: Array, history: Array, small: Array, stored: int, trial: Array) -> None:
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
    _copy(point, trial)
    for a in range(used):
        weight = system[a, depth] / system[a, a]
        for j in range(count):
            trial[0, j] -= weight * history[a, 0, j]
            trial[1, j] -= weight * history[a, 1, j]


@callee
def _factorise(
    hessian: Array, penalty: Array, shape: tuple, point: Array, slopes: Array, count: int, free: Array,
    owners: Array, sizes: Array, factor: Array, arguments: Array,
) -> bool:  # fmt: skip
    """The Cholesky factor of the objective's Hessian in the free coordinates, or else of its tangent's.

    Returns whether it is the objective's own.
    """
    rows, size, lambda_, typical = uint64(len(hessian)), uint64(count), shape[0], 1e-200
    for j in range(len(hessian)):
        typical += 1e-3 * abs(hessian[j, j]) / len(hessian)
    concavity, floor, along = shape[3], 1e-13, 0.0
    while floor < 1e6:
        for a in range(size):
            j, group, diagonal = free[a], owners[a], a * size + a
            base = j // rows * rows
            for b in range(a, size):
                other = free[b] - base
                factor[a * size + b] = hessian[j - base, other] if other < rows else 0.0
            factor[diagonal] += lambda_ * penalty[RIDGE, j] + floor * (abs(factor[diagonal]) + typical)
            length, threshold, end = sizes[group], lambda_ * penalty[WEIGHT, j], a
            if length == 0 or threshold == 0:
                continue
            while end < size and owners[end] == group:
                end += uint64(1)  # type: ignore[assignment]
            if a == 0 or owners[a - uint64(1)] != group:
                # A length bends only across its direction. But a group that is pushed towards zero is given
                # the curvature along it that lands it there, as in primal-dual methods. At the end it is 0.
                along = 0.0
                for b in range(a, end if end > a + uint64(1) else a):
                    along += slopes[b] * point[0, free[b]] / length**2
                along = max(along, 0.0) - (
                    concavity if shape[1] * threshold < length < shape[2] * threshold else 0.0
                )
            bend = _fade(length, threshold, shape) / length
            own = penalty[UNITS, j] ** 2 * point[0, j] / length
            for b in range(a, end):
                both = own * (penalty[UNITS, free[b]] ** 2 * point[0, free[b]] / length)
                factor[a * size + b] += (
                    bend * ((penalty[UNITS, j] ** 2 if a == b else 0.0) - both) + along * both
                )
        # Fortran takes every argument by address, and to it the upper triangle is the lower ("L").
        arguments[0], arguments[1] = 0x4C4C4C4C, count
        address = arguments.ctypes.data
        _potrf(address, address + uint64(4), factor.ctypes.data, address + uint64(4), address + uint64(8))
        if arguments[2] == 0:
            break
        concavity, floor = 0.0, floor * (1.0 if concavity else 100.0)
    return concavity == shape[3]


@callee
def _newton(
    model: Quadratic, penalty: Array, members: Array, starts: Array, shape: tuple,
    point: Array, trial: Array, count: int, free: Array, owners: Array, sizes: Array, factor: Array,
    step: Array, image: Array, own: bool, radius: float,
) -> int:  # fmt: skip
    """Turn the slopes in `step` into a Newton step, and search along it as far as the first kink or bound.

    Returns -1 if the objective did not fall, 1 if a coordinate ceased to be free, and otherwise 0.
    """
    size, one = uint64(count), uint64(1)
    for a in range(size):
        value = step[a] = step[a] / factor[a * size + a]
        for b in range(a + one, size):
            step[b] -= value * factor[a * size + b]
    for back in range(size):
        a = size - one - back  # type: ignore[assignment]
        value = -step[a]
        for b in range(a + one, size):
            value -= factor[a * size + b] * step[b]
        step[a] = value / factor[a * size + a]
    for j in range(len(image)):
        image[j] = 0.0
    longest = np.inf
    for i in range(count):
        longest = min(longest, 2 * radius / abs(step[i]))
        _push(model, free[i], step[i], image)
    _flush(model, image)

    # `stopped` is the first coordinate to meet a kink or a bound, or the last of a group that passes zero.
    reach, stopped, stop, whole, along = np.inf, 0, 0.0, False, 0.0
    for i in range(count):
        j, group = free[i], owners[i]
        alone = starts[group + 1] - starts[group] == 1
        kink = penalty[SINGLE, j] > 0 or (alone and penalty[WEIGHT, j] > 0)
        end = penalty[UPPER, j] if step[i] > 0 else penalty[LOWER, j]
        end = 0.0 if kink and step[i] * point[0, j] < 0 else end
        if step[i] != 0 and (end - point[0, j]) / step[i] < reach:
            reach, stopped, stop, whole = (end - point[0, j]) / step[i], i, end, False
        along += penalty[UNITS, j] ** 2 * point[0, j] * step[i]
        if i + 1 == count or owners[i + 1] != group:
            if not alone and along < 0 and penalty[WEIGHT, j] > 0 and -(sizes[group] ** 2) / along < reach:
                reach, stopped, whole = -(sizes[group] ** 2) / along, i, True
            along = 0.0

    # Shorten until the objective falls; a tangent's step is too short, so that is doubled while it does.
    length, taken = min(1.0, reach, longest), 0.0
    for _ in range(16):
        for j in range(len(image)):
            trial[0, j], trial[1, j] = point[0, j], point[1, j] + (length - taken) * image[j]
        for i in range(count):
            j = free[i]
            trial[0, j] = min(
                max(trial[0, j] + (length - taken) * step[i], penalty[LOWER, j]), penalty[UPPER, j]
            )
        if length == reach and whole:
            for member in range(starts[owners[stopped]], starts[owners[stopped] + uint64(1)]):
                _push(model, members[member], -trial[0, members[member]], trial[1])
                trial[0, members[member]] = 0.0
            _flush(model, trial[1])
        elif length == reach:
            trial[0, free[stopped]] = stop
        if _gain(penalty, members, starts, shape, point, trial) > 0:
            _copy(trial, point)
            if length == reach:
                return 1
            if own or length < 1:
                return 0
            length, taken = min(2 * length, reach, longest), length
        elif taken > 0:
            break
        else:
            length *= 0.6
    return 0 if taken > 0 else -1


@callee
def _extrapolate(points: Array, lambdas: Array, index: int, known: int, trial: Array) -> None:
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


@callee
def _extent(penalty: Array, point: Array, with_gradient: bool) -> float:
    """The largest coefficient, to which a typical step down the gradient may be added."""
    largest, steepest, curvature = 0.0, 0.0, 0.0
    for j in range(uint64(point.shape[1])):
        largest, steepest = max(largest, abs(point[0, j])), max(steepest, abs(point[1, j]))
        curvature += penalty[CURVATURE, j]
    return largest + with_gradient * steepest * point.shape[1] / curvature


@kernel
def descend(
    model: Quadratic, penalty: Array, members: Array, starts: Array, taper: Array,
    points: Array, lambdas: Array, tolerances: Array, chain: bool, first: int, most: int, largest: int,
    memory: Array, history: Array, small: Array, factor: Array, work: Array, integers: Array, visit: Array,
    arguments: Array,
) -> int:  # fmt: skip
    """Solve from lambda `first` on, in at most `most` iterations each. Returns where to go on from.

    Newton steps, on at most `largest` coordinates, begin once the sweeps have cost as much as a factor would.
    """
    trial, x, slopes, sizes = work[0:2], work[2], work[3], work[4]
    free, owners, factored = integers[0], integers[1], integers[2]
    total, rows, depth, done = len(members), len(model.hessian), len(history) - 1, 0.0
    for index in range(first, len(lambdas)):
        point, tolerance = points[index], tolerances[index]
        shape = lambdas[index], taper[0], taper[1], taper[2]
        if chain and index > 0 and memory[ITERATIONS] == 0:
            _copy(points[index - 1], point)
            known, stride = 1, 0.6 * (lambdas[index - 1] - lambdas[index])
            while known < min(index, 3) and lambdas[index - known - 1] - lambdas[index - known] > stride > 0:
                known += 1
            if known > 1:
                _extrapolate(points, lambdas, index, known, trial)
                _attempt(model, penalty, members, starts, shape, point, trial)
        # Of the last Newton step: how it ended, the violation before it, and whether it was the true one.
        outcome, before, own = -1, np.inf, True
        # The sweeps' cost since then, and whether the last iteration was one.
        spent, patience, linked = 0.0, 1.0, False
        best, idle = np.inf, 0
        # With no penalty far out, the model of a flattening loss may fall for ever: hand it back in time.
        radius = 30 * _extent(penalty, point, np.bool_(True)) if taper[2] else np.inf
        memory[EAGER] = max(memory[EAGER] - 1, 0)
        memory[STORED] *= chain
        while memory[ITERATIONS] < most and idle < 4:
            count, inside, outside = _examine(
                penalty, members, starts, shape, point, slopes, free, owners, sizes, visit
            )
            worst = max(inside, outside)
            if before < np.inf:
                memory[TRUSTED], before = own and inside < 0.4 * before, np.inf
            if not worst > tolerance or (taper[2] and _extent(penalty, point, np.bool_(False)) > radius):
                break
            if worst < best:
                best, idle = worst, 0
            if done > _WORK_PER_CALL and memory[ITERATIONS] > 0:
                return index
            memory[ITERATIONS] += 1

            same = memory[TRUSTED] != 0 and count == memory[FACTORED]
            for i in range(count if same else 0):
                same = same and free[i] == factored[i]
            cost = 1.0 * count * (rows + 2 * count) + (0.0 if same else count * count * (15 + count / 25))
            # A factor of all coordinates is likely to serve many lambdas.
            share = 0.2 if memory[EAGER] or count == total else 1.0
            due = spent >= cost * patience * share or (same and inside > outside)
            if (due or outcome == 1) and count <= largest and inside > tolerance:
                if not same:
                    own = _factorise(
                        model.hessian, penalty, shape, point, slopes, count, free, owners, sizes, factor,
                        arguments,
                    )  # fmt: skip
                    memory[FACTORED], memory[EAGER] = count, 2 if spent >= cost * patience else memory[EAGER]
                    for i in range(count):
                        factored[i] = free[i]
                outcome = _newton(
                    model, penalty, members, starts, shape, point, trial, count, free, owners,
                    sizes, factor, slopes, x, own, radius,
                )  # fmt: skip
                if outcome < 0 or not own:  # near a saddle, sweeps do as well for less
                    patience, idle = min(2 * patience, 8.0), idle + (outcome < 0)
                spent, before, linked, done = 0.0, inside, False, done + cost
                continue

            _copy(point, trial)
            moved = _sweep(model, penalty, members, starts, shape, point, x, visit)
            cost = moved * rows + 200.0 * total + 20 * len(model.rows)
            spent, done, outcome, idle = spent + cost, done + cost, -1, idle + (moved == 0)
            _record(point, trial, history, memory[STORED] % depth if linked else -1)
            memory[STORED], linked = memory[STORED] + linked, True
            if memory[STORED]:
                _anderson(point, history, small, memory[STORED], trial)
                memory[STORED] *= _attempt(model, penalty, members, starts, shape, point, trial)
        memory[ITERATIONS] = 0
    return len(lambdas)
