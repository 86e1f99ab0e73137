"""Coefficients as named series, one for each column and output, for plots and pages alike."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from shrinkage._support.arguments import require_choice
from shrinkage._support.arrays import Array
from shrinkage.errors import InputError
from shrinkage.models.model import Model
from shrinkage.models.path import Path
from shrinkage.reporting.style import shortened

SCALES = {"sd": "Coefficient per standard deviation", "original": "Coefficient"}


def scale_title(scale: str, positive: Any) -> str:
    """The title of an axis of coefficients, with the class that they speak for."""
    return SCALES[scale] + for_class(positive)


def for_class(positive: Any) -> str:
    """A second line for a title, which names the modelled class, if there is one."""
    return "" if positive is None else f"\nfor class {shortened(positive, 16)}"


def nameable(path: Path) -> Array:
    """Which columns a page may name: all but the levels of categories that never have a coefficient."""
    schema, names = path.training.schema, path.feature_names
    variables = set(names if schema is None else schema.source_names)
    known = np.array([name in variables for name in names])
    known[path.columns] |= path.slopes.any(axis=(0, 2))
    return known


@dataclass(frozen=True, eq=False)
class Traces:
    """`values` is (lambdas, series) on the scale of the picture; the user's units are `values / units`."""

    values: Array
    units: Array
    keys: Array  # column * outputs + output
    features: tuple[str, ...]
    outputs: tuple[Any, ...]

    @classmethod
    def of(cls, result: Path | Model, scale: str = "sd", output: Any = None) -> "Traces":
        """The series that are ever non-zero, of all classes or responses, or of the one called `output`."""
        require_choice(scale, SCALES, "scale")
        if isinstance(result, Model):
            columns = result.selected
            slopes = result.coef.reshape(len(result.coef), -1)[None, columns]
        else:
            columns, slopes = result.columns, result.slopes
        outputs, count = _output_names(result), slopes.shape[2]
        keys = (columns[:, None] * count + np.arange(count)).ravel()
        values = slopes.reshape(len(slopes), len(keys))
        kept = values.any(axis=0) & np.isin(keys % count, output_positions(result, output))
        keys = keys[kept]
        deviations = result.training.deviations[keys // count]
        # A constant column is fitted only without an intercept, and then has the scale 1.
        units = np.where((deviations > 0) & (scale == "sd"), deviations, 1.0)
        return cls(values[:, kept] * units, units, keys, result.feature_names, outputs)

    def name(self, key: int) -> str:
        """The column's name, and the class or response if there are several."""
        column, output = divmod(int(key), len(self.outputs))
        return self.features[column] + (f" ({self.outputs[output]})" if len(self.outputs) > 1 else "")

    def ranked(self, row: int | None = None) -> Array:
        """The series by size at one lambda; ties, or all if no row is given, by their mean size."""
        sizes = np.abs(self.values)
        overall = -sizes.mean(axis=0)
        return np.argsort(overall, kind="stable") if row is None else np.lexsort((overall, -sizes[row]))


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
