"""Telling where the user's X lives, and whether it is loaded or streamed under the memory budget."""

import math
import os
import re
from collections.abc import Mapping
from importlib import import_module
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from shrinkage._support.arrays import Array, on_device
from shrinkage._support.machine import free_memory
from shrinkage._support.memory import require_memory
from shrinkage.designs.streaming.mapping import mapped_root
from shrinkage.errors import InputError

if TYPE_CHECKING:
    from shrinkage.designs.streaming.sources import Source

DEFAULT_BUDGET = 4 * 10**9
# Loaded data exists up to this many times over: as stored, encoded, imputed, and as a working set.
_LOADED_COPIES = 4
# So few cells are not worth asking the system for its free memory.
_ALWAYS_LOADED = 1 << 20
_SIZE = re.compile(r"(\d+\.?\d*|\.\d+) *([kmgt]?)(i?)b?", re.IGNORECASE)


def as_budget(memory: Any) -> int:
    """A budget in bytes, from a number or text such as "500MB". By default at most half of what is free."""
    if memory is None:
        return min(DEFAULT_BUDGET, free_memory() // 2)
    size = memory
    if isinstance(memory, str) and (match := _SIZE.fullmatch(memory.strip())):
        size = float(match[1]) * (1024 if match[3] else 1000) ** " kmgt".index(match[2].lower() or " ")
    if not isinstance(size, Real) or not 10_000 <= float(size) < np.inf:
        raise InputError(
            f"`memory` must be a size of at least 10kB, such as '500MB' or '2GB', not {memory!r}."
        )
    return int(float(size))


def fits(cells: int, memory: Any) -> bool:
    """Whether so many numbers can be loaded under the budget."""
    return (memory is None and cells < _ALWAYS_LOADED) or 8 * _LOADED_COPIES * cells <= as_budget(memory)


def is_npy(value: Any) -> bool:
    """Whether `value` names a NumPy file."""
    return isinstance(value, str | os.PathLike) and str(value).lower().endswith(".npy")


def open_npy(path: Any) -> Array:
    """Map a NumPy file for reading."""
    try:
        return np.lib.format.open_memmap(Path(path).expanduser(), mode="r")
    except FileNotFoundError:
        raise InputError(f"There is no file '{path}'. Check its name and folder.") from None
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot read '{path}': {error}. Write it with numpy.save, without objects."
        ) from None


def mapped(value: Any) -> Any:
    """The memory map of `value` if it names a NumPy file, and otherwise `value` itself."""
    return open_npy(value) if is_npy(value) else value


def streams(path: str | os.PathLike[str], memory: Any = None) -> bool:
    """Whether a file or folder is too large to load under the budget, and will be read in chunks."""
    if is_npy(path):
        return not fits(open_npy(path).size, memory)
    given, path = path, Path(path).expanduser()
    if path.is_dir() or _is_parquet(path):
        from shrinkage.designs.streaming.parquet import count_cells

        return not fits(count_cells(given), memory)
    if memory is not None and path.is_file() and path.stat().st_size > as_budget(memory):
        raise InputError(
            f"'{path}' is larger than `memory`, and only Parquet and .npy are read in chunks. Convert it."
        )
    return False


def _is_parquet(path: Path) -> bool:
    if not (path.is_file() and os.access(path, os.R_OK)):
        return False
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


def is_table(X: Any) -> bool:
    """Whether `X` is a data frame or an xarray dataset, or names a file."""
    if type(X) is np.ndarray:
        return False
    return (
        isinstance(X, str | os.PathLike)
        or hasattr(X, "collect_schema")
        or hasattr(X, "columns")
        or is_dataset(X)
    )


def table_of(X: Any, **options: Any) -> Any:
    """The table in the file that X names, read with the `options` of `read_table`, or that of a dataset.

    Any other X is returned as it is.
    """
    if is_dataset(X):
        from shrinkage.tables.datasets import dataset_table

        return dataset_table(X)
    if not isinstance(X, str | os.PathLike):
        return X
    from shrinkage.tables.files import read_table

    return read_table(X, **options)


def column_names(X: Any) -> list[str]:
    """The names of the columns of a frame, or of Parquet that is read in chunks."""
    if isinstance(X, str | os.PathLike):
        from shrinkage.tables.parquet import ParquetFiles

        return ParquetFiles.of(X).schema.names
    names = X.collect_schema() if hasattr(X, "collect_schema") else getattr(X, "column_names", None)
    return list(map(str, X.columns if names is None else names))


def numbered_table(X: Any, width: int | None = None) -> Any:
    """A matrix as a table with columns x0, x1, ...; so many, if `width` is given. A dense one is not copied."""
    from scipy.sparse import issparse

    from shrinkage.matrices import as_matrix

    if is_field(X) or on_device(X):
        raise InputError("Curves and formulas need X as a table, or as an array that is not on a GPU.")
    if issparse(X):
        require_memory(math.prod(X.shape), "For curves and formulas a dense copy of X", "Use fewer columns.")
        X = X.toarray(order="F")
    values = X if is_lazy(X) else as_matrix(X).values  # type: ignore[attr-defined]
    if values.ndim != 2 or width not in (None, values.shape[1]):
        raise InputError(f"X must have rows and {width or 'some'} columns, but has shape {values.shape}.")
    names = [f"x{column}" for column in range(values.shape[1])]
    if is_lazy(X):
        return import_module("dask.dataframe").from_dask_array(X, columns=names)
    values = values.view(np.uint8) if values.dtype == bool else values
    return import_module("pandas").DataFrame(values, columns=names, copy=False)


def is_field(X: Any) -> bool:
    """Whether `X` is an `xarray.DataArray`."""
    return hasattr(type(X), "dims") and hasattr(type(X), "variable")


def is_dataset(X: Any) -> bool:
    """Whether `X` is an `xarray.Dataset`, which is always loaded."""
    return hasattr(type(X), "data_vars")


def is_lazy(X: Any) -> bool:
    """Whether `X` is a Dask collection, or a field that wraps one."""
    return (
        hasattr(type(X), "__dask_graph__") and not is_dataset(X) and (not is_field(X) or X.chunks is not None)
    )


def in_memory(X: Any, memory: Any = None) -> bool:
    """Whether `X` is an ordinary array or table, or a file to be loaded as one."""
    if isinstance(X, np.ndarray):
        return X.base is None or mapped_root(X) is None or X.ndim != 2 or fits(X.size, memory)
    if isinstance(X, str | os.PathLike):
        return not (is_npy(X) or streams(X, memory))
    return not (is_field(X) or is_lazy(X) or on_device(X))


def open_source(X: Any, vectors: Mapping[str, Any], memory: Any, threads: int) -> "Source":
    """The partitions of a Dask collection, a Parquet file or folder, or a memory map."""
    arguments = vectors, as_budget(memory), threads
    if getattr(X, "ndim", 2) != 2:
        raise InputError(f"X must have rows and columns, but has {X.ndim} dimensions.")
    if is_lazy(X):
        from shrinkage.designs.streaming.cluster import DaskSource

        return DaskSource(X, *arguments)
    if isinstance(X, str | os.PathLike):
        from shrinkage.designs.streaming.parquet import ParquetSource

        return ParquetSource(X, *arguments)
    from shrinkage.designs.gpu import upload
    from shrinkage.designs.streaming.sources import MatrixSource

    return MatrixSource(upload(X).values if on_device(X) else X, *arguments)
