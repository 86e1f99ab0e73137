"""Read a table from a file as people really save it."""

import csv
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from shrinkage.errors import InputError
from shrinkage.tables import formats
from shrinkage.tables.cells import interpreted
from shrinkage.tables.content import head, read_content
from shrinkage.tables.conventions import Conventions
from shrinkage.tables.names import as_names
from shrinkage.tables.reshaping import transposed
from shrinkage.tables.totals import refuse_totals

_SPREADSHEETS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
ROW_NAMES = "row_names"


def read_table(
    source: str | os.PathLike[str],
    *,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    header: bool | None = None,
    transpose: bool = False,
    na_values: Any = None,
    categorical: str | Iterable[str] = (),
    numeric: str | Iterable[str] = (),
    new_rows: bool = False,
) -> pa.Table:
    """Read delimited text, Parquet, xlsx, Stata, SPSS, SAS or NetCDF. The format is told by content.

    Titles above the header, empty rows and an unnamed column of row labels are left out. A column that
    cannot be read as numbers in exactly one way stays text, for the encoder to accept or refuse.

    Parameters
    ----------
    source
        A file, a folder of Parquet files, or "-" for standard input.
    separator, decimal
        What separates fields (" " for runs of spaces), and the decimal mark. By default both are detected.
    encoding
        The encoding of a text file, if it is not UTF-8, UTF-16 or Windows-1252.
    sheet
        The sheet of a spreadsheet. By default, the first that holds a table.
    header
        False names the columns V1, V2, ...; True takes the first row as names, even if they are numbers.
    transpose
        Whether each row is a variable, named by its first cell.
    na_values
        The words or numbers that mark a missing cell, besides an empty one; "age=99" applies to one column.
        Words replace the default of NA, N/A, NaN, NULL and the like; numbers are added to it.
    categorical
        Columns to keep as text, so that codes such as 007 and 1.10 keep their spelling.
    numeric
        Columns that are plain numbers and predictors, though they look like codes or row labels; "*" for all.
    new_rows
        Whether the rows are for prediction. Then empty ones keep their place, and 01234 is what the model says.
    """
    conventions = Conventions(
        separator=separator,
        decimal=decimal,
        encoding=encoding,
        sheet=sheet,
        header=header,
        transpose=transpose,
        na_values=None if na_values is None else tuple(as_names(na_values)),
        categorical=tuple(as_names(categorical)),
        numeric=tuple(as_names(numeric)),
        new_rows=new_rows,
    )
    table = read_file(source, getattr(source, "conventions", conventions), row_names=False)
    if not isinstance(table, pa.Table):
        raise InputError(
            f"'{source}' is in the svmlight format: a sparse matrix, not a table. The command line takes it; "
            "in Python, read it with sklearn.datasets.load_svmlight_file."
        )
    return table


def read_file(source: str | os.PathLike[str], conventions: Conventions, row_names: bool = True) -> Any:
    """A table, or for svmlight a sparse matrix and its labels. Unnamed row labels are kept as `ROW_NAMES`."""
    path, decimal, labels, typed = Path(source).expanduser(), conventions.decimal, [], True
    with explained(source, conventions):
        content = None if path.is_dir() else read_content(source)
        start = b"PAR1" if content is None else head(content, 1 << 16)
        if start.startswith(b"PAR1"):
            from shrinkage.tables.parquet import ParquetFiles

            files = ParquetFiles(path if content is None else content)
            table, labels = files.read(), files.labels
        elif reader := next(
            (name for name, magic in formats.STATISTICAL.items() if magic.match(start)), None
        ):
            table = formats.read_statistical(content, reader, path, conventions)
        elif formats.NETCDF.match(start):
            table, labels = formats.read_netcdf(content)
        elif formats.SVMLIGHT.match(start):
            return formats.read_svmlight(content)
        else:
            if start.startswith(_SPREADSHEETS):
                from shrinkage.tables.workbook import read_workbook as read
            else:
                from shrinkage.tables.delimited import read_delimited as read
            # The header of a table on its side may well hold numbers.
            header = True if conventions.transpose and conventions.header is None else conventions.header
            (table, decimal), typed = read(content, replace(conventions, header=header)), False
        del content
        if conventions.header is False and table.columns[-1].null_count == len(table):
            table = table.remove_column(table.num_columns - 1)  # the lines end in a separator
        if conventions.transpose:
            order = sorted(range(table.num_columns), key=lambda j: table.field(j).name not in labels)
            (table, labels), typed = transposed(_without_empty(table.select(order)), decimal), False
    table = _without_empty(table)
    if table.num_columns and not table.field(0).name and not pa.types.is_floating(table[0].type):
        labels = [*labels, "column 1"]
    table = interpreted(_named(table, row_names), conventions, decimal, labels, typed)
    if not typed:
        refuse_totals(table)
    return table


@contextmanager
def explained(source: str | os.PathLike[str], conventions: Conventions) -> Iterator[None]:
    """Turn any failure to read a file into an error that names it."""
    name = "standard input" if str(source) == "-" else f"'{source}'"
    try:
        yield
    except FileNotFoundError:
        raise InputError(f"There is no file {name}. Check its name and folder.") from None
    except UnicodeError:
        encoding = conventions.encoding or "UTF-8, UTF-16 or Windows-1252"
        raise InputError(
            f"Cannot read {name}: it is not a table in a known format, nor {encoding} text. "
            "Save it as CSV in UTF-8, or name its `encoding`, such as 'cp1251' or 'shift_jis'."
        ) from None
    except InputError as error:
        raise InputError(
            f"Cannot read {name}: ", error, "" if str(error).endswith((".", "?")) else "."
        ) from error
    except (OSError, pa.ArrowException, csv.Error) as error:
        reason = str(getattr(error, "strerror", None) or error).rstrip(".")
        if Path(source).expanduser().is_dir() and isinstance(error, pa.ArrowException):
            reason = f"a folder must hold Parquet files whose columns agree in type, and no others ({reason})"
        raise InputError(f"Cannot read {name}: {reason}.") from error


def _without_empty(table: pa.Table) -> pa.Table:
    """Leave out the columns that have neither a name nor a value."""
    names = table.column_names
    return table.select([j for j, name in enumerate(names) if name or table[j].null_count < len(table)])


def _named(table: pa.Table, row_names: bool) -> pa.Table:
    """Name the columns that have no name, or leave out the first if it labels the rows."""
    names = [name or f"column {j + 1}" for j, name in enumerate(table.column_names)]
    unnamed = names and not table.field(0).name and not pa.types.is_floating(table[0].type)
    if unnamed and len(table[0].unique()) == len(table):
        if not row_names or ROW_NAMES in names:
            return table.rename_columns(names).remove_column(0)
        names[0] = ROW_NAMES
    return table.rename_columns(names)
