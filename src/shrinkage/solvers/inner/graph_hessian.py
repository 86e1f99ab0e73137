"""GraphNet on a Hessian: its squared differences join the quadratic, and what is left is a lasso."""

from collections.abc import Callable
from typing import Any

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage._support.threads import check_cancelled
from shrinkage.penalties.terms import Terms
from shrinkage.solvers.inner.base import InnerSolver

# Above so many coordinates a factor is worth sharing between the lambdas within this ratio of its own.
_SMALL, _REACH = 250, 1.2
# Each refinement then multiplies the error by at most `_REACH - 1`.
_MOST_REFINEMENTS = 20


class GraphHessian(InnerSolver):
    """Solves the lasso on `H + shared * Q`, and refines away the difference between `shared` and each lambda.

    `build` makes the lasso's solver from such a matrix.
    """

    needs = frozenset({"graph"})

    def __init__(self, hessian: Array, terms: Any, build: Callable[[Array, Terms], InnerSolver]) -> None:
        outputs = len(terms.l1) // len(hessian)  # several Gaussian responses share H
        laplacian = (terms.laplacian if outputs == 1 else terms.laplacian[::outputs, ::outputs]).tocoo()
        self.matrix, self.build = hessian.copy(), build
        self.places, self.entries = laplacian.coords, laplacian.data
        self.plain = hessian[self.places]
        self.exact = len(hessian) <= _SMALL
        self.reach = 1.0 if self.exact else _REACH
        self.highest, self.shared, self.lasso = np.inf, np.inf, InnerSolver()

    def solve(
        self, terms: Any, coefs: Array, gradients: Array, lambdas: Array, tolerances: Array, chain: bool
    ) -> None:
        for index, lambda_ in enumerate(lambdas):
            check_cancelled()
            if chain and index:
                coefs[index], gradients[index] = coefs[index - 1], gradients[index - 1]
            row = slice(index, index + 1)
            coef, gradient, own = coefs[index], gradients[index], (lambdas[row], tolerances[row])
            pull = terms.laplacian @ coef
            for _ in range(1 if self.exact else _MOST_REFINEMENTS):
                slope, before = gradient + lambda_ * pull, pull
                if not terms.lasso.violation(coefs[row], slope[None], lambdas[row])[0] > tolerances[index]:
                    break
                self._share(lambda_, terms.lasso)
                self.lasso.solve(terms.lasso, coefs[row], slope[None], *own, False)
                pull = terms.laplacian @ coef
                gradient[:] = slope - lambda_ * before - self.shared * (pull - before)
                if not self.lasso.settled:
                    self.settled = False
                    break

    def _share(self, lambda_: float, lasso: Terms) -> None:
        """Make sure of a solver that serves `lambda_`. A new one is for the smaller lambdas that follow, too."""
        if not self.highest / self.reach**2 <= lambda_ <= self.highest:
            self.highest, self.shared = lambda_, lambda_ / self.reach
            self.matrix[self.places] = self.plain + self.shared * self.entries
            self.lasso = self.build(self.matrix, lasso)
