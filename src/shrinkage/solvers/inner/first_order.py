"""Inner solvers that need only a proximal map: FISTA and ADMM. Both advance all lambdas together."""

from collections.abc import Callable

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage._support.threads import check_cancelled
from shrinkage.penalties.groups import GroupTerms
from shrinkage.penalties.terms import Terms
from shrinkage.solvers.inner.base import InnerSolver
from shrinkage.solvers.inner.block_kernels import shrink_rows
from shrinkage.solvers.inner.blocks import pack
from shrinkage.solvers.inner.ridge import eigen

_MOST_ITERATIONS = 5000
_MOST_TANGENTS = _ITERATIONS_PER_TANGENT = 200
# Iterations between two looks at the violation.
_STRIDE = 10


class Proximal:
    """The map from z to the minimiser of `|x - z|^2 / 2 + lambda * penalty(x)`, for convex terms."""

    def __init__(self, terms: Terms) -> None:
        grouped = GroupTerms.of(terms)
        self.penalty = pack(grouped, np.ones(len(terms.l1)))
        self.members, self.starts = (values.astype(np.uint64) for values in grouped.layout)

    def __call__(self, values: Array, lambdas: Array) -> Array:
        """Map each row of `values` with its own lambda, which includes the step size."""
        result = np.array(values, dtype=np.float64, order="C")
        shrink_rows(
            self.penalty, self.members, self.starts, np.array(lambdas), result, np.empty(len(self.members))
        )
        return result


def multiply(matrix: Array, vectors: Array) -> Array:
    """`vectors @ matrix`, where several responses may share the matrix."""
    if len(matrix) == vectors.shape[1]:
        return vectors @ matrix
    return (matrix.T @ vectors.reshape(len(vectors), len(matrix), -1)).reshape(vectors.shape)


class Fista(InnerSolver):
    """Accelerated proximal gradient (Beck and Teboulle 2009), restarted when the momentum points uphill."""

    def __init__(self, product: Callable[[Array], Array], size: int, max_iter: int | None) -> None:
        self.product, self.most = product, max_iter or _MOST_ITERATIONS
        # The power method approaches the largest eigenvalue from below; `solve` raises the guess if need be.
        vector = np.random.default_rng(0).standard_normal((1, size))
        for _ in range(12):
            vector = product(vector / (np.linalg.norm(vector) or 1.0))
        self.curvature = 1.05 * float(np.linalg.norm(vector)) or 1.0

    def solve(
        self, terms: Terms, coefs: Array, gradients: Array, lambdas: Array, tolerances: Array, chain: bool
    ) -> None:
        proximal, rows = Proximal(terms), np.arange(len(lambdas))
        # The last move, its product with H, and the iterations since a restart.
        move, image, age = np.zeros_like(coefs), np.zeros_like(coefs), np.zeros(len(lambdas))
        for done in range(0, self.most, _STRIDE):
            check_cancelled()
            pending = terms.violation(coefs[rows], gradients[rows], lambdas[rows]) > tolerances[rows]
            rows, move, image, age = rows[pending], move[pending], image[pending], age[pending]
            if not len(rows):
                return
            here, slope = coefs[rows], gradients[rows]
            for _ in range(min(_STRIDE, self.most - done)):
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


class Admm(InnerSolver):
    """The alternating direction method of multipliers (Boyd et al. 2011).

    One eigendecomposition solves `(H + rho I) x = r` for every rho, so each lambda adapts its own.
    """

    def __init__(self, hessian: Array, max_iter: int | None) -> None:
        self.hessian, self.most = hessian, max_iter or _MOST_ITERATIONS
        self.values, self.vectors = eigen(hessian)

    def solve(
        self, terms: Terms, coefs: Array, gradients: Array, lambdas: Array, tolerances: Array, chain: bool
    ) -> None:
        proximal, rows = Proximal(terms), np.arange(len(lambdas))
        values, typical = (
            np.repeat(self.values, coefs.shape[1] // len(self.values)),
            self.values.mean() or 1.0,
        )
        rho, dual = np.full((len(lambdas), 1), 0.3 * typical), -gradients
        for done in range(0, self.most, _STRIDE):
            check_cancelled()
            pending = terms.violation(coefs[rows], gradients[rows], lambdas[rows]) > tolerances[rows]
            rows, rho, dual = rows[pending], rho[pending], dual[pending]
            if not len(rows):
                return
            start, slope = coefs[rows], gradients[rows]
            sparse = start
            for _ in range(min(_STRIDE, self.most - done)):
                rotated = multiply(self.vectors, rho * (sparse - start) - dual - slope) / (values + rho)
                smooth = start + multiply(self.vectors.T, rotated)
                overshot = 1.6 * smooth - 0.6 * sparse
                before, sparse = sparse, proximal(overshot + dual / rho, lambdas[rows] / rho[:, 0])
                dual += rho * (overshot - sparse)
            coefs[rows], gradients[rows] = sparse, slope + multiply(self.hessian, sparse - start)
            # Balance the disagreement of the two copies against the movement; ever more rarely, to settle.
            if np.sqrt(done // _STRIDE).is_integer():
                apart, moved = (np.linalg.norm(sparse - other, axis=1) + 1e-300 for other in (smooth, before))
                rho *= np.clip(np.sqrt(apart) / np.sqrt(moved), 0.3, 3)[:, None]
                rho = np.clip(rho, 1e-6 * typical, 1e3 * typical)
        self.settled = False


class Reweighted(InnerSolver):
    """Serves SCAD and MCP with a solver for convex terms, by solving one tangent after another."""

    def __init__(self, convex: Fista | Admm, max_iter: int | None) -> None:
        self.convex, self.most = convex, max_iter or _MOST_TANGENTS
        convex.most = max_iter or _ITERATIONS_PER_TANGENT

    def solve(
        self, terms: Terms, coefs: Array, gradients: Array, lambdas: Array, tolerances: Array, chain: bool
    ) -> None:
        for index, lambda_ in enumerate(lambdas):
            if chain and index:
                coefs[index], gradients[index] = coefs[index - 1], gradients[index - 1]
            row = slice(index, index + 1)
            for _ in range(self.most):
                violation = terms.violation(coefs[row], gradients[row], lambdas[row])
                if not violation[0] > tolerances[index]:
                    break
                # The tangent is about to change, so it need not be solved finely.
                tangent, rough = terms.tangent(coefs[index], lambda_), 0.2 * violation
                self.convex.solve(tangent, coefs[row], gradients[row], lambdas[row], rough, False)
            else:
                self.settled = False
                return
