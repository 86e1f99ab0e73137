"""Counts and positive amounts, with a log link."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from shrinkage._support.arrays import Array, as_vector, require
from shrinkage.errors import InputError
from shrinkage.families.base import Family, Response, bounded_exp, x_log_x
from shrinkage.families.formulas import RowFormula

# A large count stands for several events, but a few such rows must not stand for all.
_EVENTS_PER_COUNT = 5


@dataclass(frozen=True)
class LogLinkFamily(Family):
    """A response that is never negative, with mean exp(eta)."""

    link_name = "log"
    ratio_name = "rate ratio"
    never_negative = True
    takes_exposure = True

    def details(self, y: Array) -> list[str]:
        return ["log link"]

    def encode(self, y: Any) -> tuple[Self, Array]:
        values = as_vector(y, "y")
        require(values >= 0, values, "y", f"the {self.name} family needs values of 0 or more")
        return self, values[None]

    def link(self, mean: Array) -> Array:
        if mean[0] <= 0:
            raise InputError(f"y is 0 in every row of positive weight, so no finite {self.name} fit exists.")
        return np.log(mean)

    def mean(self, eta: Array) -> Array:
        return bounded_exp(eta)


@dataclass(frozen=True)
class Poisson(LogLinkFamily):
    """Counts with variance equal to the mean."""

    name = "poisson"
    title = "Poisson"
    counts_events = curvature_is_mean = True

    def events(self, y: Array, trials: Array | float, repeats: Array) -> float:
        return float(repeats @ np.clip(trials * y[0], y[0] > 0, _EVENTS_PER_COUNT))

    def residual_size(self, means: Array, deviations: Array) -> float:
        return float(means[0])

    @RowFormula
    @staticmethod
    def rows(eta: Array, y: Array, setting: float) -> tuple[Array, Array]:
        mean = bounded_exp(eta)
        return mean - eta * y, mean - y

    def saturated(self, y: Array) -> Array:
        return y[0] - x_log_x(y[0])

    def curvature(self, eta: Array, response: Response, nuisance: float) -> Array:
        return bounded_exp(eta) * response.weights


@dataclass(frozen=True)
class Gamma(LogLinkFamily):
    """Positive amounts with variance proportional to the squared mean."""

    name = "gamma"
    dispersed = True
    continuous = True
    ratio_name = "mean ratio"
    fits_rates = True

    def encode(self, y: Any) -> tuple[Self, Array]:
        values = as_vector(y, "y")
        require(values > 0, values, "y", 'the gamma family needs positive values; with zeros use "tweedie"')
        return self, values[None]

    @RowFormula
    @staticmethod
    def rows(eta: Array, y: Array, setting: float) -> tuple[Array, Array]:
        ratio = y * bounded_exp(-eta)
        return ratio + eta, 1 - ratio

    def saturated(self, y: Array) -> Array:
        return 1 + np.log(y[0])

    def curvature(self, eta: Array, response: Response, nuisance: float) -> Array:
        return bounded_exp(-eta) * response.y * response.weights


@dataclass(frozen=True)
class Tweedie(LogLinkFamily):
    """Amounts that are zero or positive, with variance proportional to `mean ** power`.

    Parameters
    ----------
    power : float
        Strictly between 1 (Poisson) and 2 (gamma).
    """

    power: float = 1.5

    name = "tweedie"
    title = "Tweedie"
    dispersed = True
    ratio_name = "mean ratio"
    fits_rates = True

    def __post_init__(self) -> None:
        if not 1 < self.power < 2:
            raise InputError(
                f'Tweedie power must lie strictly between 1 ("poisson") and 2 ("gamma"), not {self.power}.'
            )

    def details(self, y: Array) -> list[str]:
        return [*super().details(y), f"variance power {self.power:g}"]

    def residual_size(self, means: Array, deviations: Array) -> float:
        return float(means[0] ** (2 - self.power))

    @property
    def setting(self) -> float:
        return self.power

    @RowFormula
    @staticmethod
    def rows(eta: Array, y: Array, power: float) -> tuple[Array, Array]:
        rising, falling = _tweedie_parts(eta, y, power)
        return rising * (1 / (2 - power)) + falling * (1 / (power - 1)), rising - falling

    def saturated(self, y: Array) -> Array:
        return y[0] ** (2 - self.power) / ((2 - self.power) * (self.power - 1))

    def curvature(self, eta: Array, response: Response, nuisance: float) -> Array:
        rising, falling = _tweedie_parts(eta, response.y, self.power)
        return ((2 - self.power) * rising + (self.power - 1) * falling) * response.weights


def _tweedie_parts(eta: Array, y: Array, power: float) -> tuple[Array, Array]:
    """mean^(2 - power) and y mean^(1 - power), whose difference is the residual."""
    return bounded_exp((2 - power) * eta), y * bounded_exp((1 - power) * eta)
