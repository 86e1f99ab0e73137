"""The grid of an xarray field, such as latitude by longitude, whose cells are the columns of X."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage.errors import InputError

# What xarray calls the axis along which the variables of a dataset are stacked.
VARIABLE = "variable"
# Longitudes go round the globe if their widest gap is at most this many times the typical one.
_CLOSED = 1.5


def is_longitude(name: str) -> bool:
    """Whether an axis is called as longitudes are."""
    return re.search(r"(?:^|_)(?:lons?|long|longitudes?)(?:$|[_\d])", name.lower()) is not None


@dataclass(frozen=True, repr=False)
class Grid:
    """Where each column of X lies.

    Attributes
    ----------
    axes : mapping
        The labels along each dimension of the field, apart from the one of its rows.
    cells : tuple of int
        Each column's position in the flattened grid. Cells that never have data, such as land, are left out.
    """

    axes: Mapping[str, tuple[Any, ...]]
    cells: tuple[int, ...]

    def __repr__(self) -> str:
        return f"Grid({', '.join(f'{name}: {len(labels)}' for name, labels in self.axes.items())})"

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis."""
        return tuple(map(len, self.axes.values()))

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The name of each column, such as "lat=-2.5,lon=210.0"."""
        words = [[f"{name}={label}" for label in labels] for name, labels in self.axes.items()]
        places = zip(*np.unravel_index(self.cells, self.shape), strict=True)
        return tuple(",".join(own[i] for own, i in zip(words, place, strict=True)) for place in places)

    @cached_property
    def edges(self) -> Array:
        """The pairs of columns that are next to each other along an axis, other than one called "variable"."""
        columns = np.full(self.shape, -1)
        columns.flat[list(self.cells)] = range(len(self.cells))
        edges = [np.empty((0, 2), dtype=np.intp)]
        for axis, name in enumerate(self.axes):
            if name != VARIABLE:
                order, closed = self.order(name)
                line = np.moveaxis(columns, axis, 0)[np.append(order, order[0]) if closed else order]
                edges.append(np.column_stack([line[:-1].ravel(), line[1:].ravel()]))
        pairs = np.vstack(edges)
        return pairs[pairs.min(axis=1) >= 0]

    def order(self, name: str) -> tuple[Array, bool]:
        """The positions along an axis from one end to the other, and whether its ends meet.

        Numbers are sorted. Longitudes lie on a circle, which is cut at its widest gap unless they go all round it.
        """
        labels = np.array(self.axes[name])
        if labels.dtype.kind not in "iuf" or len(labels) < 2:
            return np.arange(len(labels)), False
        if not is_longitude(name):
            return labels.argsort(), False
        order = (labels % 360).argsort()
        gaps = np.diff(labels[order] % 360, append=labels[order[0]] % 360 + 360)
        if gaps.max() <= _CLOSED * np.median(np.sort(gaps)[:-1]):
            return labels.argsort(), True
        return np.roll(order, -1 - gaps.argmax()), False

    def columns_of(self, field: Any) -> Array:
        """New rows as a matrix. Cells are matched by their coordinates, in whatever order they come."""
        others = [name for name in field.dims if name not in self.axes]
        if len(others) != 1 or field.ndim != len(self.axes) + 1:
            raise InputError(
                f"X must have the dimensions {list(self.axes)} and one for its rows, not {list(field.dims)}."
            )
        places = []
        for (name, labels), own in zip(
            self.axes.items(), np.unravel_index(self.cells, self.shape), strict=True
        ):
            found = {label: position for position, label in enumerate(_labels(field, name))}
            if absent := [labels[i] for i in np.unique(own) if labels[i] not in found]:
                raise InputError(
                    f"X has no {name}={absent[0]}, which the model needs. Put it on the same grid."
                )
            places.append(np.array([found.get(label, 0) for label in labels])[own])
        field = field.transpose(*others, *self.axes)
        return _take(_flat(field), np.ravel_multi_index(places, field.shape[1:]))

    def coefficients(self, coef: Array, outputs: Mapping[str, Sequence[Any]]) -> Any:
        """One value for each column as an `xarray.DataArray`. `outputs` labels any further axis of `coef`."""
        import xarray

        values = np.full((math.prod(self.shape), *coef.shape[1:]), np.nan)
        values[list(self.cells)] = coef
        axes = {name: list(labels) for name, labels in {**self.axes, **outputs}.items()}
        return xarray.DataArray(
            values.reshape(*self.shape, *coef.shape[1:]), axes, list(axes), name="coefficient"
        )

    def to_dict(self) -> dict[str, Any]:
        """The grid as plain JSON values."""
        return {
            "axes": [[name, list(labels)] for name, labels in self.axes.items()],
            "cells": list(self.cells),
        }

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> "Grid":
        """The inverse of `to_dict`. Raises `InputError` if `saved` is not a consistent grid."""
        try:
            grid = cls({name: tuple(labels) for name, labels in saved["axes"]}, tuple(saved["cells"]))
            np.unravel_index(grid.cells, grid.shape)
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"The grid is damaged: {error}.") from error
        return grid


def flatten(field: Any, roles: Mapping[str, Any]) -> tuple[Array, Grid]:
    """A field as a matrix, and its grid. Rows run along y's dimension, or else "time", or else the first."""
    named = [values.dims[0] for values in roles.values() if getattr(values, "dims", ())]
    if field.ndim < 2 or field.dtype.kind not in "biuf":
        raise InputError(f"X must hold numbers, with dimensions for rows and columns, not {field.dims}.")
    along = next(name for name in (*named, "time", field.dims[0]) if name in field.dims)
    for role, values in roles.items():
        index = getattr(values, "indexes", {}).get(along)
        if index is not None and along in field.indexes and not index.equals(field.indexes[along]):
            name = "y" if role == "target" else role
            raise InputError(
                f"X and {name} differ in their {along} coordinates. Match them with xarray.align."
            )
    field = field.transpose(along, ...)
    x = _flat(field)
    cells = np.flatnonzero(~np.asarray(np.isnan(x).all(axis=0)))
    if not len(cells):
        raise InputError("Every cell of X is missing.")
    return _take(x, cells), Grid(
        {str(name): _labels(field, name) for name in field.dims[1:]}, tuple(cells.tolist())
    )


def _labels(field: Any, name: str) -> tuple[Any, ...]:
    values = field[name].values
    labels = tuple((values if values.dtype.kind in "biuf" else values.astype(str)).tolist())
    if len(set(labels)) < len(labels):
        raise InputError(f"The coordinate {name} of X repeats a label, so its cells cannot be told apart.")
    return labels


def _flat(field: Any) -> Array:
    data = field.data
    if field.chunks is not None and data.npartitions > data.numblocks[0]:
        data = data.rechunk(("auto", *data.shape[1:]))
    return data.reshape(len(data), math.prod(data.shape[1:]))


def _take(x: Any, cells: Array) -> Array:
    if np.array_equal(cells, np.arange(x.shape[1])):
        return x
    take = partial(np.take, indices=cells, axis=1)
    if not hasattr(x, "map_blocks"):
        return take(x)
    return x.map_blocks(take, chunks=(x.chunks[0], (len(cells),)), meta=np.empty((0, 0), x.dtype))
