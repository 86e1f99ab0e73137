"""Plots of one model: its coefficients, and how it fits the rows that it is given."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from shrinkage._support.arguments import whole_number
from shrinkage._support.arrays import Array
from shrinkage.errors import InputError
from shrinkage.models.model import Model
from shrinkage.reporting import canvas, checks
from shrinkage.reporting.style import BLUE, FAINT, INK, MUTED, PALETTE, RED, shortened
from shrinkage.reporting.traces import Traces, for_class, output_positions, scale_title

# Beyond this many points a scatter is embedded as pixels, which keeps a PDF or SVG small.
_MOST_VECTOR_POINTS = 5000


def plot_coefficients(
    model: Model, *, top: int = 25, scale: str = "sd", output: Any = None, ax: Axes | None = None
) -> Axes:
    """The `top` largest coefficients. `scale` and `output` are as for a path."""
    traces = Traces.of(model, scale, output)
    shown = traces.ranked(0)[: whole_number(top, "top")]
    values = traces.values[0, shown]
    ax = canvas.prepared(ax, canvas.height_for(len(shown)))
    rows = canvas.named_rows(ax, [traces.name(key) for key in traces.keys[shown]])
    colors = [BLUE if value > 0 else RED for value in values]
    ax.axvline(0, color=MUTED, linewidth=0.8)
    ax.hlines(rows, 0, values, colors=colors, linewidth=1.6)
    ax.scatter(values, rows, s=26, c=colors, zorder=3)
    canvas.name_axes(ax, scale_title(scale, model.positive_class))
    if not len(shown):
        canvas.say(ax, "Every coefficient is zero")
    largest = f"The largest {len(shown)} of " if len(shown) < len(traces.keys) else ""
    status = f", relaxed with blend {model.blend:g}" if model.blend < 1 else ""
    status += "" if model.converged else "; NOT certified"
    canvas.footnote(ax, f"{largest}{len(traces.keys):,} non-zero at λ = {model.lambda_:.3g}{status}")
    return ax


def plot_residuals(
    model: Model,
    X: Any,
    y: Any = None,
    *,
    weights: Any = None,
    output: Any = None,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """Residuals, times the root of their weight, against predictions. `options` go to `predict`."""
    if model.family.coupled:
        other = "survival" if model.family.is_survival else "calibration"
        raise InputError(f"A {model.family.name} model has no plot of residuals; use {other!r}.")
    unit = {"exposure": 1.0} if model.family.fits_rates and model.training.has_exposure else {}
    eta, values, weights = _against(model, X, y, weights, options, unit)
    position, used = output_positions(model, output)[0], weights > 0
    residuals = (checks.deviance_residuals(model, eta, values)[position] * np.sqrt(weights))[used]
    eta, scaled = eta[position, used], "" if (weights[used] == 1).all() else ", times √weight"
    ax = canvas.prepared(ax)
    ax.axhline(0, color=MUTED, linewidth=0.8)
    ax.plot(
        eta,
        residuals,
        "o",
        ms=float(np.clip(70 / len(eta) ** 0.5, 1, 4)),
        mew=0,
        alpha=0.5,
        color=BLUE,
        rasterized=len(eta) > _MOST_VECTOR_POINTS,
    )
    if model.family.quadratic:
        # Deviance residuals are skewed, so that only these should average zero.
        trend = checks.grouped(eta, residuals, np.ones(len(eta)), min(12, len(eta) // 15))
        ax.plot(trend.predicted, trend.observed, "o-", ms=3.5, color=RED, label="mean of a group of rows")
        canvas.legend_above(ax)
        name = f" {shortened(model.output_names[position])}" if model.family.n_outputs > 1 else ""
        canvas.name_axes(ax, f"Predicted{name}", f"Observed less predicted{scaled}")
    else:
        canvas.name_axes(ax, f"Linear predictor{for_class(model.positive_class)}", "Deviance residual")
    return ax


def plot_calibration(
    model: Model,
    X: Any,
    y: Any = None,
    *,
    groups: int = 10,
    weights: Any = None,
    output: Any = None,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """The observed mean, with a 95% interval, against the predicted one in `groups` of rising prediction.

    With an exposure, or an offset under a log link, both are rates, and each row counts by its size.
    """
    if model.family.is_survival:
        raise InputError("For a Cox model use 'survival', which holds its curves against Kaplan-Meier's.")
    eta, values, weights = _against(model, X, y, weights, options, checks.unit_of(model))
    return draw_calibration(model, eta, values, weights, whole_number(groups, "groups"), output, ax)


def draw_calibration(
    model: Model, eta: Array, y: Array, weights: Array, groups: int, output: Any, ax: Axes | None
) -> Axes:
    """The calibration plot from the linear predictor and the encoded response, both per `checks.unit_of`."""
    positions, mean, classes = output_positions(model, output), model.family.mean(eta), model.classes
    ax = canvas.prepared(ax, 4.4, 4.8)
    for rank, position in enumerate(positions):
        table = checks.grouped(mean[position], y[position], weights, groups, classes is not None)
        color = PALETTE[rank % len(PALETTE)]
        ax.plot(
            table.predicted,
            table.observed,
            marker="os^Dv"[rank % 5],
            ms=4.5,
            linewidth=1 if len(positions) > 1 else 0,
            color=color,
            label=shortened(model.output_names[position]),
        )
        if len(positions) == 1:
            ax.vlines(table.predicted, table.lower, table.upper, color=color, linewidth=1, alpha=0.6)
    limits = (-0.02, 1.02) if classes and ax.get_ylim()[1] > 0.6 else (*ax.get_xlim(), *ax.get_ylim())
    ends = min(limits), max(limits)
    ax.plot(ends, ends, color=FAINT, linewidth=1, zorder=0)
    ax.set(xlim=ends, ylim=ends)
    which = ""
    if len(positions) > 1:
        canvas.legend(ax, loc="best", ncols=1 + len(positions) // 7)
    elif classes is not None or len(mean) > 1:
        which = f" of {shortened(model.output_names[positions[0] if len(mean) > 1 else 1])}"
    if unit := checks.unit_of(model):
        per = " and ".join({"exposure": "unit of exposure", "offset": "exp(offset)"}[role] for role in unit)
        canvas.name_axes(ax, f"Predicted rate, per {per}", "Observed rate")
    elif classes is None:
        canvas.name_axes(ax, f"Predicted mean{which}", "Observed mean")
    else:
        canvas.name_axes(ax, f"Predicted probability{which}", "Observed share")
    return ax


def plot_survival(
    model: Model,
    X: Any,
    y: Any = None,
    *,
    groups: int = 3,
    strata: Any = None,
    weights: Any = None,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """A Cox model's mean survival curve in `groups` of rising risk, or each row's if there are at most 9.

    With `y`, a `Survival`, each group's Kaplan-Meier curve is drawn beside it.
    """
    if not model.family.is_survival:
        raise InputError(f"Survival curves need a Cox model, not a {model.family.name} one.")
    X = model.training.read(X)
    outcome = None if y is None else checks.observed(model, X, y)
    if strata is None and y is not None:
        strata = y.strata
    return draw_survival(model, X, outcome, strata, weights, whole_number(groups, "groups"), ax, options)


def draw_survival(
    model: Model,
    X: Any,
    outcome: Array | None,
    strata: Any,
    weights: Any,
    groups: int,
    ax: Axes | None,
    options: dict[str, Any],
) -> Axes:
    """The survival plot from the encoded response. Curves are read at even times, not at any row's own."""
    assert model.baseline is not None
    risk = model.predict(X, kind="link", **options)
    if outcome is not None:
        _require_same_rows(len(risk), outcome)
    apart = outcome is None and len(risk) <= len(PALETTE)
    weights = np.ones(len(risk)) if apart else checks.row_weights(model, X, weights, len(risk))
    if apart:
        members, names = list(np.arange(len(risk))[:, None]), [f"row {row}" for row in range(len(risk))]
    else:
        used = np.flatnonzero(weights)
        members = [used[rows] for rows in checks.by_prediction(risk[used], groups)]
        names = _risk_names(len(members))
    moments, follow_up = model.baseline.times, model.baseline.follow_up
    times = np.linspace(
        min(0, moments.min()), 1.02 * moments.max() if follow_up is None else follow_up.max(), 200
    )
    shares = np.zeros((len(members), len(risk)))
    for share, rows in zip(shares, members, strict=True):
        share[rows] = weights[rows] / weights[rows].sum()
    curves = checks.mean_survival(model, X, shares, times, strata=strata, **options)

    ax = canvas.prepared(ax)
    colors = [PALETTE[rank % len(PALETTE)] for rank in range(len(members))]
    if len(members) == 3:
        colors = [BLUE, PALETTE[2], RED]
    for curve, rows, color in zip(curves, members, colors, strict=True):
        ax.step(times, curve, where="post", color=color, linewidth=1.8)
        if outcome is not None:
            followed = times[times <= outcome[0, rows].max()]
            estimate = checks.kaplan_meier(outcome[:, rows], weights[rows], followed)
            ax.step(followed, estimate, where="post", color=color, linewidth=1, linestyle=(0, (2, 1)))
    if outcome is not None:
        ax.plot([], color=INK, linewidth=1.8, label="model")
        ax.plot([], color=INK, linewidth=1, linestyle=(0, (2, 1)), label="Kaplan-Meier")
        canvas.legend(ax, loc="best")
    ax.set(xlim=(times[0], times[-1] or 1), ylim=(0, 1.02))
    canvas.name_axes(ax, shortened(model.training.roles.get("time", "Time")), "Probability of survival")
    canvas.label_ends(ax, times[-1] or 1, np.fmin.reduce(curves, axis=1, initial=1), names, colors)
    if np.isnan(curves).any():
        canvas.footnote(ax, "A curve stops where the follow-up of its strata ends")
    return ax


