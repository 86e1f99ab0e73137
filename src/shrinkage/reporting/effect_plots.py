"""A model's effects, with a panel for each variable."""

from collections.abc import Mapping
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from shrinkage._support.arguments import whole_number
from shrinkage._support.arrays import Array
from shrinkage.families.base import bounded_exp
from shrinkage.models.base_case import Points, rounded, spelled
from shrinkage.models.effects import Effect, Effects
from shrinkage.models.model import Model
from shrinkage.reporting import canvas
from shrinkage.reporting.style import FAINT, INK, MUTED, PALETTE, capitalized, shortened
from shrinkage.reporting.traces import output_positions
from shrinkage.tables.factors import Input
from shrinkage.tables.names import required

_PANEL_WIDTH, _PANEL_HEIGHT, _PANELS_ACROSS = 3.5, 2.8, 3
_MOST_ROWS, _MOST_LINES = 13, 5


def plot_effects(
    model: Model,
    variable: str | None = None,
    *,
    top: int = 12,
    base: Mapping[str, Any] | None = None,
    output: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """The effect of one `variable`, or of the `top` largest on one scale. It returns the first panel."""
    effects = Effects(model, base)
    names = effects.names[: whole_number(top, "top")]
    if variable is not None:
        names = [required(variable, model.training.variable_positions, "variable")]
    panels = [_Panel(own, effects, output_positions(model, output)) for own in _grid(ax, max(len(names), 1))]
    if not names or names[0] not in effects.names:
        canvas.say(
            panels[0].ax, f"{shortened(names[0])} has no effect" if names else "No variable has an effect"
        )
        return panels[0].ax
    drawn = np.concatenate(
        [[0.0], *(panel.draw(name).ravel() for panel, name in zip(panels, names, strict=True))]
    )
    margin = 0.07 * np.ptp(drawn) or 1.0
    for panel in panels:
        panel.scale(drawn.min() - margin, drawn.max() + margin)
    if variable is None and len(names) < len(effects.names):
        canvas.footnote(panels[-1].ax, f"The largest {len(names)} of {len(effects.names):,} variables")
    return panels[0].ax


def _grid(ax: Axes | None, count: int) -> list[Axes]:
    """So many axes in the place of `ax`, which becomes the first."""
    across = 2 if count == 4 else min(count, _PANELS_ACROSS)
    down = -(-count // across)
    ax = canvas.prepared(ax, *((_PANEL_HEIGHT * down, _PANEL_WIDTH * across) if count > 1 else ()))
    if count == 1 or (place := ax.get_subplotspec()) is None:
        return [ax]
    cells = place.subgridspec(down, across)
    ax.set_subplotspec(cells[0])
    return [ax, *(canvas.prepared(ax.figure.add_subplot(cells[index])) for index in range(1, count))]


class _Panel:
    """One variable's axes. Effects are drawn as ratios where the link has them."""

    def __init__(self, ax: Axes, effects: Effects, outputs: Any) -> None:
        self.ax, self.effects, self.outputs, self.model = ax, effects, list(outputs), effects.model
        self.upright = True  # whether the effect is on the vertical axis

    def shown(self, effects: Array) -> Array:
        return bounded_exp(effects) if self.model.family.ratio_name else effects

    def draw(self, name: str) -> Array:
        """Draw a variable, and return the effects that are shown."""
        self.ax.set_title(
            shortened(name, 36), loc="left", fontsize=canvas.SMALL + 1, color=INK, **canvas.LITERAL
        )
        parts = self.effects.of(name)
        numbers = [axis for axis, points in enumerate(parts[0].axes) if points.kind != "levels"]
        if len(parts) > 1 or not numbers or len(parts[0].axes) > 2:
            return self._rows(name)
        return self._number(parts[0]) if len(parts[0].axes) == 1 else self._pair(parts[0], numbers[0])

    def _each_output(self) -> list[tuple[int, dict[str, Any]]]:
        names, several = self.model.output_names, len(self.outputs) > 1
        return [
            (own, {"color": color, "label": shortened(names[own]) if several else ""})
            for own, color in zip(self.outputs, cycle(PALETTE), strict=False)
        ]

    def _rows(self, name: str) -> Array:
        self.upright, (rows, hidden) = False, self.effects.rows(name).abridged(_MOST_ROWS)
        labels = [
            f"{own} (base)" if own == base else own for own, base in zip(rows.labels, rows.bases, strict=True)
        ]
        places = canvas.named_rows(self.ax, labels)
        for output, style in self._each_output():
            self.ax.plot(self.shown(rows.effects[:, output]), places, "o", ms=5, **style)
        if len(self.outputs) == 1:
            ends = self.shown(np.zeros(1))[0], self.shown(rows.effects[:, self.outputs[0]])
            self.ax.hlines(places, *ends, color=PALETTE[0], linewidth=1.4)
        if hidden:
            self.ax.set_title(f"and {hidden:,} more", loc="right", fontsize=canvas.SMALL - 1, color=MUTED)
        return rows.effects[:, self.outputs]

    def _number(self, effect: Effect) -> Array:
        values, base = _values(effect, effect.inputs[0]), effect.bases[effect.inputs[0]]
        heights, points = effect.at([values]), effect.axes[0]
        for output, style in self._each_output():
            self.ax.plot(values, self.shown(heights[:, output]), linewidth=1.8, **style)
        if points.kind != "bands":
            self.ax.plot(base, self.shown(np.zeros(1)), "o", ms=5, mfc="white", color=INK)
        canvas.name_axes(self.ax, f"{shortened(effect.inputs[0].name)} (base {points.labels[points.base]})")
        return heights[:, self.outputs]

    def _pair(self, effect: Effect, along: int) -> Array:
        """Lines over one number, at a few values of the other input. They are of the first output."""
        own, other, points = effect.inputs[along], effect.inputs[1 - along], effect.axes[1 - along]
        values, (labels, held) = _values(effect, own), _held(effect, other, points)
        # The corners beyond hold few rows.
        low, high = effect.case.quantiles(own, effect.shapes(own)[0], [0.05, 0.95])
        values = np.unique(values.clip(low, high))
        heights = effect.at([held, values] if along else [values, held])[..., self.outputs[0]]
        heights = heights if along else heights.T
        sizes = np.abs(heights).max(axis=1)
        count = min(_MOST_LINES, np.count_nonzero(sizes) if points.kind == "levels" else len(sizes))
        largest = np.sort(np.argsort(-sizes, kind="stable")[:count])
        for line, color in zip(largest, PALETTE, strict=False):
            label = f"{shortened(other.name, 14)} = {shortened(labels[line], 14)}"
            self.ax.plot(values, self.shown(heights[line]), linewidth=1.6, color=color, label=label)
        which = (
            f", for {shortened(self.model.output_names[self.outputs[0]])}" if len(self.outputs) > 1 else ""
        )
        canvas.name_axes(self.ax, shortened(own.name) + which)
        canvas.legend(self.ax, loc="best", fontsize=canvas.SMALL - 1, handlelength=1.2, labelspacing=0.2)
        return heights[largest]

    def scale(self, low: float, high: float) -> None:
        """Set and name the axis of the effects."""
        ax, ratio = self.ax, self.model.family.ratio_name
        *limits, none = self.shown(np.array([low, high, 0.0]))
        name, axis = ("y", ax.yaxis) if self.upright else ("x", ax.xaxis)
        (ax.axhline if self.upright else ax.axvline)(none, color=FAINT, linewidth=0.8, zorder=1)
        ax.set(**{f"{name}scale": "log" if ratio else "linear", f"{name}lim": limits})
        if ratio:
            canvas.log_ticks(axis, *limits)
        title = capitalized(ratio) if ratio else "Effect"
        if self.model.positive_class is not None:
            title += f" for {shortened(self.model.positive_class, 16)}"
        elif len(self.outputs) == 1 < self.model.family.n_outputs:
            title += f" for {shortened(self.model.output_names[self.outputs[0]], 16)}"
        axis.set_label_text(title, **canvas.LITERAL)
        for own in (ax.xaxis, ax.yaxis):
            own.label.set_fontsize(canvas.SMALL)
        if ax.get_legend() is None and not any(own.get_legend() for own in ax.figure.axes):
            canvas.legend(ax, loc="best", fontsize=canvas.SMALL - 1, ncols=1 + len(self.outputs) // 6)


def _values(effect: Effect, input_: Input) -> Array:
    """Where to draw a number: evenly, and on both sides of each break. A long tail would squeeze the rest."""
    shapes, case = effect.shapes(input_), effect.case
    (low, high), breaks = case.span(input_, shapes[0]), np.concatenate([own.breaks for own in shapes])
    breaks = breaks[(low < breaks) & (breaks <= high) & ((breaks < high) | (shapes[0].kind == "bands"))]
    bulk = [*case.quantiles(input_, shapes[0], [0.1, 0.9]), *breaks]
    low, high = max(low, min(bulk) - np.ptp(bulk) / 2), min(high, max(bulk) + np.ptp(bulk) / 2)
    ends = min(low, effect.bases[input_]), max(high, effect.bases[input_])
    return np.unique(np.concatenate([np.linspace(*ends, 60), breaks, np.nextafter(breaks, -np.inf)]))


def _held(effect: Effect, input_: Input, points: Points) -> tuple[list[str], Array]:
    """The values of a product's second input that may get a line: its levels, or a low and a high number."""
    if points.kind in ("levels", "bands"):
        return points.labels, points.values
    ends = effect.case.quantiles(input_, effect.shapes(input_)[0], [0.15, 0.85])
    ends = rounded(ends, np.ptp(ends) / 10)
    return list(map(spelled, ends)), ends
