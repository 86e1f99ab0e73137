"""The group lasso and the sparse group lasso."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shrinkage._support.arrays import Array, as_labels
from shrinkage.errors import InputError
from shrinkage.penalties.base import Penalty, TrainingColumns, require_share
from shrinkage.penalties.terms import Terms


@dataclass(frozen=True, eq=False, repr=False)
class GroupLasso(Penalty):
    """`lambda * sum sqrt(size) |b_group|_2`: the columns of a group enter and leave together.

    Takes `factors`, `lower` and `upper`. A group's factor is the mean of its columns' factors; a column that
    is unpenalised, left out or constant belongs to no group.

    Parameters
    ----------
    groups : array-like, optional
        One label per column. By default the columns that encode one variable of a table form a group.
    within : float
        The share of the penalty that is a plain lasso, which makes it the sparse group lasso.
    l1_ratio : float
        Below 1 adds a ridge part.
    """

    groups: Any = None
    within: float = 0.0
    l1_ratio: float = 1.0

    name = "group_lasso"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_share(self.within, "within")

    @property
    def title(self) -> str:
        return "sparse group lasso" if self.within else "group lasso"

    def details(self) -> list[str]:
        count = None if self.groups is None else len(set(self.groups))
        groups = (
            "one group for each variable" if count is None else f"{count:,} group{'s' if count > 1 else ''}"
        )
        within = [f"a share of {self.within:g} on single coefficients"] if self.within else []
        return [groups, *within, *super().details()]

    def for_network(self, sources: Array) -> tuple[Penalty, float]:
        return replace(self, groups=sources) if self.groups is None else self, 0.0

    def terms(self, columns: TrainingColumns) -> Terms:
        count = len(columns.units)
        if self.groups is None and columns.sources is None:
            raise InputError("The group lasso on an array needs one label per column: GroupLasso(groups).")
        if self.groups is not None and np.asarray(self.groups, dtype=object).shape != (count,):
            raise InputError(
                f"groups must hold one label for each of the {count} columns, such as [0, 0, 1]."
            )
        labels: Any = columns.sources if self.groups is None else as_labels(self.groups, "groups")[1]
        if self.mixing == 0 or (self.within == 1 and not columns.shares_selection):
            return self.separable_terms(columns)
        # Several Gaussian responses always form groups, so these must keep a trace of weight.
        return self.group_terms(columns, labels, min(float(self.within), 1 - 1e-12))
