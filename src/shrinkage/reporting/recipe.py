"""The Python call and the command that fit a page's model again. Neither holds a value of any row."""

import csv
import io
import os
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, is_dataclass, replace
from inspect import signature
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from shrinkage import families, penalties
from shrinkage.models.results import positive_class
from shrinkage.problem.naming import DEFAULTS, ByName, Together
from shrinkage.problem.storage import is_table
from shrinkage.reporting.style import listed
from shrinkage.tables.conventions import Conventions, Origin
from shrinkage.tables.text import is_number
from shrinkage.tuning.api import cross_validate
from shrinkage.tuning.curve import RULES
from shrinkage.tuning.result import CrossValidation

# The arguments, and the fields of a `Survival`, that may hold one value for each row.
_OF_ROWS = {"y", "weights", "offset", "exposure", "folds", "groups", "time", "event", "start", "strata"}
_MOST_NUMBERS = 200
_GRID = ("lambdas", "n_lambdas", "stop_early", "max_nonzero", "lambda_min_ratio", "l1_ratio", "relax")
# What the command line spells otherwise than `--the-name`, and what it lacks.
_FLAGS = {
    "y": "target",
    "factors": "factor",
    "na_values": "na",
    "level": "quantile",
    "groups_of_columns": "together",
}
_PYTHON_ONLY = {"device", "maximize", "edges"}
_NAMES = {kind: name for name, kind in (*families.FAMILIES.items(), *penalties.PENALTIES.items())}
# Where the page writes the slider's lambda.
_LAMBDA = "\0"


class Recipe(NamedTuple):
    """Each text is one part, or two with the slider's lambda between them. `remarks` has one for each."""

    python: list[str]
    command: list[str]
    remarks: tuple[str, str]


def recipe_of_rule(cv: CrossValidation, origin: Origin | None, rule: str | None) -> Recipe:
    """The cross-validation as it was called, and the model that `rule` takes from it."""
    return _recipe(cv, _given(cv), origin, rule or cv.default_rule)


def recipe_of_lambda(cv: CrossValidation, origin: Origin | None, **changes: Any) -> Recipe:
    """The model at one lambda. It is cross-validated too, since folds and groups also decide what is fitted."""
    arguments = {name: value for name, value in _given(cv).items() if name not in _GRID}
    return _recipe(cv, arguments | changes, origin, None)


@dataclass(frozen=True)
class _Yours:
    """Stands for what the reader must supply, such as a vector with a value for each row."""

    name: str


def _given(cv: CrossValidation) -> dict[str, Any]:
    """The arguments that are not at their defaults, without their rows."""

    def without_rows(name: str, value: Any) -> Any:
        if name not in _OF_ROWS or isinstance(value, str | Real):
            return value
        if isinstance(value, families.cox.Survival):
            return replace(value, **{role: without_rows(role, own) for role, own in _settings(value).items()})
        targets = cv.path.training.targets
        return targets if name == "y" and len(targets) > 1 else _Yours(name)

    parameters = signature(cross_validate).parameters
    return {
        name: without_rows(name, value)
        for name, value in cv.arguments.items()
        if name in parameters and _differs(value, parameters[name].default)
    }


def _differs(value: Any, default: Any) -> bool:
    return not (type(value) is type(default) and value == default)


def _settings(instance: Any) -> dict[str, Any]:
    """The fields of a dataclass that are not at their defaults."""
    values = ((own, getattr(instance, own.name)) for own in fields(instance) if own.init)
    return {own.name: value for own, value in values if _differs(value, own.default)}


def _recipe(
    cv: CrossValidation, arguments: dict[str, Any], origin: Origin | None, rule: str | None
) -> Recipe:
    X = arguments.pop("X")
    if origin is None and isinstance(X, str | os.PathLike):
        origin = Origin(os.fspath(X), Conventions())
    python, command = _Python(), _Command(cv)
    call = python.call(X, arguments, origin, rule).split(_LAMBDA)
    yours = f"Give your own {listed(python.names)}." if python.names else ""
    try:
        line = shlex.join(["shrinkage", "fit", *command.words(X, arguments, origin)])
    except _NoOption as lacking:
        return Recipe(call, [], (yours, f"The command line cannot take this model's “{lacking}”."))
    files = f"First save your data as {listed(command.files)}." if command.files else ""
    if rule is None:
        return Recipe(call, [f"{line} --rule min --lambdas ", ""], (yours, files))
    return Recipe(call, [f"{line} --rule {rule}" if rule in RULES else line], (yours, files))


