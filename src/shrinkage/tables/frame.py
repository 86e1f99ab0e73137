"""One view of pandas, polars and pyarrow tables: columns by name, and numbers in bulk."""

import re
from collections import Counter
from collections.abc import Container, Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from shrinkage.errors import InputError
from shrinkage.tables.names import fitting, folded, on_its_side, quoted, unknown
from shrinkage.tables.remarks import Remarks
from shrinkage.tables.text import as_label

_NUMBER_IDS = {pa.from_numpy_dtype(np.dtype(code)).id for code in np.typecodes["AllInteger"] + "efd"}
# pandas converts so many cells in less time than it takes to choose columns.
_FEW_CELLS = 20_000
# What pandas, polars and R call the labels of the rows when they write them as a column, or read them back.
_LABEL_NAME = re.compile(r"|Unnamed: 0(\.\d+)?|\.\.\.1|__index_level_\d+__|(?i:row[._ ]?(names?|labels?))")
# These names may also belong to a measurement, so the values must agree.
COUNTER_NAME = re.compile(
    r"X|V1|#|level_0|.*(?:[._ ](?i:id)|[a-z]I[Dd])"
    r"|(?i:(row|obs|observation|record|case|sample|subject|patient|serial|s[lr]?(?=.))?"
    r"[._ ]{0,2}(id|no\.?|nr\.?|number|index|idx)?)"
)


def is_number_type(kind: pa.DataType) -> bool:
    """Whether an Arrow type holds integers or floats."""
    return kind.id in _NUMBER_IDS


def declared_categories(schema: pa.Schema) -> dict[str, pa.DataType]:
    """An ordered type for each column that was categorical in pandas, where the order is always the user's."""
    if not any(map(pa.types.is_dictionary, schema.types)):
        return {}
    columns = (schema.pandas_metadata or {}).get("columns", ())
    names = {column.get("field_name") for column in columns if column["pandas_type"] == "categorical"}
    return {
        field.name: pa.dictionary(field.type.index_type, field.type.value_type, ordered=True)
        for field in schema
        if field.name in names and pa.types.is_dictionary(field.type)
    }


