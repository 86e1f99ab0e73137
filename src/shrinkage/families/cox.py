"""Cox's proportional hazards model."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from shrinkage._support.arrays import Array, as_labels, as_vector, require
from shrinkage._support.compiled.panels import LANES, from_panel, new_panel, to_panel
from shrinkage.errors import InputError
from shrinkage.families.base import (
    Family,
    Information,
    Response,
    bounded_exp,
    weighted_gram,
)
from shrinkage.families.partial_likelihood import Risks
from shrinkage.families.risk_sets import EventTimes, RiskSets, find_risk_sets

# Times closer than this, relative to their size, differ only by rounding. It is the tolerance of R's `coxph`.
_TIE_TOLERANCE = np.finfo(np.float64).eps ** 0.5
# From so many events, their risk sets are summarised for a Hessian that only preconditions.
_MANY_EVENTS = 1000


@dataclass(frozen=True, eq=False)
class Survival:
    """The response of a survival model. With a table, each of the first four may be a column name.

    Parameters
    ----------
    time : array-like or str
        When each row ends, by an event or by censoring.
    event : array-like or str
        Booleans, or 1 for an event and 0 for censoring. Any other coding needs `event_value`.
    start : array-like or str, optional
        A row is at risk on (start, time]. For late entry and time-varying columns.
    strata : array-like or str, optional
        Labels of the groups that have their own baseline hazard.
    event_value : optional
        The value of `event` that marks an event. For Cox, all others are censoring.
    censored_value : optional
        For Fine and Gray's model, the value that marks censoring, if not 0. All others are competing causes.
    """

    time: Any
    event: Any
    start: Any = None
    strata: Any = None
    event_value: Any = None
    censored_value: Any = None


@dataclass(frozen=True, eq=False)
class Baseline:
    """The cumulative hazard of a row whose linear predictor is `reference`: a step function per stratum.

    Attributes
    ----------
    strata, times, cumulative_hazard : ndarray
        One entry per step, ordered by stratum (a position in `family.strata_labels`) and then by time.
    reference : float
        The largest linear predictor among the training rows.
    follow_up : ndarray or None
        The last time at which each stratum had a row at risk. A model of format 1 does not know it.
    """

    strata: Array
    times: Array
    cumulative_hazard: Array
    reference: float
    follow_up: Array | None = None

    def at(self, times: Array, stratum: int) -> Array:
        """The cumulative hazard of one stratum at the given times; NaN past its follow-up."""
        own = slice(*self.strata.searchsorted([stratum, stratum + 1]))
        moments, end, slack = self.times[own], np.inf, 0.0
        if self.follow_up is not None:  # a time that differs from a step only by rounding has reached it
            end = self.follow_up[stratum]
            slack = _TIE_TOLERANCE * np.clip(end - moments[:1].sum(), 1e-6 * abs(times), abs(times))
        reached = moments.searchsorted(times + slack, side="right")
        hazards = self.cumulative_hazard[own][reached - 1] * (reached > 0) if len(moments) else 0.0
        return np.where(times > end + slack, np.nan, hazards)


@dataclass(frozen=True)
class Cox(Family):
    """Proportional hazards, for `y=Survival(...)`. The loss is the negative log partial likelihood.

    Parameters
    ----------
    ties : {"efron", "breslow"}
        How events at the same time are counted.

    Attributes
    ----------
    strata_labels : tuple
        The strata in sorted order, or empty. Taken from y when fitting, like `event_value`.
    """

    ties: str = "efron"
    strata_labels: tuple[Any, ...] = ()
    event_value: Any = field(default=None, kw_only=True)

    name = "cox"
    title = "Cox proportional hazards"
    kind = "survival"
    metrics = ("deviance", "concordance")
    deviance_substitute = "partial-likelihood deviance that the held-out rows add"
    link_name = "log"
    ratio_name = "hazard ratio"
    rowwise = False
    coupled = True
    separable = True
    has_intercept = False

    def __post_init__(self) -> None:
        if self.ties not in ("efron", "breslow"):
            raise InputError(f'ties must be "efron" or "breslow", not {self.ties!r}.')

    def encode(self, y: Any) -> tuple[Self, Array]:
        if not isinstance(y, Survival):
            raise InputError(f"The {self.name} family needs y=shrinkage.Survival(time, event).")
        time = as_vector(y.time, "time")
        event = as_vector(_events(y), "event", len(time))
        start = np.full(len(time), -np.inf)
        if y.start is None:
            require(time >= 0, time, "time", "a survival time cannot be negative")
            (time,) = _tied(time)
        else:
            start, time = _tied(as_vector(y.start, "start", len(time)), time)
            require(
                start < time, start, "start", "each row must start before its time, by more than rounding"
            )
        labels, codes = np.empty(0), np.zeros(len(time))
        if y.strata is not None:
            labels, codes = as_labels(y.strata, "strata")
        encoded = np.stack([time, event, start, as_vector(codes, "strata", len(time))])
        return replace(self, strata_labels=tuple(labels.tolist()), event_value=y.event_value), encoded

    def outcome(self, time: Any, event: Any, start: Any = None, strata: Any = None) -> Survival:
        return Survival(time, event, start, strata, self.event_value)

    def decode(self, y: Array) -> Survival:
        return Survival(*y)

    def details(self, y: Array) -> list[str]:
        details = [f"{self.ties.capitalize()}'s method for ties"]
        if len(self.strata_labels) > 1:
            details.append(f"{len(self.strata_labels)} strata")
        return [*details, "start-stop intervals"] if np.isfinite(y[2]).any() else details

    def events(self, y: Array, trials: Array | float, repeats: Array) -> float:
        return float(repeats @ y[1])

    def strata(self, y: Array) -> Array:
        return y[1].astype(np.intp)

    def targets(self, response: Response) -> Array:
        return response.y[1:2]

    def start(self, means: Array) -> Array:
        if means[0] <= 0:
            raise InputError("No row of positive weight has an event, so there is nothing to fit.")
        return np.zeros(1)

    def mean(self, eta: Array) -> Array:
        return bounded_exp(eta)

    def risk_sets(self, response: Response) -> RiskSets:
        """The risk sets of these rows, found once."""
        if self.ties not in response.derived:
            times = response.shared["times"] = response.shared.get("times") or EventTimes.of(response.y)
            response.derived[self.ties] = find_risk_sets(
                response.y, response.weights, self.ties == "efron", times
            )
        return response.derived[self.ties]

    def _risks(self, eta: Array, response: Response) -> tuple[float, Array, Array]:
        """For one `eta` (1, rows): its top, exp(eta - top), and each event's total as a column."""
        risks = Risks(to_panel(eta), self.risk_sets(response), replace(response, offset=None))
        return float(risks.top[0]), risks.risks[:, 0], risks.totals()[:, :1]

    @property
    def takes_panels(self) -> bool:
        return type(self).evaluate is Cox.evaluate

    def evaluate_panel(
        self, panel: Array, intercepts: Array, response: Response, nuisance: Array
    ) -> tuple[Array, Array, None]:
        losses, totals = Risks(panel, self.risk_sets(response), response).to_residuals()
        return losses[: len(intercepts)], totals[: len(intercepts)], None

    def evaluate(self, eta: Array, response: Response, nuisance: Array) -> tuple[Array, Array, None]:
        panel = to_panel(eta[:, 0])
        losses = self.evaluate_panel(panel, np.zeros(len(eta)), replace(response, offset=None), nuisance)[0]
        return losses, from_panel(panel, len(eta))[:, None], None

    def saturated_loss(self, response: Response) -> Array:
        sets = self.risk_sets(response)
        tied = np.bincount(sets.moment, sets.weight)[sets.moment]
        return sets.weight @ np.log(tied * (1 - sets.fraction))

    def information(self, eta: Array, response: Response, nuisance: float) -> "RiskInformation":
        sets, (_, risks, totals) = self.risk_sets(response), self._risks(eta, response)
        hazards, risks = sets.weight[:, None] / totals, risks * response.weights
        expected = np.maximum(risks * sets.over_events(to_panel(hazards.T))[:, 0], 0)
        return RiskInformation(expected, sets, risks, totals, response.weights)

    def curvature(self, eta: Array, response: Response, nuisance: float) -> Array:
        return self.information(eta, response, nuisance).diagonal[None]

    def diagonal_curvature(self, eta: Array, response: Response, nuisance: float) -> Array:
        return self.information(eta, response, nuisance).true_diagonal()[None]

    def hessian(
        self, eta: Array, response: Response, vectors: Array, columns: Array, outputs: Array
    ) -> Array:
        return self.information(eta, response, 0.0).gram(vectors).take(columns, axis=0).take(columns, axis=1)

    def hessian_bound(self, eta: Array, response: Response) -> tuple[Array, Array] | None:
        sets = self.risk_sets(response)
        if len(sets.moment) < _MANY_EVENTS or sets.stratum[0] != sets.stratum[-1]:
            return None
        # Among many rows, the mean of a risk set changes slowly. Each of eight periods is given its average.
        _, risks, totals = self._risks(eta, response)
        periods, hazards = np.arange(len(totals)) * LANES // len(totals), new_panel(len(totals), LANES)
        hazards[np.arange(len(totals)), periods] = sets.weight / totals[:, 0]
        expected = from_panel(sets.over_events(hazards), LANES) * (risks * response.weights)
        return np.maximum(expected.sum(axis=0), 0), expected / np.sqrt(np.bincount(periods, sets.weight))[
            :, None
        ]

    def baseline(self, eta: Array, response: Response) -> Baseline:
        """The baseline hazard for the linear predictor `eta` (rows,), with the family's rule for ties."""
        sets = self.risk_sets(response)
        top, _, denominators = self._risks(eta[None], response)
        steps = np.bincount(sets.moment, sets.weight / denominators[:, 0])
        parts = np.split(steps, np.flatnonzero(np.diff(sets.stratum)) + 1)
        hazards = np.concatenate([part.cumsum() for part in parts])
        time, _, _, stratum = response.y[:4, response.weights > 0]
        follow_up = np.full(max(len(self.strata_labels), 1), -np.inf)
        np.maximum.at(follow_up, stratum.astype(np.intp), time)
        return Baseline(sets.stratum, sets.time, hazards, top, follow_up)

    def observed_survival(self, y: Array, weights: Array, times: Array) -> Array:
        """The product-limit estimate from the strata together: Kaplan-Meier's, or 1 less Aalen-Johansen's."""
        pooled = Response(np.vstack([y[:3], np.zeros_like(weights), y[4:]]), weights)
        if not weights @ y[1]:
            return np.ones(len(times))
        steps = replace(self, ties="breslow").baseline(np.zeros(len(weights)), pooled)
        shares = np.cumprod(np.maximum(1 - np.diff(steps.cumulative_hazard, prepend=0), 0))
        return np.append(1, shares)[np.searchsorted(steps.times, times, side="right")]


