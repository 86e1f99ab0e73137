"""What the user said about how a file is written."""

import io
from collections.abc import Collection
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import cached_property
from typing import Any

from shrinkage.errors import InputError
from shrinkage.tables import text
from shrinkage.tables.names import as_names, folded, unknown


@dataclass(frozen=True)
class Conventions:
    """The options of `read_table`, checked."""

    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    header: bool | None = None
    transpose: bool = False
    na_values: Any = None
    categorical: Any = ()
    numeric: Any = ()
    new_rows: bool = False

    def __post_init__(self) -> None:
        for option in ("na_values", "categorical", "numeric"):  # one item or several
            if (given := getattr(self, option)) is not None:
                object.__setattr__(self, option, tuple(as_names(given)))
        if self.transpose and self.header is None:  # the header of a table on its side may well hold numbers
            object.__setattr__(self, "header", True)
        if self.decimal not in (None, ".", ","):
            raise InputError(f"`decimal` must be '.' or ',', not {self.decimal!r}.")
        separator = self.separator
        if separator is not None and (len(separator) != 1 or not separator.isascii() or separator in '"\r\n'):
            raise InputError(f"`separator` must be one character, such as ';', not {separator!r}.")
        try:
            io.TextIOWrapper(io.BytesIO(), encoding=self.encoding or "utf-8")
        except LookupError:
            raise InputError(
                f"`encoding` must name a text encoding, such as 'cp1252', not {self.encoding!r}."
            ) from None

    @property
    def missing_words(self) -> tuple[str, ...]:
        """The cells of a text file or spreadsheet that are missing. Declared words replace the usual ones."""
        given = self.na_values
        if given is None or (given and all("=" in item or text.is_number(item) for item in given)):
            return text.MISSING_WORDS
        return ("", *given)

    def markers(self, name: str) -> list[str]:
        """The values that the user declared as missing in one column."""
        items = [item.rpartition("=") for item in self.na_values or ()]
        return [value for column, _, value in items if not column or _Names([column]).has(name)]

    def is_text(self, name: str) -> bool:
        """Whether a column keeps its spelling."""
        return bool(self.categorical) and self._texts.has(name)

    def is_numeric(self, name: str) -> bool:
        """Whether a column holds plain numbers, whatever they look like."""
        return bool(self.numeric) and self._numbers.has(name)

    @cached_property
    def _texts(self) -> "_Names":
        return _Names(self.categorical)

    @cached_property
    def _numbers(self) -> "_Names":
        return _Names(self.numeric)

    def require_columns(self, names: Collection[str]) -> None:
        """Refuse a code or `numeric` for a column that the table lacks: misspelt, it would silently do nothing."""
        coded = (item.rpartition("=")[0] for item in self.na_values or ())
        for name in () if self.new_rows else filter(None, (*coded, *self.numeric)):
            if name not in names and not any(map(_Names([name]).has, names)):
                raise unknown(name, names)


class _Names:
    """Names in any letter case or spacing, and patterns such as pr_*."""

    def __init__(self, given: Collection[str]) -> None:
        self.keys, self.patterns = set(map(folded, given)), [own for own in given if "*" in own]

    def has(self, name: str) -> bool:
        return folded(name) in self.keys or any(fnmatch(name, pattern) for pattern in self.patterns)


@dataclass(frozen=True)
class Origin:
    """The file that a table came from, and how it was read."""

    name: str
    conventions: Conventions
    join: str | None = None
    key: str | None = None
