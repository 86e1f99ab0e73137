"""What all results have in common."""

from html import escape
from typing import Any

from shrinkage.families import Family

_ROWS_SHOWN = 20


class Result:
    """A result describes itself in `summary`, and tabulates itself in `to_frame`."""

    def summary(self) -> str:
        """A few lines of plain text."""
        raise NotImplementedError

    def to_frame(self) -> Any:
        """A pandas DataFrame."""
        raise NotImplementedError

    def plot(self, *arguments: Any, **options: Any) -> Any:
        """Draw this result with matplotlib and return the `Axes`; `ax=` draws into yours."""
        from shrinkage.reporting.plots import plot

        return plot(self, *arguments, **options)

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return f"<pre>{escape(self.summary())}</pre>"


def positive_class(family: Family) -> Any:
    """The class whose probability a model of two classes predicts. None for any other model."""
    return family.classes[1] if family.kind == "binary" else None


def class_line(family: Family) -> list[str]:
    """A line for a summary, if one class is modelled."""
    positive = positive_class(family)
    return [] if positive is None else [f"positive class: {positive!r}"]


def data_frame(columns: dict[str, Any], **options: Any) -> Any:
    """A pandas DataFrame; pandas is imported only now."""
    import pandas

    return pandas.DataFrame(columns, **options)


def text_table(
    header: list[str], rows: list[list[Any]], total: int | None = None, most: int = _ROWS_SHOWN
) -> str:
    """Aligned plain text: the first column to the left, the rest to the right. `total` counts unseen rows too."""
    cells = [header] + [
        [f"{cell:.5g}" if isinstance(cell, float) else str(cell) for cell in row] for row in rows[:most]
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip() for row in cells
    ]
    hidden = (len(rows) if total is None else total) - (len(cells) - 1)
    return "\n".join([*lines, f"... and {hidden:,} more; see `to_frame()`"] if hidden > 0 else lines)
