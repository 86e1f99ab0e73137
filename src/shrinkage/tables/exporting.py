"""Write results as a table that is safe to open in a spreadsheet."""

import csv
import io
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import compute
from pyarrow import csv as arrow_csv

from shrinkage._support.writing import atomic_write
from shrinkage.errors import InputError

_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
# Numbers, and signs with nothing to act on, such as the classes + and - or the grades ++ and +/-.
_HARMLESS = r"^\s*([-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?|[-+][-+/]*)\s*$"


def write_table(columns: Mapping[str, Any], path: Path | None) -> None:
    """Write CSV to `path` or standard output; TSV, gzip or Parquet if the extension says so.

    In text formats, a text that a spreadsheet would run as a formula gets an apostrophe in front.
    """
    table = pa.table({name: pa.array(values, from_pandas=True) for name, values in columns.items()})
    if path is None:
        sys.stdout.flush()
        sys.stdout.buffer.write(_as_text(table, ","))
        return
    suffixes = [suffix.lower() for suffix in path.suffixes[-2:]]
    with atomic_write(path) as temporary:
        if suffixes[-1:] == [".parquet"]:
            from pyarrow import parquet

            parquet.write_table(table, temporary)
        else:
            with (
                temporary.open("wb") as file,
                pa.output_stream(file, "gzip" if ".gz" in suffixes[-1:] else None) as stream,
            ):
                stream.write(_as_text(table, "\t" if ".tsv" in suffixes else ","))


def _as_text(table: pa.Table, separator: str) -> bytes:
    header = io.StringIO()
    names = _defused(pa.array(table.column_names)).to_pylist()
    csv.writer(header, delimiter=separator, lineterminator="\n").writerow(names)
    body = io.BytesIO()
    try:
        safe = pa.table([_defused(column) for column in table.columns], names=names)
        arrow_csv.write_csv(safe, body, arrow_csv.WriteOptions(include_header=False, delimiter=separator))
    except pa.ArrowException as error:
        raise InputError(
            f"A column cannot be written as text ({error}). Write to a .parquet file."
        ) from error
    return header.getvalue().encode() + body.getvalue()


def _defused(column: Any) -> Any:
    if pa.types.is_primitive(column.type) or pa.types.is_decimal(column.type):
        return column
    texts = column.cast(pa.string())
    risky = compute.and_not(
        compute.match_substring_regex(texts, _FORMULA), compute.match_substring_regex(texts, _HARMLESS)
    )
    return compute.if_else(risky, compute.binary_join_element_wise("'", texts, ""), texts)
