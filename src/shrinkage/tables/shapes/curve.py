"""A piecewise linear curve."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage._support.distribution import Distribution
from shrinkage.matrices.computed import RAMP
from shrinkage.tables.shapes.base import Recipe, Shape, one_each, spelled

# By default: the knots of a main effect, and of a curve in a product.
KNOTS, PRODUCT_KNOTS = 10, 3


@dataclass(frozen=True)
class Curve(Shape):
    """A continuous curve that is straight between its breaks, and level beyond the outer ones.

    The column of the ramp `(low, high, zero)` is `clip(x, low, high) - zero`. `monotone` is the sign of all
    coefficients, or 0. It learns at `most` so many knots unless they are `given`; one in a product is `paired`.
    """

    ramps: tuple[tuple[float, float, float], ...] = ()
    monotone: int = 0
    most: int | None = None
    given: tuple[float, ...] = ()
    paired: bool = False

    kind, title, is_basis = "curve", "a penalised piecewise-linear curve", True
    function, nests = "s", True

    @property
    def span(self) -> tuple[float, float]:
        return float(self.breaks[0]), float(self.breaks[-1])

    @property
    def width(self) -> int:
        return len(self.ramps)

    @cached_property
    def breaks(self) -> Array:
        return np.unique(np.array(self.ramps)[:, :2])

    @cached_property
    def origins(self) -> Array:
        return np.append(self.breaks[0], self.breaks)

    def polynomials(self, coefs: Array) -> Array:
        (low, high, zero), origins = np.array(self.ramps).T, self.origins[:, None]
        slopes = (low <= origins) & (origins < high)
        slopes[0] = False
        return np.tensordot(np.stack([origins.clip(low, high) - zero, slopes], axis=1), coefs, 1)

    def endings(self) -> list[str]:
        names, endings = dict(zip(self.breaks.tolist(), spelled(self.breaks, 3), strict=True)), []
        for place, (low, high, zero) in enumerate(self.ramps):
            if not (place or self.paired):
                endings.append("")
            elif self.monotone:
                endings.append(f" from {names[low]} to {names[high]}")
            else:
                endings.append(f">{names[low]}" if zero == low else f"<{names[high]}")
        return endings

    def recipe(self) -> Recipe:
        return one_each(RAMP, *np.array(self.ramps).T)

    def in_product(self) -> Self:
        return replace(self, paired=True, most=PRODUCT_KNOTS if self.most is None else self.most)

    def learned(self, values: Distribution) -> Self:
        # Knots are means of groups, so they follow any change of units, and are no row's value.
        knots = self.given or values.means((KNOTS if self.most is None else self.most) + 2)[1:-1].tolist()
        low, high = values.span()
        ramps = self._ramps(min(low, *knots, np.inf), knots, max(high, *knots, -np.inf))
        ramps += [(ramps[0][0],) * 3] * (self.width - len(ramps))
        return replace(self, ramps=tuple(ramps), most=self.most if self.ramps else len(knots))

    def _ramps(self, low: float, knots: Sequence[float], high: float) -> list[tuple[float, float, float]]:
        """A main effect begins with the straight line, so that the penalty can leave just that."""
        line, half = (low, high, low), len(knots) // 2
        above, below = [(knot, high, knot) for knot in knots], [(low, knot, knot) for knot in knots]
        if self.paired:  # from the middle outward, so that a product covers a corner
            return below[: half + 1] + above[half:] or [line, (low, high, high)]
        if self.monotone:  # each coefficient adds to one slope, so bounding its sign bounds the curve's
            return [line, *((a, b, a) for a, b in itertools.pairwise([low, *knots, high]) if knots)]
        # Each bend slopes on the side with more rows. Per standard deviation, one near an end is then not cheap.
        return [line, *above[:half], *below[half:]]

    def joined(self, coefs: Array, other: Self, others: Array) -> tuple[Self, Array]:
        return replace(self, ramps=self.ramps + other.ramps), np.concatenate([coefs, others])

    def centered(self, coefs: Array, means: Array) -> tuple[Self, Array]:
        ramps = (
            (low, high, zero + mean)
            for (low, high, zero), mean in zip(self.ramps, means.tolist(), strict=True)
        )
        return replace(self, ramps=tuple(ramps)), coefs
