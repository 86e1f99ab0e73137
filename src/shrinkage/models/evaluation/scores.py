"""Which scores each kind of response gets, and what they mean."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage.families import Binomial
from shrinkage.models.evaluation import ranking
from shrinkage.models.evaluation.estimates import (
    UNDEFINED,
    Estimate,
    Range,
    interval,
    mean_of,
    ratio_of,
    skill_of,
    standard_error,
)
from shrinkage.models.evaluation.refits import calibration_slope
from shrinkage.models.evaluation.rows import JudgedRows, Predictions
from shrinkage.models.evaluation.survival import Censoring, partial_deviance


class _Kind(NamedTuple):
    title: str
    range: Range
    meaning: str


# In the order in which they are shown.
_KINDS = {
    "skill": _Kind("Skill", "below one", "the share of the null model's loss that is removed"),
    "deviance": _Kind("Mean deviance", "positive", "the family's own loss; smaller is better"),
    "r2": _Kind("R²", "below one", "the share of the variance that is predicted"),
    "mse": _Kind("Mean squared error", "positive", "the mean of the squared errors"),
    "mae": _Kind("Mean absolute error", "positive", "the mean size of an error"),
    "robust_mse": _Kind(
        "Robust squared error", "positive", "the mean of the squared errors, capped for outliers"
    ),
    "pinball": _Kind("Pinball loss", "positive", "the loss that the true quantiles minimise"),
    "coverage": _Kind(
        "Coverage", "share", "the share of rows at or below the quantile, which should be its level"
    ),
    "rps": _Kind("Ranked probability score", "positive", "the squared error of the cumulative probabilities"),
    "concordance": _Kind(
        "Concordance", "share", "how often the earlier event has the higher risk; 0.5 is chance"
    ),
    "auc": _Kind("AUC", "share", "how often a case ranks above a non-case; 0.5 is chance"),
    "brier": _Kind("Brier score", "positive", "the squared error of the probabilities; smaller is better"),
    "misclassification": _Kind(
        "Misclassification", "share", "the share of rows not in their likeliest class"
    ),
    "calibration_slope": _Kind(
        "Calibration slope", "any", "1 is right; below 1 the predictions are too extreme"
    ),
    "gini": _Kind("Gini", "any", "how far the predictions sort low rows from high ones; 0 is chance"),
    "balance": _Kind("Balance", "positive", "the predicted total over the observed one; 1 is right"),
}


@dataclass(frozen=True)
class Score:
    """One score, with the ends of its interval and the null model's value. Some belong to a `time` or a `quantile`."""

    name: str
    time: float | None
    value: float
    lower: float
    upper: float
    null: float
    quantile: float | None = None

    @property
    def place(self) -> str:
        """Its time or quantile, as the end of a name."""
        at = self.quantile if self.time is None else self.time
        return "" if at is None else f" at {at:g}"

    @property
    def title(self) -> str:
        """Its name for a reader."""
        return _KINDS[self.name].title + self.place

    @property
    def meaning(self) -> str:
        """What it measures, as a phrase."""
        return _KINDS[self.name].meaning


@np.errstate(over="ignore", invalid="ignore")  # a wild prediction has an infinite loss, and no interval
def scores_of(rows: JudgedRows, times: Array, level: float) -> tuple[Score, ...]:
    """All scores that apply, with intervals of that `level`."""
    from scipy.special import stdtrit

    found = [estimates_of(rows, predictions, times) for predictions in (rows.model, rows.null)]
    levels = rows.family.levels
    # The deviance of quantiles is only a smoothed pinball loss.
    loss = "pinball" if levels else "deviance", None
    # The null model of rows that are all alike is perfect, and leaves nothing to remove.
    null = found[1][loss] if np.ptp(rows.observed, axis=1).any() else UNDEFINED
    for own in found:
        own["skill", None] = skill_of(own[loss], null)
    reach = float(stdtrit(rows.units.max(), (1 + level) / 2))
    trials, scores = rows.family.events(rows.response.y, 1.0, rows.counts), []
    for key in sorted(found[0], key=lambda key: (key[1] is not None, key[1], list(_KINDS).index(key[0]))):
        value, error = found[0][key].value, standard_error(found[0][key], rows.units)
        ends = interval(value, error, _KINDS[key[0]].range, reach, trials)
        numbers = np.array([value, *ends, found[1][key].value])
        if _KINDS[key[0]].range != "positive":  # it has no units, so this much is rounding error
            numbers[np.abs(numbers) < 1e-10] = 0
        (name, at), (value, lower, upper, null) = key, numbers.tolist()
        scores.append(Score(name, None if levels else at, value, lower, upper, null, at if levels else None))
    return tuple(scores)


