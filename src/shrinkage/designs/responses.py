"""The checks of what accompanies X: the response, weights, offsets and exposures."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from shrinkage._support.arrays import Array, as_numbers, as_vector, require
from shrinkage.designs.matrices import is_sparse
from shrinkage.errors import InputError
from shrinkage.families.base import Family, Response
from shrinkage.families.cox import Survival

SURVIVAL_ROLES = ("time", "event", "start", "strata")


def target_of(y: Any, roles: Mapping[str, Any]) -> Any:
    """The response as the user would give it, from the values of its roles. `y` is the user's argument."""
    if isinstance(y, Survival):
        return replace(y, **{role: roles.get(role) for role in SURVIVAL_ROLES})
    if "target" in roles:
        return roles["target"]
    return np.column_stack([roles[f"target{i}"] for i in range(len(roles)) if f"target{i}" in roles])


def build_response(
    family: Family, y: Array, weights: Any, offset: Any, exposure: Any
) -> tuple[Response, float]:
    """Check the weights and offsets. The weights are divided by their mean, which is returned too."""
    rows = y.shape[1]
    offsets = total_offset(family, rows, offset, exposure)
    if weights is None:
        return Response(y, np.ones(rows), offsets, weighted=False), 1.0
    weights = as_weights(weights, rows)
    require_weight(weights.any())
    unit = float((weights[weights > 0] / weights.max()).mean() * weights.max())
    return Response(y, weights / unit, offsets), unit


def as_weights(weights: Any, rows: int) -> Array:
    """One finite weight of 0 or more per row."""
    weights = as_vector(weights, "weights", rows)
    require(weights >= 0, weights, "weights", "a weight cannot be negative")
    return weights


def require_weight(any_positive: bool) -> None:
    """Refuse rows that all have weight 0."""
    if not any_positive:
        raise InputError("All weights are 0; at least one must be positive.")


def total_offset(family: Family, rows: int, offset: Any, exposure: Any) -> Array | None:
    """The offset plus the log of the exposure, as (outputs, rows)."""
    total = None
    if offset is not None and family.n_outputs == 1:
        total = as_vector(offset, "offset", rows)[None]
    elif offset is not None:
        total = np.ascontiguousarray(as_numbers(offset, "offset").T)
        if total.shape != (family.n_outputs, rows):
            raise InputError(f"offset must have shape {(rows, family.n_outputs)}, not {total.T.shape}.")
    if exposure is not None:
        if not family.takes_exposure:
            raise InputError(
                f"`exposure` needs a family with a log link, such as poisson, not {family.name}."
            )
        exposure = as_vector(exposure, "exposure", rows)
        require(exposure > 0, exposure, "exposure", "it must be positive; remove rows that had no exposure")
        total = np.log(exposure)[None] + (0 if total is None else total)
    return total


def complete_rows(x: Array, roles: Mapping[str, Any]) -> Array:
    """Which rows have no NaN, in X or in any role."""
    kept = np.ones(x.shape[0], dtype=bool)
    kept[x.indices[np.isnan(x.data)] if is_sparse(x) else np.isnan(x).any(axis=1)] = False
    for values in map(np.asarray, roles.values()):
        if values.dtype.kind == "f" and values.shape[:1] == kept.shape:
            kept &= ~np.isnan(values).reshape(len(kept), -1).any(axis=1)
    return kept
