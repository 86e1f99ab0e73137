"""A model against rows that the user gives: their response, weights and groups, read as in training."""

from dataclasses import replace
from typing import Any

import numpy as np

from shrinkage._support.arguments import whole_number
from shrinkage._support.arrays import Array, as_labels
from shrinkage._support.blas import single_threaded_blas
from shrinkage.errors import InputError
from shrinkage.families.base import Response
from shrinkage.families.cox import Survival
from shrinkage.models.evaluation.refits import fit_constant, problem_of
from shrinkage.models.evaluation.result import Evaluation, require_level
from shrinkage.models.evaluation.rows import JudgedRows, Predictions
from shrinkage.models.model import Model
from shrinkage.problem.new_rows import named_column, role_values
from shrinkage.problem.roles import SURVIVAL_ROLES, build_response
from shrinkage.problem.storage import is_table
from shrinkage.tables.text import position_of

# The weight, as a share of the least, with which the null model sees a class that the rows lack.
_TRACE = 1e-14


def evaluate(
    model: Model, X: Any, y: Any, times: Any, level: float, groups: Any, block: int | None, **options: Any
) -> Evaluation:
    """See `Model.evaluate`."""
    require_level(level)
    X = model.training.read(X)
    link, response = against(model, X, y, **options)
    used = response.weights > 0
    units, words = _units(model, X, groups, block, used)
    link, response = link[:, used], response.take(used)
    with single_threaded_blas():
        predictions = Predictions.of(model, link, response), _null(model, response)
        rows = JudgedRows(model.family, response, *predictions, units, np.arange(len(units)))
        return Evaluation.of(model, rows, times, level, "the rows given", words, [])


def against(
    model: Model,
    X: Any,
    y: Any,
    weights: Any = None,
    offset: Any = None,
    exposure: Any = None,
    **options: Any,
) -> tuple[Array, Response]:
    """The linear predictor (outputs, rows) without the offset, and the response with the user's own weights.

    A model that was fitted with weights is judged with them. `options` go to `predict`.
    """
    training, encoded = model.training, observed(model, X, y)
    count = encoded.shape[1]
    if (rows := np.shape(X)[0]) != count:
        raise InputError(f"X has {rows} rows, but y has {count}.")
    weighted = weights is not None or training.has_weights or "weights" in training.roles
    roles = {
        "weights": role_values(training, X, "weights", weights, weighted, count),
        "offset": role_values(training, X, "offset", offset, training.has_offset, count),
        "exposure": role_values(training, X, "exposure", exposure, training.has_exposure, count),
    }
    response, unit = build_response(model.family, encoded, roles)
    # The offset is added later and not taken off, so that equal rates stay equal to the last digit.
    neutral = {"offset": np.zeros(np.shape(roles["offset"])), "exposure": 1.0}
    options |= {role: value for role, value in neutral.items() if roles[role] is not None}
    link = np.atleast_2d(np.asarray(model.predict(X, kind="link", **options)).T)
    return link, replace(response, weights=response.weights * unit)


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
    if len(encoded) != family.n_outputs:
        raise InputError(f"The model has {family.n_outputs} responses, but y has {len(encoded)}.")
    return encoded


def _classes(model: Model, y: Any) -> Array:
    """New rows need not hold every class, so they are encoded by the model's classes and not their own."""
    (labels, codes), classes = as_labels(y, "y"), model.family.classes
    if (
        classes == (0, 1)
        and labels.dtype.kind == "f"
        and model.family.kind == "binary"
        and labels[0] >= 0
        and labels[-1] <= 1
    ):
        return labels[codes][None]  # they may be proportions
    return _each_class(model)[:, _positions(labels, classes, "y", "classes")[codes]]


def _each_class(model: Model) -> Array:
    return model.family.encode(np.array(model.classes))[1]


def _positions(labels: Array, known: tuple[Any, ...], name: str, what: str) -> Array:
    positions = []
    for label in labels.tolist():
        if (position := position_of(label, known)) is None:
            raise InputError(f"{name} holds {label!r}, which is not one of the model's {what} {list(known)}.")
        positions.append(position)
    return np.array(positions)


def _survival(model: Model, X: Any, y: Any) -> Array:
    family, roles = model.family, model.training.roles
    if y is None and is_table(X) and {"time", "event"} <= roles.keys():
        y = Survival(roles["time"], roles["event"], roles.get("start"))
    if not isinstance(y, Survival):
        raise InputError("Give the outcome as `y=shrinkage.Survival(time, event)`.")
    values = {role: named_column(X, getattr(y, role), role) for role in SURVIVAL_ROLES[:3]}
    known, count = family.strata_labels, len(np.atleast_1d(values["time"]))
    values["strata"] = role_values(model.training, X, "strata", y.strata, bool(known), count)
    bound, encoded = family.encode(replace(y, **values))
    if known:
        encoded[3] = _positions(np.array(bound.strata_labels), known, "strata", "strata")[
            encoded[3].astype(int)
        ]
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
