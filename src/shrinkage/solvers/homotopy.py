"""The Gaussian lasso from knot to knot: least angle regression with the lasso's drops (Efron et al. 2004).

Between knots the active coefficients move along `H_AA^-1 (sign * l1)`. The kernel keeps `W = R^-T H[A, :]`
for `R'R = H_AA`, with the active columns first, so that the leading block of W is R itself.
On wide data it runs on a working set, and one product then checks all columns at all the new knots; the
gradient is linear between knots, so that check is exact.
"""

from collections.abc import Iterator

import numpy as np
import scipy.linalg
from numpy import uint64

from shrinkage.arrays import Array
from shrinkage.compiling import callee, kernel
from shrinkage.solvers.objective import GramObjective
from shrinkage.solvers.path import PathSolver
from shrinkage.solvers.solution import Solution
from shrinkage.threads import check_cancelled

# Knots between two checks, and the columns outside the model that join the working set each time.
_KNOTS, _CANDIDATES = 40, 250
# A column with less than this share of its variance outside the active ones is collinear with them.
_COLLINEAR = 1e-11
# Knots closer than this share of the largest lambda are one.
_TIE = 1e-13


def knots(solver: PathSolver) -> Iterator[Solution]:
    """Yield the solutions at the knots below the null model's, down to lambda 0."""
    objective, terms, null = solver.objective, solver.terms, solver.null
    last, gradient, gap = null.solution, null.gradient, _TIE * null.lambda_max
    whole = isinstance(objective, GramObjective)
    coordinates = np.flatnonzero(terms.movable if whole else terms.unpenalized)
    scores, hessian, length = terms.entry(gradient[None])[0], None, _KNOTS
    while last.lambdas[0] > 0:
        check_cancelled()
        if not whole:
            active = np.union1d(last.coordinates[last.coefs[0] != 0], null.solution.coordinates)
            if len(coordinates) > 2 * (len(active) + _CANDIDATES) and length == _KNOTS:
                coordinates, hessian = active, None
            scores[active] = 0
            best = np.argpartition(-scores, min(_CANDIDATES, len(scores) - 1))[:_CANDIDATES]
            if length < _KNOTS:  # the last run failed at once: take in the worst of those that spoiled it
                scores[coordinates] = 0
                best = np.argsort(-scores)[:_CANDIDATES]
            coordinates = np.append(coordinates, np.setdiff1d(best[scores[best] > 0], coordinates))
        objective = objective.restrict(coordinates)
        if hessian is None or len(hessian) < len(coordinates):
            hessian = objective.hessian(np.zeros(len(coordinates)), 0.0, known=hessian)
        lambdas, coefs = _run(
            hessian, terms.l1[coordinates], last.on(coordinates)[0], gradient[coordinates], last.lambdas[0],
            gap, min(max(_KNOTS, int(1e9 / len(hessian) ** 2)), 400) if whole else length,
        )  # fmt: skip
        if not len(lambdas):
            return
        found = objective.evaluate(coefs, np.zeros(len(coefs)), full=True)
        entry = terms.entry(found.gradients)
        ahead = entry[-1].copy()
        entry[:, coordinates] = 0
        spoiled = entry.max(axis=1) > lambdas + 1e3 * gap
        count = int(spoiled.argmax()) if spoiled.any() else len(lambdas)
        length = _KNOTS if count else _KNOTS // 2
        if count < len(lambdas):
            scores = np.maximum(terms.entry(found.gradients[count][None])[0], ahead)
        else:
            scores = terms.entry((2 * found.gradients[-1] - gradient)[None])[0]
        if count:
            own = found.gradients[:count].take(coordinates, axis=1)
            violation = terms.take(coordinates).violation(coefs[:count], own, lambdas[:count])
            part = Solution(
                lambdas[:count], coordinates, coefs[:count], np.zeros(count), found.losses[:count],
                violation / null.yardstick.scale(lambdas[:count]), np.ones(count, dtype=bool),
            )  # fmt: skip
            last, gradient = part.rows([count - 1]), found.gradients[count - 1]
            yield part


def _run(
    hessian: Array, l1: Array, coef: Array, gradient: Array, lambda_: float, gap: float, most: int
) -> tuple[Array, Array]:
    """The next `most` knots of the working set, or all that remain, and the coefficients at them."""
    order = np.argsort(-np.where(l1 == 0, np.inf, np.abs(coef)), kind="stable")
    size, count = int(np.count_nonzero((coef != 0) | (l1 == 0))), len(coef)
    rows = np.empty((count, count))
    if size:
        block = hessian[order[:size]].take(order, axis=1)
        # Only unpenalised columns can be collinear here, and they get a floor.
        block[np.arange(size), np.arange(size)] *= 1 + 1e-14 * (l1[order[:size]] == 0)
        root, failed = scipy.linalg.lapack.dpotrf(block[:, :size])
        if failed:
            return np.empty(0), np.empty((0, count))
        rows[:size] = scipy.linalg.blas.dtrsm(1.0, root, block.T, side=1, overwrite_b=True).T
    state = np.zeros((7, count))
    state[0], state[1], state[2] = coef[order], gradient[order], l1[order]
    lambdas, coefs = np.empty(most), np.zeros((most, count))
    found = _follow(hessian, rows, order, state, size, lambda_, gap, lambdas, coefs)
    return lambdas[:found], coefs[:found]


