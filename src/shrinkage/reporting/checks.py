"""The numbers behind the plots that hold a model against data."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shrinkage._support.arrays import Array, as_labels
from shrinkage.errors import InputError
from shrinkage.families.cox import Survival
from shrinkage.models.model import Model
from shrinkage.problem.new_rows import named_column, role_values
from shrinkage.problem.roles import as_weights, require_weight
from shrinkage.problem.storage import is_table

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


def observed(model: Model, X: Any, y: Any) -> Array:
    """The response as the model's family encodes it, (outputs, rows); by default from the column it had."""
    if model.family.is_survival:
        if not isinstance(y, Survival):
            raise InputError("Give the outcome as `y=shrinkage.Survival(time, event)`.")
        roles = {
            role: named_column(X, getattr(y, role), role) for role in ("time", "event", "start", "strata")
        }
        return model.family.encode(replace(y, **roles))[1]
    if y is None and is_table(X):
        y = model.training.roles.get("target") or model.training.targets or None
    if y is None:
        raise InputError("Give the observed response as `y`.")
    if model.classes is None and isinstance(y, list) and all(isinstance(name, str) for name in y):
        y = np.column_stack([named_column(X, name) for name in y])
    y = named_column(X, y)
    if model.classes is None:
        return model.family.encode(y)[1]
    # New rows need not hold every class, so they are encoded by the model's classes and not their own.
    labels, codes = as_labels(y, "y")
    unknown = [label for label in labels.tolist() if label not in model.classes]
    if unknown and model.classes == (0, 1) and labels.dtype.kind == "f":
        return model.family.encode(y)[1]
    if unknown:
        raise InputError(f"y holds {unknown[0]!r}, which is not one of the classes {list(model.classes)}.")
    positions = np.array([model.classes.index(label) for label in labels.tolist()])[codes]
    return (np.arange(len(model.classes))[:, None] == positions).astype(float)[-model.family.n_outputs :]


def row_weights(model: Model, X: Any, weights: Any, rows: int) -> Array:
    """The weight of each row. A model that was fitted with weights is judged with them."""
    training = model.training
    if weights is None and not training.has_weights and "weights" not in training.roles:
        return np.ones(rows)
    weights = as_weights(role_values(training, X, "weights", weights, True, rows), rows)
    require_weight(weights.any())
    return weights


def unit_of(model: Model) -> dict[str, float]:
    """The options under which `predict` gives rates. Only under a log link is an offset a size."""
    training = model.training
    neutral = {"exposure": (training.has_exposure, 1.0), "offset": (training.has_offset, 0.0)}
    return {role: value for role, (had, value) in neutral.items() if had and model.family.takes_exposure}


def deviance_residuals(model: Model, eta: Array, y: Array) -> Array:
    """The signed root of each row's deviance; for least squares, observed less predicted."""
    family, mean = model.family, model.family.mean(eta)
    return y - mean if family.quadratic else np.sign(y - mean) * np.sqrt(family.deviances(eta, y))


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


def mean_survival(model: Model, X: Any, shares: Array, times: Array, **options: Any) -> Array:
    """The mean curve of each group, whose `shares` are (groups, rows); NaN once none of its strata is followed.

    Like Kaplan-Meier's, the curve goes on by the hazard of the rows whose strata are still followed.
    """
    steps, before = [], np.ones((shares.shape[1], 1))
    with warnings.catch_warnings(), np.errstate(invalid="ignore"):
        warnings.filterwarnings("ignore", "Follow-up ends")
        for part in np.array_split(times, min(len(times), 1 + before.size * len(times) // _SURVIVAL_CELLS)):
            curves = model.survival(X, part, **options)
            followed = ~np.isnan(curves)
            curves = np.nan_to_num(curves.clip(1e-300))  # 0 / 0 would end a curve
            steps.append(shares @ curves / (shares @ (np.hstack([before, curves[:, :-1]]) * followed)))
            before = curves[:, -1:]
    return np.hstack(steps).cumprod(axis=1)


def kaplan_meier(y: Array, weights: Array, times: Array) -> Array:
    """The share that survives beyond each of `times`, for Cox's encoded rows, late entry included."""
    time, event, start = y[:3]
    moments, which = np.unique(time[event > 0], return_inverse=True)
    deaths = np.bincount(which, weights[event > 0], len(moments))

    def not_before(ends: Array) -> Array:
        order = np.argsort(ends)
        return np.append(weights[order][::-1].cumsum()[::-1], 0)[np.searchsorted(ends[order], moments)]

    at_risk = not_before(time) - not_before(start)
    hazards = np.divide(deaths, at_risk, out=np.zeros(len(moments)), where=deaths > 0)
    return np.append(1, np.cumprod(1 - hazards))[np.searchsorted(moments, times, side="right")]
