"""A family's thresholds, eliminated from the Newton step.

With C their second derivatives with the coefficients and A those among themselves, the coefficients take a step
under the Hessian H - C'A^-1 C, and the thresholds follow. Together that is Newton's step in both.
"""

import numpy as np

from shrinkage._support.arrays import Array


class Thresholds:
    """The quadratic model of the thresholds at one point. `cross` is (thresholds, coordinates)."""

    def __init__(self, cross: Array, own: Array) -> None:
        scales = np.sqrt(np.maximum(own.diagonal(), 1e-150))
        scales = np.outer(scales, scales)
        self.cross, self.inverse = cross, np.linalg.pinv(np.nan_to_num(own / scales), hermitian=True) / scales
        # How their optimum moves with each coefficient.
        self.following = -self.inverse @ cross

    def reduced_hessian(self, hessian: Array) -> Array:
        """The coefficients' Hessian while the thresholds follow."""
        reduced = hessian + self.cross.T @ self.following
        return (reduced + reduced.T) / 2

    def reduced_gradients(self, gradients: Array, own: Array) -> Array:
        """The coefficients' gradients once the thresholds, whose gradients are `own`, are at their optimum."""
        return gradients + own @ self.following

    def steps(self, coef_steps: Array, own: Array | None = None) -> Array:
        """The steps of the thresholds that go with those of the coefficients."""
        return coef_steps @ self.following.T - (0 if own is None else own @ self.inverse)
