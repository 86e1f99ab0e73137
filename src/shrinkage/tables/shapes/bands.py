"""Bands of a number or of an ordered category."""

import itertools
import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage._support.distribution import Distribution
from shrinkage.errors import InputError
from shrinkage.matrices.computed import BAND
from shrinkage.tables.shapes.base import Recipe, Shape, one_each, spelled

# By default: the number of bands in a main effect, and in a product.
BANDS, PRODUCT_BANDS = 20, 5


@dataclass(frozen=True)
class Bands(Shape):
    """A column for each cut, which is 1 from there up: its coefficient is the step between two bands.

    The cuts of an ordered category, which has `levels`, are codes. `monotone` is the sign of all steps, or 0.
    Unless the cuts are given, it learns at `most` so many bands.
    """

    cuts: tuple[float, ...] = ()
    levels: tuple[str, ...] | None = None
    monotone: int = 0
    most: int | None = None
    ends: tuple[float, float] | None = None

    kind, title, is_basis = "bands", "bands whose neighbours the penalty fuses", True
    function, takes_levels = "steps", True

    @property
    def width(self) -> int:
        return len(self.cuts)

    @property
    def labels(self) -> tuple[str, ...] | None:
        return self.levels

    @cached_property
    def breaks(self) -> Array:
        return np.array([] if self.levels else [cut for cut in self.cuts if cut < np.inf])

    def polynomials(self, coefs: Array) -> Array:
        totals = np.concatenate([np.zeros((1, *coefs.shape[1:])), coefs.cumsum(axis=0)])
        return totals[: len(self.origins), None]

    def coefficients(self, effects: Array) -> tuple[Array, Array]:
        return np.diff(effects, axis=0), effects[0]

    def endings(self) -> list[str]:
        cuts = (
            [self.levels[min(int(cut), len(self.levels) - 1)] for cut in self.cuts] if self.levels else None
        )
        return [f">={cut}" for cut in cuts or spelled(self.cuts, 15)]

    def recipe(self) -> Recipe:
        return one_each(BAND, self.cuts, np.inf, 0.0)

    def in_product(self) -> Self:
        return self if self.cuts else replace(self, most=self.most or PRODUCT_BANDS)

    def of_levels(self, levels: tuple[str, ...]) -> Self:
        if self.cuts or self.most:
            raise InputError(
                "`steps` gives each level of a category a band, so it takes no `cuts` or `bands`."
            )
        return replace(self, cuts=tuple(map(float, range(1, max(2, len(levels))))), levels=levels)

    def learned(self, values: Distribution) -> Self:
        if self.cuts and self.most is None:
            return replace(self, ends=values.span())
        # Each cut is the roundest number between the middles of two groups.
        middles = values.medians(self.most or BANDS).tolist()
        cuts = list(itertools.starmap(_roundest, itertools.pairwise(middles))) or [values.high]
        cuts += [np.inf] * (self.width - len(cuts))
        return replace(self, cuts=tuple(cuts), most=len(cuts) + 1, ends=values.span())


def _roundest(low: float, high: float) -> float:
    """The number above `low` and up to `high` that has the fewest digits; of several, the nearest to the middle."""
    top = math.floor(math.log10(max(abs(low), abs(high)))) + 1
    for power, multiple in itertools.product(range(top, max(top - 16, -300), -1), (10, 5)):
        middle = (low + high) / 2 / (multiple * 10.0 ** (power - 1))
        for count in sorted({math.floor(middle), math.ceil(middle)}, key=lambda own: abs(own - middle)):
            if low < (cut := float(f"{count * multiple}e{power - 1}")) <= high:
                return cut
    return high