def _tied(*vectors: Array) -> tuple[Array, ...]:
    """The vectors, with times that differ only by rounding replaced by the earliest of them."""
    times = np.unique(np.concatenate(vectors))
    times = times[np.isfinite(times)]
    if len(times) < 2:
        return vectors
    # A gap is judged against the time itself, so that units and a long tail do not matter. Far from the origin
    # (timestamps) it is judged against the range instead, and next to 0 against a typical time.
    sizes = np.abs(times[1:])
    sizes = np.clip(times[-1] - times[0], 1e-6 * sizes, sizes)
    sizes[(times[:-1] <= 0) & (times[1:] >= 0)] = np.median(sizes)
    apart = np.diff(times) > _TIE_TOLERANCE * sizes
    if apart.all():
        return vectors
    earliest = np.concatenate([[-np.inf, times[0]], times[1:][apart]])
    return tuple(earliest[np.searchsorted(earliest, vector, side="right") - 1] for vector in vectors)


@dataclass(frozen=True, eq=False)
class RiskInformation(Information):
    """The Hessian in eta: the sum over events of the covariance in the risk set, E uv - (E u)(E v).

    The first term is `diagonal`, each row's weighted expected number of events.
    """

    sets: RiskSets
    risks: Array  # each row's, times its weight
    totals: Array  # (events, 1): the sum of those over each risk set
    weights: Array

    def _means(self, vectors: Array) -> Array:
        """E v in each event's risk set, as (events, vectors)."""
        return self.sets.over_rows(to_panel(vectors), self.risks)[:, : len(vectors)] / self.totals

    def _shared_out(self, values: Array) -> Array:
        """For each row, the sum over events of `values` times the row's chance of being that event."""
        shares = to_panel((values * (self.sets.weight[:, None] / self.totals)).T)
        return from_panel(self.sets.over_events(shares), values.shape[1]) * self.risks

    def times(self, vectors: Array) -> Array:
        return vectors * self.diagonal - self._shared_out(self._means(vectors))

    def gram(self, vectors: Array) -> Array:
        """`vectors @ times(vectors).T` in their own precision, from two symmetric products."""
        return weighted_gram(vectors, self.diagonal) - weighted_gram(
            self._means(vectors).astype(vectors.dtype, copy=False).T, self.sets.weight
        )

    def true_diagonal(self) -> Array:
        """Far below `diagonal` for a row that dominates its risk sets, but kept above a thousandth of it."""
        squares = self.sets.over_events(to_panel(self.sets.weight / np.maximum(self.totals.T, 1e-140) ** 2))
        return np.maximum(self.diagonal - squares[:, 0] * self.risks**2, 1e-3 * self.diagonal)

    def scores(self, vectors: Array, residuals: Array) -> Array:
        """The score residuals of Lin and Wei (1989)."""
        sets, means = self.sets, self._means(vectors)
        firsts = np.flatnonzero(np.diff(sets.moment, prepend=-1))
        at_moments = np.add.reduceat(means, firsts) / np.bincount(sets.moment)[:, None]
        shares = vectors * residuals + self._shared_out(means)
        shares[:, sets.died] -= at_moments[sets.last[sets.died]].T * self.weights[sets.died]
        return shares


def _events(y: Survival) -> Array:
    """Whether each row is an event. A coding other than 0 and 1 is never guessed."""
    labels, codes = as_labels(y.event, "event")
    values = labels.tolist()
    shown = ", ".join(map(repr, values[:6]))
    if y.event_value is not None:
        if y.event_value not in values:
            raise InputError(f"event_value {y.event_value!r} does not occur in event, which holds {shown}.")
        return codes == values.index(y.event_value)
    if not set(values) <= {0, 1}:
        raise InputError(f"event holds {shown}. Say which value marks an event with `event_value`.")
    return labels[codes]
