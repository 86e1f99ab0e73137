"""From the user's arguments to a `Problem`. Inputs are validated here, once."""

from dataclasses import replace
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from shrinkage._support.arguments import require_choice, require_flag, whole_number
from shrinkage._support.arrays import Array, on_device, to_host
from shrinkage._support.threads import default_threads
from shrinkage.designs.expansion import Expansion
from shrinkage.designs.transforms import Imputation, Transform, Transforms
from shrinkage.errors import InputError
from shrinkage.families import Cox, Family, as_family
from shrinkage.families.cox import Survival
from shrinkage.penalties import as_penalty
from shrinkage.problem import storage
from shrinkage.problem.alignment import refuse_misaligned
from shrinkage.problem.data import loaded, streamed
from shrinkage.problem.naming import as_columns, column_mask, with_names_spread
from shrinkage.problem.options import Options
from shrinkage.problem.problem import NO_TRANSFORMS, Problem, learned_from
from shrinkage.problem.response import with_named_bands
from shrinkage.problem.roles import target_roles
from shrinkage.solvers.inner.base import Settings
from shrinkage.solvers.inner.choice import SOLVERS
from shrinkage.tables.schema import Schema

if TYPE_CHECKING:
    from shrinkage.problem.fields import Grid


def build_problem(X: Any, y: Any, options: Options, **extras: Any) -> tuple[Problem, dict[str, Array]]:
    """Check the arguments of `fit` and build the problem.

    `extras` are further vectors or column names, such as groups; they come back as vectors that match the
    problem's rows. Streamed rows keep them, and a stand-in comes back.
    """
    options = _checked(options)
    if options.smooth or options.formula is not None or (isinstance(y, str) and "~" in y):
        from shrinkage.problem.formula import with_terms

        X, y, options = with_terms(X, y, options)
    family, penalty, settings = _family(options.family, y), as_penalty(options.penalty), _settings(options)
    given = {"weights": options.weights, "offset": options.offset, "exposure": options.exposure, **extras}
    roles = {role: values for role, values in (given | target_roles(X, y)).items() if values is not None}
    named = False
    if set(map(type, roles.values())) != {np.ndarray}:
        refuse_misaligned(X, y=y, **given)
        roles = {role: with_named_bands(storage.mapped(values)) for role, values in roles.items()}
        named = any(isinstance(values, str) for values in roles.values())

    read, grid = loaded, None
    if not storage.in_memory(X, options.memory):
        X, roles, grid = _opened(X, roles, options.device)
        if options.device == "cuda" and (storage.is_lazy(X) or storage.is_table(X)):
            raise InputError("`device='cuda'` takes an array, a memory map or a loaded table. Load X first.")
        if not (options.device == "cuda" or on_device(X) or storage.in_memory(X, options.memory)):
            read = streamed
    if (named or options.drop or options.categorical or options.interactions) and not storage.is_table(X):
        raise InputError("Column names, `drop`, `categorical` and `interactions` need X to be a table.")
    data = read(X, y, roles, family, options, _threads(X, options.threads))

    # Only once the transforms are learned is it known which columns each name stands for.
    learned = learned_from(data.design, data.schema, _transforms(data.schema, options))
    schema, count = learned["schema"], learned["design"].n_columns
    if data.remarks is not None:
        from shrinkage.problem.fields import Grid

        grid = Grid.among(schema.feature_names, data.remarks)
    problem = Problem(
        **learned,
        family=data.family,
        penalty=with_names_spread(penalty, schema, count),
        settings=settings,
        standardize=bool(options.standardize),
        intercept=bool(options.intercept) and data.family.has_intercept,
        unpenalized=column_mask(options.unpenalized, count, schema, "unpenalized", options.drop),
        has_offset=options.offset is not None,
        has_exposure=options.exposure is not None,
        has_weights=options.weights is not None,
        per_exposure=data.per_exposure,
        n_dropped=data.n_dropped,
        n_lagged=data.n_lagged,
        kept=data.kept,
        index=X.index if read is loaded and hasattr(X, "iloc") else None,
        weight_unit=data.weight_unit,
        grid=grid,
    )
    return problem.taught(), {role: data.roles[role] for role in extras if role in data.roles}


def _transforms(schema: Schema | None, options: Options) -> Transforms:
    steps: tuple[Transform, ...] = (Expansion(schema),) if schema is not None and schema.learns else ()
    if options.missing == "impute":
        steps += (Imputation(),)
    return Transforms(steps) if steps else NO_TRANSFORMS


def _checked(options: Options) -> Options:
    """The options, with a list wherever one column or several may be given."""
    require_flag(options.standardize, "standardize")
    require_flag(options.intercept, "intercept")
    require_flag(options.smooth, "smooth")
    require_choice(options.missing, ("error", "drop", "impute"), "missing")
    if options.device not in (None, "cpu", "cuda"):
        raise InputError(f"`device` must be 'cpu' or 'cuda', not {options.device!r}.", option="device")
    if options.memory is not None:
        storage.as_budget(options.memory)
    for name in ("drop", "categorical", "unpenalized"):
        if type(chosen := getattr(options, name)) not in (list, tuple):
            options = replace(options, **{name: as_columns(chosen)})  # type: ignore[arg-type]
    return options


def _family(given: str | Family | None, y: Any) -> Family | None:
    """None if it is to follow from the values of y."""
    if given is None:
        return Cox() if isinstance(y, Survival) else None
    family = as_family(given)
    if isinstance(y, Survival) and not family.is_survival:
        raise InputError(
            f'A Survival response needs family="cox" or "fine_gray", not "{family.name}".', option="family"
        )
    return family


def _settings(options: Options) -> Settings:
    if not (isinstance(options.tol, (float, Real)) and 0 < float(options.tol) < 1):
        raise InputError(f"`tol` must lie between 0 and 1, not {options.tol!r}.", option="tol")
    require_choice(options.solver, SOLVERS, "solver")
    most = None if options.max_iter is None else whole_number(options.max_iter, "max_iter")
    return Settings(float(options.tol), most, options.solver)


def is_tiny(X: Any) -> bool:
    """Whether X needs no threads, the managing of which would take a tenth of the fit's time."""
    return type(X) is np.ndarray and X.size <= 2000


def _threads(X: Any, threads: Any) -> int:
    if threads is None:
        return 1 if is_tiny(X) else default_threads()
    return whole_number(threads, "threads")


def _opened(X: Any, roles: dict[str, Any], device: str | None) -> tuple[Any, dict[str, Any], "Grid | None"]:
    """Map a NumPy file or flatten a field, so that X is a matrix or a table, wherever it lives."""
    grid = None
    X = storage.mapped(X)
    if storage.is_field(X):
        from shrinkage.problem.fields import flatten

        X, grid = flatten(X, roles)
    roles = {role: value.data if storage.is_field(value) else value for role, value in roles.items()}
    return to_host(X) if device == "cpu" else X, roles, grid
