"""Read one column as numbers or as categories, and refuse to guess where that could be wrong."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from shrinkage.errors import Advice, InputError, Row
from shrinkage.tables import text
from shrinkage.tables.frame import Frame, integers, is_number_type
from shrinkage.tables.names import DROP_IT, quoted, tidy

_AS_CATEGORIES = "name it in `categorical`"
_CORRECT_IT = "Correct that cell, or empty it to mark it as missing."
# A column of many labels, nearly all on at most so many rows, identifies its rows.
RARE_ROWS = 2
_MANY_LABELS = 20
_MOST_NAMED = 12
# An e-mail address or a UUID identifies, however many rows it has.
_IDENTIFIER = re.compile(r"[^@\s]+@[^@\s]+\.[a-z]{2,}|[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}", re.IGNORECASE)


@dataclass(frozen=True)
class Categories:
    """A column as indices into its distinct labels, with -1 where a cell is missing."""

    labels: list[str]
    codes: np.ndarray

    @classmethod
    def of(cls, column: pa.ChunkedArray) -> "Categories":
        """Index a column of any plain type. Blank text and NaN count as missing."""
        array = column.dictionary_encode().unify_dictionaries().combine_chunks()
        indices = integers(array.indices.cast(pa.int64()), -1)
        if pa.types.is_integer(column.type):  # distinct already, and all in use
            return cls(list(map(str, array.dictionary.to_pylist())), indices.astype(np.int32))
        positions: dict[str, int] = {}
        lookup = []
        for value in array.dictionary.to_pylist():
            label = "" if value is None or value != value else tidy(text.as_label(value))
            lookup.append(positions.setdefault(label, len(positions)) if label else -1)
        return cls(list(positions), np.array([*lookup, -1], dtype=np.int32)[indices]).observed()

    def counts(self) -> np.ndarray:
        """How many rows have each label."""
        return np.bincount(self.codes + 1, minlength=len(self.labels) + 1)[1:]

    def reordered(self, order: list[int]) -> "Categories":
        """The same cells with only the labels at `order`, in that order."""
        lookup = np.full(len(self.labels) + 1, -1, dtype=np.int32)
        lookup[order] = np.arange(len(order))
        return Categories([self.labels[i] for i in order], lookup[self.codes])

    def observed(self) -> "Categories":
        """Without the labels that no row has."""
        return self.reordered(np.flatnonzero(self.counts()).tolist())

    def take(self, rows: np.ndarray) -> "Categories":
        """Some of the cells."""
        return Categories(self.labels, self.codes[rows])

    def as_levels(self) -> "Categories":
        """With the labels that a model gets: those that some row has, and for a boolean both."""
        own = self.observed()
        if own.labels in (["false"], ["true"]):
            return Categories(["false", "true"], np.where(own.codes < 0, -1, int(own.labels == ["true"])))
        return own

    def sorted(self) -> "Categories":
        """With the labels in numerical order if they are all numbers, else in alphabetical order."""
        whole = all(map(str.isdecimal, self.labels))
        keys: list[Any] = (
            list(map(float, self.labels)) if whole else text.numbers(self.labels, ".") or self.labels
        )
        return self.reordered(sorted(range(len(keys)), key=lambda i: (keys[i], self.labels[i])))

    def spread(self, values: list[float]) -> np.ndarray:
        """One value per row from one per label."""
        return np.array([*values, np.nan])[self.codes]

    def cell(self, index: int) -> tuple[str, Row]:
        """A label and where it first appears, for a message."""
        return quoted(self.labels[index]), first_row(self.codes == index)


def first_row(marked: np.ndarray) -> Row:
    """The first of a table's rows that is marked, for a message."""
    return Row(int(marked.argmax()), of_table=True)


def fault(name: str, *parts: str | Row | Advice) -> InputError:
    """The error for one column, which `parts` go on to describe."""
    return InputError(f"Column {quoted(name)} ", *parts, column=name)


