"""Build the matrix of indicators and products from parsed columns."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.sparse import csc_array

from shrinkage._support.memory import require_memory
from shrinkage.matrices import Codes, Dense, Matrix, SideBySide, Sparse

if TYPE_CHECKING:
    from shrinkage.tables.schema import Schema

MISSING, UNSEEN = -1, -2  # codes of cells that are none of a variable's levels

# Below these, dense products beat sparse ones and the zeros cost little.
_SPARSE_FROM_COLUMNS = 200
_SPARSE_FROM_COLUMNS_PER_SOURCE = 10
# Beside sparse columns, a source this narrow is still stored as dense ones.
_MOST_DENSE_LEVELS = 2
_NUMBERS_PER_ENTRY = 8  # while a sparse matrix is assembled

Entries = tuple[np.ndarray, np.ndarray, np.ndarray]  # rows, columns, values
Shares = Mapping[str, np.ndarray] | None  # of each level, in each categorical variable


def expand(schema: "Schema", columns: Mapping[str, np.ndarray], n_rows: int, shares: Shares = None) -> Any:
    """The encoded matrix, from float64 values of numeric variables and level codes of categorical ones.

    An unseen category is the mix of the levels that `shares` gives.
    """
    width, widths, wide = len(schema.feature_names), np.diff(schema.starts), wide_terms(schema)
    is_dense = np.repeat(~wide, widths)
    _check_memory(n_rows * (int(is_dense.sum()) + int(wide.sum()) * _NUMBERS_PER_ENTRY), n_rows, width)
    dense, starts = np.zeros((n_rows, is_dense.sum()), order="F"), (widths * ~wide).cumsum() - widths
    for source in np.flatnonzero(~wide).tolist():
        term, start = schema.terms[source], starts[source]
        if any(name in schema.levels for name in term):
            rows, offsets, values = _entries(schema, source, columns, n_rows, shares)
            dense[rows, start + offsets] = values
        else:
            dense[:, start] = math.prod((columns[name] for name in term[1:]), start=columns[term[0]])
    if not wide.any():
        return dense
    return SideBySide(Dense(dense), wide_columns(schema, columns, n_rows, shares), is_dense)


def wide_terms(schema: "Schema") -> np.ndarray:
    """Which terms are stored as sparse columns: none, unless there are many levels. No term that learns is."""
    widths = np.diff(schema.starts) * schema.fixed_terms
    least = max(_SPARSE_FROM_COLUMNS, _SPARSE_FROM_COLUMNS_PER_SOURCE * np.count_nonzero(widths))
    return (widths > _MOST_DENSE_LEVELS) & (widths.sum() >= least)


def wide_columns(schema: "Schema", columns: Mapping[str, np.ndarray], n_rows: int, shares: Shares) -> Matrix:
    """The columns of the `wide_terms`."""
    parts, start = [], 0
    for source in np.flatnonzero(wide_terms(schema)).tolist():
        rows, offsets, values = _entries(schema, source, columns, n_rows, shares)
        parts.append((rows, start + offsets, values))
        start += schema.starts[source + 1] - schema.starts[source]
    return _compact(parts, n_rows, start)


def _compact(parts: list[Entries], n_rows: int, width: int) -> Matrix:
    """Codes if each source has at most a single 1 in each row, and otherwise a sparse matrix."""
    if all((values == 1).all() for _, _, values in parts):
        codes = np.full((n_rows, len(parts)), width, dtype=np.uint32)
        for source, (rows, positions, _) in enumerate(parts):
            codes[rows, source] = positions
        return Codes(codes, width)
    rows, positions, values = map(np.concatenate, zip(*parts, strict=True))
    index_type = np.int32 if max(len(values), n_rows, width) < 2**31 else np.int64
    return Sparse(
        csc_array((values, (rows.astype(index_type), positions.astype(index_type))), (n_rows, width))
    )


def _entries(
    schema: "Schema", source: int, columns: Mapping[str, np.ndarray], n_rows: int, shares: Shares
) -> Entries:
    """The non-zeros of one source's columns: the row-wise Kronecker product of its variables."""
    term = schema.terms[source]
    absent = np.zeros(n_rows, dtype=bool)
    for name in term:
        absent |= columns[name] == MISSING if name in schema.levels else np.isnan(columns[name])
    rows = np.flatnonzero(~absent)
    offsets, values = np.zeros(len(rows), dtype=np.intp), np.ones(len(rows))
    for name in term:
        cells = columns[name][rows]
        if name not in schema.levels:
            values = values * cells
            continue
        n_levels, skipped = len(schema.levels[name]), schema.skipped_levels(source, name)
        # A model of format 1 has no shares: it takes an even mix beside a reference level, and else all zeros.
        if (shares is not None or skipped) and (unseen := cells == UNSEEN).any():
            _check_memory(int(unseen.sum()) * n_levels * _NUMBERS_PER_ENTRY, n_rows, n_levels)
            copies = np.where(unseen, n_levels, 1)
            rows, offsets, cells, values = (np.repeat(own, copies) for own in (rows, offsets, cells, values))
            mixed = cells == UNSEEN
            cells[mixed] = np.tile(np.arange(n_levels), unseen.sum())
            values[mixed] = (
                values[mixed] / n_levels if shares is None else values[mixed] * shares[name][cells[mixed]]
            )
        shown = cells >= skipped
        rows, values = rows[shown], values[shown]
        offsets = offsets[shown] * (n_levels - skipped) + cells[shown] - skipped
    gaps, width = np.flatnonzero(absent), schema.starts[source + 1] - schema.starts[source]
    _check_memory(len(gaps) * width * _NUMBERS_PER_ENTRY, n_rows, width)
    return (
        np.concatenate([rows, np.repeat(gaps, width)]),
        np.concatenate([offsets, np.tile(np.arange(width), len(gaps))]),
        np.concatenate([values, np.full(len(gaps) * width, np.nan)]),
    )


def _check_memory(numbers: int, n_rows: int, width: int) -> None:
    remedy = "Ask for fewer interactions, or merge rare categories."
    require_memory(numbers, f"Encoding {n_rows:,} rows as {width:,} columns", remedy)
