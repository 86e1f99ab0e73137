"""A row's loss and its derivative, written once for NumPy and compiled for panels from the same lines."""

from collections.abc import Callable
from functools import partial
from inspect import signature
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
# The rows of the array that holds a number for each vector of a panel. The first begins as the intercepts.
_TOTAL, _LOSS, _SETTINGS, _PER_VECTOR = 0, 1, 2, 5


class RowFormula:
    """Decorates `rows(eta, y, *settings)`, with up to three settings; see `traced` for what it may use."""

    def __init__(self, formula: Formula) -> None:
        self.formula, count = formula, len(signature(formula).parameters)
        compute = traced(lambda *arguments: formula(*arguments[:count]), results=2)

        def evaluate(panel: Array, sums: Array, y: Array, weights: Array, offset: Array) -> None:
            step = uint64(panel.shape[1] // LANES)
            for part in range(step):
                intercepts, losses = load(sums, part), load(sums, step + part)
                totals, own = losses, uint64(_SETTINGS) * step + part
                first, second, third = load(sums, own), load(sums, own + step), load(sums, own + step + step)
                for row in range(uint64(len(y))):
                    eta = load(panel, row * step + part) + intercepts
                    eta = eta + offset[row] if len(offset) else eta
                    loss, slope = compute((eta, y[row], first, second, third))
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
        sums, count = np.zeros((_PER_VECTOR, panel.shape[1])), intercepts.size
        sums[_TOTAL, :count] = intercepts.ravel()
        for row, own in enumerate(_as_tuple(setting), _SETTINGS):
            sums[row] = own if np.isscalar(own) else np.resize(own, panel.shape[1])
        offset = _NO_OFFSET if response.offset is None else plain(response.offset[0])
        self._kernel(panel, sums, plain(response.y[0]), plain(response.weights), offset)
        return sums[_LOSS, :count].reshape(len(intercepts), -1).sum(axis=1), sums[_TOTAL, :count]


def _as_tuple(setting: Any) -> tuple[Any, ...]:
    return setting if type(setting) is tuple else (setting,)
