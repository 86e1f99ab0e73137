"""Maps of a field's coefficients, and of how stable their selection is."""

import math
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator

from shrinkage._support.arguments import require_choice
from shrinkage._support.arrays import Array
from shrinkage.inference.stability.result import Stability
from shrinkage.models.model import Model
from shrinkage.problem.fields import Grid, required_grid
from shrinkage.reporting import canvas
from shrinkage.reporting.style import BLUE, FAINT, INK, MUTED, number, shortened
from shrinkage.reporting.traces import SCALES, for_class, output_positions
from shrinkage.tables.axes import VARIABLE, in_order, is_longitude
from shrinkage.tables.names import listing

_MOST_PANELS = 12
# Beyond this many cells a map is embedded as pixels, which keeps a PDF or SVG small.
_MOST_VECTOR_CELLS = 5000


def plot_map(model: Model, *, scale: str = "sd", output: Any = None, ax: Axes | None = None) -> Axes:
    """The coefficients on the field's grid, with a panel for each class, variable or level.

    `scale` and `output` are as for a path.
    """
    require_choice(scale, SCALES, "scale")
    grid, training = required_grid(model.training.grid), model.training
    outputs = output_positions(model, output)
    values = model.coef.reshape(len(model.coef), -1)[:, outputs]
    values = values * training.deviations[:, None] if scale == "sd" else values
    reach = np.abs(values[grid.positions]).max() or 1.0
    names = [shortened(model.output_names[k]) if model.coef.ndim > 1 else "" for k in outputs]
    ax = draw_cells(grid, values, names, SCALES[scale] + for_class(model.positive_class), (-reach, reach), ax)
    used = int(values[grid.positions].any(axis=1).sum())
    status = "" if model.converged else "; NOT certified"
    canvas.footnote(ax, f"{used:,} of {len(grid.cells):,} cells non-zero at λ = {model.lambda_:.3g}{status}")
    others = np.setdiff1d(np.flatnonzero(values.any(axis=1)), grid.positions)
    if beside := [training.variables.names[i] for i in np.unique(training.variables.sources[others])]:
        canvas.footnote(ax, f"Also in the model: {listing([shortened(name, 20) for name in beside], 3)}")
    return ax


def plot_stability_map(result: Stability, *, ax: Axes | None = None) -> Axes:
    """How often each cell of a field is selected. Dots mark those that reach the threshold."""
    grid, title = required_grid(result.grid), "Share of half-samples"
    ax = draw_cells(grid, result.probability[:, None], [""], title, (0, 1), ax, result.is_selected)
    count, bound = np.isin(result.selected, grid.positions).sum(), number(result.expected_false, 2)
    canvas.footnote(
        ax, f"Dots: {count:,} cells reach {result.threshold:.2f}; at most {bound} expected to be false"
    )
    return ax


