"""A row's loss and its derivative, written once for NumPy and compiled for panels from the same lines."""

from collections.abc import Callable
from functools import cache, partial
from inspect import signature
from typing import Any, NamedTuple

import numba
import numpy as np

from shrinkage._support.arrays import Array, plain
from shrinkage._support.compiled.by_address import address
from shrinkage._support.compiled.decorators import kernel
from shrinkage._support.compiled.panels import new_panel, panel_columns, to_panel
from shrinkage._support.compiled.row_loop import CONSTANTS, LOSS, SUMS, TOTAL, row_loop

Formula = Callable[..., tuple[Any, Any]]
# A formula that joins the outputs is compiled for their number, up to this one.
MOST_JOINED = 32


class RowFormula:
    """Decorates `rows(eta, y, *settings)`, with up to three settings; see `traced` for what it may use.

    A formula that joins several outputs may also take their `sum` and `max`.
    """

    def __init__(self, formula: Formula) -> None:
        self.formula = formula

    def __get__(self, family: Any, owner: Any = None) -> Any:
        return self if family is None else partial(self.on_arrays, family.setting)

    def on_arrays(self, setting: Any, eta: Array, y: Array) -> tuple[Array, Array]:
        """See `Family.rows`. A setting may have a value for each output."""
        settings = (np.asarray(own, like=eta) if np.ndim(own) else own for own in _as_tuple(setting))
        loss, slope = self.formula(eta, y, *settings)
        return loss[:, 0] if loss.shape[1] == 1 else loss.sum(axis=1), slope

    def bound(self, intercepts: Array, response: Any, setting: Any) -> "PanelLoss":
        """The compiled loss of some rows, for predictors with these `intercepts` (lambdas, outputs)."""
        constants, joined = np.zeros((CONSTANTS, *intercepts.shape)), len(response.y)
        constants[0] = intercepts
        for row, own in enumerate(_as_tuple(setting), 1):
            constants[row] = np.ravel(own)
        panel = to_panel(constants.reshape(CONSTANTS, -1).T, intercepts.shape[1])
        offset = np.zeros((joined, 1)) if response.offset is None else plain(response.offset[:joined])
        rows = plain(response.y), plain(response.weights), offset
        return PanelLoss(_compiled(self.formula, joined), panel, rows)


class PanelLoss(NamedTuple):
    """A kernel as `row_loop` describes it, with its `constants`, and the y, weights and offset of its rows."""

    kernel: Any
    constants: Array
    rows: tuple[Array, Array, Array]

    def address(self, dtype: Any) -> int:
        """Where the kernel for panels of this type is."""
        return _address(self.kernel, np.dtype(dtype))

    def evaluate(self, panel: Array) -> Array:
        """Overwrite a panel with the loss's derivatives, and return the kernel's sums."""
        sums = new_panel(SUMS, panel.shape[1])
        self.kernel(panel, len(panel), self.constants, sums, *self.rows)
        return sums


def losses_and_totals(sums: Array, lambdas: int, outputs: int) -> tuple[Array, Array]:
    """From a kernel's sums: the weighted loss of each lambda, and the sum of each vector of derivatives."""
    sums = sums.take(panel_columns(lambdas * outputs, outputs).view(np.intp), axis=1)
    return sums[LOSS].reshape(lambdas, outputs).sum(axis=1), sums[TOTAL]


@cache
def _compiled(formula: Formula, joined: int) -> Any:
    count = len(signature(formula).parameters)
    loop = row_loop(lambda *arguments: formula(*arguments[:count]), joined)

    def evaluate(
        panel: Array, height: int, constants: Array, sums: Array, y: Array, weights: Array, offset: Array
    ) -> int:
        loop((panel, height, constants, sums, y, weights, offset))
        return 0

    evaluate.__qualname__ = f"{formula.__qualname__}.{joined}"  # which names it in the cache
    return kernel(evaluate)


@cache
def _address(compiled: Any, dtype: Any) -> int:
    panel, number, whole = numba.from_dtype(dtype)[:, ::1], numba.float64, numba.int64
    return address(compiled, whole(panel, whole, panel, panel, number[:, ::1], number[::1], number[:, ::1]))


def _as_tuple(setting: Any) -> tuple[Any, ...]:
    return setting if type(setting) is tuple else (setting,)
