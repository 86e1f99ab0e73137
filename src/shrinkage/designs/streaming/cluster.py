"""A Dask array or data frame. A pass is one graph: a task for each partition, and a tree of merges.

The tasks are pure and the tree is fixed, so a task that is run again after its worker died changes nothing.
"""

import uuid
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import dask.array as da
import numpy as np
import scipy.sparse
from dask.base import get_scheduler, is_dask_collection
from dask.task_spec import DataNode, Task, TaskRef

from shrinkage._support.arrays import Array
from shrinkage._support.blas import single_threaded_blas
from shrinkage.designs.streaming.sources import Merge, Piece, Source, Value, Visit, require_length

_FAN_IN = 8


class DaskSource(Source):
    """Rows on whichever scheduler Dask would use for them. Vectors are cut to the partitions of X."""

    def __init__(self, x: Any, vectors: Mapping[str, Any], budget: int, threads: int) -> None:
        if hasattr(x, "columns"):
            template = x._meta
        else:
            x = _as_array(x)
            empty = scipy.sparse.csr_array if scipy.sparse.issparse(x._meta) else np.empty
            template, self.sizes = empty((0, x.shape[1])), np.array(x.chunks[0])
        super().__init__(template, budget, threads)
        # Persisted data lives only as long as its collection.
        self.collections: list[Any] = []
        self.graph: dict[Any, Any] = {}
        self.x_keys = self._add(x)
        self.n_partitions = len(self.x_keys)
        self.vector_keys: dict[str, list[Any]] = {}
        for role, values in vectors.items():
            self.vector_keys[role] = self._add(self._aligned(values, role))

    def _add(self, collection: Any) -> list[Any]:
        parts = collection.to_delayed()
        parts = parts if isinstance(parts, list) else parts.ravel().tolist()
        self.graph.update(parts[0].__dask_graph__())
        self.collections.append(collection)
        return [part.key for part in parts]

    def _aligned(self, values: Any, role: str) -> Any:
        sizes, lazy = self.count_rows(), is_dask_collection(values)
        values = _as_array(values) if lazy else np.asanyarray(values)
        require_length(values, role, int(sizes.sum()))
        chunks = (tuple(sizes.tolist()), *values.shape[1:])
        # What is held here goes to the workers once, not with every pass.
        return values.rechunk(chunks) if lazy else da.from_array(values, chunks, name=False).persist()

    def _graph(self, visits: Mapping[int, Visit[Any]], keys: Sequence[Any], with_x: bool) -> dict[Any, Any]:
        """The graph that stores the result of each visit under its key."""
        graph, requests, name = dict(self.graph), {}, f"shrinkage-request-{uuid.uuid4().hex}"
        for (partition, visit), key in zip(visits.items(), keys, strict=True):
            if visit not in requests:
                requests[visit] = request = (name, partition)
                graph[request] = DataNode(request, _Request(visit, tuple(self.vector_keys), self.step))
            x = TaskRef(self.x_keys[partition]) if with_x else None
            vectors = [TaskRef(own[partition]) for own in self.vector_keys.values()]
            graph[key] = Task(key, _Request.serve, TaskRef(requests[visit]), partition, x, *vectors)
        return graph

    def fold(
        self,
        visits: Mapping[int, Visit[Value]],
        merge: Merge[Value],
        columns: Sequence[str] | None,
        size: int = 0,
    ) -> Value:
        token = uuid.uuid4().hex
        level: list[Any] = [(f"shrinkage-pass-{token}", partition) for partition in visits]
        with_x = columns is None or len(columns) > 0 or not self.vector_keys
        graph = self._graph(visits, level, with_x)
        while len(level) > 1:
            below, level = level, []
            for start in range(0, len(below), _FAN_IN):
                level.append(key := (f"shrinkage-merge-{token}", len(graph)))
                graph[key] = Task(key, _merge_all, merge, *map(TaskRef, below[start : start + _FAN_IN]))
        get = get_scheduler(collections=self.collections[:1])
        return get(graph, level, num_workers=self.threads_for(size))[0]

    def stack(self, visit: Visit[Array], like: Array) -> Any:
        """A Dask array that is not yet computed."""
        name, sizes = f"shrinkage-rows-{uuid.uuid4().hex}", tuple(self.count_rows().tolist())
        keys = [(name, partition, *[0] * (like.ndim - 1)) for partition in range(len(sizes))]
        chunks = (sizes, *((length,) for length in like.shape[1:]))
        return da.Array(self._graph(self.everywhere(visit), keys, True), name, chunks, meta=like)


@dataclass(frozen=True)
class _Request:
    """What a worker needs for one pass. It travels once, however many partitions the worker holds."""

    visit: Visit[Any]
    roles: tuple[str, ...]
    step: int

    def serve(self, partition: int, x: Any, *vectors: Array) -> Any:
        with single_threaded_blas():
            return self.visit(partition, self._pieces(x, vectors))

    def _pieces(self, x: Any, vectors: Sequence[Array]) -> Iterator[Piece]:
        total, step = (vectors[0] if x is None else x).shape[0], self.step
        if scipy.sparse.issparse(x):
            x, step = x.tocsr(), max(step, step * total * x.shape[1] // (4 * x.nnz + 16 * x.shape[1]))
        for start in range(0, total, step):
            rows = slice(start, min(start + step, total))
            own = {role: values[rows] for role, values in zip(self.roles, vectors, strict=True)}
            yield Piece(None if x is None else getattr(x, "iloc", x)[rows], own, rows.stop - start)


def _merge_all(merge: Merge[Value], *values: Value) -> Value:
    return reduce(merge, values)


def _as_array(collection: Any) -> Any:
    """A Dask array with known sizes, cut along its rows only."""
    if hasattr(collection, "to_dask_array"):
        return collection.to_dask_array(lengths=True)
    array = da.asarray(collection)
    if np.isnan(array.shape).any():
        array = array.copy().compute_chunk_sizes()
    if array.npartitions > array.numblocks[0]:
        array = array.rechunk(("auto", *array.shape[1:]))
    return array
