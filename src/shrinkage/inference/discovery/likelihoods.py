"""Each family's loss as a sum over rows, whose weights are drawn anew between sweeps."""

import numpy as np
from scipy import special

from shrinkage._support.arrays import Array
from shrinkage._support.compiled.panels import to_panel
from shrinkage.errors import InputError
from shrinkage.families.base import Family, Information, Response, bounded_exp
from shrinkage.inference.discovery.moves import HAZARD, LOGISTIC, SQUARED, log_priors
from shrinkage.inference.imputation.mixture import choose

# The degrees of freedom that the noise may have, and how far out each has its 80% quantile.
_TAILS = np.array([2.0, 4.0, 10.0, 50.0])
_WIDTHS = special.stdtrit(_TAILS, 0.8)
_LOG_PEAKS = np.log(_WIDTHS) - special.betaln(_TAILS / 2, 0.5) - np.log(_TAILS) / 2
_MOST_TIED, _MOST_SAMPLED = 0.85, 20_000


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
    n_made_up : int
        How many of the first rows have the squared loss, whatever that of the others.
    """

    loss: int
    unit, n_made_up = 1.0, 0

    def __init__(self, family: Family, response: Response, eta: Array) -> None:
        self.family, self.response, self.y, self.start = family, response, response.y[0], eta
        self.error = float(family.information(eta[None], response, 0.0).diagonal.sum()) ** -0.5

    def draw_weights(self, eta: Array, effects: Array, multiple: float, random: np.random.Generator) -> Array:
        """The rows' weights given the linear predictor. The scale of the `effects` is a `multiple` of `error`."""
        return self.response.weights

    def expand(self, eta: Array) -> tuple[Array, Information, Information]:
        """The loss's slope in each row, a curvature that is safe to step by, and the true one.

        This also fits what the rows share, such as the noise, for `weights_of`.
        """
        information = self.family.information(eta[None], self.response, 0.0)
        return (
            self.family.evaluate(eta[None, None], self.response, np.zeros(1))[1][0, 0],
            information,
            information,
        )

    def weights_of(self, rows: Array, eta: Array, random: np.random.Generator) -> Array:
        """`draw_weights` for some `rows` alone, while what all share stays where `expand` left it."""
        return self.response.weights[rows]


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

    def expand(self, eta: Array) -> tuple[Array, Information, Information]:
        expansion = super().expand(eta)
        self.baseline = np.maximum(expansion[0] + self.y, 0) * bounded_exp(-eta)
        return expansion

    def weights_of(self, rows: Array, eta: Array, random: np.random.Generator) -> Array:
        return self.baseline[rows]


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

    def expand(self, eta: Array) -> tuple[Array, Information, Information]:
        """The tails and the scale are the likeliest for a sample of the rows."""
        weights, tails, count = self.response.weights, _TAILS[:, None], len(eta)
        squares = weights * (self.y - eta) ** 2
        sample = squares[:: 1 + count // _MOST_SAMPLED]
        widths = tails * (sample.mean() + 0.01 / count)  # the degrees of freedom times the squared scale
        for _ in range(15):  # expectation and maximisation
            shares = (sample / (widths + sample)).mean(axis=1, keepdims=True)
            widths = (tails + 1) * widths * shares + tails * 0.01 / count
        losses = ((tails + 1) * np.log1p(sample / widths) + np.log(widths / tails)).mean(axis=1) / 2
        best = (self.log_peaks - np.log(_WIDTHS) - losses).argmax()
        self.tails, self.width = _TAILS[best], widths[best, 0]
        self.error = float(_WIDTHS[best] * (self.width / self.tails / count) ** 0.5)
        precisions = weights * (self.tails + 1) / (self.width + squares)
        curvatures = precisions * (self.width - squares) / (self.width + squares)
        return precisions * (eta - self.y), Information(precisions), Information(curvatures)

    def weights_of(self, rows: Array, eta: Array, random: np.random.Generator) -> Array:
        weights = self.response.weights[rows]
        return (
            weights
            * random.chisquare(self.tails + 1, len(rows))
            / (self.width + weights * (self.y[rows] - eta) ** 2)
        )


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
