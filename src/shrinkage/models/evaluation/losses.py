"""The metrics that are means over rows. Each gives (lambdas, rows) for `eta` of (lambdas, outputs, rows)."""

from collections.abc import Callable

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage.families import FAMILIES, Family


def _squared_error(family: Family, eta: Array, y: Array) -> Array:
    return ((family.mean(eta) - y) ** 2).sum(axis=1)


def _own_errors(family: Family, eta: Array, y: Array) -> Array:
    return family.own_errors(eta, y)


ROW_LOSSES: dict[str, Callable[[Family, Array, Array], Array]] = {
    "mse": _squared_error,
    "mae": lambda family, eta, y: np.abs(family.mean(eta) - y).sum(axis=1),
    "brier": _squared_error,
    "misclassification": lambda family, eta, y: family.class_errors(eta, y),
    **{family.own_metric: _own_errors for family in FAMILIES.values() if family.own_metric},
}
