"""Find the table among a file's rows: its header and its decimal mark."""

from collections.abc import Iterable, Sequence

from shrinkage.errors import InputError
from shrinkage.tables import text
from shrinkage.tables.names import IN_READ_TABLE, listing, tidy
from shrinkage.tables.text import is_number

Rows = Sequence[Sequence[str]]


def find_header(rows: Rows, header: bool | None) -> tuple[list[str], int]:
    """The column names, and the position of the first row below them.

    The table starts at the first row that is about as wide as any. Titles and notes above it are narrower.
    """
    filled = [sum(1 for cell in row if cell.strip()) for row in rows]
    if not any(filled):
        raise InputError("it is empty")
    needed = min(0.75 * max(filled), max(filled) - 1) if max(filled) > 3 else max(filled)
    # R and pandas leave the corner above the row labels empty, so an empty corner counts as filled.
    wide = (i for i, row in enumerate(rows) if filled[i] and filled[i] + (not row[0].strip()) >= needed)
    position = next(wide)
    names = [tidy(cell) for cell in rows[position]]
    if header is False:  # the first rows of data may have many empty cells
        full = (i for i in range(position) if len(rows[i]) == len(names) and any(map(is_number, rows[i])))
        return [f"V{j + 1}" for j in range(len(names))], next(full, position)
    if header is None and _is_data(names, rows[position + 1 :]):
        gaps = sorted(filter(text.is_placeholder, {cell.strip() for row in rows[position:] for cell in row}))
        declare = (
            "" if set(gaps) <= set(text.MISSING_WORDS) else f". For its missing cells, set `na_values={gaps}`"
        )
        raise InputError(
            f"its first row holds data ({listing(names, 4)}), not column names. Set `header=False`",
            IN_READ_TABLE,
            " to call the columns V1, V2 and so on. If these are names, set `header=True`",
            declare,
        )
    return names, position + 1


def _is_data(first: list[str], below: Rows) -> bool:
    """Whether a row holds numbers, and otherwise only gaps and labels that recur below it."""
    alike = all(
        text.is_number_or_gap(cell) or any(cell == row[j].strip() for row in below if len(row) > j)
        for j, cell in enumerate(first)
    )
    numbers = list(filter(is_number, first)) if alike else []
    return numbers != [str(j) for j in range(len(numbers))]  # pandas numbers its columns


def decimal_mark(columns: Iterable[Sequence[str]]) -> str | None:
    """The decimal mark that the columns of numbers agree on, or None if they do not show one."""
    marks: set[str] = set()
    for column in columns:
        cells = [tidy(cell) for cell in column if "," in cell or ("." in cell and "." not in marks)]
        cells, _ = text.without_symbol(cells)
        if (found := text.decimal_marks(cells)) and text.looks_numeric(cells, [1] * len(cells)):
            marks |= found
    return marks.pop() if len(marks) == 1 else None
