"""A model's coefficients as a table, and its summary."""

from typing import TYPE_CHECKING, Any

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage.families.base import bounded_exp
from shrinkage.models.effects import Effects, Rows
from shrinkage.models.results import class_line, text_table
from shrinkage.tables.text import as_label

if TYPE_CHECKING:
    from shrinkage.models.model import Model

# A summary takes no further variable after so many rows. A category has at most so many, and a product these.
_MOST_ROWS, _MOST_LEVELS, _MOST_CELLS = 30, 8, 4
# Ranking the effects of more variables would hold up every `print` and `load`.
_MOST_VARIABLES = 300


def coefficient_table(model: "Model", columns: Array) -> dict[str, Any]:
    """The coefficients of some columns of the matrix, also per standard deviation and as ratios."""
    names, outputs = model.feature_names, model.family.n_outputs
    coefs = model.coef[columns].ravel()
    table: dict[str, Any] = {"feature": [names[column] for column in columns for _ in range(outputs)]}
    if model.coef.ndim == 2:
        table[model.output_title] = list(model.output_names) * len(columns)
    table |= {"coefficient": coefs, "per_sd": coefs * np.repeat(model.training.deviations[columns], outputs)}
    if model.family.ratio_name is not None:
        ratio = model.family.ratio_name.replace(" ", "_")
        table |= {ratio: bounded_exp(coefs), f"{ratio}_per_sd": bounded_exp(table["per_sd"])}
    return table


def prediction_names(model: "Model", kind: str = "response") -> list[str]:
    """The names of the columns of a table of predictions, where each row has several."""
    prefix = "prediction" if model.classes is None else "probability" if kind == "response" else kind
    return [f"{prefix}_{as_label(name)}" for name in model.output_names]


def summary(model: "Model") -> str:
    """The coefficients where each variable is one number, and otherwise the effects against the base case."""
    training, family = model.training, model.family
    kept = len(np.unique(training.variables.sources[model.selected]))
    effects = Effects(model) if kept <= _MOST_VARIABLES and model.scorer.contributions.terms else None
    kept = kept if effects is None else len(effects.names)
    unit = "columns" if training.schema is None or training.schema.is_plain else "variables"
    lines = [
        f"{family.name} {model.penalty.name} model at lambda {model.lambda_:.5g}: "
        f"{kept:,} of {len(training.variables):,} {unit}, fitted on {training.n_rows:,} rows"
        + _left_out(training.n_dropped - training.n_lagged, training.n_lagged),
        f"{'certified' if model.converged else 'NOT certified'} (kkt {model.kkt:.1e})",
    ]
    if model.blend < 1:
        lines.append(f"relaxed: blend {model.blend:g}")
    lines += class_line(family)
    intercept = {"intercept": model.intercept} if family.has_intercept and effects is None else {}
    lines += [f"{name}: {_numbers(values)}" for name, values in (family.parameters | intercept).items()]
    if model.center and family.is_survival:
        lines.append("risks are relative to a row at the training means")
    if effects is not None:
        lines += [_base_line(effects), _effect_table(effects)]
    elif kept:
        table = coefficient_table(model, model.by_size[:20])
        rows = [list(row) for row in zip(*table.values(), strict=True)]
        lines.append(text_table(list(table), rows, len(model.selected) * family.n_outputs))
    return "\n".join(filter(None, lines))


def _left_out(incomplete: int, early: int) -> str:
    counts = {"incomplete rows dropped": incomplete, "rows lack the history for their lags": early}
    notes = ", ".join(f"{count:,} {note}" for note, count in counts.items() if count)
    return f" ({notes})" if notes else ""


def _numbers(values: Any) -> str:
    return ", ".join(f"{value:.5g}" for value in np.atleast_1d(values))


def _base_line(effects: Effects) -> str:
    model = effects.model
    if model.family.is_survival:
        return ""
    mean = model.family.mean(effects.baseline[:, None])[:, 0]
    exposure = model.training.roles.get("exposure", "exposure") if model.training.has_exposure else None
    per = f" per unit of {exposure}" if exposure else " at offset 0" if model.training.has_offset else ""
    return f"prediction with every variable at its base: {_numbers(mean)}{per}"


def _effect_table(effects: Effects) -> str:
    model, table, shown = effects.model, list[list[Any]](), 0
    ratio, outputs = model.family.ratio_name, model.family.n_outputs
    for name in effects.names:
        if len(table) >= _MOST_ROWS:
            break
        table, shown = table + _variable_rows(effects, name), shown + 1
    header = ["variable", *(map(str, model.output_names) if outputs > 1 else ["effect", "per_sd"])]
    if ratio and outputs == 1:
        header += [ratio := ratio.replace(" ", "_"), f"{ratio}_per_sd"]
        for row in table:
            row += [cell if cell == "" else float(bounded_exp(np.array([cell]))[0]) for cell in row[1:]]
    used = [column for column in range(len(header)) if column < 2 or any(row[column] != "" for row in table)]
    text = text_table(
        [header[own] for own in used], [[row[own] for own in used] for row in table], most=len(table)
    )
    rest = len(effects.names) - shown
    return text + (f"\n... and {rest:,} more; see `effects()`" if rest else "")


def _variable_rows(effects: Effects, name: str) -> list[list[Any]]:
    """A label and then the effect on each output, or on the only one and that per standard deviation."""
    model, own = effects.model, effects.of(name)
    single, kinds = model.family.n_outputs == 1, [points.kind for points in own[0].axes]
    blank, column = [""] * max(2, model.family.n_outputs), model.training.positions.get(name)
    if len(kinds) > 1 and {"curve", "polynomial"} & set(kinds):
        return [[f"{name} (surface, sd {own[0].deviation():.2g})", *blank]]
    rows = effects.rows(name)
    if kinds == ["line"] and len(own) == len(rows.labels) == 1 and column is not None:
        slopes = rows.effects[0].tolist()
        scaled = [slopes[0] * float(model.training.deviations[column])] if single else []
        return [[f"{name} (base {rows.bases[0]})", *slopes, *scaled]]
    first = own[0].terms[0].factors[0]
    if kinds in (["curve"], ["polynomial"]) and len(effects.case.few_values(first.input, first.shape)) != 2:
        name, rows, hidden = f"{name} ({kinds[0]})", _outline(rows), 0
    else:
        rows, hidden = rows.abridged(_MOST_LEVELS if len(kinds) == 1 else _MOST_CELLS)
    table = [[name, *blank]]
    for label, base, values in zip(rows.labels, rows.bases, rows.effects.tolist(), strict=True):
        table.append([f"  {label}{' (base)' if label == base else ''}", *values, *blank[len(values) :]])
    return [*table, [f"  ... and {hidden:,} more", *blank]] if hidden else table


def _outline(rows: Rows) -> Rows:
    """A curve's ends, its base, and its lowest and highest points."""
    marked, curve = rows.labels == rows.bases, rows.effects[:, np.ptp(rows.effects, axis=0).argmax()]
    marked[[0, -1, curve.argmin(), curve.argmax()]] = True
    return rows.take(marked)
