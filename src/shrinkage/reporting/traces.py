"""Coefficients as named series, for plots and pages alike.

There is one for each column and output. But columns that mean something only together, such as those of a curve,
are one series: the standard deviation of what their variable adds to the linear predictor.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from shrinkage._support.arguments import require_choice
from shrinkage._support.arrays import Array
from shrinkage.errors import InputError
from shrinkage.models.model import Model
from shrinkage.models.path import Path
from shrinkage.problem.description import Training
from shrinkage.problem.variables import Variable
from shrinkage.reporting.style import shortened

SCALES = {"sd": "Coefficient per standard deviation", "original": "Coefficient"}


def for_class(positive: Any) -> str:
    """A second line for a title, which names the modelled class, if there is one."""
    return "" if positive is None else f"\nfor class {shortened(positive, 16)}"


def nameable(path: Path) -> Array:
    """Which columns a page may name: all but the levels of categories that never have a coefficient."""
    variables = set(path.training.variables.names)
    known = np.array([name in variables for name in path.feature_names])
    known[path.columns] |= path.slopes.any(axis=(0, 2))
    for first, variable in _bases(path.training).items():
        known[variable.positions] = False
        known[first] = True
    return known


def _bases(training: Training) -> dict[int, Variable]:
    """The variables that are drawn as one series, by their first column."""
    variables = training.variables
    if variables.names == training.feature_names:
        return {}
    plain = set(training.feature_names)
    composite = (variables[index] for index, name in enumerate(variables.names) if name not in plain)
    return {own.positions.start: own for own in composite if own.is_basis}


def variables_kept(path: Path) -> Array:
    """How many variables each model of a path has."""
    variables, count = path.training.variables, len(path.feature_names)
    if len(variables) == count:
        return path.n_nonzero
    nonzero = np.zeros((len(path), count), dtype=bool)
    nonzero[:, path.columns] = path.slopes.any(axis=2)
    return variables.selected(nonzero).sum(axis=1)


@dataclass(frozen=True, eq=False)
class Traces:
    """`values` is (lambdas, series) on the scale of the picture; the user's units are `values / units`.

    The unit of a variable that is among the `bases` is NaN.
    """

    values: Array
    units: Array
    keys: Array  # column * outputs + output
    features: tuple[str, ...]
    outputs: tuple[Any, ...]
    bases: Mapping[int, Variable] = field(default_factory=dict)
    scale: str = "sd"

    @classmethod
    def of(cls, result: Path | Model, scale: str = "sd", output: Any = None) -> "Traces":
        """The series that are ever non-zero, of all classes or responses, or of the one called `output`."""
        require_choice(scale, SCALES, "scale")
        if isinstance(result, Model):
            columns = result.selected
            slopes = result.coef.reshape(len(result.coef), -1)[None, columns]
        else:
            columns, slopes = result.columns, result.slopes
        training, bases = result.training, _bases(result.training)
        # A constant column is fitted only without an intercept, and then has the scale 1.
        units = np.where((training.deviations > 0) & (scale == "sd"), training.deviations, 1.0)
        if bases:
            coefs = np.zeros((len(slopes), slopes.shape[2], len(units)))
            coefs[:, :, columns] = slopes.transpose(0, 2, 1)
            sizes = training.variables.sizes(coefs)
            for first, variable in bases.items():
                coefs[:, :, variable.positions], units[first] = 0, np.nan
                coefs[:, :, first] = sizes[:, :, training.variables.sources[first]]
            columns, slopes = np.arange(len(units)), coefs.transpose(0, 2, 1)
        count = slopes.shape[2]
        keys = (columns[:, None] * count + np.arange(count)).ravel()
        values = slopes.reshape(len(slopes), len(keys))
        kept = values.any(axis=0) & np.isin(keys % count, output_positions(result, output))
        keys, units = keys[kept], units[keys[kept] // count]
        values = values[:, kept] * np.nan_to_num(units, nan=1.0)
        return cls(values, units, keys, result.feature_names, _output_names(result), bases, scale)

    @property
    def title(self) -> str:
        """What the values are, for an axis."""
        if len(self.units) and np.isnan(self.units).all():
            return "Standard deviation of the effect"
        mixed = self.bases and self.scale == "sd"
        return "Coefficient per SD, or SD of the effect" if mixed else SCALES[self.scale]

    def name(self, key: int) -> str:
        """The name of the column or variable, and the class or response if there are several."""
        column, output = divmod(int(key), len(self.outputs))
        name = self.bases[column].name if column in self.bases else self.features[column]
        return name + (f" ({self.outputs[output]})" if len(self.outputs) > 1 else "")

    def ranked(self, row: int | None = None) -> Array:
        """The series by size at one lambda; ties, or all if no row is given, by their mean size."""
        sizes = np.abs(self.values)
        overall = -sizes.mean(axis=0)
        return np.argsort(overall, kind="stable") if row is None else np.lexsort((overall, -sizes[row]))

    def leading(self, row: int | None = None) -> Array:
        """As `ranked`, but after its first three come the series that are the highest or lowest at some lambda."""
        order = self.ranked(row)
        if not len(order):
            return order
        extremes = np.stack([self.values.argmax(axis=1), self.values.argmin(axis=1)], axis=1)
        sizes = np.abs(np.take_along_axis(self.values, extremes, axis=1))
        # A side on which all is small has no leader.
        leads = np.bincount(extremes[sizes > 0.5 * sizes.max(axis=1, keepdims=True)], minlength=len(order))
        later = order[3:]
        return np.concatenate([order[:3], later[np.argsort(-leads[later], kind="stable")]])


def _output_names(result: Path | Model) -> tuple[Any, ...]:
    if result.family.n_outputs == 1:
        return ("",)
    return (result if isinstance(result, Model) else result[0]).output_names


def output_positions(result: Path | Model, output: Any) -> list[int]:
    """The position of the class or response called `output`, or of all."""
    names = _output_names(result)
    if output is None:
        return list(range(len(names)))
    if len(names) == 1 or output not in names:
        known = f"one of {list(names)}" if len(names) > 1 else "left out for a model with one output"
        raise InputError(f"`output` must be {known}, not {output!r}.")
    return [names.index(output)]


def score_range(mean: Array, se: Array, maximize: bool) -> tuple[float, float]:
    """Limits for a curve of scores. Overfitting can be so steep as to flatten the rest, and is cut off."""
    finite = np.isfinite(mean) & np.isfinite(se)
    if not finite.any():
        return 0.0, 1.0
    errors, se = (-mean if maximize else mean)[finite], se[finite]
    low, start = (errors - se)[errors <= errors[0]].min(), errors[0] + se[0]
    high = min((errors + se).max(), low + 2.5 * (start - low)) if start > low else (errors + se).max()
    margin = 0.05 * (high - low) or 0.05 * abs(low) or 1.0
    return (-high - margin, margin - low) if maximize else (low - margin, high + margin)
