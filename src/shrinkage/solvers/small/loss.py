"""A family's loss for one lambda, with the rows side by side in the lanes."""

from functools import cache
from typing import Any

from numba.core import types

from shrinkage._support.arrays import Array
from shrinkage._support.compiled.by_address import address
from shrinkage._support.compiled.decorators import kernel
from shrinkage._support.compiled.lanes import LANES, load, store
from shrinkage._support.compiled.tracing import traced
from shrinkage.families.base import Family

# What is kept for each row of X. The weights sum to 1, and `LOSS` and `SLOPE` are multiplied by them.
Y, WEIGHT, OFFSET, ETA, LOSS, SLOPE, SPARE, PER_ROW = range(8)

_SIGNATURE = types.int64(types.float64[:, ::1], types.float64, types.float64)


def _squares(eta: Array, y: Array, setting: float) -> tuple[Array, Array]:
    return 0.5 * (eta - y) * (eta - y), eta - y


def loss_address(family: Family) -> int:
    """`call(address, (rows, setting, shift))` fills `LOSS` and `SLOPE` at `ETA + shift`."""
    return _compiled(_squares if family.quadratic else family.formula)[1]


@cache
def _compiled(formula: Any) -> tuple[Any, int]:
    """The kernel, whose machine code lives only as long as it does, and its address."""
    compute = traced(formula, results=2)

    def evaluate(rows: Array, setting: float, shift: float) -> int:
        step = rows.shape[1] // LANES
        for i in range(step):
            loss, slope = compute((load(rows, ETA * step + i) + shift, load(rows, Y * step + i), setting))
            weights = load(rows, WEIGHT * step + i)
            store(rows, LOSS * step + i, loss * weights)
            store(rows, SLOPE * step + i, slope * weights)
        return 0

    evaluate.__qualname__ = f"over_rows.{formula.__qualname__}"  # which names it in the cache
    compiled = kernel(evaluate)
    return compiled, address(compiled, _SIGNATURE)
