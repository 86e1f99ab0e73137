"""Read one sheet of a spreadsheet."""

import datetime
from functools import partial
from typing import Any

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from shrinkage.errors import InputError
from shrinkage.tables import layout
from shrinkage.tables.conventions import Conventions
from shrinkage.tables.names import required
from shrinkage.tables.text import as_label


def read_workbook(content: pa.Buffer, conventions: Conventions) -> tuple[pa.Table, str | None]:
    """The table, and the decimal mark of its text cells if that is known."""
    try:
        rows = _rows(CalamineWorkbook.from_filelike(pa.BufferReader(content)), conventions.sheet)
    except CalamineError as error:
        raise InputError(f"it is not a readable spreadsheet ({error}). Save it as xlsx or CSV") from error
    names, start = layout.find_header([list(map(as_label, row)) for row in rows[:200]], conventions.header)
    body = [row for row in rows[start:] if conventions.new_rows or any(str(cell).strip() for cell in row)]
    columns = list(zip(*body, strict=True)) or [()] * len(names)
    decimal = conventions.decimal or layout.decimal_mark(
        [cell for cell in column if isinstance(cell, str)] for column in columns
    )
    absent, arrays = set(conventions.missing_words), []
    for name, column in zip(names, columns, strict=True):
        cells = [None if isinstance(cell, str) and cell.strip() in absent else cell for cell in column]
        arrays.append(_array(cells, decimal or ".", conventions.is_text(name)))
    return pa.table(arrays, names=names), decimal


def _rows(book: CalamineWorkbook, sheet: str | None) -> list[list[Any]]:
    """The rows of the sheet asked for, or else of the first visible one that holds a table."""
    names = [entry.name for entry in book.sheets_metadata if entry.visible == SheetVisibleEnum.Visible]
    names = names if sheet is None else [required(sheet, book.sheet_names, "sheet")]
    load = partial(book.get_sheet_by_name, load_merged_cells=False)
    tables = (entry for entry in map(load, names) if entry.width > 1 and entry.height > 1)
    return (next(tables, None) or load((names or book.sheet_names)[0])).to_python()


def _array(cells: list[Any], decimal: str, as_text: bool) -> pa.Array:
    kinds = {type(cell) for cell in cells if cell is not None}
    if not as_text:
        if kinds <= {int, float}:
            whole = all(cell is None or (abs(cell) < 2**53 and cell == int(cell)) for cell in cells)
            return pa.array(cells, pa.float64()).cast(pa.int64() if whole else pa.float64())
        if kinds in ({bool}, {datetime.date}, {datetime.datetime}, {datetime.time}, {datetime.timedelta}):
            return pa.array(cells)
    # True numbers among text are spelled as the text is, so that the column is read in one way.
    texts = [as_label(cell).replace(".", decimal) if isinstance(cell, float) else cell for cell in cells]
    return pa.array([None if cell is None else as_label(cell) for cell in texts], pa.string())
