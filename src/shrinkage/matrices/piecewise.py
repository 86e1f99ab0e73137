"""Computed columns that are each a piecewise linear function of one raw column, as in an additive model.

A row lies in one piece of each raw column, at some distance d from its origin, and there a column is `a + b d`.
So a product reads two numbers for each raw column, however many columns are made of it, and a Gram matrix follows
from two-way tables of the pieces.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy import uint64

from shrinkage._support.arrays import Array, plain
from shrinkage._support.compiled.decorators import allocating_kernel, kernel
from shrinkage._support.compiled.lanes import load, store
from shrinkage._support.compiled.panels import LANES, new_panel
from shrinkage._support.lazy import lazy
from shrinkage.matrices.base import Index, Matrix
from shrinkage.matrices.computed import BAND, HIGH, KIND, LOW, SCALE, SOURCE, ZERO, Computed

# From so many columns for each raw one, tables beat dense products; and Gram matrices from so many rows.
_LEAST_COLUMNS, _LEAST_GRAM_ROWS = 4, 1500
# So many raw cells are located at once, and kept if they are all.
_TILE_CELLS, _LEAST_TILE_ROWS = 1 << 19, 4000


class _Tables(NamedTuple):
    """For each raw column that is used: its `sources`, and its pieces, the last of which is for a missing cell.

    The columns that are made of the s-th are `order[starts[s] : starts[s + 1]]`. `values` holds each column's
    a and b in each piece.
    """

    sources: Array
    counts: Array
    origins: Array  # all but the first are the breaks, and the last is the distance of a missing cell
    order: Array
    starts: Array
    values: Array

    @property
    def columns(self) -> tuple[Array, Array, Array, Array]:
        """What a kernel needs to go from pieces to columns."""
        return self.order, self.starts, self.values, self.counts


@dataclass(eq=False)
class Piecewise(Computed):
    """Its recipes have one element each."""

    # Made at once unless given, as they are to a view of other rows.
    tables: _Tables = None  # type: ignore[assignment]

    sparse = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self.tables = self.tables or _tables(self)
        self.entries = 2 * len(self.raw) * len(self.tables.sources)

    @classmethod
    def instead_of(cls, x: Computed) -> Computed:
        """`x` in this form, if that can be and is faster."""
        raw = len(np.unique(x.elements[x.recipes[:, 0], SOURCE]))
        suits = (x.recipes[:, 1:] < 0).all() and 0 < _LEAST_COLUMNS * raw <= x.shape[1]
        return cls(x.raw, x.elements, x.recipes, x.fills, x.shift) if suits else x

    def _plain(self) -> Computed:
        return Computed(self.raw, self.elements, self.recipes, self.fills, self.shift)

    @property
    def _height(self) -> int:
        return max(_LEAST_TILE_ROWS, _TILE_CELLS // len(self.tables.sources) - 24)

    def _located(self) -> Iterator[tuple[slice, Array, Array]]:
        """Some rows, with their pieces and their distances as (raw columns, rows)."""
        if len(self.raw) <= (height := self._height):
            yield slice(None), *self._all_located
            return
        for top in range(0, len(self.raw), height):
            yield slice(top, top + height), *self._locate(self.raw[top : top + height])

    @lazy
    def _all_located(self) -> tuple[Array, Array]:
        return self._locate(self.raw)

    def _locate(self, raw: Array) -> tuple[Array, Array]:
        distances = plain(raw.T[self.tables.sources].astype(np.float64, copy=False))
        pieces = np.empty(distances.shape, np.uint16)
        _locate(self.tables.counts, self.tables.origins, distances, pieces)
        return pieces, distances

    def times(self, panel: Array, sums: Array | None = None) -> Array:
        sums = new_panel(self.shape[0], panel.shape[1]) if sums is None else sums
        table = new_panel(2 * self.tables.origins.size, panel.shape[1])
        _spread(*self.tables.columns, plain(panel), table, False)
        for rows, pieces, distances in self._located():
            _look_up(pieces, distances, table, sums[rows])
        return sums

    def transposed_times(self, panel: Array) -> Array:
        table = new_panel(2 * self.tables.origins.size, panel.shape[1])
        sums = new_panel(self.shape[1], panel.shape[1])
        for rows, pieces, distances in self._located():
            _tally(pieces, distances, plain(panel[rows]), table)
        _spread(*self.tables.columns, sums, table, True)
        return sums

    def gram(self, weights: Array | None, first: int = 0, dtype: Any = np.float64) -> Array:
        if self.shape[0] < _LEAST_GRAM_ROWS:
            return self._plain().gram(weights, first, dtype)
        weights = np.ones(self.shape[0]) if weights is None else plain(weights)
        height = self.tables.values.shape[1]
        gram, work = np.zeros((self.shape[1],) * 2), np.empty((height + 1, height))
        for rows, pieces, distances in self._located():
            for source in range(len(pieces)):
                _add_gram(source, pieces, distances, weights[rows], *self.tables.columns, work, gram)
        return gram[first:]

    def cross(self, other: Matrix, weights: Array | None) -> Array:
        table, sums = (
            new_panel(2 * self.tables.origins.size, other.shape[1]),
            new_panel(self.shape[1], other.shape[1]),
        )
        for rows, pieces, distances in self._located():
            cells = (other if rows == slice(None) else other.take_rows(rows)).to_sparse().tocoo()
            values = cells.data if weights is None else cells.data * weights[rows][cells.row]
            _tally_cells(pieces, distances, np.array(cells.coords, np.uint64), plain(values), table)
        _spread(*self.tables.columns, sums, table, True)
        return sums[:, : other.shape[1]]

    def take_columns(self, columns: Index) -> Computed:
        return self.instead_of(super().take_columns(columns))

    @property
    def nbytes(self) -> int:
        located = 5 * self.entries if len(self.raw) <= self._height else 0
        return super().nbytes + self.tables.values.nbytes + located

    def shifted(self, shift: Array | None) -> Matrix:
        if shift is None or not shift.any():
            return self
        return Piecewise(self.raw, self.elements, self.recipes, self.fills, self.shift + shift)

    def gaps(self) -> Computed:
        return self._plain().gaps()

    def filled(self, fills: Array) -> Computed:
        return Piecewise(self.raw, self.elements, self.recipes, plain(fills), self.shift)


def _tables(x: Computed) -> _Tables:
    elements = x.elements[x.recipes[:, 0]]
    order = elements[:, SOURCE].argsort(kind="stable")
    sources, starts = np.unique(elements[order, SOURCE].astype(np.intp), return_index=True)
    members = np.split(order, starts[1:])
    breaks = [
        np.unique(ends[np.isfinite(ends)]) for ends in (elements[own, LOW : HIGH + 1] for own in members)
    ]
    counts = np.array([len(own) + 2 for own in breaks])
    origins, places = np.full((len(sources), counts.max()), np.inf), np.empty(len(elements), np.intp)
    for source, (own, edges) in enumerate(zip(members, breaks, strict=True)):
        # The origin of a lone line is its shift, so that a large mean is taken off before anything is summed.
        first = edges[0] if len(edges) else x.shift[own[0]]
        origins[source, : len(edges) + 2] = first, *edges, np.nan if np.isnan(x.fills[own]).any() else 0
        places[own] = source
    low, high, zero, scale = (elements[:, [own]] for own in (LOW, HIGH, ZERO, SCALE))
    at, is_band = origins[places], elements[:, [KIND]] == BAND
    inside = (low <= at) & (at < high)
    inside[:, 0] = low[:, 0] == -np.inf
    values = np.empty((*at.shape, 2))
    with np.errstate(invalid="ignore"):  # in the padding
        values[..., 0] = np.where(is_band, inside, scale * (at.clip(low, high) - zero)) - x.shift[:, None]
    values[..., 1] = inside * scale * ~is_band
    # Without a fill, the distance of a missing cell is NaN, and spoils the sums as it would in a dense matrix.
    unfilled = np.isnan(x.fills)
    values[np.arange(len(at)), counts[places] - 1] = np.column_stack(
        [np.where(unfilled, 0, x.fills - x.shift), unfilled]
    )
    return _Tables(
        sources, counts, origins, order, np.append(starts, len(order)), values.reshape(len(at), -1)
    )


@allocating_kernel
def _locate(counts: Array, origins: Array, values: Array, pieces: Array) -> None:
    """Find the piece of each value, and replace the value by its distance from that piece's origin."""
    found = np.empty(512, np.uint64)
    for source in range(len(values)):
        last, edges = counts[source] - 1, origins[source]
        for start in range(0, values.shape[1], len(found)):
            own, places = (
                values[source, start : start + len(found)],
                pieces[source, start : start + len(found)],
            )
            found[:] = 0
            # Counting the breaks below, four at a time, is vectorised, which a binary search is not.
            for k in range(1, last, 4):
                a, b = edges[k], edges[k + 1] if k + 1 < last else np.nan
                c, d = edges[k + 2] if k + 2 < last else np.nan, edges[k + 3] if k + 3 < last else np.nan
                for i in range(uint64(len(own))):
                    x = own[i]
                    found[i] += uint64(x >= a) + uint64(x >= b) + uint64(x >= c) + uint64(x >= d)
            for i in range(uint64(len(own))):
                x = own[i]
                places[i] = found[i] if x == x else uint64(last)
                own[i] = x - edges[found[i]] if x == x else edges[last]


