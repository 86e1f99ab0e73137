"""Quantile regression, by the check loss averaged over a uniform window (Fernandes, Guerre and Horta 2021)."""

import math
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, Self

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage.errors import InputError
from shrinkage.families.base import Response
from shrinkage.families.distribution import Distribution
from shrinkage.families.formulas import Formula, RowFormula
from shrinkage.families.location import Location, huber_curvature, huber_loss, require_width

MOST_LEVELS = 99
# The automatic bandwidth is this times sqrt(level (1 - level)) times the errors' scale at that level.
_BANDWIDTH = 0.5
# That scale stays within this factor of their overall one, since a tail may hold few rows, or outliers.
_LOCAL_RANGE = 3.0


@dataclass(frozen=True)
class Quantile(Location):
    """Conditional quantiles of y. The loss is in units of `spread`, so that no penalty depends on those of y.

    Parameters
    ----------
    level : float or sequence of float
        Strictly between 0 and 1. Several increasing levels each get their own coefficients, and each row's
        predictions are sorted, so that they never cross.
    bandwidth : float or sequence of float, optional
        How far from 0, in the units of y, the loss of a residual is rounded; for all levels or for each. By
        default it follows the scale of the errors.

    Attributes
    ----------
    densities : tuple of float
        The density of the errors at each level, learned from the training rows.
    """

    level: Any = 0.5
    bandwidth: Any = None
    densities: tuple[float, ...] = field(default=(), kw_only=True)

    name = "quantile"
    own_metric = default_metric = "pinball"
    metrics = ("deviance", own_metric)
    deviance_substitute = "mean of twice the smoothed pinball loss, over the spread of y"

    def __post_init__(self) -> None:
        levels = np.atleast_1d(np.asarray(self.level, dtype=object)).tolist()
        shares = all(isinstance(level, Real) and 0 < float(level) < 1 for level in levels)
        if not (shares and 1 <= len(levels) <= MOST_LEVELS and (np.diff(levels) > 0).all()):
            raise InputError(
                f"level must lie strictly between 0 and 1, such as 0.9, or be up to {MOST_LEVELS} such numbers "
                f"in increasing order, not {self.level!r}."
            )
        object.__setattr__(self, "level", _one_or_each(levels))
        if self.bandwidth is not None:
            widths = np.atleast_1d(np.asarray(self.bandwidth, dtype=object)).tolist()
            if len(widths) not in (1, len(levels)):
                raise InputError(f"Give one bandwidth, or one for each level, not {len(widths)}.")
            for width in widths:
                require_width(width, "bandwidth")
            object.__setattr__(self, "bandwidth", _one_or_each(widths))

    @property
    def levels(self) -> tuple[float, ...]:
        return self.level if isinstance(self.level, tuple) else (self.level,)

    @property
    def n_outputs(self) -> int:
        return len(self.levels)

    @property
    def link_name(self) -> str:  # type: ignore[override]
        return "sorted" if self.n_outputs > 1 else "identity"

    @property
    def parameters(self) -> dict[str, Any]:
        return {"level": self.level, "bandwidth": self.bandwidth}

    def details(self, y: Array) -> list[str]:
        return [
            "smoothed check loss",
            *(["predictions sorted within each row"] if self.n_outputs > 1 else []),
        ]

    def learn(self, y: Distribution, errors: Distribution) -> Self:
        from statistics import NormalDist

        normal, widths, densities = NormalDist(), [], []
        for level in self.levels:
            # The standard deviation of the normal distribution that is as dense about this level.
            low, high = level - min(level, 1 - level) / 2, level + min(level, 1 - level) / 2
            scale = (errors.quantile(high) - errors.quantile(low)) / (
                normal.inv_cdf(high) - normal.inv_cdf(low)
            )
            scale = min(max(scale, errors.spread / _LOCAL_RANGE), errors.spread * _LOCAL_RANGE)
            widths.append(_BANDWIDTH * math.sqrt(level * (1 - level)) * scale)
            densities.append(normal.pdf(normal.inv_cdf(level)) / scale)
        learned = {
            "spread": y.spread,
            "origin": tuple(map(y.quantile, self.levels)),
            "densities": tuple(densities),
        }
        return replace(self, bandwidth=self.bandwidth or widths, **learned)  # type: ignore[arg-type]

    @property
    def penalty_unit(self) -> float:
        return self.spread

    @property
    def setting(self) -> tuple[Any, Any, float]:
        levels, widths = (
            own if np.isscalar(own) else np.array(own)[:, None] for own in (self.level, self.bandwidth)
        )
        return levels - 0.5, widths, 1 / self.penalty_unit  # type: ignore[operator]

    @property
    def formula(self) -> Formula | None:
        return None

    @property
    def typical_curvature(self) -> float:  # type: ignore[override]
        return min(self.densities) / self.penalty_unit

    @property
    def dispersion(self) -> float:
        levels = np.array(self.levels)
        return float(np.mean(levels * (1 - levels) / self.densities)) / self.penalty_unit

    def residual_size(self, means: Array, deviations: Array) -> float:
        return float(1 + 1e-3 * np.max(np.abs(self.origin) / self.bandwidth)) / self.penalty_unit

    def loss_size(self, means: Array, deviations: Array) -> float:
        return float(1 + 1e-2 * np.abs(self.origin).max() / self.penalty_unit)

    def mean(self, eta: Array) -> Array:
        return np.sort(eta, axis=-2) if self.n_outputs > 1 else eta

    @RowFormula
    @staticmethod
    def rows(eta: Array, y: Array, tilt: float, width: float, unit: float) -> tuple[Array, Array]:
        # The check loss is |r| / 2 - tilt r for r = eta - y. The last term makes the least loss 0.
        residuals, factor = eta - y, 0.5 * unit / width
        loss, slopes = huber_loss(residuals, width)
        return loss * factor - tilt * unit * (residuals - tilt * width), slopes * factor - tilt * unit

    def curvature(self, eta: Array, response: Response, nuisance: float) -> Array:
        widths = np.asarray(self.setting[1], like=eta)
        return (
            huber_curvature(eta - response.y, widths) * (0.5 / self.penalty_unit / widths) * response.weights
        )

    def own_errors(self, eta: Array, y: Array) -> Array:
        residuals = self.mean(eta) - y
        return (np.abs(residuals) / 2 - np.asarray(self.setting[0], like=eta) * residuals).mean(axis=1)


def _one_or_each(values: list[Any]) -> Any:
    return tuple(map(float, values)) if len(values) > 1 else float(values[0])
