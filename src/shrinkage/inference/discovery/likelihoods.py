"""Each family's loss as a sum over rows, whose weights are drawn anew between sweeps."""

import numpy as np
from scipy import special

from shrinkage._support.arrays import Array
from shrinkage._support.compiled.panels import to_panel
from shrinkage.errors import InputError
from shrinkage.families.base import Family, Response
from shrinkage.inference.discovery.moves import HAZARD, LOGISTIC, SQUARED, log_priors

# The degrees of freedom that the noise may have, and how far out each has its 80% quantile.
_TAILS = np.array([2.0, 4.0, 10.0, 50.0])
_WIDTHS = special.stdtrit(_TAILS, 0.8)
_LOG_PEAKS = np.log(_WIDTHS) - special.betaln(_TAILS / 2, 0.5) - np.log(_TAILS) / 2
_MOST_TIED = 0.85


class Likelihood:
    """What one chain knows of the response.

    Attributes
    ----------
    y, start : ndarray
        The response as the loss takes it, and the linear predictor of the covariates alone.
    error : float
        The standard error of a coefficient per standard deviation, if its column is like no other.
    unit : float
        What turns a coefficient into the units of the response's linear predictor.
    """

    loss: int
    unit = 1.0

    def __init__(self, family: Family, response: Response, eta: Array) -> None:
        self.family, self.response, self.y, self.start = family, response, response.y[0], eta
        self.error = float(family.information(eta[None], response, 0.0).diagonal.sum()) ** -0.5

    def draw_weights(self, eta: Array, effects: Array, multiple: float, random: np.random.Generator) -> Array:
        """The rows' weights given the linear predictor. The scale of the `effects` is a `multiple` of `error`."""
        return self.response.weights


class Logistic(Likelihood):
    """Two classes, or shares of some trials."""

    loss = LOGISTIC


class Hazards(Likelihood):
    """Cox's partial likelihood, with each event's 1 / total written as the integral of exp(-step * total)."""

    loss = HAZARD

    def __init__(self, family: Family, response: Response, eta: Array) -> None:
        super().__init__(family, response, eta)
        self.y = response.y[1] * response.weights
        self.sets = family.risk_sets(response)  # type: ignore[attr-defined]

    def draw_weights(self, eta: Array, effects: Array, multiple: float, random: np.random.Generator) -> Array:
        """Each row's cumulative baseline hazard."""
        weights = self.response.weights
        totals = self.sets.over_rows(to_panel(np.exp(eta)[None]), weights)[:, 0]
        steps = random.standard_gamma(self.sets.weight) / totals
        return np.maximum(self.sets.over_events(to_panel(steps[None]))[:, 0], 0) * weights


class Student(Likelihood):
    """Noise with tails as heavy as the data show: normal, with a precision of its own in each row.

    Under normal noise, a column that is large only in an outlying row would be a sure discovery.
    """

    loss = SQUARED

    def __init__(self, family: Family, response: Response, eta: Array) -> None:
        self.response, residuals = response, response.y[0] - eta
        values, counts = np.unique(response.y[0], return_counts=True)
        tied = counts.max() / len(eta)
        if tied > _MOST_TIED:
            raise InputError(
                f"y is {values[counts.argmax()]:g} in {tied:.0%} of the rows, so it is no number with noise. "
                "Use `family='binomial'` on whether it differs from that."
            )
        # Tails that are too heavy would take tied values for an exact fit, and all others for outliers.
        self.log_peaks = np.where((1 + tied) / 2 < _TAILS / (_TAILS + 1), _LOG_PEAKS, -np.inf)
        self.unit = float(np.quantile(abs(residuals - np.median(residuals)), 0.9)) / special.ndtri(0.95)
        if self.unit <= 1e-10 * np.abs(values).max():
            raise InputError("The `unpenalized` columns fit y exactly, so there is nothing left to explain.")
        self.y, self.start = residuals / self.unit, np.zeros(len(eta))
        self.error = len(eta) ** -0.5

    def draw_weights(self, eta: Array, effects: Array, multiple: float, random: np.random.Generator) -> Array:
        """Each row's precision, after the tails and before the scale of the noise are drawn."""
        count, squares = len(eta), self.response.weights * (self.y - eta) ** 2
        ratios = squares * (_WIDTHS**2 / (_TAILS * count * self.error**2))[:, None]
        ratios += 1
        tails = choose(count * self.log_peaks - (_TAILS + 1) / 2 * np.log(ratios).sum(axis=1), random)
        precisions = random.chisquare(_TAILS[tails] + 1, count) / ratios[tails]
        precisions *= _WIDTHS[tails] ** 2 / _TAILS[tails]
        # One imaginary row with a tenth of y's spread keeps a perfect fit from having no noise.
        error = ((precisions @ squares + 0.01) / random.chisquare(count + 1) / count) ** 0.5
        old, new = log_priors(effects, multiple * np.array([self.error, error]))
        if random.exponential() > old - new:
            self.error = error
        return self.response.weights * precisions / (count * self.error**2)


def choose(log_chances: Array, random: np.random.Generator) -> int:
    """A position, with a chance in proportion to exp(`log_chances`)."""
    return int((log_chances + random.gumbel(size=len(log_chances))).argmax())


def likelihood_for(family: Family) -> type[Likelihood]:
    """The likelihood of a family, or a refusal."""
    if family.quadratic and family.n_outputs == 1:
        return Student
    if family.kind == "binary" and family.ratio_name == "odds ratio":
        return Logistic
    if family.is_survival and family.ratio_name == "hazard ratio":
        return Hazards
    raise InputError(
        "`discover` takes a single response of the gaussian, logistic or Cox family. "
        f"For this {family.title} model, use `stability_selection`."
    )
