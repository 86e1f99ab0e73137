"""Read CSV, TSV and columns aligned with spaces: CleverCSV sniffs the separator, and Arrow parses."""

import csv
import io
import itertools
import re
import statistics
from collections.abc import Iterator
from functools import partial

import pyarrow as pa
from pyarrow import compute
from pyarrow import csv as arrow_csv

from shrinkage.errors import InputError
from shrinkage.tables import layout, text
from shrinkage.tables.aligned import as_csv
from shrinkage.tables.content import as_utf8, owned, pieces
from shrinkage.tables.conventions import Conventions
from shrinkage.tables.frame import is_number_type
from shrinkage.tables.names import quoted, tidy

_SEPARATORS = ",;\t|"
_MOST_LINES = 10_000
_SAMPLE_LINES = 200
_SAMPLE_CHARACTERS = 100_000  # exceeded only to see the first few lines of a wide file


def read_delimited(content: pa.Buffer, conventions: Conventions) -> tuple[pa.Table, str | None]:
    """The table, and its decimal mark if that is known."""
    content = as_utf8(content, conventions.encoding)
    lines = _first_lines(content)
    separator = conventions.separator or _sniff_separator(lines)
    if separator == " ":
        content, separator = as_csv(_lines(content)), ","
        lines = _first_lines(content)
    reader = csv.reader(_without_comments(lines, separator), delimiter=separator, skipinitialspace=True)
    sample = [(row, reader.line_num) for row in reader]
    header, start = layout.find_header([row for row, _ in sample], conventions.header)
    skipped = sample[start - 1][1] if start else 0
    body = [row for row, _ in sample[start:] if "".join(row).strip()]
    if len(lines) < _MOST_LINES and not any(row for row, _ in sample[start:]):
        return pa.table([pa.nulls(0)] * len(header), names=header), conventions.decimal
    names = _names(header, body)
    columns = list(itertools.zip_longest(*body, fillvalue=""))
    decimal = conventions.decimal or layout.decimal_mark(columns)
    # Where commas do not separate, 1.150 is often 1150. Such cells stay text until the whole file has had its say.
    mark = decimal or ("." if separator == "," else "\x01")

    keys = [str(j) for j in range(len(names))]  # names may be empty or repeated
    texts = {key: pa.string() for key, name in zip(keys, names, strict=True) if conventions.is_text(name)}
    texts |= {key: pa.string() for key, cells in zip(keys, columns, strict=False) if _may_be_codes(cells)}
    # While a type is open, Arrow keeps the text of the whole file. Naming the likely ones saves that memory.
    first_row = zip(keys, body[0] if body else (), strict=False)
    floats = {
        key: pa.float64() for key, cell in first_row if mark in cell and text.number(cell, mark) is not None
    }
    block_size = min(max(2**22, 256 * max(map(len, lines))), 2**28)
    # Without quotes below the header, Arrow can split the file at any line end, which spares it a pass.
    quotes = any(b'"' in piece for piece in pieces(content[len("".join(lines[:skipped]).encode()) :]))
    blank_lines_count = conventions.new_rows and len(names) == 1
    parse = partial(
        arrow_csv.read_csv,
        read_options=arrow_csv.ReadOptions(skip_rows=skipped, column_names=keys, block_size=block_size),
        parse_options=arrow_csv.ParseOptions(
            delimiter=separator, newlines_in_values=quotes, ignore_empty_lines=not blank_lines_count
        ),
    )
    words = [space + word for word in conventions.missing_words for space in ("", " ")]
    converting = partial(
        arrow_csv.ConvertOptions, null_values=words, strings_can_be_null=True, decimal_point=mark
    )
    try:
        table = parse(pa.BufferReader(content), convert_options=converting(column_types=floats | texts))
    except pa.ArrowInvalid:
        content = _without_stray_blanks(content, separator, len(names))
        try:
            table = parse(pa.BufferReader(content), convert_options=converting(column_types=texts))
        except pa.ArrowInvalid:
            _refuse_ragged(content, separator, skipped, len(names))
            raise
    if pa.binary() in table.schema.types:
        raise UnicodeError
    if quotes:
        _refuse_swallowed_rows(table, content, separator, skipped)
    if not conventions.new_rows and (blank := layout.rows_without_values(table)).any():
        # A row of NA is a row of missing values, and must keep its place; only bare separators are no row.
        only_first = arrow_csv.ConvertOptions(include_columns=["0"], column_types={"0": pa.string()})
        first = parse(pa.BufferReader(content), convert_options=only_first).column(0)
        blank[blank] = [not cell.strip() for cell in first.filter(blank).to_pylist()]
        table = table.filter(~blank)
    table = table.rename_columns(names)
    if decimal is None and separator != ",":
        decimal = _settle_decimal_mark(table, conventions)
    return table, decimal


