"""X on a GPU. All work of length n stays there, and only the sums of each pass come back."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from typing import Any

import numpy as np

from shrinkage._support.arrays import Array, on_device, to_host
from shrinkage._support.threads import Item, Result
from shrinkage.designs.base import Block, Design, Pass, Sums, add_up
from shrinkage.designs.transforms import Transform
from shrinkage.errors import InputError
from shrinkage.families.base import Response
from shrinkage.matrices.base import Cell, Matrix
from shrinkage.matrices.dense import Dense

# Large enough that launching a kernel costs nothing, and small enough to bound a block's temporaries.
_BLOCK_CELLS, _LEAST_BLOCK_CELLS = 1 << 27, 1 << 20
# Cells that are sent to the card, or squared there, at a time.
_SLAB_CELLS = 1 << 23
# The status with which each part of CUDA reports that it found no memory.
_OUT_OF_MEMORY = {("CUDADriverError", 2), ("CUDARuntimeError", 2), ("CUBLASError", 3)}
_INSTALL = "Install shrinkage[gpu] (for CUDA 12, shrinkage[gpu-cuda12]), or set `device='cpu'`."


def upload(x: Any) -> "DeviceMatrix":
    """`x` on the GPU, in its own type. An array or tensor that is on a card stays there, and is not copied."""
    cupy, x = _working_cupy(), x.values if isinstance(x, Dense) else x
    if on_device(x) and not isinstance(x, cupy.ndarray):
        x = cupy.from_dlpack(x.detach() if hasattr(x, "detach") else x)
    if x.ndim != 2 or np.dtype(x.dtype).kind not in "biuf":
        raise InputError(f"X must be a matrix of real numbers, not {x.dtype} of shape {x.shape}.")
    if on_device(x):
        return DeviceMatrix(x)
    # `cupy.asarray` would first copy all of X to pinned memory on the host.
    lines, dtype = x.T if np.isfortran(x) else x, x.dtype.newbyteorder("=")
    with _on(cupy.cuda.Device(), f"X ({x.nbytes / 1e9:.1f} GB)"):
        sent = cupy.empty(lines.shape, dtype)
        for slab in _slices(len(lines), _SLAB_CELLS // (lines.shape[1] + 1)):
            sent[slab].set(np.ascontiguousarray(lines[slab], dtype))
    return DeviceMatrix(sent if lines is x else sent.T)


def _working_cupy() -> Any:
    try:
        import cupy
    except ImportError:
        raise InputError(f"A fit on the GPU needs CuPy and an NVIDIA card. {_INSTALL}") from None
    try:
        cupy.cuda.runtime.getDeviceCount()
    except RuntimeError as error:
        raise InputError(f"There is no usable GPU ({error}). Set `device='cpu'`.") from None
    return cupy


@contextmanager
def _on(card: Any, what: str) -> Iterator[None]:
    """Work on one card; CuPy's own choice is card 0 in each new thread."""
    try:
        with card:
            yield
    except (MemoryError, RuntimeError) as error:
        if not _is_full(error):
            raise
        raise InputError(
            f"{what} does not fit in the free memory of the GPU. Free some, or set `device='cpu'`."
        ) from None


def _is_full(error: Exception) -> bool:
    """CuPy raises a MemoryError for its arrays, but a RuntimeError if a kernel or library has no room."""
    status = type(error).__name__, getattr(error, "status", None)
    return isinstance(error, MemoryError) or status in _OUT_OF_MEMORY


def _free_bytes(card: Any) -> int:
    """What the current card has left, with what CuPy has kept for reuse."""
    return card.mem_info[0] + _working_cupy().get_default_memory_pool().free_bytes()


def _slices(count: int, step: int) -> list[slice]:
    return [slice(start, start + max(step, 1)) for start in range(0, count, max(step, 1))]


