"""The square-root lasso on the columns of a `Linearization`, followed exactly along its piecewise linear path.

Its penalty is a correlation, so it is free of units and falls with the residual under collinearity.
"""

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage._support.compiled.decorators import kernel
from shrinkage.inference.debiasing.linearization import Linearization


class SquareRootLasso:
    """The work space of one thread, for fits of at `most` so many columns. An empty `gram` is computed as needed."""

    def __init__(self, local: Linearization, gram: Array, most: int) -> None:
        self.columns = local.vectors, local.duals, gram
        self.active, self.coefs = np.empty(most, np.int64), np.empty(most)
        self.wide, self.small = np.empty((most + 2, len(local.columns))), np.empty((most + 3, most))

    def fit(
        self, pulls: Array, without: Array | int, level: float, further: float = 1.0, few: float = 0.0
    ) -> tuple[Array, Array]:
        """The selected columns and their coefficients, for a vector of length 1 with these products with them.

        In the end no column, but those that it is fitted `without`, correlates with the residual by over `level`;
        or, if that takes under `few` columns, by over `further` times that.
        """
        self.wide[len(self.active)], barred = pulls, np.zeros(len(pulls), dtype=bool)
        barred[without] = True
        size = _regress(
            *self.columns, barred, level, further, few, self.active, self.coefs, self.wide, self.small
        )
        return self.active[:size].copy(), self.coefs[:size].copy()


@kernel
def _regress(
    vectors: Array, duals: Array, gram: Array, barred: Array, level: float, further: float, few: float,
    active: Array, coefs: Array, wide: Array, small: Array,
) -> int:  # fmt: skip
    """Lower the penalty until `SquareRootLasso.fit` is done. Fills `active` and `coefs`, and returns their number.

    The first rows of `wide` hold the active rows of the Gram matrix, and those of `small` their lower Cholesky
    factor. The next row of `wide` holds the pulls: each column's product with the residual.
    """
    count, most = len(vectors), len(active)
    pulls, rates = wide[most], wide[most + 1]
    signs, step, forward = small[most], small[most + 1], small[most + 2]
    size, factored, left, penalty, entering, dropped = 0, 0, 1.0, 1.0 + 1e-9, -1, -1
    for _ in range(8 * most + 8):
        if entering >= 0:
            row = wide[size]
            for k in range(count):
                if len(gram):
                    row[k] = gram[entering, k]
                else:
                    total = 0.0
                    for i in range(vectors.shape[1]):
                        total += vectors[k, i] * duals[entering, i]
                    row[k] = total
            active[size], coefs[size], signs[size] = entering, 0.0, np.sign(pulls[entering])
            barred[entering], size = True, size + 1
        while factored < size:
            for j in range(factored + 1):
                total = wide[factored, active[j]]
                for k in range(j):
                    total -= small[factored, k] * small[j, k]
                small[factored, j] = total / small[j, j] if j < factored else np.sqrt(max(total, 1e-14))
            if factored == size - 1 and coefs[factored] == 0 and small[factored, factored] < 1e-5:
                size -= 1  # the others span it already
            else:
                factored += 1

        # As the penalty falls by t, the coefficients move by t * step and the pulls by -t * rates.
        speed = 0.0
        for j in range(size):
            total = signs[j]
            for k in range(j):
                total -= small[j, k] * forward[k]
            forward[j] = total / small[j, j]
            speed += forward[j] ** 2
        for k in range(count):
            rates[k] = 0.0
        for j in range(size - 1, -1, -1):
            total = forward[j]
            for k in range(j + 1, size):
                total -= small[k, j] * step[k]
            step[j] = total = total / small[j, j]
            for k in range(count):
                rates[k] += total * wide[j, k]

        # The squared residual is `floor + speed * penalty^2` on this piece, which gives the stopping point.
        floor, goal = max(left - speed * penalty**2, 0.0), level * further if size < few else level
        length = max(penalty - goal * np.sqrt(floor / max(1 - goal**2 * speed, 1e-300)), 0.0)
        entering, leaving = -1, -1
        for k in range(count):
            reached = pulls[k] - length * rates[k]
            if abs(reached) > penalty - length + 1e-13 and not barred[k]:
                sign = 1.0 if reached > 0 else -1.0
                distance = max((penalty - sign * pulls[k]) / (1 - sign * rates[k]), 0.0)
                if k != dropped or distance > 1e-12:
                    length, entering = min(length, distance), k
        for j in range(size):
            if signs[j] * step[j] < 0 and -coefs[j] / step[j] < length:
                length, entering, leaving = max(-coefs[j] / step[j], 0.0), -1, j
        for j in range(size):
            coefs[j] += length * step[j]
        for k in range(count):
            pulls[k] -= length * rates[k]
        penalty -= length
        left, dropped = floor + speed * penalty**2, -1
        if leaving >= 0:
            dropped, size, factored = active[leaving], size - 1, leaving
            barred[dropped] = False
            active[leaving], coefs[leaving], signs[leaving] = active[size], coefs[size], signs[size]
            for k in range(count):
                wide[leaving, k] = wide[size, k]
        elif entering < 0 or size == most:
            break
    return size
