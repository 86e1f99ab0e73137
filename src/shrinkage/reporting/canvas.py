"""What every matplotlib plot shares. No global setting is changed."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.text import Text
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from shrinkage._support.arrays import Array
from shrinkage.reporting.fonts import supply_fonts
from shrinkage.reporting.style import FAINT, INK, LAMBDA_LABEL, MUTED, RED, labels_for, spread

SMALL = 9  # points, for labels inside a plot
# A user's names are never mathematics, whatever dollar signs or underscores they hold.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
# The labels that matplotlib gives to what has none.
_UNLABELLED = re.compile(r"(_child\d+|_container\d+|_nolegend_)?")


def prepared(ax: Axes | None, height: float = 4.0, width: float = 6.4) -> Axes:
    """The given axes, or those of a new figure, with an open frame."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(width, height), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(MUTED)
    ax.tick_params(color=MUTED, labelsize=SMALL)
    return ax


def name_axes(ax: Axes, x: str, y: str = "") -> None:
    """Label both axes."""
    ax.set_xlabel(x, **LITERAL)
    ax.set_ylabel(y, **LITERAL)


def footnote(ax: Axes, text: str) -> Text:
    """A remark under the horizontal axis's label, and under any earlier remark."""
    above = next((own for own in reversed(ax.texts) if own.get_gid() == "footnote"), ax.xaxis.label)
    note = ax.annotate(text, (0.5, 0), (0, -4), above, "offset points", gid="footnote", **LITERAL)
    note.set(ha="center", va="top", color=MUTED, fontsize=SMALL - 1)
    return note


def explain_end(ax: Axes, reason: str | None) -> None:
    """Say why the grid ends where it does, if it was stopped."""
    if reason:
        footnote(ax, f"Stopped early: {reason}")


def say(ax: Axes, text: str) -> None:
    """Explain, in the middle of the axes, why there is nothing to see."""
    ax.text(0.5, 0.6, text, transform=ax.transAxes, ha="center", color=MUTED, **LITERAL)


def legend(ax: Axes, **options: Any) -> None:
    """A legend without a box. Unlike matplotlib's own, it lists a name that starts with an underscore."""
    drawn: list[Any] = [*ax.lines, *ax.collections, *ax.patches, *ax.containers]
    if handles := [own for own in drawn if not _UNLABELLED.fullmatch(str(own.get_label() or ""))]:
        box = ax.legend(handles, [""] * len(handles), **({"frameon": False, "fontsize": SMALL} | options))
        for text, handle in zip(box.get_texts(), handles, strict=True):
            text.set(text=handle.get_label(), **LITERAL)


def legend_above(ax: Axes) -> None:
    """A legend in one row above the axes, where it hides nothing."""
    legend(ax, loc="lower right", bbox_to_anchor=(1, 1), ncols=3, borderaxespad=0, handletextpad=0.4)


def mark(ax: Axes, positions: Mapping[str, float]) -> None:
    """A vertical line for each of up to three rules."""
    for (label, position), dashes in zip(positions.items(), ("--", ":", "-."), strict=False):
        ax.axvline(position, color=INK, linestyle=dashes, linewidth=1, label=label, clip_on=False)


def flag_uncertified(ax: Axes, positions: Array, converged: Array) -> None:
    """A cross on the horizontal axis at each fit that is not certified."""
    if not converged.all():
        failed = positions[~converged]
        style: dict[str, Any] = {"transform": ax.get_xaxis_transform(), "clip_on": False, "color": RED}
        ax.plot(failed, np.full(len(failed), 0.02), "x", ms=4, label="not certified", **style)


def log_ticks(axis: Axis, low: float, high: float) -> None:
    """Plain numbers at round values, on a logarithmic axis from `low` to `high`."""
    decades = np.log10(high / low)
    if decades > 0.8:
        axis.set_major_locator(LogLocator(subs=(1.0,) if decades > 2.3 else (1.0, 2.0, 5.0), numticks=8))
    else:  # powers of ten would give few ticks, or none
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_locator(NullLocator())


def lambda_axis(ax: Axes, lambdas: Array, margin: float = 0.0) -> None:
    """Lambda falls from left to right, as models grow. A grid that reaches 0 is linear near there."""
    positive = lambdas[lambdas > 0]
    if len(positive) == len(lambdas):
        ax.set_xscale("log")
        log_ticks(ax.xaxis, positive.min(), positive.max())
    elif len(positive):
        ax.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(positive.min())), linscale=0.4)
        ax.xaxis.set_major_formatter("{x:g}")
        ax.xaxis.set_minor_locator(NullLocator())
    if lambdas[0] > lambdas[-1]:
        scale = ax.xaxis.get_transform()
        ends = scale.transform(lambdas[[0, -1]])
        ends = scale.inverted().transform(ends + margin * (ends - ends[::-1])) if margin else lambdas[[0, -1]]
        ax.set_xlim(*ends)
    ax.set_xlabel(LAMBDA_LABEL, **LITERAL)


def named_rows(ax: Axes, names: Sequence[Any]) -> Array:
    """One row for each name, from the top down. Returns their positions."""
    rows = np.arange(len(names))
    ax.set_yticks(rows, labels_for(names, min(36, int(5 * ax.figure.bbox.width / ax.figure.dpi))), **LITERAL)
    ax.set_ylim(max(len(names), 1) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    ax.set_axisbelow(True)
    ax.grid(axis="y", color=FAINT, alpha=0.35, linewidth=0.6)
    return rows


def height_for(rows: int) -> float:
    """Inches for a figure with so many named rows."""
    return 1.2 + 0.22 * max(rows, 4)


def label_ends(ax: Axes, x: float, ends: Array, names: Sequence[str], colors: Sequence[str]) -> None:
    """Name lines beside their right ends at `x`, in a margin inside the axes, so that no two names touch.

    Names beyond those that fit the height are left out, so the most important should come first.
    """
    points = 72 / ax.figure.dpi
    width, height = ax.bbox.width * points, ax.bbox.height * points
    gap = 1.4 * SMALL / height
    count = min(len(names), int(1 / gap))
    if not count:
        return
    low, high = ax.get_ylim()
    places = spread((ends[:count] - low) / (high - low), gap, gap / 2, 1 - gap / 2)
    most = max(8, int(0.3 * width / (0.6 * SMALL)))
    style: dict[str, Any] = {
        "va": "center",
        "color": INK,
        "fontsize": SMALL,
        "annotation_clip": False,
    } | LITERAL
    labels = [
        ax.annotate(name, (x, end), (1, place), textcoords="axes fraction", **style)
        for name, end, place in zip(labels_for(names, most), ends, places, strict=False)
    ]
    supply_fonts(ax)
    leader = 16 / width
    margin = min(0.5, max(label.get_window_extent().width for label in labels) * points / width + leader)
    start, scale = ax.get_xlim()[0], ax.xaxis.get_transform()
    ticks = [tick for tick in ax.get_xticks() if min(start, x) <= tick <= max(start, x)]
    left, right = scale.transform(np.array([start, x]))
    ax.set_xticks(ticks)
    ax.set_xlim(start, scale.inverted().transform(np.array([left + (right - left) / (1 - margin)]))[0])
    ax.spines["bottom"].set_bounds(start, x)
    for label, end, place, color in zip(labels, ends, places, colors, strict=False):
        label.set_x(1 - margin + leader)
        ax.plot(
            1 - margin + leader * np.array([0.1, 0.6, 0.85]),
            [(end - low) / (high - low), place, place],
            transform=ax.transAxes,
            color=color,
            linewidth=0.8,
        )
