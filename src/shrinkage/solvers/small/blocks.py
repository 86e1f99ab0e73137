"""The compiled loop over blocks of lambdas: choose a working set, solve on it, and check all columns."""

import numpy as np
from numpy import uint64

from shrinkage._support.arrays import Array
from shrinkage._support.compiled.decorators import callee, inlined, kernel
from shrinkage._support.compiled.lanes import LANES
from shrinkage.matrices.quantized import multiply, place
from shrinkage.solvers.small.loss import SLOPE, WEIGHT
from shrinkage.solvers.small.newton import (
    COEF,
    GRADIENT,
    L1,
    LAMBDA,
    LOWER,
    PATIENCE,
    UPPER,
    converge,
    evaluate,
)

# What is kept for all coordinates, after the rows that a working set has too. `TREND` is the gradient's slope in
# lambda, and `SCORE` is a predicted gradient over its threshold; above `_MISSED`, it is a violation that was seen.
# The coarse copy of X is centred on `CENTER - TILT`, and `ERROR` bounds the rounding of a gradient made from it.
CENTER, INVERSE, TILT, ERROR, TREND, SCORE, PER_COORDINATE = range(GRADIENT + 1, GRADIENT + 8)
_MISSED = 1e6
# The best few coordinates above the first score are admitted, and all above the second if there is room.
_POSSIBLE, _LIKELY, _FEW, _ROOM = 0.7, 0.95, 16, 100
# Blocks in a row that may end without one lambda that passes the check.
_MOST_RETRIES = 6


@inlined
def _pull(gradient: float, lower: float, upper: float) -> float:
    """The size of the gradient at zero, in the directions that the bounds allow."""
    return max(gradient if lower < 0 else 0.0, -gradient if upper > 0 else 0.0)