def read_predictor(frame: Frame, name: str, categorical: bool, n_rows: int = 0) -> np.ndarray | Categories:
    """A predictor as numbers or as categories; always the latter if the user named it `categorical`.

    If the frame stands for `n_rows` rows, it must have every cell of a rare label.
    """
    column = _plain_column(frame, name)
    kind = column.type
    if not categorical and (is_number_type(kind) or pa.types.is_decimal(kind)):
        return read_numbers(frame, name)
    categories = Categories.of(column)
    declared = pa.types.is_dictionary(kind)
    if not categorical:
        if pa.types.is_temporal(kind) or (not declared and text.looks_like_dates(categories.labels)):
            raise _dates_error(name)
        if not declared:
            if text.looks_numeric(categories.labels, categories.counts().tolist()):
                if code := text.padded(categories.labels):
                    raise fault(
                        name,
                        f"has {quoted(code)}, which is written like a code. If its values "
                        f"are categories, {_AS_CATEGORIES}; if not, convert it to numbers.",
                    )
                return _parse(categories, name, f" If its values are categories, {_AS_CATEGORIES}.")
            _check_spellings(categories, name)
        _check_repeats(categories, name, n_rows)
    return categories if _declares_order(frame, kind) else categories.sorted()


def _declares_order(frame: Frame, kind: pa.DataType) -> bool:
    return pa.types.is_dictionary(kind) and (frame.is_pandas or kind.ordered)


def declared_classes(frame: Frame, name: str, categorical: bool = False) -> tuple[Any, ...] | None:
    """A column's categories in their order, none if it gives them no order, or None if it has none."""
    column = _plain_column(frame, name)
    if not _declares_order(frame, column.type):
        return () if categorical or pa.types.is_dictionary(column.type) else None
    labels = column.unify_dictionaries().combine_chunks().dictionary.to_pylist()
    labels = tuple(tidy(label) if isinstance(label, str) else label for label in labels)
    return text.declared_order(labels, column.type.ordered)


def read_categories(frame: Frame, name: str, named_bands: bool = True) -> Categories:
    """A column that is known to hold categories."""
    return Categories.of(_plain_column(frame, name, named_bands))


def read_numbers(frame: Frame, name: str) -> np.ndarray:
    """A column that must hold numbers, as float64 with NaN where a cell is missing."""
    if name in frame.number_names:
        return frame.block([name])[:, 0]
    column = _plain_column(frame, name)
    if pa.types.is_temporal(column.type):
        raise _dates_error(name)
    if is_number_type(column.type) or pa.types.is_boolean(column.type):
        return column.cast(pa.float64(), safe=False).to_numpy()
    return _parse(Categories.of(column), name)


