"""What a response says of itself: its family, if the user names none, its classes, and its name."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from shrinkage._support.arrays import Array, as_labels
from shrinkage.errors import InputError
from shrinkage.families import Binomial, Family, Gaussian, Multinomial
from shrinkage.families.cox import Survival
from shrinkage.problem.storage import is_lazy
from shrinkage.tables import text
from shrinkage.tables.names import DROP_IT

if TYPE_CHECKING:
    from shrinkage.tables.predictors import Predictors

# So many cells tell text and booleans from numbers.
_SAMPLE = 1000
# In fewer rows, a predictor may equal the response by chance.
_TELLING_ROWS = 20


@dataclass(frozen=True)
class Classes(Multinomial):
    """Stands for the binomial or the multinomial family until the classes of the kept rows are counted."""

    def encode(self, y: Any) -> tuple[Any, Array]:
        labels = tuple(as_labels(y, "y")[0].tolist())
        return (Binomial if len(labels) <= 2 else Multinomial)(classes=self.classes or labels).encode(y)


def family_for(family: Family | None, y: Any, declared: tuple[Any, ...] | None) -> Family:
    """The family that fits `y`, or some of its rows. `declared` is what `declared_classes` says of it.

    With no `family`, categories, text and booleans are classes, and numbers are Gaussian.
    """
    if family is None:
        family = Classes() if declared is not None or _holds_labels(y) else Gaussian()
    return family.with_classes(declared) if declared else family


def _holds_labels(y: Any) -> bool:
    try:
        values = np.asarray(y)
    except ValueError:  # rows of unequal length, which the family reports
        return False
    if values.dtype.kind not in "bOSTU" or values.ndim == 0 or values.size != len(values):
        return False
    sample = values.ravel()[:_SAMPLE].tolist()
    words = [cell for cell in sample if isinstance(cell, str)]
    if not text.looks_numeric(words, [1] * len(words)):
        return any(isinstance(cell, str | bytes | bool | np.bool_) for cell in sample)
    if all(word.isdecimal() for word in words):
        raise InputError(
            f"y holds whole numbers written as text, such as {words[0]!r}, which may be amounts or classes. "
            "Name the `family`."
        )
    return False


def declared_classes(values: Any) -> tuple[Any, ...] | None:
    """The categories of a vector in their order, none if it gives them no order, or None if it has none."""
    if type(values) is np.ndarray:
        return None
    if len(names := list(getattr(values, "column_names", getattr(values, "columns", ())))) == 1:
        values = values[names[0]]
    categories = getattr(getattr(values, "dtype", None), "categories", None)
    if categories is not None:  # of pandas, or of polars, where only an enum lists them
        labels = tuple(categories.to_list()) if hasattr(categories, "to_list") else ()
        return text.declared_order(labels, getattr(values.dtype, "ordered", True))
    if not hasattr(getattr(values, "type", None), "index_type"):
        return None
    from shrinkage.tables import columns
    from shrinkage.tables.frame import Frame

    return columns.declared_classes(Frame.of_column("y", values), "y")


def with_named_bands(values: Any) -> Any:
    """The intervals that `pandas.cut` makes, as text. Any other vector is returned as it is."""
    categories = getattr(getattr(values, "dtype", None), "categories", None)
    if categories is None or not hasattr(categories, "closed"):
        return values
    return getattr(values, "cat", values).rename_categories(list(map(str, categories)))


def refuse_response_as_predictor(X: Any, y: Any, predictors: Sequence[str]) -> None:
    """`fit(table, table["price"])` would predict the price from itself."""
    for values in (y.time, y.event) if isinstance(y, Survival) else (y,):
        for name in getattr(values, "columns", [getattr(values, "name", None)]):
            if isinstance(name, str) and name in predictors and _follows(X, name, values):
                raise InputError(
                    f"The response is called {name!r}, and so is a predictor. Take that column out of "
                    "the predictors. If it really is a predictor, rename the response."
                )


def refuse_copy_of_response(predictors: "Predictors", y: Any) -> None:
    """So would `fit(table, table["price"].to_numpy())`, whose response has no name."""
    values = np.asarray(y).reshape(len(predictors.block), -1)
    for response in values.T if values.dtype.kind in "biuf" and len(values) >= _TELLING_ROWS else ():
        alike = (predictors.block[:_TELLING_ROWS] == response[:_TELLING_ROWS, None]).all(axis=0)
        for column in np.flatnonzero(alike):
            if np.array_equal(predictors.block[:, column], response):
                name = predictors.block_names[column]
                raise InputError(
                    f"The predictor {name!r} equals the response in every row. Give its name as y, or ",
                    DROP_IT,
                    ".",
                    column=name,
                )


def _follows(table: Any, name: str, response: Any) -> bool:
    """Whether the response may be that column, or a monotone function of it. Arithmetic keeps a series' name."""
    if not hasattr(table, "shape") or is_lazy(table) or hasattr(response, "columns"):
        return True
    column, values = np.asarray(table[name]), np.asarray(response)
    if column.shape != values.shape or not {column.dtype.kind, values.dtype.kind} <= set("biuf"):
        return True
    steps = np.diff(values[np.argsort(column, kind="stable")].astype(np.float64))
    return not ((steps > 0).any() and (steps < 0).any())
