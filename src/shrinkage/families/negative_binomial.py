"""Overdispersed counts. The nuisance parameter is the dispersion 1 / theta, which is 0 for Poisson."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from shrinkage._support.arrays import Array, to_host
from shrinkage.errors import InputError
from shrinkage.families.base import LARGEST_EXPONENT, Response, bounded_exp, x_log_x
from shrinkage.families.positive import LogLinkFamily

# The Poisson limit: the variance exceeds the mean by this share.
_LEAST_EXCESS = 1e-8
_LARGEST_DISPERSION = 1e6


@dataclass(frozen=True)
class NegativeBinomial(LogLinkFamily):
    """Counts with variance `mean + mean ** 2 / theta`.

    The loss is the full negative log-likelihood, so that fits with different theta can be compared.

    Parameters
    ----------
    theta : float, optional
        By default it maximises the likelihood at each lambda, and `model.family.theta` is the estimate.
        Without overdispersion that is 1e8 times the mean count, which is the Poisson model.
    """

    theta: float | None = None

    name = "negative_binomial"
    deviance_substitute = "mean of twice the negative log-likelihood"

    def __post_init__(self) -> None:
        if self.theta is not None and not 0 < self.theta < np.inf:
            raise InputError(f"theta must be positive and finite, or None to estimate it, not {self.theta}.")

    @property
    def parameters(self) -> dict[str, Any]:
        return {"theta": self.theta}

    def deviances(self, eta: Array, y: Array) -> Array:
        mean = self.mean(eta)
        half = x_log_x(y) - y * eta - (y + self.theta) * np.log1p((y - mean) / (mean + self.theta))
        return 2 * np.maximum(half[0], 0)

    def start_nuisance(self, means: Array, deviations: Array) -> float:
        if self.theta is not None:
            return 1 / self.theta
        return float(max(deviations[0] ** 2 / means[0] - 1, _LEAST_EXCESS) / means[0])

    def fitted(self, nuisance: float) -> Self:
        return self if self.theta is not None else replace(self, theta=float(1 / nuisance))

    @property
    def nuisance(self) -> Array:
        return 1 / np.array([self.theta])

    def residual_size(self, means: Array, deviations: Array) -> float:
        return float(min(means[0], 1.0))

    def loss_size(self, means: Array, deviations: Array) -> float:
        return float(10 * means[0])

    def evaluate(self, eta: Array, response: Response, nuisance: Array) -> tuple[Array, Array, Array | None]:
        y, weights = response.y[0], response.weights
        theta = 1 / nuisance
        dispersion = np.asarray(nuisance, like=y)[:, None]
        mean = bounded_exp(eta[:, 0])
        excess = mean * dispersion
        logarithm = np.log1p(excess)
        if eta.max() > LARGEST_EXPONENT:  # where the mean was bounded, the loss must still rise
            logarithm += np.maximum(eta[:, 0] - LARGEST_EXPONENT, 0)
        excess += 1
        share = mean / excess
        residual = (mean - y) / excess

        # Sums weighted by w and by w y; (y + theta) times anything is a combination of the two.
        both = np.stack([weights, weights * y], axis=1)
        logarithms = to_host(logarithm @ both)
        counts, frequencies = _distinct_counts(response)
        constant, constant_slope, constant_curve = _count_terms(counts, theta[:, None]) @ frequencies
        loss = logarithms[:, 1] + theta * logarithms[:, 0] - to_host(eta[:, 0] @ both[:, 1]) + constant
        sums = None
        if self.theta is None:
            shares, squares = to_host(share @ both), to_host((share * share) @ both)
            gap = logarithms[:, 0] * theta - shares[:, 0]
            slope = shares[:, 1] - theta * gap + constant_slope
            curve = 2 * theta**2 * gap - squares[:, 1] - theta * squares[:, 0] + constant_curve
            totals = np.broadcast_to([frequencies.sum(), frequencies @ counts], (len(theta), 2))
            sums = np.column_stack([slope, curve, squares[:, 0] / 2, totals])
        if response.weighted:
            residual *= weights
        return loss, residual[:, None], sums

    def update_nuisance(self, nuisance: Array, sums: Array) -> tuple[Array, Array]:
        slope, curve, poisson_curve, weight, count = sums.T
        unit = weight / count
        # Next to the Poisson limit the exact second derivative cancels, and its limit is used.
        near_poisson = nuisance < 1e-4 * unit
        # Far from the optimum the likelihood need not be concave, and the limit is a safer guide there too.
        far = np.abs(slope) > 0.3 * nuisance * curve
        curve = np.where(
            near_poisson, poisson_curve, np.where(far, np.maximum(curve, poisson_curve / 2), curve)
        )
        newton = nuisance - slope / np.maximum(curve, 1e-300)
        updated = np.where(near_poisson, newton, np.clip(newton, nuisance / 10, nuisance * 10))
        updated = np.clip(updated, _LEAST_EXCESS * unit, _LARGEST_DISPERSION)
        return updated, np.abs(updated - nuisance) / (nuisance + 0.1 * unit)

    def curvature(self, eta: Array, response: Response, nuisance: float) -> Array:
        mean = bounded_exp(eta)
        excess = 1 + nuisance * mean
        return mean / excess * (1 + nuisance * response.y) / excess * response.weights


def _distinct_counts(response: Response) -> tuple[Array, Array]:
    """The distinct counts and the weight of each, which spares a gamma function per row."""
    if "counts" not in response.derived:
        counts, codes = np.unique(response.y[0], return_inverse=True)
        response.derived["counts"] = to_host(counts), to_host(np.bincount(codes, response.weights))
    return response.derived["counts"]


def _count_terms(y: Array, theta: Array) -> Array:
    """log y! - log(Gamma(y + theta) / (Gamma(theta) theta^y)), and its two derivatives in 1 / theta."""
    from scipy.special import digamma, gammaln, zeta

    total = y + theta
    # For large theta the gamma functions cancel, and Stirling's series is exact to rounding.
    stirling = theta > 1e3
    logarithm = np.log1p(y / theta)
    value = np.where(
        stirling,
        (total - 0.5) * logarithm - y - y / (12 * theta * total),
        gammaln(total) - gammaln(theta) - y * np.log(theta),
    )
    slope = np.where(
        stirling,
        logarithm - y / theta + y / (2 * theta * total) + (theta**-2 - total**-2) / 12,
        digamma(total) - digamma(theta) - y / theta,
    )
    curve = np.where(
        stirling,
        y * y / (theta**2 * total) + (total**-2 - theta**-2) / 2 + (total**-3 - theta**-3) / 6,
        zeta(2, total) - zeta(2, theta) + y / theta**2,
    )
    return np.stack([gammaln(y + 1) - value, theta**2 * slope, -(theta**3) * (theta * curve + 2 * slope)])
