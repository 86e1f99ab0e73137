"""The exact inner solver for the lasso and elastic net with bounds: a primal active-set method.

It keeps an upper Cholesky factor R'R = H[F, F] + diag(ridge) of the free coordinates F, and carries it from
one lambda to the next. A round adds violators, steps towards the minimum on F, and drops each coordinate that
reaches zero or a bound on the way.

`ridge` need not be the penalty's. It has a tiny floor, so that on a singular F the step runs along the null
space until a coordinate drops; and it may belong to an earlier lambda, in which case further rounds refine
the solution until a new factor is cheaper.

The factor and the steps have the precision of H. In float32 they err no more than its rounding did already.
"""

from typing import Any

import numpy as np
from numpy import uint64

from shrinkage._support.arrays import Array
from shrinkage._support.compiled.decorators import callee, fortran, kernel
from shrinkage._support.compiled.lanes import LANES
from shrinkage.penalties.terms import Terms
from shrinkage.solvers.growing import whole_rows
from shrinkage.solvers.inner.base import InnerSolver
from shrinkage.solvers.inner.row_products import add_dots, add_rows
from shrinkage.solvers.inner.triangular import SPARE_ROWS, substitute

# Multiplications per call, roughly, between chances for Ctrl-C.
_WORK_PER_CALL = 4e8
# A growing factor gets room for at most so many more coordinates.
_MOST_SPARE = 400
# Columns that are added to the factor at a time.
_BATCH = 32
# The rounds for one lambda that may drop several coordinates at once.
_BOLD_TURNS = 3
# The share of the tolerance below which F counts as solved.
_SOLVED = 0.1
# The rows of the work array, and of the one in the factor's precision.
_RESIDUAL, _SPARE, _SIGN = _FORWARD, _STEP, _MOVED = range(3)