@callee
def _exchange(rows: Array, size: int, order: Array, state: Array, a: int, b: int) -> None:
    for i in range(size):
        rows[i, a], rows[i, b] = rows[i, b], rows[i, a]
    for i in range(len(state)):
        state[i, a], state[i, b] = state[i, b], state[i, a]
    order[a], order[b] = order[b], order[a]


@callee
def _remove(rows: Array, size: int, order: Array, state: Array, position: int, forward: Array) -> None:
    """Move one column behind the active ones, and restore the triangle by Givens rotations."""
    for i in range(size):
        moved = rows[i, position] if i <= position else 0.0
        for j in range(uint64(max(position, i - 1)), uint64(size - 1)):
            rows[i, j] = rows[i, j + uint64(1)]
        rows[i, size - 1] = moved
    for i in range(position, size - 1):
        _exchange(rows, np.int64(0), order, state, i, i + 1)
        length = np.hypot(rows[i, i], rows[i + 1, i])
        cosine, sine = rows[i, i] / length, rows[i + 1, i] / length
        top, bottom = rows[i], rows[i + 1]
        for j in range(uint64(i), uint64(len(order))):
            top[j], bottom[j] = cosine * top[j] + sine * bottom[j], cosine * bottom[j] - sine * top[j]
        forward[i], forward[i + 1] = (
            cosine * forward[i] + sine * forward[i + 1],
            cosine * forward[i + 1] - sine * forward[i],
        )


@kernel
def _follow(
    hessian: Array, rows: Array, order: Array, state: Array, size: int, lambda_: float, gap: float,
    lambdas: Array, coefs: Array,
) -> int:  # fmt: skip
    # As lambda falls by 1, `coef` moves by `step` and `gradient` by `rate`. `forward` is R step.
    coef, gradient, l1, rate, barred, sign, step = (
        state[0], state[1], state[2], state[3], state[4], state[5], state[6],
    )  # fmt: skip
    count, found, known, left = len(order), 0, 0, -1
    forward, end = np.zeros(count), uint64(count)
    for j in range(size):
        sign[j] = np.sign(coef[j])
    for _ in range(20 * (count + len(lambdas))):
        for i in range(known, size):
            total = sign[i] * l1[i]
            for k in range(i):
                total -= rows[k, i] * forward[k]
            value = forward[i] = total / rows[i, i]
            for j in range(uint64(size), end):
                rate[j] += value * rows[i, j]
        known = size
        for i in range(size - 1, -1, -1):
            total = forward[i]
            for j in range(uint64(i + 1), uint64(size)):
                total -= rows[uint64(i), j] * step[j]
            step[i] = total / rows[i, i]

        fall, event, side = lambda_, -1, 0.0
        for j in range(size):
            if l1[j] > 0 and step[j] * sign[j] < 0 and -coef[j] / step[j] < fall:
                fall, event = max(-coef[j] / step[j], 0.0), j
        for j in range(size, count):
            for direction in (-1.0, 1.0):
                speed = l1[j] + direction * rate[j]
                room = lambda_ * l1[j] - direction * gradient[j]
                # A column that has just left may return only with the other sign.
                allowed = not barred[j] and (order[j] != left or direction == sign[j])
                if speed > 1e-9 * l1[j] and room < fall * speed and allowed:
                    fall, event, side = max(room / speed, 0.0), j, -direction
        if fall > lambda_ - 1e3 * gap:
            fall, event = lambda_, -1
        if event >= size:
            # Its row of W is formed first: a collinear column cannot enter, and makes no knot.
            _exchange(rows, size, order, state, size, event)
            event, own = size, hessian[order[size], order[size]]
            pivot = own
            for i in range(size):
                pivot -= rows[i, size] ** 2
            if pivot < _COLLINEAR * own:
                barred[size] = 1.0
                continue
        lambda_ -= fall
        for j in range(size):
            coef[j] += fall * step[j]
        for j in range(size, count):
            gradient[j] += fall * rate[j]
        if 0 <= event < size:
            coef[event] = 0.0
        if fall > gap or found:
            found += fall > gap
            lambdas[found - 1] = lambda_
            for j in range(count):
                coefs[found - 1, order[j]] = coef[j]
        if event < 0 or found == len(lambdas):
            return found
        if event == size:
            new, source, inverse = rows[size], hessian[order[size]], 1 / np.sqrt(pivot)
            for j in range(uint64(size), end):
                new[j] = source[order[j]]
            for i in range(size):
                value = rows[i, size]
                for j in range(uint64(size), end):
                    new[j] -= value * rows[uint64(i), j]
            for j in range(uint64(size), end):
                new[j] *= inverse
            sign[size], left = side, -1
            size += 1
        else:
            left = order[event]
            _remove(rows, size, order, state, event, forward)
            size = known = size - 1
            rate[size], gradient[size] = sign[size] * l1[size], -lambda_ * sign[size] * l1[size]
            for j in range(size, count):
                rate[j], barred[j] = rate[j] - forward[size] * rows[size, j], 0.0
    return found
