"""What the user said about how a file is written."""

import io
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from shrinkage.errors import InputError
from shrinkage.tables import text
from shrinkage.tables.names import as_names, folded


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
        return [value for column, _, value in items if not column or folded(column) == folded(name)]

    def is_text(self, name: str) -> bool:
        """Whether a column keeps its spelling."""
        return bool(self.categorical) and folded(name) in self._texts

    def is_numeric(self, name: str) -> bool:
        """Whether a column holds plain numbers, whatever they look like."""
        return bool(self.numeric) and ("*" in self._numbers or folded(name) in self._numbers)

    @cached_property
    def _texts(self) -> set[str]:
        return set(map(folded, self.categorical))

    @cached_property
    def _numbers(self) -> set[str]:
        return set(map(folded, self.numeric))


@dataclass(frozen=True)
class Origin:
    """The file that a table came from, and how it was read."""

    name: str
    conventions: Conventions
    join: str | None = None
    key: str | None = None
