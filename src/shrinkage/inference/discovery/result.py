"""What `discover` returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage.families import Family
from shrinkage.inference.discovery.grouping import Group
from shrinkage.models.results import Result, class_line, data_frame, text_table
from shrinkage.problem.description import Training
from shrinkage.problem.fields import required_grid
from shrinkage.tables.names import listing
from shrinkage.tuning.result import dropped_note

_NEAR_MISSES = 3


@dataclass(frozen=True, eq=False, repr=False)
class Discoveries(Result):
    """Columns, or small groups of them, of which at least one has an effect given all the others.

    Attributes
    ----------
    groups : list of ndarray
        For each discovery the positions of its columns, the likeliest variable first.
    names : list of tuple of str
        The names of each discovery's variables.
    probability : ndarray
        For each discovery, that it holds an effect.
    column_probability : ndarray of shape (p,)
        For each column, that its variable has an effect. NaN for a covariate, or a column that they determine.
    any_probability : float
        That any variable has an effect.
    candidates : tuple of Group
        The `n_found` discoveries, and then the groups that fall short but are more likely true than not.
    covariates : tuple of str
        The variables that were adjusted for.
    draws : int
        How many models were sampled.
    """

    candidates: tuple[Group, ...]
    n_found: int
    fdr: float
    column_probability: Array
    any_probability: float
    covariates: tuple[str, ...]
    family: Family
    training: Training
    draws: int
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        self.column_probability.setflags(write=False)

    @property
    def groups(self) -> list[Array]:
        return [self.columns_of(group) for group in self.candidates[: self.n_found]]

    @property
    def names(self) -> list[tuple[str, ...]]:
        return [self.names_of(group) for group in self.candidates[: self.n_found]]

    @property
    def probability(self) -> Array:
        return np.array([group.probability for group in self.candidates[: self.n_found]])

    @property
    def shown(self) -> tuple[Group, ...]:
        """The candidates that a summary shows: the discoveries and the nearest misses."""
        return self.candidates[: self.n_found + _NEAR_MISSES]

    def columns_of(self, group: Group) -> Array:
        """The positions of a candidate's columns."""
        sources = self.training.variables.sources
        return np.concatenate([np.arange(*sources.searchsorted([own, own + 1])) for own in group.members])

    def names_of(self, group: Group) -> tuple[str, ...]:
        """The names of a candidate's variables."""
        return tuple(self.training.variables.names[own] for own in group.members)

    def chances_of(self, group: Group) -> Array:
        """The probability of each of a candidate's variables."""
        return self.column_probability[self.training.variables.sources.searchsorted(group.members)]

    def to_frame(self) -> Any:
        """One row for each variable of each discovery.

        `effect` is the group's, in the linear predictor and per standard deviation of its first variable.
        """
        found = self.candidates[: self.n_found]
        number = np.repeat(np.arange(len(found)), [len(group.members) for group in found])
        return data_frame(
            {
                "discovery": number + 1,
                "variable": np.array([name for names in self.names for name in names], dtype=object),
                "variable_probability": np.concatenate([[], *map(self.chances_of, found)]),
                "probability": self.probability[number],
                "effect": np.array([group.effect for group in found])[number],
            }
        )

    @property
    def column_discovery(self) -> Array:
        """For each column the number of its discovery, counted from 1; or 0."""
        numbers = np.zeros(len(self.column_probability), np.intp)
        for number, columns in enumerate(self.groups, 1):
            numbers[columns] = number
        return numbers

    def to_xarray(self) -> Any:
        """For a field: a Dataset of each cell's `probability`, and the number of its `discovery`, or 0."""
        values = {"probability": self.column_probability, "discovery": self.column_discovery}
        return required_grid(self.training.grid).dataset(values)

    @property
    def remarks(self) -> list[str]:
        """What was found, and under which assumptions, in sentences."""
        sources, found = self.training.variables.sources, self.n_found
        tested = len(np.unique(sources[np.isfinite(self.column_probability)]))
        lines = [
            f"{found or 'No'} discover{'ies' if found > 1 else 'y'} among {tested:,} "
            f"variable{'s' if tested > 1 else ''} at a false discovery rate of {self.fdr:g}."
        ]
        if self.covariates:
            lines.append(f"Adjusted for {listing(list(self.covariates), 5)}.")
        if any(len(group.members) > 1 for group in self.candidates[:found]):
            lines.append("In a group, at least one variable has an effect, but the data do not say which.")
        if not found and self.any_probability >= 0.99:
            lines.append("Some variable has an effect, but the data cannot narrow it down to a small group.")
        if not all(group.settled for group in self.candidates):
            lines.append(
                f"After {self.draws:,} draws some probabilities are unsettled; more `draws` may find more."
            )
        lines.append(
            f"This assumes independent rows, and a {self.family.title} model in which the effects add up. "
            "A column that stands in for a cause outside the table counts as having an effect."
        )
        return [*lines, *self.notes, *dropped_note(self.training.n_dropped, self.training.n_lagged)]

    def summary(self) -> str:
        """The discoveries and the nearest misses, as text."""
        rows: list[list[Any]] = [
            [
                either(self.names_of(group), 3),
                len(group.members),
                f"{int(100 * group.probability + 1e-9) / 100:.2f}" if group.probability < 1 else "> 0.99",
                "" if np.isnan(group.effect) else f"{group.effect:+.3g}",
            ]
            for group in self.shown
        ]
        headline, *others = self.remarks
        lines = [headline, *class_line(self.family)]
        if self.n_found:
            lines.append(
                text_table(["variables", "size", "probability", "effect per sd"], rows[: self.n_found])
            )
        lines += [f"Falls short, at {row[2]}: {row[0]}" for row in rows[self.n_found :]]
        return "\n".join(lines + others)


def either(names: Sequence[str], most: int) -> str:
    """The first names of a group, as "a or b or 3 more"."""
    return " or ".join([*names[:most], f"{len(names) - most} more"] if len(names) > most else names)
