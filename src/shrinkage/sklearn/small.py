"""The namesakes' short route for a small dense X: one Gram matrix, handed straight to the core's inner solver.

The way through `shrinkage.fit` takes half a millisecond of Python, which is longer than such a fit. The solver
and the certificate are the same, and whatever is not plain, or not certified, takes the long way.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage._support.lazy import lazy
from shrinkage.penalties.terms import Terms
from shrinkage.solvers.certificate import KktScale
from shrinkage.solvers.inner.base import Settings
from shrinkage.solvers.inner.choice import hessian_solver
from shrinkage.solvers.inner.ridge import UNEVEN, eigen

# Beyond these, screening and threads are worth their cost.
_MOST_COLUMNS, _MOST_CELLS = 200, 300_000
# A column whose deviation is below this share of its mean may be a constant.
_LEAST_SPREAD = 1e-6
# The `kkt` to which an exact solver works, and the least distance from 1 at which a leverage keeps its digits.
_EXACT_KKT, _LEAST_REST = 1e-9, 1e-4


class Fits(NamedTuple):
    """The fits at some alphas.

    Attributes
    ----------
    coefs, intercepts : ndarray of shape (alphas, targets, columns) and (alphas, targets)
    iterations, deviances : ndarray of shape (alphas,)
    slacks : ndarray of shape (alphas, columns)
        No column's optimality condition is violated by more than this, in its own units.
    """

    coefs: Array
    intercepts: Array
    iterations: Array
    deviances: Array
    slacks: Array


@dataclass(frozen=True, eq=False)
class SmallProblem:
    """The columns of X and then y: less their `means`, as `cells`, and with their weighted mean `products`."""

    cells: Array
    means: Array
    shares: Array
    products: Array
    deviations: Array
    intercept: bool

    @classmethod
    def of(cls, X: Array, y: Array, weights: Array | None, intercept: bool) -> Self | None:
        """None unless there is one target, and X is small and tall with finite columns that vary."""
        rows, columns = X.shape
        if type(X) is not np.ndarray or y.size > rows or X.size > _MOST_CELLS:
            return None
        if columns > min(rows - 2, _MOST_COLUMNS):
            return None
        cells = np.concatenate([X, y.reshape(rows, 1)], axis=1, dtype=np.float64)
        with np.errstate(all="ignore"):
            shares = np.full(rows, 1 / rows) if weights is None else weights / weights.sum()
            means = shares @ cells if intercept else np.zeros(columns + 1)
            cells -= means
            scaled = cells if weights is None else cells * np.sqrt(shares * rows)[:, None]
            products = scaled.T @ scaled / rows
            deviations = np.sqrt(products.diagonal())
            plain = (deviations > _LEAST_SPREAD * np.abs(means) + 1e-60) & (deviations < 1e60)
        return cls(cells, means, shares, products, deviations[:-1], intercept) if plain.all() else None

    def fit(self, lambda_: float, l1_ratio: float, positive: bool, tol: float) -> Fits | None:
        """The elastic net at one lambda, if it is certified."""
        terms, scale = self._penalty(l1_ratio, positive)
        if not (lambda_ > 0 and scale.null_gradient > 0):
            return None
        lambdas, coefs = np.array([lambda_], dtype=np.float64), np.zeros((1, len(self.gradient)))
        solver, targets = (
            hessian_solver(self.hessian, terms, Settings(tol)),
            scale.targets(lambdas, _EXACT_KKT),
        )
        solver.solve(terms, coefs, self.gradient[None].copy(), lambdas, targets, True)
        return self._certified(coefs, lambdas, tol, terms, scale)

    @lazy
    def hessian(self) -> Array:
        """That of the loss, for columns of unit variance."""
        return self.products[:-1, :-1] / self.deviations / self.deviations[:, None]

    @lazy
    def gradient(self) -> Array:
        """That of the loss at the null model, likewise."""
        return self.products[-1, :-1] / -self.deviations

    def leave_one_out(self, lambdas: Array, tol: float) -> tuple[Fits, Array] | None:
        """Ridge at each lambda, and each row's prediction (lambdas, 1, rows) by the fit without it."""
        if self.deviations.max() ** 2 > UNEVEN * self.deviations.min() ** 2:
            return None
        values, vectors = eigen(self.products[:-1, :-1])
        if not values[0] > 0:
            return None
        inverses, scores = 1 / (values + lambdas[:, None]), self.cells[:, :-1] @ vectors
        components = inverses * (self.products[-1, :-1] @ vectors)
        # A row's residual without it is its residual with it, over 1 less its leverage.
        residuals = self.cells[:, -1] - components @ scores.T
        rests = 1 - self.shares * (self.intercept + inverses @ np.square(scores, out=scores).T)
        fits = self._certified(
            components @ vectors.T * self.deviations, lambdas, tol, *self._penalty(0, False)
        )
        if fits is None or rests.min() < _LEAST_REST:
            return None
        return fits, (self.cells[:, -1] + self.means[-1] - residuals / rests)[:, None]

    def _penalty(self, l1_ratio: float, positive: bool) -> tuple[Terms, KktScale]:
        units, upper = 1 / self.deviations, np.full(len(self.deviations), np.inf)
        lower = np.zeros(len(units)) if positive else -upper
        terms = Terms(l1_ratio * units, (1 - l1_ratio) * units**2, lower, upper, units**2)
        return terms, KktScale(np.abs(self.gradient).max(), l1_ratio, min(1.0, units.min()))

    def _certified(
        self, coefs: Array, lambdas: Array, tol: float, terms: Terms, scale: KktScale
    ) -> Fits | None:
        gradients, slopes = self.gradient + coefs @ self.hessian, coefs / self.deviations
        violations = terms.violation(coefs, gradients, lambdas)
        if not (violations <= scale.targets(lambdas, tol)).all():
            return None
        deviances = self.products[-1, -1] + np.vecdot(coefs, self.gradient + gradients)
        intercepts, slacks = self.means[-1] - slopes @ self.means[:-1], violations[:, None] * self.deviations
        return Fits(slopes[:, None], intercepts[:, None], np.ones(len(coefs), int), deviances, slacks)
