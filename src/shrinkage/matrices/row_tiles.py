"""A tall matrix as `tile_sweep` reads it: a view of dense columns and of sparse rows, in float64 or float32."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage._support.compiled.panels import LANES, new_panel
from shrinkage._support.compiled.row_loop import CONSTANTS, SUMS
from shrinkage.families.formulas import PanelLoss
from shrinkage.matrices.base import Index, Matrix
from shrinkage.matrices.sparse_kernels import Compressed
from shrinkage.matrices.tile_sweep import HEIGHT, sweep

# Float32 sums run over at least so many rows, and over enough that adding them up in float64 is a small share.
_LEAST_STRETCH, _WORK_PER_SUM = 512, 16
_NO_ROWS = np.empty((0, 1)), np.empty(0), np.empty((0, 1))


@dataclass(eq=False)
class RowTiles(Matrix):
    """Column j is column `places[j]` of `dense`, or if that is negative column `~places[j]` of the sparse `rows`.

    The sparse rows may have one value, which stands for all. It has only the two products with a panel.
    """

    dense: Array
    places: Array
    rows: Compressed | None = None
    sparse_width: int = 0

    is_swept = True

    def __post_init__(self) -> None:
        self.shape, self.sparse = (len(self.dense), len(self.places)), self.rows is not None
        stored = 0 if self.rows is None else int(self.rows.starts[-1] - self.rows.starts[0])
        self.entries = stored + len(self.dense) * int(np.count_nonzero(self.places >= 0))

    def tiles(self) -> "RowTiles":
        return self

    def beside(self, other: "RowTiles", is_dense: Array) -> "RowTiles":
        """These dense columns, at the places marked `is_dense`, among the sparse ones of `other`."""
        places = np.empty(len(is_dense), dtype=np.intp)
        places[is_dense], places[~is_dense] = self.places, other.places
        return replace(other, dense=self.dense, places=places)

    def take_rows(self, rows: Index) -> "RowTiles":
        assert isinstance(rows, slice)
        return replace(self, dense=self.dense[rows], rows=self.rows and self.rows.lines(rows))

    def take_columns(self, columns: Index) -> "RowTiles":
        return replace(self, places=self.places[columns])

    def times(self, panel: Array) -> Array:
        sums = new_panel(self.shape[0], panel.shape[1], zeroed=False)
        for first in range(0, panel.shape[1], LANES):
            self._sweep(_Side(self, 1), panel[:, first : first + LANES], _Side(self, 0), None, (sums, first))
        return sums

    def transposed_times(self, panel: Array) -> Array:
        sides = _Side(self, 0), None, _Side(self, 1), None
        return np.hstack(
            [self._sweep(*sides, (panel, first))[0] for first in range(0, panel.shape[1], LANES)]
        )

    def gradient(
        self, panel: Array, outputs: int, members: Array | None, loss: PanelLoss, read: "RowTiles | None"
    ) -> tuple[Array, Array]:
        """The products with the derivatives of `loss` at `self.times(panel)`, and the sums of the loss's kernel.

        `members` (outputs, columns) marks the cells of the panel that count, if not all. The products are with all
        columns of `read`, or without it with those members.
        """
        forward, width = _Side(self, outputs, members), outputs * LANES
        backward = forward if read is None else _Side(read, outputs)
        parts = [
            self._sweep(forward, panel[:, own], backward, loss._replace(constants=loss.constants[:, own]))
            for own in (slice(first, first + width) for first in range(0, panel.shape[1], width))
        ]
        return (
            parts[0]
            if len(parts) == 1
            else (np.hstack([own[0] for own in parts]), np.hstack([own[1] for own in parts]))
        )

    @np.errstate(over="ignore")  # a step beyond float32 has a non-finite loss, and is rejected
    def _sweep(
        self,
        forward: "_Side",
        panel: Any,
        backward: "_Side",
        loss: PanelLoss | None,
        between: tuple = (_NO_ROWS[0], 0),
    ) -> tuple[Array, Array]:
        dense, dtype, outputs = self.dense, self.dense.dtype, max(forward.outputs, backward.outputs)
        factors = forward.split(new_panel(forward.size, LANES, dtype))
        if panel is not None:
            forward.pack(panel, *factors)
        # The products and then the loss's sums, over a stretch of rows and over all.
        size = backward.size + SUMS * outputs
        partial, totals = new_panel(size, LANES, dtype), np.zeros((size, LANES))
        sums = partial[backward.size :].reshape(SUMS, -1)
        if loss is None:
            formula, constants, (y, weights, offset) = 0, np.empty((CONSTANTS, 0), dtype), _NO_ROWS
        else:
            formula, constants, (y, weights, offset) = loss.address(dtype), loss.constants, loss.rows
        tile, own = new_panel(HEIGHT, outputs * LANES, dtype), np.zeros((2 * len(y) + 1, HEIGHT))
        lists = np.empty(HEIGHT, np.uint64), np.empty(HEIGHT, np.int64)
        stretch = max(_LEAST_STRETCH, _WORK_PER_SUM * size * len(dense) // (self.entries + 1))
        sweep(
            (dense.__array_interface__["data"][0], len(dense), dense.strides[0], stretch),
            tuple(self.rows or (lists[0], np.empty(0, np.uint32), np.empty(0, dtype))),
            (forward.offsets, forward.edges, *factors),
            (backward.offsets, backward.edges, *backward.split(partial)),
            (formula, constants.astype(dtype, order="C"), sums, y, weights, offset),
            *between,
            (
                tile,
                tile.ravel(),
                *lists,
                own[: len(y)],
                own[-1],
                own[len(y) : -1],
                partial.ravel(),
                totals.ravel(),
            ),
        )
        return backward.unpack(*backward.split(totals)), totals[backward.size :].reshape(SUMS, -1)


class _Side:
    """The numbers of one product as the kernel keeps them: dense `members` by output, then all sparse columns."""

    def __init__(self, x: RowTiles, outputs: int, members: Array | None = None) -> None:
        is_dense = x.places >= 0
        self.outputs, self.count = outputs, len(is_dense)
        members = is_dense[None].repeat(outputs, axis=0) if members is None else members & is_dense
        self.output, self.column = members.nonzero()
        self.edges = self.output.searchsorted(np.arange(outputs + 1))
        self.offsets = x.places[self.column] * x.dense.strides[1]
        self.sparse_columns = (~is_dense).nonzero()[0] if x.sparse and outputs else self.column[:0]
        self.sparse_places = ~x.places[self.sparse_columns]
        self.sparse_width = x.sparse_width * (len(self.sparse_columns) > 0)
        self.size = len(self.column) + self.sparse_width * outputs

    def split(self, lanes: Array) -> tuple[Array, Array]:
        """The dense and the sparse part of `size` lanes."""
        dense = len(self.column)
        return lanes[:dense], lanes[dense : self.size].reshape(self.sparse_width, self.outputs * LANES)

    def pack(self, panel: Array, dense: Array, sparse: Array) -> None:
        """Fill the two parts from a panel over the columns."""
        dense[:] = panel.reshape(self.count, self.outputs, LANES)[self.column, self.output]
        if self.sparse_width:
            sparse[self.sparse_places] = panel[self.sparse_columns]

    def unpack(self, dense: Array, sparse: Array) -> Array:
        """The reverse of `pack`."""
        panel = np.zeros((self.count, self.outputs * LANES))
        panel.reshape(self.count, self.outputs, LANES)[self.column, self.output] = dense
        if self.sparse_width:
            panel[self.sparse_columns] = sparse[self.sparse_places]
        return panel
