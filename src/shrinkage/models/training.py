"""What a result remembers of its training data. It holds no rows."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from shrinkage.arrays import Array
from shrinkage.lazy import lazy

if TYPE_CHECKING:
    from shrinkage.models.grid import Grid
    from shrinkage.tables.schema import Schema


@dataclass(frozen=True, eq=False)
class Training:
    """A description of the training data.

    Attributes
    ----------
    n_rows, n_dropped : int
        Rows of positive weight, and rows left out on request for missing cells.
    deviations : ndarray
        The weighted standard deviation of each column.
    fills : ndarray or None
        The value that stands in for a missing cell of each column, if imputing was asked for.
    has_offset, has_exposure : bool
        Whether predictions need them.
    schema : Schema or None
        How a table was encoded.
    grid : Grid or None
        Where each column lies in an xarray field.
    """

    n_rows: int
    n_dropped: int
    deviations: Array
    fills: Array | None
    has_offset: bool
    has_exposure: bool
    schema: "Schema | None"
    grid: "Grid | None" = None

    @lazy
    def feature_names(self) -> tuple[str, ...]:
        """The name of each column; `x0`, `x1`, ... for an array."""
        if self.schema is not None:
            return self.schema.feature_names
        if self.grid is not None:
            return self.grid.names
        return tuple(f"x{column}" for column in range(len(self.deviations)))
