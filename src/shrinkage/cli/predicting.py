"""`shrinkage predict`."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from shrinkage.cli.console import note
from shrinkage.cli.options import Reading, Texts, given, numbers, split
from shrinkage.cli.source import Source
from shrinkage.errors import InputError, renumbered
from shrinkage.models.describing import prediction_names
from shrinkage.models.model import Model
from shrinkage.models.saving import load
from shrinkage.tables.exporting import write_table
from shrinkage.tables.frame import rows_without_values
from shrinkage.tables.names import folded, quoted
from shrinkage.tables.schema import Schema
from shrinkage.tables.text import as_label


def run(
    saved: Path,
    data: str,
    reading: Reading,
    output: Path | None,
    *,
    kind: str,
    keep: Texts,
    times: Texts,
    level: float | None,
    **options: Any,
) -> None:
    """Predict for every row of `data`, in its order. `options` go to `Model.predict`."""
    if level is not None and kind != "response":
        raise InputError("--level gives intervals for the response. Leave out --kind.")
    model = load(saved)
    schema = model.training.schema or Schema(model.feature_names)
    used = {
        folded(name) for name in (*schema.variables, *schema.roles.values(), *filter(None, options.values()))
    }
    # Identifiers are copied as they are spelled, 007 as 007.
    as_text = [*schema.levels, *(name for name in split(keep) if folded(name) not in used)]
    source = Source(data, reading, as_text, new_rows=True)
    kept = {str(name): source.column(str(name)) for name in source.find(keep)}
    options |= {
        role: source.role(options[role]) for role in ("offset", "exposure", "weights") if options[role]
    }
    if options["weights"] is not None and level is None:
        raise InputError("--weights sets the width of intervals. Add --level, or leave it out.")
    rows, places = source.data, None
    source.set_width(len(model.feature_names))
    if source.labels is None and not source.is_stored:
        blank = rows_without_values(rows)
        if blank.all() and (model.training.fills is None or not len(rows)):
            raise InputError(f"There are no rows of data in {source.title}.")
        if blank.any() and model.training.fills is None:
            rows, places = rows.filter(~blank), np.flatnonzero(~blank)
    with nullcontext() if places is None else renumbered(places.item):
        mapped = model.training.grid is not None and source.frame is not None and source.frame.remarks.cells
        if model.training.schema is None and isinstance(rows, pa.Table) and not mapped:  # x0, x1, ...
            rows = schema.transform(rows, allow_missing=True)
        results = _results(model, rows, kind, level, numbers(times, "--times"), **options)
    if places is not None:
        note(f"{blank.sum():,} of the rows are empty, and so are their predictions.")
        origins = pa.array(np.cumsum(~blank) - 1, mask=blank)
        results = {name: pa.array(values).take(origins) for name, values in results.items()}
    if clashes := kept.keys() & results.keys():
        raise InputError(f"Column {quoted(min(clashes))} of --keep has the name of a result. Rename it.")
    if not model.converged:
        note("Warning: the model is not certified as optimal.")
    write_table(kept | results, output)


def _results(
    model: Model,
    rows: Any,
    kind: str,
    level: float | None,
    moments: list[float],
    weights: Any,
    **options: Any,
) -> dict[str, Any]:
    results = _predictions(model, rows, kind, options)
    if level is not None:
        results["lower"], results["upper"] = model.predict_interval(
            rows, level, **options, **given(weights=weights)
        ).T
    if moments:
        name = "incidence" if model.family.competing_risks else "survival"
        curves = getattr(model, name)(rows, moments, offset=options["offset"], unseen=options["unseen"])
        results |= {f"{name}_{as_label(time)}": curve for time, curve in zip(moments, curves.T, strict=True)}
    return results


def _predictions(model: Model, rows: Any, kind: str, options: dict[str, Any]) -> dict[str, Any]:
    values = model.predict(rows, kind=kind, **options)
    if values.ndim == 1:
        if model.classes is not None and kind == "response":
            note(f"Each prediction is the probability of {model.classes[1]!r}.")
        return {"prediction": values}
    columns = dict(zip(prediction_names(model, kind), values.T, strict=True))
    if model.classes is None:
        return columns
    return {"prediction": [model.classes[position] for position in values.argmax(axis=1)]} | columns
