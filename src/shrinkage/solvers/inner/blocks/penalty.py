"""The penalty in the kernels: its slope, its proximal map and its change."""

from typing import NamedTuple

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage._support.compiled.decorators import callee, kernel
from shrinkage.penalties.groups import GroupTerms
from shrinkage.solvers.inner.blocks import CURVATURE, LOWER, RIDGE, SINGLE, UNITS, UPPER, WEIGHT


class Groups(NamedTuple):
    """The penalty's rows, the coordinates in order of group, and where each group starts among them."""

    penalty: Array
    members: Array
    starts: Array

    @classmethod
    def of(cls, terms: GroupTerms, curvature: Array) -> "Groups":
        """The terms, with a diagonal that lies above each group's block of H."""
        rows = terms.within * terms.l1, terms.l2, terms.lower, terms.upper, terms.units, terms.weights
        return cls(np.stack([*rows, curvature]), *(values.astype(np.uint64) for values in terms.layout))


@callee
def group_slope(size: float, threshold: float, shape: tuple) -> float:
    """The slope of a group's penalty in its length."""
    if shape[3] == 0:
        return threshold
    return min(threshold, max(shape[2] * threshold - size, 0.0) * shape[3])


@callee
def shrink_group(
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
def shrink_rows(groups: Groups, lambdas: Array, values: Array, x: Array) -> Array:
    """The proximal map of a convex penalty in the metric of its CURVATURE row, for each row of `values`."""
    penalty, members, starts = groups
    for row in range(len(values)):
        for i in range(len(members)):
            x[i] = values[row, members[i]] * penalty[CURVATURE, members[i]]
        for group in range(len(starts) - 1):
            joint = lambdas[row] * penalty[WEIGHT, members[starts[group]]]
            shrink_group(penalty, members, starts[group], starts[group + 1], lambdas[row], joint, x)
        for i in range(len(members)):
            values[row, members[i]] = x[i]
    return values


@callee
def gain(groups: Groups, shape: tuple, point: Array, trial: Array) -> float:
    """How far the objective falls from `point` to `trial`, formed from differences so that little cancels."""
    penalty, members, starts = groups
    lambda_, total = shape[0], 0.0
    for group in range(len(starts) - 1):
        old, new, difference = 0.0, 0.0, 0.0
        for i in range(starts[group], starts[group + 1]):
            j = members[i]
            a, b, square = point[0, j], trial[0, j], penalty[UNITS, j] ** 2
            total += 0.5 * (b - a) * (point[1, j] + trial[1, j] + lambda_ * penalty[RIDGE, j] * (a + b))
            total += lambda_ * penalty[SINGLE, j] * (abs(b) - abs(a))
            old, new = old + square * a * a, new + square * b * b
            difference += square * (b - a) * (a + b)
        if difference != 0:
            old, new = np.sqrt(old), np.sqrt(new)
            threshold = lambda_ * penalty[WEIGHT, members[starts[group]]]
            if shape[3] == 0:
                total += threshold * difference / (old + new)
            else:
                knee, end = shape[1] * threshold, shape[2] * threshold
                total += threshold * (min(new, knee) - min(old, knee))
                old, new = min(max(old, knee), end), min(max(new, knee), end)
                total += (new - old) * (end - 0.5 * (old + new)) * shape[3]
    return -total
