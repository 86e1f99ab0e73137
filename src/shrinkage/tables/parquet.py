"""A Parquet file or a folder of them, seen alike whether it is loaded or streamed."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import dataset, parquet

from shrinkage.errors import InputError
from shrinkage.tables import codes
from shrinkage.tables.conventions import Conventions
from shrinkage.tables.frame import COUNTER_NAME, Frame, declared_categories, is_number_type
from shrinkage.tables.remarks import Remarks

# Read ahead for each column, so that a huge row group is never held whole.
_BUFFER_BYTES = 1 << 16


class ParquetFiles(os.PathLike[str]):
    """The rows in the order of the files' names, with every column that any file has.

    Folders called `key=value` add a column. It stands for its path, and so takes `conventions` wherever a
    file's name goes.
    """

    def __init__(self, path: Any, conventions: Conventions | None = None) -> None:
        self.path = path
        self.conventions = conventions or Conventions()

    @classmethod
    def of(cls, path: Any) -> "ParquetFiles":
        """The files at a path."""
        return path if isinstance(path, cls) else cls(path)

    def __fspath__(self) -> str:
        return str(Path(self.path).expanduser().absolute())

    def __str__(self) -> str:
        return str(self.path)

    @cached_property
    def _dataset(self) -> dataset.Dataset:
        if isinstance(self.path, pa.Buffer):
            file = dataset.ParquetFileFormat().make_fragment(self.path)
            return dataset.FileSystemDataset([file], file.physical_schema, file.format)
        found = dataset.dataset(
            os.fspath(self), format="parquet", partitioning="hive" if os.path.isdir(self) else None
        )
        schemas = [file.physical_schema for file in found.get_fragments()]
        if not schemas:
            raise InputError("it holds no Parquet data")
        stored = pa.unify_schemas(schemas, promote_options="permissive")
        keys = [field for field in found.schema if field.name not in stored.names]
        return found.replace_schema(pa.schema([*stored, *keys], stored.metadata))

    @cached_property
    def files(self) -> list[dataset.ParquetFileFragment]:
        """The files, in order."""
        return list(self._dataset.get_fragments())

    @cached_property
    def n_rows(self) -> int:
        """The number of rows, from the files' footers."""
        return sum(file.metadata.num_rows for file in self.files)

    @cached_property
    def _index(self) -> list[Any]:
        return (self._dataset.schema.pandas_metadata or {}).get("index_columns", [])

    @cached_property
    def _counted(self) -> str | None:
        """The name of an index of evenly spaced numbers, of which pandas stores only the start and the step."""
        name = next((entry["name"] for entry in self._index if isinstance(entry, dict)), None)
        return None if name is None or str(name) in self._dataset.schema.names else str(name)

    @cached_property
    def schema(self) -> pa.Schema:
        """The columns, without an index that has no name."""
        fields = [field for field in self._dataset.schema if not field.name.startswith("__index_level_")]
        declared = declared_categories(self._dataset.schema)
        fields = [field.with_type(declared.get(field.name, field.type)) for field in fields]
        return pa.schema(fields + ([pa.field(self._counted, pa.int64())] if self._counted else []))

    @property
    def labels(self) -> list[str]:
        """The columns that were the index of a pandas frame."""
        return [name for name in self.schema.names if name in (*self._index, self._counted)]

    def read(self, names: Sequence[str] | None = None) -> pa.Table:
        """Whole columns; by default, all."""
        names = self.schema.names if names is None else names
        table = self._dataset.to_table([name for name in names if name != self._counted])
        if self._counted in names:
            counts = pa.chunked_array([self._count(file, 0, file.metadata.num_rows) for file in self.files])
            table = pa.table([*table.columns, counts], [*table.column_names, self._counted]).select(names)
        if declared_categories(self._dataset.schema):
            table = table.cast(pa.schema(map(self.schema.field, names)))
        return codes.without_markers(table, self.conventions).replace_schema_metadata()

    def pieces(self, file: Any, group: int, names: Sequence[str], rows: int) -> Iterator[pa.Table]:
        """One row group of one file, `rows` at a time."""
        wanted = pa.schema(map(self.schema.field, names))
        start = sum(file.metadata.row_group(i).num_rows for i in range(group if self._counted else 0))
        with parquet.ParquetFile(
            file.path, metadata=file.metadata, buffer_size=_BUFFER_BYTES, pre_buffer=False
        ) as opened:
            stored = set(opened.schema_arrow.names)
            for batch in opened.iter_batches(
                rows, [group], [name for name in names if name in stored], use_threads=False
            ):
                table = pa.Table.from_batches([batch])
                if not batch.schema.equals(wanted):
                    table = self._completed(table, wanted, file, start)
                start += len(batch)
                yield self.remarks.attach(codes.without_markers(table, self.conventions))

    def _completed(self, table: pa.Table, wanted: pa.Schema, file: Any, start: int) -> pa.Table:
        """A piece with the columns that its file does not store: its folder's keys, a counted index, or gaps."""
        found = dict(zip(table.column_names, table, strict=True))
        keys = dataset.get_partition_keys(file.partition_expression)
        for name, kind in zip(wanted.names, wanted.types, strict=True):
            if name == self._counted:
                found[name] = self._count(file, start, len(table))
            elif name not in found:
                found[name] = pa.repeat(pa.scalar(keys.get(name), kind), len(table))
        return pa.table(found).select(wanted.names).cast(wanted)

    def _count(self, file: Any, first: int, length: int) -> pa.Array:
        index = (file.physical_schema.pandas_metadata or {}).get("index_columns") or [None]
        if not isinstance(index[0], dict):
            return pa.nulls(length, pa.int64())
        return pa.array(index[0]["start"] + index[0]["step"] * np.arange(first, first + length))

    @cached_property
    def remarks(self) -> Remarks:
        """What loading the table would notice, from the footers and the few columns that they point to."""
        numbers = [field.name for field in self.schema if is_number_type(field.type)]
        remarks = codes.remarks_on(self._ranges(numbers), lambda name: self.read([name])[0], self.conventions)
        counters = [
            name
            for name in filter(COUNTER_NAME.fullmatch, numbers)
            if len(self.schema) > 2 and Frame(self.read([name])).is_counter(name)
        ]
        numeric = list(filter(self.conventions.is_numeric, self.schema.names))
        return replace(remarks, labels=[*self.labels, *counters], numeric=numeric)

    @property
    def template(self) -> pa.Table:
        """A table with these columns and no rows."""
        return self.remarks.attach(self.schema.empty_table())

    def _ranges(self, names: list[str]) -> codes.Ranges:
        ends: dict[str, list[float]] = {name: [] for name in names}
        for file in self.files:
            for group in file.row_groups:
                for name, statistics in group.statistics.items():
                    if name in ends:
                        both = [*ends[name], statistics["min"], statistics["max"]]
                        ends[name] = [min(both), max(both)]
        ranges = {name: (both[0], both[1]) for name, both in ends.items() if both}
        for name in ends.keys() - ranges.keys():  # the footers have no statistics
            ranges |= codes.ranges_of(self.read([name]))
        return ranges
