"""Least squares, for one response or several."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from shrinkage._support.arrays import Array, as_numbers
from shrinkage.errors import InputError
from shrinkage.families.base import Family, Response


@dataclass(frozen=True)
class Gaussian(Family):
    """Least squares. With a two-dimensional y, each column of X enters for all responses together.

    Attributes
    ----------
    n_responses : int
        Taken from y when fitting.
    """

    n_responses: int = 1

    name = "gaussian"
    title = "linear"
    default_metric = "mse"
    link_name = "identity"
    quadratic = True
    typical_curvature = 1.0
    always_finite = True
    dispersed = True
    continuous = True
    takes_several_responses = True

    @property
    def n_outputs(self) -> int:
        return self.n_responses

    @property
    def shares_selection(self) -> bool:
        return self.n_responses > 1

    def details(self, y: Array) -> list[str]:
        return [f"{self.n_responses} responses with shared selection"] if self.n_responses > 1 else []

    def encode(self, y: Any) -> tuple[Self, Array]:
        try:
            values = as_numbers(y, "y")
        except InputError as error:
            if np.asarray(y).dtype.kind in "OUS":
                raise InputError(
                    error, " For classes, use `family='binomial'` or `family='multinomial'`."
                ) from None
            raise
        if values.ndim not in (1, 2) or values.size == 0:
            raise InputError(f"y must be a vector or a matrix with rows, but has shape {values.shape}.")
        values = np.ascontiguousarray(values.reshape(len(values), -1).T)
        return (self if len(values) == self.n_responses else replace(self, n_responses=len(values))), values

    def targets(self, response: Response) -> Array:
        return response.y if response.offset is None else response.y - response.offset

    def ridge_unit(self, deviations: Array) -> float:
        return float(deviations @ deviations / len(deviations)) ** 0.5 or 1.0

    def residual_size(self, means: Array, deviations: Array) -> float:
        return float((deviations + 1e-4 * np.abs(means)).max())

    def loss_size(self, means: Array, deviations: Array) -> float:
        return float(deviations @ (deviations + 1e-2 * np.abs(means)))

    def link(self, mean: Array) -> Array:
        return mean

    def mean(self, eta: Array) -> Array:
        return eta

    def rows(self, eta: Array, y: Array) -> tuple[Array, Array]:
        residual = eta - y
        return 0.5 * np.einsum("lkn,lkn->ln", residual, residual), residual

    def curvature(self, eta: Array, response: Response, nuisance: float) -> Array:
        return response.weights[None]
