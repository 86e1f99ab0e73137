"""From the options of a command to the arguments of the library."""

import dataclasses
import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from shrinkage.cli.console import note
from shrinkage.cli.options import (
    Folding,
    Likelihood,
    Reading,
    Roles,
    Shrinking,
    Texts,
    given,
    numbers,
    split,
)
from shrinkage.cli.source import Source
from shrinkage.errors import InputError
from shrinkage.families import FAMILIES, Family
from shrinkage.families.cox import Survival
from shrinkage.penalties import PENALTIES
from shrinkage.problem.naming import DEFAULTS, ByName, Together
from shrinkage.problem.neighbours import Pairs
from shrinkage.problem.response import declared_classes, family_for
from shrinkage.tables.files import read_table
from shrinkage.tables.names import quoted, unknown
from shrinkage.tables.text import as_label, position_of

_OPTIONS = {
    ("family", "level"): "--quantile",
    ("penalty", "power"): "--adaptive-power",
    ("penalty", "groups"): "--together",
}


@dataclass(frozen=True)
class Job:
    """The data, the response, and the options that `fit` and its relatives share."""

    source: Source
    y: Any
    options: dict[str, Any]

    @property
    def X(self) -> Any:
        """A table, or the path of a file that is read in chunks."""
        return self.source.data


def formula_roles(columns: Roles) -> tuple[Roles, list[str]]:
    """The roles with the left side of --formula among them, and the columns that it reads as categories."""
    from shrinkage.problem.formula import FormulaText

    formula = FormulaText(columns.formula)
    if (y := formula.response()) is None:
        return columns, formula.categorical
    roles: dict[str, Any] = {"target": [y] if isinstance(y, str) else y}
    if isinstance(y, Survival):
        roles = {role: as_label(value) for role, value in vars(y).items() if value is not None}
    for role in ("target", "time", *roles):
        if getattr(columns, role) not in (None, [], roles.get(role)):
            raise InputError(f"--formula names the response, and so does `{role}`. Leave one out.")
    return dataclasses.replace(columns, **roles), formula.categorical


def prepare(source: Source, columns: Roles, likelihood: Likelihood, reading: Reading) -> Job:
    """Settle the response and the family."""
    categorical = source.find(columns.categorical)
    targets = source.find([*(columns.target or ()), *filter(None, [columns.time])])
    name, reason = likelihood.family, None
    if name is None:
        name, reason = _default_family(source, targets, columns, likelihood, categorical)
    positive = _labels(source, targets, [likelihood.positive] if likelihood.positive else [], categorical)
    family = _family(
        name, likelihood, positive, _labels(source, targets, split(likelihood.classes), categorical)
    )
    if reason:
        note(f"Using the {name} family, since {reason}; --family chooses another.")
    options = given(
        family=family,
        drop=source.find(columns.drop) or None,
        categorical=categorical or None,
        unpenalized=source.find(columns.unpenalized, strict=False) or None,
        interactions=columns.interactions or split(columns.interact) or None,
        smooth=columns.smooth or None,
        formula=columns.formula,
        missing=columns.missing,
        weights=columns.weights,
        offset=columns.offset,
        exposure=columns.exposure,
        standardize=False if likelihood.no_standardize else None,
        intercept=False if likelihood.no_intercept else None,
        tol=likelihood.tol,
        max_iter=likelihood.max_iter,
        solver=likelihood.solver,
        threads=likelihood.threads,
        memory=reading.memory if source.is_stored else None,
    )
    return Job(source, _response(source, targets, columns, family), options)


def _default_family(
    source: Source, targets: list[Any], columns: Roles, likelihood: Likelihood, categorical: list[Any]
) -> tuple[str, str]:
    if not targets:
        raise InputError("--target names no column.")
    implied = (
        (columns.censored_value is not None, "fine_gray", "--censored-value is given"),
        (columns.event or columns.time, "cox", "the response is a survival time"),
        (likelihood.theta is not None, "negative_binomial", "--theta is given"),
        (likelihood.power is not None, "tweedie", "--power is given"),
        (likelihood.positive is not None, "binomial", "--positive is given"),
        (likelihood.link, "binomial", "--link is given"),
        (likelihood.delta is not None, "huber", "--delta is given"),
        (likelihood.quantile, "quantile", "--quantile is given"),
        (likelihood.classes, "ordinal", "--classes is given"),
        (columns.exposure, "poisson", "--exposure is given"),
        (len(targets) > 1, "gaussian", "there are several targets"),
    )
    for condition, family, reason in implied:
        if condition:
            return family, reason
    values, target = source.values(targets[0], "target", targets[0] in categorical), quoted(targets[0])
    # A file cannot mark 0 and 1 as classes, as a frame can.
    if values.ndim == 1 and len(np.unique(values[:1000])) <= 2 and len(np.unique(values)) <= 2:
        return "binomial", f"{target} has no more than two values"
    declared = () if targets[0] in categorical else declared_classes(source.column(targets[0]))
    if not family_for(None, values, declared).has_classes:
        return "gaussian", f"{target} holds numbers"
    return "multinomial", f"{target} holds classes"


