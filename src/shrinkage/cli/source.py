"""The data that a command works on: a table in memory, or a file that the library reads in chunks."""

import fnmatch
import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from shrinkage.cli.options import Reading, split
from shrinkage.problem.storage import is_npy, open_npy, streams
from shrinkage.tables.columns import read_role
from shrinkage.tables.files import read_table
from shrinkage.tables.frame import Frame, integers

_LARGE_BYTES = 10_000_000


class Source:
    """A file, read if it fits in memory. `data` is what the library takes as X.

    The columns of a .npy matrix are known by position, and every other vector by the name of its own file.
    """

    def __init__(self, name: str, reading: Reading, as_text: Iterable[str]) -> None:
        self.name = name
        self.title = "standard input" if name == "-" else Path(name).name
        self.is_stored = is_npy(name) or (name != "-" and streams(name, reading.memory))
        self.data: Any = name if self.is_stored else _read(name, reading, as_text)
        self._frame = None
        if not is_npy(name):
            self._frame = Frame(self._parquet().schema.empty_table() if self.is_stored else self.data)

    def _parquet(self) -> Any:
        from pyarrow.parquet import ParquetDataset

        return ParquetDataset(Path(self.name).expanduser())

    def find(self, values: Iterable[str] | None, strict: bool = True) -> list[Any]:
        """The columns that an option names, in a list or by a pattern such as pr_*.

        Unless `strict`, a name that is no column is passed on: it may be a feature, such as city=Paris.
        """
        frame, found = self._frame, []
        if frame is None:
            return [int(item) if item.isdecimal() else item for item in split(values)]
        for value in values or ():
            for name in [value] if frame.find(value) else split([value]):
                matches = [] if frame.find(name) or "*" not in name else fnmatch.filter(frame.names, name)
                found += matches or [frame.require(name) if strict else frame.find(name) or name]
        return list(dict.fromkeys(found))

    def has(self, name: str) -> bool:
        """Whether there is such a column."""
        return self._frame is not None and self._frame.find(name) is not None

    def column(self, name: str) -> Any:
        """One column, as it is stored."""
        if self._frame is None:
            return open_npy(name)
        name = self._frame.require(name)
        return self._parquet().read([name])[name] if self.is_stored else self._frame.column(name)

    def values(self, name: str, role: str, categorical: bool = False) -> np.ndarray:
        """The cells of a column with a role, without the missing ones."""
        if self._frame is None:
            return open_npy(name)
        values, absent = read_role(Frame(pa.table({name: self.column(name)})), name, role, categorical)
        return values[~absent]

    def row_counters(self) -> list[str]:
        """The columns that only number the rows, from 0 or 1."""
        if self.is_stored or len(self.data) < 10:
            return []
        table, rows = self.data, len(self.data)
        return [
            field.name
            for field, column in zip(table.schema, table.columns, strict=True)
            if pa.types.is_integer(field.type)
            and (column[0].as_py(), column[-1].as_py()) in ((0, rows - 1), (1, rows))
            and (np.diff(integers(column, -1)) == 1).all()
        ]


def _read(name: str, reading: Reading, as_text: Iterable[str]) -> pa.Table:
    with ThreadPoolExecutor(1) as pool:
        if os.path.isfile(name) and os.path.getsize(name) > _LARGE_BYTES:
            pool.submit(import_module, "shrinkage.api")  # Python is idle while Arrow parses
        return read_table(
            name,
            separator="\t" if reading.separator in ("\\t", "tab") else reading.separator,
            decimal=reading.decimal,
            encoding=reading.encoding,
            sheet=reading.sheet,
            na_values=None if reading.na is None else split(reading.na),
            categorical=as_text,
        )