@kernel
def _spread(
    order: Array, starts: Array, values: Array, counts: Array, panel: Array, table: Array, backward: bool
) -> None:
    """Add each column's row of `panel`, times its values, to the pieces' rows of `table`; or the transpose."""
    step, height = panel.shape[1] // LANES, values.shape[1]
    for source in range(len(counts)):
        for column in order[starts[source] : starts[source + 1]]:
            for k in range(2 * counts[source]):
                value = values[column, k]
                for part in range(step if value != 0 else 0):
                    own, place = column * step + part, (source * height + k) * step + part
                    if backward:
                        store(panel, own, load(panel, own) + load(table, place) * value)
                    else:
                        store(table, place, load(table, place) + load(panel, own) * value)


@kernel
def _look_up(pieces: Array, distances: Array, table: Array, sums: Array) -> None:
    step, sources = uint64(table.shape[1] // LANES), uint64(len(pieces))
    height = uint64(len(table)) // sources
    for i in range(uint64(len(sums))):
        for part in range(step):
            levels = load(sums, i * step + part)
            slopes = levels * 0.0
            for source in range(sources):
                place = (source * height + uint64(2) * pieces[source, i]) * step + part
                levels = levels + load(table, place)
                slopes = slopes + load(table, place + step) * distances[source, i]
            store(sums, i * step + part, levels + slopes)


@kernel
def _tally(pieces: Array, distances: Array, panel: Array, table: Array) -> None:
    step, sources = uint64(table.shape[1] // LANES), uint64(len(pieces))
    height = uint64(len(table)) // sources
    for i in range(uint64(len(panel))):
        for part in range(step):
            own = load(panel, i * step + part)
            for source in range(sources):
                place = (source * height + uint64(2) * pieces[source, i]) * step + part
                store(table, place, load(table, place) + own)
                store(table, place + step, load(table, place + step) + own * distances[source, i])


@kernel
def _tally_cells(pieces: Array, distances: Array, places: Array, values: Array, table: Array) -> None:
    """As `_tally`, for the cells of a sparse matrix, whose `places` are their rows and their columns."""
    height = uint64(len(table) // len(pieces))
    for source in range(uint64(len(pieces))):
        for k in range(uint64(len(values))):
            i, column = places[0, k], places[1, k]
            place = source * height + uint64(2) * pieces[source, i]
            table[place, column] += values[k]
            table[place + uint64(1), column] += values[k] * distances[source, i]


@kernel
def _add_gram(
    left: int, pieces: Array, distances: Array, weights: Array, order: Array, starts: Array, values: Array,
    counts: Array, work: Array, gram: Array,
) -> None:  # fmt: skip
    """Add the products of the columns of one raw column with those of itself and of all before it."""
    one, two, spare = uint64(1), uint64(2), len(work) - 1
    for right in range(left + 1):
        height, width = 2 * counts[left], uint64(2 * counts[right])
        work[:height, :width] = 0
        # For each pair of pieces, the weighted sums of 1, of each distance, and of their product.
        for i in range(uint64(len(weights))):
            row, column = two * pieces[left, i], two * pieces[right, i]
            weight, scaled, distance = weights[i], weights[i] * distances[left, i], distances[right, i]
            work[row, column] += weight
            work[row, column + one] += weight * distance
            work[row + one, column] += scaled
            work[row + one, column + one] += scaled * distance
        for own in order[starts[left] : starts[left + 1]]:
            work[spare, :width] = 0
            for k in range(height):
                value = values[own, k]
                for m in range(width if value != 0 else uint64(0)):
                    work[spare, m] += value * work[k, m]
            for other in order[starts[right] : starts[right + 1]]:
                total = 0.0
                for m in range(width):
                    total += work[spare, m] * values[other, m]
                gram[own, other] += total
                if right < left:
                    gram[other, own] += total
