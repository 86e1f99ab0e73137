"""A row's loss and its derivative, written once for NumPy and compiled for panels from the same lines."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy import uint64

from shrinkage._support.arrays import Array, plain
from shrinkage._support.compiled.decorators import kernel
from shrinkage._support.compiled.lanes import load, store
from shrinkage._support.compiled.panels import LANES
from shrinkage._support.compiled.tracing import traced

Formula = Callable[..., tuple[Any, Any]]
_NO_OFFSET = np.empty(0)


class RowFormula:
    """Decorates `rows(eta, y, *settings)` of a family; see `traced` for what it may use."""

    def __init__(self, formula: Formula) -> None:
        self.formula, compute = formula, traced(formula, results=2)

        def evaluate(
            panel: Array, sums: Array, y: Array, weights: Array, offset: Array, settings: tuple
        ) -> None:
            step = uint64(panel.shape[1] // LANES)
            for part in range(step):
                intercepts, losses = load(sums, part), load(sums, step + part)
                totals = losses
                for row in range(uint64(len(y))):
                    eta = load(panel, row * step + part) + intercepts
                    eta = eta + offset[row] if len(offset) else eta
                    loss, slope = compute((eta, y[row]) + settings)  # noqa: RUF005  # Numba cannot unpack here
                    slope = slope * weights[row]
                    store(panel, row * step + part, slope)
                    losses, totals = losses + loss * weights[row], totals + slope
                store(sums, part, totals)
                store(sums, step + part, losses)

        evaluate.__qualname__ = formula.__qualname__  # which names it in the cache
        self._kernel = kernel(evaluate)

    def __get__(self, family: Any, owner: Any = None) -> Any:
        return self if family is None else partial(self.on_arrays, family.setting)

    def on_arrays(self, setting: Any, eta: Array, y: Array) -> tuple[Array, Array]:
        """See `Family.rows`. A setting may have a value for each output."""
        settings = (np.asarray(own, like=eta) if np.ndim(own) else own for own in _as_tuple(setting))
        loss, slope = self.formula(eta, y, *settings)
        return loss[:, 0] if loss.shape[1] == 1 else loss.sum(axis=1), slope

    def on_panel(self, panel: Array, intercepts: Array, response: Any, setting: Any) -> tuple[Array, Array]:
        """See `Family.evaluate_panel`."""
        sums, count = np.zeros((2, panel.shape[1])), len(intercepts)
        sums[0, :count] = intercepts
        offset = _NO_OFFSET if response.offset is None else plain(response.offset[0])
        settings = tuple(map(float, _as_tuple(setting)))
        self._kernel(panel, sums, plain(response.y[0]), plain(response.weights), offset, settings)
        return sums[1, :count], sums[0, :count]


def _as_tuple(setting: Any) -> tuple[Any, ...]:
    return setting if type(setting) is tuple else (setting,)
