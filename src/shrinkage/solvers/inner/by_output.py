"""Outputs that neither the loss nor the penalty couples, such as the levels of a quantile fit."""

from collections.abc import Callable

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage.penalties.terms import Terms
from shrinkage.solvers.inner.base import InnerSolver


class ByOutput(InnerSolver):
    """A solver for each diagonal block of the Hessian. For K outputs, one factor of all takes K^2 times as long."""

    def __init__(
        self, hessian: Array, terms: Terms, outputs: Array, build: Callable[[Array, Terms], InnerSolver]
    ) -> None:
        self.blocks = [np.flatnonzero(outputs == output) for output in np.unique(outputs)]
        self.solvers = [build(hessian[np.ix_(own, own)], terms.take(own)) for own in self.blocks]
        self.exact, self.share = all(own.exact for own in self.solvers), self.solvers[0].share

    def solve(
        self, terms: Terms, coefs: Array, gradients: Array, lambdas: Array, tolerances: Array, chain: bool
    ) -> None:
        for own, solver in zip(self.blocks, self.solvers, strict=True):
            solutions, slopes = coefs.take(own, axis=1), gradients.take(own, axis=1)
            solver.solve(terms.take(own), solutions, slopes, lambdas, tolerances, chain)
            coefs[:, own], gradients[:, own] = solutions, slopes
        self.settled = all(own.settled for own in self.solvers)
