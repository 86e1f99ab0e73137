"""Turn a table into a numeric matrix and the schema that says how."""

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from shrinkage._support.arguments import require_choice
from shrinkage.errors import Advice, InputError
from shrinkage.tables import columns
from shrinkage.tables.columns import Categories
from shrinkage.tables.expansion import expand
from shrinkage.tables.frame import Frame
from shrinkage.tables.names import as_names, folded, listing, lookalike, quoted, unknown
from shrinkage.tables.roles import assign, listed_pairs
from shrinkage.tables.schema import Schema

MAX_INTERACTING = 1000


@dataclass(frozen=True)
class Encoded:
    """An encoded table.

    Attributes
    ----------
    matrix
        The predictors: float64, dense or, with many levels, SciPy CSC. It may share the table's memory.
    schema
        Encodes new rows in the same way.
    roles
        The values of each role's column.
    kept
        Which of the table's rows are in `matrix`, or None if all are.
    classes
        What `declared_classes` says of the target's column.
    """

    matrix: Any
    schema: Schema
    roles: dict[str, np.ndarray]
    kept: np.ndarray | None
    classes: tuple[Any, ...] | None


def encode(
    table: Any,
    *,
    roles: Mapping[str, str],
    drop: str | Iterable[str] = (),
    categorical: str | Iterable[str] = (),
    unpenalized: str | Iterable[str] = (),
    interactions: bool | Iterable[str | tuple[str, str]] = False,
    missing: str = "error",
    identified: bool = False,
    intercept: bool = True,
    as_given: bool = False,
    incomplete: np.ndarray | None = None,
) -> Encoded:
    """Encode the predictors of `table`, which `assign` tells from its other columns.

    A categorical column gives one indicator per level, so that a penalty treats all levels alike. The
    first level is left out where that changes no prediction: with two levels, and without a penalty.

    Parameters
    ----------
    table
        A pandas, polars or pyarrow table.
    roles
        The column that has each role: "target" (or "target0", "target1", ...), "weights", "offset",
        "exposure", "groups", "folds", "time", "event", "start", "strata".
    drop, categorical, unpenalized
        Columns to leave out, to read as categories whatever they hold, and to be fitted without a penalty.
    interactions
        True for all pairwise products, or the pairs, each as ``("a", "b")`` or ``"a:b"``.
    missing : {"error", "drop", "impute"}
        "impute" leaves NaN in every feature that a missing cell touches, to be filled from training rows.
    identified
        Leave out the first level everywhere, as least squares and inference need.
    intercept
        Whether the model has an intercept (or a baseline hazard) to stand for a level that is left out.
    as_given
        For an estimator, which leaves nothing out: neither a column that labels the rows, nor, as an error
        would otherwise suggest, incomplete rows.
    incomplete
        Further rows to drop, which lack a response or another role that is not in the table.
    """
    require_choice(missing, ("error", "drop", "impute"), "missing")
    frame = Frame(table)
    if frame.n_rows == 0:
        raise InputError("The table has no rows of data.")
    variables, role_names, declared = assign(
        frame, roles, drop, categorical, unpenalized, interactions, as_given
    )

    role_values, role_gaps = {}, {}
    for role, name in role_names.items():
        role_values[role], role_gaps[name] = columns.read_role(frame, name, role, name in declared)
        columns.check_finite(role_values[role], name)
    plain = frame.number_names - declared
    bulk = [name for name in variables if name in plain]
    block = frame.block(bulk)
    gaps = columns.incomplete_columns(block, bulk)
    others = {
        name: columns.read_predictor(frame, name, name in declared) for name in variables if name not in plain
    }
    for name, column in others.items():
        if isinstance(column, Categories):
            gaps[name] = column.codes < 0
        else:
            gaps.update(columns.incomplete_columns(column[:, None], [name]))

    kept = _rows_to_keep(role_gaps, gaps, missing, incomplete)
    rows = slice(None) if kept is None else kept
    block = block[rows]
    levels, parsed = {}, {}
    for name, column in others.items():
        if isinstance(column, Categories):
            column = Categories(column.labels, column.codes[rows]).observed()
            if column.labels in (["false"], ["true"]):  # a boolean has both values, whichever these rows have
                column = column.among(["false", "true"])
            levels[name], parsed[name] = tuple(column.labels), column.codes
        else:
            parsed[name] = column[rows]

    pairs = _pairs(interactions, variables)
    contrasts = _contrasts(variables, pairs, levels, as_names(unpenalized), identified, intercept)
    schema = Schema(variables, levels, pairs, contrasts, role_names)
    if parsed or pairs:
        block = expand(schema, dict(zip(bulk, block.T, strict=True)) | parsed, len(block))
    target = role_names.get("target")
    classes = None if target is None else columns.declared_classes(frame, target, target in declared)
    return Encoded(block, schema, {role: values[rows] for role, values in role_values.items()}, kept, classes)


