"""How one number or category becomes columns of the matrix. Every shape is a piecewise polynomial."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from shrinkage._support.arrays import Array


@dataclass(frozen=True)
class Shape:
    """The columns are functions of a number, or of the code of a category if the shape has `labels`.

    A category has one piece for each level. A number has one piece below its first break, and one from each
    break up to the next; the outer pieces run to infinity.
    """

    kind: ClassVar[str]
    # What it is in a sentence, and whether its coefficients mean something only together.
    title: ClassVar[str]
    is_basis: ClassVar[bool] = False

    @property
    def width(self) -> int:
        """The number of columns."""
        raise NotImplementedError

    @property
    def labels(self) -> tuple[str, ...] | None:
        """The levels of a category; None for a number."""
        return None

    @property
    def breaks(self) -> Array:
        """Where the pieces of a number meet, in increasing order."""
        return np.empty(0)

    @property
    def origins(self) -> Array:
        """Each piece is a polynomial in the value less its origin."""
        return np.zeros(len(self.labels) if self.labels else len(self.breaks) + 1)

    def polynomials(self, coefs: Array) -> Array:
        """The sum of the columns times `coefs` (width, ...), as (pieces, powers from 0 up, ...)."""
        raise NotImplementedError

    def locate(self, values: Array) -> Array:
        """The piece of each value. The codes of a category must be those of its levels."""
        return values if self.labels else np.searchsorted(self.breaks, values, side="right")

    def evaluate(self, values: Array, coefs: Array) -> Array:
        """The sum of the columns times `coefs` (width, ...), as (values, ...)."""
        table, pieces = self.polynomials(coefs), self.locate(values)
        distances = (values - self.origins[pieces]).reshape(-1, *[1] * (coefs.ndim - 1))
        total = table[pieces, -1]
        for power in reversed(range(table.shape[1] - 1)):
            total = total * distances + table[pieces, power]
        return total

    def basis(self, values: Array) -> Array:
        """The columns, as (values, width)."""
        return self.evaluate(values, np.eye(self.width))


@dataclass(frozen=True)
class Line(Shape):
    """The number itself."""

    kind, title = "line", "a straight line"

    @property
    def width(self) -> int:
        return 1

    def polynomials(self, coefs: Array) -> Array:
        return np.stack([np.zeros_like(coefs), coefs], axis=1)


@dataclass(frozen=True)
class Levels(Shape):
    """An indicator for each level, but for the first if it is `skipped`. `base` is one that the user named."""

    levels: tuple[str, ...] = ()
    skipped: int = 0
    base: str | None = None

    kind, title = "levels", "indicators of its levels"

    @property
    def width(self) -> int:
        return len(self.levels) - self.skipped

    @property
    def labels(self) -> tuple[str, ...]:
        return self.levels

    def polynomials(self, coefs: Array) -> Array:
        return np.concatenate([np.zeros((self.skipped, *coefs.shape[1:])), coefs])[:, None]


@dataclass(frozen=True)
class Bands(Shape):
    """A column for each cut, which is 1 from there up: its coefficient is the step between two bands.

    The cuts of an ordered category, which has `levels`, are codes. `monotone` is the sign of all steps, or 0.
    """

    cuts: tuple[float, ...] = ()
    levels: tuple[str, ...] | None = None
    monotone: int = 0

    kind, title, is_basis = "bands", "bands whose neighbours the penalty fuses", True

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


@dataclass(frozen=True)
class Curve(Shape):
    """A continuous curve that is straight between its breaks, and level beyond the outer ones.

    The column of the ramp `(low, high, zero)` is `clip(x, low, high) - zero`. `monotone` is the sign of all
    coefficients, or 0.
    """

    ramps: tuple[tuple[float, float, float], ...] = ()
    monotone: int = 0

    kind, title, is_basis = "curve", "a penalised piecewise-linear curve", True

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


@dataclass(frozen=True)
class Polynomial(Shape):
    """Orthogonal polynomials: a column is the product of `(x - root) / scale` over its `roots`."""

    roots: tuple[tuple[float, ...], ...] = ()
    scale: float = 1.0

    kind, title, is_basis = "polynomial", "orthogonal polynomials", True

    @property
    def width(self) -> int:
        return len(self.roots)

    @property
    def origins(self) -> Array:
        return np.array(self.roots[0])

    def polynomials(self, coefs: Array) -> Array:
        powers = np.zeros((self.width + 1, self.width))
        for column, roots in enumerate(self.roots):
            if roots:
                own = np.polynomial.polynomial.polyfromroots(np.array(roots) - self.origins[0])
                powers[: len(own), column] = own / self.scale ** len(roots)
        return np.tensordot(powers, coefs, 1)[None]
