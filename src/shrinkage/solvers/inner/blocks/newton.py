"""Newton steps in the free coordinates."""

from typing import NamedTuple

import numpy as np
from numpy import uint64

from shrinkage._support.arrays import Array
from shrinkage._support.compiled.decorators import callee, fortran
from shrinkage.solvers.inner.blocks import LOWER, RIDGE, SINGLE, UNITS, UPPER, WEIGHT
from shrinkage.solvers.inner.blocks.penalty import Groups, gain, group_slope
from shrinkage.solvers.inner.blocks.quadratic import Quadratic, copy_point, flush, push

_potrf = fortran("lapack", "dpotrf", 5)


class Scratch(NamedTuple):
    """The arrays that the kernels write to, since they allocate nothing."""

    memory: Array  # what is kept between calls
    history: Array  # of the sweeps, for Anderson extrapolation
    small: Array  # its normal equations
    trial: Array  # a point
    spare: Array
    free: Array  # the coordinates at no kink or bound
    owners: Array  # their groups
    slopes: Array  # the objective's, in them
    factored: Array  # the coordinates of the factor
    factor: Array
    sizes: Array  # the length of each group
    visit: Array  # the groups to sweep
    arguments: Array  # for LAPACK


@callee
def factorise(
    hessian: Array, penalty: Array, shape: tuple, point: Array, count: int, scratch: Scratch
) -> bool:
    """The Cholesky factor of the objective's Hessian in the free coordinates, or else of its tangent's.

    Returns whether it is the objective's own.
    """
    slopes, free, owners, sizes = scratch.slopes, scratch.free, scratch.owners, scratch.sizes
    factor, arguments = scratch.factor, scratch.arguments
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
            bend = group_slope(length, threshold, shape) / length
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
def newton_step(
    model: Quadratic, groups: Groups, shape: tuple, point: Array, count: int, scratch: Scratch, own: bool, radius: float
) -> int:  # fmt: skip
    """Turn the `slopes` into a Newton step, and search along it as far as the first kink or bound.

    Returns -1 if the objective did not fall, 1 if a coordinate ceased to be free, and otherwise 0.
    """
    penalty, members, starts = groups
    step, free, owners, sizes = scratch.slopes, scratch.free, scratch.owners, scratch.sizes
    factor, trial, image = scratch.factor, scratch.trial, scratch.spare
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
        push(model, free[i], step[i], image)
    flush(model, image)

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
                push(model, members[member], -trial[0, members[member]], trial[1])
                trial[0, members[member]] = 0.0
            flush(model, trial[1])
        elif length == reach:
            trial[0, free[stopped]] = stop
        if gain(groups, shape, point, trial) > 0:
            copy_point(trial, point)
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
