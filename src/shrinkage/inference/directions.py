"""Directions u over the rows that each pick out one coefficient: u'Mx is 1 for its column, near 0 for others.

With rows to spare they come from the inverse Hessian. Otherwise they are the residuals of node-wise
regressions of each column on the others. Each of those is a square-root lasso, followed exactly along its
piecewise linear path. Its penalty is a correlation, so it is free of units and falls with the residual under
collinearity.
"""

from collections.abc import Mapping

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage._support.compiled.decorators import kernel
from shrinkage.inference.contrasts import Block
from shrinkage.inference.linearization import Linearization
from shrinkage.models.leverage import inverse_root
from shrinkage.solvers.inner.ridge import eigen

# Above this many columns the rows of the Gram matrix are computed as they are needed.
_MOST_GRAM_COLUMNS = 8000
_MOST_NEIGHBORS = 400
# The share of the usual correlation at which the regression of a column in the support ends.
_FURTHER = 0.7


class Exact:
    """Directions that are exactly free of every other column."""

    def __init__(self, local: Linearization) -> None:
        values, vectors = eigen(local.vectors @ local.duals.T)
        self.local, self.root = local, vectors[:, values > 0] / np.sqrt(values[values > 0])
        self.null, self.scores = vectors[:, values == 0], local.vectors @ local.residuals @ self.root

    def coordinates(self, block: Block) -> Array:
        """The directions in a basis that is orthonormal under M; zero for an effect that the data do not fix."""
        return _determined(block.matrix, self.null[block.columns]) @ self.root[block.columns]

    def directions(self, block: Block) -> Array:
        """One vector over the rows for each effect."""
        return self.coordinates(block) @ self.root.T @ self.local.vectors


class Nodewise:
    """Directions that are exactly free of the columns that could bias them most, and nearly free of the rest.

    Those columns are the fit's support, the target's close neighbours, and its `rivals`, which are given for
    each unpenalised target. A target in the support may stand in for a neighbour, so it is regressed further,
    and more of its neighbours count as close.
    """

    def __init__(self, local: Linearization, n_targets: int, rivals: Mapping[int, Array]) -> None:
        self.local, self.rivals, (count, rows) = local, rivals, local.vectors.shape
        shared = count <= _MOST_GRAM_COLUMNS and 100 * n_targets > count
        self.gram = local.vectors @ local.duals.T if shared else np.empty((0, 0))
        rows -= max(local.n_levels - 1, 0)
        # About the largest correlation that chance gives among so many columns.
        self.level = min(np.sqrt(2 * np.log(count + 1) / rows), 0.5)
        self.most = max(1, min(count - 1, rows // 2, _MOST_NEIGHBORS))
        self.supported = np.isin(np.arange(count), local.support)

    def directions(self, block: Block) -> Array:
        """One vector over the rows for each effect; zero where the columns taken out span it."""
        targets = block.columns
        residuals, neighbours = self._regressed(targets)
        duals = self.local.duals[targets]
        if block.variable is not None:
            exact = np.setdiff1d(np.concatenate([self.local.support, *neighbours]), targets)
            residuals = self._without(residuals, exact)
            left, values, right = np.linalg.svd(residuals @ duals.T)
            seen = values > 1e-10
            inverse = right[seen].T / values[seen] @ left[:, seen].T
            return _determined(block.matrix, right[~seen].T) @ inverse @ residuals
        plain = np.array([self.supported[own].all() for own in neighbours]) & ~self.supported[targets]
        residuals[plain] = self._without(residuals[plain], self.local.support)
        for row in np.flatnonzero(~plain):
            exact = self.supported.copy()
            exact[neighbours[row]], exact[targets[row]] = True, False
            residuals[row] = self._without(residuals[row], np.flatnonzero(exact))
        reach = np.einsum("ji,ji->j", residuals, duals)
        return block.matrix @ (residuals / np.where(np.abs(reach) > 1e-10, reach, np.inf)[:, None])

    def _regressed(self, targets: Array) -> tuple[Array, list[Array]]:
        """Each target's node-wise residual, and the columns beyond the support that it must be exactly free of."""
        local, neighbours = self.local, []
        residuals = local.vectors[targets]
        active, coefs = np.empty(self.most, np.int64), np.empty(self.most)
        work = np.empty((self.most + 2, len(local.columns))), np.empty((self.most + 3, self.most))
        for row, target in enumerate(targets):
            # A neighbour is close if it contributes more to the target than this share of the residual.
            level, share = (
                (_FURTHER * self.level, self.level) if self.supported[target] else (self.level, 1.0)
            )
            size, left = _regress(local.vectors, local.duals, self.gram, target, level, active, coefs, *work)
            residuals[row] -= coefs[:size] @ local.vectors[active[:size]]
            close = active[:size][coefs[:size] ** 2 > share**2 * left]
            neighbours.append(np.append(close, self.rivals[target]) if target in self.rivals else close)
        return residuals, neighbours

    def _without(self, residuals: Array, columns: Array) -> Array:
        """What is left of `residuals` after least squares on `columns`."""
        vectors, duals = self.local.vectors[columns], self.local.duals[columns]
        root = inverse_root(self.gram[np.ix_(columns, columns)] if len(self.gram) else vectors @ duals.T)
        return residuals - residuals @ duals.T @ root @ root.T @ vectors


def _determined(matrix: Array, null: Array) -> Array:
    """`matrix` with zeros in the rows that would change if the coefficients moved along a column of `null`."""
    return matrix * (np.linalg.norm(matrix @ null, axis=1) < 1e-6 * np.linalg.norm(matrix, axis=1))[:, None]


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
