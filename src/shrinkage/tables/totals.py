"""Rows of sums or means, which as data would outweigh or dilute the others."""

import numpy as np
import pyarrow as pa

from shrinkage.errors import InputError
from shrinkage.tables.frame import as_floats, is_number_type
from shrinkage.tables.names import folded, listing, quoted

_TOTALS = {"total", "totals", "subtotal", "sum", "summe", "gesamt"}
_MEANS = {"mean", "means", "average", "averages", "avg"}
_LAST_ROWS = 6
_FIRST_ROWS = 10_000


def refuse_totals(table: pa.Table) -> None:
    """Refuse a table that has such a row, judging by its first 20 columns."""
    columns = [(table.field(j).name, table[j]) for j in range(min(20, table.num_columns))]
    numbers = {name: column for name, column in columns if is_number_type(column.type)}
    texts = [column for _, column in columns if pa.types.is_string(column.type)]
    if len(table) < 5 or not numbers:
        return
    values = as_floats(list(numbers.values()))
    known = np.isfinite(values)
    values = np.where(known, values, 0)

    def refuse(row: int, kind: str, found: np.ndarray, remedy: str) -> InputError:
        place = "The last row" if row == len(table) - 1 else f"Data row {row + 1}"
        names = [quoted(name) for name, flag in zip(numbers, found, strict=True) if flag]
        return InputError(f"{place} holds the {kind} of {listing(names, 4)}, not data. Delete {remedy}.")

    parts = (values, known, values != 0)
    wholes = [part.sum(axis=0) for part in parts]
    for first in reversed(range(max(4, len(table) - _LAST_ROWS), len(table))):
        sums, counts, nonzero = (
            whole - part[first:].sum(axis=0) for whole, part in zip(wholes, parts, strict=True)
        )
        for row in range(first, len(table)):
            cells, filled = [column[row].as_py() for column in texts], values[row] != 0
            found = (nonzero > 3) & _are_sums(values[row], sums)
            labelled = any(_says(cell, _TOTALS) for cell in cells)
            if found.sum() > (0 if labelled else max(1, (filled & ~found).sum())):
                raise refuse(row, "totals", found, f"everything below data row {first}")
            # A designed experiment has true rows at the mean, and "average" may be a grade, so a new label is needed.
            means = sums / np.maximum(counts, 1)
            found = (nonzero > 3) & known[row] & np.isclose(values[row], means, rtol=0.01, atol=0.005)
            if 2 * found.sum() > filled.sum() and any(
                _says(cell, _MEANS) and cell not in column[:first].unique().to_pylist()
                for cell, column in zip(cells, texts, strict=True)
            ):
                raise refuse(row, "means", found, f"everything below data row {first}")
    for column in (column[:_FIRST_ROWS] for column in texts):
        if label := next((cell for cell in column.unique().to_pylist() if _says(cell, _TOTALS)), None):
            row = column.to_pylist().index(label)
            others = values[:row] if row else values[1:]  # the first subtotal, or a total on top
            found = (np.count_nonzero(others, axis=0) > 1) & _are_sums(values[row], others.sum(axis=0))
            if 2 * found.sum() > np.count_nonzero(values[row]):
                raise refuse(row, "totals", found, "every row of totals")


def _says(cell: str | None, words: set[str]) -> bool:
    return cell is not None and not words.isdisjoint(folded(cell).rstrip(":").split())


def _are_sums(row: np.ndarray, sums: np.ndarray) -> np.ndarray:
    return (row != 0) & np.isclose(row, sums, rtol=1e-5, atol=0)
