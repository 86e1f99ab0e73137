"""Lasso, ridge and the elastic net between them."""

from dataclasses import dataclass
from typing import ClassVar

from shrinkage.penalties.base import Penalty


@dataclass(frozen=True, eq=False, repr=False)
class Lasso(Penalty):
    """`lambda * sum |b|`: sets coefficients to exactly zero. Takes `factors`, `lower` and `upper`."""

    name = "lasso"
    is_elastic_net = True
    l1_ratio: ClassVar[float] = 1.0

    def with_l1_ratio(self, l1_ratio: float) -> Penalty:
        return ElasticNet(l1_ratio, **self.per_column)


@dataclass(frozen=True, eq=False, repr=False)
class Ridge(Penalty):
    """`lambda * sum b^2 / 2`: shrinks correlated columns together. Takes `factors`, `lower` and `upper`."""

    name = "ridge"
    is_elastic_net = True
    l1_ratio: ClassVar[float] = 0.0

    def details(self) -> list[str]:
        return []


@dataclass(frozen=True, eq=False, repr=False)
class ElasticNet(Penalty):
    """A blend of the lasso and ridge. Takes `factors`, `lower` and `upper`.

    Parameters
    ----------
    l1_ratio : float
        1 is the lasso and 0 is ridge.
    """

    l1_ratio: float = 0.5

    name = "elastic_net"
    is_elastic_net = True

    def details(self) -> list[str]:
        return [f"L1 ratio {self.mixing:g}"]
