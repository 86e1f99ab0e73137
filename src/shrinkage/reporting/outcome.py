"""What was modelled, and how to read a coefficient, in words for someone who has not seen the data."""

from typing import Any

import numpy as np

from shrinkage.models.path import Path
from shrinkage.problem.description import Training
from shrinkage.reporting.style import counted, listed, number
from shrinkage.tuning.result import CrossValidation

# The scale of the coefficients under each link, where it is not the response's own.
_SCALES = {"logit": "log odds", "probit": "probit", "cloglog": "complementary log-log", "log": "log"}


def response_name(path: Path) -> str | None:
    """What is predicted, if it has a name."""
    if path.family.is_survival:
        return "cumulative incidence" if path.family.competing_risks else "survival"
    return listed(path.training.targets) or None


def n_events(cv: CrossValidation) -> int | None:
    """For survival, how many rows end in the event."""
    design = cv.path.require_problem("A page").design
    if not (cv.path.family.is_survival and design.holds_response):
        return None
    return int(np.count_nonzero(design.response.y[1] * design.response.weights))


def rows_phrase(cv: CrossValidation) -> str:
    """ "418 rows", or with start and stop times "172 intervals of follow-up of 103 subjects"."""
    rows, groups = cv.path.training.n_rows, cv.folding.n_groups
    if cv.path.family.is_survival and _has_starts(cv):
        subjects = f" of {counted(groups, 'subject')}" if 0 < groups < rows else ""
        return f"{counted(rows, 'interval')} of follow-up{subjects}"
    return counted(rows, "row") + (f" in {counted(groups, 'group')}" if groups else "")


def _has_starts(cv: CrossValidation) -> bool:
    design = cv.path.require_problem("A page").design
    return bool(((design.response if design.holds_response else design.head().response).y[2] > 0).any())


def size_phrase(cv: CrossValidation) -> str:
    """The rows, events and variables."""
    training, events = cv.path.training, n_events(cv)
    sizes = [rows_phrase(cv), *([] if events is None else [counted(events, "event")])]
    dropped = f" (after leaving out {words})" if (words := dropped_phrase(training)) else ""
    return listed([*sizes, counted(len(training.variables), "variable")]) + dropped


def dropped_phrase(training: Training) -> str:
    """The rows that were left out, and why; empty if there are none."""
    reasons = {
        "with missing values": training.n_dropped - training.n_lagged,
        "without the history for their lags": training.n_lagged,
    }
    return listed([f"{counted(count, 'row')} {reason}" for reason, count in reasons.items() if count])


def event_phrase(cv: CrossValidation) -> str:
    """ "status = 2"."""
    value = cv.path.family.outcome(None, None).event_value
    return f"{cv.path.training.roles.get('event', 'event')} = {1 if value is None else value}"


def outcome_paragraph(cv: CrossValidation) -> str:
    """The outcome, its class or event, and the scale and direction of the coefficients."""
    family, training = cv.path.family, cv.path.training
    name = listed(training.targets) or "y"
    if family.is_survival:
        time = f" ({training.roles['time']})" if training.roles.get("time", "time") != "time" else ""
        hazard = "subdistribution hazard" if family.competing_risks else "hazard"
        return (
            f"The outcome is the time{time} until the event {event_phrase(cv)}"
            f"{', which competing events can prevent' if family.competing_risks else ''}. Coefficients are on the "
            f"scale of the log {hazard}: a positive one goes with a higher risk of the event."
        )
    if family.has_classes:
        return _of_classes(family, name)
    subject = "its mean" if len(training.targets) < 2 else "their means"
    if family.levels:
        levels = listed([f"{level:g}" for level in family.levels])
        subject = f"its {levels} quantile{'s' if family.n_outputs > 1 else ''}"
    if training.has_exposure:
        subject += f" per unit of {training.roles.get('exposure', 'exposure')}"
    plain = family.link_name in ("identity", "sorted")
    scale = "in the units of the outcome" if plain else f"on {_scale(family)}"
    several = " Each has coefficients of its own, and is named in brackets." if family.n_outputs > 1 else ""
    return (
        f"The outcome is {name}, and the model predicts {subject}.{several} Coefficients are {scale}: a positive "
        "one goes with a higher outcome."
    )


def _of_classes(family: Any, name: str) -> str:
    classes = [f"“{label}”" for label in family.classes]
    if family.kind == "binary":
        return (
            f"The outcome is {name}, and the model predicts the probability of class {classes[1]} as against "
            f"{classes[0]}. Coefficients are on {_scale(family)}: a positive one makes {classes[1]} likelier."
        )
    count = number(len(classes))
    if family.has_thresholds:
        return (
            f"The outcome is {name}, in {count} ordered classes from {classes[0]} up to {classes[-1]}. Coefficients "
            "are on the log odds scale: a positive one makes the higher classes likelier."
        )
    return (
        f"The outcome is {name}, in {count} classes: {listed(classes, 12)}. A variable has a coefficient for each "
        "class, which is named in brackets. They are on the log odds scale: a class becomes likelier than another "
        "by the difference between their coefficients."
    )


def _scale(family: Any) -> str:
    return (
        f"the {_SCALES[family.link_name]} scale" if family.link_name in _SCALES else "the scale of the link"
    )
