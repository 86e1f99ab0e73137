"""The chosen model, for the report: each variable's effect against a named base, as a table and as panels."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np

from shrinkage.families.base import bounded_exp
from shrinkage.models.base_case import spelled
from shrinkage.models.effects import Effects
from shrinkage.models.model import Model
from shrinkage.models.results import data_frame
from shrinkage.reporting import canvas
from shrinkage.reporting.blocks import MOST_SAVED, Picture, Section, Table, picture
from shrinkage.reporting.style import capitalized, listed, number
from shrinkage.reporting.traces import Traces

_MOST_PANELS, _MOST_BARS = 9, 15
_COLUMNS = ["variable", "level", "base", "output", "share", "effect", "effect_per_sd"]


def model_section(model: Model) -> Section:
    """What the model says."""
    effects = Effects(model)
    shaped = [name for name in effects.names if name not in effects.line_positions]
    text, table, pictures = _baseline(effects), None, []
    if not effects.names:
        text = f"Every coefficient is zero. {text}"
    else:
        table, pictures = _table(effects, shaped), _pictures(effects, shaped)
        if shaped:
            text += " Each effect is against the base named beside its variable, with all others held fixed."
        elif model.coef.ndim == 1 and model.family.has_intercept:
            text += f" Its intercept is {number(model.intercept)}."
    return Section("chosen", "The chosen model", [text], table, pictures)


def _baseline(effects: Effects) -> str:
    """What the model predicts for its base case."""
    model, family = effects.model, effects.model.family
    if family.is_survival:
        return ""
    means = family.mean(effects.baseline[:, None])[:, 0]
    names = model.classes[-len(means) :] if model.classes else model.output_names
    values = [
        number(mean) + (f" for {name}" if model.classes or len(means) > 1 else "")
        for name, mean in zip(names, means, strict=True)
    ]
    what = "a probability of " if model.classes else "a rate of " if model.training.has_exposure else ""
    case = "For the base case, a typical row," if effects.names else "For every row"
    offset = ", before the offset" if model.training.has_offset else ""
    return f"{case} it predicts {what}{listed(values, 12)}{offset}."


def _rows(effects: Effects, shaped: list[str]) -> Iterator[tuple[Any, ...]]:
    """The `_COLUMNS`: the numbers first, and then the other variables, each kind from the largest."""
    model, fitted = effects.model, effects.contributions
    outputs = model.output_names if len(effects.baseline) > 1 else [None]
    for name in [name for name in effects.names if name in effects.line_positions][:MOST_SAVED]:
        line = effects.line_positions[name]
        deviation, base = model.training.deviations[fitted.lines[line]], spelled(effects.line_bases[line])
        for output, slope in zip(outputs, fitted.slopes[line].tolist(), strict=True):
            if slope:
                yield name, None, base, output, np.nan, slope, slope * deviation
    for name in shaped:
        rows, _ = effects.rows(name).abridged(MOST_SAVED)
        for label, base, share, values in zip(
            rows.labels, rows.bases, rows.shares, rows.effects.tolist(), strict=True
        ):
            for output, value in zip(outputs, values, strict=True):
                yield name, label, base, output, share, value, np.nan


def _table(effects: Effects, shaped: list[str]) -> Table:
    model, ratio = effects.model, effects.model.family.ratio_name
    rows = list(_rows(effects, shaped))
    frame = data_frame(dict(zip(_COLUMNS, zip(*rows, strict=True), strict=True)))
    headings = {"share": "Share of rows", "effect": "Effect", "effect_per_sd": "Per SD"}
    if model.training.has_weights or (model.training.has_exposure and model.family.fits_rates):
        headings["share"] = "Share of weight"
    if ratio:
        frame["ratio"], frame["ratio_per_sd"] = bounded_exp(frame[["effect", "effect_per_sd"]].to_numpy()).T
        headings |= {"ratio": capitalized(ratio), "ratio_per_sd": f"{capitalized(ratio)} per SD"}
    frame = frame.dropna(axis=1, how="all")
    columns = ("share", "effect", "ratio", "ratio_per_sd") if ratio else ("share", "effect", "effect_per_sd")
    shown = [name for name in columns if name in frame]

    def cells(row: tuple[Any, ...], numbers: list[float]) -> list[Any]:
        name, level, base, output, share = row[:5]
        group = f"{name}, against {base}" if level is not None else "Numbers, per unit" if shaped else ""
        label = (name if level is None else level) + ("" if output is None else f" ({output})")
        return [group, label, *([f"{share:.1%}", *numbers[1:]] if share == share else numbers)]

    caption = (
        "A number's effect is per unit, and “per SD” is for one standard deviation. Its base, which is in the "
        "download, is near its mean. "
    )
    return Table.grouped(
        "chosen",
        ["Variable", *(headings[name] for name in shown)],
        map(cells, rows, frame[shown].to_numpy().tolist()),
        (caption if "effect_per_sd" in frame else "")
        + "The effects were fitted under a penalty and tuned on these rows, so ordinary p-values do not apply.",
        saved=frame,
    )


def _pictures(effects: Effects, shaped: list[str]) -> list[Picture]:
    """The numbers' coefficients side by side, and a panel for each variable that has more to show than one."""
    model = effects.model
    if model.training.grid is not None:
        return [picture(model, None, (4.6, 3.4))]
    detailed = islice((name for name in shaped if len(effects.rows(name).labels) > 2), _MOST_PANELS)
    panels = [picture(model, "effects", (3.8, 3.0), variable=name) for name in detailed]
    bars = min(_MOST_BARS, len(Traces.of(model).keys))
    if bars < 2 or (panels and len(effects.line_positions) < 2):
        return panels
    return [picture(model, None, (4.4, canvas.height_for(bars)), top=bars), *panels]
