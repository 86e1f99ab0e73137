"""The shape that SCAD and MCP share: a threshold that fades to nothing as the coefficient grows."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage.penalties.terms import Terms

if TYPE_CHECKING:
    from shrinkage.penalties.groups import GroupTerms


@dataclass(frozen=True)
class Taper:
    """A penalty whose slope is the threshold t up to the size `knee * t`, and falls to 0 at `gamma * t`."""

    knee: float
    gamma: float

    @property
    def concavity(self) -> float:
        """The rate at which the slope falls."""
        return 1 / (self.gamma - self.knee)

    def slope(self, sizes: Array, thresholds: Array) -> Array:
        """The derivative in the size."""
        return np.minimum(np.maximum(self.gamma * thresholds - sizes, 0) * self.concavity, thresholds)

    def value(self, sizes: Array, thresholds: Array) -> Array:
        """The penalty on each size."""
        sizes = np.minimum(sizes, self.gamma * thresholds)
        return thresholds * sizes - 0.5 * self.concavity * np.maximum(sizes - self.knee * thresholds, 0) ** 2


@dataclass(frozen=True, eq=False)
class TaperedTerms(Terms):
    """SCAD or MCP on each coordinate, with `lambda * l1` as the threshold at zero."""

    taper: Taper

    # The degrees of freedom count only the ridge part's curvature, as for the lasso.
    offers = frozenset({"curvature"})
    convex = False

    @property
    def curved(self) -> bool:
        return self._has_ridge

    def as_groups(self) -> "GroupTerms":
        return replace(super().as_groups(), taper=self.taper)

    def _in_units(self, coefs: Array, lambdas: Array) -> tuple[Array, Array]:
        return np.abs(coefs) * self.units, lambdas[:, None] * (self.l1 / self.units)

    def sparse_value(self, coefs: Array, lambdas: Array) -> Array:
        return self.taper.value(*self._in_units(coefs, lambdas)).sum(axis=1)

    def thresholds(self, coefs: Array, lambdas: Array) -> Array:
        return self.taper.slope(*self._in_units(coefs, lambdas)) * self.units

    def tangent(self, coefs: Array, lambda_: float) -> Terms:
        return Terms(self.thresholds(coefs[None], np.array([lambda_]))[0] / lambda_, *self.arrays[1:])
