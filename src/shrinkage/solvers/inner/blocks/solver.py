"""The inner solver for groups, SCAD and MCP: block descent on the Hessian, finished by Newton's method."""

import numpy as np
from numpy.typing import ArrayLike

from shrinkage._support.arrays import Array
from shrinkage._support.threads import check_cancelled, parallel_map
from shrinkage.penalties.groups import GroupTerms
from shrinkage.penalties.terms import Terms
from shrinkage.solvers.inner.base import InnerSolver
from shrinkage.solvers.inner.blocks.iteration import descend
from shrinkage.solvers.inner.blocks.newton import Scratch
from shrinkage.solvers.inner.blocks.penalty import Groups
from shrinkage.solvers.inner.blocks.quadratic import Quadratic
from shrinkage.solvers.inner.column_model import ColumnModel

_LARGEST_FACTOR = 4000
# Sweeps that Anderson extrapolation remembers.
_DEPTH = 8
# The coordinates from which a lambda takes much longer than starting a thread. Each thread has its own factor.
_LEAST_SHARED, _MOST_THREADS = 400, 4


class BlockDescent(InnerSolver):
    """Also serves a Hessian that several responses share. Without `newton` it is plain descent."""

    needs = frozenset({"as_groups"})

    def __init__(
        self, model: Array | ColumnModel, terms: Terms, newton: bool, most: int, threads: int
    ) -> None:
        grouped, count = terms.as_groups(), len(terms.l1)
        self.order: Array | slice = slice(None)
        if isinstance(model, ColumnModel):
            self.model, curvature = _from_columns(model, grouped)
        else:
            if count > len(model):  # the kernels keep each response's coordinates together
                self.order = np.arange(count).reshape(len(model), -1).T.ravel()
                grouped = grouped.take(self.order)
            self.model, curvature = _from_hessian(model, grouped)
        self.groups = Groups.of(grouped, np.maximum(curvature, 1e-14 * curvature.mean() + 1e-200))
        taper = grouped.taper
        self.taper = np.zeros(3) if taper is None else np.array([taper.knee, taper.gamma, taper.concavity])
        largest, groups = min(count, _LARGEST_FACTOR) if newton else -1, len(self.groups.starts) - 1
        self.limits, self.exact = (most, largest), newton and count <= 64
        # Each thread takes every other lambda or so. A non-convex path depends on all of them, in order.
        shared = taper is None and count >= _LEAST_SHARED
        self.workers = [
            self._worker(count, groups, largest) for _ in range(min(threads, _MOST_THREADS) if shared else 1)
        ]

    def _worker(self, count: int, groups: int, largest: int) -> tuple[Quadratic, Scratch]:
        """All that one thread writes to."""
        own = {name: getattr(self.model, name).copy() for name in ("waiting", "amounts", "image")}
        work, (free, owners, factored) = np.empty((4, count)), np.empty((3, count), dtype=np.uint64)
        return self.model._replace(**own), Scratch(
            np.zeros(5, dtype=np.int64), np.zeros((_DEPTH + 1, 3, count)), np.empty((2, _DEPTH, _DEPTH + 1)),
            work[:2], work[2], free, owners, work[3], factored, np.empty(largest**2),
            np.empty(groups), np.empty(groups, dtype=np.bool_), np.empty(3, dtype=np.int32),
        )  # fmt: skip

    def solve(
        self, terms: Terms, coefs: Array, gradients: Array, lambdas: Array, tolerances: Array, chain: bool
    ) -> None:
        threads = min(len(self.workers), len(lambdas))

        def solve_share(first: int) -> None:
            rows, (model, scratch) = slice(first, None, threads), self.workers[first]
            points = np.empty((len(lambdas[rows]), 2, coefs.shape[1]))
            points[:, 0], points[:, 1] = coefs[rows, self.order], gradients[rows, self.order]
            done, problems = 0, (points, lambdas[rows].copy(), tolerances[rows].copy())
            while done < len(points):
                check_cancelled()
                done = descend(model, self.groups, self.taper, problems, chain, done, self.limits, scratch)
            coefs[rows, self.order], gradients[rows, self.order] = points[:, 0], points[:, 1]

        parallel_map(solve_share, range(threads), threads)


def _quadratic(
    hessian: Array, outputs: int, starts: ArrayLike, rows: ArrayLike, values: Array, height: int
) -> Quadratic:
    queues = np.zeros((outputs, 5), dtype=np.uint64), np.zeros((outputs, 4))
    columns = np.array(starts, dtype=np.uint64), np.array(rows, dtype=np.uint32), values, np.zeros(height)
    return Quadratic(np.ascontiguousarray(hessian), *queues, *columns)


def _from_hessian(hessian: Array, terms: GroupTerms) -> tuple[Quadratic, Array]:
    """The kernels' model, and a diagonal that lies above each group's block of H: its absolute row sums."""
    members, starts = terms.layout
    outputs, rows = np.divmod(members, len(hessian))
    sizes, sums = np.diff(starts), np.empty(len(members))
    for size in np.flatnonzero(np.bincount(sizes)):
        places = starts[:-1][sizes == size, None] + np.arange(size)
        own, output = rows[places], outputs[places]
        blocks = np.abs(hessian[own[:, :, None], own[:, None]]) * (output[:, :, None] == output[:, None])
        sums[members[places]] = blocks.sum(axis=2)
    return _quadratic(hessian, len(members) // len(hessian), (), (), np.empty((2, 0)), 0), sums


def _from_columns(model: ColumnModel, terms: GroupTerms) -> tuple[Quadratic, Array]:
    """The same from the model's sparse root."""
    matrix, signs = model.root
    sign, sizes = signs[matrix.indices], np.abs(matrix.data)
    owners = np.repeat(np.arange(matrix.shape[1]), np.diff(matrix.indptr))
    cells = np.unique(terms.group_of[owners] * matrix.shape[0] + matrix.indices, return_inverse=True)[1]
    # The means lower H, but can be counted only where they couple a coordinate to no other of its group.
    counted = (sign > 0) | (np.bincount(cells)[cells] == 1)
    sums = np.bincount(owners, counted * sign * sizes * np.bincount(cells, sizes)[cells], matrix.shape[1])
    values = np.stack([matrix.data, sign * matrix.data])
    return _quadratic(np.empty((0, 0)), 1, matrix.indptr, matrix.indices, values, matrix.shape[0]), sums
