"""Warnings for new rows of which the training rows say little."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage._support.lazy import lazy
from shrinkage.models.contributions import Contributions
from shrinkage.models.warning import warn
from shrinkage.problem.description import Training
from shrinkage.tables.names import listing, quoted

# Where the range is not known, a value is far from so many deviations on, or from the root of the number of
# rows if that is more: no training row can lie beyond it (Samuelson's inequality).
_LEAST_DEVIATIONS = 10.0


@dataclass(frozen=True, eq=False)
class Limits:
    """The training range of some inputs, and the `slack` by which new values may exceed it.

    A long tail yields stray values and other units move all of them. So one value is far if it is outside by
    the width of the range, and a whole column already by half of that.
    """

    name: Callable[[int], str]
    low: Array
    high: Array
    slack: Array

    @classmethod
    def of_columns(cls, training: Training, columns: Array) -> Self:
        """The limits of some columns of the matrix."""
        low, high, slack = np.repeat([[-np.inf], [np.inf], [0.0]], len(columns), axis=1)
        if training.means is not None:
            reach = max(_LEAST_DEVIATIONS, training.n_rows**0.5) * training.deviations[columns]
            reach[reach == 0] = np.inf
            low, high = training.means[columns] - reach, training.means[columns] + reach
        if training.ranges is not None:
            least, most = training.ranges[columns].T
            slack = (most - least) / 2
            low, high = np.where(slack > 0, least, low), np.where(slack > 0, most, high)
        return cls(lambda place: training.feature_names[columns[place]], low, high, slack)

    @classmethod
    def of_inputs(cls, contributions: Contributions) -> Self:
        """The limits of each of the `inputs`. A category has none."""
        training, inputs, first = contributions.training, contributions.term_inputs, len(contributions.lines)
        lines = cls.of_columns(training, contributions.lines)
        bounds = np.tile([-np.inf, np.inf, 0.0], (first + len(inputs), 1))
        bounds[:first] = np.transpose([lines.low, lines.high, lines.slack])
        places = {own: position for position, own in enumerate(inputs, first)}
        for factor in contributions.factors:
            if factor.shape.labels:
                continue
            if (span := factor.shape.span) and span[1] > span[0]:
                bounds[places[factor.input]] = *span, (span[1] - span[0]) / 2
            elif (column := training.positions.get(factor.input.name)) is not None:
                own = cls.of_columns(training, np.array([column]))
                bounds[places[factor.input]] = own.low[0], own.high[0], own.slack[0]
        return cls(lambda place: contributions.inputs[place].name, *bounds.T)

    @lazy
    def _usual(self) -> tuple[Array, Array]:
        return (self.low - self.slack)[None], (self.high + self.slack)[None]

    def check(self, rows: Array) -> None:
        """Warn if any input is far outside its range. `rows` (any, inputs) must hold the extremes of each."""
        low, high = self._usual
        if not (np.count_nonzero(rows < low) or np.count_nonzero(rows > high)):
            return
        least, most = np.fmin.reduce(rows), np.fmax.reduce(rows)
        far = np.maximum(self.low - least, most - self.high) > 2 * self.slack
        far |= np.maximum(self.low - most, least - self.high) > self.slack
        if far.any():
            # Without the values, the pieces of a large file all give the same warning, which is shown once.
            found = [
                quoted(self.name(own))
                + (f" ({self.low[own]:g} to {self.high[own]:g})" if self.slack[own] else "")
                for own in np.flatnonzero(far).tolist()
            ]
            warn(
                f"Some values lie far outside the training range of {listing(found, 5)}, so their predictions "
                "may be far off. Check the units."
            )


def warn_unobserved() -> None:
    """For rows in which every cell that the model uses is missing."""
    warn(
        "In some rows nothing is observed: every column that the model uses is missing. They get the "
        "prediction for the training means."
    )
