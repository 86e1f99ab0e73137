"""ADMM, which needs only a proximal map. It advances all lambdas together."""

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage._support.threads import check_cancelled
from shrinkage.penalties.terms import Terms
from shrinkage.solvers.inner.base import InnerSolver
from shrinkage.solvers.inner.first_order import PROXIMAL, STRIDE, multiply, proximal_map
from shrinkage.solvers.inner.ridge import eigen


class Admm(InnerSolver):
    """The alternating direction method of multipliers (Boyd et al. 2011).

    One eigendecomposition solves `(H + rho I) x = r` for every rho, so each lambda adapts its own.
    """

    needs = PROXIMAL

    def __init__(self, hessian: Array, most: int) -> None:
        self.hessian, self.most = hessian, most
        self.values, self.vectors = eigen(hessian)

    def solve(
        self, terms: Terms, coefs: Array, gradients: Array, lambdas: Array, tolerances: Array, chain: bool
    ) -> None:
        proximal, rows = proximal_map(terms), np.arange(len(lambdas))
        values = np.repeat(self.values, coefs.shape[1] // len(self.values))
        typical = self.values.mean() or 1.0
        rho, dual = np.full((len(lambdas), 1), 0.3 * typical), -gradients
        for done in range(0, self.most, STRIDE):
            check_cancelled()
            pending = terms.violation(coefs[rows], gradients[rows], lambdas[rows]) > tolerances[rows]
            rows, rho, dual = rows[pending], rho[pending], dual[pending]
            if not len(rows):
                return
            start, slope = coefs[rows], gradients[rows]
            sparse = start
            for _ in range(min(STRIDE, self.most - done)):
                rotated = multiply(self.vectors, rho * (sparse - start) - dual - slope) / (values + rho)
                smooth = start + multiply(self.vectors.T, rotated)
                overshot = 1.6 * smooth - 0.6 * sparse
                before, sparse = sparse, proximal(overshot + dual / rho, lambdas[rows] / rho[:, 0])
                dual += rho * (overshot - sparse)
            coefs[rows], gradients[rows] = sparse, slope + multiply(self.hessian, sparse - start)
            # Balance the disagreement of the two copies against the movement; ever more rarely, to settle.
            if np.sqrt(done // STRIDE).is_integer():
                apart, moved = (np.linalg.norm(sparse - other, axis=1) + 1e-300 for other in (smooth, before))
                rho *= np.clip(np.sqrt(apart) / np.sqrt(moved), 0.3, 3)[:, None]
                rho = np.clip(rho, 1e-6 * typical, 1e3 * typical)
        self.settled = False
