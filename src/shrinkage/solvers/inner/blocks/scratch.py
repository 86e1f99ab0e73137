"""What one thread's kernels write to, and remember between calls."""

from typing import NamedTuple

import numpy as np

from shrinkage._support.arrays import Array

# The sweeps that Anderson extrapolation remembers.
DEPTH = 8
# In `memory`: the size of the factor and whether that still serves, the length of the history, the iterations at
# an unfinished lambda, and whether sweeps have lately proved too slow.
FACTORED, TRUSTED, STORED, ITERATIONS, EAGER = range(5)
# In `measures`: a sweep's largest change over the violation that it leaves; the coefficient at which the present
# lambda is given up; and the work of its sweeps since the last Newton step.
RATIO, RADIUS, SPENT = range(3)


class Scratch(NamedTuple):
    """The arrays that the kernels write to, since they allocate nothing."""

    memory: Array
    measures: Array
    history: Array  # of the sweeps, for Anderson extrapolation
    products: Array  # of its entries
    system: Array  # its normal equations
    trial: Array  # a point
    spare: Array  # as long as a point
    free: Array  # the coordinates at no kink or bound
    owners: Array  # their groups
    slopes: Array  # the objective's, in them
    factored: Array  # the coordinates of the factor
    factor: Array
    sizes: Array  # the length of each group, or -1 if a sweep may pass over it
    arguments: Array  # for LAPACK

    @classmethod
    def of(cls, count: int, size: int, groups: int, largest: int) -> "Scratch":
        """Room for `count` coordinates, points of `size` numbers, and a factor of order `largest`."""
        return cls(
            memory=np.zeros(EAGER + 1, dtype=np.int64),
            measures=np.ones(SPENT + 1),
            history=np.empty((DEPTH + 1) * (size + count)),
            products=np.empty(DEPTH**2),
            system=np.empty(DEPTH * (DEPTH + 1)),
            trial=np.empty(size),
            spare=np.empty(size),
            free=np.empty(count, dtype=np.int64),
            owners=np.empty(count, dtype=np.int64),
            slopes=np.empty(count),
            factored=np.empty(count, dtype=np.int64),
            factor=np.empty(largest**2),
            sizes=np.empty(groups),
            arguments=np.empty(3, dtype=np.int32),
        )
