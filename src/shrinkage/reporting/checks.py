"""The numbers behind the plots that hold a model against data."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from shrinkage._support.arrays import Array

# A group's mean stands for at least this many rows, so that it gives none of them away.
LEAST_GROUP = 5
_SURVIVAL_CELLS = 1 << 23


@dataclass(frozen=True, eq=False)
class Groups:
    """Rows grouped by prediction: the means of each group, and an interval for the observed one."""

    predicted: Array
    observed: Array
    lower: Array
    upper: Array


def by_prediction(predicted: Array, groups: int) -> list[Array]:
    """The rows in about equal groups of rising prediction. Equal predictions stay together."""
    order = np.argsort(predicted, kind="stable")
    ranked = predicted[order]
    groups = max(1, min(groups, len(order) // LEAST_GROUP))
    cuts = [0]
    for cut in np.searchsorted(ranked, ranked[len(order) * np.arange(1, groups) // groups]):
        if min(cut - cuts[-1], len(order) - cut) >= LEAST_GROUP:
            cuts.append(cut)
    return np.split(order, cuts[1:])


def grouped(predicted: Array, values: Array, weights: Array, groups: int, binary: bool = False) -> Groups:
    """Group means with 95% intervals: Wilson's for shares, and otherwise from the standard error."""
    predicted, values, weights = (each[weights > 0] for each in (predicted, values, weights))
    table, z = [], 1.96
    for rows in by_prediction(predicted, groups):
        share = weights[rows] / weights[rows].sum()
        mean, size = share @ values[rows], 1 / (share @ share)
        center, half = mean, z * np.sqrt(share @ (values[rows] - mean) ** 2 / max(size - 1, 1))
        if binary and np.isin(values[rows], (0, 1)).all():
            center = (mean + z**2 / (2 * size)) / (1 + z**2 / size)
            half = z * np.sqrt(max(mean * (1 - mean), 0) * size + z**2 / 4) / (size + z**2)
        table.append((share @ predicted[rows], mean, center - half, center + half))
    return Groups(*np.array(table).T)


def mean_survival(risks: Callable[[Array], Array], shares: Array, times: Array) -> Array:
    """The mean curve of each group, whose `shares` are (groups, rows); NaN once none of its strata is followed.

    `risks` gives each row's chance of the event by some times, as (times, rows). Like Kaplan-Meier's, the curve
    goes on by the hazard of the rows whose strata are still followed.
    """
    steps, before = [], np.ones((shares.shape[1], 1))
    with warnings.catch_warnings(), np.errstate(invalid="ignore"):
        warnings.filterwarnings("ignore", "Follow-up ends")
        for part in np.array_split(times, min(len(times), 1 + before.size * len(times) // _SURVIVAL_CELLS)):
            curves = 1 - risks(part).T
            followed = ~np.isnan(curves)
            curves = np.nan_to_num(curves.clip(1e-300))  # 0 / 0 would end a curve
            steps.append(shares @ curves / (shares @ (np.hstack([before, curves[:, :-1]]) * followed)))
            before = curves[:, -1:]
    return np.hstack(steps).cumprod(axis=1)