class Frame:
    """A table of any library. pandas stays as it is, to share its memory; the others become Arrow."""

    def __init__(self, table: Any) -> None:
        self._native, self.is_pandas = (table, False) if isinstance(table, pa.Table) else _unwrap(table)
        if self.is_pandas:
            self.names = [str(name) for name in self._native.columns.tolist()]
            is_number = [getattr(kind, "kind", "O") in "fiu" for kind in self._native.dtypes.tolist()]
        else:
            self.names = self._native.schema.names
            kinds = [kind.id for kind in self._native.schema.types]
            is_number = [kind in _NUMBER_IDS for kind in kinds]
            self._has_halves = pa.float16().id in kinds
        self.n_rows = len(self._native)
        self.shape = self.n_rows, len(self.names)
        self._positions = {name: position for position, name in enumerate(self.names)}
        self._repeated = {name for i, name in enumerate(self.names) if self._positions[name] != i}
        self.number_names = {name for name, flag in zip(self.names, is_number, strict=True) if flag}

    @classmethod
    def of(cls, table: Any) -> "Frame":
        """The frame of a table, which may be one already."""
        return table if isinstance(table, Frame) else cls(table)

    @classmethod
    def of_column(cls, name: str, cells: Any) -> "Frame":
        """A table of one column."""
        return cls(pa.table({name: cells}))

    @cached_property
    def _declared(self) -> dict[str, pa.DataType]:
        return declared_categories(self._native.schema)

    @cached_property
    def remarks(self) -> Remarks:
        """What was noticed when the table was read from a file."""
        return Remarks() if self.is_pandas else Remarks.of(self._native.schema)

    @cached_property
    def row_labels(self) -> set[str]:
        """The columns that name or count the rows, and so are no predictors unless the user asks for them."""
        labels = {*self.remarks.labels, *filter(_LABEL_NAME.fullmatch, self.names)}
        if not self.is_pandas:
            index = (self._native.schema.pandas_metadata or {}).get("index_columns", ())
            labels.update(name for name in index if isinstance(name, str))
        if len(self.names) > 2:  # beside the response alone, X = 1, 2, 3, ... is surely the predictor
            labels.update(filter(self.is_counter, filter(COUNTER_NAME.fullmatch, self.names)))
        return (labels & self._positions.keys()) - set(self.remarks.numeric)

    def is_counter(self, name: str) -> bool:
        """Whether a column gives each row its own whole number, from 0 or 1 unless it is called an id."""
        if self.n_rows < 10 or name not in self.number_names or name in self._repeated:
            return False
        values = np.sort(self.block([name])[:, 0])
        distinct = np.isfinite(values).all() and (values == values.round()).all() and np.diff(values).all()
        counts = values[0] in (0, 1) and values[-1] < 2 * self.n_rows
        return bool(distinct and (counts or name.lower().endswith("id")))

    def refuse_doubts(self, names: Iterable[str]) -> None:
        """Refuse to use as numbers those of these columns that, in a file, seemed to hold codes."""
        self.remarks.refuse(names)

    def find(self, name: str, taken: Container[str] = ()) -> str | None:
        """The column called `name`, or else the only one not `taken` that differs in case or spacing."""
        return self.find_all([name], taken).get(name)

    def find_all(self, names: Sequence[str], taken: Container[str]) -> dict[str, str]:
        """The column for each of `names` that has one, as in `find`. No column answers to two names."""
        found = {name: name for name in names if name in self._positions}
        if len(found) < len(names):
            wanted = _by_folded_name(name for name in names if name not in found)
            spare = _by_folded_name(name for name in self._positions if name not in taken)
            found.update({wanted[key]: spare[key] for key in wanted.keys() & spare.keys()})
        return found

    def matching(self, names: Iterable[str]) -> list[str]:
        """The columns with these names, where one that no column has may be a pattern, such as pr_*."""
        return [own for name in names for own in fitting(name, self._positions) or [self.require(name)]]

    def require(self, name: str) -> str:
        """As `find`, but a name that is not found is an error."""
        found = self.find(name)
        if found is None:
            first = self.column(self.names[0]) if self.names and self.names[0] not in self._repeated else None
            if first is not None and pa.types.is_string(first.type) and name in first[:100_000].to_pylist():
                raise on_its_side(f"There is no column {quoted(name)}, but a row starts with that name")
            raise unknown(name, self.names)
        return found

    def _position(self, name: str) -> int:
        if name in self._repeated:
            raise InputError(f"Several columns are called {quoted(name)}. Give each its own name.")
        return self._positions[name]

    def _series(self, name: str) -> Any:
        return self._native.iloc[:, self._position(name)]

    def column(self, name: str) -> pa.ChunkedArray:
        """One column as Arrow."""
        if not self.is_pandas:
            column = self._native.column(self._position(name))
            return column.cast(self._declared[name]) if name in self._declared else column
        series = self._series(name)
        if hasattr(series, "sparse"):
            series = series.sparse.to_dense()
        try:
            array = pa.array(series, from_pandas=True)
        except (pa.ArrowException, OverflowError):  # objects of mixed types
            cells = zip(series.tolist(), series.isna().tolist(), strict=True)
            array = pa.array([None if absent else as_label(cell) for cell, absent in cells], pa.string())
        return array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])

    def is_ordered(self, name: str) -> bool:
        """Whether a column is a categorical that is marked as ordered."""
        position = self._position(name)
        kind = self._native.dtypes.iloc[position] if self.is_pandas else self._native.schema.types[position]
        return bool(getattr(kind, "ordered", False))

    def seconds(self, name: str | None) -> np.ndarray | None:
        """The seconds since 1970 of a column, or for None of a pandas index, if its type is one of dates."""
        if self.is_pandas:
            import pandas

            times = self._native.index if name is None else pandas.Index(self._series(name))
            times = times.to_timestamp() if isinstance(times, pandas.PeriodIndex) else times
            if times.dtype.kind == "M":
                return (times.to_numpy("datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "s")
        column = pa.nulls(0) if name is None else self.column(name)
        if not (pa.types.is_timestamp(column.type) or pa.types.is_date(column.type)):
            return None
        microseconds = column.cast(pa.timestamp("us"), safe=False).cast(pa.int64())
        return microseconds.cast(pa.float64(), safe=False).to_numpy() / 1e6

    def block(self, names: Sequence[str]) -> np.ndarray:
        """Columns of `number_names` as float64, with NaN where missing. It may be a read-only view."""
        positions = [self._position(name) for name in names]
        if not positions or not self.n_rows:
            return np.empty((self.n_rows, len(positions)), order="F")
        if self.is_pandas:
            first, stop = positions[0], positions[-1] + 1
            is_run = positions == list(range(first, stop))  # a slice shares the frame's memory
            if len(self.number_names) == len(self.names) and self.n_rows * len(self.names) <= _FEW_CELLS:
                return self._native.to_numpy(dtype=np.float64)[:, slice(first, stop) if is_run else positions]
            chosen = self._native.iloc[:, first:stop] if is_run else self._native.take(positions, axis=1)
            return chosen.to_numpy(dtype=np.float64)
        table = self._native.select(positions)
        if self._has_halves:
            table = table.cast(pa.schema([(name, pa.float64()) for name in names]), safe=False)
        batches = [batch for batch in table.to_batches(2**22 // len(positions) + 1024) if len(batch)]
        if len(batches) == 1:
            return batch_floats(batches[0]).astype(np.float64, copy=False)
        block = np.empty((self.n_rows, len(positions)), order="F")
        start = 0
        for batch in batches:
            block[start : start + len(batch)] = batch_floats(batch)
            start += len(batch)
        return block


def rows_without_values(table: pa.Table) -> np.ndarray:
    """Which rows have no value in any column."""
    blank = np.ones(len(table), dtype=bool)
    for column in table.itercolumns():
        blank &= column.null_count > 0 and column.is_null().to_numpy()
        if not blank.any():
            break
    return blank


def as_floats(columns: Sequence[pa.ChunkedArray]) -> np.ndarray:
    """Columns of numbers as a matrix, with NaN where missing."""
    keys = list(map(str, range(len(columns))))
    return Frame(pa.table(columns, keys)).block(keys)


def batch_floats(batch: pa.RecordBatch) -> np.ndarray:
    """A batch of numbers as a matrix, with NaN where missing."""
    return batch.to_tensor(null_to_nan=True, row_major=False).to_numpy()


def integers(array: pa.Array | pa.ChunkedArray, missing: int) -> np.ndarray:
    """Integers for NumPy. Arrow's own conversion imports pandas, which takes longer than a small fit."""
    if array.null_count or not len(array):
        return array.fill_null(missing).to_numpy()
    return np.from_dlpack(array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array)


def _by_folded_name(names: Iterable[str]) -> dict[str, str]:
    """The names whose folded spelling is theirs alone."""
    keyed = [(folded(name), name) for name in names]
    counts = Counter(key for key, _ in keyed)
    return {key: name for key, name in keyed if counts[key] == 1}


def _unwrap(table: Any) -> tuple[Any, bool]:
    """The table as pandas (and True) or as Arrow (and False)."""
    import narwhals as nw

    if nw.dependencies.is_pandas_dataframe(table):
        return table, True
    if isinstance(table, pa.RecordBatch):
        return pa.Table.from_batches([table]), False
    frame = nw.from_native(table, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    if not isinstance(frame, nw.DataFrame):
        raise InputError(
            f"Columns are matched by name, but a {type(table).__name__} has no column names. "
            "Give a pandas, polars or pyarrow table."
        )
    # Arrow has no integers of 128 bits, which polars gives for sums.
    huge = [name for name, kind in frame.schema.items() if kind in (nw.Int128, nw.UInt128)]
    return (frame.with_columns(nw.col(huge).cast(nw.Float64)) if huge else frame).to_arrow(), False
