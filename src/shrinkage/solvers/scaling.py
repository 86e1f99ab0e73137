"""Standardising as algebra on coefficients, gradients and Hessians. X itself is never rescaled.

In the kernels, coordinate i is the column at `places[i]` in output `outputs[i]`; the place after the last
column is the intercept's.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
from numpy import uint64

from shrinkage._support.arrays import Array
from shrinkage._support.compiled.decorators import kernel
from shrinkage._support.lazy import lazy
from shrinkage.designs.moments import Moments


@dataclass(frozen=True, eq=False)
class Scaling:
    """The solver's column j is `(x_j - centers[j]) * inverse[j]`; `inverse` is 0 for a column left out."""

    centers: Array
    deviations: Array
    inverse: Array
    farthest: float  # the largest |centre| / deviation
    _shifts: dict[float, Array] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of(
        cls, moments: Moments, columns: int, centered: bool, categories: Iterable[list[int]] = ()
    ) -> "Scaling":
        """Unit variance. A constant column is left out if `centered`, and otherwise kept as it is.

        `categories` lists each categorical's indicators. If these rows have just two of its levels, the first is
        left out, as it is from a table that has no others.
        """
        means, deviations = moments.means[:columns], moments.deviations[:columns]
        constant = deviations == 0
        deviations = deviations + constant
        inverse = 1 / deviations
        inverse[constant if centered else constant & (means == 0)] = 0
        for indicators in categories if centered else ():
            present = np.compress(inverse[indicators] > 0, indicators)
            if len(present) == 2 and means[present].sum() > 1 - 1e-12:
                inverse[present[0]] = 0
        centers = means if centered else np.zeros(columns)
        return cls(centers, deviations, inverse, float(np.abs(centers * inverse).max(initial=0)))

    @lazy
    def fits_single(self) -> bool:
        """Whether products of the columns are far from the ends of float32's range."""
        return bool(self.deviations.min() > 1e-8 and self.deviations.max() < 1e8 and self.farthest < 1e8)

    def shift(self, limit: float) -> Array | None:
        """What to subtract from X before a product: the centres more than `limit` deviations from 0."""
        if self.farthest <= limit:
            return None
        if limit not in self._shifts:
            self._shifts[limit] = np.where(np.abs(self.centers * self.inverse) > limit, self.centers, 0.0)
        return self._shifts[limit]


@kernel
def raw_coefficients(
    coefs: Array,
    places: Array,
    outputs: Array,
    centers: Array,
    inverse: Array,
    slopes: Array,
    intercepts: Array,
) -> None:
    """Fill the zeroed `slopes` (lambdas, outputs, columns) and `intercepts` (lambdas, outputs)."""
    for row in range(len(coefs)):
        level, present = 0.0, uint64(0)  # a sum in memory would wait for each store
        for i in range(uint64(len(places))):
            coef, place, output = coefs[row, i], uint64(places[i]), uint64(outputs[i])
            if output != present:
                intercepts[row, present] += level
                level, present = 0.0, output
            if place == len(inverse):
                level += coef
            else:
                slopes[row, output, place] = coef * inverse[place]
                level -= coef * inverse[place] * centers[place]
        intercepts[row, present] += level


@kernel
def standard_gradients(
    products: Array, totals: Array, places: Array, outputs: Array, centers: Array, inverse: Array,
    weight: float, intercept: bool, gradients: Array,
) -> None:  # fmt: skip
    """Fill `gradients` from X'r and the sum of r, a row per lambda and output; with no `places`, all of them."""
    count, scale = len(totals) // len(gradients), 1 / weight
    for row in range(len(gradients)):
        if len(places) == 0 and gradients.shape[1] > 0:
            for output in range(count):
                source = row * count + output
                total = totals[source]
                if count == 1:  # the same loop, but contiguous, so that it is vectorised
                    for j in range(uint64(len(inverse))):
                        gradients[row, j] = (products[source, j] - total * centers[j]) * (inverse[j] * scale)
                else:
                    for j in range(len(inverse)):
                        gradients[row, j * count + output] = (products[source, j] - total * centers[j]) * (
                            inverse[j] * scale
                        )
                gradients[row, len(inverse) * count + output] = total * scale * intercept
        for i in range(len(places)):
            source, place = row * count + outputs[i], uint64(places[i])
            if place == len(inverse):
                gradients[row, i] = totals[source] * scale * intercept
            else:
                gradients[row, i] = (products[source, place] - totals[source] * centers[place]) * (
                    inverse[place] * scale
                )


def standard_hessian(
    gram: Array, along: Array, total: float, places: Array, centers: Array, inverse: Array, weight: float, rows: Array
) -> None:  # fmt: skip
    """Fill the last `rows` of the Hessian, from the last rows of X'WX, from X'w and from the sum of w."""
    _fill_hessian(
        gram, along, total, places, np.empty(len(places) + 1, np.int64), centers, inverse, weight, rows
    )


@kernel
def _fill_hessian(
    gram: Array, along: Array, total: float, places: Array, edges: Array, centers: Array, inverse: Array,
    weight: float, rows: Array,
) -> None:  # fmt: skip
    # Between two `edges` the places are consecutive, so that the loop over them is vectorised.
    runs = 0
    for i in range(len(places)):
        if i == 0 or places[i] != places[i - 1] + 1:
            edges[runs], runs = i, runs + 1
    edges[runs] = len(places)
    count, scale = len(inverse), 1 / weight
    first = count - len(gram)
    for i in range(len(rows)):
        a = uint64(places[len(places) - len(rows) + i])
        # Z'WZ = X'WX - c (X'w - c sum w)' - X'w c', for centres c.
        center, mass, factor = (
            (-1.0, 0.0, scale) if a == count else (centers[a], along[a], inverse[a] * scale)
        )
        for run in range(runs):
            start, origin = uint64(edges[run]), uint64(places[edges[run]])
            slopes = min(uint64(edges[run + 1]) - start, uint64(count) - origin)
            for j in range(slopes):
                b = origin + j
                product = 0.0 if a == count else gram[a - uint64(first), b]
                centered = product - center * (along[b] - total * centers[b]) - mass * centers[b]
                rows[i, start + j] = centered * (factor * inverse[b])
            if start + slopes < uint64(edges[run + 1]):
                rows[i, start + slopes] = (mass - center * total) * factor
