"""Subset selection: a fixed price for each column in the model."""

from dataclasses import dataclass

from shrinkage._support.arrays import Array
from shrinkage.penalties.base import Penalty, TrainingColumns
from shrinkage.penalties.terms import Terms


@dataclass(frozen=True, eq=False)
class SubsetTerms(Terms):
    """Each run of `width` coordinates costs `(lambda * l1)^2 / 2` unless it is all zero."""

    width: int

    offers = frozenset({"subsets", "curvature"})
    convex, curved, optimum = False, False, "a local optimum"

    @property
    def blocks(self) -> Array:
        return super().blocks // self.width

    def entering_curvature(self, typical: float, flattens: bool) -> float:
        return 1.0  # its price bounds its gain

    def thresholds(self, coefs: Array, lambdas: Array) -> Array:
        return lambdas[:, None] * self.l1 * (coefs == 0)


@dataclass(frozen=True, eq=False, repr=False)
class L0(Penalty):
    """`lambda^2 / 2` for each non-zero coefficient, which is not shrunk. Takes `factors`, `lower`, `upper`.

    The fit is a local optimum: no column can be added, dropped or swapped for another with a gain.
    """

    name = "l0"
    title = "L0"

    def terms(self, columns: TrainingColumns) -> Terms:
        terms = self.separable_terms(columns)
        # The price does not depend on a column's units, so the threshold is kept free of them.
        l1 = terms.l1 / terms.units
        return SubsetTerms(l1, *terms.arrays[1:], columns.n_outputs if columns.shares_selection else 1)
