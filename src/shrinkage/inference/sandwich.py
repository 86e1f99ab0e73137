"""Variances that do not trust the model's: for unequal variance, clusters and serial correlation."""

import numpy as np
import scipy.fft

from shrinkage._support.arrays import Array
from shrinkage.errors import InputError
from shrinkage.inference.linearization import Linearization
from shrinkage.models.leverage import inverse_root


class Sandwich:
    """The variance of `direction @ residuals`, from the spread of each row's or group's share of it.

    A fit pulls its residuals towards 0, so each is replaced by what it would be had its row, or its cluster,
    been left out (HC3 and CR3). For a time series the shares are projected on the slowest cosines, and their
    number is the degrees of freedom (Lazarus, Lewis, Stock and Watson 2018).

    Parameters
    ----------
    units : ndarray or None
        The cluster or time step of each row, numbered from 0.
    copies : ndarray or None
        With frequency weights, how many independent rows each row stands for.
    """

    def __init__(self, local: Linearization, errors: str, units: Array | None, copies: Array | None) -> None:
        self.local, self.serial = local, errors == "serial"
        self.copies = copies if errors == "robust" else None
        self.order = self.starts = None
        count = len(local.rows)
        if units is not None:
            self.order = np.argsort(units, kind="stable")
            self.starts = np.flatnonzero(np.diff(units[self.order], prepend=-1))
            count = len(self.starts)
        if errors != "robust" and count < 3:
            raise InputError(f"{errors.capitalize()} errors need at least 3 `groups`, not {count}.")
        self.freedom = {"robust": np.inf, "cluster": count - 1}.get(
            errors, max(1, int(0.4 * count ** (2 / 3)))
        )
        # What one row or cluster alone determines, such as its own level, leaves no residual to judge by.
        self.unseen: list[tuple[Array, Array]] = []
        self.residuals = self._left_out(errors == "cluster") if local.family.rowwise else local.residuals
        # Cox's rows share their risk sets, so its correction is the usual one for degrees of freedom.
        self.factor = 1.0 if local.family.rowwise else count / (count - 1)

    def _left_out(self, by_cluster: bool) -> Array:
        local = self.local
        roots, vectors = np.sqrt(np.maximum(local.information, 1e-300)), local.vectors[local.support]
        basis = inverse_root(vectors @ local.duals[local.support].T).T @ vectors * roots
        if local.intercept:
            basis = np.vstack([basis, roots / np.linalg.norm(roots)])
        if not by_cluster:
            rest = 1 - np.einsum("ki,ki->i", basis, basis) / (1 if self.copies is None else self.copies)
            if not self.serial:
                self.unseen = [(row, roots[row, None]) for row in np.flatnonzero(rest <= 1e-8)[:, None]]
            return local.residuals / np.where(rest > 1e-8, rest, 1.0)
        assert self.order is not None and self.starts is not None
        residuals = local.residuals / roots
        for rows in np.split(self.order, self.starts[1:]):
            vectors, values, _ = np.linalg.svd(basis[:, rows].T, full_matrices=False)
            alone = values**2 >= 1 - 1e-8
            if alone.any():
                self.unseen.append((rows, vectors[:, alone] * roots[rows, None]))
            growth = np.where(alone, 0.0, values**2 / np.maximum(1 - values**2, 1e-8))
            residuals[rows] += vectors @ (growth * (residuals[rows] @ vectors))
        return residuals * roots

    def variances(self, directions: Array) -> Array:
        """One variance for each of `directions`."""
        shares = self.local.matrix.scores(directions, self.residuals)
        if self.copies is not None:
            shares /= np.sqrt(self.copies)
        if self.starts is not None:
            shares = np.add.reduceat(shares[:, self.order], self.starts, axis=1)
        if self.serial:
            slow = scipy.fft.dct(shares, norm="ortho")[:, 1 : 1 + int(self.freedom)]
            return (slow**2).mean(axis=1) * shares.shape[1]
        unseen = sum(((directions[:, rows] @ own) ** 2).sum(axis=1) for rows, own in self.unseen)
        judged = unseen <= 1e-6 * (directions**2 @ self.local.information)
        return np.where(judged, np.einsum("ji,ji->j", shares, shares) * self.factor, np.inf)
