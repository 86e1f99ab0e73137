"""A model against rows that the user gives: their response, weights and groups, read as in training."""

from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from shrinkage._support.arguments import require_choice, whole_number
from shrinkage._support.arrays import Array, as_labels
from shrinkage._support.blas import single_threaded_blas
from shrinkage.errors import InputError, renumbered
from shrinkage.families.base import Response
from shrinkage.families.cox import Survival
from shrinkage.models.curves import positions_among
from shrinkage.models.evaluation.refits import fit_constant, problem_of
from shrinkage.models.evaluation.result import Evaluation, require_level
from shrinkage.models.evaluation.role_columns import role_table
from shrinkage.models.evaluation.rows import JudgedRows, Predictions
from shrinkage.models.model import Model
from shrinkage.problem.new_rows import named_column, role_values
from shrinkage.problem.roles import SURVIVAL_ROLES, build_response, target_roles
from shrinkage.problem.storage import is_table

# The weight, as a share of the least, with which the null model sees a class that the rows lack.
_TRACE = 1e-14


def evaluate(
    model: Model,
    X: Any,
    y: Any,
    times: Any,
    level: float,
    block: int | None,
    missing: str,
    unseen: str,
    **roles: Any,
) -> Evaluation:
    """See `Model.evaluate`. The `roles` are the weights, offset, exposure and groups."""
    require_level(level)
    require_choice(missing, ("error", "drop"), "missing")
    given = {} if y is None else target_roles(X, y)
    X, table, complete = role_table(model.training, X, given | roles, missing == "drop")
    # Where rows may be dropped, a missing cell of X makes the prediction missing.
    gaps = None if complete is None or model.training.fills is not None else np.full(len(model.coef), np.nan)
    link = _link(
        model if gaps is None else replace(model, training=replace(model.training, fills=gaps)), X, unseen
    )
    count, groups = link.shape[1], roles.pop("groups")
    with nullcontext() if complete is None else renumbered(np.flatnonzero(complete).item):
        link = link if complete is None else link[:, complete]
        response = _response(model, table, y, link.shape[1], **roles)
        predicted = ~np.isnan(link).any(axis=0)
        if not (used := predicted & (response.weights > 0)).any():
            raise InputError("No row has both a prediction and a weight, so there is nothing to judge.")
        units, words = _units(model, table, groups, block, used)
    lacking = count - np.count_nonzero(predicted)
    notes = (
        [f"Left out: {lacking:,} of {count:,} rows, which lack a cell or the history for a lag."]
        if lacking
        else []
    )
    places = np.flatnonzero(used)
    if model.family.is_survival:  # in the order of time, the sums over risk sets stay in the cache
        order = np.argsort(response.y[0, places])
        places, units = places[order], units[order]
    link, response = link.take(places, axis=1), response.take(places).mapped(np.ascontiguousarray)
    with single_threaded_blas():
        predictions = Predictions.of(model, link, response), _null(model, response)
        rows = JudgedRows(model.family, response, *predictions, units, places)
        return Evaluation.of(model, rows, times, level, "the rows given", words, notes)


def against(
    model: Model,
    X: Any,
    y: Any,
    weights: Any = None,
    offset: Any = None,
    exposure: Any = None,
    unseen: str = "error",
) -> tuple[Array, Response]:
    """The linear predictor (outputs, rows) without the offset, and the response with the user's own weights."""
    link = _link(model, X, unseen)
    return link, _response(model, X, y, link.shape[1], weights, offset, exposure)


def _link(model: Model, X: Any, unseen: str) -> Array:
    """The offset is left out and not taken off, so that equal rates stay equal to the last digit."""
    plain = replace(model, training=replace(model.training, has_offset=False, has_exposure=False))
    return np.atleast_2d(np.asarray(plain.predict(X, kind="link", unseen=unseen)).T)


def _response(model: Model, X: Any, y: Any, count: int, weights: Any, offset: Any, exposure: Any) -> Response:
    """A model that was fitted with weights is judged with them."""
    training, encoded = model.training, observed(model, X, y)
    if encoded.shape[1] != count:
        raise InputError(f"X has {count} rows, but y has {encoded.shape[1]}.")
    weighted = weights is not None or training.has_weights or "weights" in training.roles
    roles = {
        "weights": role_values(training, X, "weights", weights, weighted, count),
        "offset": role_values(training, X, "offset", offset, training.has_offset, count),
        "exposure": role_values(training, X, "exposure", exposure, training.has_exposure, count),
    }
    response, unit = build_response(model.family, encoded, roles)
    return replace(response, weights=response.weights * unit)


