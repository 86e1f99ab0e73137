"""Find the table among a file's first rows: its header, its column names and its decimal mark."""

from collections.abc import Iterable, Sequence

from shrinkage.errors import InputError
from shrinkage.tables import text
from shrinkage.tables.names import listing, tidy

Rows = Sequence[Sequence[str]]


def header_position(rows: Rows) -> int:
    """The first row that is about as wide as the table. Titles and notes above it are narrower."""
    filled = [sum(1 for cell in row if cell.strip()) for row in rows]
    if not any(filled):
        raise InputError("it is empty")
    needed = min(0.75 * max(filled), max(filled) - 1) if max(filled) > 3 else max(filled)
    # R and pandas leave the corner above the row labels empty, so an empty corner counts as filled.
    wide = (i for i, row in enumerate(rows) if filled[i] and filled[i] + (not row[0].strip()) >= needed)
    position = next(wide)
    names = [tidy(cell) for cell in rows[position] if cell.strip()]
    if len(text.numbers(names, ".") or ()) and names != [str(j) for j in range(len(names))]:
        raise InputError(
            f"its first row holds numbers ({listing(names, 4)}). Add a row of column names above it"
        )
    return position


def decimal_mark(columns: Iterable[Sequence[str]]) -> str | None:
    """The decimal mark that the columns of numbers agree on, or None if they do not show one."""
    marks: set[str] = set()
    for column in columns:
        cells = [tidy(cell) for cell in column if "," in cell or ("." in cell and "." not in marks)]
        if (found := text.decimal_marks(cells)) and text.looks_numeric(cells, [1] * len(cells)):
            marks |= found
    return marks.pop() if len(marks) == 1 else None
