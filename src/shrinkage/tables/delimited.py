"""Read CSV, TSV and columns aligned with spaces: CleverCSV sniffs the separator, and Arrow parses."""

import csv
import io
import re
import statistics
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice, repeat, zip_longest

import pyarrow as pa
from pyarrow import compute
from pyarrow import csv as arrow_csv

from shrinkage.errors import InputError
from shrinkage.tables import layout, text
from shrinkage.tables.aligned import as_csv
from shrinkage.tables.content import as_utf8, owned, pieces
from shrinkage.tables.conventions import Conventions
from shrinkage.tables.frame import is_number_type, rows_without_values
from shrinkage.tables.names import quoted, tidy

_SEPARATORS = ",;\t|"
_MOST_LINES = 10_000
_SAMPLE_LINES = 200
_SAMPLE_CHARACTERS = 100_000  # exceeded only to see the first few lines of a wide file


def read_delimited(content: pa.Buffer, conventions: Conventions) -> tuple[pa.Table, str | None]:
    """The table, and its decimal mark if that is known. Only an irregular file is parsed a second time."""
    content = as_utf8(content, conventions.encoding)
    lines = _first_lines(content)
    separator = conventions.separator or _sniff_separator(lines)
    if separator == " ":
        return read_delimited(as_csv(_lines(content)), replace(conventions, separator=",", encoding="utf-8"))
    reader = csv.reader(_without_comments(lines, separator), delimiter=separator, skipinitialspace=True)
    rows, last_lines = zip(*((row, reader.line_num) for row in reader), strict=True)
    header, start = layout.find_header(rows, conventions.header)
    if len(lines) < _MOST_LINES and not any(rows[start:]):
        return pa.table([pa.nulls(0)] * len(header), names=header), conventions.decimal
    sample, skipped = [row for row in rows[start:] if "".join(row).strip()], (0, *last_lines)[start]
    names, columns = _names(header, sample), list(zip_longest(*sample, fillvalue=""))
    decimal = conventions.decimal or layout.decimal_mark(columns)
    # Where commas do not separate, 1.150 is often 1150. Such cells stay text until the whole file has had its say.
    mark = decimal or ("." if separator == "," else "\x01")

    keys, texts, floats = list(map(str, range(len(names)))), {}, {}  # names may be empty or repeated
    for key, name, cells in zip(keys, names, chain(columns, repeat([""])), strict=False):
        if conventions.is_text(name) or _may_be_codes(cells):
            texts[key] = pa.string()
        elif mark in cells[0] and text.number(cells[0], mark) is not None:
            floats[key] = pa.float64()  # while a type is open, Arrow keeps the text of the whole file
    # Without quotes below the header, Arrow can split the file at any line end, which spares it a pass.
    quotes = any(b'"' in piece for piece in pieces(content[len("".join(lines[:skipped]).encode()) :]))
    block_size = min(max(2**22, 256 * max(map(len, lines))), 2**28)
    reading = arrow_csv.ReadOptions(skip_rows=skipped, column_names=keys, block_size=block_size)
    parsing = arrow_csv.ParseOptions(delimiter=separator, newlines_in_values=quotes)
    parsing.ignore_empty_lines = not (conventions.new_rows and len(names) == 1)
    words = [space + word for word in conventions.missing_words for space in ("", " ")]
    converting = arrow_csv.ConvertOptions(null_values=words, strings_can_be_null=True, decimal_point=mark)

    table, converting.column_types = None, texts | floats
    with suppress(pa.ArrowInvalid):
        table = arrow_csv.read_csv(pa.BufferReader(content), reading, parsing, converting)
    if table is None or (not conventions.new_rows and rows_without_values(table).any()):
        content = _without_blanks(content, separator, len(names) if conventions.new_rows else 0)
        table, converting.column_types = None, texts if table is None else texts | floats
        try:
            table = arrow_csv.read_csv(pa.BufferReader(content), reading, parsing, converting)
        except pa.ArrowInvalid:
            _refuse_faulty_row(content, separator, skipped, len(names))
            raise
    if pa.binary() in table.schema.types:
        raise UnicodeError
    if quotes and (cell := _swallowed_rows(table, separator)):
        _refuse_faulty_row(content, separator, skipped, len(names), cell)
    table = table.rename_columns(names)
    return table, decimal or (None if separator == "," else _settle_decimal_mark(table, conventions))


