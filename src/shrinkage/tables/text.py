"""What the text in a column is: numbers as people write them, dates, or labels."""

import math
import re
from collections.abc import Iterable, Sequence

from shrinkage.tables.names import folded

MISSING_WORDS = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NAN", "NULL", "null")


def _number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"(?:[1-9]\d{{0,2}}(?:[{thousands} '\u2019]\d{{3}})+|\d+)"
    digits = rf"(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:e[-+\u2212]?\d+)?"
    return re.compile(rf"[-+\u2212]?(?:{digits}|inf|infinity)", re.IGNORECASE)


_NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_TO_PLAIN = {
    ".": str.maketrans("\u2212", "-", ", '\u2019"),
    ",": str.maketrans("\u2212,", "-.", ". '\u2019"),
}
# A number with something around it: $12, 12.5 kg, (3.5), 7-, <0.01, 40%.
_QUANTITY = re.compile(
    r"[(<>=≤≥~\-+\u2212 ]*(?:[A-Z]{0,2}[$€£¥₹]|(?:USD|EUR|GBP|CHF|JPY) )?[-\u2212 ]*"
    r"[.,]?\d[\d.,' ]*(?:[^\d]{1,12}[23]?)?"
)
_SYMBOL = r"[A-Z]{0,2}[$€£¥₹]|USD|EUR|GBP|CHF|JPY|%"
_AMOUNT = re.compile(
    rf"(\(|[-+\u2212]?) ?({_SYMBOL})? ?(\(?)([-+\u2212]?[\d.,][\d.,'\u2019 ]*?)\)? ?({_SYMBOL})?\)?"
)
_PLACEHOLDER = re.compile(
    r"[?*._#\-\u2013\u2014]+|n[./]?[ad]\.?|nan|null|none|miss(ing)?|unknown", re.IGNORECASE
)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    r"(?:\d{4}([-/.])\d\d?\1\d\d?|\d\d?([-/.])\d\d?\2(?:\d{4}|\d\d)"
    r"|(?:19|20)\d\d(?:[-/M](?:0[1-9]|1[0-2])|/[1-9])|(?:0?[1-9]|1[0-2])[-/](?:19|20)\d\d"
    rf"|(?:\d\d?\.?[- ]?)?{_MONTH}[- ]?(?:\d\d?,? )?\d{{2,4}})(?:[T ,]+\d\d?:\d\d.*)?",
    re.IGNORECASE,
)


def number(text: str, decimal: str = ".") -> float | None:
    """The value of one tidied cell: NaN if it is marked as missing, None if it is not a number."""
    if _NUMBER[decimal].fullmatch(text):
        return float(text.translate(_TO_PLAIN[decimal]))
    return math.nan if text in MISSING_WORDS else None


def is_number(cell: str) -> bool:
    """Whether a cell is a number, with either decimal mark."""
    return any(pattern.fullmatch(cell.strip()) for pattern in _NUMBER.values())


def is_number_or_gap(cell: str) -> bool:
    """Whether a cell could stand in a column of numbers."""
    return is_number(cell) or cell in MISSING_WORDS or is_placeholder(cell)


def is_ambiguous(text: str) -> bool:
    """Whether the value depends on the decimal mark, as for 1,234 and 1.234."""
    return ("," in text or "." in text) and len(_fitting_marks(text)) == 2


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """The decimal marks that the cells prove to be in use: 0.5 proves a point, 1,234 nothing."""
    return {marks[0] for marks in map(_fitting_marks, cells) if len(marks) == 1}


def _fitting_marks(cell: str) -> list[str]:
    return [mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(cell)]


def numbers(cells: Sequence[str], decimal: str | None = None) -> list[float] | None:
    """The values of a column's cells, or None unless there is exactly one way to read them all.

    `decimal` is the mark that the rest of the file uses, and settles cells such as 1,234.
    """
    for mark in (",", ".") if decimal == "," else (".", ","):
        values = []
        for cell in cells:
            if (value := number(cell, mark)) is None:
                break
            values.append(value)
        else:
            undecided = decimal is None and any("," in cell for cell in cells) and not decimal_marks(cells)
            return None if undecided else values
    return None


def without_symbol(cells: Sequence[str]) -> tuple[list[str], int]:
    """Cells that all have one currency, or all a percent sign, as bare numbers, and what divides them.

    Any other cells come back as they are. Brackets mean a negative amount.
    """
    bare, symbols = [], set()
    for cell in cells:
        if (match := _AMOUNT.fullmatch(cell)) is None or cell.count("(") != cell.count(")"):
            return list(cells), 1
        sign, before, bracket, digits, after = match.groups("")
        bare.append((sign + bracket).replace("(", "-") + digits)
        symbols.add(before + after)
    if len(symbols) != 1 or "" in symbols:
        return list(cells), 1
    return bare, 100 if "%" in symbols else 1


def is_placeholder(cell: str) -> bool:
    """Whether a cell is one that people put for a missing number, such as ? or ***."""
    return _PLACEHOLDER.fullmatch(cell) is not None


def spoiling_cell(cells: Sequence[str]) -> int:
    """The index of the first cell that keeps `numbers` from reading a column."""
    spoilt = [[i for i, cell in enumerate(cells) if number(cell, mark) is None] for mark in _NUMBER]
    fewest = min(spoilt, key=len)
    return fewest[0] if fewest else next(i for i, cell in enumerate(cells) if is_ambiguous(cell))


def looks_numeric(labels: Sequence[str], counts: Sequence[int]) -> bool:
    """Whether distinct `labels`, seen `counts` times each, are measurements rather than categories.

    A few labels such as "<25" or "2nd" are categories; many of them are measurements.
    """
    quantities = sum(1 for label in labels if _QUANTITY.fullmatch(label))
    plain = sum(count for label, count in zip(labels, counts, strict=True) if is_number(label))
    return 2 * plain >= max(sum(counts), 1) or (quantities > 6 and 2 * quantities >= len(labels))


def padded(labels: Iterable[str]) -> str | None:
    """The first label that is written like a postal code, 01234. A month such as 01 is too short to count."""
    return next((label for label in labels if len(label) > 2 and label[0] == "0" and label.isdecimal()), None)


def looks_like_dates(labels: Sequence[str]) -> bool:
    """Whether most of the distinct `labels` are dates."""
    sample = labels[:200]
    return 2 * sum(1 for label in sample if _DATE.fullmatch(label)) > len(sample)


def label_key(label: str) -> str | float:
    """A key that is equal for spellings of one category: "Flat" and "flat.", "1.0" and "1" and "TRUE"."""
    key = folded(label)
    if _NUMBER["."].fullmatch(key) and abs(value := float(key.translate(_TO_PLAIN["."]))) < 2**53:
        return value
    return {"true": 1.0, "false": 0.0}.get(key, key.removesuffix("."))


def position_of(value: object, known: Sequence[object]) -> int | None:
    """The position of a label among `known`, or else of the only one that is spelled otherwise: 2 for "2.0"."""
    if value in known:
        return known.index(value)
    key = label_key(as_label(value))
    alike = [position for position, label in enumerate(known) if label_key(as_label(label)) == key]
    return alike[0] if len(alike) == 1 else None


def declared_order(labels: tuple[object, ...], ordered: bool) -> tuple[object, ...]:
    """The categories, or none if they are not `ordered` and were just sorted, as "high", "low", "medium" would be."""
    words = [label for label in labels if isinstance(label, str)]
    return () if not ordered and len(words) > 2 and words == sorted(words) else labels


def as_label(value: object) -> str:
    """A cell of any type as text, the same for 2 and 2.0."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value)
