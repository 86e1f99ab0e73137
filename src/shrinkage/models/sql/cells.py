"""The cells of a database's table, read as `predict` reads those of a frame."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence

from sqlglot import exp

from shrinkage.models.sql.arithmetic import Node, case, double, number
from shrinkage.tables.text import label_key

ROW = "t"
_NUMBER = re.compile(r"-?[0-9]{1,15}(\.[0-9]+)?(e[-+][0-9]{1,2})?")
_TRUTHS = {"false": ("0", "0.0"), "true": ("1", "1.0")}
# Tab, line feed, carriage return and no-break space.
_SPACES = (9, 10, 13, 160)


def column(name: str) -> Node:
    """A column, qualified: SQLite would take the quoted name of one that does not exist for text."""
    return exp.Column(this=exp.Identifier(this=name, quoted=True), table=exp.to_identifier(ROW))


class Numbers:
    """A column of numbers. `known` is false for NULL and, since it ranks above all numbers, for NaN."""

    def __init__(self, name: str, dialect: str) -> None:
        cell = column(name)
        self.value = double(cell)
        if dialect == "sqlite":  # it imports a gap as empty text, which as a number is 0
            cell = exp.Nullif(this=cell, expression=exp.Literal.string(""))
        self.known: Node = exp.LT(this=exp.Abs(this=double(cell)), expression=number(1e308))


class Labels:
    """A column of categories. Labels that are all numbers are matched by value, so that 2.0 is the level 2.

    Text is matched in any letter case, unless only that tells two levels apart. With an `alias`, an inner query
    must supply the tidied `text` under that name.
    """

    def __init__(self, name: str, levels: Sequence[str], dialect: str, alias: str | None = None) -> None:
        self.value: Node
        self.text: Node | None = None
        if all(map(_NUMBER.fullmatch, levels)) and len(set(map(float, levels))) == len(levels):
            cells = Numbers(name, dialect)
            self.value, self.known = cells.value, cells.known
            self._spellings = [[number(float(level))] for level in levels]
            return
        self.text = _tidied(name, any(" " in level for level in levels))
        if folds := len(set(map(label_key, levels))) == len(levels):
            self.text = exp.Lower(this=self.text)
        self.value = self.text if alias is None else column(alias)
        self.known = exp.NEQ(this=self.value, expression=exp.Literal.string(""))
        truths = _TRUTHS if set(levels) <= set(_TRUTHS) else {}

        def spellings(level: str) -> Iterator[Node]:
            texts = [level, unicodedata.normalize("NFD", level), *truths.get(level, ())]
            if folds and dialect == "sqlite" and not level.isascii():  # its LOWER knows only ASCII
                texts += [level.lower(), level.upper(), level.title()]
            for text in dict.fromkeys(texts):
                literal = exp.Literal.string(text)
                yield exp.Lower(this=literal) if folds and text != text.lower() else literal

        self._spellings = [list(spellings(level)) for level in levels]

    @property
    def seen(self) -> Node:
        """Whether a cell is one of the levels."""
        return exp.In(this=self.value, expressions=[text for own in self._spellings for text in own])

    def choose(
        self, codes: Sequence[int], value: Callable[[int], Node | float], otherwise: Node | float
    ) -> Node:
        """`value(code)` for the levels with these `codes`."""
        return case(
            ((text, value(code)) for code in codes for text in self._spellings[code]), otherwise, self.value
        )


def _tidied(name: str, has_spaces: bool) -> Node:
    """The text without outer spaces; and, where a label has inner ones, with each run of up to 8 as one."""
    text: Node = exp.Cast(this=column(name), to=exp.DataType.build("TEXT"))
    if has_spaces:
        for space in (*(exp.func("CHR", code) for code in _SPACES), *[exp.Literal.string("  ")] * 3):
            text = exp.Anonymous(this="REPLACE", expressions=[text, space, exp.Literal.string(" ")])
    return exp.Trim(this=text)
