"""Codes for a missing value, such as -999: empty those that were declared, and find those that were not."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute

from shrinkage.tables import text
from shrinkage.tables.conventions import Conventions
from shrinkage.tables.frame import as_floats, batch_floats, is_number_type
from shrinkage.tables.names import tidy
from shrinkage.tables.remarks import Remarks

Ranges = Mapping[str, tuple[float, float]]

_WHOLE = [
    int(digit * (length - 1) + last)
    for digit, last in ("99", "98", "97", "88", "77")
    for length in range(2, 8)
]
_FRACTIONAL = [float(f"{'9' * whole}.{'9' * places}") for whole in range(1, 6) for places in (1, 2, 3)]
_POSITIVE = [*_WHOLE, *_FRACTIONAL, 32767]
# Single precision, so that -99.99 is found in columns of either width.
_CODES = np.sort([*_POSITIVE, *np.negative([*_POSITIVE, 32768, 9, 1, 0.99, 0.999])]).astype(np.float32)
_FILL = 1e20  # NetCDF and GRIB mark gaps by 1e20 or more


def blanked(column: pa.ChunkedArray, markers: Sequence[str]) -> pa.ChunkedArray:
    """The column with every cell emptied that equals a marker, in spelling or in value."""
    if not markers:
        return column
    kind = column.type
    values = [value for marker in markers if (value := text.number(tidy(marker))) is not None]
    if is_number_type(kind) or pa.types.is_decimal(kind):
        with np.errstate(over="ignore"):
            wanted = pa.array(np.array(values, dtype=_width(kind)))
        marked = compute.is_in(column.cast(wanted.type, safe=False), wanted)
    else:
        try:
            cells = column.cast(pa.large_string())
        except pa.ArrowException:  # lists or bytes, which no marker can equal
            return column
        column = cells if pa.types.is_string_view(kind) else column
        labels = cells.unique().drop_null().to_pylist()
        labels = [label for label in labels if tidy(label) in markers or text.number(tidy(label)) in values]
        marked = compute.is_in(cells, pa.array(labels, cells.type))
    return compute.if_else(marked, pa.scalar(None, column.type), column)


def without_markers(table: pa.Table, conventions: Conventions) -> pa.Table:
    """The table with the declared codes emptied."""
    if not conventions.na_values:
        return table
    pairs = zip(table.column_names, table.columns, strict=True)
    return pa.table(
        [blanked(column, conventions.markers(name)) for name, column in pairs], table.column_names
    )


def ranges_of(table: pa.Table) -> Ranges:
    """The least and the greatest value of each column of numbers; NaN where it has none."""
    kinds = table.schema.types
    table = table.select([j for j, kind in enumerate(kinds) if is_number_type(kind) and kind != pa.float16()])
    low, high = np.full((2, table.num_columns), np.nan)
    for batch in table.to_batches(2**20 // table.num_columns + 1024) if table.num_columns else ():
        values = batch_floats(batch)
        low = np.fmin(low, np.fmin.reduce(values, initial=np.nan, dtype=float))
        high = np.fmax(high, np.fmax.reduce(values, initial=np.nan, dtype=float))
    return dict(zip(table.column_names, zip(low.tolist(), high.tolist(), strict=True), strict=True))


def remarks_on(
    ranges: Ranges,
    read: Callable[[str], pa.ChunkedArray],
    conventions: Conventions,
    words: Mapping[str, list[str]] | None = None,
) -> Remarks:
    """The undeclared codes in columns of numbers with these ranges, and `words` that were found in others."""
    open_ranges = {
        name: ends
        for name, ends in ranges.items()
        if not (conventions.is_numeric(name) or conventions.is_text(name))
    }
    found = _find_codes(open_ranges, read) | dict(words or {})
    if not found:
        return Remarks()
    real = dict(ranges)
    for name in found.keys() & ranges.keys():
        real |= ranges_of(pa.table({name: blanked(read(name), found[name])}))
    return Remarks(codes=found, na_values=[*(conventions.na_values or ()), *_declaration(found, real)])


def _find_codes(ranges: Ranges, read: Callable[[str], pa.ChunkedArray]) -> dict[str, list[str]]:
    """The undeclared codes in each column that has any. Only columns whose range ends in a code are read."""

    def cells(name: str) -> np.ndarray:
        return as_floats([read(name)])[:, 0]

    ends = _is_code(np.array(list(ranges.values())).reshape(-1, 2))
    suspects = [name for name, (low, high) in zip(ranges, ends.tolist(), strict=True) if low or high]
    far = {name: _far_codes(cells(name)) for name in suspects}
    totals = sum(far.values(), Counter[float]())
    # One high value in each of many columns is a long tail, but one -999 in each is a code.
    found = {
        name: [code for code, count in counts.items() if (totals[code] if code < 0 else count) > 1]
        for name, counts in far.items()
    }
    if any(found.values()):
        marked: Any = False
        for name in filter(found.get, suspects):
            marked = marked | np.isin(cells(name), found[name])
        known = {code for codes in found.values() for code in codes if code <= -9}
        # A lowest value that is not far out is a code too if other columns have it, or mark the same rows.
        for name in [name for name in suspects if not found[name]]:
            values = cells(name)
            low = np.fmin.reduce(values)
            lowest = values == low
            alone = _is_code(low) and 2 < lowest.sum() == (values < 0).sum()
            if low in known or (alone and np.all(marked, where=lowest)):
                found[name] = [low]
    return {
        name: [str(_width(read(name).type)(code)).removesuffix(".0") for code in codes]
        for name, codes in found.items()
        if codes
    }


def _width(kind: pa.DataType) -> type[np.floating]:
    """The precision at which a code is compared: -9.99 is another number in single precision."""
    return np.float32 if kind == pa.float32() else np.float64


def _declaration(codes: Mapping[str, list[str]], ranges: Ranges) -> list[str]:
    """The `na_values` for these codes. One that another column could hold as data is tied to its column."""
    shared = {
        code: any(
            low <= value <= high and code not in codes.get(name, ()) for name, (low, high) in ranges.items()
        )
        for code in set().union(*codes.values())
        if (value := text.number(code)) is not None
    }
    items = (f"{name}={code}" if shared.get(code) else code for name in codes for code in codes[name])
    return list(dict.fromkeys(items))


def _is_code(values: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        single = values.astype(np.float32)
    return (_CODES[np.searchsorted(_CODES[:-1], single)] == single) | (
        np.isfinite(values) & (np.abs(values) >= _FILL)
    )


def _far_codes(values: np.ndarray) -> Counter[float]:
    """How often each code occurs that is further from the other values than those are from each other."""
    coded = _is_code(values)
    others = np.unique(values[~coded & np.isfinite(values)])
    codes, counts = np.unique(values[coded], return_counts=True)
    if len(values) < 10 or not len(others) or (np.abs(codes) >= _FILL).sum() > 2:
        return Counter()
    low, high = others[0], others[-1]
    gaps = np.maximum(low - codes, codes - high)
    far = (gaps > high - low) | ((codes <= -999) & (gaps > (high - low) / 4)) | ((codes <= -9) & (low >= 0))
    # Beside a few other values, -1 is a level, and beside one, 99 is.
    far &= len(others) >= np.select([np.abs(codes) < 9, np.abs(codes) < 999], [5, 2], 1)
    # -1 marks a gap only where nothing else is negative.
    far &= (np.abs(codes) >= 9) | (low >= 0)
    return Counter(dict(zip(codes[far].tolist(), counts[far].tolist(), strict=True)))
