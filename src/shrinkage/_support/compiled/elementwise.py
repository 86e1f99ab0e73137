"""exp for whole arrays. Without AVX-512, NumPy's takes one number at a time, and five times as long as this."""

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage._support.compiled.decorators import kernel
from shrinkage._support.compiled.lanes import LANES, load, store
from shrinkage._support.compiled.tracing import traced

# Fewer numbers do not repay the call, and spare a small job the compilation.
_LEAST_NUMBERS = 3000
_exp = traced(lambda values: np.exp(values.clip(-700, 700)))


def exponentiate(values: Array) -> Array:
    """Overwrite `values`, which are at most 700, with their exponentials. Those under exp(-700) may be that."""
    if (
        type(values) is not np.ndarray
        or values.size < _LEAST_NUMBERS
        or not values.flags.carray
        or values.itemsize < 8
    ):
        return np.exp(values, out=values)
    flat, whole = values.reshape(-1), values.size // LANES * LANES
    _exponentiate(flat)
    np.exp(flat[whole:], out=flat[whole:])
    return values


@kernel
def _exponentiate(values: Array) -> None:
    for i in range(len(values) // LANES):
        store(values, i, _exp((load(values, i),)))
