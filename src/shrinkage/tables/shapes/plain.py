"""The shapes that learn nothing: a number as it is, and the indicators of a category."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage.matrices.computed import BAND, RAMP
from shrinkage.tables.shapes.base import Recipe, Shape, one_each


@dataclass(frozen=True)
class Line(Shape):
    """The number itself."""

    kind, title = "line", "a straight line"
    takes_levels = True  # a bare name in a formula may turn out to be a category

    @property
    def width(self) -> int:
        return 1

    def polynomials(self, coefs: Array) -> Array:
        return np.stack([np.zeros_like(coefs), coefs], axis=1)

    def endings(self) -> list[str]:
        return [""]

    def recipe(self) -> Recipe:
        return one_each(RAMP, [-np.inf], np.inf, 0.0)


@dataclass(frozen=True)
class Levels(Shape):
    """An indicator for each level, but for the first if it is `skipped`. `base` is one that the user named."""

    levels: tuple[str, ...] = ()
    skipped: int = 0
    base: str | None = None

    kind, title = "levels", "indicators of its levels"
    nests = True

    @property
    def width(self) -> int:
        return len(self.levels) - self.skipped

    @property
    def labels(self) -> tuple[str, ...]:
        return self.levels

    def polynomials(self, coefs: Array) -> Array:
        return np.concatenate([np.zeros((self.skipped, *coefs.shape[1:])), coefs])[:, None]

    def coefficients(self, effects: Array) -> tuple[Array, Array]:
        first = effects[0] * self.skipped
        return effects[self.skipped :] - first, first

    def endings(self) -> list[str]:
        if self.skipped and self.levels == ("false", "true"):
            return [""]
        return [f"={level}" for level in self.levels[self.skipped :]]

    def recipe(self) -> Recipe:
        codes = np.arange(self.skipped, len(self.levels))
        return one_each(BAND, codes, codes + 1, 0.0)

    def joined(self, coefs: Array, other: Self, others: Array) -> tuple[Self, Array]:
        return replace(self, skipped=0), (self.polynomials(coefs) + other.polynomials(others))[:, 0]

    def centered(self, coefs: Array, means: Array) -> tuple[Self, Array]:
        return replace(self, skipped=0), self.polynomials(coefs)[:, 0] - np.tensordot(means, coefs, 1)
