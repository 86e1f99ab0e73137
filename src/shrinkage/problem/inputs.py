"""From the user's arguments to a `Problem`. Inputs are validated here, once."""

import os
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np

from shrinkage._support.arguments import require_choice, whole_number
from shrinkage._support.arrays import Array, on_device, to_host
from shrinkage._support.threads import default_threads
from shrinkage.designs.gpu import DeviceDesign, upload
from shrinkage.designs.in_memory import MemoryDesign
from shrinkage.designs.responses import (
    SURVIVAL_ROLES,
    build_response,
    complete_rows,
    missing_rows,
    per_exposure,
    target_of,
)
from shrinkage.designs.responses import total_offset as total_offset
from shrinkage.designs.transforms import Imputation
from shrinkage.errors import InputError, Row, renumbered
from shrinkage.families import Cox, Family, as_family
from shrinkage.families.cox import Survival
from shrinkage.matrices import as_matrix
from shrinkage.penalties import Penalty, as_penalty
from shrinkage.problem import storage
from shrinkage.problem.alignment import refuse_misaligned
from shrinkage.problem.options import Options
from shrinkage.problem.problem import Problem
from shrinkage.problem.response import declared_classes, family_for, with_named_bands
from shrinkage.solvers.inner.base import Settings
from shrinkage.solvers.inner.choice import SOLVERS
from shrinkage.tables.names import as_names

if TYPE_CHECKING:
    from shrinkage.problem.fields import Grid
    from shrinkage.tables.encoding import Encoded
    from shrinkage.tables.schema import Schema


def build_problem(X: Any, y: Any, options: Options, **extras: Any) -> tuple[Problem, dict[str, Array]]:
    """Check the arguments of `fit` and build the problem.

    `extras` are further vectors or column names, such as groups; they come back as vectors that match the
    problem's rows. Streamed rows keep them, and a stand-in comes back.
    """
    for name, flag in (("standardize", options.standardize), ("intercept", options.intercept)):
        if not isinstance(flag, bool | np.bool_):
            raise InputError(f"`{name}` must be True or False, not {flag!r}.")
    family = Cox() if options.family is None and isinstance(y, Survival) else options.family
    family, penalty = None if family is None else as_family(family), as_penalty(options.penalty)
    settings, threads = _settings(options.tol, options.max_iter, options.solver), _threads(X, options.threads)
    require_choice(options.missing, ("error", "drop", "impute"), "missing")
    if family is not None and isinstance(y, Survival) and family.name != "cox":
        raise InputError(f'A Survival response needs family="cox", not "{family.name}".')
    if options.device not in (None, "cpu", "cuda"):
        raise InputError(f"`device` must be 'cpu' or 'cuda', not {options.device!r}.")
    if options.memory is not None:
        storage.as_budget(options.memory)
    unpenalized = options.unpenalized
    unpenalized = [unpenalized] if isinstance(unpenalized, str | Integral) else list(unpenalized)
    roles = {
        "weights": options.weights,
        "offset": options.offset,
        "exposure": options.exposure,
        **extras,
        **_target_roles(X, y),
    }
    roles = {
        role: with_named_bands(storage.mapped(value)) for role, value in roles.items() if value is not None
    }
    refuse_misaligned(
        X, y=y, weights=options.weights, offset=options.offset, exposure=options.exposure, **extras
    )
    encoding = {
        "drop": options.drop,
        "categorical": options.categorical,
        "interactions": options.interactions,
        "missing": options.missing,
        "unpenalized": [name for name in unpenalized if isinstance(name, str)],
        "identified": options.identified,
        "intercept": options.intercept or not (family is None or family.has_intercept),
        "as_given": options.as_given,
    }

    grid, ordinary = None, storage.in_memory(X, options.memory)
    if not ordinary:
        X, roles, grid = _opened(X, roles, options.device)
    named = any(isinstance(value, str) for value in roles.values())
    if (named or len(options.drop) or len(options.categorical) or options.interactions) and not is_table(X):
        raise InputError("Column names, `drop`, `categorical` and `interactions` need X to be a table.")
    if options.device == "cuda" or (not ordinary and on_device(X)):
        if storage.is_lazy(X) or (is_table(X) and not ordinary):
            raise InputError("`device='cuda'` takes an array, a memory map or a loaded table. Load X first.")
        roles = {role: to_host(value) for role, value in roles.items()}
        fields, roles = _loaded_fields(X, y, roles, family, threads, encoding, on_card=True)
    elif ordinary or storage.in_memory(X, options.memory):
        roles = {role: to_host(value) for role, value in roles.items()}
        fields, roles = _loaded_fields(X, y, roles, family, threads, encoding, on_card=False)
    else:
        from shrinkage.problem.streamed import streamed_fields

        fields, roles = streamed_fields(X, y, roles, family, threads, encoding, options.memory)
    if fields["schema"] is not None:
        refuse_response_as_predictor(X, y, fields["schema"].variables)
        penalty = _by_name(penalty, fields["schema"])
    if options.missing == "impute":
        fields["imputation"] = learned = Imputation().learn(fields["design"])
        if learned.n_gaps:
            fields |= {"incomplete": fields["design"], "design": fields["design"].transformed(learned)}
    problem = Problem(
        penalty=penalty,
        settings=settings,
        standardize=bool(options.standardize),
        intercept=bool(options.intercept) and fields["family"].has_intercept,
        unpenalized=column_mask(
            unpenalized, fields["design"].n_columns, fields["schema"], "unpenalized", options.drop
        ),
        has_offset=options.offset is not None,
        has_exposure=options.exposure is not None,
        has_weights=options.weights is not None,
        grid=grid,
        **fields,
    )
    return problem, {role: roles[role] for role in extras if role in roles}


