"""Cox's loss and its derivative for a panel of linear predictors, in three sweeps between the risk sets' sums."""

import numpy as np
from numpy import uint64

from shrinkage._support.arrays import Array, plain
from shrinkage._support.compiled.decorators import kernel
from shrinkage._support.compiled.lanes import load, maximum, minimum, store
from shrinkage._support.compiled.panels import LANES
from shrinkage._support.compiled.tracing import traced
from shrinkage.families.base import LARGEST_EXPONENT, Response
from shrinkage.families.risk_sets import RiskSets

# A risk set's total is kept above the first. Below the second, relative to the largest risk, it has underflowed.
_LEAST_TOTAL, _UNDERFLOWED = 1e-290, 1e-240
# Taking late entrants out of a running sum can lose more than five digits if a risk is below this.
_UNEVEN = 1e-5
# The rows of the array that holds a number for each lambda.
_TOP, _LOSS, _LEAST_RISK, _LEAST_SUM, _RESIDUAL = range(5)

_risk = traced(lambda gap: np.exp(gap.clip(-2 * LARGEST_EXPONENT, 0)))
_log, _quotient = traced(np.log), traced(np.divide)


class Risks:
    """Turns a panel of linear predictors, in place, into the relative `risks` exp(eta - `top`)."""

    def __init__(self, panel: Array, sets: RiskSets, response: Response) -> None:
        self.risks, self.sets, self.weights = panel, sets, plain(response.weights)
        self._sums = np.repeat([[-np.inf], [0.0], [1.0], [1.0], [0.0]], panel.shape[1], axis=1)
        if response.offset is not None:
            panel += response.offset.T
        _exponentiate(panel, self.weights, sets.died, self._sums)
        self.top = self._sums[_TOP]
        self._careful = sets.late_entry and bool(self._sums[_LEAST_RISK].min() < _UNEVEN)

    def totals(self) -> Array:
        """The weighted sum of the risks in each event's risk set."""
        totals = self.sets.over_rows(self.risks, self.weights, self._careful)
        return np.maximum(totals, _LEAST_TOTAL, out=totals)

    def to_residuals(self) -> tuple[Array, Array]:
        """Overwrite the risks with the derivatives of the loss. Returns the losses and those derivatives' sums."""
        sets, sums, hazards = self.sets, self._sums, self.totals()
        _invert(hazards, sets.weight, sums)
        _subtract(self.risks, *sets.event_table(hazards, self._careful), self.weights, sets.died, sums)
        # An infinite loss turns the solver back.
        return np.where(sums[_LEAST_SUM] < _UNDERFLOWED, np.inf, sums[_LOSS]), sums[_RESIDUAL]


@kernel
def _exponentiate(panel: Array, weights: Array, died: Array, sums: Array) -> None:
    step = uint64(panel.shape[1] // LANES)
    for part in range(step):
        top, loss, least = load(sums, part), load(sums, step + part), load(sums, uint64(2) * step + part)
        for row in range(uint64(len(panel))):
            top = maximum(top, load(panel, row * step + part) + (0.0 if weights[row] > 0 else -np.inf))
        for row in range(uint64(len(panel))):
            gap = load(panel, row * step + part) - top
            risk = _risk((gap,))
            store(panel, row * step + part, risk)
            loss, least = loss - gap * (weights[row] * died[row]), minimum(least, risk)
        store(sums, uint64(_TOP) * step + part, top)
        store(sums, uint64(_LOSS) * step + part, loss)
        store(sums, uint64(_LEAST_RISK) * step + part, least)


@kernel
def _invert(totals: Array, weights: Array, sums: Array) -> None:
    """Add each event's weight times the log of its total to the loss, and leave the weight over the total."""
    step = uint64(totals.shape[1] // LANES)
    for part in range(step):
        loss, least = load(sums, uint64(_LOSS) * step + part), load(sums, uint64(_LEAST_SUM) * step + part)
        for event in range(uint64(len(totals))):
            total = load(totals, event * step + part)
            loss, least = loss + _log((total,)) * weights[event], minimum(least, total)
            store(totals, event * step + part, _quotient((weights[event], total)))
        store(sums, uint64(_LOSS) * step + part, loss)
        store(sums, uint64(_LEAST_SUM) * step + part, least)


@kernel
def _subtract(panel: Array, hazards: Array, places: Array, weights: Array, died: Array, sums: Array) -> None:
    """Each row's expected less its observed events. Its cumulative hazard is at its place in `hazards`."""
    step = uint64(panel.shape[1] // LANES)
    for part in range(step):
        total = load(sums, uint64(_RESIDUAL) * step + part)
        for row in range(uint64(len(panel))):
            expected = load(panel, row * step + part) * load(hazards, places[row] * step + part)
            residual = (expected - np.float64(died[row])) * weights[row]
            store(panel, row * step + part, residual)
            total = total + residual
        store(sums, uint64(_RESIDUAL) * step + part, total)
