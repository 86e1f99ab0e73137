"""What every penalty shares: a mixing ratio, factors and bounds, and their translation into `Terms`."""

from dataclasses import KW_ONLY, dataclass, fields
from typing import Any, ClassVar

import numpy as np

from shrinkage.arrays import Array
from shrinkage.errors import InputError
from shrinkage.penalties.terms import Terms


@dataclass(frozen=True, eq=False)
class Columns:
    """What a penalty needs to know of the training columns. Arrays have one entry per column."""

    deviations: Array  # the solver's coefficient is b_j times this
    units: Array  # s_j of the objective divided by that
    usable: Array  # false for a constant column beside an intercept
    unpenalized: Array
    sources: Array | None  # for a table, the variable that each column encodes
    n_outputs: int
    shares_selection: bool
    intercept: bool
    response_deviation: float  # of a Gaussian y; otherwise 1

    def spread(self, values: Array, intercept: float) -> Array:
        """One value per column, and one for the intercepts, as one per coordinate."""
        spread = np.empty((len(values) + 1, self.n_outputs), dtype=values.dtype)
        spread[:-1], spread[-1] = values[:, None], intercept
        return spread.ravel()


@dataclass(frozen=True, eq=False, repr=False)
class Penalty:
    """Base class of the penalties.

    Parameters
    ----------
    factors : array-like, optional
        One non-negative factor per column, used as given. 0 leaves a column unpenalised, `inf` leaves it out.
    lower, upper : float or array-like, optional
        Bounds on the coefficients in the user's units. They must admit 0.
    """

    _: KW_ONLY
    factors: Any = None
    lower: Any = None
    upper: Any = None

    name: ClassVar[str]

    @property
    def mixing(self) -> float:
        """The share of the penalty that is not ridge."""
        return float(getattr(self, "l1_ratio", 1.0))

    def __post_init__(self) -> None:
        if not 0 <= self.mixing <= 1:
            raise InputError(f"l1_ratio must lie between 0 and 1, not {self.mixing}.")

    def terms(self, columns: Columns) -> Terms:
        """The penalty in the solver's coordinates."""
        return self.separable_terms(columns)

    def separable_terms(self, columns: Columns) -> Terms:
        """The elastic-net terms with this penalty's ratio, factors and bounds."""
        count = len(columns.units)
        factors = _per_column(self.factors, "factors", count, 1.0, 0, np.inf, "must not be negative")
        lower = _per_column(self.lower, "lower", count, -np.inf, -np.inf, 0, "must be 0 or less")
        upper = _per_column(self.upper, "upper", count, np.inf, 0, np.inf, "must be 0 or more")
        usable = columns.usable & (factors < np.inf)
        factors = np.where(usable & ~columns.unpenalized, factors, 0.0)
        ridge = (1 - self.mixing) / (columns.response_deviation if self.mixing > 0 else 1.0)
        reach = np.inf if columns.intercept else 0.0
        metric = columns.units**2
        return Terms(
            l1=columns.spread(self.mixing * factors * columns.units, 0),
            l2=columns.spread(ridge * factors * metric, 0),
            lower=columns.spread(np.where(usable, lower * columns.deviations, 0.0), -reach),
            upper=columns.spread(np.where(usable, upper * columns.deviations, 0.0), reach),
            metric=columns.spread(metric, 0),
        )

    def __repr__(self) -> str:
        given = {field.name: getattr(self, field.name) for field in fields(self)}
        shown = (
            f"{name}={value!r}" if np.isscalar(value) else f"{name}=..."
            for name, value in given.items()
            if value is not None
        )
        return f"{type(self).__name__}({', '.join(shown)})"


def _per_column(
    values: Any, name: str, count: int, default: float, least: float, most: float, rule: str
) -> Any:
    if values is None:
        return default
    try:
        numbers = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be a number, or one number per column.") from None
    if numbers.shape not in ((), (count,)):
        raise InputError(f"{name} must have one value per column ({count}), but has shape {numbers.shape}.")
    wrong = np.flatnonzero(~((numbers >= least) & (numbers <= most)))
    if len(wrong):
        raise InputError(f"{name} {rule}, but is {numbers.flat[wrong[0]]} for column {wrong[0]}.")
    return numbers
