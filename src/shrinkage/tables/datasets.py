"""An xarray dataset, as from a NetCDF file, as a table: a row for each time, and a column for each cell."""

import itertools
from typing import Any

import numpy as np
import pyarrow as pa

from shrinkage._support.machine import free_memory
from shrinkage.errors import InputError
from shrinkage.tables.axes import VARIABLE, axis_labels
from shrinkage.tables.names import listing, quoted
from shrinkage.tables.remarks import Remarks
from shrinkage.tables.text import as_label


def dataset_table(data: Any) -> pa.Table:
    """The table, whose remarks say which columns label the rows, and where the cells of the largest field lie.

    Cells that never have data, such as land, are left out. Variables on the same grid form one field.
    """
    bounds = [own.attrs.get(kind) for own in data.coords.values() for kind in ("bounds", "climatology")]
    data = data.drop_vars([name for name in bounds if name in data.data_vars])  # they describe coordinates
    if not any(variable.ndim for variable in data.data_vars.values()):
        raise InputError("The dataset holds no variables.")
    largest = max(data.data_vars.values(), key=lambda variable: (variable.ndim > 0, variable.size))
    along = _row_dimension(data, largest)
    variables = {str(name): own for name, own in data.data_vars.items() if along in own.dims}
    if (size := sum(8 * own.size for own in variables.values())) > free_memory() // 3:
        raise InputError(
            f"The variables {listing(list(map(quoted, variables)))} take {size / 1e9:.1f} GB, too much to load. "
            "Select a region, or open one field with xarray and Dask and give it to `shrinkage.fit`."
        )
    columns = {str(name): _column(own.values) for name, own in data.coords.items() if own.dims == (along,)}
    labels, dims = list(columns), [name for name in largest.dims if name != along]
    mapped: dict[str, list[str]] = {}
    for name, own in variables.items():
        on_grid = {along, *dims} == set(own.dims)
        own = own.transpose(along, *(dims if on_grid else [...]))
        words = [[f" {axis}={as_label(label)}" for label in own[axis].values] for axis in own.dims[1:]]
        names = [name + "".join(place) for place in itertools.product(*words)]
        cells = np.ascontiguousarray(own.values.reshape(len(own), len(names)).T)
        present = ~np.isnan(cells).all(axis=1) if cells.dtype.kind == "f" else np.ones(len(cells), dtype=bool)
        columns |= {names[cell]: _column(cells[cell]) for cell in np.flatnonzero(present).tolist()}
        if on_grid and dims:
            mapped[name] = names
    axes = [(VARIABLE, list(mapped))] if len(mapped) > 1 else []
    axes += [(str(name), list(axis_labels(largest, name))) for name in dims]
    remarks = Remarks(labels=labels, axes=axes, cells=list(itertools.chain(*mapped.values())))
    return remarks.attach(pa.table(columns))


def _row_dimension(data: Any, largest: Any) -> Any:
    """The one that is called as times are, or else one along which a series runs, or else the first."""
    times = (name for name in largest.dims if "time" in str(name).lower() or name in ("T", "year"))
    series = (name for name in largest.dims if any(own.dims == (name,) for own in data.data_vars.values()))
    return next(itertools.chain(times, series, largest.dims))


def _column(values: np.ndarray) -> pa.Array:
    try:
        return pa.array(values, from_pandas=True)
    except pa.ArrowException:  # such as the dates of a model's calendar
        return pa.array(values.astype(str))
