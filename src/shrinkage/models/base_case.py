"""The base against which a variable's effects are stated, and the values at which they are tabulated."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage._support.distribution import SUMMARY_GROUPS
from shrinkage.errors import InputError
from shrinkage.problem.description import Training
from shrinkage.problem.variables import Variable
from shrinkage.tables.factors import Factor, Input
from shrinkage.tables.names import listing, quoted, required
from shrinkage.tables.shapes import Shape
from shrinkage.tables.text import as_label, position_of

PER_UNIT = "per unit"
_POLYNOMIAL_POINTS = 9


class Points(NamedTuple):
    """The rows of one input in a table of effects.

    Attributes
    ----------
    kind : str
        "levels" for any category, and otherwise the kind of the shape.
    labels : list of str
    values : ndarray
        A value of the input in each row; for a category, its code. A line has its base and one above it.
    shares : ndarray
        For levels and bands, each row's share of the training weight times any exposure; otherwise NaN.
    base : int
        The row of the base.
    """

    kind: str
    labels: list[str]
    values: Array
    shares: Array
    base: int


class BaseCase:
    """The base of each input: the one that is `given` under its name, or else a typical value."""

    def __init__(self, training: Training, given: Mapping[str, Any] | None = None) -> None:
        if not (given is None or isinstance(given, Mapping)):
            raise InputError("`base` maps variables to their base, as in `base={'area': 'C', 'age': 40}`.")
        self.training, self.given = training, dict[str, Any]()
        for name, value in (given or {}).items():
            known = {*training.variables.names, *(training.schema.variables if training.schema else ())}
            self.given[required(str(name), known, "variable")] = value
        formula = None if training.schema is None else training.schema.formula
        self._shares, self._summaries = training.shares or {}, {} if formula is None else formula.summaries
        if training.shares and training.schema is not None and training.means is not None:
            self._shares = training.schema.shares(training.means)

    def own_variable(self, input_: Input) -> Variable | None:
        """The variable that is a function of this input alone, if there is one."""
        index = self.training.variable_positions.get(input_.name)
        variable = None if index is None else self.training.variables[index]
        return variable if variable and [own.input for own in variable.terms[0]] == [input_] else None

    def of_lines(self, columns: Array) -> Array:
        """The bases of columns that are numbers: their means, to the first digit of their deviations."""
        training, bases = self.training, np.zeros(len(columns))
        if training.means is not None:
            scales = np.where(self._are_scores(columns), 1.0, training.deviations[columns])
            bases = rounded(training.means[columns], scales)
        for name in self.given:
            if (named := columns == training.positions.get(name, -1)).any():
                bases[named] = self._number(name)
        return bases

    def _are_scores(self, columns: Array) -> Array:
        """Which columns run between two near whole numbers, as 0 and 1 do. Their base is a whole number."""
        if self.training.ranges is None:
            return np.zeros(len(columns), dtype=bool)
        low, high = self.training.ranges[columns].T
        return (low % 1 == 0) & np.isin(high - low, (1, 2, 3, 4))

    def of(self, factor: Factor, cuts: Array | None = None) -> float:
        """The base of one input; for a category, a code. `cuts` are those of its bands that are not fused."""
        variable, name = self.own_variable(factor.input), factor.input.name
        shape = factor.shape if variable is None else variable.terms[0][0].shape
        if shape.labels:
            return self._level(factor.input, shape)
        if name in self.given:
            return self._number(name)
        if shape.kind == "bands":
            points = self.points(factor.input, [shape], 0.0, cuts)
            return float(points.values[np.nan_to_num(points.shares).argmax()])
        if (column := self.training.positions.get(name)) is not None and shape.kind == "line":
            return float(self.of_lines(np.array([column]))[0])
        if name not in self._summaries:
            return 0.0
        if len(values := self.few_values(factor.input, shape)):
            return float(values[np.searchsorted(np.cumsum(self._summaries[name][1]), 0.5)])
        lower, median, upper = self.quantiles(factor.input, shape, [0.25, 0.5, 0.75])
        return float(rounded(median, (upper - lower) / 2))

    def few_values(self, input_: Input, shape: Shape) -> Array:
        """The values of a shaped number that has only a few, such as a stage; none for any other.

        Each is then a group of its own in the summary, so that the outer ones are the ends of the range.
        """
        means = np.array(self._summaries.get(input_.name, [()])[0])
        few = 0 < len(means) < SUMMARY_GROUPS or (len(means) and not (means % 1).any())
        return means if few and shape.span == (means[0], means[-1]) else means[:0]

    def quantiles(self, input_: Input, shape: Shape, levels: Sequence[float]) -> Array:
        """Roughly, those of a number in training."""
        if input_.name not in self._summaries:
            return np.quantile(self.span(input_, shape), levels)
        means, shares = map(np.array, self._summaries[input_.name])
        return np.interp(levels, shares.cumsum() - shares / 2, means)

    def _level(self, input_: Input, shape: Shape) -> int:
        assert shape.labels is not None
        named = self.given.get(input_.column, getattr(shape, "base", None))
        if named is None:
            return int(self._shares[input_.column].round(12).argmax()) if self._shares else 0
        if (code := position_of(as_label(named), shape.labels)) is None:
            known = listing(list(map(quoted, shape.labels)))
            raise InputError(
                f"{quoted(input_.column)} has no level {quoted(named)}; it has {known}.", option="base"
            )
        return code

    def _number(self, name: str) -> float:
        if not (isinstance(value := self.given[name], Real) and np.isfinite(float(value))):
            raise InputError(f"The base of {quoted(name)} must be a number, not {value!r}.", option="base")
        return float(value)

    def span(self, input_: Input, shape: Shape) -> tuple[float, float]:
        """Where a number mostly lay in training."""
        if span := shape.span:
            return span
        training, column = self.training, self.training.positions.get(input_.name)
        if column is None:
            return shape.origins[0] - 1, shape.origins[0] + 1
        mean = 0.0 if training.means is None else training.means[column]
        reach = 3 * training.deviations[column]
        known = training.ranges is not None and np.ptp(training.ranges[column]) > 0
        low, high = training.ranges[column] if training.ranges is not None and known else (-np.inf, np.inf)
        if self._are_scores(np.array([column]))[0]:
            return low, high
        return max(low, mean - reach), min(high, mean + reach)

    def points(
        self, input_: Input, shapes: Sequence[Shape], base: float, breaks: Array | None = None
    ) -> Points:
        """The rows that describe a sum of `shapes` of one input, which bends or steps only at `breaks`."""
        shape = max(shapes, key=lambda own: (len(own.breaks), own.width))
        if shape.labels:
            shares = self._shares.get(input_.column, np.full(len(shape.labels), np.nan))
            return Points(
                "levels", list(shape.labels), np.arange(len(shares), dtype=float), shares, int(base)
            )
        if shape.kind == "line":
            values = np.array([base, base + max(1.0, abs(base))])
            return Points("line", [spelled(base), PER_UNIT], values, np.full(2, np.nan), 0)
        if breaks is None:
            breaks = np.unique(np.concatenate([own.breaks for own in shapes]))
        if shape.kind == "bands":
            values = np.append(np.nextafter(breaks[0], -np.inf) if len(breaks) else base, breaks)
            row = int(breaks.searchsorted(base, side="right"))
            return Points("bands", _band_labels(breaks), values, self._band_shares(input_, breaks), row)
        if shape.kind == "polynomial":
            breaks = np.linspace(*self.span(input_, shape), _POLYNOMIAL_POINTS)
            breaks = rounded(breaks, (breaks[1] - breaks[0]) / 2)
        values = np.union1d(breaks, [base])
        labels = _point_labels(values)
        return Points(
            shape.kind, labels, values, np.full(len(values), np.nan), int(values.searchsorted(base))
        )

    def sample(self, input_: Input, shapes: Sequence[Shape], base: float) -> tuple[Array, Array]:
        """A few values, and shares for them, that are spread about as the input was in training."""
        points, column = self.points(input_, shapes, base), self.training.positions.get(input_.name)
        values, shares = points.values, points.shares
        if points.kind not in ("levels", "bands") and input_.name in self._summaries:
            values, shares = map(np.array, self._summaries[input_.name])
        elif points.kind == "line":
            values = base + np.array([-1, 1]) * (1.0 if column is None else self.training.deviations[column])
        return values, np.full(len(values), 1 / len(values)) if np.isnan(shares).any() else shares

    def _band_shares(self, input_: Input, cuts: Array) -> Array:
        """The mean of a cut's column is the share of the rows from that cut up."""
        variable, means = self.own_variable(input_), self.training.means
        known = None if variable is None else variable.terms[0][0].shape.breaks
        if variable is None or known is None or means is None or not np.isin(cuts, known).all():
            return np.full(len(cuts) + 1, np.nan)
        return -np.diff(means[variable.positions.start + known.searchsorted(cuts)], prepend=1, append=0)


