"""The axes of a field: their labels, and which of those are next to each other."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage.errors import InputError

# What xarray calls the axis along which the variables of a dataset are stacked.
VARIABLE = "variable"
# Longitudes go round the globe if their widest gap is at most this many times the typical one.
_CLOSED = 1.5


def axis_labels(field: Any, name: Any) -> tuple[Any, ...]:
    """The labels along one dimension of an xarray object, as numbers or text."""
    values = field[name].values
    labels = tuple((values if values.dtype.kind in "biuf" else values.astype(str)).tolist())
    if len(set(labels)) < len(labels):
        raise InputError(f"The coordinate {name} of X repeats a label, so its cells cannot be told apart.")
    return labels


def is_longitude(name: str) -> bool:
    """Whether an axis is called as longitudes are: lon, longitude, nav_lon, lon_0."""
    return re.search(r"(?:^|_)(?:lons?|long|longitudes?)(?:$|[_\d])", name.lower()) is not None


def in_order(name: str, labels: Sequence[Any]) -> tuple[Array, bool]:
    """The positions along an axis from one end to the other, and whether its ends meet.

    Numbers are sorted. Longitudes lie on a circle, which is cut at its widest gap unless they go all round it.
    """
    values = np.array(labels)
    if values.dtype.kind not in "iuf" or len(values) < 2:
        return np.arange(len(values)), False
    if not is_longitude(name):
        return values.argsort(), False
    order = (values % 360).argsort()
    gaps = np.diff(values[order] % 360, append=values[order[0]] % 360 + 360)
    if gaps.max() <= _CLOSED * np.median(np.sort(gaps)[:-1]):
        return values.argsort(), True
    return np.roll(order, -1 - gaps.argmax()), False
