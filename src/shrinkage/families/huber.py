"""Huber's loss: least squares for small residuals, with a bounded pull from large ones."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage._support.distribution import Distribution
from shrinkage.families.base import Response
from shrinkage.families.formulas import RowFormula
from shrinkage.families.location import OUTER_CURVATURE, Location, require_width

# In scales: the threshold that keeps 95% of the efficiency of least squares under normal errors, and the
# largest error that the default metric counts.
_EFFICIENT_DELTA, _CAP = 1.345, 3


@dataclass(frozen=True)
class Huber(Location):
    """Regression that outliers in y cannot dominate.

    Parameters
    ----------
    delta : float, optional
        The residual, in the units of y, beyond which the loss is linear. By default 1.345 times `scale`.

    Attributes
    ----------
    scale : float
        The robust standard deviation of the errors, learned from the training rows.
    """

    delta: float | None = None
    scale: float = field(default=0.0, kw_only=True)

    name = "huber"
    title = "Huber"
    own_metric = default_metric = "robust_mse"
    metrics = (*Location.metrics, own_metric)
    deviance_substitute = "mean of twice the Huber loss"
    typical_curvature = 1.0

    def __post_init__(self) -> None:
        if self.delta is not None:
            require_width(self.delta, "delta")

    @property
    def parameters(self) -> dict[str, Any]:
        return {"delta": self.delta}

    def learn(self, y: Distribution, errors: Distribution, rows: int, columns: int) -> Self:
        delta, origin = self.delta or _EFFICIENT_DELTA * errors.spread, (y.quantile(0.5),)
        return replace(self, delta=delta, scale=errors.spread, spread=y.spread, origin=origin)

    @property
    def setting(self) -> Any:
        return self.delta

    @property
    def dispersion(self) -> float:
        # The mean squared slope over the mean curvature, under normal errors.
        k = self.setting / self.scale
        inside, density = math.erf(k / math.sqrt(2)), math.exp(-k * k / 2) / math.sqrt(2 * math.pi)
        return (inside - 2 * k * density + k * k * (1 - inside)) / inside * self.scale**2

    def ridge_unit(self, deviations: Array) -> float:
        return self.spread

    def residual_size(self, means: Array, deviations: Array) -> float:
        return min(self.setting, self.spread) + 1e-3 * abs(self.origin[0])

    def loss_size(self, means: Array, deviations: Array) -> float:
        return min(self.setting, self.spread) * (self.spread + 1e-2 * abs(self.origin[0]))

    @RowFormula
    @staticmethod
    def rows(eta: Array, y: Array, delta: float) -> tuple[Array, Array]:
        residuals = eta - y
        slopes = np.minimum(np.maximum(residuals, -delta), delta)
        return slopes * (residuals - 0.5 * slopes), slopes

    def curvature(self, eta: Array, response: Response, nuisance: float) -> Array:
        sizes = np.maximum(np.abs(eta - response.y) / self.setting, 1.0)
        return np.where(sizes > 1, OUTER_CURVATURE / sizes, 1.0) * response.weights

    def own_errors(self, eta: Array, y: Array) -> Array:
        return np.minimum(np.abs(eta - y)[:, 0], _CAP * self.scale) ** 2