def read_role(frame: Frame, name: str, role: str, categorical: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """The values of a column that is not a predictor, and which of them are missing."""
    if role in ("groups", "folds") and _is_period((column := frame.column(name)).type):
        column = pa.chunked_array([chunk.storage for chunk in column.chunks], pa.int64())  # they count time
    else:
        column = _plain_column(frame, name)
    kind = column.type
    measured = role in ("weights", "offset", "exposure", "time", "start")
    if measured or pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        values = read_numbers(frame, name)
        return check_finite(values, name), np.isnan(values)
    response = role == "event" or role.startswith("target")
    if response and pa.types.is_temporal(kind):
        raise _dates_error(name)
    if pa.types.is_dictionary(kind):
        column, categorical = column.cast(_value_type(kind)), True
    if pa.types.is_integer(column.type) and not column.null_count:
        return integers(column, 0).copy(), np.zeros(len(column), dtype=bool)
    if not _is_text(column.type):
        absent = column.is_null(nan_is_null=True).to_numpy()
        present = column.filter(~absent).to_numpy()
        values = np.zeros(len(column), present.dtype)  # integers stay integers beside missing cells
        values[~absent] = present
        return values, absent
    categories = Categories.of(column)
    if response and not categorical:
        whole = all(label.isdecimal() for label in categories.labels)  # these may be class labels
        if not whole and text.looks_numeric(categories.labels, categories.counts().tolist()):
            values = _parse(categories, name, f" If its values are classes, {_AS_CATEGORIES}.")
            return check_finite(values, name), np.isnan(values)
        _check_spellings(categories, name)
    return np.array([*categories.labels, ""])[categories.codes], categories.codes < 0


def check_finite(values: np.ndarray, name: str) -> np.ndarray:
    """The values of a column, unless one is infinite."""
    if values.dtype.kind == "f" and (infinite := np.isinf(values)).any():
        raise fault(name, "is infinite", first_row(infinite), f". {_CORRECT_IT}")
    return values


def refuse_missing(gaps: dict[str, np.ndarray], *remedy: str | Advice) -> None:
    """Raise an error that names the columns with missing cells, the emptiest first, if there are any."""
    counts = {name: count for name, absent in gaps.items() if (count := int(absent.sum()))}
    if counts:
        names, places = sorted(counts, key=lambda name: -counts[name]), list[str | Row]()
        for name in names[:_MOST_NAMED]:
            places += [", ", f"{quoted(name)} ({counts[name]:,}, first", first_row(gaps[name]), ")"]
        rest = f" and {len(names) - _MOST_NAMED:,} more. " if len(names) > _MOST_NAMED else ". "
        raise InputError("Cells are missing in ", *places[1:], rest, *remedy, column=names[0])


def _is_text(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind)


def _is_period(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.BaseExtensionType) and "period" in kind.extension_name


def _value_type(kind: pa.DictionaryType) -> pa.DataType:
    return pa.large_string() if pa.types.is_string_view(kind.value_type) else kind.value_type


def _plain_column(frame: Frame, name: str, named_bands: bool = True) -> pa.ChunkedArray:
    column = frame.column(name)
    kind = column.type
    if pa.types.is_null(kind):
        return column.cast(pa.float64())
    if pa.types.is_string_view(kind):
        return column.cast(pa.large_string())
    if pa.types.is_dictionary(kind):
        return _with_named_bands(column) if named_bands and hasattr(kind.value_type, "closed") else column
    if _is_period(kind):
        raise _dates_error(name)
    known = (is_number_type, _is_text, pa.types.is_boolean, pa.types.is_decimal, pa.types.is_temporal)
    if not any(test(kind) for test in known):
        raise fault(name, f"holds {kind}, not numbers or text. Convert it, or ", DROP_IT, ".")
    return column


def _with_named_bands(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """The intervals of `pandas.cut` as the text that pandas shows: "(0, 5]"."""
    closed, chunks = column.type.value_type.closed, []
    opening, closing = "[" if closed in ("left", "both") else "(", "]" if closed in ("right", "both") else ")"
    for chunk in column.chunks:
        names = [
            f"{opening}{band['left']}, {band['right']}{closing}" for band in chunk.dictionary.to_pylist()
        ]
        chunks.append(
            pa.DictionaryArray.from_arrays(chunk.indices, pa.array(names, pa.string()), ordered=True)
        )
    return pa.chunked_array(chunks, pa.dictionary(column.type.index_type, pa.string(), True))


def _parse(categories: Categories, name: str, advice: str = "") -> np.ndarray:
    values = text.numbers(categories.labels)
    if values is not None:
        return categories.spread(values)
    index = text.spoiling_cell(categories.labels)
    if text.is_ambiguous(categories.labels[index]):
        remedy = (
            "which may have a decimal mark or a thousands separator. "
            "Write the numbers plainly, or read the file with `decimal` set to '.' or ','."
        )
    else:
        remedy = f"which is not a plain number. {_CORRECT_IT}"
        if categories.codes[0] == index and categories.counts()[index] == 1:
            remedy += " If that row holds units or a second header, delete it."
    raise fault(name, "has ", *categories.cell(index), f", {remedy}{advice}")


def _dates_error(name: str) -> InputError:
    return fault(
        name,
        "holds dates or times. Turn it into a number, such as days since a start or the year, or ",
        DROP_IT,
        f". To give each date a coefficient of its own, {_AS_CATEGORIES}.",
    )


def _check_repeats(categories: Categories, name: str, n_rows: int) -> None:
    """Refuse labels that name rows or people: they predict nothing new, and a saved model would list them."""
    labels, counts = categories.labels, categories.counts()
    rows = max(int(counts.sum()), n_rows if counts.max(initial=0) > RARE_ROWS else 0)
    rare = len(labels) >= _MANY_LABELS and counts[counts <= RARE_ROWS].sum() > 0.9 * rows
    personal = 2 * sum(1 for label in labels[:200] if _IDENTIFIER.fullmatch(label)) > len(labels[:200])
    if len(labels) > max(2, 0.9 * rows) or rare or personal:
        raise fault(
            name,
            f"has {len(labels):,} different texts in {rows:,} rows, such as "
            f"{quoted(labels[0])}: an identifier or free text, which cannot predict new rows. If it tells "
            "which rows belong together, give it as `groups`. Otherwise ",
            DROP_IT,
            f", or, to keep it all the same, {_AS_CATEGORIES}.",
        )


def _check_spellings(categories: Categories, name: str) -> None:
    # Merging would be wrong for genotypes such as Aa and aa, and keeping apart wrong for a slip of the hand.
    first: dict[str | float, int] = {}
    for index, label in enumerate(categories.labels):
        other = first.setdefault(text.label_key(label), index)
        if other != index:
            raise fault(
                name,
                "has ",
                *categories.cell(other),
                " and ",
                *categories.cell(index),
                ", which differ only in letter case or punctuation. If they are one category, spell them "
                f"alike; if they are two, {_AS_CATEGORIES}.",
            )