def _by_name(penalty: Penalty, schema: "Schema") -> Penalty:
    """Spread factors and bounds that are keyed by column name, in a dict or a series, over the columns."""
    for option, default in (("factors", 1.0), ("lower", -np.inf), ("upper", np.inf)):
        given = getattr(penalty, option)
        if hasattr(given, "items") and _is_keyed_by_name([key for key, _ in given.items()], schema, option):
            values = np.full(len(schema.feature_names), default, dtype=object)
            for name, value in given.items():
                values[schema.features_of(str(name))] = value
            penalty = replace(penalty, **{option: values.tolist()})
    groups: Any = getattr(penalty, "groups", None)
    if hasattr(groups, "items"):
        labels = dict(groups.items())
        if {*map(str, labels)} == {*schema.source_names} and _is_keyed_by_name([*labels], schema, "groups"):
            labels = {str(name): label for name, label in labels.items()}
            spread = [labels[schema.source_names[source]] for source in schema.sources]
            penalty = replace(penalty, groups=spread)  # type: ignore[call-arg]
    return penalty


def _is_keyed_by_name(keys: list[Any], schema: "Schema", option: str) -> bool:
    """Whether the keys of a dict or a series name columns. A series that only counts its values does not."""
    if all(isinstance(key, str) for key in keys):
        return True
    if keys == list(range(len(schema.feature_names))):
        if {*map(str, keys)} == {*schema.feature_names}:
            column_mask(keys, len(keys), schema, option)  # refuses labels that are not in that order
        return False
    return {*map(str, keys)} <= {*schema.source_names, *schema.feature_names}


def refuse_response_as_predictor(X: Any, y: Any, predictors: Sequence[str]) -> None:
    """`fit(table, table["price"])` would predict the price from itself."""
    for values in (y.time, y.event) if isinstance(y, Survival) else (y,):
        for name in getattr(values, "columns", [getattr(values, "name", None)]):
            if isinstance(name, str) and name in predictors and _follows(X, name, values):
                raise InputError(
                    f"The response is called {name!r}, and so is a predictor. Take that column out of "
                    "the predictors. If it really is a predictor, rename the response."
                )


