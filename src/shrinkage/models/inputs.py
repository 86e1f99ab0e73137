"""From the user's arguments to a `Problem`. Inputs are validated here, once."""

import os
from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np

from shrinkage.arrays import Array, as_numbers, as_vector, require
from shrinkage.designs.imputation import filled, observed_means
from shrinkage.designs.in_memory import MemoryDesign
from shrinkage.designs.matrices import as_matrix, is_sparse
from shrinkage.errors import InputError
from shrinkage.families import Family, as_family
from shrinkage.families.base import Response
from shrinkage.families.cox import Survival
from shrinkage.models.problem import Problem
from shrinkage.penalties import Penalty, as_penalty
from shrinkage.solvers.choice import SOLVERS
from shrinkage.solvers.inner import Settings
from shrinkage.threads import default_threads

if TYPE_CHECKING:
    from shrinkage.tables.schema import Schema

_SURVIVAL_ROLES = ("time", "event", "start", "strata")


def build_problem(
    X: Any,
    y: Any,
    *,
    family: str | Family = "gaussian",
    penalty: str | Penalty = "lasso",
    weights: Any = None,
    offset: Any = None,
    exposure: Any = None,
    standardize: bool = True,
    intercept: bool = True,
    unpenalized: Any = (),
    drop: Sequence[str] = (),
    categorical: Sequence[str] = (),
    interactions: Any = False,
    missing: str = "error",
    tol: float = 1e-4,
    max_iter: int | None = None,
    solver: str = "auto",
    threads: int | None = None,
    identified: bool = False,
    extras: dict[str, Any] | None = None,
) -> tuple[Problem, dict[str, Array]]:
    """Check the arguments of `fit` and build the problem.

    `identified` leaves out the first level of each categorical. `extras` are further vectors or column
    names, such as groups; they come back as vectors that match the problem's rows.
    """
    family, penalty = as_family(family), as_penalty(penalty)
    settings, threads = _settings(tol, max_iter, solver), _threads(threads)
    if missing not in ("error", "drop", "impute"):
        raise InputError(f"`missing` must be 'error', 'drop' or 'impute', not {missing!r}.")
    if isinstance(y, Survival) and family.name != "cox":
        raise InputError(f'A Survival response needs family="cox", not "{family.name}".')
    unpenalized = [unpenalized] if isinstance(unpenalized, str | Integral) else list(unpenalized)
    roles = {
        "weights": weights,
        "offset": offset,
        "exposure": exposure,
        **(extras or {}),
        **_target_roles(X, y),
    }
    roles = {role: value for role, value in roles.items() if value is not None}

    schema = None
    if is_table(X):
        options = {"drop": drop, "categorical": categorical, "interactions": interactions, "missing": missing}
        centered = intercept or not family.has_intercept
        names = [name for name in unpenalized if isinstance(name, str)]
        x, schema, roles, kept = _encode(
            X, roles, unpenalized=names, identified=identified, intercept=centered, **options
        )
    elif (
        any(isinstance(value, str) for value in roles.values())
        or len(drop)
        or len(categorical)
        or interactions
    ):
        raise InputError("Column names, `drop`, `categorical` and `interactions` need X to be a table.")
    else:
        x = as_matrix(X)
        kept = _complete_rows(x, roles) if missing == "drop" else None
        if kept is not None:
            x, roles = x[kept], {role: _kept(value, kept, role) for role, value in roles.items()}
    x = as_matrix(x)
    if 0 in x.shape:
        raise InputError(f"X needs at least one row and one column, but has shape {x.shape}.")

    family, encoded = family.encode(_target(y, roles))
    if encoded.shape[1] != x.shape[0]:
        raise InputError(f"X has {x.shape[0]} rows, but y has {encoded.shape[1]}.")
    response, weight_unit = build_response(
        family, encoded, *map(roles.get, ("weights", "offset", "exposure"))
    )
    fills = observed_means(x, response.weights) if missing == "impute" else None
    incomplete = x if fills is not None and np.isnan(x.data if is_sparse(x) else x).any() else None
    problem = Problem(
        MemoryDesign(x if incomplete is None else filled(x, fills), response, threads, family.rowwise),
        family,
        penalty,
        settings,
        standardize=bool(standardize),
        intercept=bool(intercept) and family.has_intercept,
        unpenalized=column_mask(unpenalized, x.shape[1], schema, "unpenalized"),
        schema=schema,
        has_offset=offset is not None,
        has_exposure=exposure is not None,
        n_dropped=0 if kept is None else int((~kept).sum()),
        weight_unit=weight_unit,
        incomplete=incomplete,
        fills=fills,
    )
    return problem, {role: roles[role] for role in extras or () if role in roles}


def is_table(X: Any) -> bool:
    """Whether `X` is a data frame or names a file."""
    return isinstance(X, str | os.PathLike) or hasattr(X, "columns") or hasattr(X, "collect_schema")


def build_response(
    family: Family, y: Array, weights: Any, offset: Any, exposure: Any
) -> tuple[Response, float]:
    """Check the weights and offsets. The weights are divided by their mean, which is returned too."""
    rows = y.shape[1]
    offsets = total_offset(family, rows, offset, exposure)
    if weights is None:
        return Response(y, np.ones(rows), offsets, weighted=False), 1.0
    weights = as_vector(weights, "weights", rows)
    require(weights >= 0, weights, "weights", "a weight cannot be negative")
    if not weights.any():
        raise InputError("All weights are 0; at least one must be positive.")
    unit = float((weights[weights > 0] / weights.max()).mean() * weights.max())
    return Response(y, weights / unit, offsets), unit


