"""One test for all the effects of a variable, such as the levels of a category or the points of a curve."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, fdtrc

from shrinkage._support.arrays import Array
from shrinkage.models.leverage import inverse_root


class JointTest(NamedTuple):
    """Wald's test that a variable has no effect. `statistic` is an F on `n_effects` and `freedom`."""

    variable: str
    n_effects: int
    statistic: float
    freedom: float
    p_value: float


def wald(estimates: Array, covariance: Array) -> tuple[float, int]:
    """The squared length of the estimates in units of their errors, and the rank of `covariance`."""
    root = inverse_root(covariance)
    return float(((estimates @ root) ** 2).sum()), root.shape[1]


class Together(NamedTuple):
    """Linearly independent estimates of one variable, with their covariance and its degrees of freedom.

    `from_sums` says that the covariance is the sum of few outer products, whose inverse is too large on average.
    """

    variable: str
    estimates: Array
    covariance: Array
    freedom: float
    from_sums: bool

    def test(self) -> JointTest:
        """The statistic and p-value are NaN if the covariance has too few degrees of freedom to be inverted."""
        (length, rank), count = wald(self.estimates, self.covariance), len(self.estimates)
        if np.isinf(self.freedom) and 0 < count == rank:
            return JointTest(self.variable, count, length / count, np.inf, float(chdtrc(count, length)))
        freedom = self.freedom - (count - 1 if self.from_sums else 0)  # Hotelling's distribution
        if not (0 < count == rank and freedom >= 1):
            return JointTest(self.variable, count, np.nan, np.nan, np.nan)
        statistic = length / count * freedom / self.freedom
        return JointTest(self.variable, count, statistic, freedom, float(fdtrc(count, freedom, statistic)))
