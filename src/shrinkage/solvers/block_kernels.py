"""The kernels of block descent: sweeps over groups, Anderson extrapolation, and Newton steps.

A point is a (2, N) array: coefficients, and the quadratic's gradient there. With a Hessian of m rows that
several outputs share, coordinate `k * m + j` is row j in output k. `penalty` has the rows named below, and
`shape` is (lambda, knee, gamma, concavity), with concavity 0 for a convex penalty.

A tapered penalty is always replaced by its tangent at the present size, which lies above it. So every step
goes downhill and is well defined whatever the curvature, even where that is below the penalty's concavity.
"""

import numpy as np
from numpy import uint64

from shrinkage.arrays import Array
from shrinkage.compiling import callee, fortran, kernel

SINGLE, RIDGE, LOWER, UPPER, UNITS, WEIGHT, CURVATURE = range(7)
# What a solver remembers between calls.
FACTORED, TRUSTED, STORED, ITERATIONS, EAGER, SWEEPS, FACTORS, STEPS = range(8)
# Multiplications between chances for Ctrl-C.
_WORK_PER_CALL = 1e9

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
    """Replace z in `x[first:last]` by the minimiser of `sum(h x^2 / 2 - z x)` plus one group's convex penalty.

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
def _apply(hessian: Array, indices: Array, changes: Array, first: int, last: int, gradient: Array) -> None:
    """gradient += H[:, indices] changes. Rows of one output go four at a time, to spare loads and stores."""
    rows, i, last = uint64(len(hessian)), np.int64(first), np.int64(last)
    while i < last:
        base = uint64(0) if indices[i] < rows else indices[i] // rows * rows
        a, p = indices[i] - base, changes[i]
        if i + 3 < last and max(indices[i + 1] - base, indices[i + 2] - base, indices[i + 3] - base) < rows:
            b, c, d = indices[i + 1] - base, indices[i + 2] - base, indices[i + 3] - base
            q, r, s = changes[i + 1], changes[i + 2], changes[i + 3]
            for k in range(rows):
                gradient[base + k] += (
                    p * hessian[a, k] + q * hessian[b, k] + r * hessian[c, k] + s * hessian[d, k]
                )
            i += 4
        else:
            if p != 0:
                for k in range(rows):
                    gradient[base + k] += p * hessian[a, k]
            i += 1


@callee
def _sweep(
    hessian: Array, penalty: Array, members: Array, starts: Array, shape: tuple, point: Array, x: Array,
    visit: Array,
) -> int:  # fmt: skip
    """Minimise a majoriser in each group marked in `visit`; returns how many coordinates moved."""
    lambda_, gradient, moved = shape[0], point[1], 0
    for group in range(len(visit)):
        if not visit[group]:
            continue
        first, last = starts[group], starts[group + 1]
        j = members[first]
        threshold = lambda_ * penalty[WEIGHT, j]
        if last - first == 1:
            # The loss is exact along one coordinate, so the tangent can be renewed at almost no cost.
            value, unit = point[0, j], penalty[UNITS, j]
            target = penalty[CURVATURE, j] * value - gradient[j]
            inverse = 1 / (penalty[CURVATURE, j] + lambda_ * penalty[RIDGE, j])
            for _ in range(6):
                excess = (
                    abs(target)
                    - lambda_ * penalty[SINGLE, j]
                    - unit * _fade(abs(value) * unit, threshold, shape)
                )
                before, value = value, np.copysign(max(excess, 0.0) * inverse, target)
                value = min(max(value, penalty[LOWER, j]), penalty[UPPER, j])
                if value == before:
                    break
            x[first] = value
        else:
            size = 0.0
            for i in range(first, last):
                j = members[i]
                size += (penalty[UNITS, j] * point[0, j]) ** 2
                x[i] = penalty[CURVATURE, j] * point[0, j] - gradient[j]
            _shrink(penalty, members, first, last, lambda_, _fade(np.sqrt(size), threshold, shape), x)
        changed = False
        for i in range(first, last):
            j = members[i]
            point[0, j], x[i] = x[i], x[i] - point[0, j]
            changed = changed or x[i] != 0
        if changed:
            _apply(hessian, members, x, first, last, gradient)
            moved += last - first
    return moved


@callee
def _examine(
    penalty: Array, members: Array, starts: Array, shape: tuple, point: Array, slopes: Array, free: Array,
    owners: Array, sizes: Array, visit: Array,
) -> tuple:  # fmt: skip
    """List the `free` coordinates, their groups and the objective's `slopes` in them, and mark whom to `visit`.

    Returns their count and the largest violations among them and among the others.
    """
    lambda_, count, inside, outside = shape[0], 0, 0.0, 0.0
    for group in range(len(sizes)):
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
    hessian: Array, penalty: Array, members: Array, starts: Array, shape: tuple, point: Array, trial: Array,
    x: Array,
) -> bool:  # fmt: skip
    """Move to an extrapolated `trial` if it is lower, once it has the bounds and the zero groups of `point`."""
    for group in range(len(starts) - 1):
        first, last, along, changed = starts[group], starts[group + 1], 0.0, False
        for i in range(first, last):
            along += penalty[UNITS, members[i]] ** 2 * point[0, members[i]] * trial[0, members[i]]
        for i in range(first, last):
            j = members[i]
            value = min(max(trial[0, j], penalty[LOWER, j]), penalty[UPPER, j])
            if (along <= 0 and penalty[WEIGHT, j] > 0) or (
                value * point[0, j] <= 0 and penalty[SINGLE, j] > 0
            ):
                value = 0.0
            trial[0, j], x[i] = value, value - trial[0, j]
            changed = changed or x[i] != 0
        if changed:
            _apply(hessian, members, x, first, last, trial[1])
    lower = _gain(penalty, members, starts, shape, point, trial) > 0
    if lower:
        _copy(trial, point)
    return lower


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
    hessian: Array, penalty: Array, shape: tuple, point: Array, count: int, free: Array, owners: Array,
    sizes: Array, factor: Array, arguments: Array,
) -> bool:  # fmt: skip
    """The Cholesky factor of the objective's Hessian in the free coordinates, or else of its tangent's.

    Returns whether it is the objective's own.
    """
    rows, size, lambda_, typical = uint64(len(hessian)), uint64(count), shape[0], 1e-200
    for j in range(len(hessian)):
        typical += 1e-3 * abs(hessian[j, j]) / len(hessian)
    concavity, floor = shape[3], 1e-13
    while floor < 1e6:
        for a in range(size):
            j, group = free[a], owners[a]
            base = j // rows * rows
            for b in range(a, size):
                other = free[b] - base
                factor[a * size + b] = hessian[j - base, other] if other < rows else 0.0
            factor[a * size + a] += lambda_ * penalty[RIDGE, j] + floor * (
                abs(factor[a * size + a]) + typical
            )
            length, threshold = sizes[group], lambda_ * penalty[WEIGHT, j]
            if length > 0 and threshold > 0:
                # A length bends across its direction v; only the taper bends along it.
                bend = _fade(length, threshold, shape) / length
                along = concavity if shape[1] * threshold < length < shape[2] * threshold else 0.0
                own = penalty[UNITS, j] ** 2 * point[0, j] / length
                for b in range(a, size):
                    if owners[b] != group:
                        break
                    both = own * penalty[UNITS, free[b]] ** 2 * point[0, free[b]] / length
                    factor[a * size + b] += (
                        bend * ((penalty[UNITS, j] ** 2 if a == b else 0.0) - both) - along * both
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
    hessian: Array, penalty: Array, members: Array, starts: Array, shape: tuple, point: Array, trial: Array,
    count: int, free: Array, owners: Array, sizes: Array, factor: Array, step: Array, image: Array, own: bool,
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
        a = size - one - back
        value = -step[a]
        for b in range(a + one, size):
            value -= factor[a * size + b] * step[b]
        step[a] = value / factor[a * size + a]
    for j in range(len(image)):
        image[j] = 0.0
    _apply(hessian, free, step, uint64(0), size, image)

    reach, stopped, stop, along = np.inf, -1, 0.0, 0.0
    for i in range(count):
        j, group = free[i], owners[i]
        alone = starts[group + 1] - starts[group] == 1
        kink = penalty[SINGLE, j] > 0 or (alone and penalty[WEIGHT, j] > 0)
        end = penalty[UPPER, j] if step[i] > 0 else penalty[LOWER, j]
        end = 0.0 if kink and step[i] * point[0, j] < 0 else end
        if step[i] != 0 and (end - point[0, j]) / step[i] < reach:
            reach, stopped, stop = (end - point[0, j]) / step[i], i, end
        along += penalty[UNITS, j] ** 2 * point[0, j] * step[i]
        if i + 1 == count or owners[i + 1] != group:
            if not alone and along < 0 and penalty[WEIGHT, j] > 0 and -(sizes[group] ** 2) / along < reach:
                reach, stopped = -(sizes[group] ** 2) / along, -1
            along = 0.0

    # Halve until the objective falls; a tangent's step is too short, so that is doubled while it does.
    length, taken = min(1.0, reach), 0.0
    for _ in range(12):
        for j in range(len(image)):
            trial[0, j], trial[1, j] = point[0, j], point[1, j] + (length - taken) * image[j]
        for i in range(count):
            j = free[i]
            trial[0, j] = min(
                max(trial[0, j] + (length - taken) * step[i], penalty[LOWER, j]), penalty[UPPER, j]
            )
        if length == reach and stopped >= 0:
            trial[0, free[stopped]] = stop
        if _gain(penalty, members, starts, shape, point, trial) > 0:
            _copy(trial, point)
            if length == reach:
                return 1 if stopped >= 0 else 0
            if own or length < 1:
                return 0
            length, taken = min(2 * length, reach), length
        elif taken > 0:
            break
        else:
            length *= 0.4
    return 0 if taken > 0 else -1


@kernel
def descend(
    hessian: Array, penalty: Array, members: Array, starts: Array, taper: Array,
    points: Array, lambdas: Array, tolerances: Array, chain: bool, first: int, most: int, largest: int,
    memory: Array, history: Array, small: Array, factor: Array, work: Array, integers: Array, visit: Array,
    arguments: Array,
) -> int:  # fmt: skip
    """Solve from lambda `first` on, in at most `most` iterations each. Returns where to go on from.

    Newton steps, on at most `largest` coordinates, begin once the sweeps have cost as much as a factor would.
    """
    trial, x, slopes, sizes = work[0:2], work[2], work[3], work[4, : len(visit)]
    free, owners, factored = integers[0], integers[1], integers[2]
    total, rows, depth, done = len(members), len(hessian), len(history) - 1, 0.0
    for index in range(first, len(lambdas)):
        point, tolerance, shape = (
            points[index],
            tolerances[index],
            (lambdas[index], taper[0], taper[1], taper[2]),
        )
        if chain and index > 0 and memory[ITERATIONS] == 0:
            _copy(points[index - 1], point)
            if index > 1 and lambdas[index - 2] > lambdas[index - 1]:
                reach = min(1.5, (lambdas[index - 1] - shape[0]) / (lambdas[index - 2] - lambdas[index - 1]))
                for side in range(2):
                    for j in range(total):
                        trial[side, j] = point[side, j] + reach * (
                            point[side, j] - points[index - 2, side, j]
                        )
                _attempt(hessian, penalty, members, starts, shape, point, trial, x)
        spent, outcome, before, own, linked, idle, best = 0.0, -1, np.inf, True, False, 0, np.inf
        memory[EAGER] = max(memory[EAGER] - 1, 0)
        memory[STORED] *= chain
        while memory[ITERATIONS] < most:
            count, inside, outside = _examine(
                penalty, members, starts, shape, point, slopes, free, owners, sizes, visit
            )
            if before < np.inf:
                memory[TRUSTED], before = own and inside < 0.3 * before, np.inf
            if not max(inside, outside) > tolerance:
                break
            if max(inside, outside) < best:
                best, idle = max(inside, outside), 0
            if idle > 3:
                break
            if done > _WORK_PER_CALL and memory[ITERATIONS] > 0:
                return index
            memory[ITERATIONS] += 1

            same = memory[TRUSTED] != 0 and count == memory[FACTORED]
            for i in range(count if same else 0):
                same = same and free[i] == factored[i]
            cost = 1.0 * count * (rows + count) + (0.0 if same else count * count * (4 + count / 30))
            due = spent >= cost * (0.1 if memory[EAGER] else 1.0) or (same and inside > outside)
            if count <= largest and inside > tolerance and (due or outcome == 1):
                if not same:
                    own = _factorise(
                        hessian, penalty, shape, point, count, free, owners, sizes, factor, arguments
                    )
                    memory[FACTORED], memory[EAGER] = count, 2 if spent >= cost else memory[EAGER]
                    memory[FACTORS] += 1
                    for i in range(count):
                        factored[i] = free[i]
                outcome = _newton(
                    hessian, penalty, members, starts, shape, point, trial, count, free, owners, sizes, factor,
                    slopes, x, own,
                )  # fmt: skip
                memory[STEPS] += 1
                idle += outcome < 0
                spent, before, linked, done = 0.0, inside, False, done + cost
                continue

            _copy(point, trial)
            moved = _sweep(hessian, penalty, members, starts, shape, point, x, visit)
            memory[SWEEPS] += 1
            cost = moved * rows + 150.0 * total
            spent, done, outcome, idle = spent + cost, done + cost, -1, idle + (moved == 0)
            slot = memory[STORED] % depth
            for side in range(3):
                for j in range(total):
                    value = point[side, j] if side < 2 else point[0, j] - trial[0, j]
                    if linked:
                        history[slot, side, j] = value - history[depth, side, j]
                    history[depth, side, j] = value
            memory[STORED] += linked
            linked = True
            if memory[STORED]:
                _anderson(point, history, small, memory[STORED], trial)
                if not _attempt(hessian, penalty, members, starts, shape, point, trial, x):
                    memory[STORED] = 0
        memory[ITERATIONS] = 0
    return len(lambdas)