def observed(model: Model, X: Any, y: Any) -> Array:
    """The response as the model's family encodes it, with rows last; by default from the columns it had."""
    family, training = model.family, model.training
    if family.is_survival:
        return _survival(model, X, y)
    if y is None and is_table(X):
        y = training.roles.get("target") or training.targets or None
    if y is None:
        raise InputError("Give the observed response as `y`.")
    if model.classes is None and isinstance(y, list) and all(isinstance(name, str) for name in y):
        y = np.column_stack([named_column(X, name) for name in y])
    y = named_column(X, y)
    if model.classes is not None:
        return _classes(model, y)
    encoded = family.encode(y)[1]
    if len(encoded) != family.n_offsets:
        raise InputError(f"The model has {family.n_offsets} responses, but y has {len(encoded)}.")
    return encoded


def _classes(model: Model, y: Any) -> Array:
    """New rows need not hold every class, so they are encoded by the model's classes and not their own."""
    (labels, codes), classes = as_labels(y, "y"), model.family.classes
    shares = labels.dtype.kind == "f" and labels[0] >= 0 and labels[-1] <= 1
    if shares and classes == (0, 1) and model.family.kind == "binary":
        return labels[codes][None]  # they may be proportions
    return _each_class(model)[:, positions_among(labels, classes, "y", "classes")[codes]]


def _each_class(model: Model) -> Array:
    return model.family.encode(np.array(model.classes))[1]


def _survival(model: Model, X: Any, y: Any) -> Array:
    family, roles = model.family, model.training.roles
    if y is None and is_table(X) and {"time", "event"} <= roles.keys():
        y = family.outcome(roles["time"], roles["event"], roles.get("start"))
    if not isinstance(y, Survival):
        raise InputError("Give the outcome as `y=shrinkage.Survival(time, event)`.")
    values = {role: named_column(X, getattr(y, role), role) for role in SURVIVAL_ROLES[:3]}
    known, count = family.strata_labels, len(np.atleast_1d(values["time"]))
    values["strata"] = role_values(model.training, X, "strata", y.strata, bool(known), count)
    bound, encoded = family.encode(replace(y, **values))
    if known:
        positions = positions_among(np.array(bound.strata_labels), known, "strata", "strata")
        encoded[3] = positions[encoded[3].astype(int)]
    return encoded


def _null(model: Model, response: Response) -> Predictions:
    """The predictions of the constant that fits these rows best."""
    family, count = model.family, len(response.weights)
    seen = replace(response, weights=response.weights / response.weights.mean())
    if family.has_classes:
        each, offset = _each_class(model), seen.offset
        extra = [(0, 0), (0, each.shape[1])]
        weights = np.pad(seen.weights, extra[1], constant_values=_TRACE * seen.weights.min())
        seen = Response(np.hstack([seen.y, each]), weights, None if offset is None else np.pad(offset, extra))
    try:
        path = fit_constant(problem_of(family, np.zeros(len(seen.weights)), seen), family)
    except InputError as error:
        raise InputError("These rows cannot be judged against a null model. ", error) from None
    return Predictions.of(path[0], np.repeat(path.constants.T, count, axis=1), response)


def _units(model: Model, X: Any, groups: Any, block: int | None, used: Array) -> tuple[Array, str]:
    """The independent unit of each `used` row, and what they are. The groups of training are looked for too."""
    if groups is None and is_table(X) and (name := model.training.roles.get("groups")) is not None:
        from shrinkage.tables.frame import Frame

        groups = Frame(X).find(name)
    units, words = np.arange(used.sum()), "rows"
    if groups is not None:
        codes = as_labels(named_column(X, groups, "groups"), "groups")[1]
        if len(codes) != len(used):
            raise InputError(f"`groups` must have one label per row ({len(used)}), not {len(codes)}.")
        # They are numbered as they first appear, so that a block holds neighbours.
        _, firsts, codes = np.unique(codes[used], return_index=True, return_inverse=True)
        units, words = firsts.argsort().argsort()[codes], "groups"
    if block is None:
        return units, words
    return units // whole_number(block, "block"), f"blocks of {block:,} {words}"
