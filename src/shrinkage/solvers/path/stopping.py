"""Where a path has no finite fit."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage.solvers.certificate import diverges
from shrinkage.solvers.path.row_space import suits_row_space
from shrinkage.solvers.solution import Solution

if TYPE_CHECKING:
    from shrinkage.solvers.path.driver import PathSolver

# A Cox fit's linear predictors soon leave the range of exp once their quartiles are this far apart.
_WIDEST_QUARTILES = 30
# Beyond twice the rows and this many free coordinates, separation is judged without their Hessian.
_MOST_FREE = 2000
DIVERGING = "no finite fit exists at the next lambda: the columns separate the response"
EXTREME = (
    f"the fit is diverging: the hazard ratio between its quartiles of risk passes exp({_WIDEST_QUARTILES})"
)


def mark_finite(solver: "PathSolver", part: Solution) -> Solution:
    """Mark the lambdas at which no finite optimum exists. A convex penalty rules that out above 0."""
    if solver.objective.family.always_finite or (solver.terms.convex and part.lambdas[-1] > 0):
        return part
    finite, least = part.finite.copy(), np.inf
    for row in reversed(range(len(finite))):
        # A fit that has run off has a lower loss than the finite ones after it.
        if part.losses[row] + solver.objective.rounding(part.losses[row]) < least:
            finite[row] &= not _diverges(solver, part.rows([row]))
            least = part.losses[row] if finite[row] else least
    return replace(part, finite=finite)


def _diverges(solver: "PathSolver", one: Solution) -> bool:
    coordinates = np.union1d(one.coordinates[one.coefs[0] != 0], solver.null.start.coordinates)
    coefs, terms = one.on(coordinates)[0], solver.terms.take(coordinates)
    free = terms.unrestrained(coefs, one.lambdas[0])
    if not (free & ~terms.unpenalized).any():
        return False
    if free.sum() > 2 * solver.objective.moments.count * solver.objective.n_outputs + _MOST_FREE:
        return _diverges_wide(solver)
    objective = solver.objective.restrict(coordinates)
    return diverges(objective, coefs, one.nuisance[0], free, solver.null.start.on(coordinates)[0])


def _diverges_wide(solver: "PathSolver") -> bool:
    """The same question for an unpenalised fit with too many columns for a Hessian."""
    if not suits_row_space(solver.objective, solver.terms.without_penalty()):
        return solver.objective.family.separable
    return not solver.unpenalized(solver.objective, solver.settings).row_space[1].solve(np.zeros(1)).finite[0]


def cut(solver: "PathSolver", part: Solution) -> Solution:
    """End an automatic path before a diverging fit."""
    reason, count = None, len(part.lambdas)
    if solver.objective.family.always_finite:
        return part
    if (extreme := extreme_risks(solver, part)).any():
        count, reason = int(extreme.argmax()), EXTREME
    if not part.finite[:count].all():
        count, reason = int(part.finite.argmin()), DIVERGING
    return replace(part.rows(slice(count)), stop_reason=reason) if reason else part


def extreme_risks(solver: "PathSolver", part: Solution) -> Array:
    """Where a Cox fit all but orders the events. Its deviance does not show that, but its risks do."""
    if (
        not solver.objective.family.is_survival
        or np.abs(part.coefs).sum(axis=1).max() < _WIDEST_QUARTILES / 2
    ):
        return np.zeros(len(part.lambdas), dtype=bool)
    objective = solver.objective.restrict(part.coordinates)
    eta = objective.design.eta(objective.predictor(part.coefs, part.nuisance, objective.shift))[:, 0]
    low, high = np.quantile(eta[:, objective.design.response.weights > 0], [0.25, 0.75], axis=1)
    return high - low > _WIDEST_QUARTILES
