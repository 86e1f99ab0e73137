"""The result of `evaluate`."""

from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage.errors import InputError
from shrinkage.families import Family
from shrinkage.models.evaluation.rows import JudgedRows
from shrinkage.models.evaluation.scores import Score, scores_of
from shrinkage.models.evaluation.survival import as_times
from shrinkage.models.model import Model
from shrinkage.models.results import Result, class_line, data_frame, text_table


def require_level(level: Any) -> None:
    """Check the level of the intervals, before any work."""
    if not (isinstance(level, Real) and 0 < float(level) < 1):
        raise InputError(f"`level` must lie between 0 and 1, such as 0.95, not {level!r}.", option="level")


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Result):
    """How well a model predicts rows that it was not fitted to.

    Attributes
    ----------
    scores : tuple of Score
        Each has a `name`, `time`, `value`, `lower`, `upper` and `null`, and for a reader a `title` and `meaning`.
    level : float
        The level of the intervals.
    times : ndarray
        For survival, the times at which the risks were judged.
    source, units : str
        In words, where the predictions came from, and what the intervals take as independent.
    notes : tuple of str
    rows : JudgedRows
        The responses and predictions, from which the pictures are drawn.
    """

    scores: tuple[Score, ...]
    level: float
    times: Array
    source: str
    units: str
    notes: tuple[str, ...]
    rows: JudgedRows
    model: Model

    @classmethod
    def of(
        cls,
        model: Model,
        rows: JudgedRows,
        times: Any,
        level: float,
        source: str,
        units: str,
        notes: list[str],
    ) -> Self:
        """Score the `rows`, which `model` or its like in each fold predicted."""
        times = as_times(times, rows)
        scores = scores_of(rows, times, level)
        if rows.model.constant:
            notes = ["The model keeps no column, so it predicts a constant.", *notes]
        elif undefined := [score.name for score in scores if np.isnan(score.value)]:
            notes = [*notes, f"These rows are too few or too alike to define {', '.join(undefined)}."]
        return cls(scores, float(level), times, source, units, tuple(notes), rows, model)

    @property
    def family(self) -> Family:
        """The model's family."""
        return self.model.family

    def _by_name(self, *fields: str) -> dict[str, Any]:
        found: dict[str, list[Any]] = {}
        for score in self.scores:
            values = tuple(getattr(score, field) for field in fields)
            found.setdefault(score.name, []).append(values if len(values) > 1 else values[0])
        return {name: own[0] if len(own) == 1 else np.array(own) for name, own in found.items()}

    @property
    def metrics(self) -> dict[str, Any]:
        """Each score by name. One that is taken at several `times`, or quantiles, is an array."""
        return self._by_name("value")

    @property
    def intervals(self) -> dict[str, Any]:
        """The lower and upper end for each of `metrics`."""
        return self._by_name("lower", "upper")

    @property
    def null(self) -> dict[str, Any]:
        """The `metrics` of the null model, a constant beside any offset."""
        return self._by_name("null")

    @property
    def n_rows(self) -> int:
        """How many rows of positive weight were judged."""
        return round(self.rows.counts.sum())

    @property
    def n_events(self) -> int | None:
        """For survival, how many of them ended in the event."""
        return round(self.rows.counts @ self.rows.response.y[1]) if self.family.is_survival else None

    @property
    def totals(self) -> tuple[float, float] | None:
        """For counts, costs and two classes: the weighted sums of the observed and the predicted response."""
        if "balance" not in self.metrics:
            return None
        weights = self.rows.response.weights
        return float(weights @ self.rows.observed[0]), float(weights @ self.rows.model.mean[0])

    @property
    def pictures(self) -> tuple[str, ...]:
        """The kinds of `plot` that these scores have, the default first."""
        family = self.family
        if family.is_survival:
            return ("calibration", "roc") if len(as_times("auto", self.rows)) + len(self.times) else ()
        if family.has_classes:
            return ("calibration", "roc", "lift") if family.kind == "binary" else ("calibration", "roc")
        return ("calibration", "lift", "lorenz") if family.never_negative else ("calibration",)

    def to_frame(self) -> Any:
        """One row per score: its value, its interval, and the null model's value."""
        fields = ["time"] if len(self.times) else ["quantile"] if self.family.levels else []
        fields += ["value", "lower", "upper", "null"]
        columns = {field: np.array([getattr(own, field) for own in self.scores], float) for field in fields}
        return data_frame({"metric": [score.name for score in self.scores]} | columns)

    def summary(self) -> str:
        """The scores beside the null model's, as text."""
        table = []
        for score in self.scores:
            value, lower, upper, null = map(_shown, (score.value, score.lower, score.upper, score.null))
            ends = f"{lower} to {upper}" if np.isfinite(score.lower) else ""
            table.append([score.name + score.place, value, ends, null])
        events = "" if self.n_events is None else f" with {self.n_events:,} events"
        lines = [
            f"Scores of {self.family.with_article} model on {self.n_rows:,} rows{events}: {self.source}",
            *class_line(self.family),
            text_table(["metric", "value", f"{100 * self.level:g}% interval", "null model"], table),
        ]
        if self.totals is not None:
            lines.append("In all, {} observed and {} predicted.".format(*map(_shown, self.totals)))
        if self.units != "rows":
            lines.append(f"The intervals take {self.rows.units.max() + 1:,} {self.units} as independent.")
        return "\n".join([*lines, *self.notes])


def _shown(value: float) -> str:
    if np.isnan(value):
        return "-"
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.4g}"
