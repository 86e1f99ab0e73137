"""Mean imputation, learned from the rows that have weight."""

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage.designs.matrices import is_sparse


def filled(x: Array, fills: Array) -> Array:
    """A copy of `x` with `fills[j]` in the missing cells of column j."""
    if is_sparse(x):
        x = x.copy()
        x.data = filled(x.data, np.repeat(fills, np.diff(x.indptr)))
        return x
    return np.where(np.isnan(x), fills, x)


def observed_means(x: Array, weights: Array) -> Array:
    """The weighted mean of each column's observed cells; 0 where there is none."""
    if is_sparse(x):
        gaps = x.copy()
        gaps.data = np.isnan(x.data).astype(np.float64)
        observed = weights.sum() - gaps.T @ weights
    else:
        observed = np.einsum("i,ij->j", weights, ~np.isnan(x))
    observed[observed < 1e-12 * weights.sum()] = np.inf
    with np.errstate(invalid="ignore"):  # an infinite cell is reported with its place later
        means = filled(x, np.zeros(x.shape[1])).T @ weights / observed
    if not is_sparse(x):
        # Rounding must not make a constant column vary.
        seen = x[weights > 0]
        means = np.fmin(np.fmax(means, np.fmin.reduce(seen)), np.fmax.reduce(seen))
    return np.nan_to_num(means, posinf=0, neginf=0)