def contrasts(
    variable: Variable, training: Training, base: Mapping[str, Any] | None = None
) -> tuple[Points, Array]:
    """The rows of a category, of bands or of a curve, and the matrix that gives their effects from its coefficients."""
    case, factor = BaseCase(training, base), variable.terms[0][0]
    points = case.points(factor.input, [factor.shape], case.of(factor))
    columns = factor.shape.basis(points.values.astype(np.intp) if factor.shape.labels else points.values)
    return points, columns - columns[points.base]


def rounded(values: Any, scales: Any) -> Array:
    """The values, rounded at the first digit of `scales`."""
    powers = np.floor(np.log10(np.where(scales > 0, scales, 1.0)))
    # Both are whole numbers, so that 0.3 stays 0.3.
    above, below = 10 ** np.maximum(powers, 0), 10 ** np.maximum(-powers, 0)
    return np.round(values * below / above) * above / below + 0.0


def spelled(value: float) -> str:
    """A number as a label."""
    return f"{value:.12g}"


def _point_labels(values: Array) -> list[str]:
    """The values to three digits of their range, or to as many as tell them apart."""
    for digits in range(2, 13):
        labels = list(map(spelled, rounded(values, np.ptp(values) / 10**digits)))
        if len(set(labels)) == len(labels):
            break
    return labels


def _band_labels(cuts: Array) -> list[str]:
    ends = list(map(spelled, cuts))
    inner = (f"[{low}, {high})" for low, high in pairwise(ends))
    return [f"< {ends[0]}", *inner, f">= {ends[-1]}"] if ends else ["all"]
