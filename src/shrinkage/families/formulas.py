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

Formula = Callable[[Any, Any, Any], tuple[Any, Any]]
_NO_OFFSET = np.empty(0)


class RowFormula:
    """Decorates `rows(eta, y, setting)` of a family with one output; see `traced` for what it may use."""

    def __init__(self, formula: Formula) -> None:
        self.formula, compute = formula, traced(formula, results=2)

        def evaluate(
            panel: Array, sums: Array, y: Array, weights: Array, offset: Array, setting: float
        ) -> None:
            step = uint64(panel.shape[1] // LANES)
            for part in range(step):
                intercepts, losses = load(sums, part), load(sums, step + part)
                totals = losses
                for row in range(uint64(len(y))):
                    eta = load(panel, row * step + part) + intercepts
                    loss, slope = compute((eta + offset[row] if len(offset) else eta, y[row], setting))
                    slope = slope * weights[row]
                    store(panel, row * step + part, slope)
                    losses, totals = losses + loss * weights[row], totals + slope
                store(sums, part, totals)
                store(sums, step + part, losses)

        evaluate.__qualname__ = formula.__qualname__  # which names it in the cache
        self._kernel = kernel(evaluate)

    def __get__(self, family: Any, owner: Any = None) -> Any:
        return self if family is None else partial(self._on_arrays, family.setting)

    def _on_arrays(self, setting: float, eta: Array, y: Array) -> tuple[Array, Array]:
        loss, slope = self.formula(eta, y, setting)
        return loss[:, 0], slope

    def on_panel(self, panel: Array, intercepts: Array, response: Any, setting: float) -> tuple[Array, Array]:
        """See `Family.evaluate_panel`."""
        sums, count = np.zeros((2, panel.shape[1])), len(intercepts)
        sums[0, :count] = intercepts
        offset = _NO_OFFSET if response.offset is None else plain(response.offset[0])
        self._kernel(panel, sums, plain(response.y[0]), plain(response.weights), offset, float(setting))
        return sums[1, :count], sums[0, :count]
