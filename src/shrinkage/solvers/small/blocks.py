"""The compiled loop over blocks of lambdas: choose a working set, solve on it, and check all columns."""

import numpy as np
from numpy import uint64

from shrinkage._support.arrays import Array
from shrinkage._support.compiled.decorators import callee, inlined, kernel
from shrinkage._support.compiled.lanes import LANES
from shrinkage.matrices.thin_product import multiply
from shrinkage.solvers.small.loss import SLOPE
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
CENTER, INVERSE, TREND, SCORE, PER_COORDINATE = range(GRADIENT + 1, GRADIENT + 6)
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
    for place in range(uint64(count)):
        j = uint64(members[place])
        for row in range(GRADIENT + 1):
            own[row, place] = every[row, j]
        center, inverse, intercept = every[CENTER, j], every[INVERSE, j], j == every.shape[1] - 1
        for i in range(uint64(height)):
            vectors[place, i] = (
                1.0 if intercept else (cells[i * uint64(down) + j * uint64(across)] - center) * inverse
            )


@callee
def _check(
    x: tuple, every: Array, members: Array, count: int, panel: Array, products: Array, fits: Array
) -> int:
    """Turn `products` into gradients, and return how many leading `fits` have no violation outside the working set."""
    cells, _, down, across = x
    last = uint64(every.shape[1] - 1)  # the intercept, whose products are the sums of the slopes
    for j in range(uint64(len(products))):
        for lane in range(LANES):
            products[j, lane] = 0.0
    multiply(np.int64(cells.ctypes.data), 8 * across, 8 * down, panel, products[:last])
    for i in range(uint64(len(panel))):
        for lane in range(LANES):
            products[last, lane] += panel[i, lane]
    passed, place = len(fits), 0
    for j in range(last):
        center, inverse, largest = every[CENTER, j], every[INVERSE, j], 0.0
        for lane in range(LANES):
            products[j, lane] = gradient = (products[j, lane] - center * products[last, lane]) * inverse
            largest = max(largest, abs(gradient))
        if place < count and members[place] == j:
            place += 1
        elif largest > fits[len(fits) - 1, LAMBDA] * every[L1, j]:
            for lane in range(len(fits)):
                ratio = _pull(products[j, lane], every[LOWER, j], every[UPPER, j]) / (
                    fits[lane, LAMBDA] * every[L1, j]
                )
                if ratio > 1:
                    passed = min(passed, lane)
                    every[SCORE, j] = max(every[SCORE, j], _MISSED * ratio)
    return passed


@kernel
def follow(
    x: tuple, every: Array, rows: Array, loss: tuple, last: float, fits: Array, coefs: Array, slots: Array,
    members: Array, own: Array, vectors: Array, scaled: Array, panel: Array, products: Array, state: Array,
    system: tuple, scratch: tuple,
) -> int:  # fmt: skip
    """Go from the solution in `every`, at lambda `last`, through the leading `fits`. Returns how many it solved.

    `x` holds the cells of X, its height, and the steps down and across it. Coordinate j's coefficients go into
    column `slots[j]` of `coefs`. If `products` is empty, all coordinates are `members` and none needs a check.
    """
    done = used = retries = 0
    count, screens = len(members), len(products) > 0
    while done < len(fits) and retries < _MOST_RETRIES:
        stop = min(done + LANES, len(fits)) if screens else len(fits)
        if screens:
            count = _choose(every, last, fits[stop - 1, LAMBDA], members)
        if count <= 0 or (screens and used + count > coefs.shape[1] < len(slots)):
            break
        _gather(x, every, members, count, own, vectors)
        evaluate(vectors, count, own, rows, loss)
        state[PATIENCE], solved = 0, done
        while solved < stop and converge(
            vectors, scaled, count, own, rows, loss, fits[solved], state, system, scratch
        ):
            for slot in range(used):
                coefs[solved, slot] = 0.0
            for place in range(count):
                if own[COEF, place] != 0:
                    if slots[members[place]] < 0:
                        slots[members[place]], used = used, used + 1
                    coefs[solved, slots[members[place]]] = own[COEF, place]
            for i in range(len(panel)):
                panel[i, solved - done] = rows[SLOPE, i]
            solved += 1
        if not screens or solved == done:
            return solved
        passed = _check(x, every, members, count, panel, products, fits[done:solved])
        # The trend reaches to the last fit even if that one missed a column, since its gradient is nearly right.
        ahead, back = solved - done - 1, min(passed - 1, solved - done - 5)
        span = 1 / (fits[solved - 1, LAMBDA] - (last if back < 0 else fits[done + back, LAMBDA]))
        for j in range(uint64(every.shape[1])):
            every[TREND, j] = (
                products[j, ahead] - (every[GRADIENT, j] if back < 0 else products[j, back])
            ) * span
            if passed:
                every[GRADIENT, j] = products[j, passed - 1]
        done, retries = done + passed, 0 if passed else retries + 1
        for place in range(count):
            j = members[place]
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
