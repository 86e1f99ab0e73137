"""The data that a command works on: a table in memory, or a file that the library reads in chunks."""

import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from shrinkage.cli.options import Reading, number_or_text, split
from shrinkage.errors import InputError
from shrinkage.problem.storage import is_npy, open_npy, streams
from shrinkage.tables.columns import read_role
from shrinkage.tables.content import explained
from shrinkage.tables.conventions import Conventions, Origin
from shrinkage.tables.files import ROW_NAMES, read_file
from shrinkage.tables.frame import Frame, integers
from shrinkage.tables.names import on_its_side, quoted
from shrinkage.tables.reshaping import joined

_LARGE_BYTES = 10_000_000
_SEPARATORS: dict[str | None, str] = {"\\t": "\t", "tab": "\t", "space": " "}
# These options describe the first file, not the one that is joined to it.
_OWN_LAYOUT: dict[str, Any] = {
    "separator": None,
    "sheet": None,
    "header": None,
    "transpose": False,
    "new_rows": False,
}
LABEL = "label"  # the response of an svmlight file


class Source:
    """A file, read if it fits in memory. `data` is what the library takes as X.

    The columns of a .npy matrix are known by position, and every other vector by the name of its own file.
    So are those of an svmlight file, which holds its response, `labels`.
    """

    def __init__(self, name: str, reading: Reading, as_text: Iterable[str], new_rows: bool = False) -> None:
        self.title = "standard input" if name == "-" else Path(name).name
        self.is_stored = is_npy(name) or (name != "-" and streams(name, reading.memory))
        self.data: Any = name
        self.labels: np.ndarray | None = None
        self.frame: Frame | None = None
        conventions = _conventions(reading, as_text, new_rows)
        self.origin = Origin(name, conventions, reading.join, reading.key)
        if not self.is_stored:
            self.data = _read(name, conventions)
        if isinstance(self.data, tuple):
            self.data, self.labels = self.data
        if isinstance(self.data, pa.Table):
            if reading.join is not None:
                other = read_file(reading.join, replace(conventions, **_OWN_LAYOUT))
                self.data = joined(self.data, other, reading.key, quoted(Path(reading.join).name))
            self.frame = Frame(self.data)
        elif reading.join or reading.transpose:
            raise InputError(
                f"--join and --transpose need a table that fits in memory; {self.title} is not one."
            )
        elif self.is_stored and not is_npy(name):
            from shrinkage.tables.parquet import ParquetFiles

            self.data = ParquetFiles(name, conventions)
            with explained(name):
                self.frame = Frame(self.data.template)
        elif reading.na:
            raise InputError(
                f"--na needs a table, and {self.title} is a matrix. Put NaN in its missing cells."
            )
        if self.frame is not None:
            conventions.require_columns(self.frame.names)

    def find(self, values: Iterable[str] | None, strict: bool = True) -> list[Any]:
        """The columns that an option names, in a list or by a pattern such as pr_*.

        Unless `strict`, a name that is no column is passed on: it may be a feature, such as city=Paris.
        """
        frame, found = self.frame, []
        if frame is None:
            return [int(item) if item.isdecimal() else item for item in split(values)]
        for value in values or ():
            for name in [value] if frame.find(value) else split([value]):
                try:
                    found += frame.matching([name])
                except InputError:
                    if strict:
                        raise
                    found.append(name)
        return list(dict.fromkeys(found))

    def role(self, name: str) -> Any:
        """A role as the library takes it: a column's name, one number for all rows, or beside a matrix a vector."""
        if self.frame is not None:
            return name if self.frame.find(name) is not None else number_or_text(name)
        if name == LABEL and self.labels is not None:
            return self.labels
        return open_npy(name) if isinstance(value := number_or_text(name), str) else value

    def set_width(self, columns: int) -> None:
        """An svmlight file is as wide as its last feature, and one that a model does not know has no effect."""
        if self.labels is not None:
            self.data.resize(self.data.shape[0], columns)

    def column(self, name: str) -> Any:
        """One column, as it is stored."""
        if self.frame is None:
            return self._vector(name)
        name = self.frame.require(name)
        return self.data.read([name])[name] if self.is_stored else self.frame.column(name)

    def values(self, name: str, role: str, categorical: bool = False) -> np.ndarray:
        """The cells of a column with a role, without the missing ones."""
        if self.frame is None:
            return self._vector(name)
        if not categorical:
            self.frame.refuse_doubts([name])
        values, absent = read_role(Frame.of_column(name, self.column(name)), name, role, categorical)
        if (
            name == self.frame.names[0]
            and values.dtype.kind == "U"
            and len(np.unique(values)) == len(values) > 2
        ):
            raise on_its_side(f"Column {quoted(name)} comes first and has another text in every row")
        return values[~absent]

    def _vector(self, name: str) -> np.ndarray:
        return open_npy(name) if self.labels is None or is_npy(name) else self.labels

    def row_labels(self, named: Iterable[str]) -> list[str]:
        """The columns that label the rows, other than those that these options name."""
        if self.frame is None or not self.frame.row_labels:
            return []
        unused = self.frame.row_labels - {ROW_NAMES, *self.find(named, strict=False)}
        return [name for name in self.frame.names if name in unused]

    def row_counters(self) -> list[str]:
        """The columns that only number the rows, from 0 or 1."""
        if self.is_stored or self.frame is None or len(self.data) < 10:
            return []
        table, rows = self.data, len(self.data)
        return [
            field.name
            for field, column in zip(table.schema, table.columns, strict=True)
            if pa.types.is_integer(field.type)
            and (column[0].as_py(), column[-1].as_py()) in ((0, rows - 1), (1, rows))
            and (np.diff(integers(column, -1)) == 1).all()
        ]


def _conventions(reading: Reading, as_text: Iterable[str], new_rows: bool) -> Conventions:
    if reading.key is not None and reading.join is None:
        raise InputError("--key matches the rows of a second file. Name that with --join.")
    return Conventions(
        separator=_SEPARATORS.get(reading.separator, reading.separator),
        decimal=reading.decimal,
        encoding=reading.encoding,
        sheet=reading.sheet,
        header=reading.header,
        transpose=reading.transpose,
        na_values=None if reading.na is None else split(reading.na),
        categorical=(*as_text, *(reading.key.split("=") if reading.key else ())),
        numeric=split(reading.numeric),
        new_rows=new_rows,
    )


def _read(name: str, conventions: Conventions) -> Any:
    with ThreadPoolExecutor(1) as pool:
        if os.path.isfile(name) and os.path.getsize(name) > _LARGE_BYTES:
            pool.submit(import_module, "shrinkage.api")  # Python is idle while Arrow parses
        return read_file(name, conventions)
