"""The family and the response that the options of a command ask for, or that its data suggests."""

from typing import Any

import numpy as np

from shrinkage.cli.console import note
from shrinkage.cli.options import Likelihood, Roles, built, given, numbers, split
from shrinkage.cli.source import Source
from shrinkage.errors import InputError
from shrinkage.families import FAMILIES, Family
from shrinkage.families.cox import Survival
from shrinkage.problem.response import declared_classes, family_for
from shrinkage.tables.names import quoted
from shrinkage.tables.text import position_of


def family_and_response(source: Source, columns: Roles, likelihood: Likelihood) -> tuple[Family, Any]:
    """As `fit` takes them. A family that the user did not name is announced."""
    targets = source.find([*(columns.target or ()), *filter(None, [columns.time])])
    if not targets:
        raise InputError("--target names no column.")
    coded, name, reason = targets[0] in source.find(columns.categorical), likelihood.family, None
    if name is None:
        name, reason = _default_family(source, targets, columns, likelihood, coded)
    classes = split(likelihood.classes)
    values = source.values(targets[0], "target", coded) if classes or likelihood.positive else np.empty(0)
    settings = given(
        theta=likelihood.theta,
        power=likelihood.power,
        ties=likelihood.ties,
        positive=_as_stored([likelihood.positive], values)[0] if likelihood.positive else None,
        link=likelihood.link,
        delta=likelihood.delta,
        level=numbers(likelihood.quantile, "--quantile") or None,
        bandwidth=likelihood.bandwidth,
        classes=tuple(_as_stored(classes, values)) or None,
        grouped=likelihood.grouped or None,
    )
    family = built("family", FAMILIES, name, settings)
    if reason:
        note(f"Using the {name} family, since {reason}; --family chooses another.")
    return family, _response(source, targets, columns, family)


def _default_family(
    source: Source, targets: list[Any], columns: Roles, likelihood: Likelihood, coded: bool
) -> tuple[str, str]:
    """Its name, and the reason. The target is `coded` if the user called it categorical."""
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
    values, target = source.values(targets[0], "target", coded), quoted(targets[0])
    # A file cannot mark 0 and 1 as classes, as a frame can.
    if values.ndim == 1 and len(np.unique(values[:1000])) <= 2 and len(np.unique(values)) <= 2:
        return "binomial", f"{target} has no more than two values"
    declared = () if coded else declared_classes(source.column(targets[0]))
    if not family_for(None, values, declared).has_classes:
        return "gaussian", f"{target} holds numbers"
    return "multinomial", f"{target} holds classes"


def _as_stored(typed: list[str], values: np.ndarray) -> list[Any]:
    """Labels that were typed as text, as the column holds them: perhaps as numbers or booleans."""
    distinct = np.unique(values).tolist()
    return [label if (place := position_of(label, distinct)) is None else distinct[place] for label in typed]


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
        None if typed is None else _as_stored([typed], source.values(columns.event, "event"))[0]
        for typed in (columns.event_value, columns.censored_value)
    )
    return Survival(targets[0], columns.event, columns.start, columns.strata, *values)
