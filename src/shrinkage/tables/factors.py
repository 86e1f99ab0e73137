"""The factors of a model's terms: what each reads from a table, and its shape."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage._support.lazy import lazy
from shrinkage.errors import InputError, Row
from shrinkage.tables.names import quoted
from shrinkage.tables.shapes import Shape


@dataclass(frozen=True)
class Input:
    """A column of the table, and what is done to it before it is shaped, in the order of these attributes.

    Attributes
    ----------
    column : str
    lag : int
        It is read so many time steps earlier.
    function : {None, "log", "sqrt"}
        Applied to the value `plus` a constant. A value outside its domain is an error.
    by, means, mean
        An anomaly: the value less the one of `means` that belongs to its level of the category `by`, in the
        order of the schema's levels. An unseen level takes `mean`. `by` is missing where that category is.
    """

    column: str
    lag: int = 0
    function: str | None = None
    plus: float = 0.0
    by: "Input | None" = None
    means: tuple[float, ...] = ()
    mean: float = 0.0

    def __hash__(self) -> int:
        return hash(self.column) + self.lag

    @property
    def key(self) -> str:
        """The name of the values that are read: the column's, unless it is lagged."""
        return f"lag({self.column}, {self.lag})" if self.lag else self.column

    @property
    def raw_name(self) -> str:
        """The name of the values before any anomaly is taken, which need no training rows."""
        if self.function is None:
            return self.key
        plus = f" {'+' if self.plus > 0 else '-'} {abs(self.plus):.15g}" if self.plus else ""
        return f"{self.function}({self.key}{plus})"

    @lazy
    def name(self) -> str:
        """As in a formula."""
        if self.by is None:
            return self.raw_name
        if self.by.lag == self.lag > 0:
            return f"lag({replace(self, lag=0, by=Input(self.by.column)).name}, {self.lag})"
        return f"anomaly({self.raw_name}, by={self.by.key})"

    @property
    def read(self) -> tuple["Input", ...]:
        """The columns that it reads, with their lags."""
        if self.function is None and self.by is None:
            return (self,)
        return (Input(self.column, self.lag), *(() if self.by is None else (self.by,)))

    def values(self, columns: Mapping[str, Array]) -> Array:
        """Its values, from the numbers (NaN if missing) and the codes of categories under each `key`."""
        values = self.raw(columns)
        return values if self.by is None else self.less_means(values, columns[self.by.key])

    def less_means(self, values: Array, codes: Array) -> Array:
        """The anomalies of raw values. Counted from the end, the codes of unseen and missing levels pick the last."""
        return values - np.array([*self.means, self.mean, np.nan])[codes]

    def raw(self, columns: Mapping[str, Array]) -> Array:
        """Its `values` before any anomaly is taken."""
        values = columns[self.key]
        if self.function is None:
            return values
        shifted, is_log = values + self.plus, self.function == "log"
        if (outside := shifted <= 0 if is_log else shifted < 0).any():
            row = int(outside.argmax())
            advice = f" For amounts that can be 0, write log({self.column} + 1)." if shifted[row] == 0 else ""
            raise InputError(
                f"{self.raw_name} is not defined where {quoted(self.key)} is {values[row]:g}",
                Row(row, of_table=True),
                f".{advice}",
                column=self.column,
            )
        return np.log(shifted) if is_log else np.sqrt(shifted)


@dataclass(frozen=True)
class Factor:
    """An input and its shape. The columns of a term are the products of those of its factors."""

    input: Input
    shape: Shape

    def __hash__(self) -> int:  # few factors share an input, and hashing every knot would be slow
        return hash(self.input.column) + self.input.lag

    @property
    def name(self) -> str:
        """As in a formula, without its settings."""
        return f"{self.shape.function}({self.input.name})" if self.shape.is_basis else self.input.name

    @property
    def learns(self) -> bool:
        """Whether it is more than a number as it is read, or the indicators of a category."""
        return self.shape.is_basis or self.input.by is not None

    @property
    def takes_levels(self) -> bool:
        """Whether its column may be a category."""
        return self.shape.takes_levels and self.input.name == self.input.column

    @lazy
    def feature_names(self) -> list[str]:
        """The name of each of its columns."""
        endings = self.shape.endings()
        if len(set(endings)) < len(endings):  # a fold has left some of them empty
            endings = [f"[{place}]" for place in range(len(endings))]
        return list(map(self.name.__add__, endings))
