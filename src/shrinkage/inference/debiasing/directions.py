"""Directions u over the rows that each pick out one coefficient: u'Mx is 1 for its column, near 0 for others.

With rows to spare they come from the inverse Hessian. Otherwise they are the residuals of node-wise
regressions of each column on the others.
"""

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage.inference.debiasing.contrasts import Block
from shrinkage.inference.debiasing.linearization import Linearization
from shrinkage.inference.debiasing.pilot import Threshold
from shrinkage.inference.debiasing.square_root_lasso import SquareRootLasso
from shrinkage.models.leverage import inverse_root
from shrinkage.solvers.inner.ridge import eigen

# Above this many columns the rows of the Gram matrix are computed as they are needed.
_MOST_GRAM_COLUMNS = 8000
_MOST_NEIGHBORS = 400
# A node-wise regression ends at the largest correlation that chance gives. While it has fewer columns than the
# second share of the rows, it goes on to the first share of that correlation, to catch weak confounders.
_FURTHER, _FEW = 0.7, 0.1
# The nearest neighbours, up to this share of the rows, are taken out exactly. More would widen the intervals.
_EXACT = 0.05
# Noise that is selected for resembling a target biases it towards 0, so a rival must pass the threshold by this factor.
_RIVAL_FACTOR = 1.1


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

    The fit misses a confounder if the target takes its credit, or if their effects cancel. So besides the fit's
    support, a direction is free of the target's nearest neighbours, and of what the lasso would select if the
    target had no effect, or its de-biased one (after Belloni, Chernozhukov and Hansen 2014).
    """

    def __init__(self, local: Linearization, n_targets: int, threshold: Threshold) -> None:
        self.local, self.threshold, (count, rows) = local, threshold, local.vectors.shape
        shared = count <= _MOST_GRAM_COLUMNS and 100 * n_targets > count
        self.gram = local.vectors @ local.duals.T if shared else np.empty((0, 0))
        self.rows = rows - max(local.n_levels - 1, 0)
        self.level = min(np.sqrt(2 * np.log(count + 1) / self.rows), 0.5)
        self.most = max(1, min(count - 1, self.rows // 2, _MOST_NEIGHBORS))
        # With risk sets or thresholds M depends on the residuals, so each column of noise inflates the effects.
        self.thorough = not local.coupled
        self.scores = local.vectors @ local.residuals
        # The variance of the score of a column that has no effect.
        self.variance = threshold.score_variance / local.information.sum()

    def directions(self, block: Block) -> Array:
        """One vector over the rows for each effect; zero where the columns taken out span it."""
        targets, lasso = block.columns, SquareRootLasso(self.local, self.gram, self.most)
        products = self.gram[targets] if len(self.gram) else self.local.duals[targets] @ self.local.vectors.T
        if block.variable is not None:
            directions, null = self._of_variable(targets, products, lasso)
            return _determined(block.matrix, null) @ directions
        each = zip(targets[:, None], products[:, None], strict=True)
        return block.matrix @ np.vstack([self._of_variable(*own, lasso)[0] for own in each])

    def _of_variable(self, targets: Array, products: Array, lasso: SquareRootLasso) -> tuple[Array, Array]:
        """A direction for each of a variable's columns, and the combinations of them that none can pick out.

        `products` are their rows of the Gram matrix.
        """
        local, coefs = self.local, self.local.coefs[targets]
        residuals, nearness = local.vectors[targets], np.zeros(len(local.columns))
        few = _FEW * self.rows if self.thorough else 0.0
        for row in range(len(targets)):
            neighbors, slopes = lasso.fit(products[row], targets[row], self.level, _FURTHER, few)
            residuals[row] -= slopes @ local.vectors[neighbors]
            nearness[neighbors] += slopes**2
        nearness[targets] = 0
        near = np.flatnonzero(nearness > 0)
        near = near[np.argsort(-nearness[near])[: int(_EXACT * self.rows) + len(targets)]]
        exact = {*local.support.tolist(), *near.tolist()}
        if coefs.any():
            exact |= self._selected(targets, products, -coefs, lasso, _RIVAL_FACTOR)
        directions, null = self._freed(residuals, targets, exact)
        steps = directions @ local.residuals
        # A step of under two standard errors would only select other noise.
        if self.thorough and (steps**2 > 4 * self.variance * (directions**2 @ local.information)).any():
            more = self._selected(targets, products, steps, lasso, 1.0)
            if not more <= exact:
                return self._freed(residuals, targets, exact | more)
        return directions, null

    def _selected(
        self, targets: Array, products: Array, moves: Array, lasso: SquareRootLasso, factor: float
    ) -> set[int]:
        """What the lasso would select from the residuals if the coefficients of `targets` were moved."""
        pulls, rows = self.scores - moves @ products, self.threshold.rows
        length = np.sqrt(
            max(
                rows * self.variance - moves @ (self.scores + pulls)[targets],
                np.abs(pulls).max() ** 2,
                1e-300,
            )
        )
        level = factor * self.threshold.deviations / np.sqrt(rows)
        return set(lasso.fit(pulls / length, targets, level)[0].tolist())

    def _freed(self, residuals: Array, targets: Array, exact: set[int]) -> tuple[Array, Array]:
        """`_of_variable`, from what least squares on the `exact` columns leaves of the node-wise `residuals`."""
        columns = np.array(sorted(exact.difference(targets.tolist())), dtype=np.intp)
        vectors, duals = self.local.vectors[columns], self.local.duals[columns]
        root = inverse_root(self.gram[np.ix_(columns, columns)] if len(self.gram) else vectors @ duals.T)
        residuals = residuals - residuals @ duals.T @ root @ root.T @ vectors
        left, values, right = np.linalg.svd(residuals @ self.local.duals[targets].T)
        seen = values > 1e-10
        return right[seen].T / values[seen] @ left[:, seen].T @ residuals, right[~seen].T


def _determined(matrix: Array, null: Array) -> Array:
    """`matrix` with zeros in the rows that would change if the coefficients moved along a column of `null`."""
    return matrix * (np.linalg.norm(matrix @ null, axis=1) < 1e-6 * np.linalg.norm(matrix, axis=1))[:, None]
