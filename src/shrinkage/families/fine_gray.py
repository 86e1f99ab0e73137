"""Fine and Gray's (1999) model of the cumulative incidence of one cause among competing ones.

It is Cox's model, except that a row that ends by another cause at time T stays in the risk set of each later
event at t, with the weight G(t) / G(T), where G is the chance of not having been censored before. Since that
weight is a product, one running sum over the rows in time order serves all events.
"""

from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy import uint64

from shrinkage._support.arrays import Array, as_labels, plain
from shrinkage._support.compiled.decorators import kernel
from shrinkage._support.compiled.lanes import load, store
from shrinkage._support.compiled.panels import LANES
from shrinkage.errors import InputError
from shrinkage.families.base import Response
from shrinkage.families.cox import Cox, Survival
from shrinkage.families.risk_sets import RiskSets


@dataclass(frozen=True)
class FineGray(Cox):
    """Proportional subdistribution hazards, for `y=Survival(time, status, event_value=cause)`.

    Status 0, or the `censored_value`, is censoring, and any other competes. The censoring distribution is the
    Kaplan-Meier estimate from the training rows of each stratum.

    Parameters
    ----------
    ties : {"efron", "breslow"}
        How events at the same time are counted.
    """

    censored_value: Any = field(default=None, kw_only=True)

    name = "fine_gray"
    title = "Fine-Gray subdistribution hazards"
    ratio_name = "subhazard ratio"
    competing_risks = True
    is_likelihood = False

    def encode(self, y: Any) -> tuple[Self, Array]:
        family, encoded = super().encode(y)
        if y.start is not None:
            raise InputError(
                "The fine_gray family takes no `start`: a row's columns are not known after a competing event. "
                "For late entry or time-varying columns, fit the cause-specific hazard with the cox family."
            )
        labels, codes = as_labels(y.event, "event")
        values, censored = labels.tolist(), 0 if y.censored_value is None else y.censored_value
        shown = ", ".join(map(repr, values[:6]))
        if censored == (1 if y.event_value is None else y.event_value):
            raise InputError(f"{censored!r} cannot mark both the event and censoring. Set `censored_value`.")
        if censored not in values and (y.censored_value is not None or labels.dtype.kind in "SU"):
            raise InputError(f"event holds {shown}. Say which of them marks censoring with `censored_value`.")
        competing = np.array([value != censored for value in values])[codes] & (encoded[1] == 0)
        return replace(family, censored_value=y.censored_value), np.vstack([encoded, competing])

    def outcome(self, time: Any, event: Any, start: Any = None, strata: Any = None) -> Survival:
        return replace(super().outcome(time, event, start, strata), censored_value=self.censored_value)

    def decode(self, y: Array) -> Survival:
        return Survival(y[0], y[1] + 2 * y[4], strata=y[3], event_value=1)

    def ranked(self, y: Array) -> Array:
        return np.vstack([np.where(y[4] > 0, np.inf, y[0]), y[1:4]])

    def risk_sets(self, response: Response) -> "CompetingRiskSets":
        if (self.ties, "competing") not in response.derived:
            sets = super().risk_sets(response)
            own = {part.name: getattr(sets, part.name) for part in fields(sets)}
            response.derived[self.ties, "competing"] = CompetingRiskSets(**own, steps=_steps(response))
        return response.derived[self.ties, "competing"]


class _Steps(NamedTuple):
    """The events and the competing rows together, by stratum and time."""

    is_event: Array
    place: Array  # among the events, or among the rows
    factor: Array  # G for an event, and 1 / G for a row
    stratum: Array


@dataclass(frozen=True, eq=False)
class CompetingRiskSets(RiskSets):
    """Cox's risk sets, with the rows that other causes have ended."""

    steps: _Steps

    def over_rows(self, panel: Array, factors: Array, careful: bool = True) -> Array:
        sums = super().over_rows(panel, factors, careful)
        _carry(*self.steps, plain(factors), True, panel, sums, np.zeros(panel.shape[1]))
        return sums

    def event_table(self, panel: Array, careful: bool) -> tuple[Array, Array]:
        table, places = super().event_table(panel, careful)
        sums = table.take(places, axis=0)
        _carry(*self.steps, np.empty(0), False, panel, sums, np.zeros(panel.shape[1]))
        return sums, np.arange(len(sums), dtype=np.uint32)


def _steps(response: Response) -> _Steps:
    time, event, _, stratum, competing = response.y
    if "order" not in response.shared:  # at one time, events come first and censoring last
        response.shared["order"] = np.lexsort((-2 * event - competing, time, stratum))
    order = response.shared["order"][response.weights[response.shared["order"]] > 0]
    ended, weights, uncensored = (event + competing)[order] > 0, response.weights[order], np.ones(len(order))
    for rows in np.split(np.arange(len(order)), np.flatnonzero(np.diff(stratum[order])) + 1):
        at_risk = weights[rows][::-1].cumsum()[::-1]
        uncensored[rows[1:]] = np.where(ended[rows[:-1]], 1.0, at_risk[1:] / at_risk[:-1]).cumprod()
    rows, uncensored = order[ended], uncensored[ended]
    is_event = event[rows] > 0
    place, factor = (
        np.where(is_event, is_event.cumsum() - 1, rows),
        np.where(is_event, uncensored, 1 / uncensored),
    )
    return _Steps(is_event, place, factor, stratum[rows])


@kernel
def _carry(
    is_event: Array, place: Array, factor: Array, stratum: Array, row_factors: Array, to_events: bool,
    values: Array, sums: Array, zeros: Array,
) -> None:  # fmt: skip
    """Add the `values` of competing rows to the `sums` of later events; or those of events to earlier rows."""
    step, count = uint64(values.shape[1] // LANES), len(place)
    for part in range(step):
        running, current = load(zeros, part), -1.0
        for turn in range(count):
            i = turn if to_events else count - 1 - turn
            if stratum[i] != current:
                running, current = load(zeros, part), stratum[i]
            at = uint64(place[i]) * step + part
            if is_event[i] == to_events:
                store(sums, at, load(sums, at) + running * factor[i])
            else:
                running = running + load(values, at) * (
                    factor[i] * row_factors[place[i]] if to_events else factor[i]
                )
