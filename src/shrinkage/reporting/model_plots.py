"""Plots of one model: its coefficients, and how it fits the rows that it is given."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from shrinkage._support.arguments import whole_number
from shrinkage.errors import InputError
from shrinkage.models.evaluation.new_rows import against
from shrinkage.models.model import Model
from shrinkage.reporting import canvas, checks, evaluation_plots
from shrinkage.reporting.style import BLUE, MUTED, RED, shortened
from shrinkage.reporting.traces import Traces, for_class, output_positions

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
    colors = np.where(np.isnan(traces.units[shown]), MUTED, np.where(values > 0, BLUE, RED)).tolist()
    ax.axvline(0, color=MUTED, linewidth=0.8)
    ax.hlines(rows, 0, values, colors=colors, linewidth=1.6)
    ax.scatter(values, rows, s=26, c=colors, zorder=3)
    canvas.name_axes(ax, traces.title + for_class(model.positive_class))
    if not len(shown):
        canvas.say(ax, "Every coefficient is zero")
    largest = f"The largest {len(shown)} of " if len(shown) < len(traces.keys) else ""
    status = f", relaxed with blend {model.blend:g}" if model.blend < 1 else ""
    status += "" if model.converged else "; NOT certified"
    canvas.footnote(ax, f"{largest}{len(traces.keys):,} non-zero at λ = {model.lambda_:.3g}{status}")
    return ax


def plot_residuals(
    model: Model, X: Any, y: Any = None, *, output: Any = None, ax: Axes | None = None, **options: Any
) -> Axes:
    """Residuals, times the root of their weight, against predictions. `options` are as for `evaluate`.

    Under a link they are deviance residuals, and otherwise the observed less the predicted value.
    """
    family = model.family
    if family.is_survival or family.kind == "classes":
        other = "survival" if family.is_survival else "calibration"
        raise InputError(f"The {family.name} family has no plot of residuals; use {other!r}.")
    link, response = against(model, model.training.read(X), y, **options)
    eta, weights = link if response.offset is None else link + response.offset, response.weights
    position, used, mean = output_positions(model, output)[0], weights > 0, family.mean(eta)
    if plain := family.link_name in ("identity", "sorted"):
        across, residuals = mean[position], (response.y - mean)[position]
    else:
        across, residuals = eta[0], np.sign(response.y - mean)[0] * np.sqrt(family.deviances(eta, response.y))
    across, residuals = across[used], (residuals * np.sqrt(weights))[used]
    ax = canvas.prepared(ax)
    ax.axhline(0, color=MUTED, linewidth=0.8)
    size, many = float(np.clip(70 / len(across) ** 0.5, 1, 4)), len(across) > _MOST_VECTOR_POINTS
    ax.plot(across, residuals, "o", ms=size, mew=0, alpha=0.5, color=BLUE, rasterized=many)
    if family.quadratic:  # only these residuals should average zero
        trend = checks.grouped(across, residuals, np.ones(len(across)), min(12, len(across) // 15))
        ax.plot(trend.predicted, trend.observed, "o-", ms=3.5, color=RED, label="mean of a group of rows")
        canvas.legend_above(ax)
    if plain:
        name = f" {shortened(model.output_names[position])}" if family.n_outputs > 1 else ""
        scaled = "" if (weights[used] == 1).all() else ", times √weight"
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
    output: Any = None,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """The calibration plot of `model.evaluate(X, y, **options)`, in `groups` of rising prediction."""
    return evaluation_plots.plot_calibration(
        model.evaluate(X, y, **options), groups=groups, output=output, ax=ax
    )