def _lines(content: pa.Buffer) -> Iterator[str]:
    return io.TextIOWrapper(pa.BufferReader(content), encoding="utf-8", newline="")


def _first_lines(content: pa.Buffer) -> list[str]:
    """Enough lines to see the table's layout. Comments and empty rows do not count towards enough."""
    lines: list[str] = []
    sizes: list[int] = []
    for line in islice(_lines(content), _MOST_LINES):
        lines.append(line)
        if (size := len(line.strip(_SEPARATORS + " \r\n"))) and not line.startswith("#"):
            sizes.append(size)
            if len(sizes) == _SAMPLE_LINES or sum(sizes[:-2]) > _SAMPLE_CHARACTERS:
                break
    if lines and "\0" in lines[0]:
        raise UnicodeError
    return lines or [""]


def _without_comments(lines: list[str], separator: str) -> list[str]:
    """Empty the lines at the top that start with #, but for a last one that holds the column names."""
    first = next((i for i, line in enumerate(lines) if line.strip() and not line.startswith("#")), 0)
    if first and lines[first - 1].startswith("#"):
        names, cells = (next(csv.reader([lines[i]], delimiter=separator)) for i in (first - 1, first))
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


def _may_be_codes(cells: Sequence[str]) -> bool:
    """Whether the first cells are digits with a leading zero, or so alike in length that later ones may have one."""
    if cells[0] and not cells[0].isdecimal():
        return False
    lengths = {len(cell) for cell in cells if cell.isdecimal()}
    return text.padded(cells) is not None or (len(lengths) == 1 and min(lengths) > 3)


def _without_blanks(content: pa.Buffer, separator: str, width: int) -> pa.Buffer:
    """Empty the lines of spaces and bare separators, unless they have `width` fields. A row of NA stays."""
    mark = separator.encode()
    blank = rb'([\r\n])(?:[ \t\x1a%b]|"")+(?=[\r\n]|\Z)' % re.escape(mark)
    return owned(re.sub(blank, lambda line: line[0 if line[0].count(mark) + 1 == width else 1], content))


def _refuse_faulty_row(content: pa.Buffer, separator: str, skipped: int, width: int, cell: str = "") -> None:
    """Explain an error by the first row that has another width, or a `cell` that took in other rows."""
    reader, line = csv.reader(islice(_lines(content), skipped, None), delimiter=separator), skipped + 1
    with suppress(csv.Error):  # a cell of over 128 kB
        for row in reader:
            if skipped + reader.line_num > line and (len(row) != width or (cell and cell in row)):
                break
            if row and len(row) != width:
                raise InputError(
                    f"in line {line:,}, {quoted(separator.join(row))} does not have the header's {width} fields, "
                    f"but {len(row)}. Correct or delete it, put quotes around any cell that holds the "
                    "separator, or set `separator`"
                )
            line = skipped + reader.line_num + 1
        else:
            return
    raise InputError(
        f"a quote in line {line:,} is never closed on that line, and takes in the rows below. Close or remove it"
    )


def _swallowed_rows(table: pa.Table, separator: str) -> str | None:
    """A stray quote makes one cell of all the rows up to the next, and that is valid CSV.

    Such a cell differs from a text of several lines in that it divides into the table's own columns.
    """
    kinds, width, mark = table.schema.types, table.num_columns, re.escape(separator)
    for j in (j for j, kind in enumerate(kinds) if pa.types.is_string(kind)):
        broken = compute.match_substring_regex(table[j], rf"[\r\n].*{mark}|{mark}.*[\r\n]")
        for cell in table[j].filter(broken).to_pylist():
            top, *below = (line.split(separator) for line in cell.splitlines() if line)
            following = below[0] if below else []
            whole = len(top) >= width - j and len(following) >= (width if len(below) > 1 else j + 1)
            placed = (*zip(top[1:], kinds[j + 1 :], strict=False), *zip(following, kinds, strict=False))
            if whole and all(text.is_number_or_gap(part) for part, kind in placed if is_number_type(kind)):
                return cell
    return None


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
