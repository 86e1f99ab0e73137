"""Random folds that each block of rows can work out alone, so that they do not depend on the storage."""

import numpy as np

from shrinkage._support.arrays import Array


def deal(strata: Array, seen: Array, sizes: Array, folds: int, seed: int) -> Array:
    """Fold labels for consecutive rows, as if each stratum were shuffled and dealt out in turn.

    `sizes` counts the rows of each stratum in all, and `seen` those that come before these rows.
    """
    labels = np.empty(len(strata), dtype=np.intp)
    dealt = np.cumsum(sizes) - sizes
    for stratum in np.flatnonzero(np.bincount(strata)):
        rows = np.flatnonzero(strata == stratum)
        keys = np.random.SeedSequence([seed, int(stratum)]).generate_state(6, np.uint64)
        places = _permute(np.arange(len(rows)) + seen[stratum], int(sizes[stratum]), keys)
        labels[rows] = (places + dealt[stratum]) % folds
    return labels


def _permute(ranks: Array, size: int, keys: Array) -> Array:
    """A random permutation of range(size) at `ranks`: a Feistel network, repeated while it lands outside."""
    side = np.uint64(np.ceil(np.sqrt(size)) + 1)
    places, outside = ranks.astype(np.uint64), np.arange(len(ranks))
    while len(outside):
        left, right = np.divmod(places[outside], side)
        for key in keys:
            mixed = (right + key) * np.uint64(0x9E3779B97F4A7C15)
            mixed = (mixed ^ (mixed >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9)
            left, right = right, (left + (mixed >> np.uint64(32))) % side
        places[outside] = left * side + right
        outside = outside[places[outside] >= size]
    return places.astype(np.intp)
