"""What every shape declares."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage._support.distribution import Distribution
from shrinkage.matrices.computed import FILL, HIGH, KIND, LOW, SCALE, ZERO

# Elements, of which the caller sets the source, and for each column those whose product it is.
Recipe = tuple[Array, Sequence[Sequence[int]]]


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
    # The function of a formula that asks for it, whether that takes a category, and whether it has `joined`.
    function: ClassVar[str] = ""
    takes_levels: ClassVar[bool] = False
    nests: ClassVar[bool] = False

    @property
    def width(self) -> int:
        """The number of columns."""
        raise NotImplementedError

    @property
    def labels(self) -> tuple[str, ...] | None:
        """The levels of a category; None for a number."""
        return None

    @property
    def sign(self) -> int:
        """The sign of all its coefficients, if it is monotone; otherwise 0."""
        return getattr(self, "monotone", 0)

    @property
    def skips(self) -> bool:
        """Whether it has an indicator for each level but the first."""
        return bool(getattr(self, "skipped", 0))

    @property
    def span(self) -> tuple[float, float] | None:
        """The range of the training values, rounded outward, if the shape has learned it."""
        return getattr(self, "ends", None)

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

    def coefficients(self, effects: Array) -> tuple[Array, Array]:
        """For a category: the coefficients that give its levels these effects, less a constant; and that constant."""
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

    def endings(self) -> list[str]:
        """What follows the factor's name in that of each column."""
        raise NotImplementedError

    def recipe(self) -> Recipe:
        """The columns for `Computed`."""
        raise NotImplementedError

    def in_product(self) -> Self:
        """The shape that is asked for in a product, where it has fewer columns by default."""
        return self

    def of_levels(self, levels: tuple[str, ...]) -> Self:
        """If it `takes_levels`, the shape of a category with these."""
        raise NotImplementedError

    def learned(self, values: Distribution) -> Self:
        """The shape for these training values. Once learned it keeps its width, with empty columns if need be."""
        return self

    def joined(self, coefs: Array, other: Self, others: Array) -> tuple[Self, Array]:
        """If it `nests`: one shape and its coefficients for the sum of this and another of its kind."""
        raise NotImplementedError

    def centered(self, coefs: Array, means: Array) -> tuple[Self, Array]:
        """If it `nests`: the shape and its coefficients for the sum of the columns less their `means`."""
        raise NotImplementedError


def one_each(kind: int, low: Sequence[float] | Array, high: Array | float, zero: Array | float) -> Recipe:
    """A recipe in which each column is one element."""
    elements = np.zeros((len(low), FILL + 1))
    elements[:, [KIND, SCALE, FILL]] = kind, 1, np.nan
    elements[:, LOW], elements[:, HIGH], elements[:, ZERO] = low, high, zero
    return elements, [[element] for element in range(len(low))]


def spelled(numbers: Sequence[float] | Array, least: int) -> list[str]:
    """The numbers with at `least` so many digits, and as many as tell them apart."""
    for digits in range(least, 18):
        if len(set(names := [f"{float(f'{number:.{digits}g}'):.15g}" for number in numbers])) == len(names):
            break
    return names