def draw_cells(
    grid: Grid, values: Array, outputs: list[str], title: str, limits: tuple[float, float], ax: Axes | None,
    marked: Array | None = None,
) -> Axes:  # fmt: skip
    """Draw `values`, as (columns, outputs), with a dot on the cells of the `marked` columns."""
    shown, panels = _panels(grid, values, outputs)
    dots = _panels(grid, values * 0 + (0 if marked is None else marked[:, None]), outputs)[1]
    places = [_Axis(name, grid.axes[name]) for name in shown]
    sizes = {name: np.nanmax(np.abs(cells)) for name, cells in panels.items()}
    largest = sorted(sizes, key=sizes.__getitem__, reverse=True)[:_MOST_PANELS]
    across = min(len(largest), 2 if len(largest) <= 6 else 3)
    down = math.ceil(len(largest) / across)
    # A map's height over its width: true to the degrees, as long as that is legible.
    is_map = len(places) == 2 and is_longitude(shown[1]) and places[0].is_latitude
    shape = float(np.clip(np.ptp(places[0].edges) / np.ptp(places[1].edges), 0.3, 1.2)) if is_map else 0.6
    ax = canvas.prepared(ax, 1.0 + down * (min(5.2 / across * shape, 4.4) + 0.3 * (len(largest) > 1)))
    colors = colormaps["RdBu" if limits[0] < 0 else "Blues"].with_extremes(bad=FAINT)
    for rank, name in enumerate(name for name in panels if name in largest):
        row, column = divmod(rank, across)
        box = (column / across, 1 - (row + 1) / down, 0.94 / across, 0.82 / down)
        own = ax if len(largest) == 1 else canvas.prepared(ax.inset_axes(box))
        own.set_title(name, fontsize=canvas.SMALL, pad=3, **canvas.LITERAL)
        order = np.ix_(*(place.order for place in places))
        cells, dotted = panels[name][order], dots[name][order] == 1
        if len(places) == 1:
            own.axhline(0, color=MUTED, linewidth=0.8)
            own.plot(places[0].centers, cells, color=BLUE, linewidth=1.5)
            own.plot(places[0].centers[dotted], cells[dotted], "o", ms=3, color=INK)
            own.set_ylim(1.05 * limits[0], 1.05 * limits[1])
        else:
            mesh = own.pcolormesh(places[1].edges, places[0].edges, cells, cmap=colors, clim=limits)
            mesh.set_rasterized(cells.size > _MOST_VECTOR_CELLS)
            up, along = (place.centers[at] for place, at in zip(places, dotted.nonzero(), strict=True))
            own.scatter(along, up, s=9, c="white", edgecolors=INK, linewidths=0.4)
            own.spines[:].set(visible=True, color=MUTED)
            places[0].label(own.yaxis, 6 // down + 1)
        places[-1].label(own.xaxis, 7 // across)
        own.tick_params(labelleft=column == 0, labelbottom=rank + across >= len(largest))
    if len(places) == 2:
        bar = ax.inset_axes((1.02, 0, 0.025, 1 - 0.18 / down * (len(largest) > 1)))
        ax.figure.colorbar(mesh, cax=bar).set_label(title, fontsize=canvas.SMALL, **canvas.LITERAL)
        bar.tick_params(color=MUTED, labelsize=canvas.SMALL)
    canvas.name_axes(ax, shortened(shown[-1]), shortened(shown[0]) if len(places) == 2 else title)
    if len(largest) > 1:  # the frame only holds the panels, and its labels stand clear of their ticks
        ax.set(frame_on=False, xticks=[], yticks=[])
        ax.xaxis.labelpad, ax.yaxis.labelpad = 20, 34
    if len(largest) < len(panels):
        canvas.footnote(ax, f"The {len(largest)} of {len(panels):,} panels with the largest values")
    return ax


def _panels(grid: Grid, values: Array, outputs: list[str]) -> tuple[list[str], dict[str, Array]]:
    """The one or two axes that are drawn, the horizontal one last; and by title, the values on them."""
    names = list(grid.axes)
    ranked = sorted(
        names,
        key=lambda name: (name != VARIABLE, len(grid.axes[name]) > 1, is_longitude(name), _is_latitude(name)),
    )
    shown = ranked[-2:] if len(names) > 1 and ranked[-2] != VARIABLE else ranked[-1:]
    others = [name for name in names if name not in shown]
    spread = grid.spread(values).transpose(*map(names.index, others), len(names), *map(names.index, shown))
    words = [
        [f"{own}" if name == VARIABLE else f"{name} = {own}" for own in grid.axes[name]] for name in others
    ]
    panels = {}
    for place in np.ndindex(spread.shape[: -len(shown)]):
        if not np.isnan(spread[place]).all():
            parts = (own[index] for own, index in zip([*words, outputs], place, strict=True))
            panels[", ".join(filter(None, parts))] = spread[place]
    return shown, panels


def _is_latitude(name: str) -> bool:
    return "lat" in name.lower()


class _Axis:
    """Where the cells of one axis are drawn. Longitudes run on past 180 or 360, so that a region stays whole."""

    def __init__(self, name: str, labels: tuple[Any, ...]) -> None:
        self.name, self.order = name, in_order(name, labels)[0]
        self.labels = np.array(labels)[self.order]
        self.numeric = self.labels.dtype.kind in "iuf"
        self.is_latitude = self.numeric and _is_latitude(name) and np.abs(self.labels).max() <= 90
        self.centers = self.labels.astype(float) if self.numeric else np.arange(len(labels), dtype=float)
        if is_longitude(name):
            self.centers[1:] = self.centers[0] + (np.diff(self.centers) % 360).cumsum()
        halves = np.diff(self.centers) / 2 if len(labels) > 1 else np.full(1, 0.5)
        self.edges = np.append(
            self.centers[0] - halves[0], self.centers + np.append(halves, halves[-1])[: len(labels)]
        )

    def label(self, axis: Any, most: int) -> None:
        """Put about `most` ticks on a matplotlib axis."""
        if not self.numeric:
            step = math.ceil(len(self.labels) / (2 * most))
            axis.set_ticks(
                self.centers[::step], [shortened(own, 10) for own in self.labels[::step]], **canvas.LITERAL
            )
        elif self.is_latitude or is_longitude(self.name):
            axis.set_major_locator(MaxNLocator(most, steps=[1, 2, 3, 6, 9, 10]))
            axis.set_major_formatter(FuncFormatter(lambda value, _: self._degrees(value)))

    def _degrees(self, value: float) -> str:
        value, sides = (value, "SN") if self.is_latitude else ((value + 180) % 360 - 180, "WE")
        return f"{abs(value):g}°{sides[int(value > 0)] if value % 180 else ''}"
