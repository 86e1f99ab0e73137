"""Tables that are read in pieces: their roles, their complete rows, and one schema for all the pieces."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from shrinkage._support.arrays import Array
from shrinkage.designs.responses import complete_rows
from shrinkage.designs.streaming.reading import Layout
from shrinkage.errors import InputError, renumbered
from shrinkage.matrices import Dense, as_matrix
from shrinkage.tables import columns
from shrinkage.tables.encoding import encode
from shrinkage.tables.frame import Frame
from shrinkage.tables.names import quoted
from shrinkage.tables.roles import assign
from shrinkage.tables.schema import Schema

MOST_LEVELS = 100_000


def find_layout(template: Any, named: Mapping[str, str], encoding: Mapping[str, Any]) -> Layout:
    """Resolve the user's column names."""
    choices = [encoding[name] for name in ("drop", "categorical", "unpenalized", "interactions")]
    return Layout(encoding["missing"] == "drop", *assign(Frame(template), named, *choices))


def read_roles(
    table: Any, layout: Layout, vectors: dict[str, Array]
) -> tuple[dict[str, Array], Array | None]:
    """All roles of a piece and, if incomplete rows are dropped, which rows are complete."""
    frame, roles, gaps = Frame(table), dict(vectors), {}
    for role, name in layout.named.items():
        roles[role], gaps[name] = columns.read_role(frame, name, role, name in layout.categorical)
        columns.check_finite(roles[role], name)
        if not layout.drops_rows and gaps[name].any():
            raise InputError(
                f"Column {quoted(name)} is missing",
                columns.first_row(gaps[name]),
                ". Fill or remove such rows, or set `missing='drop'`.",
            )
    if not layout.drops_rows:
        return roles, None
    numbers = frame.number_names
    complete = complete_rows(
        Dense(frame.block([name for name in layout.variables if name in numbers])), vectors
    )
    for name in layout.variables:
        if name not in numbers:
            gaps[name] = columns.read_categories(frame, name).codes < 0
    for absent in gaps.values():
        complete &= ~absent
    return roles, complete


def labelled_columns(template: Any, layout: Layout) -> tuple[str, ...]:
    """The predictors whose encoding depends on the values that they take."""
    frame = Frame(template)
    return tuple(
        name
        for name in layout.variables
        if name in layout.categorical
        or not (name in frame.number_names or pa.types.is_decimal(frame.column(name).type))
    )


def distinct_cells(table: Any, names: tuple[str, ...]) -> dict[str, pa.Array]:
    """The cells of each of these columns, in its own type; of each label, just enough to show it is not rare."""
    frame, found = Frame(table), {}
    for name in names:
        categories = columns.read_categories(frame, name)
        if len(categories.labels) > MOST_LEVELS:
            raise InputError(
                f"Column {quoted(name)} has over {MOST_LEVELS:,} different values that are not stored as "
                "numbers. Convert it to numbers, or name it in `drop`."
            )
        cells = frame.column(name)
        if pa.types.is_string_view(cells.type):
            cells = cells.cast(pa.large_string())
        elif pa.types.is_dictionary(cells.type):
            # The categories of pandas keep their order; the indices of two pieces may differ in width.
            ordered = frame.is_pandas or cells.type.ordered
            cells = cells.cast(pa.dictionary(pa.int32(), cells.type.value_type, ordered))
        if categories.labels:
            order = np.argsort(categories.codes, kind="stable")
            codes = categories.codes[order]
            early = np.arange(len(codes)) - np.searchsorted(codes, codes) <= columns.RARE_ROWS
            found[name] = cells.take(order[early & (codes >= 0)]).combine_chunks()
    return found


def merge_cells(first: Mapping[str, pa.Array], second: Mapping[str, pa.Array]) -> dict[str, pa.Array]:
    """The distinct cells of two pieces together."""
    merged = {**first, **second}
    for name in first.keys() & second.keys():
        both = pa.chunked_array([first[name], second[name].cast(first[name].type)])
        merged |= distinct_cells(pa.table({name: both}), (name,))
    return merged


def find_schema(
    layout: Layout, labelled: tuple[str, ...], cells: Mapping[str, pa.Array], n_rows: int, **options: Any
) -> tuple[Schema, bool]:
    """The whole table's schema and whether its matrix is sparse, from a small table with the same labels."""
    length, declared = max(map(len, cells.values()), default=1), set(layout.categorical)
    sample = dict.fromkeys(layout.variables, pa.array(np.zeros(length)))
    with renumbered(None):
        for name in labelled:
            own = cells.get(name, pa.nulls(1))
            sample[name] = own.take(np.arange(length) % len(own))
            column = columns.read_predictor(Frame(pa.table({name: own})), name, name in declared, n_rows)
            if isinstance(column, columns.Categories):
                declared.add(name)
        options |= {"categorical": declared & set(sample), "as_given": True}
        encoded = encode(pa.table(sample), roles={}, **options)
    return replace(encoded.schema, roles=layout.named), as_matrix(encoded.matrix).sparse
