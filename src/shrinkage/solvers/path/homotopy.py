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

from shrinkage._support.arrays import Array
from shrinkage._support.compiled.decorators import allocating_kernel, callee
from shrinkage._support.threads import check_cancelled
from shrinkage.solvers.gram_objective import GramObjective
from shrinkage.solvers.path.driver import PathSolver
from shrinkage.solvers.solution import Solution

# Knots between two checks, and the columns outside the model that join the working set each time.
_KNOTS, _CANDIDATES = 48, 150
# The working set is formed anew once it is this many times larger than it need be.
_SLACK = 3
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
    scores, hessian, front, stuck = terms.entry(gradient[None])[0], None, None, False
    while last.lambdas[0] > 0:
        check_cancelled()
        if not whole:
            active = np.union1d(last.coordinates[last.coefs[0] != 0], null.solution.coordinates)
            if len(coordinates) > _SLACK * (len(active) + _CANDIDATES) and not stuck:
                coordinates, hessian, front = active, None, None
            # After a run that failed at its first knot, the working set must grow.
            scores[coordinates if stuck else active] = 0
            best = np.argpartition(-scores, min(_CANDIDATES, len(scores) - 1))[:_CANDIDATES]
            coordinates = np.append(coordinates, np.setdiff1d(best[scores[best] > 0], coordinates))
        objective = objective.restrict(coordinates)
        if hessian is None or len(hessian) < len(coordinates):
            hessian = objective.hessian(np.zeros(len(coordinates)), 0.0, known=hessian)
        l1, coef = terms.l1[coordinates], last.on(coordinates)[0]
        front = front or _Front(hessian, l1, coef)
        most = min(max(_KNOTS, int(1e9 / len(hessian) ** 2)), 400) if whole else _KNOTS
        lambdas, coefs = front.run(hessian, l1, coef, gradient[coordinates], last.lambdas[0], gap, most)
        if not len(lambdas):
            return
        found = objective.evaluate(coefs, np.zeros(len(coefs)), full=True)
        entry = terms.entry(found.gradients)
        # What comes next is guessed from the trend, or else from what spoiled this run.
        scores = entry[-1].copy()
        entry[:, coordinates] = 0
        spoiled = entry.max(axis=1) > lambdas + 1e3 * gap
        count = int(spoiled.argmax()) if spoiled.any() else len(lambdas)
        stuck = count == 0
        if count < len(lambdas):
            scores, front = np.maximum(scores, entry[count]), None
        else:
            scores = terms.entry((2 * found.gradients[-1] - gradient)[None])[0]
        if count:
            own = found.gradients[:count].take(coordinates, axis=1)
            violation = terms.take(coordinates).violation(coefs[:count], own, lambdas[:count])
            part = Solution(
                lambdas[:count], coordinates, coefs[:count], np.zeros(count), found.losses[:count],
                violation / null.kkt_scale.divisor(lambdas[:count]), np.ones(count, dtype=bool),
            )  # fmt: skip
            last, gradient = part.rows([count - 1]), found.gradients[count - 1]
            yield part


class _Front:
    """The active columns at one knot, with their factor, in a working set that may grow."""

    def __init__(self, hessian: Array, l1: Array, coef: Array) -> None:
        self.size = int(np.count_nonzero((coef != 0) | (l1 == 0)))
        self.order = np.argsort(-np.where(l1 == 0, np.inf, np.abs(coef)), kind="stable")[: self.size]
        self.signs = np.sign(coef[self.order])
        block = hessian[self.order].take(self.order, axis=1)
        # Only unpenalised columns can be collinear here, and they get a floor.
        block.flat[:: self.size + 1] *= 1 + 1e-13 * (l1[self.order] == 0)
        root, failed = scipy.linalg.lapack.dpotrf(block) if self.size else (block, 0)
        self.rows, self.broken = root, bool(failed)

    def _widen(self, hessian: Array) -> None:
        size, old, new = self.size, len(self.order), np.setdiff1d(np.arange(len(hessian)), self.order)
        rows = np.empty_like(hessian, order="C")
        rows[:size, :old] = self.rows[:size]
        if size and len(new):
            across = hessian[new].take(self.order[:size], axis=1).T
            rows[:size, old:] = scipy.linalg.blas.dtrsm(1.0, rows[:size, :size].T, across, lower=True)
        self.rows, self.order = rows, np.append(self.order, new)

    def run(
        self, hessian: Array, l1: Array, coef: Array, gradient: Array, lambda_: float, gap: float, most: int
    ) -> tuple[Array, Array]:
        """The next `most` knots of the working set, or all that remain, and the coefficients at them."""
        lambdas, coefs, state = np.empty(most), np.zeros((most, len(coef))), np.zeros((7, len(coef)))
        if self.broken:
            return lambdas[:0], coefs[:0]
        if len(self.order) < len(hessian) or not self.rows.flags.c_contiguous:
            self._widen(hessian)
        state[0], state[1], state[2] = coef[self.order], gradient[self.order], l1[self.order]
        state[5, : self.size] = self.signs
        found, self.size = _follow(
            hessian, self.rows, self.order, state, self.size, lambda_, gap, lambdas, coefs
        )
        self.signs = state[5, : self.size]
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
        upper, lower = forward[i], forward[i + 1]
        forward[i], forward[i + 1] = cosine * upper + sine * lower, cosine * lower - sine * upper


@allocating_kernel
def _follow(
    hessian: Array, rows: Array, order: Array, state: Array, size: int, lambda_: float, gap: float,
    lambdas: Array, coefs: Array,
) -> tuple[int, int]:  # fmt: skip
    # As lambda falls by 1, `coef` moves by `step` and `gradient` by `rate`. `forward` is R step.
    coef, gradient, l1, rate, barred, sign, step = (
        state[0], state[1], state[2], state[3], state[4], state[5], state[6],
    )  # fmt: skip
    count, found, known, left = len(order), 0, 0, -1
    forward, end = np.zeros(count), uint64(count)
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
        if event < 0:
            break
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
        if found == len(lambdas):
            break
    return found, size