def _plain(value: Any) -> Any:
    """`value` with built-in numbers, lists and dicts in place of NumPy's and pandas's."""
    if callable(getattr(value, "items", None)):
        return {_plain(key): _plain(own) for key, own in value.items()}
    if isinstance(value, np.generic):
        return value.item()
    return list(map(_plain, value)) if isinstance(value, list | tuple) or np.ndim(value) else value


class _Python:
    """Writes values as source text, and collects the imports and the reader's variables that it needs."""

    def __init__(self) -> None:
        self.imports, self.names = {"import shrinkage as sh": None}, list[str]()

    def call(self, X: Any, arguments: dict[str, Any], origin: Origin | None, rule: str | None) -> str:
        parts = [self._data(X, arguments, origin), self._text("y", arguments["y"])]
        parts += self._keywords({name: value for name, value in arguments.items() if name != "y"})
        lines = [*self.imports, "", "cv = sh.cross_validate(", *(f"    {part}," for part in parts)]
        if rule is None:
            lines.append(f"    lambdas=[{_LAMBDA}],")
        return "\n".join([*lines, ")", f"model = cv.model({rule or 'min'!r})"])

    def _data(self, X: Any, arguments: dict[str, Any], origin: Origin | None) -> str:
        readable = is_table(X) or isinstance(X, str | os.PathLike)
        if origin is None or origin.join or origin.name == "-" or not readable:
            return self._text("X", _Yours("table" if readable else "X"))
        reading = _settings(origin.conventions)
        if reading.keys() <= {"categorical"}:  # which is among the arguments too
            return repr(origin.name)
        self.imports["from shrinkage.tables.files import read_table"] = None
        return f"read_table({origin.name!r}, {', '.join(self._keywords(reading))})"

    def _keywords(self, settings: Mapping[str, Any]) -> list[str]:
        return [f"{name}={self._text(name, _plain(value))}" for name, value in settings.items()]

    def _text(self, name: str, value: Any) -> str:
        if isinstance(value, float) and not np.isfinite(value):
            return f"float('{value}')"
        if value is None or isinstance(value, str | Real):
            return repr(str(value) if isinstance(value, str) else value)
        if isinstance(value, dict):
            return "{" + ", ".join(f"{key!r}: {self._text(name, own)}" for key, own in value.items()) + "}"
        if isinstance(value, list) and (len(value) <= _MOST_NUMBERS or isinstance(value[0], str)):
            return f"[{', '.join(self._text(name, item) for item in value)}]"
        if type(value) in _NAMES and not _settings(value):
            return repr(_NAMES[type(value)])
        if is_dataclass(value) and not isinstance(value, _Yours):
            return f"{self._constructor(type(value))}({', '.join(self._keywords(_settings(value)))})"
        self.names.append(value.name if isinstance(value, _Yours) else name)
        return self.names[-1]

    def _constructor(self, kind: type) -> str:
        if kind is families.cox.Survival:
            return "sh.Survival"
        for prefix, home in (("sh.families", families), ("sh.penalties", penalties)):
            if getattr(home, kind.__name__, None) is kind:
                return f"{prefix}.{kind.__name__}"
        self.imports[f"from {kind.__module__} import {kind.__name__}"] = None
        return kind.__name__


class _NoOption(Exception):
    """The name of an argument that the command line cannot express."""


