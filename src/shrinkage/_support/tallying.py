"""The weights and means of many numbers in bins, by hashing, which is several times faster than sorting them."""

import numpy as np
from numpy import uint64

from shrinkage._support.arrays import Array, plain
from shrinkage._support.compiled.decorators import kernel


def tally(values: Array, weights: Array, bits: int, most: int) -> tuple[Array, Array, Array] | None:
    """Merge the values that differ only in their last `bits`; None if that leaves more than `most`, a power of 2.

    Returns the mean and the weight of each bin, in no order; and the count, the least and the greatest of the values.
    Those that are NaN or have no weight are left out.
    """
    bins, totals = np.zeros((4 * most, 4)), np.empty(3)
    if not _tally(
        plain(values), plain(values).view(np.uint64), plain(weights), bits, bins, bins.view(np.uint64), totals
    ):
        return None
    _, firsts, sizes, excesses = bins[bins[:, 2] > 0].T
    return firsts + excesses / sizes, sizes, totals


@kernel
def _tally(
    values: Array, patterns: Array, weights: Array, bits: int, bins: Array, keys: Array, totals: Array
) -> bool:
    """A bin holds its key, its first value, its weight, and the weighted sum of its values' excess over the first."""
    mask, room, count, low, high = uint64(len(bins) - 1), len(bins) // 4, 0, np.inf, -np.inf
    for i in range(len(values)):
        value, weight = values[i], weights[i]
        if weight > 0 and value == value:
            key = (patterns[i] if value != 0 else uint64(0)) >> uint64(bits)
            place = (key * uint64(0x9E3779B97F4A7C15) >> uint64(40)) & mask
            while keys[place, 0] != key and bins[place, 2] > 0:
                place = (place + uint64(1)) & mask
            if bins[place, 2] == 0:
                keys[place, 0], bins[place, 1], room = key, value, room - 1
                if room < 0:
                    return False
            bins[place, 2] += weight
            bins[place, 3] += weight * (value - bins[place, 1])
            count, low, high = count + 1, min(low, value), max(high, value)
    totals[0], totals[1], totals[2] = count, low, high
    return True
