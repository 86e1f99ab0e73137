"""Turn a table that lies on its side, and add the columns of a second table."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
from pyarrow import compute

from shrinkage.errors import InputError
from shrinkage.tables.columns import Categories
from shrinkage.tables.frame import Frame, as_floats, is_number_type
from shrinkage.tables.names import listing, on_its_side, quoted, tidy
from shrinkage.tables.remarks import Remarks
from shrinkage.tables.text import as_label, decimal_marks


def transposed(table: pa.Table, decimal: str | None) -> tuple[pa.Table, list[str]]:
    """The table whose columns are named by the first column, and those of them that label its rows."""
    if table.num_columns < 2:
        raise InputError("it has only one column, so there is nothing to transpose")
    corner, *header = table.column_names
    names = ["" if cell is None else tidy(as_label(cell)) for cell in table[0].to_pylist()]
    body = table.columns[1:]
    if all(is_number_type(column.type) for column in body):
        rows = np.ascontiguousarray(as_floats(body))
        columns = [pa.array(row, from_pandas=True) for row in rows]
    else:
        texts = [column.cast(pa.string()) for column in body]
        for j, column in enumerate(body):
            if pa.types.is_floating(column.type):  # spelled as the text is, so that a row is read in one way
                texts[j] = compute.replace_substring(texts[j], ".", decimal or ".")
        cells = pa.concat_arrays([column.combine_chunks() for column in texts])
        columns = [cells.take(np.arange(i, len(cells), len(table))) for i in range(len(table))]
    # The header is a variable itself if it repeats a class or holds measurements.
    is_label = len(set(header)) == len(header) and not decimal_marks(header)
    first = pa.array([cell or None for cell in header], pa.string())
    return pa.table([first, *columns], [corner, *names]), [corner] if is_label else []


def joined(table: pa.Table, other: pa.Table, key: str | None, title: str) -> pa.Table:
    """`table` with the columns of `other`, which are no predictors unless the user asks for them.

    `key` is the column that both have, or "left=right"; by default, the first of each. A row without a
    partner gets missing cells.
    """
    if not isinstance(other, pa.Table):
        raise InputError(f"{title} is a sparse matrix, not a table, and cannot be joined.")
    frames, names, keys = (Frame(table), Frame(other)), [], []
    for frame, name in zip(frames, (key or "").split("=", 1) * 2, strict=False):
        if name and frame.find(name) is None and frame.names[0] in frame.row_labels:
            name = ""  # labels that the file does not name, or names by what its header holds
        names.append(frame.require(name) if name else frame.names[0])
        found = Categories.of(frame.column(names[-1]))
        keys.append(replace(found, labels=[label.removesuffix(" 00:00:00") for label in found.labels]))
    left, right = keys
    if (counts := right.counts()).max(initial=0) > 1:
        raise InputError(
            f"{title} has {quoted(right.labels[counts.argmax()])} in {counts.max()} rows of its key "
            f"{quoted(names[1])}. Keep one row for each, or name another `key`."
        )
    rows = {right.labels[code]: row for row, code in enumerate(right.codes) if code >= 0}
    if rows.keys().isdisjoint(left.labels):
        if not rows.keys().isdisjoint(table.column_names):
            raise on_its_side(f"The keys of {title} match the names of columns, not rows")
        raise InputError(
            f"No row matches: {quoted(names[0])} holds {listing(list(map(quoted, left.labels)), 3)}, and "
            f"{quoted(names[1])} of {title} holds {listing(list(map(quoted, rows)), 3)}. Name the `key`."
        )
    assumed = key is None and names[0] != names[1] and names[0] not in frames[0].row_labels
    if assumed and is_number_type(table[0].type):
        raise InputError(
            f"Name the `key` column: {quoted(names[0])} and {quoted(names[1])} may match by chance."
        )
    partners = np.array([*(rows.get(label, -1) for label in left.labels), -1])[left.codes]
    added = other.drop_columns(names[1]).take(pa.array(partners, mask=partners < 0))
    added = added.drop_columns([*frames[1].row_labels.intersection(table.column_names, added.column_names)])
    if shared := [quoted(name) for name in added.column_names if name in table.column_names]:
        raise InputError(f"Both files have {listing(shared)}. Rename or remove it in one of them.")
    first, second = Remarks.of(table.schema), Remarks.of(other.schema)
    remarks = replace(
        first,
        labels=[*first.labels, names[0], *added.column_names],
        numeric=first.numeric + second.numeric,
        codes=first.codes | second.codes,
        na_values=list(dict.fromkeys(first.na_values + second.na_values)),
        padded=first.padded | second.padded,
    )
    return remarks.attach(
        pa.table([*table.columns, *added.columns], [*table.column_names, *added.column_names])
    )
