"""X on a GPU. All work of length n stays there, and only the sums of each pass come back."""

from collections.abc import Callable, Sequence
from copy import copy
from typing import Any

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage._support.threads import Item, Result
from shrinkage.designs.base import Block, Design, Sums, add_sums
from shrinkage.designs.matrices import first_nonfinite
from shrinkage.errors import InputError
from shrinkage.families.base import Response

# Large enough that launching a kernel costs nothing, and small enough to bound a block's temporaries.
_BLOCK_CELLS = 1 << 27


def upload(x: Any) -> Array:
    """`x` as a CuPy matrix, in its own type. One that is on the card already is not copied."""
    try:
        import cupy
    except ImportError:
        raise InputError(
            "`device='cuda'` needs CuPy and an NVIDIA GPU. Install shrinkage[gpu], or leave `device` out."
        ) from None
    try:
        cards = cupy.cuda.runtime.getDeviceCount()
    except RuntimeError as error:
        raise InputError(f"`device='cuda'` found no usable GPU ({error}). Leave `device` out.") from None
    if not cards:
        raise InputError("`device='cuda'` found no GPU. Leave `device` out.")
    if x.ndim != 2 or np.dtype(x.dtype).kind not in "biuf":
        raise InputError(f"X must be a matrix of real numbers, not {x.dtype} of shape {x.shape}.")
    try:
        return cupy.asarray(x)
    except MemoryError:
        raise InputError(
            f"X ({x.nbytes / 1e9:.1f} GB) does not fit on the GPU. Leave `device` out."
        ) from None


class DeviceDesign(Design):
    """A CuPy matrix. The host keeps its own response, from which folds are made."""

    # A round trip to the card costs more than its arithmetic.
    streamed = True

    def __init__(self, x: Array, response: Response) -> None:
        self.x, self.host_response = x, response
        self.n_rows, self.n_columns = x.shape
        y, weights = self._send(response.y), self._send(response.weights)
        offset = None if response.offset is None else self._send(response.offset)
        self.response = Response(y, weights, offset, response.weighted)
        # Positions in x, for held-out rows; they are collected a block at a time, so that X is not copied.
        self.rows: Array | None = None

    def _send(self, values: Array) -> Array:
        return np.asarray(values, like=self.x)

    def _block(self, rows: slice) -> Block:
        chosen = rows if self.rows is None else self.rows[rows]
        return Block(self.x[chosen].astype(np.float64, copy=False), self.response.take(chosen))

    def _slices(self, width: int) -> list[slice]:
        step = max(1, _BLOCK_CELLS // (self.n_columns + 4 * width))
        return [slice(start, start + step) for start in range(0, self.n_rows, step)]

    def reduce(self, task: Callable[[Block], Sums], width: int = 1, full: bool = False) -> Sums:
        total = None
        for rows in self._slices(width):
            total = add_sums(total, task(self._block(rows)))
        assert total is not None
        return total

    def map_folds(
        self, function: Callable[[Item], Result], folds: Sequence[Item], threads: int
    ) -> list[Result]:
        # One fold fills the card, and CuPy's choice of card does not carry over to other threads.
        return list(map(function, folds))

    def head(self) -> Block:
        return self._block(slice(0, None, max(1, self.n_rows // 16)))

    def training(self, rows: Array, threads: int) -> "DeviceDesign":
        view = copy(self)
        view.response = self.response.reweighted(self._send(rows))
        return view

    def held_out(self, rows: Array) -> "DeviceDesign":
        view, index = copy(self), np.flatnonzero(rows)
        view.rows, view.n_rows = self._send(index), len(index)
        return view

    def find_nonfinite(self) -> tuple[int, int, float] | None:
        for rows in self._slices(1):
            if found := first_nonfinite(self._block(rows).x):
                return rows.start + found[0], *found[1:]
        return None