def _rows_to_keep(
    role_gaps: dict[str, np.ndarray],
    gaps: dict[str, np.ndarray],
    missing: str,
    incomplete: np.ndarray | None,
) -> np.ndarray | None:
    every = role_gaps | gaps
    if empty := [quoted(name) for name, absent in every.items() if absent.all()]:
        raise InputError(
            f"These columns have no values at all: {listing(empty)}. Fill them, or ",
            Advice("drop", "name them in `drop`", "take them out of X"),
            ".",
        )
    if missing == "impute":
        dropping = Advice("missing='drop'", ", or set `missing='drop'`")
        columns.refuse_missing(
            role_gaps, "Only predictors can be imputed. Fill or remove those rows", dropping, "."
        )
        return None
    masks = [absent for absent in (*every.values(), incomplete) if absent is not None and absent.any()]
    if not masks:
        return None
    kept = ~np.any(masks, axis=0)
    if missing == "error":
        dropping = Advice("missing='drop'", "Set `missing='drop'`", "Remove those rows first")
        remedy = f" to keep the {kept.sum():,} complete rows of {len(kept):,}"
        imputable = not any(absent.any() for absent in role_gaps.values())
        columns.refuse_missing(
            every,
            dropping,
            remedy + (", or `missing='impute'` to fill them with training means." if imputable else "."),
        )
    if not kept.any():
        columns.refuse_missing(
            every, "No row is complete. Name the emptiest columns in `drop`, or set `missing='impute'`."
        )
        raise InputError("No row is complete: each lacks its response, or another role.")
    return kept


def _pairs(
    interactions: bool | Iterable[str | tuple[str, str]], variables: tuple[str, ...]
) -> tuple[tuple[str, str], ...]:
    if not isinstance(interactions, Iterable):
        if interactions and len(variables) > MAX_INTERACTING:
            raise InputError(
                f"All pairs of {len(variables):,} columns are too many; the limit is {MAX_INTERACTING:,} "
                "columns. List the pairs that you want in `interactions`."
            )
        return tuple(itertools.combinations(variables, 2)) if interactions else ()
    known = set(variables)
    pairs: dict[frozenset[str], tuple[str, str]] = {}
    for pair in listed_pairs(interactions):
        names = []
        for name in pair:
            if (found := name if name in known else lookalike(name, variables)) is None:
                raise unknown(name, variables, "predictor")
            names.append(found)
        if len(names) != 2 or names[0] == names[1]:
            raise InputError(
                f"An interaction names two different columns, as in 'a:b'; {':'.join(pair)!r} does not."
            )
        pairs.setdefault(frozenset(names), (names[0], names[1]))
    return tuple(pairs.values())


def _contrasts(
    variables: tuple[str, ...],
    pairs: tuple[tuple[str, str], ...],
    levels: Mapping[str, tuple[str, ...]],
    unpenalized: list[str],
    identified: bool,
    intercept: bool,
) -> frozenset[int]:
    """The sources that leave out a first level."""
    if not levels:
        return frozenset()
    free = {folded(name) for name in unpenalized}
    mains = [i for i, name in enumerate(variables) if name in levels]
    chosen = [i for i in mains if identified or folded(variables[i]) in free]
    if chosen and not intercept:
        chosen, mains = chosen[1:], [i for i in mains if i != chosen[0]]  # its levels span the intercept
        intercept = True
    if intercept:
        chosen += [i for i in mains if len(levels[variables[i]]) == 2]
    chosen += [
        len(variables) + i
        for i, pair in enumerate(pairs)
        if (pair[0] in levels or pair[1] in levels) and (identified or folded(":".join(pair)) in free)
    ]
    return frozenset(chosen)
