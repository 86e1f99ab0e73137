"""Newton steps in the free coordinates."""

import numpy as np

from shrinkage._support.compiled.decorators import callee
from shrinkage._support.compiled.pointers import (
    Pointer,
    add,
    after,
    cholesky,
    clear,
    copy,
    scalar_code,
    solve_negated,
)
from shrinkage.solvers.inner.blocks.penalty import Groups, gain, group_slope
from shrinkage.solvers.inner.blocks.quadratic import DENSE, Quadratic, entries, flush, push
from shrinkage.solvers.inner.blocks.scratch import Scratch

# How a Newton step ends: the objective did not fall; it did; or it did, and a coordinate ceased to be free.
FAILED, FELL, STOPPED = range(3)


@callee
def factorise(
    model: Quadratic, groups: Groups, lambda_: float, point: Pointer, count: int, scratch: Scratch
) -> bool:
    """The Cholesky factor of the objective's Hessian in the free coordinates, or else of its tangent's.

    Returns whether it is the objective's own.
    """
    scalar_code()
    free, owners, metric = scratch.free, scratch.owners, groups.metric
    typical = 1e-3 * groups.mean_curvature
    # The floor makes up for the rounding of a singular H.
    concavity, floor, along, end = groups.concavity, 1e-6 if model.form == DENSE else 1e-13, 0.0, 0
    while floor < 1e6:
        for a in range(count):
            j, group, row = free[a], owners[a], after(scratch.factor, a * count)
            entries(model, j, after(free, a), count - a, after(row, a))
            row[a] += lambda_ * groups.ridge[j] + floor * (abs(row[a]) + typical)
            length, threshold = scratch.sizes[group], lambda_ * groups.weights[group]
            if length == 0 or threshold == 0:
                continue
            if a == 0 or owners[a - 1] != group:
                # A length bends only across its direction. But a group that is pushed towards zero is given
                # the curvature along it that lands it there, as in primal-dual methods. At the end it is 0.
                along, end = 0.0, a
                while end < count and owners[end] == group:
                    along, end = along + scratch.slopes[end] * point[free[end]], end + 1
                along = max(along, 0.0) / (length * length) if end > a + 1 else 0.0
                if groups.knee * threshold < length < groups.gamma * threshold:
                    along -= concavity
            bend, own = group_slope(groups, length, threshold) / length, metric[j] * point[j] / length
            for b in range(a, end):
                both = own * (metric[free[b]] * point[free[b]] / length)
                row[b] += bend * ((metric[j] if a == b else 0.0) - both) + along * both
        if cholesky(scratch.factor, count, scratch.arguments):
            break
        concavity, floor = 0.0, floor * (1.0 if concavity else 100.0)
    return concavity == groups.concavity


@callee
def _first_kink(groups: Groups, point: Pointer, count: int, scratch: Scratch) -> tuple:
    """How far along the step a coordinate meets a kink or a bound, or a group passes zero.

    Returns that, the range of those coordinates, and their value there.
    """
    scalar_code()
    step, owners, starts = scratch.slopes, scratch.owners, groups.starts
    reach, first, last, value, along = np.inf, 0, 0, 0.0, 0.0
    for i in range(count):
        j, group = scratch.free[i], owners[i]
        alone, penalized = starts[group + 1] - starts[group] == 1, groups.weights[group] > 0
        end = groups.upper[j] if step[i] > 0 else groups.lower[j]
        if step[i] * point[j] < 0 and (groups.single[j] > 0 or (alone and penalized)):
            end = 0.0
        if step[i] != 0 and (end - point[j]) / step[i] < reach:
            reach, first, last, value = (end - point[j]) / step[i], j, j + 1, end
        along += groups.metric[j] * point[j] * step[i]
        if i + 1 == count or owners[i + 1] != group:
            passing = -scratch.sizes[group] * scratch.sizes[group] / along
            if not alone and penalized and along < 0 and passing < reach:
                reach, first, last, value = passing, starts[group], starts[group + 1], 0.0
            along = 0.0
    return reach, first, last, value


@callee
def newton_step(
    model: Quadratic, groups: Groups, lambda_: float, point: Pointer, count: int, scratch: Scratch, own: bool,
    radius: float,
) -> int:  # fmt: skip
    """Turn the `slopes` into a Newton step, and search along it as far as the first kink or bound."""
    scalar_code()
    step, free, trial, direction = scratch.slopes, scratch.free, scratch.trial, scratch.spare
    size, longest = 2 * model.total + model.backlog, np.inf
    solve_negated(scratch.factor, count, step)
    clear(direction, size)
    for i in range(count):
        direction[free[i]], longest = step[i], min(longest, 2 * radius / abs(step[i]))
        push(model, free[i], step[i])
    flush(model, direction, np.bool_(False))
    reach, first, last, value = _first_kink(groups, point, count, scratch)

    # Shorten until the objective falls; a tangent's step is too short, so that is doubled while it does.
    longest = min(longest, reach)
    length, taken = min(1.0, longest), 0.0
    for _ in range(16):
        copy(point, trial, size)
        add(length - taken, direction, trial, size)
        for j in range(model.total):
            trial[j] = min(max(trial[j], groups.lower[j]), groups.upper[j])
        if length == reach:
            for j in range(first, last):
                push(model, j, value - trial[j])
                trial[j] = value
            flush(model, trial, np.bool_(False))
        if gain(groups, lambda_, point, trial) > 0:
            copy(trial, point, size)
            if length == reach:
                return STOPPED
            if own or length < 1:
                return FELL
            length, taken = min(2 * length, longest), length
        elif taken > 0:
            break
        else:
            length *= 0.6
    return FELL if taken > 0 else FAILED
