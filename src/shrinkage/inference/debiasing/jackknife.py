"""The residual that each row would have had if its cluster had been left out of the fit, without refitting.

With H the hat matrix, a cluster's residuals r become (I - H)^-1 r, in its own block of H. That block is P + BB',
where P belongs to the intercept or the fixed effects, and B to the columns. With T = (I - P)^(-1/2), which has a
closed form, the inverse is T (I - TB B'T)^-1 T, and the middle follows from the singular values of TB. Where
risk sets or thresholds tie the rows together, H is that of the information's diagonal, which is close.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from shrinkage._support.arrays import Array
from shrinkage.inference.debiasing.dependence import crossed
from shrinkage.inference.debiasing.linearization import Linearization


class Jackknife:
    """One grouping of the rows into `units`. With frequency weights, one of each row's `copies` is left out.

    Attributes
    ----------
    residuals : ndarray
        Those of the left-out clusters if they are to be `corrected`, and otherwise the fit's own.
    n_alone : int
        How many coefficients single clusters determine, as they do their own fixed effects.
    """

    def __init__(self, local: Linearization, units: Array, copies: Array | float, corrected: bool) -> None:
        squares = np.maximum(local.information, 1e-300)
        self.local, self.roots, self.n_alone = local, np.sqrt(squares), 0
        # Several fixed effects take their T in turn, which is exact only in a balanced panel.
        self.slack = 1e-8 if len(local.levels) < 2 else 0.05
        self.cells: list[tuple[Array, Array]] = []
        for codes in local.levels:
            cells = crossed(units, codes)
            totals = np.bincount(cells, squares)[cells]
            rest = 1 - totals / np.bincount(codes, squares)[codes] / copies
            alone = rest <= 1e-8
            self.n_alone += int(np.count_nonzero(np.bincount(cells[alone])))
            if not alone.all():
                self.cells.append((cells, (np.where(alone, 1.0, rest) ** -0.5 - 1) * self.roots / totals))
        basis = self._stretched(local.basis * self.roots) / np.sqrt(copies)
        residuals, unseen = (
            self._stretched(local.residuals[None] / self.roots)[0],
            [sparse.csr_array((0, len(units)))],
        )
        for rows, vectors, leverages in _spectra(basis, units, 0.0 if corrected else 1 - self.slack):
            alone = leverages >= 1 - self.slack
            growth = np.where(alone, 0.0, leverages / np.maximum(1 - leverages, self.slack))
            along = np.einsum("gi,gik->gk", residuals[rows], vectors)
            residuals[rows] += np.einsum("gik,gk->gi", vectors, growth * along)
            cluster, component = alone.nonzero()
            starts = np.arange(len(cluster) + 1) * rows.shape[1]
            entries = vectors[cluster, :, component].ravel(), rows[cluster].ravel(), starts
            unseen.append(sparse.csr_array(entries, (len(cluster), len(units))))
        self.unseen = sparse.vstack(unseen)
        self.n_alone += self.unseen.shape[0]
        self.residuals = self._stretched(residuals[None])[0] * self.roots if corrected else local.residuals

    def _stretched(self, vectors: Array) -> Array:
        """T times each of `vectors`, in place."""
        for cells, gains in self.cells:
            for vector in vectors:
                vector += gains * np.bincount(cells, self.roots * vector)[cells]
        return vectors

    def judges(self, directions: Array) -> Array:
        """Which estimates do not rest on one cluster. What that alone determines leaves no residual to judge by."""
        if not self.unseen.shape[0]:
            return np.ones(len(directions), dtype=bool)
        pulls = self._stretched(self.local.matrix.times(directions) / self.roots)
        unseen = ((self.unseen @ pulls.T) ** 2).sum(axis=0)
        return unseen <= max(self.slack, 1e-6) * np.einsum("ji,ji->j", pulls, pulls)


def _spectra(basis: Array, units: Array, least: float) -> Iterator[tuple[Array, Array, Array]]:
    """For all clusters of one size at a time: their rows, and the eigenvectors and eigenvalues of their BB'.

    Clusters whose eigenvalues sum to less than `least` are left out.
    """
    sizes, order = np.bincount(units), np.argsort(units, kind="stable")
    starts, diagonal = sizes.cumsum() - sizes, np.einsum("ki,ki->i", basis, basis)
    wanted = np.bincount(units, diagonal) >= least
    for size in np.unique(sizes[wanted]):
        rows = order[starts[wanted & (sizes == size), None] + np.arange(size)]
        if size == 1:
            yield rows, np.ones((len(rows), 1, 1)), diagonal[rows]
            continue
        blocks = basis.T[rows]
        if size > len(basis):
            leverages, vectors = np.linalg.eigh(blocks.mT @ blocks)
            yield rows, blocks @ vectors / np.sqrt(np.maximum(leverages, 1e-14))[:, None], leverages
        else:
            leverages, vectors = np.linalg.eigh(blocks @ blocks.mT)
            yield rows, vectors, leverages