class ActiveSet(InnerSolver):
    """Exact, and indifferent to correlation."""

    needs = frozenset({"elastic_net"})
    exact = True

    def __init__(self, hessian: Array) -> None:
        self.factor, self.ridge = np.empty((0, 0), hessian.dtype), np.empty(0)
        self.order = np.empty(0, dtype=np.int64)
        self.size = 0
        self.extend(hessian, self.order)

    def extend(self, hessian: Array, kept: Array) -> bool:
        if hessian.dtype != self.factor.dtype:
            return False
        places = kept.searchsorted(self.order[: self.size])
        # The factor is cut at the first coordinate that has left the working set.
        gone = kept.take(places, mode="clip") != self.order[: self.size]
        self.hessian, size = hessian, int(gone.argmax()) if gone.any() else self.size
        self.order[:size], self.size = places[:size], size
        if len(hessian) > len(self.order):
            # An odd stride keeps the rows out of each other's cache sets.
            capacity = (len(hessian) + (min(len(hessian) // 2, _MOST_SPARE) if size else 0)) | 1
            factor = np.empty((capacity, capacity), hessian.dtype)
            order, ridge = np.empty(capacity, np.int64), np.empty(capacity)
            factor[:size, :size], order[:size] = self.factor[:size, :size], self.order[:size]
            ridge[:size] = self.ridge[:size]
            self.factor, self.order, self.ridge = factor, order, ridge
        return True

    def solve(
        self, terms: Terms, coefs: Array, gradients: Array, lambdas: Array, tolerances: Array, chain: bool
    ) -> None:
        count = len(self.hessian)
        # Large coefficients go first in the factor: dropping is cheap near its end.
        scratch = new_scratch((-np.abs(coefs[0])).argsort(), self.factor.dtype)
        # Begin at the end of the batch where the factor is.
        backwards = not chain and 2 * self.size > np.count_nonzero(coefs[0]) + np.count_nonzero(coefs[-1])
        system = whole_rows(self.hessian), self.factor, self.order, self.ridge
        penalty = terms.l1, terms.l2, terms.lower, terms.upper
        problems = coefs, gradients, lambdas, tolerances
        step = max(1, int(_WORK_PER_CALL / (count * count + 1)))
        for start in range(0, len(lambdas), step):
            turns = start, min(start + step, len(lambdas)), backwards
            self.size = _solve(system, self.size, penalty, problems, turns, chain, scratch)


def new_scratch(ranking: Array, dtype: Any = np.float64) -> tuple:
    """Work arrays for `solve_one`, whose factor of `dtype` takes new coordinates in the order of `ranking`."""
    shape, panel = (3, len(ranking)), np.empty((len(ranking) + SPARE_ROWS) * _BATCH, dtype)
    for_fortran = np.empty(8, dtype=np.int32), np.empty(2, dtype)
    return np.empty(shape), np.empty(shape, np.int64), *for_fortran, ranking, panel, np.empty(shape, dtype)


_dsyrk, _ssyrk = fortran("blas", "dsyrk", 10), fortran("blas", "ssyrk", 10)
_dpotrf, _spotrf = fortran("lapack", "dpotrf", 5), fortran("lapack", "spotrf", 5)


@callee
def _forward(factor: Array, size: int, vector: Array, start: int) -> None:
    """Multiply `vector`, which is 0 before `start`, by R^-T, four rows of R at a time."""
    one, end = uint64(1), uint64(size)
    for first in range(uint64(start), end, uint64(4)):
        stop = min(first + uint64(4), end)
        for i in range(first, stop):
            vector[i] /= factor[i, i]
            for j in range(i + one, stop):
                vector[j] -= vector[i] * factor[i, j]
        if stop < end:
            b, c, d = first + one, first + uint64(2), first + uint64(3)
            w, x, y, z = vector[first], vector[b], vector[c], vector[d]
            for j in range(stop, end):
                vector[j] -= w * factor[first, j] + x * factor[b, j] + y * factor[c, j] + z * factor[d, j]


@callee
def _backward(factor: Array, size: int, vector: Array, result: Array, start: int) -> None:
    """result := R^-1 vector from `start` on, four rows at a time."""
    one, end, stop = uint64(1), uint64(size), uint64(size)
    while stop > uint64(start):
        first = stop - min(stop, uint64(4))
        a, b, c, d = first, min(first + one, stop - one), min(first + uint64(2), stop - one), stop - one
        w, x, y, z = vector[a], vector[b], vector[c], vector[d]
        for j in range(stop, end):
            value = result[j]
            w, x = w - factor[a, j] * value, x - factor[b, j] * value
            y, z = y - factor[c, j] * value, z - factor[d, j] * value
        result[a], result[b], result[c], result[d] = w, x, y, z
        for back in range(stop - first):
            i = stop - one - back
            for j in range(i + one, stop):
                result[i] -= factor[i, j] * result[j]
            result[i] /= factor[i, i]
        stop = first


@callee
def _append(system: tuple, size: int, end: int, l2: Array, lambda_: float, scratch: tuple) -> None:
    """Extend the factor to `order[size:end]`. To Fortran the C-ordered R is the lower factor."""
    hessian, factor, order, ridge = system
    arguments, scalars, panel, stride = scratch[2], scratch[3], scratch[5], factor.shape[1]
    cell = factor.itemsize
    # Fortran takes every argument by address; "L" and "N" are read from the first byte of their slot.
    arguments[0], arguments[1], arguments[2], arguments[3] = 0x4C4C4C4C, 0x4E4E4E4E, end - size, size
    arguments[4], scalars[0], scalars[1] = stride, 1.0, -1.0
    lower, one, origin = arguments.ctypes.data, scalars.ctypes.data, factor.ctypes.data
    plain, new, old, minus_one = lower + uint64(4), lower + uint64(8), lower + uint64(12), one + uint64(cell)
    leading, status = lower + uint64(16), lower + uint64(28)
    border, corner = origin + uint64(cell * size), origin + uint64(cell * size * (stride + 1))

    for first in range(size, end if size else 0, _BATCH):
        batch = uint64(min(_BATCH, end - first))
        width = (batch + uint64(LANES - 1)) // uint64(LANES) * uint64(LANES)
        for j in range(width):
            row = uint64(order[min(first + int(np.int64(j)), end - 1)])
            for i in range(uint64(size)):
                panel[i * width + j] = hessian[row, uint64(order[i])]
        substitute(factor, size, panel, np.int64(width) // LANES, size > 0)
        for i in range(uint64(size)):
            for j in range(batch):
                factor[i, uint64(first) + j] = panel[i * width + j]
    typical = 1e-200
    for j in range(min(end, 16)):
        typical += 1e-4 * abs(hessian[order[j], order[j]])
    floor = 1e-13 if cell == 8 else 1e-7
    while floor < 1e6:
        for i in range(size, end):
            row = uint64(order[i])
            for j in range(uint64(i), uint64(end)):
                factor[uint64(i), j] = hessian[row, uint64(order[j])]
            ridge[i] = lambda_ * l2[row] + floor * (abs(hessian[row, row]) + typical)
            factor[i, i] += ridge[i]
        if cell == 8:
            _dsyrk(lower, plain, new, old, minus_one, border, leading, one, corner, leading)
            _dpotrf(lower, new, corner, leading, status)
        else:
            _ssyrk(lower, plain, new, old, minus_one, border, leading, one, corner, leading)
            _spotrf(lower, new, corner, leading, status)
        if arguments[7] == 0:
            break
        floor *= 100.0


@callee
def _drop(
    factor: Array, order: Array, ridge: Array, size: int, position: int, vector: Array, rest: Array
) -> None:
    """Remove one coordinate by Givens rotations, which also keep `vector` equal to R^-T of what it was.

    What is left of its row is carried down in `rest`, from `position` on, so that the rotations are vectorised.
    """
    one, first, last = uint64(1), uint64(position), uint64(size - 1)
    for i in range(first):
        for j in range(first, last):
            factor[i, j] = factor[i, j + one]
    for j in range(first, last):
        rest[j] = factor[first, j + one]
    for i in range(first, last):
        below = i + one
        top, bottom = rest[i], factor[below, below]
        length = np.sqrt(top * top + bottom * bottom)
        cosine, sine = top / length, bottom / length
        for j in range(i, last):
            top, bottom = rest[j], factor[below, j + one]
            factor[i, j], rest[j] = cosine * top + sine * bottom, cosine * bottom - sine * top
        top, bottom = vector[i], vector[below]
        vector[i], vector[below] = cosine * top + sine * bottom, cosine * bottom - sine * top
        order[i], ridge[i] = order[below], ridge[below]


@callee
def _match(factor: Array, order: Array, ridge: Array, size: int, free: Array, steps: Array) -> int:
    """Take from the factor what is not `free`: one by one, or by cutting at the first if that is cheaper."""
    surplus, cut = 0, size
    for i in range(size):
        if not free[order[i]]:
            surplus, cut = surplus + 1, min(cut, i)
    if surplus > 4 + size // 30:
        return cut
    for i in range(size - 1, cut - 1, -1):
        if not free[order[i]]:
            _drop(factor, order, ridge, size, i, steps[_FORWARD], steps[_STEP])
            size -= 1
    return size


@callee
def _scan(coef: Array, gradient: Array, lambda_: float, penalty: tuple, member: Array, work: Array) -> tuple:
    """The largest violations inside and outside F. Gives those outside the sign that they would enter with."""
    l1, l2, lower, upper = penalty
    sign, residual, violation = work[_SIGN], work[_RESIDUAL], work[_SPARE]
    inside = outside = 0.0
    for j in range(len(coef)):
        slope, threshold = gradient[j] + lambda_ * l2[j] * coef[j], lambda_ * l1[j]
        if member[j]:
            violation[j], inside = 0.0, max(inside, abs(slope + threshold * sign[j]))
        else:
            up = -slope - (threshold if coef[j] >= 0 else -threshold) if coef[j] < upper[j] else 0.0
            down = slope - (threshold if coef[j] <= 0 else -threshold) if coef[j] > lower[j] else 0.0
            violation[j], outside = max(up, down), max(outside, up, down)
            sign[j] = 1.0 if coef[j] > 0 or (coef[j] == 0 and up > down) else -1.0
        residual[j] = -(slope + threshold * sign[j])
    return inside, outside


@callee
def _enlist(order: Array, end: int, member: Array, violation: Array, cutoff: float, largest: float) -> int:
    """Append the worst violators to `order`, so that F grows by at most half. Returns its new length."""
    room = 8 + end // 2
    for _ in range(8):
        violators = 0
        for j in range(len(violation)):
            violators += violation[j] > cutoff
        if violators <= room:
            break
        cutoff += 0.3 * (largest - cutoff)
    for j in range(len(violation)):
        if violation[j] > cutoff and room > 0:
            order[end], member[j] = j, 1
            end, room = end + 1, room - 1
    return end


@callee
def _walk(
    system: tuple, size: int, coef: Array, lambda_: float, penalty: tuple, member: Array, scratch: tuple, bold: bool
) -> int:  # fmt: skip
    """Go to the minimum on F, dropping each coordinate that gets in the way. Returns the new size of F.

    If `bold`, all that the step would carry too far are dropped at once. That spares a solve for each, but may
    raise the objective.
    """
    (_, factor, order, ridge), (l1, _, lower, upper) = system, penalty
    work, steps = scratch[0], scratch[6]
    forward, step, moved, stops, sign = (
        steps[_FORWARD],
        steps[_STEP],
        steps[_MOVED],
        work[_SPARE],
        work[_SIGN],
    )
    for j in range(len(coef)):
        moved[j] = 0.0
    start = size
    for i in range(size - 1, -1, -1):
        forward[i] = work[_RESIDUAL, order[i]]
        start = i if forward[i] != 0 else start
    _forward(factor, size, forward, start)
    # New coordinates are last in the factor, and many step the wrong way at once. Their steps are known first,
    # so they are dropped before the rest is solved for.
    length, start = 0.0, size
    while start > 0 and coef[order[start - 1]] == 0:
        start -= 1
    while length < 1.0:
        _backward(factor, size, forward, step, start)
        length, blocking = 1.0, 0
        for i in range(start, size):
            j = order[i]
            limit = upper[j] if step[i] > 0 else lower[j]
            stops[j] = 0.0 if step[i] * sign[j] < 0 and lambda_ * l1[j] > 0 else limit
            if step[i] != 0:
                room = abs((stops[j] - coef[j]) / step[i])
                length, blocking = min(length, room), blocking + (room < 1)
        if start > 0 and length > 0:
            length, start = 0.0, 0
            continue
        reach = length * (1 + 1e-14)
        if bold and 1 < blocking < 4 + size // 20:  # more would be a sign that F is singular
            length, reach = 0.0, 1.0
        for i in range(size):
            forward[i] *= 1.0 - length
        for i in range(size - 1, start - 1, -1):
            j = order[i]
            if step[i] != 0 and abs((stops[j] - coef[j]) / step[i]) <= reach:
                # A move of one coordinate changes R^-T times the residual by its column of R.
                jump = stops[j] - coef[j] - length * step[i]
                for k in range(i + 1 if jump != 0 else 0):
                    forward[k] -= jump * factor[k, i]
                moved[j] += stops[j] - coef[j]
                coef[j], member[j] = stops[j], 0
                _drop(factor, order, ridge, size, i, forward, step)
                size -= 1
            else:
                moved[j] += length * step[i]
                coef[j] += length * step[i]
    return size


@callee
def solve_one(
    system: tuple, size: int, penalty: tuple, coef: Array, gradient: Array, lambda_: float, tolerance: float,
    scratch: tuple,
) -> int:  # fmt: skip
    """Solve for one lambda, in place, with a factor of `size` rows. Returns its new size."""
    hessian, factor, order, ridge = system
    l1, l2, lower, upper = penalty
    work, integers, steps = scratch[0], scratch[1], scratch[6]
    count, member, free = len(coef), integers[0], integers[1]
    residual, moved, violation, sign = (
        work[_RESIDUAL],
        steps[_MOVED, :count],
        work[_SPARE, :count],
        work[_SIGN],
    )
    for j in range(count):
        free[j] = lower[j] < coef[j] and coef[j] < upper[j] and (coef[j] != 0 or lambda_ * l1[j] == 0)
        member[j], sign[j] = 0, 1.0 if coef[j] > 0 else -1.0
    # F is order[:end], of which order[:size] is in the factor.
    size = end = _match(factor, order, ridge, size, free, steps)
    stale = False
    for i in range(end):
        member[order[i]], stale = 1, stale or l2[order[i]] > 0
        # Under half the true ridge, steps can overshoot and never converge.
        if lambda_ * l2[order[i]] > 1.8 * ridge[i]:
            size = 0
    stale = stale and size > 0
    for j in scratch[4]:
        if j < count and free[j] and not member[j]:
            order[end], member[j] = j, 1
            end += 1

    previous, refinements = np.inf, 0
    for turn in range(60 + count):
        inside, outside = _scan(coef, gradient, lambda_, penalty, member, work)
        # Violations smaller than those inside F often vanish with them, so F is solved first.
        if outside > tolerance and (previous < np.inf or outside > 1.5 * inside or inside <= tolerance):
            end = _enlist(order, end, member, violation, tolerance, outside)
            previous, refinements = np.inf, 0
        elif inside > tolerance:
            # Refine with this factor, unless at the present rate a new one is cheaper.
            rate = inside / previous
            if stale and (rate > 0.7 or inside * rate ** (2.0 + size / 60.0) > tolerance):
                size, stale, refinements = 0, False, 0
            elif not stale and (rate > 0.9 or refinements > 8):
                break
            previous, refinements = inside, refinements + 1
        else:
            break
        # What is left of an earlier step can stay, and then only the new coordinates need a forward solve.
        for i in range(size if inside < _SOLVED * tolerance else 0):
            residual[order[i]] = 0.0
        if end > size:
            _append(system, size, end, l2, lambda_, scratch)
        size = end = _walk(system, end, coef, lambda_, penalty, member, scratch, turn < _BOLD_TURNS)

        # gradient += H moved, by whichever rows are fewer; on F it follows from the system just solved.
        if 2 * size <= count:
            add_rows(hessian, count, moved, integers[2], gradient)
            continue
        for i in range(size):
            gradient[order[i]] += residual[order[i]] - ridge[i] * moved[order[i]]
        others = 0
        for j in range(count):
            integers[2, others], others = j, others + 1 - member[j]
        add_dots(hessian, others, integers[2], moved, gradient)
    return size


@kernel
def _solve(
    system: tuple, size: int, penalty: tuple, problems: tuple, turns: tuple, chain: bool, scratch: tuple
) -> int:
    coefs, gradients, lambdas, tolerances = problems
    first, stop, backwards = turns
    # In a chain, each row keeps what it adds to the gradient of the one before.
    for row in range(len(lambdas) - 1 if chain and first == 0 else 0, 0, -1):
        for j in range(uint64(coefs.shape[1])):
            gradients[row, j] -= gradients[row - 1, j]
    for turn in range(first, stop):
        index = len(lambdas) - 1 - turn if backwards else turn
        coef, gradient = coefs[index], gradients[index]
        for j in range(len(coef) if chain and index > 0 else 0):
            coef[j], gradient[j] = coefs[index - 1, j], gradients[index - 1, j] + gradient[j]
        size = solve_one(system, size, penalty, coef, gradient, lambdas[index], tolerances[index], scratch)
    return size
