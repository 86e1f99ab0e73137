"""The roles, which accompany X: the response, weights, offsets and exposures."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from shrinkage._support.arrays import Array, as_numbers, as_vector, require
from shrinkage.errors import InputError
from shrinkage.families.base import Family, Response
from shrinkage.families.cox import Survival
from shrinkage.problem.storage import is_lazy, is_npy, is_table

SURVIVAL_ROLES = ("time", "event", "start", "strata")


def target_roles(X: Any, y: Any) -> dict[str, Any]:
    """The user's y as roles: "target", or "target0", "target1", ... for several names, or those of a `Survival`."""
    if y is None:
        raise InputError("y is None. Give the response, or with a table the name of its column.")
    if isinstance(y, Survival):
        return {role: getattr(y, role) for role in SURVIVAL_ROLES}
    texts = isinstance(y, list | tuple) and y and is_table(X) and all(isinstance(name, str) for name in y)
    # Text may also be one label per row.
    if texts and not is_npy(X) and (not hasattr(X, "shape") or is_lazy(X) or len(y) != X.shape[0]):
        if len(y) == 1:
            return {"target": y[0]}
        return {f"target{position}": name for position, name in enumerate(y)}
    return {"target": y}


def target_of(y: Any, roles: Mapping[str, Any]) -> Any:
    """The response as the user would give it, from the values of its roles. `y` is the user's argument."""
    if isinstance(y, Survival):
        return replace(y, **{role: roles.get(role) for role in SURVIVAL_ROLES})
    if "target" in roles:
        return roles["target"]
    return np.column_stack([roles[f"target{i}"] for i in range(len(roles)) if f"target{i}" in roles])


def whole_response(
    family: Family, y: Any, roles: Mapping[str, Any], rows: int
) -> tuple[Family, Response, float]:
    """The family, bound to the classes of y, and what `build_response` gives, from the roles of all rows."""
    family, encoded = family.encode(target_of(y, roles))
    if encoded.shape[1] != rows:
        raise InputError(f"X has {rows} rows, but y has {encoded.shape[1]}.")
    return family, *build_response(family, encoded, roles)


def build_response(
    family: Family, y: Array, roles: Mapping[str, Any], unit: float | None = None
) -> tuple[Response, float]:
    """Check the weights and offsets. The weights are divided by `unit`, by default their mean, returned too."""
    rows, amounts = y.shape[1], per_exposure(family, roles, y.shape[1])
    offsets = total_offset(
        family, rows, roles.get("offset"), roles.get("exposure") if amounts is None else None
    )
    weights = row_weights(family, roles, rows)
    if weights is None:
        return Response(y, np.ones(rows), offsets, weighted=False), 1.0
    if unit is None:
        require_weight(weights.any())
        unit = float((weights[weights > 0] / weights.max()).mean() * weights.max())
    return Response(y if amounts is None else y / amounts, weights / unit, offsets), unit


def per_exposure(family: Family, roles: Mapping[str, Any], rows: int) -> Array | None:
    """The exposure, if the family fits y divided by it.

    An amount that adds up over its exposure has a variance in proportion to it, so the rate has that weight.
    An offset would instead give the rate of a day's cover the same variance as that of a year's.
    """
    exposure = roles.get("exposure")
    return None if exposure is None or not family.fits_rates else _as_exposure(exposure, rows)


def row_weights(family: Family, roles: Mapping[str, Any], rows: int) -> Array | None:
    """The user's weights times the exposure of a rate, or None if there is neither."""
    weights, exposure = roles.get("weights"), per_exposure(family, roles, rows)
    if weights is None:
        return exposure
    return as_weights(weights, rows) if exposure is None else as_weights(weights, rows) * exposure


def _as_exposure(exposure: Any, rows: int) -> Array:
    exposure = as_vector(exposure, "exposure", rows)
    require(exposure > 0, exposure, "exposure", "it must be positive; remove rows that had no exposure")
    return exposure


def as_weights(weights: Any, rows: int) -> Array:
    """One finite weight of 0 or more per row."""
    weights = as_vector(weights, "weights", rows)
    require(weights >= 0, weights, "weights", "a weight cannot be negative")
    return weights


def require_weight(any_positive: bool | np.bool_) -> None:
    """Refuse rows that all have weight 0."""
    if not any_positive:
        raise InputError("All weights are 0; at least one must be positive.")


def total_offset(family: Family, rows: int, offset: Any, exposure: Any) -> Array | None:
    """The offset plus the log of the exposure, as (outputs, rows)."""
    total = None
    if offset is not None and family.n_offsets == 1:
        total = as_vector(offset, "offset", rows)[None]
    elif offset is not None:
        total = np.ascontiguousarray(as_numbers(offset, "offset").T)
        if total.shape != (family.n_offsets, rows):
            raise InputError(f"offset must have shape {(rows, family.n_offsets)}, not {total.T.shape}.")
    if exposure is not None:
        if not family.takes_exposure:
            raise InputError(
                f"`exposure` needs a family with a log link, such as poisson, not {family.name}."
            )
        total = np.log(_as_exposure(exposure, rows))[None] + (0 if total is None else total)
    return total


def missing_cells(vector: Any) -> Array:
    """The rows of a role that are masked or hold NaN, NaT, None or pandas' NA."""
    values = np.asarray(vector)
    absent = np.vectorize(_is_missing, [bool])(values) if values.dtype == object else values != values
    if isinstance(vector, np.ma.MaskedArray):
        absent |= np.ma.getmaskarray(vector)
    return absent.any(axis=tuple(range(1, absent.ndim)))


def _is_missing(cell: Any) -> bool:
    same = cell == cell  # NA, for pandas' NA
    return cell is None or not (same is True or same is np.True_)