class _Command:
    """Writes arguments as those of `shrinkage fit`, and collects the files that the reader must make."""

    def __init__(self, cv: CrossValidation) -> None:
        self.path, self.files = cv.path, list[str]()

    def words(self, X: Any, arguments: dict[str, Any], origin: Origin | None) -> list[str]:
        given, schema = dict(arguments), self.path.training.schema
        if origin is not None:
            data = origin.name
            given = _settings(origin.conventions) | given | {"join": origin.join, "key": origin.key}
        elif schema is not None:
            data = self._file("data.csv")
            # A file does not say which of its numbers are codes.
            given["categorical"] = [name for name, levels in schema.levels.items() if is_number(levels[0])]
        elif isinstance(X, np.ndarray):
            data = self._file("X.npy")
        else:
            raise _NoOption("X")
        options = self._response(given.pop("y")) | self._family(given.pop("family", None))
        options |= self._penalty(given.pop("penalty", None)) | given
        if "l1_ratio" in given and options.get("penalty") == "lasso":
            del options["penalty"]
        return [
            data,
            *(word for name, value in options.items() for word in self._option(name, _plain(value))),
        ]

    def _file(self, name: str) -> str:
        self.files.append(name)
        return name

    def _response(self, y: Any) -> dict[str, Any]:
        if isinstance(y, families.cox.Survival):
            return _settings(y)
        return {
            "formula" if isinstance(y, str) and "~" in y and [y] != self.path.training.targets else "y": y
        }

    def _family(self, given: Any) -> dict[str, Any]:
        """The family is always named, since the command line guesses from a file otherwise than Python does."""
        fitted = self.path.family
        if type(fitted) not in _NAMES:
            raise _NoOption("family")
        settings = _settings(given) if is_dataclass(given) else {}
        # A file does not keep the order of its classes.
        settings["classes"] = fitted.classes if fitted.has_thresholds else None
        positive = positive_class(fitted)
        return {"family": fitted.name} | settings | ({} if positive == 1 else {"positive": positive})

    def _penalty(self, given: Any) -> dict[str, Any]:
        if not is_dataclass(given):
            return {"penalty": given}
        penalty = penalties.as_penalty(given)  # type: ignore[arg-type]
        if type(penalty) not in _NAMES:
            raise _NoOption("penalty")
        renamed = {"groups": "groups_of_columns", "power": "adaptive_power"}
        return {"penalty": penalty.name} | {
            renamed.get(name, name): own for name, own in _settings(penalty).items()
        }

    def _option(self, name: str, value: Any) -> Iterator[str]:
        flag = "--" + _FLAGS.get(name, name).replace("_", "-")
        if (name == "relax" and isinstance(value, list)) or name in _PYTHON_ONLY:
            raise _NoOption(name)
        if value is None or value == []:
            return
        if isinstance(value, bool) and name not in ("positive", "event_value"):
            yield flag if value else f"--no-{flag[2:]}"
        elif isinstance(value, Together):
            yield from (word for names in value.groups for word in (flag, _joined(names)))
        elif isinstance(value, _Yours) and self.files[:1] == ["X.npy"]:
            yield from (flag, self._file(f"{value.name}.npy"))
        else:
            yield from ("--interact" if name == "interactions" else flag, self._text(name, value))

    def _text(self, name: str, value: Any) -> str:
        if name in DEFAULTS and isinstance(value, dict | ByName):
            named = value if isinstance(value, ByName) else ByName(list(value.items()), DEFAULTS[name])
            others = [] if named.default == DEFAULTS[name] else [named.default]
            return _joined([*others, *(f"{column}={amount}" for column, amount in named.values)])
        if isinstance(value, str | Real):
            return "tab" if value == "\t" else str(value)
        # Positions count encoded columns, which the command line knows only in a matrix.
        by_position = name in DEFAULTS or name == "groups_of_columns"
        if not isinstance(value, list) or by_position or len(value) > 50 * _MOST_NUMBERS:
            raise _NoOption(name)
        if name == "unpenalized" and self.path.training.schema is not None:
            problem = self.path.require_problem("A command")
            if not all(isinstance(item, str) for item in value):
                value = [self.path.feature_names[column] for column in np.flatnonzero(problem.unpenalized)]
        return _joined(value)


def _joined(items: Any) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="").writerow(items)
    return text.getvalue()
