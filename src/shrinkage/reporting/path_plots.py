"""Each coefficient along a path."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from shrinkage._support.arguments import require_choice, whole_number
from shrinkage._support.arrays import Array
from shrinkage.models.criteria import degrees_of_freedom
from shrinkage.models.lars import LarsPath
from shrinkage.models.path import Path
from shrinkage.models.results import positive_class
from shrinkage.reporting import canvas
from shrinkage.reporting.curve_plots import marked_rules
from shrinkage.reporting.style import FAINT, MUTED, PALETTE, counted
from shrinkage.reporting.traces import Traces, for_class
from shrinkage.tuning.result import CrossValidation

# More lines than this are a solid mass; a band shows the range of the rest.
_MOST_LINES = 250
_NAMED_IN_FULL = 12


def plot_path(
    result: Path | CrossValidation,
    *,
    x: str | None = None,
    labels: int | None = None,
    scale: str = "sd",
    output: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Each coefficient along the path. For a cross-validation the rules are marked too.

    Parameters
    ----------
    x : {"lambda", "l1_norm", "df"}, optional
        The horizontal axis: by default lambda, and for `lars` the norm of the coefficients per standard
        deviation, in which its path is piecewise linear.
    labels : int, optional
        How many of the largest coefficients are coloured and named: by default all of up to 12, or else 9.
    scale : {"sd", "original"}
        Coefficients per standard deviation of their column, which can be compared, or in the user's units.
    output : optional
        The one class or response to draw; by default all.
    """
    path, marks = (result.path, marked_rules(result)) if isinstance(result, CrossValidation) else (result, {})
    knotted = isinstance(path, LarsPath)
    x = ("l1_norm" if knotted else "lambda") if x is None else x
    traces, (positions, title) = Traces.of(path, scale, output), _horizontal(path, x)
    labels = None if labels is None else whole_number(labels, "labels", 0)
    ax = canvas.prepared(ax)
    if knotted and len(path) <= 40:
        ax.vlines(positions, 0, 1, transform=ax.get_xaxis_transform(), color=FAINT, linewidth=0.5, zorder=0)
    canvas.name_axes(ax, title, traces.title + for_class(positive_class(path.family)))
    if x == "lambda" and not knotted:
        canvas.lambda_axis(ax, positions)
    elif np.ptp(positions) > 0:
        ax.set_xlim(*sorted([positions.min(), positions.max()], reverse=x == "lambda"))
    canvas.explain_end(ax, path.stop_reason)
    return draw_traces(ax, positions, traces, path.converged, marks, labels, rising=x != "lambda")


def _horizontal(path: Path, x: str) -> tuple[Array, str]:
    require_choice(x, ("lambda", "l1_norm", "df"), "x")
    if x == "l1_norm":
        norms = np.abs(path.slopes).sum(axis=2) @ path.training.deviations[path.columns]
        return norms, "L1 norm of the standardised coefficients"
    if x == "df":
        return degrees_of_freedom(path), "Degrees of freedom"
    return path.lambdas, "λ"


def draw_paths(lambdas: Array, values: Array, names: Any, ylabel: str, ax: Axes | None = None) -> Axes:
    """Any named series (lambdas, series) against lambda, in the manner of `plot_path`."""
    used = np.flatnonzero(values.any(axis=0))
    ax = canvas.prepared(ax)
    canvas.name_axes(ax, "", ylabel)
    canvas.lambda_axis(ax, lambdas)
    traces = Traces(values[:, used], np.ones(len(used)), used, tuple(names), ("",))
    return draw_traces(ax, lambdas, traces, np.ones(len(lambdas), dtype=bool), {})


def draw_traces(
    ax: Axes,
    positions: Array,
    traces: Traces,
    converged: Array,
    marks: Mapping[str, int],
    labels: int | None = None,
    rising: bool = False,
) -> Axes:
    """Draw into axes whose horizontal range is set. The series that lead, above all at the first mark, are named."""
    order = traces.leading(next(iter(marks.values()), None))
    if labels is None:
        labels = _NAMED_IN_FULL if len(order) <= _NAMED_IN_FULL else len(PALETTE)
    named, grey, rest = np.split(order, [labels, max(labels, _MOST_LINES)])
    colors = [PALETTE[rank % len(PALETTE)] for rank in range(len(named))]
    if len(rest):
        others = traces.values[:, rest]
        ax.fill_between(positions, others.min(axis=1), others.max(axis=1), color=FAINT, alpha=0.8, lw=0)
    lines = np.stack(np.broadcast_arrays(positions, traces.values[:, grey].T), axis=-1)
    ax.add_collection(LineCollection(list(lines), colors=FAINT, linewidths=0.7))
    ax.plot([positions.min(), positions.max()], [0, 0], color=MUTED, linewidth=0.7)
    for rank, (series, color) in enumerate(zip(named, colors, strict=True)):
        ax.plot(
            positions,
            traces.values[:, series],
            color=color,
            linewidth=1.6,
            linestyle="-" if rank < len(PALETTE) else "--",
            marker="o" if len(positions) < 4 else None,
            clip_on=False,
            zorder=3 - rank / len(named),
            gid=traces.name(traces.keys[series]),
        )
    ax.autoscale_view()
    canvas.flag_uncertified(ax, positions, converged)
    canvas.mark(ax, {rule: positions[index] for rule, index in marks.items()})
    canvas.legend_above(ax)
    if not len(order):
        canvas.say(ax, "Every coefficient is zero at every λ")
    elif len(order) > len(named) > 0:
        canvas.footnote(ax, f"In grey: {counted(len(order) - len(named), 'other')}")
    last = int(positions.argmax()) if rising else len(positions) - 1
    names = [traces.name(key) for key in traces.keys[named]]
    canvas.label_ends(ax, positions[last], traces.values[last, named], names, colors)
    return ax