def _labels(source: Source, targets: list[Any], typed: list[str], categorical: list[Any]) -> list[Any]:
    if not (typed and targets):
        return []
    values = np.unique(source.values(targets[0], "target", targets[0] in categorical))
    return [_as_stored(label, values) for label in typed]


def _as_stored(typed: str, values: np.ndarray) -> Any:
    """A label that was typed as text, as the column holds it: perhaps as a number or a boolean."""
    distinct = np.unique(values).tolist()
    position = position_of(typed, distinct)
    return typed if position is None else distinct[position]


def _build(kind: str, registry: dict[str, Any], name: str, settings: dict[str, Any]) -> Any:
    """A family or penalty from its name and those of its settings that were given as options."""
    chosen = registry.get(name.lower().replace("-", "_"))
    if chosen is None:
        raise unknown(name, registry, kind)
    for setting in settings.keys() - {field.name for field in dataclasses.fields(chosen)}:
        option = _OPTIONS.get((kind, setting), f"`{setting}`")
        raise InputError(
            f"The {chosen.name} {kind} takes no {option}. Leave that out, or choose another `{kind}`."
        )
    return chosen(**settings)


def _family(name: str, likelihood: Likelihood, positive: list[Any], classes: list[Any]) -> Any:
    settings = given(
        theta=likelihood.theta,
        power=likelihood.power,
        ties=likelihood.ties,
        positive=positive[0] if positive else None,
        link=likelihood.link,
        delta=likelihood.delta,
        level=numbers(likelihood.quantile, "--quantile") or None,
        bandwidth=likelihood.bandwidth,
        classes=tuple(classes) or None,
        grouped=likelihood.grouped or None,
    )
    return _build("family", FAMILIES, name, settings)


def _response(source: Source, targets: list[Any], columns: Roles, family: Family) -> Any:
    if not family.is_survival:
        for role in ("time", "event", "event_value", "censored_value", "start", "strata"):
            if getattr(columns, role) is not None:
                raise InputError(f"`{role}` belongs to a survival family, not to {family.name}.")
        return targets[0] if len(targets) == 1 else targets
    if len(targets) != 1 or columns.event is None:
        raise InputError(
            f"The {family.name} family needs one column of times (--time) and one of events (--event)."
        )
    values = (
        None if typed is None else _as_stored(typed, source.values(columns.event, "event"))
        for typed in (columns.event_value, columns.censored_value)
    )
    return Survival(targets[0], columns.event, columns.start, columns.strata, *values)


def penalty_of(shrinking: Shrinking, searched: bool = False) -> dict[str, Any]:
    """The penalty as options of `fit`, or with `searched` of `cross_validate`."""
    ratios = numbers(shrinking.l1_ratio, "--l1-ratio")
    if len(ratios) > 1 and not searched:
        raise InputError(
            "Only the cross-validation of `shrinkage fit` chooses among several --l1-ratio. Give one."
        )
    grouped = shrinking.together or shrinking.within is not None
    implied = (("group_lasso", grouped), ("graph_net", shrinking.edges), ("elastic_net", ratios))
    name = shrinking.penalty or next((name for name, condition in implied if condition), "lasso")
    settings = given(
        l1_ratio=ratios[0] if ratios else None,
        gamma=shrinking.gamma,
        within=shrinking.within,
        power=shrinking.adaptive_power,
        first_lambda=shrinking.first_lambda,
        groups=Together([split([names]) for names in shrinking.together]) if shrinking.together else None,
        edges=None if shrinking.edges is None else _edges(shrinking.edges),
        factors=_by_name(shrinking.factor, "factors", "--factor"),
        lower=_by_name(shrinking.lower, "lower", "--lower"),
        upper=_by_name(shrinking.upper, "upper", "--upper"),
    )
    penalty = _build("penalty", PENALTIES, name, settings)
    return given(penalty=penalty, l1_ratio=ratios if len(ratios) > 1 else None)


def _edges(name: str) -> Pairs:
    table = read_table(name, header=True)
    if table.num_columns != 2 or any(column.null_count for column in table.columns):
        raise InputError(f"--edges needs a table of two columns, with no empty cell; '{name}' is not one.")
    cells = (
        [title, *map(as_label, own.to_pylist())] for title, own in zip(table.column_names, table, strict=True)
    )
    return Pairs(list(zip(*cells, strict=True)))


def _by_name(items: Texts, setting: str, option: str) -> ByName | float | None:
    """From items such as "0", for all columns, and "age=0.5"."""
    parts = (item.rpartition("=") for item in split(items))
    pairs = [(name, numbers([amount or "="], option)[0]) for name, _, amount in parts]
    default = next((amount for name, amount in pairs if not name), DEFAULTS[setting])
    if named := [(name, amount) for name, amount in pairs if name]:
        return ByName(named, default)
    return default if pairs else None


def fold_options(folding: Folding) -> dict[str, Any]:
    """How rows are held out, as options of `cross_validate`."""
    options = given(**dataclasses.asdict(folding))
    if re.fullmatch(r"-?[0-9]{1,18}", options.get("folds", "")):
        options["folds"] = int(options["folds"])
    elif re.fullmatch(r"0?\.[0-9]+", options.get("folds", "")):
        options["folds"] = float(options["folds"])
    return options
