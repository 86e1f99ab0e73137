"""From the cells of a file to columns of numbers, with remarks on those that may not be what they seem."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

import pyarrow as pa
from pyarrow import compute

from shrinkage.tables import codes, text
from shrinkage.tables.columns import Categories
from shrinkage.tables.conventions import Conventions
from shrinkage.tables.names import tidy


def interpreted(
    table: pa.Table, conventions: Conventions, decimal: str | None, labels: Iterable[str], typed: bool
) -> pa.Table:
    """Empty the declared codes and, unless the format is `typed`, read text as numbers where it is that.

    `labels` are the columns that the file itself marks as the labels of its rows.
    """
    names, columns, words, padded = table.column_names, [], {}, {}
    for name, column in zip(names, codes.without_markers(table, conventions).columns, strict=True):
        if not typed and pa.types.is_string(column.type) and not conventions.is_text(name):
            if not conventions.is_numeric(name) and (code := _padded(column)):
                padded[name] = code
            else:
                column, words[name] = _as_numbers(column, decimal)
                column = codes.blanked(column, conventions.markers(name))
        columns.append(column)
    by_name = dict(zip(names, columns, strict=True))
    table = pa.table(columns, names)
    ranges = codes.ranges_of(table)
    # A first row without any number holds units, and its dash is no missing value.
    units = len(table) and not any(by_name[name][0].is_valid for name in ranges)
    words = {
        name: found
        for name, found in words.items()
        if found and not (units and _only_first(by_name[name], found))
    }
    padded = {} if conventions.new_rows else padded
    remarks = codes.remarks_on(ranges, by_name.__getitem__, conventions, words)
    numeric = list(filter(conventions.is_numeric, names))
    return replace(remarks, labels=list(labels), numeric=numeric, padded=padded).attach(table)


def _only_first(column: pa.ChunkedArray, words: list[str]) -> bool:
    return set(words).isdisjoint(Categories.of(column[1:]).labels)


def _padded(column: pa.ChunkedArray) -> str | None:
    """A cell such as 01234, in a column that holds only digits."""
    digits = compute.ascii_is_decimal(column)
    if not compute.all(digits).as_py():
        return None
    return text.padded(column.filter(compute.starts_with(column, "0")).unique().to_pylist())


def _as_numbers(column: pa.ChunkedArray, decimal: str | None) -> tuple[pa.ChunkedArray, list[str]]:
    """The column as numbers if there is exactly one way to read it so, and any words such as ? that prevent it."""
    first = [label for cell in column[:20].to_pylist() if cell and (label := tidy(cell))]
    first = [label for label in first if not text.is_placeholder(label)]
    if text.numbers(text.without_symbol(first)[0], decimal or ".") is None:
        return column, []
    for kind in (pa.int64(), pa.float64())[: 1 if decimal == "," else 2]:
        with suppress(pa.ArrowInvalid):
            return column.cast(kind), []
    categories = Categories.of(column)
    cells, divisor = text.without_symbol(categories.labels)
    if (values := text.numbers(cells, decimal)) is not None:
        return pa.chunked_array([pa.array(categories.spread(values) / divisor, from_pandas=True)]), []
    rest, _ = text.without_symbol([cell for cell in cells if not text.is_placeholder(cell)])
    numeric = rest and text.numbers(rest, decimal or ".") is not None
    return column, list(filter(text.is_placeholder, cells)) if numeric else []