def _follows(table: Any, name: str, response: Any) -> bool:
    """Whether the response may be that column, or a monotone function of it. Arithmetic keeps a series' name."""
    if not hasattr(table, "shape") or storage.is_lazy(table) or hasattr(response, "columns"):
        return True
    column, values = np.asarray(table[name]), np.asarray(response)
    if column.shape != values.shape or not {column.dtype.kind, values.dtype.kind} <= set("biuf"):
        return True
    steps = np.diff(values[np.argsort(column, kind="stable")].astype(np.float64))
    return not ((steps > 0).any() and (steps < 0).any())


def _opened(X: Any, roles: dict[str, Any], device: str | None) -> tuple[Any, dict[str, Any], "Grid | None"]:
    """Map a NumPy file or flatten a field, so that X is a matrix or a table, wherever it lives."""
    grid = None
    X = storage.mapped(X)
    if storage.is_field(X):
        from shrinkage.problem.fields import flatten

        X, grid = flatten(X, roles)
    roles = {role: value.data if storage.is_field(value) else value for role, value in roles.items()}
    return to_host(X) if device == "cpu" else X, roles, grid


def _loaded_fields(
    X: Any,
    y: Any,
    roles: dict[str, Any],
    family: Family | None,
    threads: int,
    encoding: dict[str, Any],
    on_card: bool,
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The fields of a `Problem` that come from rows in memory, and the roles of the rows that are kept."""
    schema, kept, missing = None, None, encoding["missing"]
    declared = declared_classes(roles.get("target"))
    if is_table(X):
        table, roles = _encode(X, roles, **encoding)
        X, schema, kept = table.matrix, table.schema, table.kept
        declared = table.classes if declared is None else declared
    elif missing == "drop":
        X = as_matrix(to_host(X))
        kept = complete_rows(X, roles)
        X, roles = (
            X.take_rows(kept.nonzero()[0]),
            {role: _kept(value, kept, role) for role, value in roles.items()},
        )
    family = family_for(family, roles.get("target"), declared)
    x = upload(X) if on_device(X) else as_matrix(X)
    if on_card and (x.sparse or not family.rowwise):
        what = "A sparse X" if x.sparse else "A Cox model"
        raise InputError(f"{what} cannot be fitted on the GPU. Set `device='cpu'`.")
    if 0 in x.shape:
        raise InputError(f"X needs at least one row and one column, but has shape {x.shape}.")

    with nullcontext() if kept is None else renumbered(np.flatnonzero(kept).item):
        family, encoded = family.encode(target_of(y, roles))
        if encoded.shape[1] != x.shape[0]:
            raise InputError(f"X has {x.shape[0]} rows, but y has {encoded.shape[1]}.")
        response, weight_unit = build_response(family, encoded, roles)
        if kept is not None and schema is None and (found := x.first_nonfinite()):
            row, column, value = found
            raise InputError(
                f"Column {column} of X is {value}", Row(row), ". Remove or replace it.", column=column
            )
    fields = {
        "design": DeviceDesign(upload(x), response)
        if on_card
        else MemoryDesign(x, response, threads, family.rowwise),
        "family": family,
        "schema": schema,
        "n_dropped": 0 if kept is None else int((~kept).sum()),
        "weight_unit": weight_unit,
        "per_exposure": per_exposure(family, roles, x.shape[0]),
    }
    return fields, roles


def is_table(X: Any) -> bool:
    """Whether `X` is a data frame or names a file."""
    return isinstance(X, str | os.PathLike) or hasattr(X, "collect_schema") or hasattr(X, "columns")


def column_mask(
    chosen: Sequence[Any], count: int, schema: "Schema | None", argument: str, dropped: Any = ()
) -> Array:
    """A mask over the columns from names, positions or a mask.

    A position is refused if it is also the label of another column, since `drop` takes integers as labels.
    """
    mask = np.zeros(count, dtype=bool)
    if len(chosen) == count and all(isinstance(item, bool | np.bool_) for item in chosen):
        return np.array(chosen)
    labels = set()
    if schema is not None and not all(isinstance(item, str) for item in chosen):
        labels = {*schema.variables, *schema.roles.values(), *as_names(dropped)}
    for item in chosen:
        label = str(item) if isinstance(item, Integral) else None
        if (
            schema
            and label in labels
            and (label not in schema.variables or schema.features_of(label) != [item])
        ):
            raise InputError(
                f"`{argument}` holds {item}, which is the label of one column and may be the position of "
                f"another. Give labels as text, such as '{item}'."
            )
        if isinstance(item, str) and schema is not None:
            mask[schema.features_of(item)] = True
        elif isinstance(item, Integral) and not isinstance(item, bool) and -count <= int(item) < count:
            mask[int(item)] = True
        else:
            raise InputError(f"`{argument}` holds {item!r}, which is not a column of X (0 to {count - 1}).")
    return mask


def _settings(tol: Any, max_iter: Any, solver: str) -> Settings:
    if not (isinstance(tol, Real) and 0 < float(tol) < 1):
        raise InputError(f"`tol` must lie between 0 and 1, not {tol!r}.")
    require_choice(solver, SOLVERS, "solver")
    return Settings(float(tol), None if max_iter is None else whole_number(max_iter, "max_iter"), solver)


def is_tiny(X: Any) -> bool:
    """Whether X needs no threads, the managing of which would take a tenth of the fit's time."""
    return type(X) is np.ndarray and X.size <= 2000


def _threads(X: Any, threads: Any) -> int:
    if threads is None:
        return 1 if is_tiny(X) else default_threads()
    return whole_number(threads, "threads")


def _target_roles(X: Any, y: Any) -> dict[str, Any]:
    if y is None:
        raise InputError("y is None. Give the response, or with a table the name of its column.")
    if isinstance(y, Survival):
        return {role: getattr(y, role) for role in SURVIVAL_ROLES}
    texts = isinstance(y, list | tuple) and y and is_table(X) and all(isinstance(name, str) for name in y)
    # Text may also be one label per row.
    if (
        texts
        and not storage.is_npy(X)
        and (not hasattr(X, "shape") or storage.is_lazy(X) or len(y) != X.shape[0])
    ):
        if len(y) == 1:
            return {"target": y[0]}
        return {f"target{position}": name for position, name in enumerate(y)}
    return {"target": y}


def _encode(table: Any, roles: dict[str, Any], **options: Any) -> tuple["Encoded", dict[str, Any]]:
    """Encode a table or file. Roles given by name are read from it; vectors lose the rows that it drops."""
    from shrinkage.tables.encoding import encode

    if isinstance(table, str | os.PathLike):
        from shrinkage.tables.files import read_table

        table = read_table(table, categorical=options["categorical"])
    named = {role: name for role, name in roles.items() if isinstance(name, str)}
    vectors = {role: values for role, values in roles.items() if role not in named}
    if vectors and options["missing"] == "drop":
        from shrinkage.tables.frame import Frame

        if gaps := missing_rows(vectors, Frame(table).n_rows):
            options["incomplete"] = np.any(list(gaps.values()), axis=0)
    encoded = encode(table, roles=named, **options)
    if encoded.kept is not None:
        vectors = {role: _kept(values, encoded.kept, role) for role, values in vectors.items()}
    return encoded, vectors | encoded.roles


def _kept(values: Any, kept: Array, role: str) -> Array:
    values = np.asarray(values)
    if values.shape[:1] != kept.shape:
        raise InputError(f"X has {len(kept)} rows, but {role} has shape {values.shape}.")
    return values[kept]
