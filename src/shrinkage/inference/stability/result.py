"""What `stability_selection` returns."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage.families import Family
from shrinkage.models.results import Result, class_line, data_frame, text_table
from shrinkage.problem.fields import Grid, required_grid
from shrinkage.tables.names import listing
from shrinkage.tuning.result import dropped_note


@dataclass(frozen=True, eq=False, repr=False)
class Stability(Result):
    """How often each variable is selected in random halves of the rows.

    A category, a curve or a range of lags is one variable, which is selected if any of its columns is.

    Attributes
    ----------
    feature_names : tuple of str
        The name of each variable. All positions below are among these.
    probability : ndarray
        The share of halves that select each variable; 1 for an unpenalised one.
    selected : ndarray
        The positions of the penalised variables whose probability reaches `threshold`.
    n_selected : int
        The most variables that one half selects.
    expected_false : float
        A bound on the expected number of noise variables among `selected`.
    clusters : tuple of ndarray
        The positions of correlated variables, two or more in each cluster, the most often selected first.
    cluster_probability : ndarray
        The share of halves that select any variable of each cluster. The bound does not cover these.
    counts_groups : bool
        Whether `n_selected` and `expected_false` count a group lasso's groups of variables.
    grid : Grid or None
        Where the variables lie in a field.
    """

    feature_names: tuple[str, ...]
    probability: Array
    selected: Array
    threshold: float
    n_selected: int
    expected_false: float
    pairs: int
    scheme: str
    clusters: tuple[Array, ...]
    cluster_probability: Array
    family: Family
    n_dropped: int = 0
    counts_groups: bool = False
    grid: Grid | None = None
    n_lagged: int = 0

    def __post_init__(self) -> None:
        for values in (self.probability, self.selected, self.cluster_probability, *self.clusters):
            values.setflags(write=False)

    @property
    def selected_names(self) -> tuple[str, ...]:
        """The names of the selected variables."""
        return tuple(self.feature_names[column] for column in self.selected)

    @property
    def is_selected(self) -> Array:
        """For each variable, whether it is among those `selected`."""
        return np.isin(np.arange(len(self.probability)), self.selected)

    def to_frame(self) -> Any:
        """One row per variable; one that is in no cluster has cluster -1 and its own probability."""
        labels, shared = np.full(len(self.probability), -1), self.probability.copy()
        for label, members in enumerate(self.clusters):
            labels[members], shared[members] = label, self.cluster_probability[label]
        own = {"feature": self.feature_names, "probability": self.probability, "selected": self.is_selected}
        return data_frame(own | {"cluster": labels, "cluster_probability": shared})

    def cluster_frame(self) -> Any:
        """One row per cluster of correlated variables."""
        members = [tuple(self.feature_names[column] for column in cluster) for cluster in self.clusters]
        return data_frame({"features": members, "probability": self.cluster_probability})

    def to_xarray(self) -> Any:
        """The probabilities on the grid of a field, with a coordinate `selected`; NaN in cells with no data."""
        grid = required_grid(self.grid)
        probability = grid.dataset({"probability": self.probability}).probability
        return probability.assign_coords(selected=(probability.dims, grid.spread(self.is_selected) == 1))

    @property
    def remarks(self) -> list[str]:
        """What was done and found, as sentences."""
        plural = "s" if self.n_selected > 1 else ""
        unit = f"group{plural} of variables" if self.counts_groups else f"variable{plural}"
        remarks = [
            f"Stability selection: {self.pairs} pairs of {self.scheme}, {self.n_selected} {unit} from each.",
            f"{len(self.selected)} of {len(self.probability):,} variables reach {self.threshold:.2f}; at most "
            f"{self.expected_false:.2g}{' groups' if self.counts_groups else ''} are expected to be false.",
        ]
        for members, probability in zip(self.clusters[:5], self.cluster_probability, strict=False):
            if probability >= 0.5:
                names = [self.feature_names[j] for j in members[np.argsort(-self.probability[members])]]
                remarks.append(
                    f"The share is {probability:.2f} for any of the correlated {listing(names, 5)}."
                )
        return remarks + dropped_note(self.n_dropped, self.n_lagged)

    def summary(self) -> str:
        """The most stable variables and clusters, as text."""
        order = np.argsort(-self.probability, kind="stable")[: max(10, len(self.selected))]
        rows = [
            [self.feature_names[j], f"{self.probability[j]:.2f}", "yes" if j in self.selected else ""]
            for j in order[self.probability[order] > 0]
        ]
        table, remarks = text_table(["variable", "probability", "selected"], rows), self.remarks
        return "\n".join([*remarks[:2], *class_line(self.family), table, *remarks[2:]])
