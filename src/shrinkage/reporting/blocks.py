"""The tables and pictures that a report is made of."""

import io
import math
import warnings
from base64 import b64encode
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, NamedTuple

import matplotlib
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from shrinkage.models.results import Result
from shrinkage.reporting.style import number

# A table shows and offers for download at most so many rows.
MOST_SHOWN, MOST_SAVED = 500, 25_000


@dataclass(frozen=True)
class Table:
    """Rows of text, in groups that may have a heading. `saved` is the frame behind its download button.

    `hints` explain the rows that they name, and the row named `chosen` is emphasised.
    """

    name: str
    headings: Sequence[str]
    groups: Sequence[tuple[str, list[list[str]]]]
    caption: str = ""
    saved: Any = None
    hints: Mapping[str, str] = field(default_factory=dict)
    chosen: str | None = None

    @classmethod
    def of(cls, name: str, headings: Sequence[str], rows: Iterable[Sequence[Any]], **others: Any) -> "Table":
        """A table without groups."""
        return cls.grouped(name, headings, (("", *row) for row in rows), **others)

    @classmethod
    def grouped(
        cls,
        name: str,
        headings: Sequence[str],
        rows: Iterable[Sequence[Any]],
        caption: str = "",
        **others: Any,
    ) -> "Table":
        """A table whose rows start with the heading of their group."""
        rows = list(rows)
        if len(rows) > MOST_SHOWN:
            caption = f"These are the first of {len(rows):,}; the download has more. {caption}"
        groups = groupby(rows[:MOST_SHOWN], key=lambda row: row[0])
        cells = [(group, [list(map(_cell, row[1:])) for row in own]) for group, own in groups]
        return cls(name, headings, cells, caption, **others)

    @property
    def length(self) -> int:
        """How many rows it shows."""
        return sum(len(rows) for _, rows in self.groups)

    @property
    def download(self) -> list[list[Any]]:
        """The header and rows of `saved`, as JSON can hold them."""
        split = self.saved.iloc[:MOST_SAVED].to_dict("split")
        return [[_saved(cell) for cell in row] for row in (split["columns"], *split["data"])]


def _cell(value: Any) -> str:
    return "" if value is None or value != value else number(value)


def _saved(value: Any) -> Any:
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value if value is None or isinstance(value, int | float) else str(value)


class Picture(NamedTuple):
    """An SVG image, in base 64."""

    image: str
    title: str
    caption: str


def picture(
    result: Result,
    kind: str | None,
    size: tuple[float, float],
    title: str = "",
    caption: str = "",
    **options: Any,
) -> Picture:
    """One plot of a result, `size` inches large. Its text stays text, which the reader's browser finds fonts for."""
    figure = Figure(figsize=size)
    with warnings.catch_warnings(), matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "report"}):
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        result.plot(kind, ax=figure.subplots(), **options)
        return Picture(b64encode(_svg(figure)).decode(), title, caption)


def _svg(figure: Figure) -> bytes:
    # Left to `savefig`, the layout and the crop would have the figure drawn twice.
    ConstrainedLayoutEngine().execute(figure)
    file, crop, blank = io.BytesIO(), figure.get_tightbbox().padded(0.1), {"Date": None, "Creator": None}
    figure.savefig(file, format="svg", transparent=True, bbox_inches=crop, metadata=blank)
    return file.getvalue()


class Section(NamedTuple):
    """A part of a report: paragraphs, and then a table beside pictures."""

    name: str
    heading: str
    paragraphs: Sequence[str]
    table: Table | None
    pictures: Sequence[Picture]
