"""The inner solver for groups, SCAD and MCP: block descent, finished by Newton's method."""

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage._support.threads import check_cancelled, parallel_map
from shrinkage.penalties.terms import Terms
from shrinkage.solvers.inner.base import InnerSolver
from shrinkage.solvers.inner.blocks.iteration import Problems, descend
from shrinkage.solvers.inner.blocks.penalty import Groups
from shrinkage.solvers.inner.blocks.quadratic import SPARSE, new_image, quadratic
from shrinkage.solvers.inner.blocks.scratch import Scratch
from shrinkage.solvers.inner.column_model import ColumnModel

_LARGEST_FACTOR = 4000
# The coordinates from which a lambda takes much longer than waking a thread. Each thread has its own factor.
_LEAST_SHARED, _MOST_THREADS = 400, 4


class BlockDescent(InnerSolver):
    """Also serves a Hessian that several responses share. Without `newton` it is plain descent."""

    needs = frozenset({"as_groups"})

    def __init__(
        self, model: Array | ColumnModel, terms: Terms, newton: bool, most: int, threads: int
    ) -> None:
        grouped, count = terms.as_groups(), len(terms.l1)
        self.model, curvature = quadratic(model, grouped)
        self.groups = Groups.of(grouped, np.maximum(curvature, 1e-14 * curvature.mean() + 1e-200))
        self.order, self.most = grouped.layout[0], int(most)
        self.trend: tuple[tuple[float, float], Array] | None = None
        self.places = np.argsort(self.order)
        self.largest = min(count, _LARGEST_FACTOR) if newton and self.model.form != SPARSE else -1
        self.exact = newton and count <= 64
        # A non-convex path depends on all its lambdas, in order.
        shared = terms.convex and count >= _LEAST_SHARED
        room = count, 2 * count + self.model.backlog, self.groups.number, self.largest
        self.workers = [
            (self.model._replace(image=new_image(self.model.height)), Scratch.of(*room))
            for _ in range(min(threads, _MOST_THREADS) if shared else 1)
        ]

    def follow(self, lambdas: tuple[float, float], coefs: Array) -> None:
        self.trend = lambdas, coefs

    def solve(
        self, terms: Terms, coefs: Array, gradients: Array, lambdas: Array, tolerances: Array, chain: bool
    ) -> None:
        threads, count = min(len(self.workers), len(lambdas)), coefs.shape[1]
        trend, self.trend = self.trend if chain else None, None
        # A trend lets each thread begin a stretch of its own. Without one they take turns.
        known, each = 0 if trend is None else 2, np.arange(len(lambdas))
        shares = (
            np.array_split(each, threads) if known else [each[first::threads] for first in range(threads)]
        )

        def solve_share(first: int) -> None:
            rows, (model, scratch) = shares[first], self.workers[first]
            own, done = np.append(rows[:1].repeat(known), rows), 0
            points = np.zeros((len(own), 2 * count + model.backlog))
            points[:, :count] = coefs[own].take(self.order, axis=1)
            points[:, count : 2 * count] = gradients[own].take(self.order, axis=1)
            problems = Problems(points, lambdas[own], tolerances[own], known, chain, self.most, self.largest)
            if trend is not None:
                problems.lambdas[:2], points[0, :count] = trend[0], trend[1][self.order]
            while done < len(points):
                check_cancelled()
                done = descend(model, self.groups, problems, scratch, done)
            coefs[rows] = points[known:, :count].take(self.places, axis=1)
            gradients[rows] = points[known:, count : 2 * count].take(self.places, axis=1)

        parallel_map(solve_share, range(threads), threads)
