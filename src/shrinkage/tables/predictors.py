"""A table's predictors between reading and encoding: alike for training rows, new rows and streamed pieces."""

from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from shrinkage.tables.columns import Categories, check_finite
from shrinkage.tables.expansion import MISSING, Shares, expand
from shrinkage.tables.frame import Frame

if TYPE_CHECKING:
    from shrinkage.tables.schema import Schema


@dataclass(frozen=True)
class Predictors:
    """The columns that are stored as numbers, in one `block` that may share the table's memory, and the rest."""

    block_names: list[str]
    block: np.ndarray
    others: dict[str, np.ndarray | Categories]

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
        return {name: absent for name, absent in gaps.items() if absent.any()}

    def take(self, rows: np.ndarray) -> "Predictors":
        """Some of the rows."""
        others = {name: column.take(rows) for name, column in self.others.items()}
        return Predictors(self.block_names, self.block[rows], others)

    def matrix(self, schema: "Schema", shares: Shares = None) -> Any:
        """The encoded rows, as an array or a `Matrix`. Categories must be coded as the schema's levels."""
        if not (self.others or schema.pairs):
            return self.block
        return expand(schema, self.columns(), len(self.block), shares)

    def columns(self) -> dict[str, np.ndarray]:
        """The numbers of each column, or the codes of its categories."""
        columns = dict(zip(self.block_names, self.block.T, strict=True))
        for name, column in self.others.items():
            columns[name] = column.codes if isinstance(column, Categories) else column
        return columns
