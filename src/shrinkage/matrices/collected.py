"""Columns of a C-ordered X are slow to collect, so that is done once for all working sets and folds."""

import threading

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage._support.threads import parallel_map

# The cells that are collected at a time, so that they are transposed in cache; and those that are worth a thread.
_TILE_CELLS, _LEAST_SHARE = 1 << 14, 100_000


class Collected:
    """Some columns of `values`, kept as rows."""

    def __init__(self, values: Array) -> None:
        self.values, self.lock = values, threading.Lock()
        self.kept, self.count = np.empty((0, len(values)), values.dtype), 0
        self.slots = np.full(values.shape[1], -1)

    def find(self, columns: Array, most: int, threads: int) -> tuple[Array, Array]:
        """An array that has `columns` among its rows, and which those are. At `most` so many are kept."""
        with self.lock:
            new = columns[self.slots[columns] < 0]
            if not len(self.kept) or self.count + len(new) > most:
                # Memory is taken only as it is written. The old array may still be read by another fold.
                self.kept = np.empty((most, len(self.values)), self.values.dtype)
                self.slots[:], self.count, new = -1, 0, columns
            self._collect(new, self.kept[self.count : self.count + len(new)], threads)
            self.slots[new], self.count = np.arange(len(new)) + self.count, self.count + len(new)
            return self.kept, self.slots[columns]

    def _collect(self, columns: Array, target: Array, threads: int) -> None:
        def collect(top: int) -> None:
            target[:, top : top + height] = self.values[top : top + height].take(columns, axis=1).T

        height = max(128, _TILE_CELLS // (len(columns) + 1))
        tops = range(0, len(self.values) if len(columns) else 0, height)
        parallel_map(collect, tops, min(threads, target.size // _LEAST_SHARE))
