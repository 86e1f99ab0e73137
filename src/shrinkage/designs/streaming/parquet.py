"""A Parquet file or a folder of them. Each row group is a partition."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import dataset, parquet

from shrinkage.designs.streaming.sources import LocalSource
from shrinkage.errors import InputError

# Read ahead for each column, so that a huge row group is never held whole.
_BUFFER_BYTES = 1 << 16
# A page of the usual size, compressed and decoded.
_PAGE_BYTES = 1 << 21


def count_cells(path: Path) -> int:
    """Rows times columns, from the files' footers; 0 if they cannot be read, which loading them explains."""
    try:
        files = parquet.ParquetDataset(path)
        return sum(fragment.metadata.num_rows for fragment in files.fragments) * len(files.schema)
    except (OSError, pa.ArrowException):
        return 0


class ParquetSource(LocalSource):
    """The rows in the order of the files' names. Folders called `key=value` add a column."""

    def __init__(self, path: Path, vectors: Mapping[str, Any], budget: int, threads: int) -> None:
        files = parquet.ParquetDataset(path.absolute())
        self.schema = pa.schema(
            field for field in files.schema if not field.name.startswith("__index_level_")
        )
        self.groups = [(file, group) for file in files.fragments for group in range(file.num_row_groups)]
        sizes = np.array([file.metadata.row_group(group).num_rows for file, group in self.groups])
        # A thread's reader holds a page of every column, whatever the size of its pieces.
        reader_bytes = len(self.schema) * min(_PAGE_BYTES, 16 * int(sizes.max()))
        threads = max(1, min(threads, budget // (2 * reader_bytes)))
        super().__init__(self.schema.empty_table(), sizes, vectors, budget // 2, threads)

    def read(self, partition: int, columns: Sequence[str] | None) -> Iterator[pa.Table]:
        file, group = self.groups[partition]
        names = self.schema.names if columns is None else list(columns)
        wanted = pa.schema(map(self.schema.field, names))
        constants = dataset.get_partition_keys(file.partition_expression)
        stored = [name for name in names if name not in constants]
        try:
            with parquet.ParquetFile(
                file.path, metadata=file.metadata, buffer_size=_BUFFER_BYTES, pre_buffer=False
            ) as opened:
                for batch in opened.iter_batches(self.step, [group], stored, use_threads=False):
                    yield _conform(batch, wanted, constants)
        except (OSError, InputError, pa.ArrowException) as error:
            raise InputError(f"Cannot read '{file.path}': {error}") from None


def _conform(batch: pa.RecordBatch, wanted: pa.Schema, constants: Mapping[str, Any]) -> pa.Table:
    """The batch with the columns and types of the first file."""
    if batch.schema.equals(wanted):
        return pa.Table.from_batches([batch])
    found = dict(zip(batch.schema.names, batch.columns, strict=True))
    for field in wanted:
        if field.name in constants:
            found[field.name] = pa.repeat(pa.scalar(constants[field.name], field.type), len(batch))
        elif field.name not in found:
            raise InputError(f"it has no column {field.name!r}, which the first file has.")
    return pa.table([found[name] for name in wanted.names], names=wanted.names).cast(wanted)
