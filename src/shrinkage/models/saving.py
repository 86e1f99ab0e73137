"""Models as small, versioned JSON files. Nothing in a file is ever run, and it holds no training rows.

Every release opens all earlier formats. Settings are stored under the names of their fields, so a field is
never renamed, and a new one has a default under which an older model predicts as it did.
"""

import dataclasses
import hashlib
import json
import math
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from shrinkage._support.memory import require_memory
from shrinkage._support.version import __version__
from shrinkage._support.writing import atomic_write
from shrinkage.errors import InputError
from shrinkage.families import FAMILIES, Family
from shrinkage.families.cox import Baseline
from shrinkage.models.margins import Margins
from shrinkage.models.model import Model
from shrinkage.penalties import PENALTIES, Penalty
from shrinkage.problem.description import Training
from shrinkage.problem.fields import Grid
from shrinkage.tables.schema import Schema

FORMAT = 2
MOST_BYTES = 2**30

_KIND = "shrinkage model"
_REGISTRIES: dict[str, Any] = {"family": FAMILIES, "penalty": PENALTIES}


def save(model: Model, path: str | os.PathLike[str]) -> None:
    """Write `model` to `path`, whole or not at all."""
    _require_name(path)
    body = _describe(model)
    document = {
        "kind": _KIND,
        "format": FORMAT,
        "written_by": __version__,
        "checksum": _checksum(body),
    } | body
    lines = (f" {json.dumps(key)}: {json.dumps(value, allow_nan=False)}" for key, value in document.items())
    content = "{\n" + ",\n".join(lines) + "\n}\n"
    if len(content) > MOST_BYTES:
        raise InputError(f"The model would take over {MOST_BYTES:,} bytes as JSON. Pickle it instead.")
    with atomic_write(path) as temporary:
        temporary.write_text(content, encoding="ascii")


def load(path: str | os.PathLike[str]) -> Model:
    """Open a model that `Model.save` wrote. Its predictions are the same, bit for bit.

    Raises
    ------
    InputError
        If the file is missing, damaged, not a model, or from a newer release.
    """
    _require_name(path)
    document = _read(path)
    version = document.pop("format", None)
    if isinstance(version, int) and version > FORMAT:
        raise InputError(
            f"'{path}' is a model of format {version}, from a newer release; this one reads formats up "
            f"to {FORMAT}. Upgrade shrinkage."
        )
    try:
        checksum, writer = document.pop("checksum"), document.pop("written_by")
        _expect(version in range(1, FORMAT + 1), "its format is unknown")
        _expect(checksum == _checksum(document), "its content does not match its checksum")
        return _rebuild(document)
    except _Unknown as error:
        raise InputError(
            f"'{path}' uses {error}, which this release does not know. It was written by shrinkage "
            f"{writer}: upgrade to that release or a newer one."
        ) from None
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise InputError(f"'{path}' is damaged: {cause}. Restore a copy, or fit and save again.") from error


class _Unknown(Exception):
    """An intact file names something that a later release added."""


def _require_name(path: Any) -> None:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"A saved model needs a file name, such as 'model.json', not {type(path).__name__}.")


def _read(path: str | os.PathLike[str]) -> dict[str, Any]:
    try:
        file = Path(path).expanduser()
        if file.stat().st_size > MOST_BYTES:
            raise InputError(f"'{path}' is over {MOST_BYTES:,} bytes, too large to be a saved model.")
        content = file.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read the model '{path}': {error.strerror}. Check its name.") from error
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"'{path}' is not a saved model, or is damaged: it is not complete JSON. "
            "Give a file that `save` wrote."
        ) from error
    if not isinstance(document, dict) or document.pop("kind", None) != _KIND:
        raise InputError(f"'{path}' is not a saved model. Give a file that `save` wrote.")
    return document


def _checksum(body: dict[str, Any]) -> str:
    """A digest of the values, whatever their spacing, order or spelling (1 or 1.0) in the file."""
    canonical = json.dumps(json.loads(json.dumps(body), parse_int=float), sort_keys=True)
    return hashlib.sha256(canonical.encode()).hexdigest()[:16]


def _describe(model: Model) -> dict[str, Any]:
    training, selected = model.training, model.selected
    return {
        **_settings(model, without=("coef", "training", "baseline", "margins")),
        "coef": {"columns": selected.tolist(), "values": _plain(model.coef[selected])},
        "baseline": None if model.baseline is None else _settings(model.baseline),
        "margins": None if model.margins is None else _settings(model.margins),
        "training": _settings(training, without=("schema", "grid")),
        "grid": None if training.grid is None else training.grid.to_dict(),
        "schema": None if training.schema is None else training.schema.to_dict(),
    }


def _rebuild(body: dict[str, Any]) -> Model:
    def optional(key: str, build: Callable[[Any], Any]) -> Any:
        saved = body.pop(key, None)
        return None if saved is None else build(saved)

    schema, grid = optional("schema", Schema.from_dict), optional("grid", Grid.from_dict)
    training = _build(Training, body.pop("training"), schema=schema, grid=grid)
    baseline = optional("baseline", partial(_build, Baseline))
    margins = optional("margins", partial(_build, Margins))
    saved_coef = body.pop("coef")
    outputs = _restore(body["family"]).n_outputs
    shape = (outputs,) if outputs > 1 else ()
    require_memory(len(training.deviations) * outputs, "The model", "Open it on a larger machine.")
    coef = np.zeros((len(training.deviations), *shape))
    columns = np.array(saved_coef["columns"], dtype=np.intp)
    _expect(bool((np.diff(columns, prepend=-1) > 0).all()), "its columns are out of order")
    coef[columns] = _restore(saved_coef["values"]).reshape(len(columns), *shape)
    model = _build(Model, body, coef=coef, training=training, baseline=baseline, margins=margins)
    _check(model)
    return model


