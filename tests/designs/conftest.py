"""One set of rows, and every way to store it."""

import sys

import mock_cupy
import numpy as np
import pandas as pd
import pytest
from storage_places import BUDGET, dask_frame, parquet_folder, partition_edges


def as_frame(X, vectors):
    return pd.DataFrame(X).add_prefix("x").assign(**vectors)


def named(X, vectors):
    """A frame with the one-dimensional vectors as columns, and the arguments that name them."""
    columns = {role: values for role, values in vectors.items() if np.ndim(values) == 1}
    return as_frame(X, columns), vectors | {role: role for role in columns}


def _memory_map(X, vectors, folder):
    np.save(folder / "X.npy", np.asfortranarray(X))
    return np.load(folder / "X.npy", mmap_mode="r"), vectors


def _parquet(X, vectors, folder):
    frame, arguments = named(X, vectors)
    return parquet_folder(frame, folder), arguments


def _dask_array(X, vectors, folder):
    da = pytest.importorskip("dask.array")
    chunks = tuple(np.diff(partition_edges(len(X))).tolist()), X.shape[1]
    return da.from_array(X, chunks), vectors | {"y": da.from_array(vectors["y"], 170)}


def _dask_frame(X, vectors, folder):
    frame, arguments = named(X, vectors)
    return dask_frame(frame), arguments


def _mock_gpu(X, vectors, folder):
    return mock_cupy.asarray(X), vectors


def _gpu(X, vectors, folder):
    cupy = pytest.importorskip("cupy")
    if not cupy.is_available():
        pytest.skip("no GPU")
    return cupy.asarray(X), vectors


STREAMED = {
    "memory map": _memory_map,
    "parquet": _parquet,
    "dask array": _dask_array,
    "dask frame": _dask_frame,
}
DEVICES = {"mock gpu": _mock_gpu, "gpu": _gpu}


def _storing(request, tmp_path, monkeypatch):
    if request.param == "mock gpu":
        monkeypatch.setitem(sys.modules, "cupy", mock_cupy)

    def store(X, **vectors):
        stored, arguments = (STREAMED | DEVICES)[request.param](X, vectors, tmp_path)
        return {"X": stored, "memory": BUDGET, **arguments}

    store.kind = request.param
    return store


@pytest.fixture(params=[*STREAMED, *DEVICES])
def store(request, tmp_path, monkeypatch):
    """`store(X, y=y, ...)` gives the arguments of a fit to these rows, for each kind of storage."""
    return _storing(request, tmp_path, monkeypatch)


@pytest.fixture(params=list(STREAMED))
def stream(request, tmp_path, monkeypatch):
    """As `store`, for the kinds that are read again at each pass."""
    return _storing(request, tmp_path, monkeypatch)


@pytest.fixture(params=list(DEVICES))
def card(request, tmp_path, monkeypatch):
    """As `store`, for a GPU and its stand-in."""
    return _storing(request, tmp_path, monkeypatch)


@pytest.fixture(params=["parquet", "dask frame"])
def stream_table(request, tmp_path):
    """Stores a pandas frame."""
    return dask_frame if request.param == "dask frame" else lambda frame: parquet_folder(frame, tmp_path)
