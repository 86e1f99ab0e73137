"""Directions u over the rows that each pick out one coefficient: u'Mx is 1 for its column, near 0 for others.

With rows to spare they come from the inverse Hessian. Otherwise they are the residuals of node-wise
regressions of each column on the others. Each of those is a square-root lasso, followed exactly along its
piecewise linear path. Its penalty is a correlation, so it is free of units and falls with the residual under
collinearity.
"""

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage._support.compiled.decorators import kernel
from shrinkage.inference.linearization import Linearization
from shrinkage.models.leverage import inverse_root
from shrinkage.solvers.inner.ridge import eigen

# Above this many columns the rows of the Gram matrix are computed as they are needed.
_MOST_GRAM_COLUMNS = 8000
_MOST_NEIGHBORS = 400


class Exact:
    """Directions that are exactly free of every other column."""

    def __init__(self, local: Linearization) -> None:
        values, vectors = eigen(local.vectors @ local.duals.T)
        self.local, self.root = local, vectors[:, values > 0] / np.sqrt(values[values > 0])
        self.determined = np.linalg.norm(vectors[:, values == 0], axis=1) < 1e-6

    def directions(self, targets: Array) -> Array:
        """One vector over the rows for each target; zero where the other columns span it."""
        return (self.root[targets] * self.determined[targets, None]) @ self.root.T @ self.local.vectors


class Nodewise:
    """Directions that are exactly free of the columns that could bias them most, and nearly free of the rest.

    Those columns are the ones in the fit's support, and the target's close neighbours. A target that is in
    the support may stand in for any of its neighbours, so then all of them are taken out.
    """

    def __init__(self, local: Linearization, n_targets: int) -> None:
        self.local, (count, rows) = local, local.vectors.shape
        shared = count <= _MOST_GRAM_COLUMNS and 100 * n_targets > count
        self.gram = local.vectors @ local.duals.T if shared else np.empty((0, 0))
        # About the largest correlation that chance gives among so many columns.
        self.level = min(np.sqrt(2 * np.log(count + 1) / rows), 0.5)
        self.most = max(1, min(count - 1, rows // 2, _MOST_NEIGHBORS))
        self.supported = np.isin(np.arange(count), local.support)

    def directions(self, targets: Array) -> Array:
        """One vector over the rows for each target; zero where the columns taken out span it."""
        local = self.local
        residuals = local.vectors[targets]
        active, coefs = np.empty(self.most, np.int64), np.empty(self.most)
        work = np.empty((self.most + 2, len(local.columns))), np.empty((self.most + 3, self.most))
        plain = np.zeros(len(targets), dtype=bool)
        for row, target in enumerate(targets):
            size, left = _regress(
                local.vectors, local.duals, self.gram, target, self.level, active, coefs, *work
            )
            residuals[row] -= coefs[:size] @ local.vectors[active[:size]]
            # A neighbour is close if it contributes more to the target than the residual does.
            close = (coefs[:size] ** 2 > left) | self.supported[target]
            exact = self.supported.copy()
            exact[active[:size][close]], exact[target] = True, False
            plain[row] = np.array_equal(exact, self.supported)
            if not plain[row]:
                residuals[row] = self._without(residuals[row], np.flatnonzero(exact))
        residuals[plain] = self._without(residuals[plain], local.support)
        reach = np.einsum("ji,ji->j", residuals, local.duals[targets])
        return residuals / np.where(np.abs(reach) > 1e-10, reach, np.inf)[:, None]

    def _without(self, residuals: Array, columns: Array) -> Array:
        """What is left of `residuals` after least squares on `columns`."""
        vectors, duals = self.local.vectors[columns], self.local.duals[columns]
        root = inverse_root(self.gram[np.ix_(columns, columns)] if len(self.gram) else vectors @ duals.T)
        return residuals - residuals @ duals.T @ root @ root.T @ vectors


@kernel
def _regress(
    vectors: Array, duals: Array, gram: Array, target: int, level: float,
    active: Array, coefs: Array, wide: Array, small: Array,
) -> tuple[int, float]:  # fmt: skip
    """Lower the penalty until no other column correlates with the residual by more than `level`.

    Fills `active` and `coefs`, and returns their number and the residual's squared length. The first rows of
    `wide` hold the active rows of the Gram matrix, and those of `small` their lower Cholesky factor.
    """
    count, most = len(vectors), len(active)
    pulls, rates = wide[most], wide[most + 1]
    signs, step, forward = small[most], small[most + 1], small[most + 2]
    barred = np.zeros(count, np.bool_)
    size, factored, left, penalty, entering, dropped = 0, 0, 1.0, 1.0 + 1e-9, target, -1
    for _ in range(8 * most + 8):
        if entering >= 0:
            row = pulls if entering == target else wide[size]
            for k in range(count):
                if len(gram):
                    row[k] = gram[entering, k]
                else:
                    total = 0.0
                    for i in range(vectors.shape[1]):
                        total += vectors[k, i] * duals[entering, i]
                    row[k] = total
            barred[entering] = True
            if entering != target:
                active[size], coefs[size], signs[size] = entering, 0.0, np.sign(pulls[entering])
                size += 1
        while factored < size:
            for j in range(factored + 1):
                total = wide[factored, active[j]]
                for k in range(j):
                    total -= small[factored, k] * small[j, k]
                small[factored, j] = total / small[j, j] if j < factored else np.sqrt(max(total, 1e-14))
            if factored == size - 1 and coefs[factored] == 0 and small[factored, factored] < 1e-5:
                size -= 1  # the others span it already
            else:
                factored += 1

        # As the penalty falls by t, the coefficients move by t * step and the pulls by -t * rates.
        speed = 0.0
        for j in range(size):
            total = signs[j]
            for k in range(j):
                total -= small[j, k] * forward[k]
            forward[j] = total / small[j, j]
            speed += forward[j] ** 2
        for k in range(count):
            rates[k] = 0.0
        for j in range(size - 1, -1, -1):
            total = forward[j]
            for k in range(j + 1, size):
                total -= small[k, j] * step[k]
            step[j] = total = total / small[j, j]
            for k in range(count):
                rates[k] += total * wide[j, k]

        # The squared residual is `floor + speed * penalty^2` on this piece, which gives the stopping point.
        floor = max(left - speed * penalty**2, 0.0)
        length = max(penalty - level * np.sqrt(floor / max(1 - level**2 * speed, 1e-300)), 0.0)
        entering, leaving = -1, -1
        for k in range(count):
            reached = pulls[k] - length * rates[k]
            if abs(reached) > penalty - length + 1e-13 and not barred[k]:
                sign = 1.0 if reached > 0 else -1.0
                distance = max((penalty - sign * pulls[k]) / (1 - sign * rates[k]), 0.0)
                if k != dropped or distance > 1e-12:
                    length, entering = min(length, distance), k
        for j in range(size):
            if signs[j] * step[j] < 0 and -coefs[j] / step[j] < length:
                length, entering, leaving = max(-coefs[j] / step[j], 0.0), -1, j
        for j in range(size):
            coefs[j] += length * step[j]
        for k in range(count):
            pulls[k] -= length * rates[k]
        penalty -= length
        left, dropped = floor + speed * penalty**2, -1
        if leaving >= 0:
            dropped, size, factored = active[leaving], size - 1, leaving
            barred[dropped] = False
            active[leaving], coefs[leaving], signs[leaving] = active[size], coefs[size], signs[size]
            for k in range(count):
                wide[leaving, k] = wide[size, k]
        elif entering < 0 or size == most:
            break
    return size, left
