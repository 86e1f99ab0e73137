"""From the options of a command to the arguments of the library."""

import csv
import dataclasses
import fnmatch
import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import pyarrow as pa

from shrinkage.cli.options import Columns, Folding, Likelihood, Reading, Shrinking
from shrinkage.errors import InputError
from shrinkage.tables.columns import read_role
from shrinkage.tables.files import read_table
from shrinkage.tables.frame import Frame
from shrinkage.tables.names import quoted, unknown
from shrinkage.tables.text import as_label, label_key


@dataclass(frozen=True)
class Job:
    """The data, the response, and the options that `fit` and its relatives share."""

    X: Any
    y: Any
    options: dict[str, Any]
    remarks: list[str]


def split(values: Iterable[str] | None) -> list[str]:
    """The items of an option that is repeated or separated by commas. Quotes protect a comma."""
    rows = csv.reader(
        (value.replace("\n", " ").replace("\r", " ") for value in values or ()), skipinitialspace=True
    )
    return [item for row in rows for item in row if item]


def numbers(values: Iterable[str] | None, option: str) -> list[float]:
    """The items of an option as numbers."""
    try:
        return [float(item) for item in split(values)]
    except ValueError:
        raise InputError(f"{option} takes numbers such as 0.1,0.5, not {','.join(values or ())!r}.") from None


def given(**options: Any) -> dict[str, Any]:
    """The options that the user set; the library's defaults stand for the rest."""
    return {name: value for name, value in options.items() if value is not None}


def read(source: str, reading: Reading, as_text: Iterable[str], meanwhile: str) -> pa.Table:
    """Read a table. While Arrow parses a large file, Python is free to import the module `meanwhile`."""
    with ThreadPoolExecutor(1) as pool:
        if os.path.isfile(source) and os.path.getsize(source) > 10_000_000:
            pool.submit(import_module, meanwhile)
        return read_table(
            source,
            separator="\t" if reading.separator in ("\\t", "tab") else reading.separator,
            decimal=reading.decimal,
            encoding=reading.encoding,
            sheet=reading.sheet,
            na_values=None if reading.na is None else split(reading.na),
            categorical=as_text,
        )


def find_columns(frame: Frame, values: Iterable[str] | None) -> list[str]:
    """The columns that an option names, as a list or by patterns such as pr_*."""
    found = []
    for value in values or ():
        for name in [value] if frame.find(value) else split([value]):
            matches = [] if frame.find(name) or "*" not in name else fnmatch.filter(frame.names, name)
            found += matches or [frame.require(name)]
    return list(dict.fromkeys(found))


def prepare(source: str, columns: Columns, likelihood: Likelihood, reading: Reading) -> Job:
    """Read the data and settle the response and the family."""
    if not (columns.target or columns.time):
        raise InputError("Name the column to predict with --target, or for survival with --time and --event.")
    table = read(source, reading, split(columns.categorical), "shrinkage.api")
    frame = Frame(table)
    categorical = find_columns(frame, columns.categorical)
    targets = find_columns(frame, [*(columns.target or ()), *filter(None, [columns.time])])
    remarks = []
    name = likelihood.family
    if name is None:
        name, reason = _default_family(frame, targets, columns, likelihood, categorical)
        remarks.append(f"Using the {name} family, since {reason}; --family chooses another.")
    family = _family(name, likelihood)
    options = given(
        family=family,
        drop=find_columns(frame, columns.drop),
        categorical=categorical,
        unpenalized=find_columns(frame, columns.unpenalized),
        interactions=columns.interactions or split(columns.interact),
        missing=columns.missing,
        weights=columns.weights,
        offset=columns.offset,
        exposure=columns.exposure,
        standardize=not likelihood.no_standardize,
        intercept=not likelihood.no_intercept,
        tol=likelihood.tol,
        max_iter=likelihood.max_iter,
        solver=likelihood.solver,
        threads=likelihood.threads,
    )
    return Job(table, _response(frame, targets, columns, family.name), options, remarks)


def _default_family(
    frame: Frame, targets: list[str], columns: Columns, likelihood: Likelihood, categorical: list[str]
) -> tuple[str, str]:
    import numpy as np

    implied = (
        (columns.event or columns.time, "cox", "the response is a survival time"),
        (likelihood.theta is not None, "negative_binomial", "--theta is given"),
        (likelihood.power is not None, "tweedie", "--power is given"),
        (columns.exposure, "poisson", "--exposure is given"),
        (len(targets) > 1, "gaussian", "there are several targets"),
    )
    for condition, family, reason in implied:
        if condition:
            return family, reason
    values, absent = read_role(frame, targets[0], "target", targets[0] in categorical)
    count, target = len(np.unique(values[~absent])), quoted(targets[0])
    if count == 2:
        return "binomial", f"{target} has two values"
    if values.dtype.kind in "fiu":
        return "gaussian", f"{target} holds numbers"
    return "multinomial", f"{target} holds {count:,} classes"


def _build(kind: str, registry: dict[str, Any], name: str, settings: dict[str, Any]) -> Any:
    """A family or penalty from its name and those of its settings that were given as options."""
    chosen = registry.get(name.lower().replace("-", "_"))
    if chosen is None:
        raise unknown(name, registry, kind)
    for setting in settings.keys() - {field.name for field in dataclasses.fields(chosen)}:
        raise InputError(f"The {chosen.name} {kind} takes no `{setting}`. Leave it out, or set `{kind}`.")
    return chosen(**settings)


def _family(name: str, likelihood: Likelihood) -> Any:
    from shrinkage.families import FAMILIES

    settings = given(
        theta=likelihood.theta,
        power=likelihood.power,
        ties=likelihood.ties,
        grouped=likelihood.grouped or None,
    )
    return _build("family", FAMILIES, name, settings)


def _response(frame: Frame, targets: list[str], columns: Columns, family: str) -> Any:
    if family != "cox":
        for role in ("time", "event", "event_value", "start", "strata"):
            if getattr(columns, role) is not None:
                raise InputError(f"`{role}` belongs to the cox family, not to {family}.")
        return targets[0] if len(targets) == 1 else targets
    from shrinkage.families.cox import Survival

    if len(targets) > 1 or columns.event is None:
        raise InputError("The cox family needs one column of times (--time) and one of events (--event).")
    value: Any = columns.event_value
    if value is not None:  # typed as text, while the column may hold numbers or booleans
        cells, absent = read_role(frame, frame.require(columns.event), "event")
        distinct = dict.fromkeys(cells[~absent].tolist())
        alike = (cell for cell in distinct if label_key(as_label(cell)) == label_key(value))
        value = value if value in distinct else next(alike, value)
    return Survival(targets[0], columns.event, columns.start, columns.strata, value)


def penalty_options(shrinking: Shrinking) -> dict[str, Any]:
    """The penalty, as options of `fit`."""
    from shrinkage.penalties import PENALTIES

    ratios = numbers(shrinking.l1_ratio, "--l1-ratio")
    settings = given(l1_ratio=ratios[0] if ratios else None, lower=shrinking.lower, upper=shrinking.upper)
    name = shrinking.penalty or ("elastic_net" if ratios else "lasso")
    return {"penalty": _build("penalty", PENALTIES, name, settings)}


def fold_options(folding: Folding) -> dict[str, Any]:
    """How rows are held out, as options of `cross_validate`."""
    folds = int(folding.folds) if folding.folds is not None and folding.folds.isdecimal() else folding.folds
    return given(folds=folds, metric=folding.metric, seed=folding.seed)