def _lines(content: pa.Buffer) -> Iterator[str]:
    return io.TextIOWrapper(pa.BufferReader(content), encoding="utf-8", newline="")


def _first_lines(content: pa.Buffer) -> list[str]:
    """Enough lines to see the table's layout. Comments and empty rows do not count towards enough."""
    lines: list[str] = []
    sizes: list[int] = []
    for line in itertools.islice(_lines(content), _MOST_LINES):
        lines.append(line)
        if (size := len(line.strip(_SEPARATORS + " \r\n"))) and not line.startswith("#"):
            sizes.append(size)
            if len(sizes) == _SAMPLE_LINES or sum(sizes[:-2]) > _SAMPLE_CHARACTERS:
                break
    if not any(line.strip() for line in lines):
        raise InputError("it is empty")
    if "\0" in lines[0]:
        raise UnicodeError
    return lines


def _without_comments(lines: list[str], separator: str) -> list[str]:
    """Empty the lines at the top that start with #, but for a last one that holds the column names."""
    first = next((i for i, line in enumerate(lines) if line.strip() and not line.startswith("#")), 0)
    if first and lines[first - 1].startswith("#"):
        names, cells = (
            next(csv.reader([line], delimiter=separator)) for line in lines[first - 1 : first + 1]
        )
        if len(names) == len(cells) and any(map(text.is_number, cells)):
            return ["\n"] * (first - 1) + [lines[first - 1].removeprefix("# "), *lines[first:]]
    return ["\n"] * first + lines[first:]


def _sniff_separator(lines: list[str]) -> str:
    telling = [line.rstrip("\r\n") for line in lines if line.strip() and not line.startswith("#")] or lines
    present = [mark for mark in _SEPARATORS if 2 * sum(mark in line for line in telling) >= len(telling)]
    cells = list(map(tidy, telling))
    spaced = [cell.split(" ", 50) for cell in cells if " " in cell]
    aligned = not present and 3 * sum(any(map(text.is_number, words)) for words in spaced) >= len(cells)
    # One name above cells such as "1 200" or "Zone 3" is one column.
    if aligned and (" " in cells[0] or statistics.mode(map(len, spaced)) > 2):
        return " "
    if present in ([], [","]) and "," not in cells[0] and text.numbers(cells[1:], ",") is not None:
        return ";" if "," in "".join(cells) else ","  # one column, in which any comma is part of a number
    present = present or [mark for mark in _SEPARATORS if mark in "".join(telling)]
    if len(present) < 2:  # no choice to make, and sniffing a wide file takes longer than reading it
        return present[0] if present else ","
    from clevercsv import Detector

    dialect = Detector().detect("\n".join([*telling, ""]), delimiters=present)
    if dialect is None:
        raise InputError("its separator is not clear. Check its quotes, or set `separator`")
    return dialect.delimiter or ","


def _names(header: list[str], body: list[list[str]]) -> list[str]:
    """The header's names, with an empty one for a column that only the rows have."""
    if body and all(len(row) == len(header) + 1 for row in body):
        if not any(row[-1].strip() for row in body):
            return [*header, ""]
        labels = {row[0] for row in body}
        if len(labels) == len(body) and not text.decimal_marks(labels):
            return ["", *header]  # R's write.table gives row labels no header cell
    return header


