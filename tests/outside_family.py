"""A family that the package knows nothing of."""

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri

from shrinkage.families import Binary


def _mills(eta):
    """The normal density over its distribution function."""
    return np.exp(-(eta**2) / 2 - log_ndtr(eta)) / np.sqrt(2 * np.pi)


class Probit(Binary):
    name = "probit"

    def link(self, mean):
        return ndtri(mean)

    def mean(self, eta):
        return ndtr(eta)

    def rows(self, eta, y):  # each row's loss, and its derivative in eta
        loss = -y * log_ndtr(eta) - (1 - y) * log_ndtr(-eta)
        return loss[:, 0], (1 - y) * _mills(-eta) - y * _mills(eta)

    def curvature(self, eta, response, nuisance):  # the second derivative
        up, down, y = _mills(eta), _mills(-eta), response.y
        return (y * up * (up + eta) + (1 - y) * down * (down - eta)) * response.weights
