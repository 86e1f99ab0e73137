"""The iteration: sweeps over the groups, and when to take a Newton step instead."""

import math
from typing import NamedTuple

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage._support.compiled.decorators import callee, kernel
from shrinkage.penalties.terms import descent_rate
from shrinkage.solvers.inner.blocks.extrapolation import anderson, attempt, extrapolate
from shrinkage.solvers.inner.blocks.newton import FAILED, STOPPED, Scratch, factorise, newton_step
from shrinkage.solvers.inner.blocks.penalty import Groups, group_slope, shrink_group
from shrinkage.solvers.inner.blocks.pointers import Pointer, after, copy, pointers, scalar_code
from shrinkage.solvers.inner.blocks.quadratic import Quadratic, flush, push, read, resume

# What a solver remembers between calls: the size of its factor and whether that still serves, the length of
# its history, the iterations at an unfinished lambda, and whether sweeps have lately proved too slow.
FACTORED, TRUSTED, STORED, ITERATIONS, EAGER, MEMORY = range(6)
# Multiplications between chances for Ctrl-C, and as many as all else in a sweep takes for each coordinate.
_WORK_PER_CALL, _WORK_PER_COORDINATE = 1e9, 200.0
# A backlog is kept for at most so many sweeps, and until the violation has fallen by this factor, as it is in float32.
_LAZY_SWEEPS, _FINEST = 100, 1e-4
# The share of the expected change at which the violation is measured; measuring too early costs a sweep's time.
_CAUTION = 0.8
# A group at zero is swept if its squared pull is this share of what would move it.
_NEAR = 0.95


class Problems(NamedTuple):
    """A point for each lambda, and how to solve them. `chain` is as for `InnerSolver.solve`."""

    points: Array
    lambdas: Array
    tolerances: Array
    known: int  # the leading points that are solutions already, which is 0 or 2
    chain: bool
    most_iterations: int
    largest_factor: int


@callee
def _sweep(model: Quadratic, groups: Groups, lambda_: float, point: Pointer, scratch: Scratch) -> tuple:
    """Minimise a majoriser in each group that is not idle, and leave the changes in the image.

    Returns how many coordinates moved, and the largest change of a coordinate's own gradient.
    """
    scalar_code()
    starts, curvature, total, moved, largest = groups.starts, groups.curvature, model.total, 0, 0.0
    z, x = scratch.spare, after(scratch.spare, total)
    for group in range(groups.number):
        first, last, size = starts[group], starts[group + 1], scratch.sizes[group]
        if size < 0:
            continue
        for j in range(first, last):
            z[j] = point[total + j]
        read(model, first, last, z)
        for j in range(first, last):
            z[j] = curvature[j] * point[j] - z[j]
        threshold = lambda_ * groups.weights[group]
        if last - first == 1:
            x[first] = _shrink_one(groups, first, lambda_, threshold, z[first], point[first])
        else:
            shrink_group(groups, first, last, lambda_, group_slope(groups, size, threshold), z, x)
        for j in range(first, last):
            if x[j] != point[j]:
                push(model, j, x[j] - point[j])
                largest = max(largest, abs(x[j] - point[j]) * curvature[j])
                point[j], moved = x[j], moved + 1
    return moved, largest


@callee
def _mixed_sweep(
    model: Quadratic, groups: Groups, lambda_: float, point: Pointer, scratch: Scratch, linked: bool, lazily: bool
) -> tuple:  # fmt: skip
    """A sweep and its extrapolation. It is `linked` if the last change of `point` was one too.

    Returns its work, which is 0 if nothing moved, and its largest change.
    """
    scalar_code()
    memory, total = scratch.memory, model.total
    copy(point, scratch.trial, total)
    resume(model, point)
    moved, largest = _sweep(model, groups, lambda_, point, scratch)
    flush(model, point, lazily)
    memory[STORED] += linked
    mixed = anderson(point, 2 * total + model.backlog, total, memory[STORED], linked, scratch)
    if not (mixed and attempt(model, groups, lambda_, point, scratch.trial, lazily)):
        memory[STORED] = 0
    return moved * (model.width + model.read_cost) + (moved > 0) * total * _WORK_PER_COORDINATE, largest


