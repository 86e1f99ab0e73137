"""A survival model's curves for new rows."""

from typing import TYPE_CHECKING, Any

import numpy as np

from shrinkage._support.arrays import Array, as_labels, as_vector
from shrinkage.errors import InputError
from shrinkage.families.base import bounded_exp
from shrinkage.models.warning import warn
from shrinkage.problem.new_rows import role_values
from shrinkage.tables.cases import one_case
from shrinkage.tables.text import position_of

if TYPE_CHECKING:
    from shrinkage.models.model import Model


def cumulative_hazards(model: "Model", X: Any, times: Any, strata: Any, offset: Any, unseen: str) -> Array:
    """Each row's cumulative hazard, or subdistribution hazard, as (rows, times). See `Model.survival`."""
    baseline, known = model.baseline, model.family.strata_labels
    if baseline is None:
        raise InputError(
            f"Curves over time need a Cox model or Fine and Gray's, not {model.family.with_article} one."
        )
    times = as_vector(np.atleast_1d(times), "times")
    if known and strata is None and (case := one_case(X)) is not None:
        label = case.get(model.training.roles.get("strata", ""))
        strata = [label] if np.isscalar(label) and label in known else None
    if known and (strata is None or isinstance(strata, str)):  # a file is read only once
        X = model.training.read(X)
    risks = bounded_exp(model.predict(X, offset, "link", unseen=unseen) - baseline.reference)
    if isinstance(strata, str) and strata in known:
        strata = np.full(len(risks), strata)
    strata = role_values(model.training, X, "strata", strata, bool(known), len(risks))
    positions, codes = np.zeros((2, 1), dtype=np.intp)
    if strata is not None:
        labels, codes = as_labels(strata, "strata")
        if len(codes) != len(risks):
            raise InputError(f"X has {len(risks)} rows, but strata has {len(codes)}.")
        positions = positions_among(labels, known, "strata", "strata")
    hazards = np.array([baseline.at(times, position) for position in positions])
    if (ended := np.isnan(hazards).any(axis=1)).any() and baseline.follow_up is not None:
        first = min(positions[ended], key=baseline.follow_up.__getitem__)
        where = f" in stratum {known[first]!r}" if known else ""
        others = f" ({ended.sum()} strata end too early)" if ended.sum() > 1 else ""
        warn(
            f"Follow-up ends at time {baseline.follow_up[first]:g}{where}{others}. The data say nothing "
            "of survival after that, so it is NaN."
        )
    return risks[:, None] * hazards[codes]


def positions_among(labels: Array, known: tuple[Any, ...], name: str, what: str) -> Array:
    """The place of each label among the model's classes or strata. `name` is the argument that holds them."""
    positions = [position_of(label, known) for label in labels.tolist()]
    if None in positions:
        label = labels.tolist()[positions.index(None)]
        raise InputError(f"{name} holds {label!r}, which is not one of the model's {what} {list(known)}.")
    return np.array(positions)
