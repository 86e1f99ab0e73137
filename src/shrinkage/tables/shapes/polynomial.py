"""Polynomials that are orthogonal over the training rows."""

import itertools
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage._support.distribution import Distribution
from shrinkage.matrices.computed import RAMP, SCALE
from shrinkage.tables.shapes.base import Recipe, Shape, one_each


@dataclass(frozen=True)
class Polynomial(Shape):
    """Orthogonal polynomials: a column is the product of `(x - root) / scale` over its `roots`."""

    roots: tuple[tuple[float, ...], ...] = ()
    scale: float = 1.0
    most: int = 1
    ends: tuple[float, float] | None = None

    kind, title, is_basis = "polynomial", "orthogonal polynomials", True
    function = "poly"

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

    def endings(self) -> list[str]:
        return [f"[{degree}]" for degree in range(1, self.width + 1)]

    def recipe(self) -> Recipe:
        roots = sum(self.roots, ())
        elements, _ = one_each(RAMP, [-np.inf] * (len(roots) + 1), np.inf, np.append(roots, 0))
        elements[:, SCALE] = [1 / self.scale] * len(roots) + [0]  # the last is for an empty column
        starts = itertools.accumulate(map(len, self.roots), initial=0)
        return elements, [range(*ends) or [len(roots)] for ends in itertools.pairwise(starts)]

    def learned(self, values: Distribution) -> Self:
        shares = values.weights / values.weights.sum()
        mean = shares @ values.values
        scale = float(np.sqrt(shares @ (values.values - mean) ** 2)) or 1.0
        x, degree = (values.values - mean) / scale, max(1, min(self.most, len(shares) - 1))
        # The roots of the k-th orthogonal polynomial are the eigenvalues of multiplying by x among the first k.
        basis = np.linalg.qr(np.sqrt(shares)[:, None] * np.vander(x, degree, increasing=True))[0]
        product = (basis.T * x) @ basis
        roots = [
            tuple((mean + scale * np.linalg.eigvalsh(product[:k, :k])).tolist()) for k in range(1, degree + 1)
        ]
        roots += [()] * (self.width - degree)
        return replace(self, roots=tuple(roots), scale=scale, most=len(roots), ends=values.span())
