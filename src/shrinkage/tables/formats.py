"""The formats of particular fields: Stata, SPSS and SAS; NetCDF; svmlight."""

import importlib
import io
import itertools
import re
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute

from shrinkage._support.machine import free_memory
from shrinkage.errors import InputError
from shrinkage.tables.codes import blanked
from shrinkage.tables.conventions import Conventions
from shrinkage.tables.names import listing, quoted
from shrinkage.tables.text import as_label

# How the files start, by the name of pyreadstat's reader.
STATISTICAL = re.compile(
    rb"(?P<read_dta><stata_dta>|[\x68-\x73][\x01\x02]\x01)|(?P<read_sav>\$FL[23])"
    rb"|(?P<read_sas7bdat>\0{12}\xc2\xea\x81\x60)|(?P<read_xport>HEADER RECORD\*{7}LIB)"
)
NETCDF = re.compile(rb"CDF[\x01\x02\x05]|\x89HDF")
SVMLIGHT = re.compile(
    rb"(?:\s*#.*\n)*(?:[-+.\de]+\s*\n)*[-+.\de]+(?:[ \t]+(?:qid|\d+):[-+.\deE]+)+[ \t]*(?:[\r\n#]|\d*:?\Z)"
)
_MOST_FEATURES = 100_000_000


def _reader(module: str, what: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise InputError(
            f'{what} needs {module}. Install it with: pip install "shrinkage[formats]"'
        ) from None


def read_statistical(content: pa.Buffer, reader: str, path: Path, conventions: Conventions) -> pa.Table:
    """A file of Stata, SPSS or SAS. Its missing codes are missing, and fully labelled numbers are categories."""
    pyreadstat = _reader("pyreadstat", "a file of Stata, SPSS or SAS")
    try:
        frame, about = getattr(pyreadstat, reader)(io.BytesIO(content), encoding=conventions.encoding)
        labels = about.value_labels
        catalogs = filter(
            Path.is_file, [path.with_name(f"{stem}.sas7bcat") for stem in (path.stem, "formats")]
        )
        if reader == "read_sas7bdat" and (catalog := next(catalogs, None)):
            labels = pyreadstat.read_sas7bcat(catalog)[1].value_labels
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise InputError(f"it is a damaged file of Stata, SPSS or SAS ({error})") from error
    columns = {}
    for name, values in frame.items():
        column = blanked(pa.chunked_array([pa.array(values, from_pandas=True)]), conventions.markers(name))
        meanings = labels.get(about.variable_to_label.get(name), {})
        present = sorted(column.unique().drop_null().to_pylist()) if meanings else []
        # Where only some values have a label, such as the ends of a scale, the column is a measurement.
        if present and meanings.keys() >= set(present) and not conventions.is_numeric(name):
            indices = compute.index_in(column, pa.array(present, column.type)).combine_chunks()
            column = pa.DictionaryArray.from_arrays(
                indices, [meanings[value] for value in present], ordered=True
            )
        columns[name] = column
    return pa.table(columns)


def read_netcdf(content: pa.Buffer) -> tuple[pa.Table, list[str]]:
    """A row for each time and a column for each cell of each variable, and the columns that label the rows.

    Cells that never have data, such as land, are left out.
    """
    _reader("netCDF4", "a NetCDF file")
    xarray = _reader("xarray", "a NetCDF file")
    try:
        data = xarray.open_dataset(memoryview(content), engine="netcdf4", decode_coords="all")
    except ValueError as error:
        raise InputError(f"it is not readable as NetCDF ({error})") from error
    with data:
        if not data.data_vars or not data.dims:
            raise InputError("it holds no variables")
        largest = max(data.data_vars.values(), key=lambda variable: variable.size)
        along = next(
            (name for name in largest.dims if "time" in name.lower() or name == "T"), largest.dims[0]
        )
        fields = {name: field for name, field in data.data_vars.items() if along in field.dims}
        if (size := sum(8 * field.size for field in fields.values())) > free_memory() // 3:
            raise InputError(
                f"its variables ({listing(list(map(quoted, fields)))}) take {size / 1e9:.1f} GB, too much to "
                "load. Select a region, or open it with xarray and Dask and give the field to `shrinkage.fit`"
            )
        labels = {name: values.values for name, values in data.coords.items() if values.dims == (along,)}
        columns = {
            name: values.astype(str) if values.dtype == object else values for name, values in labels.items()
        }
        for name, field in fields.items():
            field = field.transpose(along, ...)
            axes = [[f" {axis}={as_label(label)}" for label in field[axis].values] for axis in field.dims[1:]]
            cells = np.ascontiguousarray(field.values.reshape(len(field), -1).T)
            for place, values in zip(itertools.product(*axes), cells, strict=True):
                if values.dtype.kind != "f" or not np.isnan(values).all():
                    columns[name + "".join(place)] = values
    return pa.table({name: pa.array(values, from_pandas=True) for name, values in columns.items()}), list(
        labels
    )


def read_svmlight(content: pa.Buffer) -> tuple[Any, np.ndarray]:
    """A sparse matrix and its labels. Column j is the file's feature j, whether it counts from 0 or from 1."""
    from sklearn.datasets import load_svmlight_file

    try:
        matrix, labels = load_svmlight_file(io.BytesIO(content), zero_based=True)
    except (ValueError, OverflowError) as error:
        raise InputError(f"it is not valid svmlight ({error})") from error
    if matrix.shape[1] > _MOST_FEATURES:
        raise InputError(
            f"it has feature {matrix.shape[1] - 1:,}; the limit is {_MOST_FEATURES:,}. Renumber them"
        )
    return matrix, labels.astype(int) if np.isin(labels, (-1, 0, 1)).all() else labels
