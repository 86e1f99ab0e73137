"""Ways to partition a pandas frame."""

import numpy as np
import pytest

BUDGET = "60kB"


def partition_edges(rows):
    """Uneven, with an empty partition and one of a single row."""
    return np.array([0, rows // 3, rows // 3, rows // 3 + 1, rows * 7 // 10, rows]).tolist()


def dask_frame(frame):
    dd = pytest.importorskip("dask.dataframe")
    edges = partition_edges(len(frame))
    return dd.from_map(lambda start, stop: frame.iloc[start:stop], edges[:-1], edges[1:], meta=frame.iloc[:0])


def parquet_folder(frame, folder):
    folder = folder / f"table{len(list(folder.iterdir()))}"
    folder.mkdir()
    edges = partition_edges(len(frame))
    for part in range(len(edges) - 1):
        frame.iloc[edges[part] : edges[part + 1]].to_parquet(
            folder / f"part{part}.parquet", row_group_size=150
        )
    return folder
