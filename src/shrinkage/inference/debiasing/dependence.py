"""Which rows may be correlated, and how the variance of a sum over rows follows from their shares of it."""

from collections.abc import Sequence

import numpy as np
import scipy.fft

from shrinkage._support.arrays import Array
from shrinkage.errors import InputError


class Dependence:
    """Independent rows, clusters of one or two kinds, or a time series.

    Attributes
    ----------
    groupings : list of ndarray
        For each kind of cluster, or for the time steps, the number of each row's own. With two kinds of cluster,
        a third grouping has the rows that share both.
    freedom : float
        The degrees of freedom of a variance.
    """

    def __init__(self, errors: str, groupings: Sequence[Array]) -> None:
        self.serial, self.groupings = errors == "serial", list(groupings)
        self.count = min(int(units.max()) + 1 for units in groupings)
        if errors != "robust" and self.count < 3:
            raise InputError(f"{errors.capitalize()} errors need at least 3 `groups`, not {self.count}.")
        if len(groupings) == 2:
            self.groupings.append(crossed(*groupings))
        cosines = max(1, int(0.4 * self.count ** (2 / 3)))
        self.freedom = {"robust": np.inf, "cluster": self.count - 1, "serial": cosines}[errors]

    def spread(self, shares: Array, units: Array) -> Array:
        """S such that SS' is the covariance of the sums of `shares` (sums, rows), under one of the `groupings`.

        For a time series the shares are projected on the slowest cosines (Lazarus, Lewis, Stock and Watson 2018).
        """
        sums = np.array([np.bincount(units, own) for own in shares])
        if not self.serial:
            return sums
        slow = scipy.fft.dct(sums, norm="ortho")[:, 1 : 1 + int(self.freedom)]
        return slow * np.sqrt(self.count / self.freedom)


def renumbered(labels: Array) -> Array:
    """Whole numbers that are not negative, in the same order but from 0 without gaps."""
    if labels.max() > 4 * len(labels):
        return np.unique(labels, return_inverse=True)[1]
    return ((np.bincount(labels) > 0).cumsum() - 1)[labels]


def crossed(first: Array, second: Array) -> Array:
    """Number the combinations of two labels that occur."""
    return renumbered(first * (second.max() + 1) + second)
