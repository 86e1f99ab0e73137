"""The quadratic model of the loss as columns and row weights, for working sets whose Hessian would cost too much."""

import numpy as np
import scipy.sparse

from shrinkage._support.arrays import Array
from shrinkage._support.lazy import lazy
from shrinkage.matrices import Sparse
from shrinkage.solvers.objective import Objective


class ColumnModel:
    """The model about `coefs`. Cox's coupling between rows is left out, which the Newton loop corrects."""

    def __init__(self, objective: Objective, coefs: Array, nuisance: float) -> None:
        self.objective, self.point, self.nuisance = objective, coefs[None].copy(), nuisance
        self.block = objective.design.whole()
        self.shift = objective.scaling.shift(4)
        self.own = objective.predictor(self.point, np.zeros(1), self.shift).own_columns(self.block)
        self.centers = objective.centers(self.shift, objective.columns) * objective.inverse

    @lazy
    def x(self) -> scipy.sparse.csc_array:
        """The working set's columns."""
        return self.own.to_sparse()

    def eta(self, coefs: Array) -> Array:
        """The linear predictors of each row of `coefs`."""
        return self.objective.predictor(coefs, np.zeros(len(coefs)), self.shift).eta(self.block, self.own)

    def row_weights(self, eta: Array) -> Array:
        """Each row's curvature at `eta`."""
        objective, response = self.objective, self.block.response
        weights = np.array([objective.family.diagonal_curvature(row, response, self.nuisance) for row in eta])
        return np.broadcast_to(weights / objective.moments.weight, eta.shape)

    def members(self, output: int) -> tuple[Array, Array]:
        """The slopes and the intercept, if any, of one output."""
        own, slopes = self.objective.outputs == output, self.objective.places < self.x.shape[1]
        return np.flatnonzero(own & slopes), np.flatnonzero(own & ~slopes)

    @lazy
    def shared_eta(self) -> Array:
        """The linear predictors at the model's own point."""
        return self.eta(self.point)

    @lazy
    def root(self) -> tuple[scipy.sparse.csc_array, Array]:
        """A sparse B and signs s with `H = B' diag(s) B`, leaving out any coupling between outputs.

        For an output's scaled columns V and weights w that sum to t, H is `t (V' diag(w / t) V - m m' + d d')`.
        There m is the weighted mean of V, and d is m less the centres, with 1 for the intercept.
        """
        objective, blocks, signs, coordinates = self.objective, [], [], []
        for output, weights in enumerate(self.row_weights(self.shared_eta)[0]):
            slopes, intercept = self.members(output)
            places, total = objective.places[slopes], max(weights.sum(), 1e-300)
            x, scales = self.x if objective.n_outputs == 1 else self.x[:, places], objective.inverse[places]
            centered = len(intercept) > 0 or not objective.family.has_intercept
            means = (x.T @ weights) * scales / total * centered
            border = scipy.sparse.coo_array(np.stack([means, means - self.centers[places]]))
            block = scipy.sparse.vstack(
                [x.multiply(np.sqrt(weights / total)[:, None]).multiply(scales), border]
            )
            if len(intercept):
                block = scipy.sparse.hstack(
                    [block, scipy.sparse.coo_array(([1.0], ([len(weights) + 1], [0])))]
                )
            blocks.append(block * np.sqrt(total))
            signs += [np.ones(len(weights)), np.array([-1.0, 1.0])]
            coordinates += [slopes, intercept]
        order = np.argsort(np.concatenate(coordinates))
        return scipy.sparse.block_diag(blocks, format="csc")[:, order], np.concatenate(signs)

    def multiply(self, vectors: Array) -> Array:
        """That H times each row of `vectors`."""
        root, signs = self.root
        return Sparse(root).backward(Sparse(root).forward(vectors) * signs)
