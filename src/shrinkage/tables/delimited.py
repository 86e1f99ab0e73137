"""Read CSV and TSV: CleverCSV sniffs the separator, and Arrow parses."""

import csv
import io
import itertools
from collections.abc import Callable, Collection
from functools import partial

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from shrinkage.errors import InputError
from shrinkage.tables import layout, text
from shrinkage.tables.names import folded, quoted, tidy

_SEPARATORS = ",;\t|"
_MOST_LINES = 10_000
_SAMPLE_LINES = 200
_SAMPLE_CHARACTERS = 100_000  # exceeded only to see the first few lines of a wide file


def read_delimited(
    open_stream: Callable[[], pa.NativeFile],
    *,
    separator: str | None,
    decimal: str | None,
    encoding: str,
    missing_words: Collection[str],
    as_text: Collection[str],
) -> tuple[pa.Table, str | None]:
    """The table, and its decimal mark if that is known. `as_text` holds folded column names."""
    lines = _first_lines(open_stream, encoding)
    separator = separator or _sniff_separator(lines)
    reader = csv.reader(_without_comments(lines, separator), delimiter=separator, skipinitialspace=True)
    sample = [(row, reader.line_num) for row in reader]
    position = layout.header_position([row for row, _ in sample])
    header, header_line = sample[position]
    body = [row for row, _ in sample[position + 1 :] if "".join(row).strip()]
    if not body and len(lines) < _MOST_LINES:
        return pa.table([pa.nulls(0)] * len(header), names=list(map(tidy, header))), decimal
    names = _names(header, body)
    decimal = decimal or layout.decimal_mark(itertools.zip_longest(*body, fillvalue=""))
    if decimal is None and separator == ";":  # where semicolons separate, 1.234 is often a thousand
        _refuse_ambiguous(names, body)

    keys = [str(j) for j in range(len(names))]  # names may be empty or repeated
    ragged = []

    def skip_if_blank(row: arrow_csv.InvalidRow) -> str:
        if row.text.replace(separator, "").strip(' \t"\x1a'):
            ragged.append(row)
            return "error"
        return "skip"

    def parse(options: arrow_csv.ConvertOptions) -> pa.Table:
        reading = arrow_csv.ReadOptions(
            skip_rows=header_line,
            column_names=keys,
            encoding=encoding,
            block_size=min(max(2**22, 256 * max(map(len, lines))), 2**28),
        )
        parsing = arrow_csv.ParseOptions(
            delimiter=separator, newlines_in_values=True, invalid_row_handler=skip_if_blank
        )
        try:
            with open_stream() as stream:
                return arrow_csv.read_csv(stream, reading, parsing, options)
        except pa.ArrowInvalid:
            if not ragged:
                raise
            raise InputError(
                f"the line {quoted(ragged[0].text)} does not have the header's {len(names)} fields, "
                f"but {ragged[0].actual_columns}. Correct or delete it, and put quotes around "
                f"any cell that holds {separator!r}"
            ) from None

    mark = decimal or "."
    texts = {
        key: pa.string() for key, name in zip(keys, names, strict=True) if as_text and folded(name) in as_text
    }
    converting = partial(
        arrow_csv.ConvertOptions,
        null_values=["", *missing_words, *(f" {word}" for word in missing_words)],
        strings_can_be_null=True,
        decimal_point=mark,
    )
    # While a type is open, Arrow keeps the text of the whole file. Naming the likely ones saves that memory.
    first_row = zip(keys, body[0] if body else (), strict=False)
    floats = {
        key: pa.float64() for key, cell in first_row if mark in cell and text.number(cell, mark) is not None
    }
    try:
        table = parse(converting(column_types=floats | texts))
    except pa.ArrowInvalid:
        table = parse(converting(column_types=texts))
    if pa.binary() in table.schema.types:
        raise UnicodeError
    _check_last_quote(table, separator)
    if (blank := _rows_without_values(table)) is not None:
        # A row of NA is a row of missing values, and must keep its place; only bare separators are no row.
        first = parse(arrow_csv.ConvertOptions(include_columns=["0"], column_types={"0": pa.string()}))
        blank[blank] = [not cell.strip() for cell in first.column(0).filter(blank).to_pylist()]
        table = table.filter(~blank)
    return table.rename_columns(names), decimal


