"""What a quadratic loses or gains when a block of coordinates is added, dropped or swapped, with a refit.

It is the sweep operator. With A the chosen coordinates and O the others, the table holds -H_AA^-1,
H_AA^-1 H_AO and the Schur complement of H_AA; the side holds the coefficients in A and minus the gradient
in O. Sweeping block j in or out changes the quadratic by `-side_j' table_jj^-1 side_j / 2`.
"""

import numpy as np

from shrinkage._support.arrays import Array

_SWAP_CELLS = 1e6


def _inverse(blocks: Array) -> Array:
    return 1 / blocks if blocks.shape[-1] == 1 else np.linalg.inv(blocks)


def _product(left: Array, right: Array) -> Array:
    return left * right if left.shape[-1] == 1 else left @ right


class Exchanges:
    """The table about one fit. `coefs`, `gradient` and `bounds` are (blocks, block size, responses)."""

    def __init__(
        self, hessian: Array, coefs: Array, gradient: Array, chosen: Array,
        bounds: tuple[Array, Array] | None, floor: float,
    ) -> None:  # fmt: skip
        self.chosen, self.bounds, self.width = chosen.copy(), bounds, coefs.shape[1]
        # The floor keeps the table finite where columns are collinear; they then promise no gain.
        diagonal = np.abs(hessian.diagonal())
        hessian = hessian + np.diag(floor * (diagonal + 1e-3 * diagonal.mean()) + 1e-100)
        inside = np.flatnonzero(np.repeat(chosen, self.width))
        inverse = np.linalg.inv(hessian[np.ix_(inside, inside)])
        regression = np.linalg.solve(hessian[np.ix_(inside, inside)], hessian[inside])
        self.table = hessian - hessian[inside].T @ regression
        self.table[inside], self.table[:, inside] = regression, regression.T
        self.table[np.ix_(inside, inside)] = -inverse
        slope = gradient.reshape(len(hessian), -1)
        side = regression.T @ slope[inside] - slope
        side[inside] = coefs.reshape(slope.shape)[inside] - inverse @ slope[inside]
        self.side = side.reshape(coefs.shape)

    @property
    def _blocks(self) -> Array:
        count = len(self.chosen)
        return self.table.reshape(count, self.width, count, self.width).transpose(0, 2, 1, 3)

    def _changes(self, pivots: Array, sides: Array, blocks: Array) -> Array:
        steps = _product(_inverse(pivots), sides)
        if self.bounds is None:
            return -0.5 * (sides * steps).sum(axis=(-2, -1))
        clipped = np.clip(steps, self.bounds[0][blocks], self.bounds[1][blocks])
        steps = np.where(self.chosen[blocks, None, None], steps, clipped)
        return ((0.5 * _product(pivots, steps) - sides) * steps).sum(axis=(-2, -1))

    def singles(self) -> Array:
        """The change from adding each block, or from dropping it if it is chosen."""
        each = np.arange(len(self.chosen))
        return self._changes(self._blocks[each, each], self.side, each)

    def swaps(self, drops: Array) -> tuple[Array, Array, Array]:
        """The `drops` that are affordable, the blocks not chosen, and each one's change after each drop."""
        adds, blocks = np.flatnonzero(~self.chosen), self._blocks
        drops = drops[: 8 + int(_SWAP_CELLS / (1 + len(adds) * self.width**2 * self.side[0].size))]
        across = blocks[drops[:, None], adds]
        ratios = _product(across.swapaxes(-1, -2), _inverse(blocks[drops, drops])[:, None])
        pivots = blocks[adds, adds] - _product(ratios, across)
        sides = self.side[adds] - _product(ratios, self.side[drops, None])
        return drops, adds, self._changes(pivots, sides, adds)

    def toggle(self, block: int) -> None:
        """Add the block, or drop it if it is chosen."""
        own, sign = slice(block * self.width, (block + 1) * self.width), -1 if self.chosen[block] else 1
        inverse, rows, side = _inverse(self.table[own, own]), self.table[own].copy(), self.side[block].copy()
        ratios = rows.T @ inverse
        self.table -= _product(ratios, rows)
        self.side -= (ratios @ side).reshape(self.side.shape)
        self.table[:, own], self.table[own] = sign * ratios, sign * ratios.T
        self.table[own, own], self.side[block] = -inverse, sign * inverse @ side
        self.chosen[block] = sign > 0
