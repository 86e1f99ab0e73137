"""SCAD and MCP, which select like the lasso but leave large coefficients unshrunk."""

from dataclasses import dataclass

from shrinkage.penalties.base import Penalty, require_above
from shrinkage.penalties.taper import Taper


@dataclass(frozen=True, eq=False, repr=False)
class SCAD(Penalty):
    """The smoothly clipped absolute deviation (Fan and Li 2001). Takes `factors`, `lower` and `upper`.

    Parameters
    ----------
    gamma : float
        Above 2. Coefficients beyond `gamma` thresholds are not shrunk; a large value approaches the lasso.
    l1_ratio : float
        Below 1 adds a ridge part, which steadies the path on correlated columns.
    """

    gamma: float = 3.7
    l1_ratio: float = 1.0

    name = "scad"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_above(self.gamma, "SCAD's gamma", 2)
        require_above(self.l1_ratio, "SCAD's l1_ratio", 0)

    @property
    def taper(self) -> Taper:
        return Taper(1.0, float(self.gamma))


@dataclass(frozen=True, eq=False, repr=False)
class MCP(Penalty):
    """The minimax concave penalty (Zhang 2010). Takes `factors`, `lower` and `upper`.

    Parameters
    ----------
    gamma : float
        Above 1. Coefficients beyond `gamma` thresholds are not shrunk; a large value approaches the lasso.
    l1_ratio : float
        Below 1 adds a ridge part, which steadies the path on correlated columns.
    """

    gamma: float = 3.0
    l1_ratio: float = 1.0

    name = "mcp"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_above(self.gamma, "MCP's gamma", 1)
        require_above(self.l1_ratio, "MCP's l1_ratio", 0)

    @property
    def taper(self) -> Taper:
        return Taper(0.0, float(self.gamma))
