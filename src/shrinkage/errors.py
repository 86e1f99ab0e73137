"""The error and the warning that shrinkage raises, and how each front end words an error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple


class Row(NamedTuple):
    """The part of a message that says where: " in row 3". `position` counts from 0."""

    position: int
    of_table: bool = False


class Advice(NamedTuple):
    """The part of a message that suggests an `option`, and what a front end without it says instead."""

    option: str
    words: str
    otherwise: str = ""


class Wording:
    """The terms of Python. Messages are written in them, with each option as `name` or `name=value`."""

    # The options of Python that this front end does not have.
    lacks: frozenset[str] = frozenset()

    def row(self, row: Row) -> str:
        """Where a row is. The rows of a table count from 1 below its header."""
        if row.of_table:
            return f" in data row {row.position + 1}"
        return f" in row {row.position} (counting from 0)"

    def option(self, name: str, value: str) -> str | None:
        """How this front end spells an option, with its value if one is given; None if as Python does."""
        return None

    def part(self, part: str | Row | Advice) -> str:
        """One part of a message, or any other text of the library."""
        if isinstance(part, Row):
            return self.row(part)
        if isinstance(part, Advice):
            part = part.otherwise if part.option in self.lacks else part.words
        text, *rest = part.split("`")
        while rest:
            span = rest.pop(0)
            spelled = self.option(*span.partition("=")[::2]) if rest else None
            text += f"`{span}" if spelled is None else spelled + rest.pop(0)
        return text

    def message(self, error: "InputError") -> str:
        """The whole message of an error."""
        return "".join(map(self.part, error.parts))

    @contextmanager
    def errors(self) -> Iterator[None]:
        """Give this wording to each `InputError` that is raised inside."""
        try:
            yield
        except InputError as error:
            error.args = (self.message(error),)
            raise


class InputError(ValueError):
    """Bad input. The message names the column, row or argument, and the remedy.

    Attributes
    ----------
    row : int or None
        The first row that the message names, counting from 0.
    column : str, int or None
        The column at fault, by name or by position, if it is a single one.
    option : str or None
        The option whose name or value is refused, if it is a single one.
    """

    def __init__(
        self,
        *parts: "str | Row | Advice | InputError",
        column: str | int | None = None,
        option: str | None = None,
    ) -> None:
        self.parts: list[str | Row | Advice] = []
        for part in parts:
            if isinstance(part, InputError):  # a cause, which is retold
                self.parts += part.parts
                column, option = part.column if column is None else column, option or part.option
            else:
                self.parts.append(part)
        self.column: str | int | None = column
        self.option: str | None = option
        super().__init__(Wording().message(self))

    @property
    def row(self) -> int | None:
        return next((int(part.position) for part in self.parts if isinstance(part, Row)), None)


@contextmanager
def renumbered(place: Callable[[int], int] | None) -> Iterator[None]:
    """Make an error about some rows name `place(row)`, its place among all rows; with None, no row at all."""
    try:
        yield
    except InputError as error:
        for index, part in enumerate(error.parts):
            if isinstance(part, Row):
                error.parts[index] = "" if place is None else part._replace(position=place(part.position))
        error.args = (Wording().message(error),)
        raise


class ConvergenceWarning(UserWarning):
    """Some fit is not certified as optimal; `converged` marks which.

    A filter on scikit-learn's `ConvergenceWarning` catches it too.
    """
