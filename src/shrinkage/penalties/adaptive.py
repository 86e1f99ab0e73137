"""The adaptive lasso, which learns its factors from whichever rows it is given."""

from dataclasses import dataclass
from numbers import Real

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage.errors import InputError
from shrinkage.penalties.base import Penalty, TrainingColumns, require_above
from shrinkage.penalties.elastic_net import ElasticNet, Ridge
from shrinkage.penalties.group_lasso import GroupLasso
from shrinkage.penalties.terms import Terms


@dataclass(frozen=True, eq=False, repr=False)
class AdaptiveLasso(Penalty):
    """A lasso that penalises each column in inverse proportion to a first, ridge estimate (Zou 2006).

    Column j's factor is multiplied by `(max |b| / |b_j|) ** power`. Takes `factors`, `lower` and `upper`.

    Parameters
    ----------
    power : float
        Larger values trust the first stage more.
    first_lambda : float, optional
        The first stage's lambda, on standardised columns; 0 is the unpenalised fit. The default, the smaller
        of p / n and its square, is nearly unpenalised on tall data and stays steady on wide data.
    l1_ratio : float
        Below 1 adds a ridge part, with the same factors.
    """

    power: float = 1.0
    first_lambda: float | None = None
    l1_ratio: float = 1.0

    name = "adaptive_lasso"
    learns = "adaptive weights"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_above(self.power, "power", 0)
        first = self.first_lambda
        if first is not None and not (isinstance(first, Real) and 0 <= first < np.inf):
            raise InputError(f"first_lambda must be a finite number of 0 or more, not {first!r}.")

    def details(self) -> list[str]:
        stage = "an unpenalised" if self.first_lambda == 0 else "a ridge"
        return [f"weights from {stage} fit, to the power {self.power:g}", *super().details()]

    def for_network(self, sources: Array) -> tuple[Penalty, float]:
        return GroupLasso(sources, l1_ratio=self.l1_ratio, **self.per_column), self.power

    def terms(self, columns: TrainingColumns) -> Terms:
        if columns.first_fit is None:
            raise InputError("An adaptive lasso needs a first, linear fit. Use `Lasso(factors=...)` instead.")
        factors = self.column_factors(columns)
        penalized, ratio = factors > 0, np.count_nonzero(columns.usable & (factors < np.inf)) / columns.n_rows
        lambda_ = min(ratio, ratio**2) if self.first_lambda is None else float(self.first_lambda)
        sizes = columns.first_fit(Ridge(factors=np.where(factors < np.inf, penalized, np.inf)), lambda_)
        if sizes is None:
            raise InputError(
                "The columns separate the response, so the adaptive lasso needs a `first_lambda` above 0."
            )
        sizes = (sizes * columns.units)[penalized]
        shares = (sizes / (sizes.max(initial=0) or 1.0)) ** self.power
        factors[penalized] = np.where(
            shares > 1e-100, factors[penalized] / np.maximum(shares, 1e-100), np.inf
        )
        return ElasticNet(self.l1_ratio, **self.per_column | {"factors": factors}).terms(columns)