def _may_be_codes(cells: tuple[str, ...]) -> bool:
    """Whether the first cells are digits with a leading zero, or so alike in length that later ones may have one."""
    if cells[0] and not cells[0].isdecimal():
        return False
    lengths = {len(cell) for cell in cells if cell.isdecimal()}
    return text.padded(cells) is not None or (len(lengths) == 1 and min(lengths) > 3)


def _without_stray_blanks(content: pa.Buffer, separator: str, width: int) -> pa.Buffer:
    """Empty the lines of spaces, and those of fewer or more bare separators than a row has."""
    mark = separator.encode()
    blank = rb"([\r\n])[ \t\x1a%b]+(?=[\r\n]|\Z)" % re.escape(mark)
    return owned(
        re.sub(blank, lambda line: line[0] if line[0].count(mark) == width - 1 else line[1], content)
    )


def _records(content: pa.Buffer, separator: str, skipped: int) -> Iterator[tuple[int, int, list[str]]]:
    """The first line, the last line and the cells of each row. It is slow, and serves to explain an error."""
    reader, last = csv.reader(itertools.islice(_lines(content), skipped, None), delimiter=separator), skipped
    try:
        for row in reader:
            first, last = last + 1, skipped + reader.line_num
            if row:
                yield first, last, row
    except csv.Error:  # a cell of over 128 kB
        raise _stray_quote(last + 1) from None


def _stray_quote(line: int) -> InputError:
    return InputError(
        f"a quote in line {line:,} is never closed on that line, and takes in the rows below. Close or remove it"
    )


def _refuse_ragged(content: pa.Buffer, separator: str, skipped: int, width: int) -> None:
    for first, last, row in _records(content, separator, skipped):
        if len(row) != width and last > first:
            raise _stray_quote(first)
        if len(row) != width:
            raise InputError(
                f"in line {first:,}, {quoted(separator.join(row))} does not have the header's {width} fields, "
                f"but {len(row)}. Correct or delete it, put quotes around any cell that holds the separator, "
                "or set `separator`"
            )


def _refuse_swallowed_rows(table: pa.Table, content: pa.Buffer, separator: str, skipped: int) -> None:
    """A stray quote makes one cell of all the rows up to the next, and that is valid CSV.

    Such a cell differs from a text of several lines in that it divides into the table's own columns.
    """
    kinds, width = table.schema.types, table.num_columns
    for j in (j for j, kind in enumerate(kinds) if pa.types.is_string(kind)):
        broken = compute.match_substring_regex(
            table[j], rf"[\r\n].*{re.escape(separator)}|{re.escape(separator)}.*[\r\n]"
        )
        for cell in table[j].filter(broken).to_pylist():
            top, *below = (line.split(separator) for line in cell.splitlines() if line)
            following = below[0] if below else []
            whole = len(top) >= width - j and len(following) >= (width if len(below) > 1 else j + 1)
            placed = (*zip(top[1:], kinds[j + 1 :], strict=False), *zip(following, kinds, strict=False))
            if whole and all(
                text.is_number(part) or part in text.MISSING_WORDS
                for part, kind in placed
                if is_number_type(kind)
            ):
                records = _records(content, separator, skipped)
                raise _stray_quote(next(first for first, _, row in records if cell in row))


def _settle_decimal_mark(table: pa.Table, conventions: Conventions) -> str | None:
    """The decimal mark that any row shows. If none does, a number that depends on it is refused."""
    marked = {
        name: column.filter(compute.match_substring_regex(column, r"\d[.,]\d")).unique()[:1000].to_pylist()
        for name, column in zip(table.column_names, table.columns, strict=True)
        if pa.types.is_string(column.type) and not conventions.is_text(name)
    }
    if decimal := layout.decimal_mark(marked.values()):
        return decimal
    for name, cells in marked.items():
        cells, _ = text.without_symbol(list(map(tidy, cells)))
        if cells and all(map(text.is_ambiguous, cells)):
            raise InputError(
                f"{quoted(cells[0])} in column {quoted(name)} may have a decimal mark or a thousands "
                "separator. Set `decimal` to '.' or ','"
            )
    return None
