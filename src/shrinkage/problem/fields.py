"""The grid of an xarray field, such as latitude by longitude, whose cells are columns of X."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage.errors import InputError
from shrinkage.problem.storage import is_field, is_table
from shrinkage.tables.axes import VARIABLE, axis_labels, in_order
from shrinkage.tables.schema import Schema

if TYPE_CHECKING:
    from shrinkage.tables.remarks import Remarks


@dataclass(frozen=True, repr=False)
class Grid:
    """Where the columns of X lie.

    Attributes
    ----------
    axes : mapping
        The labels along each dimension of the field, apart from the one of its rows.
    cells : tuple of int
        Each column's position in the flattened grid. Cells that never have data, such as land, are left out.
    columns : tuple of int or None
        Which columns of X those are, in rising order, if there are covariates beside them.
    """

    axes: Mapping[str, tuple[Any, ...]]
    cells: tuple[int, ...]
    columns: tuple[int, ...] | None = None

    @classmethod
    def among(cls, names: Sequence[str], remarks: "Remarks") -> "Grid | None":
        """The grid of those columns, called `names`, that are cells of a dataset's field; None if none is."""
        cells = {name: cell for cell, name in enumerate(remarks.cells)}
        if not (columns := tuple(column for column, name in enumerate(names) if name in cells)):
            return None
        axes = {name: tuple(labels) for name, labels in remarks.axes}
        return cls(
            axes, tuple(cells[names[j]] for j in columns), columns if len(columns) < len(names) else None
        )

    def __repr__(self) -> str:
        return f"Grid({', '.join(f'{name}: {len(labels)}' for name, labels in self.axes.items())})"

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis."""
        return tuple(map(len, self.axes.values()))

    @property
    def positions(self) -> Array:
        """The column of X that holds each of `cells`."""
        return np.arange(len(self.cells)) if self.columns is None else np.array(self.columns)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The name of each cell, such as "lat=-2.5,lon=210.0"."""
        words = [[f"{name}={label}" for label in labels] for name, labels in self.axes.items()]
        places = np.unravel_index(self.cells, self.shape)
        parts = (np.array(own, dtype=object)[place] for own, place in zip(words, places, strict=True))
        return tuple(map(",".join, zip(*parts, strict=True)))

    @cached_property
    def edges(self) -> Array:
        """The pairs of columns that are next to each other along an axis. Different variables never are."""
        columns = np.full(self.shape, -1)
        columns.flat[list(self.cells)] = self.positions
        edges = [np.empty((0, 2), dtype=np.intp)]
        for axis, (name, labels) in enumerate(self.axes.items()):
            if name != VARIABLE:
                order, closed = in_order(name, labels)
                line = np.moveaxis(columns, axis, 0)[np.append(order, order[0]) if closed else order]
                edges.append(np.column_stack([line[:-1].ravel(), line[1:].ravel()]))
        pairs = np.vstack(edges)
        return pairs[pairs.min(axis=1) >= 0]

    def columns_of(self, field: Any) -> Array:
        """New rows as a matrix. Cells are matched by their coordinates, in whatever order they come."""
        others = [name for name in field.dims if name not in self.axes]
        if len(others) != 1 or field.ndim != len(self.axes) + 1:
            raise InputError(
                f"X must have the dimensions {list(self.axes)} and one for its rows, not {list(field.dims)}."
            )
        places = self._places({name: axis_labels(field, name) for name in self.axes})
        return _take(_flat(field.transpose(*others, *self.axes)), places)

    def matrix_of(self, X: Any) -> Any:
        """The `columns_of` a field, or of the table of a dataset. Any other X is returned as it is."""
        if is_field(X):
            return np.asarray(self.columns_of(X))
        if not is_table(X):
            return X
        from shrinkage.tables.frame import Frame

        if not (axes := dict((remarks := Frame(X).remarks).axes)):
            return X
        if axes.keys() != self.axes.keys():
            raise InputError(f"X must hold one field, on {list(self.axes)}, but its axes are {list(axes)}.")
        names = tuple(remarks.cells[place] for place in self._places(axes).tolist())
        return Schema(names).transform(X, allow_missing=True)

    def _places(self, axes: Mapping[str, Sequence[Any]]) -> Array:
        """The position of each of `cells` in another flattened grid, whose `axes` have the same names."""
        indices, places = dict(zip(self.axes, np.unravel_index(self.cells, self.shape), strict=True)), []
        for name, theirs in axes.items():
            labels, found = self.axes[name], {label: position for position, label in enumerate(theirs)}
            if absent := [labels[i] for i in np.unique(indices[name]) if labels[i] not in found]:
                raise InputError(
                    f"X has no {name}={absent[0]}, which the model needs. Put it on the same grid."
                )
            places.append(np.array([found.get(label, 0) for label in labels])[indices[name]])
        return np.ravel_multi_index(places, tuple(map(len, axes.values())))

    def spread(self, values: Array, columns: Array | None = None) -> Array:
        """The `values` of all columns of X, or of some `columns`, in the shape of the grid; NaN elsewhere."""
        cells, positions = np.array(self.cells), self.positions
        if columns is not None:
            _, known, positions = np.intersect1d(positions, columns, return_indices=True)
            cells = cells[known]
        spread = np.full((math.prod(self.shape), *values.shape[1:]), np.nan)
        spread[cells] = values[positions]
        return spread.reshape(*self.shape, *values.shape[1:])

    def coefficients(self, coef: Array, outputs: Mapping[str, Sequence[Any]]) -> Any:
        """One value for each column as an `xarray.DataArray`. `outputs` labels any further axis of `coef`."""
        import xarray

        axes = {name: list(labels) for name, labels in {**self.axes, **outputs}.items()}
        return xarray.DataArray(self.spread(coef), axes, list(axes), name="coefficient")

    def dataset(self, values: Mapping[str, Array], columns: Array | None = None) -> Any:
        """Several named values for each column, or for some `columns`, as an `xarray.Dataset`."""
        import xarray

        variables = {name: (list(self.axes), self.spread(own, columns)) for name, own in values.items()}
        return xarray.Dataset(variables, {name: list(labels) for name, labels in self.axes.items()})

    def to_dict(self) -> dict[str, Any]:
        """The grid as plain JSON values."""
        axes = [[name, list(labels)] for name, labels in self.axes.items()]
        return {"axes": axes, "cells": list(self.cells), "columns": self.columns and list(self.columns)}

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> "Grid":
        """The inverse of `to_dict`. Raises `InputError` if `saved` is not a consistent grid."""
        try:
            axes, columns = {name: tuple(labels) for name, labels in saved["axes"]}, saved.get("columns")
            grid = cls(axes, tuple(saved["cells"]), None if columns is None else tuple(columns))
            np.unravel_index(grid.cells, grid.shape)
            if (np.diff(grid.positions, prepend=-1) > 0).sum() != len(grid.cells):
                raise ValueError("its columns do not fit its cells")
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"The grid is damaged: {error}.") from error
        return grid