@callee
def _choose(every: Array, last: float, end: float, members: Array) -> int:
    """List the working set for the lambdas from `last` down to `end`. Returns its size, or -1 if it is too large."""
    size, needed, likely = uint64(every.shape[1]), 0, 0
    for j in range(size):
        lower, upper = every[LOWER, j], every[UPPER, j]
        score = _pull(every[GRADIENT, j] + (end - last) * every[TREND, j], lower, upper) / (
            end * every[L1, j]
        )
        score = every[SCORE, j] if every[SCORE, j] > _MISSED else score if score < _MISSED else 0.0
        score = np.inf if every[COEF, j] != 0 or (every[L1, j] == 0 and lower < upper) else score
        every[SCORE, j], needed, likely = score, needed + (score == np.inf), likely + (score > _LIKELY)
    most = min(likely + _FEW + needed // 8, needed + _ROOM + needed // 2, len(members))
    # Bisect, on a logarithmic scale, for the lowest score that admits no more than that.
    low, high = _POSSIBLE, _MISSED**2
    cutoff, kept = _LIKELY if likely > most else _POSSIBLE, needed
    for _ in range(40):
        count = 0
        for j in range(size):
            count += every[SCORE, j] > cutoff
        if count > most:
            low = cutoff
        else:
            high, kept = cutoff, count
        if high == _POSSIBLE or kept > most - _FEW // 2:
            break
        cutoff = min(np.sqrt(low * high), low * low * 1.5)
    count = 0
    for j in range(size):
        if every[SCORE, j] > high:
            if count == len(members):
                return -1
            members[count], count = j, count + 1
        every[SCORE, j] = 0.0
    return count


@callee
def _gather(x: tuple, every: Array, members: Array, count: int, own: Array, vectors: Array) -> None:
    """Copy the numbers and the standardised columns of the working set."""
    cells, height, down, across = x
    for member in range(uint64(count)):
        j = uint64(members[member])
        for row in range(GRADIENT + 1):
            own[row, member] = every[row, j]
        center, inverse, intercept = every[CENTER, j], every[INVERSE, j], j == every.shape[1] - 1
        for i in range(uint64(height)):
            vectors[member, i] = (
                1.0 if intercept else (cells[i * uint64(down) + j * uint64(across)] - center) * inverse
            )


@callee
def _record(rows: Array, height: int, lane: int, factors: tuple, sizes: Array) -> None:
    """Keep the slopes for the check, as multiples of their root mean square; `sizes` gets that, and their sum."""
    squares, total = 1e-300, 0.0
    for i in range(uint64(rows.shape[1])):
        squares, total = squares + rows[SLOPE, i] ** 2 / (rows[WEIGHT, i] + 1e-300), total + rows[SLOPE, i]
    sizes[0, lane], sizes[1, lane] = np.sqrt(squares), total
    place(rows[SLOPE], height, 1 / sizes[0, lane], lane, factors)


@inlined
def _gradient(every: Array, products: Array, sizes: Array, lane: int, j: int) -> float:
    return (products[lane, j] * sizes[0, lane] - every[TILT, j] * sizes[1, lane]) * every[INVERSE, j]


@callee
def _check(every: Array, members: Array, count: int, products: Array, sizes: Array, fits: Array) -> int:
    """Count the leading `fits` that surely have no violation outside the set, and score those that are seen."""
    passed, size, doubt = len(fits), uint64(every.shape[1]), 0.0
    # First each coordinate's largest gradient over lambda, which clears nearly all.
    for lane in range(len(fits)):
        inverse = max(1 / fits[lane, LAMBDA], 0.0)  # a bare quotient would be moved into the loop
        scale, total = sizes[0, lane] * inverse, sizes[1, lane] * inverse
        doubt = max(doubt, scale)
        for j in range(size):
            every[SCORE, j] = max(every[SCORE, j], abs(products[lane, j] * scale - every[TILT, j] * total))
    for member in range(count):  # the violation in the working set is known exactly
        every[SCORE, members[member]] = -np.inf
    for j in range(size):
        peak, every[SCORE, j] = every[SCORE, j] * every[INVERSE, j] + doubt * every[ERROR, j], 0.0
        for lane in range(len(fits) if peak > every[L1, j] else 0):
            gradient, error = _gradient(every, products, sizes, lane, j), every[ERROR, j] * sizes[0, lane]
            up, down = (
                gradient + error if every[LOWER, j] < 0 else 0.0,
                error - gradient if every[UPPER, j] > 0 else 0.0,
            )
            excess = max(up, down) / (fits[lane, LAMBDA] * every[L1, j])
            if excess > 1:
                passed, every[SCORE, j] = min(passed, lane), max(every[SCORE, j], _MISSED * excess)
    return passed


@kernel
def follow(
    x: tuple, coarse: tuple, every: Array, rows: Array, loss: tuple, last: float, fits: Array, coefs: Array,
    slots: Array, members: Array, own: Array, vectors: Array, scaled: Array, factors: tuple, products: Array,
    sizes: Array, state: Array, system: tuple, scratch: tuple,
) -> int:  # fmt: skip
    """Go from the solution in `every`, at lambda `last`, through the leading `fits`. Returns how many it solved.

    `x` holds the cells of X, its height, and the steps down and across it; `coarse` is the layout of
    its coarse copy. Coordinate j's coefficients go into column `slots[j]` of `coefs`. If `factors` are empty, all
    coordinates are `members` and none needs a check.
    """
    done = used = retries = 0
    count, screens = len(members), len(factors[0]) > 0
    while done < len(fits) and retries < _MOST_RETRIES:
        stop = min(done + LANES, len(fits)) if screens else len(fits)
        if screens:
            count = _choose(every, last, fits[stop - 1, LAMBDA], members)
        if count <= 0 or (screens and used + count > coefs.shape[1] < len(slots)):
            break
        _gather(x, every, members, count, own, vectors)
        evaluate(vectors, count, own, rows, loss, scratch)
        state[PATIENCE], solved = 0, done
        while solved < stop and converge(
            vectors, scaled, count, own, rows, loss, fits[solved], state, system, scratch
        ):
            for slot in range(used):
                coefs[solved, slot] = 0.0
            for member in range(count):
                if own[COEF, member] != 0:
                    if slots[members[member]] < 0:
                        slots[members[member]], used = used, used + 1
                    coefs[solved, slots[members[member]]] = own[COEF, member]
            if screens:
                _record(rows, x[1], solved - done, factors, sizes)
            solved += 1
        if not screens or solved == done:
            return solved
        multiply(coarse, factors, solved - done, products)
        passed = _check(every, members, count, products, sizes, fits[done:solved])
        # The trend reaches to the last fit even if that one missed a column, since its gradient is nearly right.
        ahead, back = solved - done - 1, min(passed - 1, solved - done - 5)
        span = min(1 / (fits[solved - 1, LAMBDA] - (last if back < 0 else fits[done + back, LAMBDA])), 0.0)
        for j in range(uint64(every.shape[1])):
            behind = _gradient(every, products, sizes, max(back, 0), j)
            change = _gradient(every, products, sizes, ahead, j) - (
                every[GRADIENT, j] if back < 0 else behind
            )
            every[TREND, j] = change * span
        for j in range(uint64(every.shape[1] if passed else 0)):
            every[GRADIENT, j] = _gradient(every, products, sizes, passed - 1, j)
        done, retries = done + passed, 0 if passed else retries + 1
        for member in range(count):
            j = members[member]
            if passed:
                every[COEF, j], last = (
                    coefs[done - 1, slots[j]] if slots[j] >= 0 else 0.0,
                    fits[done - 1, LAMBDA],
                )
            elif slots[j] >= 0:
                every[SCORE, j] = _MISSED**3
        if solved < stop and done == solved:
            break
    return done
