"""What a model needs for prediction intervals."""

from dataclasses import dataclass
from numbers import Real

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage.errors import InputError


@dataclass(frozen=True, eq=False)
class Margins:
    """How far `below` and `above` the linear predictor an interval of each of `levels` reaches."""

    levels: Array
    below: Array
    above: Array

    def around(self, eta: Array, level: float) -> Array:
        """The ends (rows, 2) on the scale of `eta` (rows,), for the first known level of at least `level`."""
        if not (isinstance(level, Real) and 0.5 <= level < 1):
            raise InputError(f"`level` must be at least 0.5 and below 1, such as 0.9, not {level!r}.")
        place = int(np.searchsorted(self.levels, level - 1e-12))
        if place == len(self.levels):
            raise InputError(
                f"These rows support a `level` of at most {self.levels.max(initial=0):g}, not {level:g}."
            )
        return eta[:, None] + np.array([-self.below[place], self.above[place]])
