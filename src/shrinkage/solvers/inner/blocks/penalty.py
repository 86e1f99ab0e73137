"""The penalty in the kernels: its slope, its proximal map and its change."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage._support.compiled.decorators import callee, kernel
from shrinkage._support.compiled.pointers import Pointer, after, pointers, scalar_code
from shrinkage.penalties.groups import GroupTerms


class Groups(NamedTuple):
    """`GroupTerms` in order of group. The concavity of a convex penalty is 0."""

    number: int
    starts: Array
    weights: Array  # of the groups
    single: Array  # the weight of each coordinate's own L1 term
    ridge: Array
    lower: Array
    upper: Array
    metric: Array  # a group's squared length is the sum of this times b^2
    curvature: Array  # a diagonal that lies above each group's block of H
    mean_curvature: float
    knee: float
    gamma: float
    concavity: float

    @classmethod
    def of(cls, terms: GroupTerms, curvature: Array) -> "Groups":
        """The kernels' form of the terms, with a `curvature` that is in order of group already."""
        (members, starts), taper = terms.layout, terms.taper
        rows = np.array([terms.within * terms.l1, terms.l2, terms.lower, terms.upper, terms.units**2])
        single, ridge, lower, upper, metric = rows.take(members, axis=1)
        knee, gamma, concavity = (
            (0.0, 0.0, 0.0) if taper is None else (taper.knee, taper.gamma, taper.concavity)
        )
        return cls(
            len(starts) - 1, starts, terms.group_weights, single, ridge, lower, upper, metric, curvature,
            curvature.mean(), knee, gamma, concavity,
        )  # fmt: skip


@callee
def group_slope(groups: Groups, size: float, threshold: float) -> float:
    """The slope of a group's penalty in its length."""
    if groups.concavity == 0:
        return threshold
    return min(threshold, max(groups.gamma * threshold - size, 0.0) * groups.concavity)


@callee
def shrink_group(
    groups: Groups, first: int, last: int, lambda_: float, joint: float, z: Pointer, x: Pointer
) -> None:
    """Put in `x[first:last]` the minimiser of `sum(h x^2 / 2 - z x)` plus a convex group penalty. `z` is spoilt.

    At length r it is `x_j = z_j r / (h_j r + joint m_j)`, clipped; Newton's method finds the r that fits.
    """
    scalar_code()
    single, ridge, lower, upper, metric, curvature = groups[3:9]
    pull, rate = 0.0, 0.0
    for j in range(first, last):
        threshold, inverse = lambda_ * single[j], 1 / metric[j]
        value = z[j] - min(max(z[j], -threshold), threshold)
        z[j], x[j] = 0.0 if (upper[j] if value > 0 else lower[j]) == 0 else value, 0.0
        square = z[j] * z[j] * inverse
        pull, rate = pull + square, rate + square * inverse * (curvature[j] + lambda_ * ridge[j])
    if not pull > joint * joint:
        return
    # The first step, from r = 0, is exact if all h_j / m_j are equal.
    length, low, high = (math.sqrt(pull) - joint) * (pull / rate), 0.0, np.inf
    for _ in range(60):
        total, rate = 0.0, 0.0
        for j in range(first, last):
            curve = curvature[j] + lambda_ * ridge[j]
            ratio = length / (curve * length + joint * metric[j])
            value = x[j] = min(max(z[j] * ratio, lower[j]), upper[j])
            square = metric[j] * value * value
            total, rate = (
                total + square,
                rate + square * (curve * ratio if lower[j] < value < upper[j] else 1.0),
            )
        excess = math.sqrt(total) - length
        if joint == 0 or not abs(excess) > 1e-13 * length:
            return
        low, high = (length, high) if excess > 0 else (low, length)
        length += excess * (total / rate)
        if not low < length < high:
            length = 0.5 * (low + high)


class _Rows(NamedTuple):
    values: Array
    results: Array


@kernel
def _shrink_rows(given: Groups, lambdas: Array, rows: _Rows) -> None:
    groups, (values, results) = pointers(given), pointers(rows)
    starts = groups.starts
    for row in range(len(lambdas)):
        z, x = after(values, row * starts[groups.number]), after(results, row * starts[groups.number])
        for group in range(groups.number):
            joint = lambdas[row] * groups.weights[group]
            shrink_group(groups, starts[group], starts[group + 1], lambdas[row], joint, z, x)


def group_proximal(terms: GroupTerms, curvature: Array) -> Callable[[Array, Array], Array]:
    """The proximal map of convex terms in the metric `curvature`, for rows of values and a lambda for each."""
    groups, members = Groups.of(terms, curvature[terms.layout[0]]), terms.layout[0]
    places = np.argsort(members)

    def proximal(values: Array, lambdas: Array) -> Array:
        rows = _Rows(values.take(members, axis=1) * groups.curvature, np.empty(values.shape))
        _shrink_rows(groups, np.array(lambdas), rows)
        return rows.results.take(places, axis=1)

    return proximal


@callee
def gain(groups: Groups, lambda_: float, point: Pointer, trial: Pointer) -> float:
    """How far the objective falls from `point` to `trial`, formed from differences so that little cancels."""
    scalar_code()
    starts, rise = groups.starts, 0.0
    total = starts[groups.number]
    for group in range(groups.number):
        old, new, difference = 0.0, 0.0, 0.0
        for j in range(starts[group], starts[group + 1]):
            a, b, metric = point[j], trial[j], groups.metric[j]
            slope = point[total + j] + trial[total + j] + lambda_ * groups.ridge[j] * (a + b)
            rise += 0.5 * (b - a) * slope + lambda_ * groups.single[j] * (abs(b) - abs(a))
            old, new = old + metric * a * a, new + metric * b * b
            difference += metric * (b - a) * (a + b)
        if difference != 0:
            old, new, threshold = math.sqrt(old), math.sqrt(new), lambda_ * groups.weights[group]
            if groups.concavity == 0:
                rise += threshold * difference / (old + new)
            else:
                knee, end = groups.knee * threshold, groups.gamma * threshold
                rise += threshold * (min(new, knee) - min(old, knee))
                old, new = min(max(old, knee), end), min(max(new, knee), end)
                rise += (new - old) * (end - 0.5 * (old + new)) * groups.concavity
    return -rise
