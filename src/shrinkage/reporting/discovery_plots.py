"""Plots of discoveries: each group with its members, and every column in its place."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from shrinkage._support.arguments import whole_number
from shrinkage.inference.discovery.result import Discoveries, either
from shrinkage.problem.fields import required_grid
from shrinkage.reporting import canvas
from shrinkage.reporting.maps import draw_cells
from shrinkage.reporting.style import BLUE, FAINT, INK, MUTED, PALETTE, shortened

_CHANCE = "Probability of an effect"


def plot_groups(result: Discoveries, *, top: int = 25, ax: Axes | None = None) -> Axes:
    """A bar for each discovery and for the nearest misses, which its variables share by their probabilities."""
    shown = result.shown[: whole_number(top, "top")]
    ax = canvas.prepared(ax, canvas.height_for(len(shown)) + 0.4)
    names = [result.names_of(group) for group in shown]
    rows = canvas.named_rows(ax, [either([shortened(name, 24) for name in own], 1) for own in names])
    ax.set_ylim(max(len(rows), 4) - 0.4, -0.6)
    ax.grid(False)
    for row, group in zip(rows, shown, strict=True):
        widths = result.chances_of(group)
        widths = widths * group.probability / widths.sum()
        color, label = (BLUE, "discovered") if row < result.n_found else (FAINT, "falls short")
        label = label if row in (0, result.n_found) else ""
        ax.barh(row, widths, 0.7, widths.cumsum() - widths, color=color, ec="white", lw=0.7, label=label)
    if not shown:
        canvas.say(ax, "No small group is likelier than not\nto hold an effect")
    ax.axvline(1 - result.fdr, color=INK, linestyle="--", linewidth=1)
    ax.set_xlim(0, 1)
    canvas.legend_above(ax)
    canvas.name_axes(ax, _CHANCE)
    canvas.footnote(ax, _tally(result))
    if any(own[1:] for own in names):
        canvas.footnote(ax, "Each part of a bar is one variable")
    return ax


def plot_columns(result: Discoveries, *, ax: Axes | None = None) -> Axes:
    """Each column's probability against its position, as along a chromosome. A discovery has one colour."""
    ax, chances = canvas.prepared(ax, 3.2), result.column_probability
    others = np.flatnonzero(result.column_discovery == 0)
    ax.plot(others, chances[others], ".", ms=3, color=MUTED, alpha=0.5, rasterized=len(others) > 5000)
    for number, columns in enumerate(sorted(result.groups, key=min)):
        color = PALETTE[number % len(PALETTE)]
        ax.vlines(columns, 0, chances[columns], color=color, linewidth=0.7)
        ax.plot(columns, chances[columns], "o", ms=4, color=color)
    ax.set_ylim(-0.02, 1.03)
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    canvas.name_axes(ax, "Position of the column", _CHANCE)
    canvas.footnote(ax, _tally(result))
    return ax


def plot_discovery_map(result: Discoveries, *, ax: Axes | None = None) -> Axes:
    """Each cell's probability on the field's grid. Dots mark the cells of the discoveries."""
    grid, chances = required_grid(result.training.grid), result.column_probability
    top = float(np.nanmax(chances[grid.positions], initial=0.2))
    ax = draw_cells(grid, chances[:, None], [""], _CHANCE, (0, top), ax, result.column_discovery > 0)
    canvas.footnote(ax, ("Dots: " if result.n_found else "") + _tally(result))
    return ax


def _tally(result: Discoveries) -> str:
    return f"{result.n_found or 'None'} found at a false discovery rate of {result.fdr:g}"
