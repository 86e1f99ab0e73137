"""The panel's Bokeh charts. They start empty: the page's script fills their named sources."""

from typing import Any

from bokeh.core.properties import value
from bokeh.embed import json_item
from bokeh.models import (
    BasicTickFormatter,
    ColumnDataSource,
    FixedTicker,
    HoverTool,
    PrintfTickFormatter,
    Range1d,
)
from bokeh.models.annotations.geometry import Span
from bokeh.plotting import figure

from shrinkage.reporting.style import BLUE, FAINT, INK, LAMBDA_LABEL, MUTED, RED

_FONT = "system-ui, sans-serif"


def chart_items() -> dict[str, Any]:
    """Each chart as Bokeh's JSON, by the name of the element that shows it."""
    return {chart.name: json_item(chart) for chart in (_paths(), _curve(), _geometry())}


def _source(name: str, *columns: str) -> ColumnDataSource:
    return ColumnDataSource({column: [] for column in columns}, name=name)


def _chart(name: str, along_lambda: bool) -> Any:
    options: dict[str, Any] = {
        "x_axis_type": "log" if along_lambda else "linear",
        "x_range": Range1d(start=10, end=1),
        "y_range": Range1d(start=0, end=1),
        "sizing_mode": "stretch_both",
        "toolbar_location": None,
        "tools": "",
    }
    chart: Any = figure(name=name, outline_line_color=None, min_border=4, **options)
    chart.grid.grid_line_color = None
    for axis in chart.axis:
        axis.update(
            axis_line_color=MUTED,
            major_tick_line_color=MUTED,
            major_tick_in=0,
            minor_tick_line_color=None,
            major_label_text_font=_FONT,
            major_label_text_font_size="12px",
            major_label_text_color=INK,
            axis_label_text_font=_FONT,
            axis_label_text_font_style="normal",
            axis_label_text_color=INK,
            formatter=BasicTickFormatter(power_limit_high=6, power_limit_low=-4),
        )
    if along_lambda:
        chart.xaxis.axis_label = LAMBDA_LABEL
        chart.xaxis.ticker = FixedTicker(ticks=[])
        chart.xaxis.formatter = PrintfTickFormatter(format="%g")
        chart.add_layout(
            Span(name="cursor", dimension="height", line_color=INK, line_width=1.5, level="underlay")
        )
    return chart


def _text(chart: Any, name: str, **options: Any) -> None:
    # The text glyph, unlike a label, never reads a user's name as mathematics.
    style = {
        "text_font": value(_FONT),
        "text_font_size": "12px",
        "text_baseline": "middle",
        "text_color": INK,
    }
    chart.text("x", "y", "text", source=_source(name, "x", "y", "text"), **(style | options))


def _lines(chart: Any, name: str, **style: Any) -> Any:
    return chart.multi_line("xs", "ys", source=_source(name, "xs", "ys"), **style)


def _band(chart: Any, color: str, alpha: float) -> None:
    chart.varea("x", "low", "high", source=_source("band", "x", "low", "high"), color=color, alpha=alpha)


def _paths() -> Any:
    chart = _chart("paths", along_lambda=True)
    _band(chart, FAINT, 0.5)
    _lines(chart, "zero", color=MUTED, line_width=0.7)
    _lines(chart, "truth", color=MUTED, line_dash="dotted")
    source = _source("lines", "xs", "ys", "color", "width", "name")
    lines = chart.multi_line("xs", "ys", color="color", line_width="width", source=source)
    chart.add_tools(HoverTool(renderers=[lines], tooltips="@name", line_policy="interp"))
    chart.multi_line("xs", "ys", color="color", source=_source("leaders", "xs", "ys", "color"))
    _text(chart, "labels")
    chart.scatter(
        "x", "y", color="color", line_color="white", size=9, source=_source("now", "x", "y", "color")
    )
    return chart


def _curve() -> Any:
    chart = _chart("curve", along_lambda=True)
    _band(chart, BLUE, 0.14)
    _lines(chart, "mean", color=BLUE, line_width=2.2)
    _lines(chart, "half", color=RED, line_width=1.6, line_dash="dashed")
    _lines(chart, "rules", color=MUTED, line_dash="dotted")
    _text(chart, "labels", text_color=MUTED, background_fill_color="white", text_align="center", padding=2)
    chart.scatter("x", "y", marker="x", color=RED, size=7, source=_source("uncertified", "x", "y"))
    chart.scatter("x", "y", color=INK, line_color="white", size=10, source=_source("now", "x", "y"))
    return chart


def _geometry() -> Any:
    chart = _chart("geometry", along_lambda=False)
    for dimension in ("width", "height"):
        chart.add_layout(Span(location=0, dimension=dimension, line_color=MUTED, line_width=0.7))
    _lines(chart, "contours", color=RED, alpha=0.25)
    chart.patches("xs", "ys", color=BLUE, fill_alpha=0.18, line_width=2, source=_source("region", "xs", "ys"))
    _lines(chart, "touching", color=RED, line_width=2)
    _lines(chart, "trail", color=MUTED, line_dash="dotted")
    chart.scatter(
        "x", "y", marker="cross", color=RED, size=11, line_width=2, source=_source("best", "x", "y")
    )
    chart.scatter("x", "y", color=INK, line_color="white", size=11, source=_source("now", "x", "y"))
    return chart