def _risk_names(count: int) -> list[str]:
    known = {1: ["all rows"], 2: ["low risk", "high risk"], 3: ["low risk", "middle risk", "high risk"]}
    return known.get(count, [f"risk group {rank + 1}" for rank in range(count)])


def _against(
    model: Model, X: Any, y: Any, weights: Any, options: dict[str, Any], unit: dict[str, Any]
) -> tuple[Array, Array, Array]:
    """The linear predictor and the encoded response, both (outputs, rows) and per `unit`, and the weights."""
    X = model.training.read(X)
    eta = np.atleast_2d(model.predict(X, kind="link", **options).T)
    values = checks.observed(model, X, y)
    _require_same_rows(eta.shape[1], values)
    if len(values) != len(eta):
        raise InputError(f"The model has {len(eta)} responses, but y has {len(values)}.")
    weights = checks.row_weights(model, X, weights, eta.shape[1])
    if not unit:
        return eta, values, weights
    # Predicted afresh and not by subtraction, so that equal rates stay equal to the last digit.
    per_unit = np.atleast_2d(model.predict(X, kind="link", **options | unit))
    sizes = np.exp(eta - per_unit)[0]
    return per_unit, values / sizes, weights * sizes


def _require_same_rows(rows: int, y: Array) -> None:
    if y.shape[1] != rows:
        raise InputError(f"X has {rows} rows, but y has {y.shape[1]}.")
