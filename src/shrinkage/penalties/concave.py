"""SCAD and MCP, which select like the lasso but leave large coefficients unshrunk."""

from dataclasses import dataclass
from typing import ClassVar

from shrinkage.penalties.base import Penalty, require_above
from shrinkage.penalties.taper import Taper


@dataclass(frozen=True, eq=False, repr=False)
class _Concave(Penalty):
    gamma: float
    l1_ratio: float = 1.0

    knee: ClassVar[int]

    def __post_init__(self) -> None:
        super().__post_init__()
        require_above(self.gamma, f"{self.title}'s gamma", 1 + self.knee)
        require_above(self.l1_ratio, f"{self.title}'s l1_ratio", 0)

    @property
    def taper(self) -> Taper:
        return Taper(float(self.knee), float(self.gamma))

    def details(self) -> list[str]:
        return [f"γ = {self.gamma:g}", *super().details()]  # noqa: RUF001


@dataclass(frozen=True, eq=False, repr=False)
class SCAD(_Concave):
    """The smoothly clipped absolute deviation (Fan and Li 2001). Takes `factors`, `lower` and `upper`.

    Parameters
    ----------
    gamma : float
        Above 2. Coefficients beyond `gamma` thresholds are not shrunk; a large value approaches the lasso.
    l1_ratio : float
        Below 1 adds a ridge part, which steadies the path on correlated columns.
    """

    gamma: float = 3.7

    name, title, knee = "scad", "SCAD", 1


@dataclass(frozen=True, eq=False, repr=False)
class MCP(_Concave):
    """The minimax concave penalty (Zhang 2010). Takes `factors`, `lower` and `upper`.

    Parameters
    ----------
    gamma : float
        Above 1. Coefficients beyond `gamma` thresholds are not shrunk; a large value approaches the lasso.
    l1_ratio : float
        Below 1 adds a ridge part, which steadies the path on correlated columns.
    """

    gamma: float = 3.0

    name, title, knee = "mcp", "MCP", 0
