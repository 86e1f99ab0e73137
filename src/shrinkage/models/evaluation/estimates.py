"""A score with each row's influence on it, and the interval that follows (the infinitesimal jackknife).

A row's influence is the derivative of the score in the logarithm of that row's weight. Rows that are not
independent are added up in units, and the variance of the score is the sum of the units' squared influences.
"""

from typing import Literal, NamedTuple

import numpy as np

from shrinkage._support.arrays import Array

# Where a score can lie: anywhere, above 0, below 1, or between the two.
Range = Literal["any", "positive", "below one", "share"]


class Estimate(NamedTuple):
    """A score and the influence of each row."""

    value: float
    influence: Array

    def changed(self, factor: float, shift: float) -> "Estimate":
        """`factor * score + shift`."""
        return Estimate(factor * self.value + shift, factor * self.influence)


UNDEFINED = Estimate(np.nan, np.full(1, np.nan))


def mean_of(values: Array, weights: Array) -> Estimate:
    """The weighted mean."""
    shares = weights / weights.sum()
    mean = float(shares @ values)
    return Estimate(mean, shares * (values - mean))


def ratio_of(above: Estimate, below: Estimate) -> Estimate:
    """The ratio of two scores of the same rows; undefined unless the second is positive."""
    if not below.value > 0:
        return UNDEFINED
    ratio = above.value / below.value
    return Estimate(ratio, (above.influence - ratio * below.influence) / below.value)


def skill_of(loss: Estimate, null: Estimate) -> Estimate:
    """The share of the `null` loss that is removed."""
    return ratio_of(loss, null).changed(-1, 1)


def standard_error(estimate: Estimate, units: Array) -> float:
    """From the spread of the influences of the `units`, which are numbered from 0."""
    if not np.isfinite(estimate.value) or (count := units.max() + 1) < 2:
        return np.nan
    sums = np.bincount(units, estimate.influence)
    return float(np.sqrt(count * sums.var(ddof=1)))


@np.errstate(all="ignore")
def interval(value: float, error: float, range_: Range, reach: float, trials: float) -> tuple[float, float]:
    """The ends at `reach` standard errors, on a scale that keeps them within the score's range.

    A share of 0 or 1 has no spread, and is taken to come from so many `trials`.
    """
    if range_ == "share":  # Wilson's interval, for the number of trials that has this standard error
        inside = 1e-12 < value < 1 - 1e-12
        pull = reach**2 * (error**2 / (value * (1 - value)) if inside else 1 / max(trials, 1))
        half = np.sqrt(pull * max(value * (1 - value), 0) + pull**2 / 4)
        return float((value + pull / 2 - half) / (1 + pull)), float((value + pull / 2 + half) / (1 + pull))
    if range_ == "below one":
        lower, upper = interval(1 - value, error, "positive", reach, trials)
        return 1 - upper, 1 - lower
    if range_ == "positive" and value > 0:
        factor = float(np.exp(reach * error / value))
        return value / factor, value * factor
    return value - reach * error, value + reach * error