@callee
def _lazy_sweeps(
    model: Quadratic, groups: Groups, lambda_: float, point: Pointer, scratch: Scratch, goal: float
) -> float:
    """Sweep to a violation of `goal`, reading all gradients only when the changes suggest it. Returns the work."""
    scalar_code()
    size, trial, ratio, done = 2 * model.total + model.backlog, scratch.trial, scratch.ratio, 0.0
    scratch.memory[STORED] = 0  # earlier sweeps have other gradients beside their backlogs
    for turn in range(_LAZY_SWEEPS):
        work, largest = _mixed_sweep(model, groups, lambda_, point, scratch, turn > 0, np.bool_(True))
        done += work
        if not largest > goal * ratio[0] or turn == _LAZY_SWEEPS - 1:
            copy(point, trial, size)
            resume(model, trial)
            flush(model, trial, np.bool_(False))
            _, inside, outside = _examine(groups, lambda_, trial, scratch)
            worst = max(inside, outside)
            ratio[0] = min(max(_CAUTION * largest / (worst + 1e-300), 0.5 * ratio[0], 1e-3), 4.0)
            if not worst > goal or work == 0:
                break
    copy(trial, point, size)
    return done


@callee
def _shrink_one(groups: Groups, j: int, lambda_: float, threshold: float, z: float, value: float) -> float:
    """The loss is exact along one coordinate, so the tangent at `value` can be renewed at almost no cost."""
    unit, inverse = math.sqrt(groups.metric[j]), 1 / (groups.curvature[j] + lambda_ * groups.ridge[j])
    for _ in range(6):
        slope = lambda_ * groups.single[j] + unit * group_slope(groups, abs(value) * unit, threshold)
        before, value = value, (z - min(max(z, -slope), slope)) * inverse
        value = min(max(value, groups.lower[j]), groups.upper[j])
        if value == before:
            break
    return value


@callee
def _examine(groups: Groups, lambda_: float, point: Pointer, scratch: Scratch) -> tuple:
    """List the `free` coordinates, their groups and the objective's `slopes`, and find the groups' `sizes`.

    Returns their count and the largest violations among them and among the others.
    """
    scalar_code()
    starts, metric, lower, upper = groups.starts, groups.metric, groups.lower, groups.upper
    gradient, count, inside, outside = after(point, starts[groups.number]), 0, 0.0, 0.0
    for group in range(groups.number):
        first, last, size = starts[group], starts[group + 1], 0.0
        for j in range(first, last):
            size += metric[j] * point[j] * point[j]
        size = math.sqrt(size)
        joint = group_slope(groups, size, lambda_ * groups.weights[group])
        bend, pull, largest = joint / size if size > 0 else 0.0, 0.0, 0.0
        for j in range(first, last):
            coef, single = point[j], lambda_ * groups.single[j]
            slope = gradient[j] + (lambda_ * groups.ridge[j] + bend * metric[j]) * coef
            smooth = coef != 0 or (single == 0 and (size > 0 or joint == 0))
            if smooth and lower[j] < coef < upper[j]:
                slope += math.copysign(single, coef)
                scratch.slopes[count], scratch.free[count], scratch.owners[count] = slope, j, group
                count, inside = count + 1, max(inside, abs(slope))
            else:
                rate = max(descent_rate(coef, slope, single, lower[j], upper[j]), 0.0)
                pull, largest = pull + rate * rate / metric[j], max(largest, rate)
        scratch.sizes[group] = size if size > 0 or pull >= _NEAR * joint * joint else -1.0
        if size > 0:
            outside = max(outside, largest)
        elif pull > joint * joint:
            outside = max(outside, largest * (1 - joint / math.sqrt(pull)))
    return count, inside, outside


@callee
def _largest(values: Pointer, count: int) -> float:
    scalar_code()
    largest = 0.0
    for j in range(count):
        largest = max(largest, abs(values[j]))
    return largest


@callee
def _has_factor(scratch: Scratch, count: int) -> bool:
    """Whether the last factor is of the coordinates that are free now, and still serves."""
    if not scratch.memory[TRUSTED] or count != scratch.memory[FACTORED]:
        return False
    for i in range(count):  # noqa: SIM110
        if scratch.free[i] != scratch.factored[i]:
            return False
    return True