def _check(model: Model) -> None:
    """Make sure that the parts fit each other, so that nothing fails later, at prediction."""
    training, baseline, count = model.training, model.baseline, len(model.coef)
    _expect(isinstance(model.family, Family) and isinstance(model.penalty, Penalty), "it names no method")
    _expect(_are_numbers(model.coef, model.coef.shape), "its coefficients are not numbers")
    _expect(_are_numbers(model.intercept, model.coef.shape[1:]), "its intercept does not fit")
    _expect(_are_numbers(model.center, ()), "its centre is not a number")
    _expect(_are_numbers(training.deviations, (count,)), "its scales do not fit")
    _expect(training.fills is None or _are_numbers(training.fills, (count,)), "its fills do not fit")
    _expect(training.means is None or _are_numbers(training.means, (count,)), "its means do not fit")
    _expect(training.ranges is None or _are_numbers(training.ranges, (count, 2)), "its ranges do not fit")
    levels = {} if training.schema is None else training.schema.levels
    mixes = (training.shares or {}).items()
    _expect(all(_are_numbers(own, (len(levels[name]),)) for name, own in mixes), "its shares do not fit")
    _expect(len(training.feature_names) == count, "its names do not fit its coefficients")
    family = model.family
    classes = family.nuisance.size + 1 if family.has_thresholds else max(2, family.n_outputs)
    _expect(len(family.classes) == classes * family.has_classes, "it lacks classes")
    _expect(not family.learns, "it lacks its scale")
    labels = model.family.classes, model.family.strata_labels
    _expect(all(isinstance(known, tuple) for known in labels), "its labels are not a list")
    _expect((baseline is not None) == model.family.is_survival, "its baseline hazard does not fit")
    if baseline is not None:
        steps = (baseline.strata, baseline.times, baseline.cumulative_hazard)
        intact = all(_are_numbers(values, (len(baseline.times),)) for values in steps)
        ends = baseline.follow_up
        intact &= ends is None or _are_numbers(ends, (max(len(labels[1]), 1),))
        _expect(intact and _are_numbers(baseline.reference, ()), "its baseline hazard does not fit")
    if (margins := model.margins) is not None:
        parts = (margins.levels, margins.below, margins.above)
        intact = all(_are_numbers(values, (len(margins.levels),)) for values in parts)
        intact &= margins.variance is None or _are_numbers(np.array(margins.variance), (2,))
        _expect(intact, "its intervals do not fit")
    model.summary()  # formats every remaining field, and so checks its type


def _are_numbers(values: Any, shape: tuple[int, ...]) -> bool:
    kinds = np.ndarray if shape else (int, float)
    return isinstance(values, kinds) and np.shape(values) == shape and not np.isnan(values).any()


def _expect(condition: bool, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def _settings(instance: Any, without: tuple[str, ...] = ()) -> dict[str, Any]:
    names = [field.name for field in dataclasses.fields(instance) if field.init and field.name not in without]
    return {name: _plain(getattr(instance, name)) for name in names}


def _build(kind: Any, settings: dict[str, Any], **parts: Any) -> Any:
    if unknown := settings.keys() - {field.name for field in dataclasses.fields(kind)}:
        raise _Unknown(f"the setting {min(unknown)!r}")
    return kind(**{name: _restore(value) for name, value in settings.items()}, **parts)


def _plain(value: Any) -> Any:
    """A value as strict JSON. What JSON lacks becomes an object whose first key says what it is."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Family | Penalty):
        key = "family" if isinstance(value, Family) else "penalty"
        if _REGISTRIES[key].get(value.name) is not type(value):
            raise InputError(
                f"A model with the custom {key} {type(value).__name__} can be pickled, not saved."
            )
        return {key: value.name, "settings": _settings(value)}
    if isinstance(value, list | tuple | range):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {"mapping": _plain(list(value.items()))}
    if hasattr(value, "__array__"):
        array = np.asarray(value)
        simple = array.dtype.kind in "iuf" and np.isfinite(array).all()
        return {
            "array": array.tolist() if simple else _plain(array.tolist()),
            "real": array.dtype.kind == "f",
        }
    raise InputError(f"Cannot save {value!r}: labels and settings must be text or numbers.")


def _restore(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(value if set(map(type, value)) <= {float, int} else map(_restore, value))
    if not isinstance(value, dict):
        return value
    for key, registry in _REGISTRIES.items():
        if key in value:
            if value[key] not in registry:
                raise _Unknown(f"the {key} {value[key]!r}")
            return _build(registry[value[key]], value["settings"])
    if "array" in value:
        return np.array(_restore(value["array"]), dtype=np.float64 if value["real"] else None)
    return float(value["float"]) if "float" in value else dict(_restore(value["mapping"]))