def estimates_of(
    rows: JudgedRows, predictions: Predictions, times: Array
) -> dict[tuple[str, float | None], Estimate]:
    """The scores of the model's or the null model's `predictions`, by their name and any time or quantile."""
    weights = rows.response.weights
    named = {name: mean_of(losses, weights) for name, losses in predictions.losses.items()}
    if rows.family.is_survival:
        named |= _of_survival(rows, predictions)
    elif rows.family.has_classes:
        named |= _of_classes(rows, predictions)
    else:
        named |= _of_amounts(rows, predictions, named.get("mse"))
    estimates: dict[tuple[str, float | None], Estimate] = {(name, None): own for name, own in named.items()}
    for level, quantiles in zip(rows.family.levels, predictions.mean, strict=False):
        estimates["coverage", level] = mean_of(rows.observed[0] <= quantiles, weights)
    if len(times):
        censoring = Censoring(rows.response.y, weights)
        for time, risks in zip(times.tolist(), rows.risks(times, predictions), strict=True):
            (event, known), order = censoring.status(time), rows.risk_order(time, predictions)
            estimates["brier", time] = mean_of((event - risks) ** 2, known)
            estimates["auc", time] = ranking.outranking(order, known * event, known * (1 - event))
    return estimates


def _of_amounts(rows: JudgedRows, predictions: Predictions, mse: Estimate | None) -> dict[str, Estimate]:
    y, weights, estimates = rows.response.y, rows.response.weights, {}
    if mse is not None:
        squares = ((y - np.average(y, axis=1, weights=weights)[:, None]) ** 2).sum(axis=0)
        estimates["r2"] = skill_of(mse, mean_of(squares, weights))
    if rows.family.never_negative:
        # Twice the area between the diagonal and the Lorenz curve of the response against the size.
        area = ranking.outranking(predictions.order[0], weights * y[0], weights * rows.sizes)
        estimates |= {"gini": area.changed(2, -1), "balance": _balance(rows, predictions)}
    return estimates


def _of_classes(rows: JudgedRows, predictions: Predictions) -> dict[str, Estimate]:
    weights = rows.response.weights
    # The mean over the contrasts that these rows have both sides of.
    areas = [
        ranking.outranking(order, weights * own, weights * (1 - own))
        for order, own in zip(*rows.contrasts(predictions), strict=True)
    ]
    areas = [area for area in areas if np.isfinite(area.value)] or [UNDEFINED]
    values, influences = zip(*areas, strict=True)
    estimates = {"auc": Estimate(float(np.mean(values)), np.mean(influences, axis=0))}
    if rows.family.kind == "binary":
        log_odds = np.diff(rows.family.log_probabilities(predictions.link), axis=0)[0]
        slope = UNDEFINED if predictions.constant else calibration_slope(Binomial(), log_odds, rows.response)
        estimates |= {"calibration_slope": slope, "balance": _balance(rows, predictions)}
    return estimates


def _of_survival(rows: JudgedRows, predictions: Predictions) -> dict[str, Estimate]:
    family, response, link = rows.family, replace(rows.response, offset=None), predictions.link
    slope = UNDEFINED if predictions.constant else calibration_slope(family, link[0], response)
    pairs = ranking.concordant(predictions.order[0], family.ranked(response.y), response.weights)
    return {
        "deviance": partial_deviance(family, link, response),
        "concordance": pairs,
        "calibration_slope": slope,
    }


def _balance(rows: JudgedRows, predictions: Predictions) -> Estimate:
    return ratio_of(*(mean_of(own[0], rows.response.weights) for own in (predictions.mean, rows.observed)))
