"""Read a table from a file as people really save it."""

import codecs
import csv
import io
import math
import os
import sys
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pyarrow as pa

from shrinkage.errors import InputError
from shrinkage.tables import text
from shrinkage.tables.columns import Categories
from shrinkage.tables.frame import Frame, is_number_type
from shrinkage.tables.names import as_names, folded, listing, quoted, tidy

_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"(\xb5/\xfd": "zstd"}
_SPREADSHEETS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_table(
    source: str | os.PathLike[str],
    *,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8",
    sheet: str | None = None,
    na_values: str | Iterable[str] | None = None,
    categorical: str | Iterable[str] = (),
) -> pa.Table:
    """Read CSV or TSV (also gzipped), Parquet or xlsx. The format is told by content, not by extension.

    Titles above the header, empty rows and an unnamed column of row labels are left out. A column that
    cannot be read as numbers in exactly one way stays text, for the encoder to accept or refuse.

    Parameters
    ----------
    source
        A file, a folder of Parquet files, or "-" for standard input.
    separator, decimal
        What separates fields, and the decimal mark ("." or ","). By default both are detected.
    encoding
        The encoding of a text file.
    sheet
        The sheet of a spreadsheet. By default, the first that holds a table.
    na_values
        The words that mark a missing cell, besides an empty one. By default NA, N/A, NaN, NULL and the like.
    categorical
        Columns to keep as text, so that codes such as 007 and 1.10 keep their spelling.
    """
    if decimal not in (None, ".", ","):
        raise InputError(f"`decimal` must be '.' or ',', not {decimal!r}.")
    if separator is not None and (len(separator) != 1 or not separator.isascii() or separator in '"\r\n'):
        raise InputError(f"`separator` must be one character, such as ';', not {separator!r}.")
    try:
        io.TextIOWrapper(io.BytesIO(), encoding=encoding)
    except LookupError:
        raise InputError(
            f"`encoding` must name a text encoding, such as 'cp1252', not {encoding!r}."
        ) from None
    words = text.MISSING_WORDS if na_values is None else as_names(na_values)
    as_text = {folded(name) for name in as_names(categorical)}
    name = "standard input" if str(source) == "-" else f"'{source}'"
    try:
        if Path(source).expanduser().is_dir():
            return _read_folder(Path(source).expanduser())
        content = _content(source)
        with pa.input_stream(content, compression=None) as stream:
            magic = stream.read(4)
        if magic == b"PAR1":
            return _read_parquet(content)
        if magic in _SPREADSHEETS:
            from shrinkage.tables.workbook import read_workbook

            with pa.input_stream(content, compression=None) as stream:
                table, decimal = read_workbook(
                    stream, sheet=sheet, decimal=decimal, missing_words=words, as_text=as_text
                )
        else:
            from shrinkage.tables.delimited import read_delimited

            compression = next(
                (kind for start, kind in _COMPRESSIONS.items() if magic.startswith(start)), None
            )
            table, decimal = read_delimited(
                lambda: pa.input_stream(content, compression=compression),
                separator=separator,
                decimal=decimal,
                encoding=codecs.lookup(encoding).name,
                missing_words=words,
                as_text=as_text,
            )
    except FileNotFoundError:
        raise InputError(f"There is no file {name}. Check its name and folder.") from None
    except UnicodeError:
        raise InputError(
            f"Cannot read {name}: it is not {encoding} text. Save it as UTF-8, or name its `encoding`, "
            "such as 'cp1252' or 'utf-16'."
        ) from None
    except (InputError, OSError, pa.ArrowException, csv.Error) as error:
        reason = str(getattr(error, "strerror", None) or error)
        raise InputError(
            f"Cannot read {name}: {reason}{'' if reason.endswith(('.', '?')) else '.'}"
        ) from error
    return _finish(table, decimal, as_text)


def _content(source: str | os.PathLike[str]) -> str | pa.Buffer:
    """Something that can be opened more than once: the path of a file, or all the bytes of a pipe."""
    if str(source) == "-":
        return pa.py_buffer(sys.stdin.buffer.read())
    path = Path(source).expanduser()
    return str(path.absolute()) if path.is_file() else pa.py_buffer(path.read_bytes())


def _read_folder(folder: Path) -> pa.Table:
    try:
        return _read_parquet(str(folder))
    except pa.ArrowInvalid as error:
        raise InputError(
            f"a folder must hold Parquet files with the same columns, and no others ({error})"
        ) from error


def _read_parquet(content: str | pa.Buffer) -> pa.Table:
    from pyarrow import parquet

    table = parquet.read_table(content if isinstance(content, str) else pa.BufferReader(content))
    if not table.num_columns:
        raise InputError("it holds no Parquet data")
    return table.drop_columns([name for name in table.column_names if name.startswith("__index_level_")])


def _finish(table: pa.Table, decimal: str | None, as_text: set[str]) -> pa.Table:
    """Leave out unnamed columns that hold no data, and read numbers that are not spelled plainly."""
    names, columns = [], []
    for position, (name, column) in enumerate(zip(table.column_names, table.columns, strict=True)):
        if not name and (column.null_count == len(column) or (position == 0 and _are_row_labels(column))):
            continue
        if pa.types.is_string(column.type) and folded(name) not in as_text:
            column = _numbers_if_possible(column, decimal)
        names.append(name or f"column {position + 1}")
        columns.append(column)
    table = pa.table(columns, names=names)
    _refuse_totals(table)
    return table


def _refuse_totals(table: pa.Table) -> None:
    """Read as data, a last row of sums would outweigh all others."""
    if len(table) < 5:
        return
    sums, others, labelled = [], 0, False
    for position in range(min(table.num_columns, 20)):
        column, name = table.column(position), table.field(position).name
        last = column[-1].as_py()
        if isinstance(last, str):
            labelled |= folded(last).rstrip(":") in ("total", "totals", "grand total", "sum")
        elif last and is_number_type(column.type):
            above = np.nan_to_num(Frame(table.select([position])).block([name])[:-1], posinf=0, neginf=0)
            if np.count_nonzero(above) > 3 and math.isclose(above.sum(), last, rel_tol=1e-5):
                sums.append(quoted(name))
            else:
                others += 1
    if sums and (labelled or len(sums) > max(1, others)):
        raise InputError(f"The last row holds the totals of {listing(sums, 4)}, not data. Delete it.")


def _are_row_labels(column: pa.ChunkedArray) -> bool:
    return not pa.types.is_floating(column.type) and len(column.unique()) == len(column)


def _numbers_if_possible(column: pa.ChunkedArray, decimal: str | None) -> pa.ChunkedArray | pa.Array:
    first = [tidy(cell) for cell in column[:20].to_pylist() if cell]
    if text.numbers(first, decimal or ".") is None:
        return column
    categories = Categories.of(column)
    values = text.numbers(categories.labels, decimal)
    return column if values is None else pa.array(categories.spread(values), from_pandas=True)
