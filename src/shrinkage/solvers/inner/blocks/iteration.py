"""The iteration: sweeps over the groups, and when to take a Newton step instead."""

from typing import NamedTuple

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage._support.compiled.decorators import callee, kernel
from shrinkage._support.compiled.pointers import Pointer, after, copy, pointers, scalar_code
from shrinkage.solvers.inner.blocks.extrapolation import attempt, extrapolate
from shrinkage.solvers.inner.blocks.newton import FAILED, STOPPED, factorise, newton_step
from shrinkage.solvers.inner.blocks.penalty import Groups
from shrinkage.solvers.inner.blocks.quadratic import Quadratic, flush, push
from shrinkage.solvers.inner.blocks.scratch import (
    EAGER,
    FACTORED,
    ITERATIONS,
    RADIUS,
    SPENT,
    STORED,
    TRUSTED,
    Scratch,
)
from shrinkage.solvers.inner.blocks.sweeps import examine, lazy_sweeps, mixed_sweep

# Multiplications between chances for Ctrl-C.
_WORK_PER_CALL = 1e9
# A backlog is in float32, so it is emptied once the violation has fallen by this factor.
_FINEST = 1e-4
# With no penalty far out, or in a tangent that has none, a singular model is unbounded below. So the solver returns
# once a coefficient is this many times the start's largest plus a step down the gradient.
_TAPERED_REACH, _REACH = 30.0, 1e4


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
    memory, measures, total, done = scratch.memory, scratch.measures, model.total, 0.0
    point, lambda_ = after(problems.points, (2 * total + model.backlog) * index), problems.lambdas[index]
    if memory[ITERATIONS] == 0:
        measures[SPENT] = 0.0
        step = _largest(after(point, total), total) / groups.mean_curvature
        measures[RADIUS] = (_TAPERED_REACH if groups.concavity else _REACH) * (_largest(point, total) + step)
    tolerance, radius = problems.tolerances[index], measures[RADIUS]
    # Of the last Newton step: how it ended, the violation before it, and whether it was the true one.
    outcome, before, own = FAILED, np.inf, True
    # The sweeps' cost since then, and whether the last iteration was one.
    spent, patience, linked, best, idle = measures[SPENT], 1.0, False, np.inf, 0
    while memory[ITERATIONS] < problems.most_iterations and idle < 4:
        count, inside, outside = examine(groups, lambda_, point, scratch)
        worst = max(inside, outside)
        if before < np.inf:
            memory[TRUSTED], before = own and inside < 0.4 * before, np.inf
        if not worst > tolerance or _largest(point, total) > radius:
            break
        if worst < best:
            best, idle = worst, 0
        if done > _WORK_PER_CALL:
            measures[SPENT] = spent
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
            cost = lazy_sweeps(model, groups, lambda_, point, scratch, max(tolerance, _FINEST * worst))
        else:
            cost = mixed_sweep(model, groups, lambda_, point, scratch, np.bool_(linked), np.bool_(False))[0]
        spent, done, idle = spent + cost, done + cost, idle + (cost == 0)
        outcome, linked = FAILED, True
    memory[ITERATIONS] = 0
    return done


@kernel
def descend(quadratic: Quadratic, penalty: Groups, given: Problems, arrays: Scratch, first: int) -> int:
    """Solve from lambda `first` on, for about a second at most. Returns where to go on from."""
    scalar_code()
    model, groups = pointers(quadratic), pointers(penalty)
    problems, scratch, count = pointers(given), pointers(arrays), len(given.lambdas)
    memory, size, done = scratch.memory, 2 * model.total + model.backlog, 0.0
    # Groups enter a wide fit at almost every lambda, and past such kinks a line predicts better than a parabola.
    earlier = 2 if model.backlog else 3
    if first == 0 and problems.known:  # the earlier solution comes with the gradient of the later
        for j in range(model.total):
            push(model, j, problems.points[j] - problems.points[size + j])
        flush(model, problems.points, np.bool_(False))
    for index in range(max(first, problems.known), count):
        point = after(problems.points, index * size)
        if problems.chain and index > 0 and memory[ITERATIONS] == 0:
            copy(after(point, -size), point, size)
            if extrapolate(problems.points, size, problems.lambdas, index, earlier, scratch.trial):
                attempt(model, groups, problems.lambdas[index], point, scratch.trial, np.bool_(False))
        memory[EAGER] -= memory[EAGER] > 0
        memory[STORED] *= problems.chain
        done += _converge(model, groups, problems, index, scratch)
        if done > _WORK_PER_CALL:
            return index + (memory[ITERATIONS] == 0)
    return count
