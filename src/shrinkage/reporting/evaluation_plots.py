"""The pictures of an `Evaluation`. They show means of groups and curves on a fixed grid, never a row."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from shrinkage._support.arguments import whole_number
from shrinkage._support.arrays import Array
from shrinkage.errors import InputError
from shrinkage.models.evaluation.result import Evaluation
from shrinkage.models.evaluation.survival import Censoring, as_times
from shrinkage.reporting import canvas, checks
from shrinkage.reporting.style import BLUE, FAINT, MUTED, PALETTE, RED, capitalized, shortened

# A curve keeps its first corner in each of so many equal steps of its length.
_CURVE_STEPS = 200


def plot_calibration(
    evaluation: Evaluation,
    *,
    groups: int = 10,
    time: float | None = None,
    output: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """The observed mean, with a 95% interval, against the predicted one in `groups` of rising prediction.

    With an exposure, or an offset under a log link, both are rates, and each row counts by its size. For
    survival they are the risks by `time`, the observed one being Kaplan-Meier's, or Aalen-Johansen's. For
    quantiles they are quantiles.
    """
    family, groups = evaluation.family, whole_number(groups, "groups")
    shares = family.has_classes or family.is_survival
    if family.is_survival:
        time = _time(evaluation, time)
        tables, names = [_risk_groups(evaluation, time, groups)], [""]
        labels = f"Predicted risk by {time:g}", "Observed risk"
    elif family.levels:
        positions, names = _outputs(evaluation, output)
        tables = [_quantile_groups(evaluation, position, groups) for position in positions]
        labels = f"Predicted quantile{f' {names[0]}' if len(names) == 1 else ''}", "Observed quantile"
    else:
        positions, names = _outputs(evaluation, output)
        tables = [_groups(evaluation, position, groups) for position in positions]
        labels = _labels(evaluation, names)
    ax = canvas.prepared(ax, 4.4, 4.8)
    for rank, (table, name) in enumerate(zip(tables, names, strict=True)):
        color, several = PALETTE[rank % len(PALETTE)], len(tables) > 1
        style: dict[str, Any] = {"marker": "os^Dv"[rank % 5], "ms": 4.5, "color": color, "label": name}
        ax.plot(table.predicted, table.observed, linewidth=1 if several else 0, **style)
        if not several:
            ax.vlines(table.predicted, table.lower, table.upper, color=color, linewidth=1, alpha=0.6)
    limits = (-0.02, 1.02) if shares and ax.get_ylim()[1] > 0.6 else (*ax.get_xlim(), *ax.get_ylim())
    _diagonal(ax, min(limits), max(limits))
    if len(tables) > 1:
        canvas.legend(ax, loc="best", ncols=1 + len(tables) // 7)
    canvas.name_axes(ax, *labels)
    return ax


def plot_roc(
    evaluation: Evaluation, *, time: float | None = None, output: Any = None, ax: Axes | None = None
) -> Axes:
    """The share of cases that each threshold finds, against the share of the others that it flags.

    Several classes are each held against the rest, and ordered ones are cut at each threshold. For survival a
    case has the event by `time`.
    """
    _require(evaluation, "roc")
    rows, weights = evaluation.rows, evaluation.rows.response.weights
    if evaluation.family.is_survival:
        time = _time(evaluation, time)
        event, weights = Censoring(rows.response.y, weights).status(time)
        curves = [(rows.risk_order(time, rows.model), event, f"event by {time:g}")]
    else:
        positions, names = _outputs(evaluation, output)
        order, cases = rows.contrasts(rows.model)
        cut = "above " if evaluation.family.has_thresholds else ""
        curves = [
            (order[k], cases[k], cut + name)
            for k, name in zip(positions, names, strict=True)
            if k < len(order)
        ]
    ax = canvas.prepared(ax, 4.4, 4.8)
    for rank, (order, cases, name) in enumerate(curves):
        if (weights * cases).any() and (weights * (1 - cases)).any():
            across, up, area = _cumulated(-order, weights * (1 - cases), weights * cases)
            style: dict[str, Any] = {"color": PALETTE[rank % len(PALETTE)], "linewidth": 1.6}
            ax.plot(
                across, up, "-" if rank < len(PALETTE) else "--", label=f"{name}: AUC {area:.3f}", **style
            )
    _diagonal(ax, -0.02, 1.02)
    canvas.legend(ax, loc="lower right", ncols=1 + len(curves) // 13)
    canvas.name_axes(ax, "False positive rate (1 - specificity)", "True positive rate (sensitivity)")
    return ax


def plot_lift(evaluation: Evaluation, *, groups: int = 10, ax: Axes | None = None) -> Axes:
    """The observed and the predicted mean, or rate, in `groups` of rising prediction, beside that of all rows."""
    _require(evaluation, "lift")
    rows, table = evaluation.rows, _groups(evaluation, 0, whole_number(groups, "groups"))
    places, weights = np.arange(1, len(table.observed) + 1), rows.response.weights
    ax = canvas.prepared(ax)
    ax.axhline(
        weights @ rows.observed[0] / (weights @ rows.sizes), color=MUTED, linewidth=0.8, label="all rows"
    )
    ax.plot(places, table.predicted, "s-", ms=3.5, linewidth=1.2, color=RED, label="predicted")
    ax.plot(places, table.observed, "o", ms=4.5, color=BLUE, label="observed")
    ax.vlines(places, table.lower, table.upper, color=BLUE, linewidth=1, alpha=0.6)
    ax.set_xticks(places[:: 1 + len(places) // 21])
    canvas.legend_above(ax)
    what = _labels(evaluation, _outputs(evaluation, None)[1])[0].removeprefix("Predicted ")
    canvas.name_axes(ax, "Group, from the lowest prediction to the highest", capitalized(what))
    return ax


def plot_lorenz(evaluation: Evaluation, *, ax: Axes | None = None) -> Axes:
    """The share of the response against the share of the rows, or exposure, from the lowest prediction up."""
    _require(evaluation, "lorenz")
    rows, weights = evaluation.rows, evaluation.rows.response.weights
    across, up, area = _cumulated(rows.model.order[0], weights * rows.sizes, weights * rows.observed[0])
    ax = canvas.prepared(ax, 4.4, 4.8)
    ax.plot(across, up, color=BLUE, linewidth=1.6, label=f"Gini {1 - 2 * area:.3f}")
    _diagonal(ax, -0.02, 1.02)
    canvas.legend(ax, loc="upper left")
    size = "exposure" if _unit(evaluation) else "the rows"
    canvas.name_axes(ax, f"Share of {size}, from the lowest prediction up", "Share of the observed total")
    return ax


def _require(evaluation: Evaluation, kind: str) -> None:
    if kind not in evaluation.pictures and not (kind == "roc" and evaluation.family.is_survival):
        others = ", ".join(map(repr, evaluation.pictures)) or "`to_frame()`"
        raise InputError(
            f"The scores of {evaluation.family.with_article} model have no {kind!r} plot. Use {others}."
        )


def _time(evaluation: Evaluation, time: float | None) -> float:
    """The time given, or else the last that was judged, or else a round one."""
    given = time if time is not None else evaluation.times[-1:] if len(evaluation.times) else "auto"
    if len(times := as_times(given, evaluation.rows)) != 1:
        raise InputError("Give one `time` at which to draw the risks.")
    return float(times[0])


def _outputs(evaluation: Evaluation, output: Any) -> tuple[list[int], list[str]]:
    """The positions and names of the classes or responses to draw: the one named, or all."""
    model, count = evaluation.model, len(evaluation.rows.model.mean)
    names = list(model.family.levels or model.output_names[-count:])
    if output is not None and output not in names:
        raise InputError(f"`output` must be one of {names}, not {output!r}.")
    positions = list(range(count)) if output is None else [names.index(output)]
    return positions, [
        shortened(names[k]) if count > 1 or model.classes or model.family.levels else "" for k in positions
    ]


def _unit(evaluation: Evaluation) -> str:
    """What a rate is per. Only under a log link is an offset a size."""
    training = evaluation.model.training
    units = {"unit of exposure": training.has_exposure, "exp(offset)": training.has_offset}
    return " and ".join(filter(units.get, units)) if evaluation.family.takes_exposure else ""


def _labels(evaluation: Evaluation, names: list[str]) -> tuple[str, str]:
    which = f" of {names[0]}" if len(names) == 1 and names[0] else ""
    if unit := _unit(evaluation):
        return f"Predicted rate, per {unit}", "Observed rate"
    if evaluation.family.has_classes:
        return f"Predicted probability{which}", "Observed share"
    return f"Predicted mean{which}", "Observed mean"


def _groups(evaluation: Evaluation, position: int, groups: int) -> checks.Groups:
    rows = evaluation.rows
    predicted, weights = rows.model.per_unit[position], rows.response.weights * rows.sizes
    # A row that several repeats held out is one point, at its mean prediction.
    predicted, observed, weights = rows.merged(predicted, rows.observed[position] / rows.sizes, weights)
    groups = 1 if rows.model.constant else groups
    return checks.grouped(predicted, observed, weights, groups, evaluation.family.has_classes)


def _quantile_groups(evaluation: Evaluation, position: int, groups: int) -> checks.Groups:
    """Each group's own quantile, between the two that its number of rows allows."""
    rows, level = evaluation.rows, evaluation.family.levels[position]
    predicted, y, weights = rows.merged(rows.model.mean[position], rows.observed[0], rows.response.weights)
    # A group needs rows beyond its quantile.
    most = 1 if rows.model.constant else max(1, int(len(y) * min(level, 1 - level)) // checks.LEAST_GROUP)
    table = []
    for own in checks.by_prediction(predicted, min(groups, most)):
        shares = weights[own] / weights[own].sum()
        levels = np.clip(
            level + 1.96 * np.sqrt(level * (1 - level) * (shares @ shares)) * np.array([0, -1, 1]), 0, 1
        )
        order = np.argsort(y[own])
        middles = shares[order].cumsum() - shares[order] / 2
        table.append([shares @ predicted[own], *np.interp(levels, middles, y[own][order])])
    return checks.Groups(*np.array(table).T)


def _risk_groups(evaluation: Evaluation, time: float, groups: int) -> checks.Groups:
    """Weighted for its own censoring, a group's share of events is Kaplan and Meier's estimate."""
    rows = evaluation.rows
    risks, y, weights = rows.merged(rows.risks(np.array([time]))[0], rows.response.y, rows.response.weights)
    # A group needs events, or its estimate says little.
    groups = 1 if rows.model.constant else min(groups, max(2, int(y[1] @ (y[0] <= time)) // 10))
    table = []
    for own in checks.by_prediction(risks, groups):
        event, known = Censoring(y[:, own], weights[own]).status(time)
        followed = (y[0, own] >= time).any() or np.isclose(known.sum(), weights[own].sum())
        if followed:
            share = checks.grouped(risks[own], event, known, 1, True)
            table.append(
                [np.average(risks[own], weights=weights[own]), *share.observed, *share.lower, *share.upper]
            )
    return checks.Groups(*np.array(table).T)


def _cumulated(order: Array, across: Array, up: Array) -> tuple[Array, Array, float]:
    """The running shares of two weights over the rows in `order`, thinned, and the area under the whole curve."""
    codes = np.unique(order, return_inverse=True)[1]
    x, y = (np.append(0, np.bincount(codes, own).cumsum() / own.sum()) for own in (across, up))
    kept = np.union1d(np.unique(((x + y) * (_CURVE_STEPS / 2)).astype(int), return_index=True)[1], len(x) - 1)
    return x[kept], y[kept], float(np.trapezoid(y, x))


def _diagonal(ax: Axes, low: float, high: float) -> None:
    ax.plot((low, high), (low, high), color=FAINT, linewidth=1, zorder=0)
    ax.set(xlim=(low, high), ylim=(low, high))
