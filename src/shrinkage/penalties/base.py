"""What every penalty shares: a mixing ratio, factors and bounds, and their translation into `Terms`."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, fields, replace
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage.errors import InputError
from shrinkage.penalties.groups import GroupTerms
from shrinkage.penalties.taper import Taper, TaperedTerms
from shrinkage.penalties.terms import Terms


@dataclass(frozen=True, eq=False)
class TrainingColumns:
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
    n_rows: int = 0
    # Fits the same rows under another penalty at one lambda, for a penalty that learns from them. Returns the
    # length of each standardised column's coefficients, or None if no finite fit exists.
    first_fit: Callable[["Penalty", float], Array | None] | None = None
    # From the user's pairs of columns, or from None for the neighbours, to distinct pairs of positions.
    edges: Callable[[Any], Array] | None = None
    signs: Array | None = None  # the sign that a monotone term gives each coefficient, or 0

    @classmethod
    def plain(cls, count: int) -> "TrainingColumns":
        """Columns that are penalised as they stand, with one output and no intercept."""
        ones = np.ones(count)
        return cls(ones, ones, ones > 0, ones < 0, None, 1, False, False, 1.0)

    def spread(self, values: Array, intercept: float) -> Array:
        """One value per column, and one for the intercepts, as one per coordinate."""
        spread = np.empty(len(values) + 1, dtype=values.dtype)
        spread[:-1], spread[-1] = values, intercept
        return spread if self.n_outputs == 1 else spread.repeat(self.n_outputs)


@dataclass(frozen=True, eq=False, repr=False)
class Penalty:
    """Base class of the penalties.

    Parameters
    ----------
    factors : array-like, optional
        One non-negative factor per column, used as given. 0 leaves a column unpenalised, `inf` leaves it out.
    lower, upper : float or array-like, optional
        Bounds on the coefficients in the user's units. They must admit 0. With a table, these and the factors
        may instead map column names to values.
    """

    _: KW_ONLY
    factors: Any = None
    lower: Any = None
    upper: Any = None

    name: ClassVar[str]
    # Whether `l1_ratio`, the factors and the bounds are all there is to it, as for the lasso and ridge.
    is_elastic_net: ClassVar[bool] = False
    # What it learns from the training rows, in words, if anything.
    learns: ClassVar[str] = ""

    @property
    def title(self) -> str:
        """Its name in a sentence."""
        return self.name.replace("_", " ")

    def details(self) -> list[str]:
        """Its settings in words, for a report."""
        return [f"a share of {1 - self.mixing:g} for a ridge part"] if self.mixing < 1 else []

    @property
    def per_column(self) -> dict[str, Any]:
        """The factors and bounds, as keyword arguments for another penalty."""
        return {"factors": self.factors, "lower": self.lower, "upper": self.upper}

    def with_l1_ratio(self, l1_ratio: float) -> "Penalty":
        """The same penalty with another share of ridge."""
        if "l1_ratio" not in {field.name for field in fields(self)}:
            raise InputError(f"The {self.name} penalty has no `l1_ratio`; use `penalty='elastic_net'`.")
        return replace(self, l1_ratio=l1_ratio)  # type: ignore[call-arg]

    def for_network(self, sources: Array) -> tuple["Penalty", float]:
        """The penalty on a network's inputs, which encode `sources`, and the power of its adaptive weights."""
        return self, 0.0

    @property
    def mixing(self) -> float:
        """The share of the penalty that is not ridge."""
        return float(getattr(self, "l1_ratio", 1.0))

    @property
    def taper(self) -> Taper | None:
        """How the threshold fades as a coefficient grows; None if it does not."""
        return None

    def __post_init__(self) -> None:
        require_share(getattr(self, "l1_ratio", 1.0), "l1_ratio")

    def terms(self, columns: TrainingColumns) -> Terms:
        """The penalty in the solver's coordinates."""
        if columns.shares_selection and self.mixing > 0:
            return self.group_terms(columns, np.arange(len(columns.units)), 0.0)
        terms = self.separable_terms(columns)
        return terms if self.taper is None else TaperedTerms(*terms.arrays, self.taper)

    def column_factors(self, columns: TrainingColumns) -> Array:
        """Each column's factor, which is 0 if it is unpenalised."""
        factors = _per_column(
            self.factors, "factors", len(columns.units), 1.0, 0, np.inf, "must not be negative"
        )
        return np.where(columns.unpenalized & (factors < np.inf), 0.0, factors)

    def group_terms(self, columns: TrainingColumns, labels: Array, within: float) -> GroupTerms:
        """The terms for columns in groups numbered from 0; `within` is the share that acts on each alone."""
        factors, count, outputs = self.column_factors(columns), len(labels), columns.n_outputs
        # A column that is unpenalised, left out or constant in these rows belongs to no group.
        member = (factors > 0) & (factors < np.inf) & columns.usable
        labels = np.append(np.where(member, labels, count + np.arange(count)), 2 * count)
        sizes = np.bincount(labels)
        totals = np.bincount(labels, np.append(np.where(member, factors, 0.0), 0.0))
        weights = self.mixing * (1 - within) * totals[labels] / np.sqrt(sizes[labels])
        apart = np.arange(outputs) * (not columns.shares_selection)
        return GroupTerms(
            *self.separable_terms(columns).arrays,
            labels=(labels[:, None] * outputs + apart).ravel(),
            weights=np.repeat(weights, outputs),
            within=within,
            taper=self.taper,
        )

    def separable_terms(self, columns: TrainingColumns) -> Terms:
        """The elastic-net terms with this penalty's ratio, factors and bounds."""
        count, factors = len(columns.units), self.column_factors(columns)
        lower = _per_column(self.lower, "lower", count, -np.inf, -np.inf, 0, "must be 0 or less")
        upper = _per_column(self.upper, "upper", count, np.inf, 0, np.inf, "must be 0 or more")
        if columns.signs is not None:
            lower, upper = np.where(columns.signs > 0, 0.0, lower), np.where(columns.signs < 0, 0.0, upper)
        usable = columns.usable & (factors < np.inf)
        factors = np.where(usable, factors, 0.0)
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


def require_share(value: Any, name: str) -> None:
    """Check a number that must lie between 0 and 1."""
    if not (isinstance(value, Real) and 0 <= float(value) <= 1):
        raise InputError(f"{name} must lie between 0 and 1, not {value!r}.")


def require_above(value: Any, name: str, least: float) -> None:
    """Check a finite number that must exceed `least`."""
    if not (isinstance(value, Real) and least < float(value) < np.inf):
        raise InputError(f"{name} must be a finite number above {least}, not {value!r}.")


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
