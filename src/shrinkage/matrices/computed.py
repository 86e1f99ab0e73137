"""Columns that are computed from a few raw ones, a tile at a time, so that a basis never exists whole."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy import uint64
from scipy.sparse import csc_array

from shrinkage._support.arrays import Array, plain
from shrinkage._support.compiled.decorators import allocating_kernel, kernel
from shrinkage._support.compiled.panels import new_panel
from shrinkage._support.memory import require_memory
from shrinkage.matrices.base import Cell, Index, Matrix
from shrinkage.matrices.dense import Dense

# The columns of `Computed.elements`, and the kinds of elements. With x the raw value:
# a ramp is `scale * (clip(x, low, high) - zero)`; a band is 1 if `low <= x < high`, else `zero` if x < 0, else 0.
SOURCE, KIND, LOW, HIGH, ZERO, SCALE, FILL = range(7)
RAMP, BAND = 0, 1

# Up to this many cells are built at once: a chunk of a pass, which then serves two products.
_BUILT_CELLS = 1 << 21
# Larger matrices are built in tiles that stay in cache: so many rows, and for a product so many columns.
_TILE_ROWS, _TILE_COLUMNS = 1024, 128


@dataclass(eq=False)
class Computed(Matrix):
    """Column j is the product of the `elements` listed in `recipes[j]`, which is padded with -1, less `shift[j]`.

    An element is a function of one column of `raw`, and its `FILL` where that is missing. A product that is still
    missing is `fills[j]`. With `marks`, a cell is instead 1 if it is missing, and otherwise 0.
    """

    raw: Array
    elements: Array
    recipes: Array
    fills: Array
    shift: Array
    marks: bool = False

    sparse = False

    def __post_init__(self) -> None:
        self.shape = len(self.raw), len(self.recipes)
        self.entries = self.shape[0] * self.shape[1]

    @classmethod
    def of(cls, raw: Array, elements: Array, recipes: Array) -> "Computed":
        """The products themselves, with their missing cells."""
        return cls(raw, elements, recipes, np.full(len(recipes), np.nan), np.zeros(len(recipes)))

    def _tiles(self, width: int = _TILE_COLUMNS) -> Iterator[tuple[slice, slice, Dense]]:
        """The rows and columns of each tile, and its cells, which the next tile overwrites."""
        height = max(_TILE_ROWS, _BUILT_CELLS // 16 // max(1, self.shape[1]))
        memory = np.empty(min(height, self.shape[0]) * min(width, self.shape[1]))
        for top in range(0, self.shape[0], height):
            values = self._values(rows := slice(top, top + height))
            for left in range(0, self.shape[1], width):
                columns = slice(left, left + width)
                yield rows, columns, Dense(self._built(values, columns, memory))

    def _values(self, rows: slice) -> Array:
        """The value of each element in some rows, as (elements, rows)."""
        raw = plain(np.ascontiguousarray(self.raw[rows].T, dtype=np.float64))
        values = np.empty((len(self.elements), raw.shape[1]))
        _evaluate(raw, self.elements, values)
        return values

    def _built(self, values: Array, columns: slice, memory: Array) -> Array:
        recipes = self.recipes[columns]
        cells = memory[: len(recipes) * values.shape[1]].reshape(len(recipes), values.shape[1])
        _multiply(values, recipes, self.fills[columns], self.shift[columns], cells)
        return np.isnan(cells.T) if self.marks else cells.T

    def times(self, panel: Array, sums: Array | None = None) -> Array:
        sums = new_panel(self.shape[0], panel.shape[1]) if sums is None else sums
        for rows, columns, tile in self._tiles():
            tile.times(panel[columns], sums[rows])
        return sums

    def transposed_times(self, panel: Array) -> Array:
        sums = new_panel(self.shape[1], panel.shape[1])
        for rows, columns, tile in self._tiles():
            sums[columns] += tile.transposed_times(panel[rows])
        return sums

    def gram(self, weights: Array | None, first: int = 0, dtype: Any = np.float64) -> Array:
        gram = np.zeros((self.shape[1] - first, self.shape[1]))
        for rows, _, tile in self._tiles(max(1, self.shape[1])):
            gram += tile.gram(None if weights is None else weights[rows], first, dtype)
        return gram

    def square_sums(self, weights: Array | None) -> Array:
        sums = np.zeros(self.shape[1])
        for rows, columns, tile in self._tiles():
            sums[columns] += tile.square_sums(None if weights is None else weights[rows])
        return sums

    def row_gram(self, scales: Array) -> Array:
        return Dense(self.to_array()).row_gram(scales)

    def take_rows(self, rows: Index) -> "Computed":
        return replace(self, raw=Dense(self.raw).take_rows(rows).values)

    def take_columns(self, columns: Index) -> "Computed":
        recipes = self.recipes[columns]
        used = np.unique(recipes[recipes >= 0])
        recipes = np.where(recipes < 0, -1, used.searchsorted(recipes))
        fills, shift = plain(self.fills[columns]), plain(self.shift[columns])
        return Computed(self.raw, self.elements[used], plain(recipes), fills, shift, self.marks)

    @property
    def nbytes(self) -> int:
        """What it takes beside the raw columns, which all folds share."""
        return self.elements.nbytes + self.recipes.nbytes

    def to_sparse(self) -> csc_array:
        return csc_array(self.to_array())

    def to_array(self) -> Array:
        cells = self.shape[0] * self.shape[1]
        require_memory(cells, "The basis of all rows", "Use fewer rows, knots or interactions.")
        if self.shape[0] * len(self.elements) <= _BUILT_CELLS:
            return self._built(self._values(slice(None)), slice(None), np.empty(cells)).astype(
                float, copy=False
            )
        array = np.empty(self.shape, order="F")
        for rows, columns, tile in self._tiles():
            array[rows, columns] = tile.values
        return array

    def shifted(self, shift: Array | None) -> Matrix:
        x = self if shift is None else replace(self, shift=self.shift + shift)
        return Dense(x.to_array()) if self.entries <= _BUILT_CELLS else x

    def gaps(self) -> "Computed":
        return replace(self, marks=True)

    def filled(self, fills: Array) -> "Computed":
        return replace(self, fills=plain(fills))

    def first_nonfinite(self) -> Cell | None:
        for rows, _, tile in self._tiles(max(1, self.shape[1])):
            if found := tile.first_nonfinite():
                return rows.start + found[0], *found[1:]
        return None

    def user_cells(self) -> Array:
        return self.raw[:: len(self.raw) // 101 + 1].ravel()


@kernel
def _evaluate(raw: Array, elements: Array, values: Array) -> None:
    for own in range(len(values)):
        line, source = values[own], raw[uint64(elements[own, SOURCE])]
        low, high, zero = elements[own, LOW], elements[own, HIGH], elements[own, ZERO]
        is_band, scale, missing = elements[own, KIND] == BAND, elements[own, SCALE], elements[own, FILL]
        # The choices are selections, not branches, so that the loop is vectorised.
        for i in range(uint64(len(line))):
            x = source[i]
            ramp = scale * (min(max(x, low), high) - zero)
            band = 1.0 if (low <= x) & (x < high) else (zero if x < 0 else 0.0)
            line[i] = (band if is_band else ramp) if x == x else missing


@allocating_kernel
def _multiply(values: Array, recipes: Array, fills: Array, shift: Array, cells: Array) -> None:
    rows, ones, others = uint64(cells.shape[1]), np.ones(cells.shape[1]), np.empty(cells.shape[1])
    for j in range(len(cells)):
        line, first, rest, fill, less = cells[j], values[recipes[j, 0]], ones, fills[j], shift[j]
        for place in range(1, recipes.shape[1]):
            if recipes[j, place] >= 0:
                own = values[recipes[j, place]]
                for i in range(rows if place > 1 else uint64(0)):
                    others[i] = rest[i] * own[i]
                rest = others if place > 1 else own
        for i in range(rows):
            value = first[i] * rest[i]
            line[i] = (value if value == value else fill) - less
