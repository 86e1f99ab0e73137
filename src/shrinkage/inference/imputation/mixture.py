"""The distribution of a column about its linear regression, where that is not normal.

The regression reduces the other columns to one fitted value. The pairs of fitted value and residual are then a
mixture of normals, which gives any skew, spread and curve (Müller, Erkanli and West 1996).
"""

import numpy as np
from scipy.special import softmax

from shrinkage._support.arrays import Array

# A chi-square with one degree of freedom exceeds this once in 1,000 times.
_CLEAR = 10.8


def is_normal(fitted: Array, residuals: Array) -> bool:
    """Whether the residuals show no skew, no heavy or light tails, no curve and no changing spread."""
    s, r = _standardized(fitted), _standardized(residuals)
    curve, spread = _standardized(s**2) * r, _standardized(r**2) * s
    statistics = (r**3).mean() ** 2 / 6, ((r**4).mean() - 3) ** 2 / 24, curve.mean() ** 2, spread.mean() ** 2
    return len(r) * max(statistics) < _CLEAR


def _standardized(values: Array) -> Array:
    return (values - values.mean()) / (values.std() or 1.0)


class Mixture:
    """A Gibbs sampler over each row's component, and each component's share, centre and line."""

    def __init__(self, values: Array, weights: Array, random: np.random.Generator) -> None:
        self.weights, self.random = weights, random
        self.count = int(np.clip(weights.sum() ** (1 / 3), 2, 12))
        # The first components are ranges of the values, which hold fewer rows towards the ends.
        shares = (1 - np.cos(np.linspace(0, np.pi, self.count + 1)[1:-1])) / 2
        self.labels: Array = np.searchsorted(np.quantile(values, shares), values)
        # The mean and the variance of each row's residual, given its fitted value.
        self.curve, self.variances = np.zeros(len(values)), np.ones(len(values))

    def draw(self, fitted: Array, residuals: Array) -> tuple[Array, Array, Array]:
        """Each component's log-odds and mean residual at each fitted value (components, rows), and its spread."""
        random, unit = self.random, residuals.std()
        s, r = _standardized(fitted), residuals / unit
        n, sum_s, sum_r, ss, sr, rr = (
            np.bincount(self.labels, self.weights * values, self.count).astype(float)[:, None]
            for values in (1.0, s, r, s * s, s * r, r * r)
        )
        # The prior is a tenth of a row at the centre, and three rows of narrow spread about a level line.
        rows, prior = n + 0.1, 3 / self.count**2
        ss, sr, rr = ss - sum_s**2 / rows + prior, sr - sum_s * sum_r / rows, rr - sum_r**2 / rows + prior
        width = np.sqrt(ss / random.chisquare(n + 3))
        spread = np.sqrt((rr - sr**2 / ss) / random.chisquare(n + 3))
        center = random.normal(sum_s / rows, width / np.sqrt(rows))
        level = random.normal(sum_r / rows, spread / np.sqrt(rows))
        means = level + random.normal(sr / ss, spread / np.sqrt(ss)) * (s - sum_s / rows)
        odds = np.log(random.gamma(n + 1) / width) - ((s - center) / width) ** 2 / 2
        self.labels = choose(odds - np.log(spread) - ((r - means) / spread) ** 2 / 2, random)
        shares = softmax(odds, axis=0)
        curve = (shares * means).sum(axis=0)
        self.curve, self.variances = curve * unit, (shares * ((means - curve) ** 2 + spread**2)).sum(axis=0)
        return odds, means * unit, spread[:, 0] * unit


def choose(log_odds: Array, random: np.random.Generator) -> Array:
    """A random position along the first axis, with a chance in proportion to exp(`log_odds`)."""
    return (log_odds + random.gumbel(size=log_odds.shape)).argmax(axis=0)
