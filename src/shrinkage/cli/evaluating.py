"""`shrinkage evaluate`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from shrinkage._support.writing import atomic_write
from shrinkage.cli.console import say, say_json
from shrinkage.cli.options import Reading, Texts, given, numbers, split
from shrinkage.cli.source import Source
from shrinkage.errors import InputError
from shrinkage.models.evaluation.result import Evaluation
from shrinkage.models.model import Model
from shrinkage.models.saving import load
from shrinkage.tables.exporting import write_table


@dataclass(frozen=True)
class Outputs:
    """What the user wants of the scores."""

    table: Path | None
    plot: Path | None
    as_json: bool


def run(
    saved: Path,
    data: str,
    reading: Reading,
    outputs: Outputs,
    response: dict[str, Any],
    columns: dict[str, str],
    times: Texts,
    **options: Any,
) -> None:
    """Judge the model on the rows of `data`. `response` and `columns` name the roles that the user gave."""
    model = load(saved)
    schema = model.training.schema
    source = Source(data, reading, () if schema is None else schema.levels, new_rows=True)
    rows, roles = source.data, {role: source.role(name) for role, name in columns.items()}
    source.set_width(len(model.feature_names))
    y = _response(model, source, **response)
    if schema is None and isinstance(rows, pa.Table):
        raise InputError(
            f"The model was fitted to a matrix, so its columns have no names. {source.title} is a table."
        )
    moments = "auto" if split(times) == ["auto"] else numbers(times, "--times") or None
    result = model.evaluate(rows, y, times=moments, **roles, **options)
    if outputs.plot is not None:
        _write_pictures(result, outputs.plot)
    if outputs.table is not None:
        write_table(result.to_frame(), outputs.table)
    if outputs.as_json:
        facts = given(positive_class=model.positive_class, n_rows=result.n_rows, n_events=result.n_events)
        facts |= {"times": result.times} if len(result.times) else {}
        names = ("level", "metrics", "intervals", "null", "notes")
        say_json({"family": model.family.name} | facts | {name: getattr(result, name) for name in names})
    else:
        say(result.summary())


def _response(
    model: Model, source: Source, target: Texts = None, time: str | None = None, event: str | None = None
) -> Any:
    """The `y` of `Model.evaluate`; None if it is in the columns that held it in training."""
    names, roles = [source.role(str(name)) for name in source.find(target)], model.training.roles
    if not model.family.is_survival:
        if time or event:
            raise InputError(
                f"--time and --event are for a survival model, not {model.family.with_article} one."
            )
        if not names and source.labels is None and not (model.training.targets and source.frame):
            raise InputError("Name the observed response with --target.")
        return source.labels if not names else names[0] if len(names) == 1 else names
    times = names[0] if names else source.role(time) if time else roles.get("time")
    events = source.role(event) if event else roles.get("event")
    if times is None or events is None:
        raise InputError("Name the observed times and events with --time and --event.")
    return model.family.outcome(times, events, roles.get("start"))


def _write_pictures(result: Evaluation, path: Path) -> None:
    from matplotlib.figure import Figure

    if not (kinds := result.pictures):
        raise InputError("These scores have no picture. Give --times, or leave out --plot.")
    figure = Figure(figsize=(4.6 * len(kinds), 4.2), layout="constrained")
    for kind, ax in zip(kinds, figure.subplots(1, len(kinds), squeeze=False)[0], strict=True):
        result.plot(kind, ax=ax)
    with atomic_write(path) as temporary:
        figure.savefig(temporary, dpi=150)
