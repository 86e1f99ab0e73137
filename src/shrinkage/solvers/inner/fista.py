"""FISTA, which needs only products with H and a proximal map. It advances all lambdas together."""

from collections.abc import Callable

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage._support.threads import check_cancelled
from shrinkage.penalties.terms import Terms
from shrinkage.solvers.inner.base import InnerSolver
from shrinkage.solvers.inner.first_order import PROXIMAL, STRIDE, proximal_map


class Fista(InnerSolver):
    """Accelerated proximal gradient (Beck and Teboulle 2009), restarted when the momentum points uphill."""

    needs = PROXIMAL

    def __init__(self, product: Callable[[Array], Array], size: int, most: int) -> None:
        self.product, self.most = product, most
        # The power method approaches the largest eigenvalue from below; `solve` raises the guess if need be.
        vector = np.random.default_rng(0).standard_normal((1, size))
        for _ in range(12):
            vector = product(vector / (np.linalg.norm(vector) or 1.0))
        self.curvature = 1.05 * float(np.linalg.norm(vector)) or 1.0

    def solve(
        self, terms: Terms, coefs: Array, gradients: Array, lambdas: Array, tolerances: Array, chain: bool
    ) -> None:
        proximal, rows = proximal_map(terms), np.arange(len(lambdas))
        # The last move, its product with H, and the iterations since a restart.
        move, image, age = np.zeros_like(coefs), np.zeros_like(coefs), np.zeros(len(lambdas))
        for done in range(0, self.most, STRIDE):
            check_cancelled()
            pending = terms.violation(coefs[rows], gradients[rows], lambdas[rows]) > tolerances[rows]
            rows, move, image, age = rows[pending], move[pending], image[pending], age[pending]
            if not len(rows):
                return
            here, slope = coefs[rows], gradients[rows]
            for _ in range(min(STRIDE, self.most - done)):
                momentum = (age / (age + 3))[:, None]
                ahead = here + momentum * move
                new = proximal(
                    ahead - (slope + momentum * image) / self.curvature, lambdas[rows] / self.curvature
                )
                move, here = new - here, new
                image = self.product(move)
                slope += image
                age = (age + 1) * (np.einsum("lj,lj->l", new - ahead, move) >= 0)
            bends = np.einsum("lj,lj->l", move, image) / (np.einsum("lj,lj->l", move, move) + 1e-300)
            self.curvature = max(self.curvature, 1.05 * bends.max())
            coefs[rows], gradients[rows] = here, slope
        self.settled = False