def _first_lines(open_stream: Callable[[], pa.NativeFile], encoding: str) -> list[str]:
    """Enough lines to see the table's layout. Comments and empty rows do not count towards enough."""
    lines: list[str] = []
    sizes: list[int] = []
    with io.TextIOWrapper(open_stream(), encoding=encoding, newline="") as file:
        while len(lines) < _MOST_LINES and (line := file.readline(2**27)):
            lines.append(line.removeprefix("\ufeff"))
            if "\0" in lines[0]:  # UTF-16, or not text at all
                raise UnicodeError
            if (size := len(line.strip(_SEPARATORS + " \r\n"))) and not lines[-1].startswith("#"):
                sizes.append(size)
                if len(sizes) == _SAMPLE_LINES or sum(sizes[:-2]) > _SAMPLE_CHARACTERS:
                    break
    if not any(line.strip() for line in lines):
        raise InputError("it is empty")
    return lines


def _without_comments(lines: list[str], separator: str) -> list[str]:
    """Empty the lines at the top that start with #, but for a last one that holds the column names."""
    first = next((i for i, line in enumerate(lines) if line.strip() and not line.startswith("#")), 0)
    if first and lines[first - 1].startswith("#"):
        names, cells = (
            next(csv.reader([line], delimiter=separator)) for line in lines[first - 1 : first + 1]
        )
        if len(names) == len(cells) and any(
            text.numbers([cell.strip()], ".") for cell in cells if cell.strip()
        ):
            return ["\n"] * (first - 1) + [lines[first - 1].removeprefix("# "), *lines[first:]]
    return ["\n"] * first + lines[first:]


def _sniff_separator(lines: list[str]) -> str:
    telling = [line for line in lines if not line.startswith("#")] or lines
    sample = "".join(line.rstrip("\r\n") + "\n" for line in telling)
    present = [separator for separator in _SEPARATORS if separator in sample]
    if present == [","] and _is_one_column(telling):
        return ";"
    if len(present) < 2:  # no choice to make, and sniffing a wide file takes longer than reading it
        return present[0] if present else ","
    from clevercsv import Detector

    dialect = Detector().detect(sample, delimiters=present)
    if dialect is None:
        raise InputError("its separator is not clear. Check its quotes, or set `separator`")
    return dialect.delimiter or ","


def _is_one_column(lines: list[str]) -> bool:
    """Whether one name stands above one number a line, so that any comma is part of a number."""
    cells = [tidy(line) for line in lines if line.strip()]
    return "," not in cells[0] and text.numbers(cells[1:], ",") is not None


def _check_last_quote(table: pa.Table, separator: str) -> None:
    """A quote that is never closed turns the rest of the file into the last cell, and Arrow accepts that."""
    cell = table.columns[-1][-1].as_py() if len(table) else None
    lines = cell.splitlines() if isinstance(cell, str) else []
    if any(line.count(separator) >= table.num_columns - 1 for line in lines[1:]):
        raise InputError(f"the quote before {quoted(lines[0])} is never closed. Close or remove it")


def _names(header: list[str], body: list[list[str]]) -> list[str]:
    """The header's names, with an empty one for a column that only the rows have."""
    names = [tidy(cell) for cell in header]
    if body and all(len(row) == len(names) + 1 for row in body):
        if not any(row[-1].strip() for row in body):
            return [*names, ""]
        labels = {row[0] for row in body}
        if len(labels) == len(body) and not text.decimal_marks(labels):
            return ["", *names]  # R's write.table gives row labels no header cell
    return names


def _refuse_ambiguous(names: list[str], body: list[list[str]]) -> None:
    for row in body:
        for name, cell in zip(names, row, strict=False):
            if text.is_ambiguous(cell):
                raise InputError(
                    f"{quoted(cell)} in column {quoted(name)} may have a decimal mark or a thousands "
                    "separator. Set `decimal` to '.' or ','"
                )


def _rows_without_values(table: pa.Table) -> np.ndarray | None:
    columns = table.columns
    if not all(column.null_count for column in columns):
        return None
    blank = np.ones(len(table), dtype=bool)
    for column in columns:
        blank &= column.is_null().to_numpy()
        if not blank.any():
            return None
    return blank
