"""What is penalised and how. Penalties never see X or y."""

from shrinkage.errors import InputError
from shrinkage.penalties.adaptive import AdaptiveLasso
from shrinkage.penalties.base import Penalty
from shrinkage.penalties.concave import MCP, SCAD
from shrinkage.penalties.elastic_net import ElasticNet, Lasso, Ridge
from shrinkage.penalties.graph_net import GraphNet
from shrinkage.penalties.group_lasso import GroupLasso
from shrinkage.penalties.subset import L0

__all__ = [
    "L0",
    "MCP",
    "SCAD",
    "AdaptiveLasso",
    "ElasticNet",
    "GraphNet",
    "GroupLasso",
    "Lasso",
    "Penalty",
    "Ridge",
]

PENALTIES: dict[str, type[Penalty]] = {
    penalty.name: penalty
    for penalty in (Lasso, Ridge, ElasticNet, SCAD, MCP, AdaptiveLasso, GroupLasso, GraphNet, L0)
}


def as_penalty(penalty: str | Penalty) -> Penalty:
    """The penalty that a name or an object stands for."""
    if isinstance(penalty, Penalty):
        return penalty
    if isinstance(penalty, str) and penalty in PENALTIES:
        return PENALTIES[penalty]()
    names = ", ".join(PENALTIES)
    raise InputError(f"penalty must be one of {names} or an object from penalties, not {penalty!r}.")
