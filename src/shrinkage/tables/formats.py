"""The formats of particular fields: Stata, SPSS and SAS; NetCDF; svmlight."""

import importlib
import io
import re
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute

from shrinkage.errors import InputError
from shrinkage.tables.codes import blanked
from shrinkage.tables.conventions import Conventions
from shrinkage.tables.datasets import dataset_table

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


def read_netcdf(content: pa.Buffer) -> pa.Table:
    """The `dataset_table` of a NetCDF file."""
    _reader("netCDF4", "a NetCDF file")
    xarray = _reader("xarray", "a NetCDF file")
    try:
        data = xarray.open_dataset(memoryview(content), engine="netcdf4", decode_coords="all")
    except ValueError as error:
        raise InputError(f"it is not readable as NetCDF ({error})") from error
    with data:
        return dataset_table(data)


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