@callee
def _converge(model: Quadratic, groups: Groups, problems: Problems, index: int, scratch: Scratch) -> float:
    """Iterate at one lambda. Returns the work, with ITERATIONS left above 0 if Ctrl-C is to have its chance.

    Newton steps begin once the sweeps have cost as much as a factor would.
    """
    scalar_code()
    memory, total, done = scratch.memory, model.total, 0.0
    point, lambda_ = after(problems.points, (2 * total + model.backlog) * index), problems.lambdas[index]
    tolerance, radius = problems.tolerances[index], np.inf
    if groups.concavity:
        # With no penalty far out, the model can be unbounded below, so the solver returns beyond this radius.
        step = _largest(after(point, total), total) / groups.mean_curvature
        radius = 30 * (_largest(point, total) + step)
    # Of the last Newton step: how it ended, the violation before it, and whether it was the true one.
    outcome, before, own = FAILED, np.inf, True
    # The sweeps' cost since then, and whether the last iteration was one.
    spent, patience, linked, best, idle = 0.0, 1.0, False, np.inf, 0
    while memory[ITERATIONS] < problems.most_iterations and idle < 4:
        count, inside, outside = _examine(groups, lambda_, point, scratch)
        worst = max(inside, outside)
        if before < np.inf:
            memory[TRUSTED], before = own and inside < 0.4 * before, np.inf
        if not worst > tolerance or (radius < np.inf and _largest(point, total) > radius):
            break
        if worst < best:
            best, idle = worst, 0
        if done > _WORK_PER_CALL:
            return done
        memory[ITERATIONS] += 1

        same = _has_factor(scratch, count)
        cost = count * (model.width + 2.0 * count) + total * model.read_cost
        cost += 0.0 if same else count * (count * (15 + count / 25 + 0.5 * model.read_cost))
        # A factor of all coordinates is likely to serve many lambdas. With a backlog it would seldom serve two.
        share = 2.0 if model.backlog else 0.2 if memory[EAGER] or count == total else 1.0
        due = spent >= cost * patience * share or (same and inside > outside)
        if (due or outcome == STOPPED) and count <= problems.largest_factor and inside > tolerance:
            if not same:
                own = factorise(model, groups, lambda_, point, count, scratch)
                memory[FACTORED], memory[EAGER] = count, 2 if spent >= cost * patience else memory[EAGER]
                for i in range(count):
                    scratch.factored[i] = scratch.free[i]
            outcome = newton_step(model, groups, lambda_, point, count, scratch, own, radius)
            if outcome == FAILED or not own:  # near a saddle, sweeps do as well for less
                patience, idle = min(2 * patience, 8.0), idle + (outcome == FAILED)
            spent, before, linked, done = 0.0, inside, False, done + cost
            continue

        if model.backlog and not groups.concavity:
            cost = _lazy_sweeps(model, groups, lambda_, point, scratch, max(tolerance, _FINEST * worst))
        else:
            cost = _mixed_sweep(model, groups, lambda_, point, scratch, np.bool_(linked), np.bool_(False))[0]
        spent, done, idle = spent + cost, done + cost, idle + (cost == 0)
        outcome, linked = FAILED, True
    memory[ITERATIONS] = 0
    return done


@kernel
def descend(quadratic: Quadratic, penalty: Groups, given: Problems, arrays: Scratch, first: int) -> int:
    """Solve from lambda `first` on, for about a second at most. Returns where to go on from."""
    scalar_code()
    model, groups, problems, scratch = (
        pointers(quadratic),
        pointers(penalty),
        pointers(given),
        pointers(arrays),
    )
    count = len(given.lambdas)
    memory, size, done = scratch.memory, 2 * model.total + model.backlog, 0.0
    if first == 0 and problems.known:  # the earlier solution comes with the gradient of the later
        for j in range(model.total):
            push(model, j, problems.points[j] - problems.points[size + j])
        flush(model, problems.points, np.bool_(False))
    for index in range(max(first, problems.known), count):
        point = after(problems.points, index * size)
        if problems.chain and index > 0 and memory[ITERATIONS] == 0:
            copy(after(point, -size), point, size)
            if extrapolate(
                problems.points, size, problems.lambdas, index, 2 if model.backlog else 3, scratch.trial
            ):
                attempt(model, groups, problems.lambdas[index], point, scratch.trial, np.bool_(False))
        memory[EAGER] -= memory[EAGER] > 0
        memory[STORED] *= problems.chain
        done += _converge(model, groups, problems, index, scratch)
        if done > _WORK_PER_CALL:
            return index + (memory[ITERATIONS] == 0)
    return count
