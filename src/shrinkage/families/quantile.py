"""Quantile regression, by the check loss smoothed with a logistic kernel (Fernandes, Guerre and Horta 2021).

With u = (eta - y) / bandwidth, that loss is the bandwidth times the logistic loss of u for the share `level`.
"""

import math
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, Self

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage._support.distribution import Distribution
from shrinkage.errors import InputError
from shrinkage.families.base import Response, x_log_x
from shrinkage.families.formulas import Formula, RowFormula
from shrinkage.families.links import LINKS
from shrinkage.families.location import OUTER_CURVATURE, Location, require_width

MOST_LEVELS = 99
# The automatic bandwidth is a factor times sqrt(level (1 - level)) times the errors' scale at that level. This
# factor keeps the loss of an unpenalised fit within about 1% of the exact one's.
_NARROW = 0.1
# With fewer rows for each column than this, a fit's errors pull its quantiles inwards, and smoothing pushes them
# out again. The factor is then the second number over the fourth root of the rows, and less while there are
# more rows than columns.
_FEW_ROWS, _WIDE = 4, 3.75
_LOGIT = LINKS["logit"]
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
        The scale of the kernel that rounds the loss, in the units of y; for all levels or for each. By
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

    def learn(self, y: Distribution, errors: Distribution, rows: int, columns: int) -> Self:
        from statistics import NormalDist

        normal, widths, densities = NormalDist(), [], []
        factor = _NARROW
        if rows < _FEW_ROWS * columns:
            factor = min(1.0, _WIDE / rows**0.25) * math.sqrt(min(1.0, columns / rows))
        for level in self.levels:
            # The standard deviation of the normal distribution that is as dense about this level.
            low, high = level - min(level, 1 - level) / 2, level + min(level, 1 - level) / 2
            scale = (errors.quantile(high) - errors.quantile(low)) / (
                normal.inv_cdf(high) - normal.inv_cdf(low)
            )
            scale = min(max(scale, errors.spread / _LOCAL_RANGE), errors.spread * _LOCAL_RANGE)
            widths.append(factor * math.sqrt(level * (1 - level)) * scale)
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
        return levels, widths, 1 / self.spread

    @property
    def formula(self) -> Formula | None:
        return None  # it has three settings

    @property
    def typical_curvature(self) -> float:  # type: ignore[override]
        return min(self.densities) / self.spread

    @property
    def dispersion(self) -> float:
        levels = np.array(self.levels)
        return float(np.mean(levels * (1 - levels) / self.densities)) / self.spread

    def residual_size(self, means: Array, deviations: Array) -> float:
        return float(1 + 1e-3 * np.max(np.abs(self.origin) / self.bandwidth)) / self.spread

    def loss_size(self, means: Array, deviations: Array) -> float:
        return float(1 + 1e-2 * np.abs(self.origin).max() / self.spread)

    def mean(self, eta: Array) -> Array:
        return np.sort(eta, axis=-2) if self.n_outputs > 1 else eta

    @RowFormula
    @staticmethod
    def rows(eta: Array, y: Array, level: float, width: float, unit: float) -> tuple[Array, Array]:
        loss, slope = type(_LOGIT).rows.formula((eta - y) * (1 / width), level, 0.0)
        return loss * (width * unit), slope * unit

    def saturated(self, y: Array) -> Array:
        levels = np.array(self.levels)
        entropies = -x_log_x(levels) - x_log_x(1 - levels)
        return np.zeros_like(y[0]) + float(np.sum(entropies * self.bandwidth)) / self.spread

    def curvature(self, eta: Array, response: Response, nuisance: float) -> Array:
        widths = np.asarray(self.setting[1], like=eta)
        sizes = np.abs(eta - response.y) / widths
        floor = OUTER_CURVATURE / (4 + 2 * sizes)
        return np.maximum(_LOGIT.curvature(sizes, sizes), floor) * (response.weights / self.spread / widths)

    def own_errors(self, eta: Array, y: Array) -> Array:
        excess = y - self.mean(eta)
        return (np.asarray(self.setting[0], like=eta) * excess - np.minimum(excess, 0)).mean(axis=1)


def _one_or_each(values: list[Any]) -> Any:
    return tuple(map(float, values)) if len(values) > 1 else float(values[0])
