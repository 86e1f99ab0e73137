"""Errors about a piece of the rows, or about those that were kept, must name the user's own row."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from shrinkage.errors import InputError

_ROW = re.compile(r" in row (\d+) \(counting from 0\)| in data row (\d+)")


@contextmanager
def renumbered(place: Callable[[int], int] | None) -> Iterator[None]:
    """Make an error about some rows name `place(row)`, its place among all rows; with None, no row at all."""

    def rewrite(match: re.Match[str]) -> str:
        if place is None:
            return ""
        if match[1]:
            return f" in row {place(int(match[1]))} (counting from 0)"
        return f" in data row {place(int(match[2]) - 1) + 1}"

    try:
        yield
    except InputError as error:
        raise InputError(_ROW.sub(rewrite, str(error))) from None
