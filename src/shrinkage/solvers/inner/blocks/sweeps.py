"""Sweeps over the groups, and the look at the optimality conditions that prepares them."""

import math

import numpy as np

from shrinkage._support.compiled.decorators import callee
from shrinkage._support.compiled.pointers import Pointer, after, copy, scalar_code
from shrinkage.penalties.terms import descent_rate
from shrinkage.solvers.inner.blocks.extrapolation import anderson, attempt
from shrinkage.solvers.inner.blocks.penalty import Groups, group_slope, shrink_group
from shrinkage.solvers.inner.blocks.quadratic import Quadratic, flush, push, read, resume
from shrinkage.solvers.inner.blocks.scratch import (
    ITERATIONS,
    RATIO,
    STORED,
    Scratch,
)

# All else in a sweep takes as long as so many multiplications for each coordinate.
_WORK_PER_COORDINATE = 200.0
# The most sweeps for which a backlog is kept.
_LAZY_SWEEPS = 100
# The share of the expected change at which the violation is measured; measuring too early costs a sweep's time.
_CAUTION = 0.8
# A group at zero is swept if its squared pull is this share of what would move it.
_NEAR = 0.95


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
def mixed_sweep(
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
def lazy_sweeps(
    model: Quadratic, groups: Groups, lambda_: float, point: Pointer, scratch: Scratch, goal: float
) -> float:
    """Sweep to a violation of `goal`, reading all gradients only when the changes suggest it. Returns the work."""
    scalar_code()
    size, trial, measures, done = 2 * model.total + model.backlog, scratch.trial, scratch.measures, 0.0
    scratch.memory[STORED] = 0  # earlier sweeps have other gradients beside their backlogs
    for turn in range(_LAZY_SWEEPS):
        work, largest = mixed_sweep(model, groups, lambda_, point, scratch, turn > 0, np.bool_(True))
        done += work
        scratch.memory[ITERATIONS] += turn > 0
        if not largest > goal * measures[RATIO] or turn == _LAZY_SWEEPS - 1:
            copy(point, trial, size)
            resume(model, trial)
            flush(model, trial, np.bool_(False))
            _, inside, outside = examine(groups, lambda_, trial, scratch)
            worst = max(inside, outside)
            measures[RATIO] = min(
                max(_CAUTION * largest / (worst + 1e-300), 0.5 * measures[RATIO], 1e-3), 4.0
            )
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
def examine(groups: Groups, lambda_: float, point: Pointer, scratch: Scratch) -> tuple:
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
