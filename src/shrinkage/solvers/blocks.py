"""The inner solver for groups, SCAD and MCP: block descent on the Hessian, finished by Newton's method."""

import numpy as np

from shrinkage.arrays import Array
from shrinkage.penalties.groups import GroupTerms
from shrinkage.penalties.terms import Terms
from shrinkage.solvers import block_kernels
from shrinkage.solvers.inner import InnerSolver
from shrinkage.threads import check_cancelled

_MOST_ITERATIONS = 5000
_LARGEST_FACTOR = 4000
# Sweeps that Anderson extrapolation remembers.
_DEPTH = 10
DEBUG = np.zeros(8, int)


def pack(terms: GroupTerms, curvature: Array) -> Array:
    """The terms as the rows that the kernels read."""
    rows = terms.within * terms.l1, terms.l2, terms.lower, terms.upper, terms.units, terms.weights, curvature
    return np.stack(rows)


class BlockDescent(InnerSolver):
    """Serves any terms, and a Hessian that several responses share. Without `newton` it is plain descent."""

    def __init__(self, hessian: Array, terms: Terms, newton: bool, max_iter: int | None) -> None:
        grouped, count = GroupTerms.of(terms), len(terms.l1)
        self.hessian = np.ascontiguousarray(hessian)
        self.outputs = count // len(hessian)
        # The kernels keep each output's coordinates together.
        self.order = np.arange(count).reshape(-1, self.outputs).T.ravel()
        grouped = grouped if self.outputs == 1 else grouped.take(self.order)
        self.members, self.starts = (values.astype(np.uint64) for values in grouped.layout)
        self.penalty = pack(grouped, self._curvature(grouped))
        taper = grouped.taper
        self.taper = np.zeros(3) if taper is None else np.array([taper.knee, taper.gamma, taper.concavity])
        self.most = max_iter or _MOST_ITERATIONS
        self.largest = min(count, _LARGEST_FACTOR) if newton else -1
        self.exact = newton and count <= 64
        self.scratch = (
            np.zeros(8, dtype=np.int64),
            np.empty((_DEPTH + 1, 3, count)),
            np.empty((2, _DEPTH, _DEPTH + 1)),
            np.empty(self.largest**2),
            np.empty((5, count)),
            np.empty((3, count), dtype=np.uint64),
            np.empty(len(self.starts) - 1, dtype=np.bool_),
            np.empty(3, dtype=np.int32),
        )

    def _curvature(self, terms: GroupTerms) -> Array:
        """A diagonal that lies above each group's block of the Hessian: its absolute row sums."""
        members, starts = terms.layout
        outputs, rows = np.divmod(members, len(self.hessian))
        sizes, sums = np.diff(starts), np.empty(len(members))
        for size in np.unique(sizes):
            places = starts[:-1][sizes == size, None] + np.arange(size)
            blocks = np.abs(self.hessian[rows[places][:, :, None], rows[places][:, None]])
            sums[members[places]] = (blocks * (outputs[places][:, :, None] == outputs[places][:, None])).sum(
                axis=2
            )
        return np.maximum(sums, 1e-14 * sums.mean() + 1e-200)

    def solve(
        self, terms: Terms, coefs: Array, gradients: Array, lambdas: Array, tolerances: Array, chain: bool
    ) -> None:
        order = slice(None) if self.outputs == 1 else self.order
        points = np.empty((len(coefs), 2, coefs.shape[1]))
        points[:, 0], points[:, 1] = coefs[:, order], gradients[:, order]
        done, lambdas, tolerances = 0, np.array(lambdas), np.array(tolerances)
        while done < len(lambdas):
            check_cancelled()
            done = block_kernels.descend(
                self.hessian, self.penalty, self.members, self.starts, self.taper,
                points, lambdas, tolerances, chain, done, self.most, self.largest, *self.scratch,
            )  # fmt: skip
        DEBUG[5:] += self.scratch[0][5:]
        self.scratch[0][5:] = 0
        coefs[:, order], gradients[:, order] = points[:, 0], points[:, 1]
