"""Read a table from a file as people really save it."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from shrinkage.errors import InputError
from shrinkage.tables import formats
from shrinkage.tables.cells import interpreted
from shrinkage.tables.content import explained, head, read_content
from shrinkage.tables.conventions import Conventions
from shrinkage.tables.delimited import read_delimited
from shrinkage.tables.remarks import Remarks
from shrinkage.tables.reshaping import transposed
from shrinkage.tables.totals import refuse_totals
from shrinkage.tables.workbook import read_workbook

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
        Columns that are plain numbers and predictors, though they look like codes or row labels. Here and in
        the two above, a name may be a pattern such as "pr_*".
    new_rows
        Whether the rows are for prediction. Then empty ones keep their place, and 01234 is what the model says.
    """
    conventions = Conventions(
        separator, decimal, encoding, sheet, header, transpose, na_values, categorical, numeric, new_rows
    )
    table = read_file(source, getattr(source, "conventions", conventions), row_names=False)
    if not isinstance(table, pa.Table):
        raise InputError(
            f"'{source}' is in the svmlight format: a sparse matrix, not a table. The command line takes it; "
            "in Python, read it with sklearn.datasets.load_svmlight_file."
        )
    conventions.require_columns(table.column_names)
    return table


def read_file(source: str | os.PathLike[str], conventions: Conventions, row_names: bool = True) -> Any:
    """A table, or for svmlight a sparse matrix and its labels. Unnamed row labels are kept as `ROW_NAMES`."""
    path, decimal, labels, typed = Path(source).expanduser(), conventions.decimal, [], True
    remarks = Remarks()
    with explained(source, conventions.encoding):
        content = None if path.is_dir() else read_content(source)
        start = b"PAR1" if content is None else head(content, 1 << 16)
        if start.startswith(b"PAR1"):
            from shrinkage.tables.parquet import ParquetFiles

            files = ParquetFiles(path if content is None else content)
            table, labels = files.read(), files.labels
        elif found := formats.STATISTICAL.match(start):
            table = formats.read_statistical(content, str(found.lastgroup), path, conventions)
        elif formats.NETCDF.match(start):
            table = formats.read_netcdf(content)
            remarks = Remarks.of(table.schema)
            labels = remarks.labels
        elif formats.SVMLIGHT.match(start):
            return formats.read_svmlight(content)
        else:
            read = read_workbook if start.startswith(_SPREADSHEETS) else read_delimited
            (table, decimal), typed = read(content, conventions), False
        del content
        if conventions.header is False and table.columns[-1].null_count == len(table):
            table = table.remove_column(table.num_columns - 1)  # the lines end in a separator
        if conventions.transpose:
            order = sorted(range(table.num_columns), key=lambda j: table.field(j).name not in labels)
            (table, labels), typed = transposed(_without_empty(table.select(order)), decimal), False
    table = _without_empty(table)
    names = [name or f"column {j + 1}" for j, name in enumerate(table.column_names)]
    if names and not table.field(0).name and not pa.types.is_floating(table[0].type):
        labels = [*labels, names[0]]
        if len(table[0].unique()) == len(table):
            if row_names and ROW_NAMES not in names:
                names[0] = ROW_NAMES
            else:
                table, names = table.remove_column(0), names[1:]
    table = interpreted(table.rename_columns(names), conventions, decimal, labels, typed)
    if not typed:
        refuse_totals(table)
    if remarks.cells:
        table = replace(Remarks.of(table.schema), axes=remarks.axes, cells=remarks.cells).attach(table)
    return table


def _without_empty(table: pa.Table) -> pa.Table:
    """Leave out the columns that have neither a name nor a value."""
    names = table.column_names
    return table.select([j for j, name in enumerate(names) if name or table[j].null_count < len(table)])
