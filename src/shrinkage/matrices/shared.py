"""A matrix whose products are shared out among threads, by rows."""

from itertools import pairwise

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage._support.threads import parallel_map
from shrinkage.matrices.base import Index, Matrix


class Shared(Matrix):
    """For a pass that needs all rows at once. `whole` is `divisible`."""

    def __init__(self, whole: Matrix, threads: int) -> None:
        self.whole, self.threads, self.shape, self.entries = whole, threads, whole.shape, whole.entries
        self.is_swept = whole.is_swept
        self._shares = [
            slice(*own) for own in pairwise(whole.shape[0] * i // threads for i in range(threads + 1))
        ]

    def times(self, panel: Array) -> Array:
        parts = parallel_map(lambda rows: self.whole.take_rows(rows).times(panel), self._shares, self.threads)
        return np.concatenate(parts)

    def transposed_times(self, panel: Array) -> Array:
        parts = parallel_map(
            lambda rows: self.whole.take_rows(rows).transposed_times(panel[rows]), self._shares, self.threads
        )
        return sum(parts[1:], parts[0])

    def take_columns(self, columns: Index) -> "Shared":
        return Shared(self.whole.take_columns(columns), self.threads)

    def shifted(self, shift: Array | None) -> "Shared":
        return Shared(self.whole.shifted(shift), self.threads)