def required_grid(grid: Grid | None) -> Grid:
    """The grid of a result that is to be mapped."""
    if grid is None:
        raise InputError("X was no xarray field or NetCDF file, so there is no grid. Use `to_frame()`.")
    return grid


def refuse_other_rows(data: Any, roles: Mapping[str, Any]) -> None:
    """Refuse a role, such as y, whose first coordinate differs from that of a field or dataset."""
    for role, values in roles.items():
        along = next(iter(getattr(values, "dims", ())), None)
        index = getattr(values, "indexes", {}).get(along)
        if index is not None and along in data.indexes and not index.equals(data.indexes[along]):
            name = "y" if role == "target" else role
            raise InputError(
                f"X and {name} differ in their {along} coordinates. Match them with xarray.align."
            )


def flatten(field: Any, roles: Mapping[str, Any]) -> tuple[Array, Grid]:
    """A field as a matrix, and its grid. Rows run along y's dimension, or else "time", or else the first."""
    named = [values.dims[0] for values in roles.values() if getattr(values, "dims", ())]
    if field.ndim < 2 or field.dtype.kind not in "biuf":
        raise InputError(f"X must hold numbers, with dimensions for rows and columns, not {field.dims}.")
    refuse_other_rows(field, roles)
    field = field.transpose(next(name for name in (*named, "time", *field.dims) if name in field.dims), ...)
    x = _flat(field)
    cells = np.flatnonzero(~np.asarray(np.isnan(x).all(axis=0)))
    if not len(cells):
        raise InputError("Every cell of X is missing.")
    axes = {str(name): axis_labels(field, name) for name in field.dims[1:]}
    return _take(x, cells), Grid(axes, tuple(cells.tolist()))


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
