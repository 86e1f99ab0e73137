"""Cross-conformal prediction intervals: quantiles of held-out errors, with the new row counted as the worst."""

from dataclasses import dataclass
from numbers import Real
from typing import Self

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage.errors import InputError

_LEVELS = np.array([*range(500, 1000, 10), 995, 999]) / 1000


@dataclass(frozen=True, eq=False)
class Margins:
    """How far `below` and `above` the linear predictor an interval of each of `levels` reaches.

    Attributes
    ----------
    variance : (a, b) or None
        Where rows differ in weight, an error has the variance `a + b / weight`, and the margins are in
        standard deviations.
    skewed : bool
        The errors are logarithms of ratios, and each tail has its own margin. With a `variance`, which is
        then the ratio's, a margin is minus the probability of that tail of the gamma distribution.
    """

    levels: Array
    below: Array
    above: Array
    variance: tuple[float, float] | None = None
    skewed: bool = False

    @classmethod
    def of(cls, errors: Array, counts: Array, weights: Array, skewed: bool) -> Self:
        """From `errors` on the scale of the link, each of which stands for `counts` rows of that weight."""
        variance = None
        below, above = (-errors, errors) if skewed else (np.abs(errors),) * 2
        if np.ptp(weights) > 0 and errors.any():
            variance = _fit_variance(np.expm1(errors) if skewed else errors, counts, weights)
            precision = 1 / (variance[0] + variance[1] / weights)
            if skewed:
                from scipy.special import gammainc, gammaincc

                below, above = (
                    -tail(precision, precision * np.exp(errors)) for tail in (gammainc, gammaincc)
                )
            else:
                below = above = above * np.sqrt(precision)
        tails = (1 + _LEVELS) / 2 if skewed else _LEVELS
        below, above = _upper_quantiles(below, counts, tails), _upper_quantiles(above, counts, tails)
        known = np.isfinite(above)
        return cls(_LEVELS[known], below[known], above[known], variance, skewed)

    def around(self, eta: Array, level: float, weights: Array | None) -> Array:
        """The ends (rows, 2) on the scale of `eta` (rows,), for the first known level of at least `level`."""
        if not (isinstance(level, Real) and 0.5 <= level < 1):
            raise InputError(f"`level` must be at least 0.5 and below 1, such as 0.9, not {level!r}.")
        place = int(np.searchsorted(self.levels, level - 1e-12))
        if place == len(self.levels):
            raise InputError(
                f"These rows support a `level` of at most {self.levels.max(initial=0):g}, not {level:g}."
            )
        below, above = self.below[place], self.above[place]
        if self.variance is None or weights is None:
            return eta[:, None] + np.array([-below, above])
        with np.errstate(divide="ignore", invalid="ignore"):
            variance = (self.variance[0] + self.variance[1] / weights)[:, None]
            if self.skewed:
                from scipy.special import gammainccinv, gammaincinv

                ends = np.hstack([gammaincinv(1 / variance, -below), gammainccinv(1 / variance, -above)])
                reach = np.log(ends * variance)
            else:
                reach = np.sqrt(variance) * [-below, above]
        reach[weights == 0] = -np.inf, np.inf  # nothing is known of a row without weight
        return eta[:, None] + reach


def central_quantiles(levels: tuple[float, ...], level: float) -> list[int]:
    """The positions of the two quantiles between which lies the central share `level`."""
    pairs = np.argwhere(np.triu(np.isclose(np.add.outer(levels, levels), 1), 1)).tolist()
    shares = [levels[high] - levels[low] for low, high in pairs]
    for pair, share in zip(pairs, shares, strict=True):
        if isinstance(level, Real) and abs(share - level) < 1e-9:
            return pair
    offered = f"give `level` as {' or '.join(f'{share:g}' for share in shares)}, or " if shares else ""
    raise InputError(
        f"The quantiles {levels} hold no central interval of level {level!r}: {offered}fit the levels "
        "(1 - level) / 2 and (1 + level) / 2."
    )


def _fit_variance(residuals: Array, counts: Array, weights: Array) -> tuple[float, float]:
    """The a and b of `a + b / weight` with the best normal likelihood.

    Weights that are precisions give b. The model's own error gives a, as do weights that only count rows.
    """
    squares, shares = residuals**2, counts / counts.sum()

    def profile(ratio: float) -> tuple[float, float, float]:
        shape = 1 + ratio / weights
        size = float(shares @ (squares / shape))
        return np.log(size) + shares @ np.log(shape), size, size * ratio

    return min(map(profile, np.geomspace(weights.min() / 100, weights.max() * 100, 100).tolist()))[1:]


def _upper_quantiles(errors: Array, counts: Array, levels: Array) -> Array:
    order = np.argsort(errors)
    ranks = np.searchsorted(counts[order].cumsum(), levels * (counts.sum() + 1) * (1 - 1e-12))
    return np.append(errors[order], np.inf)[ranks]
