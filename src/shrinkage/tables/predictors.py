"""A table's predictors between reading and encoding: alike for training rows, new rows and streamed pieces."""

from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from shrinkage.tables.basis import raw_inputs
from shrinkage.tables.clock import Clock
from shrinkage.tables.columns import Categories, check_finite
from shrinkage.tables.expansion import MISSING, Shares, expand
from shrinkage.tables.factors import Input
from shrinkage.tables.frame import Frame

if TYPE_CHECKING:
    from shrinkage.tables.schema import Schema


@dataclass(frozen=True)
class Predictors:
    """The columns that are stored as numbers, in one `block` that may share the table's memory, and the rest.

    Lagged columns go by their `Input.key`, and `lacking` marks the rows that are too early to have them all.
    """

    block_names: list[str]
    block: np.ndarray
    others: dict[str, np.ndarray | Categories]
    lacking: np.ndarray | None = None

    @classmethod
    def read(
        cls,
        frame: Frame,
        spellings: Mapping[str, str],
        categorical: Container[str],
        read_other: Callable[[str], np.ndarray | Categories],
    ) -> Self:
        """Read the variables that are the keys of `spellings`, whose values are their names in `frame`."""
        plain = {
            name: own
            for name, own in spellings.items()
            if own in frame.number_names and name not in categorical
        }
        others = {name: read_other(name) for name in spellings if name not in plain}
        return cls(list(plain), frame.block(list(plain.values())), others)

    def lagged(self, inputs: Iterable[Input], clock: Clock | None, frame: Frame) -> "Predictors":
        """With each column at the lags that `inputs` read, and at no other."""
        read = [] if clock is None else list(dict.fromkeys(own for each in inputs for own in each.read))
        if clock is None or not (lags := {own.lag for own in read} - {0}):
            return self
        earlier, others = clock.earlier(frame, lags), dict[str, np.ndarray | Categories]()
        columns = dict(zip(self.block_names, self.block.T, strict=True)) | self.others
        for own in read:
            column = columns[own.column]
            if not own.lag:
                others[own.key] = column
            elif isinstance(column, Categories):
                others[own.key] = Categories(
                    column.labels, np.append(column.codes, MISSING)[earlier[own.lag]]
                )
            else:
                others[own.key] = np.append(check_finite(column, own.column), np.nan)[earlier[own.lag]]
        return Predictors([], self.block[:, :0], others, np.min(list(earlier.values()), axis=0) < 0)

    def gaps(self) -> dict[str, np.ndarray]:
        """For each variable with missing cells, which they are. Infinite cells are an error."""
        with np.errstate(all="ignore"):
            suspects = np.flatnonzero(~np.isfinite(self.block.sum(axis=0)))
        gaps = {}
        for name, column in ({self.block_names[j]: self.block[:, j] for j in suspects} | self.others).items():
            if isinstance(column, Categories):
                gaps[name] = column.codes == MISSING
            else:
                gaps[name] = np.isnan(check_finite(column, name))
        if self.lacking is not None:
            gaps = {name: absent & ~self.lacking for name, absent in gaps.items()}
        return {name: absent for name, absent in gaps.items() if absent.any()}

    def take(self, rows: np.ndarray) -> "Predictors":
        """Some of the rows."""
        others = {name: column.take(rows) for name, column in self.others.items()}
        return Predictors(self.block_names, self.block[rows], others)

    def matrix(self, schema: "Schema", shares: Shares = None) -> Any:
        """The encoded rows, as an array or a `Matrix`; if the schema `learns`, the raw inputs of its basis.

        Categories must be coded as the schema's levels.
        """
        if schema.formula is not None:
            read = self.columns()
            columns = {own.raw_name: own.raw(read) for own in schema.formula.inputs}
            if not schema.learns:
                return expand(schema, columns, len(self.block), shares)
            block = self.block if tuple(self.block_names) == schema.raw_names else None
            return raw_inputs(schema, columns, len(self.block), block, shares)
        if not (self.others or schema.pairs):
            return self.block
        return expand(schema, self.columns(), len(self.block), shares)

    def columns(self) -> dict[str, np.ndarray]:
        """The numbers of each column, or the codes of its categories."""
        columns = dict(zip(self.block_names, self.block.T, strict=True))
        for name, column in self.others.items():
            columns[name] = column.codes if isinstance(column, Categories) else column
        return columns
