"""The quadratic model of the loss as columns and row weights, for working sets whose Hessian would cost too much."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse

from shrinkage._support.arrays import Array
from shrinkage._support.lazy import lazy
from shrinkage.designs import matrices
from shrinkage.designs.in_memory import MemoryDesign
from shrinkage.solvers.objective import Objective


class ColumnModel:
    """The model about `coefs`. Cox's coupling between rows is left out, which the Newton loop corrects."""

    def __init__(self, objective: Objective, coefs: Array, nuisance: float) -> None:
        assert isinstance(objective.design, MemoryDesign)
        self.objective, self.point, self.nuisance = objective, coefs[None].copy(), nuisance
        self.block = objective.design.whole()
        self.shift = objective.scaling.shift(4)
        self.own = objective.predictor(self.point, np.zeros(1), self.shift).own_columns(self.block)
        self.x = self.own if matrices.is_sparse(self.own) else scipy.sparse.csc_array(self.own)
        self.centers = objective.centers(self.shift, objective.columns) * objective.inverse

    def eta(self, coefs: Array) -> Array:
        """The linear predictors of each row of `coefs`."""
        return self.objective.predictor(coefs, np.zeros(len(coefs)), self.shift).eta(self.block, self.own)

    def row_weights(self, eta: Array) -> Array:
        """Each row's curvature at `eta`."""
        objective, response = self.objective, self.block.response
        weights = np.array([objective.family.stand_in(row, response, self.nuisance) for row in eta])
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
    def outputs(self) -> list["Output"]:
        """The quadratic of each output alone, for solvers that do their own sweeps."""
        objective, outputs = self.objective, []
        for output, weights in enumerate(self.row_weights(self.shared_eta)[0]):
            slopes, intercept = self.members(output)
            places, total = objective.places[slopes], max(weights.sum(), 1e-300)
            x, scales = self.x if objective.n_outputs == 1 else self.x[:, places], objective.inverse[places]
            means = (
                (x.T @ weights) * scales / total * (len(intercept) > 0 or not objective.family.has_intercept)
            )
            outputs.append(
                Output(
                    x, scales, weights / total, total, means, means - self.centers[places], slopes, intercept
                )
            )
        return outputs

    def multiply(self, vectors: Array) -> Array:
        """The quadratics of the `outputs` times each row of `vectors`."""
        products = np.empty_like(vectors)
        for output in self.outputs:
            own = vectors[:, output.slopes]
            image = matrices.combine_columns(output.x, own * output.scales) - (own @ output.means)[:, None]
            level = (vectors[:, output.intercept].sum(axis=1) + own @ output.tilt)[:, None]
            centered = matrices.combine_rows(output.x, image * output.weights) * output.scales
            products[:, output.slopes] = output.total * (centered + level * output.tilt)
            products[:, output.intercept] = output.total * level
        return products


@dataclass(frozen=True, eq=False)
class Output:
    """With V = x * scales, the Hessian is `total (V' diag(weights) V - means means' + tilt tilt')`.

    The intercept's entry in `tilt` is 1.
    """

    x: Array
    scales: Array
    weights: Array
    total: float
    means: Array
    tilt: Array
    slopes: Array
    intercept: Array