def total_offset(family: Family, rows: int, offset: Any, exposure: Any) -> Array | None:
    """The offset plus the log of the exposure, as (outputs, rows)."""
    total = None
    if offset is not None and family.n_outputs == 1:
        total = as_vector(offset, "offset", rows)[None]
    elif offset is not None:
        total = np.ascontiguousarray(as_numbers(offset, "offset").T)
        if total.shape != (family.n_outputs, rows):
            raise InputError(f"offset must have shape {(rows, family.n_outputs)}, not {total.T.shape}.")
    if exposure is not None:
        if not family.takes_exposure:
            raise InputError(
                f"`exposure` needs a family with a log link, such as poisson, not {family.name}."
            )
        exposure = as_vector(exposure, "exposure", rows)
        require(exposure > 0, exposure, "exposure", "it must be positive; remove rows that had no exposure")
        total = np.log(exposure)[None] + (0 if total is None else total)
    return total


def column_mask(chosen: Sequence[Any], count: int, schema: "Schema | None", argument: str) -> Array:
    """A mask over the columns from names, positions or a mask."""
    mask = np.zeros(count, dtype=bool)
    if len(chosen) == count and all(isinstance(item, bool | np.bool_) for item in chosen):
        return np.array(chosen)
    for item in chosen:
        if isinstance(item, str) and schema is not None:
            mask[schema.features_of(item)] = True
        elif isinstance(item, Integral) and not isinstance(item, bool) and -count <= int(item) < count:
            mask[int(item)] = True
        else:
            raise InputError(f"`{argument}` holds {item!r}, which is not a column of X (0 to {count - 1}).")
    return mask


def positive_integer(value: Any, name: str) -> int:
    """Check a count."""
    if not isinstance(value, Integral) or isinstance(value, bool) or value < 1:
        raise InputError(f"`{name}` must be a whole number of at least 1, not {value!r}.")
    return int(value)


def _settings(tol: Any, max_iter: Any, solver: str) -> Settings:
    if not (isinstance(tol, Real) and 0 < float(tol) < 1):
        raise InputError(f"`tol` must lie between 0 and 1, not {tol!r}.")
    if solver not in SOLVERS:
        raise InputError(f"`solver` must be one of {', '.join(SOLVERS)}, not {solver!r}.")
    return Settings(float(tol), None if max_iter is None else positive_integer(max_iter, "max_iter"), solver)


def _threads(threads: Any) -> int:
    return default_threads() if threads is None else positive_integer(threads, "threads")


def _target_roles(X: Any, y: Any) -> dict[str, Any]:
    if y is None:
        raise InputError("y is None. Give the response, or with a table the name of its column.")
    if isinstance(y, Survival):
        return {role: getattr(y, role) for role in _SURVIVAL_ROLES}
    if is_table(X) and isinstance(y, list | tuple) and y and all(isinstance(name, str) for name in y):
        # Text may also be one label per row.
        if not hasattr(X, "shape") or len(y) != X.shape[0]:
            return {f"target{position}": name for position, name in enumerate(y)}
    return {"target": y}


def _target(y: Any, roles: dict[str, Any]) -> Any:
    if isinstance(y, Survival):
        return replace(y, **{role: roles.get(role) for role in _SURVIVAL_ROLES})
    return (
        roles["target"]
        if "target" in roles
        else np.column_stack([roles[f"target{i}"] for i in range(len(y))])
    )


def _encode(table: Any, roles: dict[str, Any], **options: Any) -> tuple[Array, "Schema", dict[str, Any], Any]:
    """Encode a table or file. Roles given by name are read from it; vectors lose the rows that it drops."""
    from shrinkage.tables.encoding import encode

    if isinstance(table, str | os.PathLike):
        from shrinkage.tables.files import read_table

        table = read_table(table, categorical=options["categorical"])
    encoded = encode(
        table, roles={role: name for role, name in roles.items() if isinstance(name, str)}, **options
    )
    if encoded.kept is not None:
        roles = {
            role: _kept(value, encoded.kept, role)
            for role, value in roles.items()
            if not isinstance(value, str)
        }
    return encoded.matrix, encoded.schema, roles | dict(encoded.roles), encoded.kept


def _kept(values: Any, kept: Array, role: str) -> Array:
    values = np.asarray(values)
    if values.shape[:1] != kept.shape:
        raise InputError(f"X has {len(kept)} rows, but {role} has shape {values.shape}.")
    return values[kept]


def _complete_rows(x: Array, roles: dict[str, Any]) -> Array:
    kept = np.ones(x.shape[0], dtype=bool)
    kept[x.indices[np.isnan(x.data)] if is_sparse(x) else np.isnan(x).any(axis=1)] = False
    for values in map(np.asarray, roles.values()):
        if values.dtype.kind == "f" and values.shape[:1] == kept.shape:
            kept &= ~np.isnan(values).reshape(len(kept), -1).any(axis=1)
    return kept
