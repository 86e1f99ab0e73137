"""What Huber's and the quantile loss share: they act on the residual, at a scale that the training rows teach."""

from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any, Self

import numpy as np

from shrinkage._support.arrays import Array, as_vector
from shrinkage.errors import InputError
from shrinkage.families.base import Family, Information, Response

# Far from 0 the loss has no curvature. The solver is given at least this share of the secant's, so that a step
# stays finite where few residuals are small. More slows the last steps along directions that are all but flat.
OUTER_CURVATURE = 1e-5


@dataclass(frozen=True)
class Location(Family):
    """Base class of the losses that are quadratic in a small residual and linear in a large one.

    Attributes
    ----------
    spread : float
        The robust standard deviation of y less the offset; 0 until it is learned.
    origin : tuple of float
        The intercepts from which the solver starts.
    """

    _: KW_ONLY
    spread: float = 0.0
    origin: tuple[float, ...] = ()

    link_name = "identity"
    is_likelihood = False
    always_finite = True
    dispersed = True
    continuous = True

    @property
    def learns(self) -> bool:
        return not self.spread

    @property
    def n_offsets(self) -> int:
        return 1

    def encode(self, y: Any) -> tuple[Self, Array]:
        return self, as_vector(y, "y")[None]

    def start(self, means: Array) -> Array:
        return np.array(self.origin)

    def link(self, mean: Array) -> Array:
        return mean

    def mean(self, eta: Array) -> Array:
        return eta

    def information(self, eta: Array, response: Response, nuisance: float) -> Information:
        # The curvature of one row is all or nothing, so its expectation is taken from all.
        curvature = self.curvature(eta, response, nuisance)[0]
        return Information(response.weights * (curvature.sum() / response.weights.sum()))


def require_width(value: Any, name: str) -> None:
    """Check a setting in the units of y."""
    if not (isinstance(value, Real) and 0 < float(value) < np.inf):
        raise InputError(f"{name} must be a positive number in the units of y, or None, not {value!r}.")
