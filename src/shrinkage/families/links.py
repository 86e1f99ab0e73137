"""The links of the binomial family. Each is its own name as text, and called on a probability gives eta."""

import math
from typing import Any, ClassVar

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage._support.compiled.elementwise import exponentiate
from shrinkage.families.base import LARGEST_EXPONENT, bounded_exp
from shrinkage.families.formulas import RowFormula

# The least-squares polynomial of (x + 5) Phi(-x) exp(x^2 / 2) in t = (x - 5) / (x + 5), on Chebyshev's nodes.
# From the constant term up; its relative error is under 3e-14 for all x >= 0.
TAIL_TERMS = (
    0.7691930497500529, -0.6653825028900666, 0.49530561597197287, -0.3135331566705944, 0.16502036610366408,
    -0.06911863872183013, 0.020795067665268015, -0.0029933766091715607, -0.0007978751118340425,
    0.0005448981158012089, -5.935396980526971e-05, -4.9759368109065943e-05, 1.663043921514749e-05,
    3.972828621004053e-06, -2.6952227357148027e-06, -3.242657946800189e-07, 3.669265557425991e-07,
    3.023400381751279e-08, -3.235164660071883e-08, -2.4521444398034384e-09,
)  # fmt: skip
_PEAK = 1 / math.sqrt(2 * math.pi)
# Up to this, 1 - exp(-u) comes from its series.
_SMALL_RATE = 0.1


class Link(str):
    """`rows` is the loss of a share y of successes, and `curvature` its second derivative in eta."""

    model_name: ClassVar[str]
    ratio_name: ClassVar[str | None] = None
    rows: ClassVar[RowFormula]

    def __call__(self, mean: Array) -> Array:
        raise NotImplementedError

    def mean(self, eta: Array) -> Array:
        """The probability of success."""
        raise NotImplementedError

    def log_probabilities(self, eta: Array) -> Array:
        """Those of failure and of success at one `eta`, as (2, rows)."""
        return -np.concatenate([type(self).rows.formula(eta, y, 0.0)[0] for y in (0.0, 1.0)])

    def curvature(self, eta: Array, y: Array) -> Array:
        """Unweighted."""
        raise NotImplementedError


class _Logit(Link):
    model_name, ratio_name = "logistic", "odds ratio"

    def __call__(self, mean: Array) -> Array:
        return np.log(mean / (1 - mean))

    def mean(self, eta: Array) -> Array:
        odds = bounded_exp(eta)
        return odds / (1 + odds)

    @RowFormula
    @staticmethod
    def rows(eta: Array, y: Array, setting: float) -> tuple[Array, Array]:
        odds = bounded_exp(eta)
        total = 1 + odds
        # log(1 + e^eta) is eta where the exponent was bounded.
        return np.maximum(np.log(total), eta) - eta * y, odds / total - y

    def log_probabilities(self, eta: Array) -> Array:
        return -np.logaddexp(0, np.concatenate([eta, -eta]))  # unlike the loss, exact next to 0

    def curvature(self, eta: Array, y: Array) -> Array:
        odds = exponentiate(-np.minimum(np.abs(eta), LARGEST_EXPONENT))
        return odds / (1 + odds) ** 2


class _Probit(Link):
    model_name = "probit"

    def __call__(self, mean: Array) -> Array:
        from scipy.special import ndtri

        return ndtri(mean)

    def mean(self, eta: Array) -> Array:
        _, _, scaled, decay = _normal_parts(eta)
        return np.where(eta < 0, scaled * decay, 1 - scaled * decay)

    @RowFormula
    @staticmethod
    def rows(eta: Array, y: Array, setting: float) -> tuple[Array, Array]:
        sign, size, scaled, decay = _normal_parts(eta)
        likely, rest = 0.5 + sign * (y - 0.5), 1 - scaled * decay
        loss = (1 - likely) * (0.5 * size * size - np.log(scaled)) - likely * np.log(rest)
        return loss, sign * _PEAK * ((1 - likely) * rest - likely * decay * scaled) / (scaled * rest)

    def curvature(self, eta: Array, y: Array) -> Array:
        sign, size, scaled, decay = _normal_parts(eta.clip(-1e5, 1e5))
        likely = 0.5 + sign * (y - 0.5)
        # The density over the probability of the likelier class, and of the other.
        near, far = _PEAK * decay / (1 - scaled * decay), _PEAK / scaled
        return likely * near * (near + size) + (1 - likely) * far * (far - size)


def _normal_parts(eta: Array) -> tuple[Array, Array, Array, Array]:
    """The sign and size of eta, and two factors whose product is the normal tail beyond that size."""
    sign = 1 + 2 * (eta.clip(-1, 0) * 1e300).clip(-1, 0)  # a row formula has no comparisons
    size = sign * eta
    return sign, size, scaled_normal_tail(size), bounded_exp(-0.5 * size * size)


def scaled_normal_tail(x: Any) -> Any:
    """Phi(-x) exp(x^2 / 2) for x >= 0, by arithmetic alone."""
    inverse = 1 / (x + 5)
    t, total = (x - 5) * inverse, TAIL_TERMS[-1]
    for term in TAIL_TERMS[-2::-1]:
        total = total * t + term
    return total * inverse


class _Cloglog(Link):
    model_name, ratio_name = "complementary log-log", "hazard ratio"

    def __call__(self, mean: Array) -> Array:
        return np.log(-np.log1p(-mean))

    def mean(self, eta: Array) -> Array:
        return -np.expm1(-bounded_exp(eta))

    @RowFormula
    @staticmethod
    def rows(eta: Array, y: Array, setting: float) -> tuple[Array, Array]:
        rate = bounded_exp(eta)
        none, some = _chances(rate)
        return (1 - y) * rate - y * np.log(some), rate * ((1 - y) - y * none / some)

    def curvature(self, eta: Array, y: Array) -> Array:
        rate = bounded_exp(eta)
        ratio = rate / -np.expm1(-rate)
        return (1 - y) * rate + y * ratio * np.exp(-rate) * (ratio - 1)


def _chances(rate: Array) -> tuple[Array, Array]:
    """exp(-rate) and 1 less that, without cancellation: a series serves the first part of the rate."""
    first = np.minimum(rate, _SMALL_RATE)
    series = 1 - first * 0.1
    for power in range(9, 1, -1):
        series = 1 - series * first * (1 / power)
    early, late = first * series, bounded_exp(first - rate)
    return (1 - early) * late, early + (1 - early) * (1 - late)


LINKS = {str(link): link for link in (_Logit("logit"), _Probit("probit"), _Cloglog("cloglog"))}
