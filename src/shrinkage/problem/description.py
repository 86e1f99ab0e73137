"""What a result remembers of its training data. It holds no rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from shrinkage._support.arrays import Array
from shrinkage._support.lazy import lazy
from shrinkage.errors import InputError, Row
from shrinkage.matrices import Matrix, as_matrix
from shrinkage.problem.storage import is_field, is_table, numbered_table, table_of
from shrinkage.problem.variables import Variables
from shrinkage.tables.cases import as_table

if TYPE_CHECKING:
    from shrinkage.problem.fields import Grid
    from shrinkage.tables.schema import Schema


@dataclass(frozen=True, eq=False)
class Training:
    """A description of the training data.

    Attributes
    ----------
    n_rows, n_dropped : int
        Rows of positive weight, and rows left out: on request for missing cells, or for their lags.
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
    has_weights : bool
        Whether the user gave weights.
    shares : dict or None
        For each categorical variable, its levels' shares of the training weight.
    means, ranges : ndarray of shape (p,) and (p, 2), or None
        The mean of each column, by weight times any exposure, and its rounded range; 0 to 0 if not known.
    n_lagged : int
        Those of the rows left out that were too early to have their lags.
    """

    n_rows: int
    n_dropped: int
    deviations: Array
    fills: Array | None
    has_offset: bool
    has_exposure: bool
    schema: "Schema | None"
    grid: "Grid | None" = None
    has_weights: bool = False
    shares: dict[str, Array] | None = None
    means: Array | None = None
    ranges: Array | None = None
    n_lagged: int = 0

    def __post_init__(self) -> None:
        if self.shares is not None and self.schema is not None:
            sizes = {name: (len(levels),) for name, levels in self.schema.levels.items()}
            if {name: own.shape for name, own in self.shares.items()} != sizes:
                raise ValueError("its shares do not fit its categories")

    @lazy
    def feature_names(self) -> tuple[str, ...]:
        """The name of each column; `x0`, `x1`, ... for an array."""
        if self.schema is not None:
            return self.schema.feature_names
        if self.grid is not None:
            return self.grid.names
        return tuple(f"x{column}" for column in range(len(self.deviations)))

    @lazy
    def variables(self) -> Variables:
        """The variables that the columns stand for."""
        return Variables(self.schema, self.feature_names, self.deviations, self.fills)

    @lazy
    def positions(self) -> dict[str, int]:
        """The position of each column, by its name."""
        return {name: position for position, name in enumerate(self.feature_names)}

    @lazy
    def variable_positions(self) -> dict[str, int]:
        """The position of each variable, by its name."""
        return {name: position for position, name in enumerate(self.variables.names)}

    @property
    def roles(self) -> Mapping[str, str]:
        """The column of a table that had each role, such as "target" or "exposure"."""
        return {} if self.schema is None else self.schema.roles

    @property
    def targets(self) -> list[str]:
        """The names of the response's columns, if it came from a table."""
        return [name for role, name in self.roles.items() if role.startswith("target")]

    def read(self, X: Any) -> Any:
        """The table in a file, with its categories as spelled, or in a dict or series. Other X is left as it is."""
        X = table_of(X, categorical=() if self.schema is None else self.schema.levels, new_rows=True)
        if self.schema is None:
            return X
        X = as_table(X)
        is_array = self.schema.positional and not (is_table(X) or isinstance(X, Matrix))
        return numbered_table(X, len(self.schema.variables)) if is_array else X

    def matrix(self, X: Any, unseen: str) -> Matrix:
        """New rows with the training columns, matched by name if both have names. Gaps are not filled."""
        if self.schema is not None and is_table(X):
            X = self.schema.transform(
                X, unseen=unseen, allow_missing=self.fills is not None, shares=self.shares
            )
        elif self.grid is not None and (is_field(X) or is_table(X)):
            X = self.grid.matrix_of(X)
        elif isinstance(X, dict) or getattr(X, "ndim", 2) == 1:
            raise InputError(
                "X must be a table or have two dimensions. For one row use X[None], or table.iloc[[row]]; "
                "for one column, X[:, None]."
            )
        x = as_matrix(X)
        if x.shape[1] != len(self.deviations):
            raise InputError(f"The model has {len(self.deviations)} columns, but X has {x.shape[1]}.")
        return x

    def refuse_nonfinite(self, x: Matrix, columns: Array | None = None) -> None:
        """Name the first missing or infinite cell of `matrix`'s result, or of those `columns` of it."""
        if found := x.first_nonfinite():
            row, column, value = found
            name = self.feature_names[column if columns is None else columns[column]]
            raise InputError(f"Column {name!r} of X is {value}", Row(row), ". Replace it.", column=name)
