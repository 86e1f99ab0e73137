"""Scores of survival predictions, at given times and over the whole follow-up."""

from typing import Any

import numpy as np

from shrinkage._support.arrays import Array, as_vector
from shrinkage.errors import InputError
from shrinkage.families.base import Family, Response
from shrinkage.models.evaluation.estimates import UNDEFINED, Estimate
from shrinkage.models.evaluation.rows import JudgedRows

MOST_TIMES = 200


class Censoring:
    """Kaplan and Meier's chance of being still followed. At a tied time the events come first."""

    def __init__(self, y: Array, weights: Array) -> None:
        self.y, self.weights = y, weights
        self.times, self.codes = np.unique(y[0], return_inverse=True)
        self.censored = y[1] + y[4:].sum(axis=0) == 0  # a competing cause settles that the event never comes
        lost, ending = (np.bincount(self.codes, own) for own in (weights * self.censored, weights))
        later = np.append(ending[::-1].cumsum()[-2::-1], 0.0)
        kept = np.divide(later, later + lost, out=np.ones(len(lost)), where=lost > 0)
        # Before the first time, and then after each.
        self.followed = np.append(1.0, kept.cumprod())

    def status(self, time: float) -> tuple[Array, Array]:
        """Which rows had the event by `time`; and weights by which those whose state is known stand for the rest."""
        chances = self.followed[np.minimum(self.codes, np.searchsorted(self.times, time))]
        unknown = self.censored & (self.y[0] < time)
        return (self.y[0] <= time) * self.y[1], np.where(unknown, 0.0, self.weights / chances)


def as_times(times: Any, rows: JudgedRows) -> Array:
    """The times at which to judge. "auto" is a round time near the median follow-up, if one can be judged."""
    family, y = rows.family, rows.response.y
    automatic = isinstance(times, str) and times == "auto"
    if times is None or (automatic and not family.is_survival):
        return np.empty(0)
    if not family.is_survival:
        raise InputError(f"`times` is for a survival model, not {family.with_article} one.", option="times")
    moments = as_vector(np.atleast_1d(float(f"{np.median(y[0]):.1g}") if automatic else times), "`times`")
    if len(moments) > MOST_TIMES:
        raise InputError(f"`times` takes at most {MOST_TIMES} values, not {len(moments):,}.", option="times")
    if (fault := _fault(moments, rows)) and not automatic:
        raise InputError(fault, option="times")
    return np.empty(0) if fault else moments


def _fault(times: Array, rows: JudgedRows) -> str | None:
    time, _, start = rows.response.y[:3]
    if (start > 0).any():
        return (
            "Scores at `times` need rows that are followed from time 0, but some start later. Leave it out."
        )
    for moment, risks in zip(times, rows.risks(times), strict=True):
        if not 0 <= moment <= time.max():
            return (
                f"`times` must be from 0 to {time.max():g}, where these rows' follow-up ends, not {moment:g}."
            )
        if np.isnan(risks).any():
            return f"The training rows of a fold or stratum are not followed until {moment:g}. Give earlier `times`."
    return None


def partial_deviance(family: Family, link: Array, response: Response) -> Estimate:
    """The mean deviance of the rows' own partial likelihood at `link` (1, rows)."""
    time, event, _, stratum = response.y[:4]
    if not event.any():
        return UNDEFINED
    weights = response.weights / response.weights.mean()
    response = Response(response.y, weights, shared=response.shared)
    losses, residuals, _ = family.evaluate(link[None], response, np.zeros(1))
    value = 2 * float(losses[0] - family.saturated_loss(response)) / len(weights)
    # In a row's weight, the deviance's derivative is twice its expected less its observed events, less twice the
    # logarithm of its hazard at its own event. Complex numbers sort by stratum and then by time.
    baseline, died = family.baseline(link[0], response), event > 0
    first = np.diff(baseline.strata, prepend=-1) > 0
    steps = np.where(first, baseline.cumulative_hazard, np.diff(baseline.cumulative_hazard, prepend=0))
    own = np.searchsorted(baseline.strata + 1j * baseline.times, (stratum + 1j * time)[died])
    terms = residuals[0, 0].copy()
    terms[died] -= weights[died] * (np.log(steps[own].clip(1e-300)) + link[0, died] - baseline.reference)
    return Estimate(value, 2 * (terms - weights * terms.mean()) / len(weights))
