"""A Parquet file or a folder of them. Each row group is a partition."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from shrinkage.designs.streaming.sources import LocalSource
from shrinkage.errors import InputError
from shrinkage.tables.content import explained
from shrinkage.tables.parquet import ParquetFiles

# A page of the usual size, compressed and decoded.
_PAGE_BYTES = 1 << 21


def count_cells(path: Any) -> int:
    """Rows times columns, from the files' footers; 0 if they cannot be read, which loading them explains."""
    try:
        files = ParquetFiles.of(path)
        return files.n_rows * len(files.schema)
    except (InputError, OSError, pa.ArrowException):
        return 0


class ParquetSource(LocalSource):
    """The rows of `ParquetFiles`."""

    def __init__(self, path: Any, vectors: Mapping[str, Any], budget: int, threads: int) -> None:
        self.files = files = ParquetFiles.of(path)
        self.groups = [(file, group) for file in files.files for group in range(file.num_row_groups)]
        sizes = np.array([file.metadata.row_group(group).num_rows for file, group in self.groups])
        # A thread's reader holds a page of every column, whatever the size of its pieces.
        reader_bytes = len(files.schema) * min(_PAGE_BYTES, 16 * int(sizes.max()))
        threads = max(1, min(threads, budget // (2 * reader_bytes)))
        with explained(files):
            template = files.template
        super().__init__(template, sizes, vectors, budget // 2, threads)

    def read(self, partition: int, columns: Sequence[str] | None) -> Iterator[pa.Table]:
        file, group = self.groups[partition]
        names = self.files.schema.names if columns is None else list(columns)
        with explained(file.path):
            yield from self.files.pieces(file, group, names, self.step)