class DeviceMatrix(Dense):
    """`values` is a CuPy array."""

    takes_panels, coarse_bytes = False, None
    column_sums, tiles = Matrix.column_sums, Matrix.tiles

    def forward(self, coefs: Array) -> Array:
        return np.asarray(coefs, like=self.values) @ self.values.T

    def backward(self, vectors: Array) -> Array:
        return to_host(vectors @ self.values)

    def gram(self, weights: Array | None, first: int = 0, dtype: Any = np.float64) -> Array:
        return to_host(super().gram(weights, first, dtype))

    def square_sums(self, weights: Array | None) -> Array:
        # CuPy's einsum would make two copies of the block.
        weights = np.ones_like(self.values[:, 0]) if weights is None else weights
        slabs = _slices(self.shape[0], _SLAB_CELLS // self.shape[1])
        return to_host(sum(weights[rows] @ np.square(self.values[rows]) for rows in slabs))

    def shifted(self, shift: Array | None) -> "DeviceMatrix":
        return self if shift is None else DeviceMatrix(self.values - np.asarray(shift, like=self.values))

    def prepared(self) -> "DeviceMatrix":
        """The matrix in float64 and C order. CuPy would copy rows of any other for each product."""
        return DeviceMatrix(self.values.astype(np.float64, order="C", copy=False))


class DeviceDesign(Design):
    """A matrix on the card. `response` is the host's, from which folds are made."""

    # A round trip to the card costs more than its arithmetic.
    streamed = True

    def __init__(self, x: DeviceMatrix, response: Response) -> None:
        self.card: Any = x.values.device
        self.n_rows, self.n_columns = x.shape
        with _on(self.card, "The fit"):
            # One copy spares a conversion in every pass, if there is ample room for it.
            self.x = x.prepared() if 8 * x.entries < _free_bytes(self.card) / 3 else x
            self.response, self._whole_response = response, response.mapped(self._send)
            try:
                (self._send(np.ones((2, 2))) + 1) @ self._send(np.ones((2, 2)))
            except (ImportError, OSError, RuntimeError) as error:
                if _is_full(error):
                    raise
                raise InputError(f"CuPy cannot compute on this GPU ({error}). {_INSTALL}") from None
            # A pass holds up to about six arrays of a block's size, and folds need room beside them.
            self._block_cells = min(_BLOCK_CELLS, max(_LEAST_BLOCK_CELLS, _free_bytes(self.card) // (12 * 8)))
        # Positions in x, for held-out rows; they are collected a block at a time, so that X is not copied.
        self._rows: Array | None = None
        self._transform: Transform | None = None
        # Kept from pass to pass, with what the family has derived from them.
        self._responses: dict[tuple[int, int], Response] = {}

    def _send(self, values: Array) -> Array:
        return np.asarray(values, like=self.x.values)

    def _block(self, rows: slice) -> Block:
        chosen = rows if self._rows is None else self._rows[rows]
        if (rows.start, rows.stop) not in self._responses:
            self._responses[rows.start, rows.stop] = self._whole_response.take(chosen)
        x = self.x.take_rows(chosen).prepared()
        return Block(
            self._transform.apply(x) if self._transform else x, self._responses[rows.start, rows.stop]
        )

    def _block_rows(self, width: int) -> list[slice]:
        # A power of two, so that passes of nearly the same width share their blocks' responses.
        return _slices(self.n_rows, 2 ** round(np.log2(self._block_cells / (self.n_columns + 4 * width))))

    def reduce(self, task: Pass) -> Sums:
        with _on(self.card, "A pass over X"):
            return add_up(task(self._block(rows)) for rows in self._block_rows(task.width))

    def map_folds(
        self, function: Callable[[Item], Result], folds: Sequence[Item], threads: int
    ) -> list[Result]:
        return list(map(function, folds))  # one fold fills the card

    def head(self) -> Block:
        with _on(self.card, "A pass over X"):
            block = self._block(slice(0, None, max(1, self.n_rows // 16)))
            return Block(Dense(to_host(block.x.to_array())), block.response.mapped(to_host))

    def _view(self) -> "DeviceDesign":
        view = copy(self)
        view._responses = {}
        return view

    def training(self, rows: Array, threads: int) -> "DeviceDesign":
        view = self._view()
        with _on(self.card, "A fold"):
            view._whole_response = self._whole_response.reweighted(self._send(rows))
        view.response = self.response.reweighted(rows)
        return view

    def held_out(self, rows: Array) -> "DeviceDesign":
        view, index = self._view(), np.flatnonzero(rows)
        with _on(self.card, "A fold"):
            view._rows, view.n_rows, view.response = self._send(index), len(index), self.response.take(index)
        return view

    def transformed(self, transform: Transform) -> "DeviceDesign":
        view = copy(self)
        view._transform = transform
        return view

    def find_nonfinite(self) -> Cell | None:
        with _on(self.card, "A pass over X"):
            for rows in self._block_rows(1):
                if found := self._block(rows).x.first_nonfinite():
                    return rows.start + found[0], *found[1:]
        return None
