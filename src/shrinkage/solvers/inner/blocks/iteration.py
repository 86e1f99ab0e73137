"""The iteration: sweeps over the groups, and when to take a Newton step instead."""

import numpy as np
from numpy import uint64

from shrinkage._support.arrays import Array
from shrinkage._support.compiled.decorators import callee, kernel
from shrinkage.solvers.inner.blocks import CURVATURE, LOWER, RIDGE, SINGLE, UNITS, UPPER, WEIGHT
from shrinkage.solvers.inner.blocks.extrapolation import anderson, attempt, extrapolate, record
from shrinkage.solvers.inner.blocks.newton import Scratch, factorise, newton_step
from shrinkage.solvers.inner.blocks.penalty import Groups, group_slope, shrink_group
from shrinkage.solvers.inner.blocks.quadratic import Quadratic, copy_point, flush, pending, push

# What a solver remembers between calls: the size of its factor and whether that still serves, the length of
# its history, the iterations at an unfinished lambda, and whether sweeps have lately proved too slow.
FACTORED, TRUSTED, STORED, ITERATIONS, EAGER = range(5)
# Multiplications between chances for Ctrl-C.
_WORK_PER_CALL = 1e9


@callee
def _sweep(model: Quadratic, groups: Groups, shape: tuple, point: Array, x: Array, visit: Array) -> int:
    """Minimise a majoriser in each group marked in `visit`; returns how many coordinates moved."""
    penalty, members, starts = groups
    lambda_, gradient, moved = shape[0], point[1], 0
    for group in range(len(visit)):
        if not visit[group]:
            continue
        first, last, size = starts[group], starts[group + 1], 0.0
        for i in range(first, last):
            j = members[i]
            x[i] = penalty[CURVATURE, j] * point[0, j] - gradient[j] - pending(model, j)
            size += (penalty[UNITS, j] * point[0, j]) ** 2
        j = members[first]
        threshold = lambda_ * penalty[WEIGHT, j]
        if last - first == 1:
            # The loss is exact along one coordinate, so the tangent can be renewed at almost no cost.
            value, unit, target = point[0, j], penalty[UNITS, j], x[first]
            inverse = 1 / (penalty[CURVATURE, j] + lambda_ * penalty[RIDGE, j])
            for _ in range(6):
                slope = lambda_ * penalty[SINGLE, j] + unit * group_slope(abs(value) * unit, threshold, shape)
                before, value = value, np.copysign(max(abs(target) - slope, 0.0) * inverse, target)
                value = min(max(value, penalty[LOWER, j]), penalty[UPPER, j])
                if value == before:
                    break
            x[first] = value
        else:
            shrink_group(
                penalty, members, first, last, lambda_, group_slope(np.sqrt(size), threshold, shape), x
            )
        for i in range(first, last):
            j = members[i]
            if x[i] != point[0, j]:
                push(model, j, x[i] - point[0, j], gradient)
                point[0, j] = x[i]
                moved += 1
    flush(model, gradient)
    return moved


@callee
def _examine(groups: Groups, shape: tuple, point: Array, scratch: Scratch) -> tuple:
    """List the `free` coordinates, their groups and the objective's `slopes`, and mark whom to `visit`.

    Returns their count and the largest violations among them and among the others.
    """
    penalty, members, starts = groups
    slopes, free, owners = scratch.slopes, scratch.free, scratch.owners
    sizes, visit = scratch.sizes, scratch.visit
    lambda_, count, inside, outside = shape[0], 0, 0.0, 0.0
    for group in range(len(starts) - 1):
        first, last, size = starts[group], starts[group + 1], 0.0
        for i in range(first, last):
            size += (penalty[UNITS, members[i]] * point[0, members[i]]) ** 2
        size = sizes[group] = np.sqrt(size)
        joint = group_slope(size, lambda_ * penalty[WEIGHT, members[first]], shape)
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
def _extent(penalty: Array, point: Array, with_gradient: bool) -> float:
    """The largest coefficient, to which a typical step down the gradient may be added."""
    largest, steepest, curvature = 0.0, 0.0, 0.0
    for j in range(uint64(point.shape[1])):
        largest, steepest = max(largest, abs(point[0, j])), max(steepest, abs(point[1, j]))
        curvature += penalty[CURVATURE, j]
    return largest + with_gradient * steepest * point.shape[1] / curvature


@kernel
def descend(
    model: Quadratic, groups: Groups, taper: Array, problems: tuple, chain: bool, first: int, limits: tuple,
    scratch: Scratch,
) -> int:  # fmt: skip
    """Solve from lambda `first` on, in at most `most` iterations each. Returns where to go on from.

    Newton steps, on at most `largest` coordinates, begin once the sweeps have cost as much as a factor would.
    """
    penalty, members, _ = groups
    (points, lambdas, tolerances), (most, largest) = problems, limits
    memory, history, trial = scratch.memory, scratch.history, scratch.trial
    free, factored = scratch.free, scratch.factored
    total, rows, depth, done = len(members), len(model.hessian), len(history) - 1, 0.0
    for index in range(first, len(lambdas)):
        point, tolerance = points[index], tolerances[index]
        shape = lambdas[index], taper[0], taper[1], taper[2]
        if chain and index > 0 and memory[ITERATIONS] == 0:
            copy_point(points[index - 1], point)
            known, stride = 1, 0.6 * (lambdas[index - 1] - lambdas[index])
            while known < min(index, 3) and lambdas[index - known - 1] - lambdas[index - known] > stride > 0:
                known += 1
            if known > 1:
                extrapolate(points, lambdas, index, known, trial)
                attempt(model, groups, shape, point, trial)
        # Of the last Newton step: how it ended, the violation before it, and whether it was the true one.
        outcome, before, own = -1, np.inf, True
        # The sweeps' cost since then, and whether the last iteration was one.
        spent, patience, linked = 0.0, 1.0, False
        best, idle = np.inf, 0
        # With no penalty far out, the model can be unbounded below, so the solver returns beyond this radius.
        radius = 30 * _extent(penalty, point, np.bool_(True)) if taper[2] else np.inf
        memory[EAGER] = max(memory[EAGER] - 1, 0)
        memory[STORED] *= chain
        while memory[ITERATIONS] < most and idle < 4:
            count, inside, outside = _examine(groups, shape, point, scratch)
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
                    own = factorise(model.hessian, penalty, shape, point, count, scratch)
                    memory[FACTORED], memory[EAGER] = count, 2 if spent >= cost * patience else memory[EAGER]
                    for i in range(count):
                        factored[i] = free[i]
                outcome = newton_step(model, groups, shape, point, count, scratch, own, radius)
                if outcome < 0 or not own:  # near a saddle, sweeps do as well for less
                    patience, idle = min(2 * patience, 8.0), idle + (outcome < 0)
                spent, before, linked, done = 0.0, inside, False, done + cost
                continue

            copy_point(point, trial)
            moved = _sweep(model, groups, shape, point, scratch.spare, scratch.visit)
            cost = moved * rows + 200.0 * total + 20 * len(model.rows)
            spent, done, outcome, idle = spent + cost, done + cost, -1, idle + (moved == 0)
            record(point, trial, history, memory[STORED] % depth if linked else -1)
            memory[STORED], linked = memory[STORED] + linked, True
            if memory[STORED]:
                anderson(point, history, scratch.small, memory[STORED], trial)
                memory[STORED] *= attempt(model, groups, shape, point, trial)
        memory[ITERATIONS] = 0
    return len(lambdas)
