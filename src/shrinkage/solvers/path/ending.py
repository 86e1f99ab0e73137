"""Where an automatic path ends."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage.errors import InputError
from shrinkage.solvers.solution import Solution

if TYPE_CHECKING:
    from shrinkage.solvers.path.driver import PathSolver

# The share of the null deviance that a saturated fit leaves.
_UNEXPLAINED = 1e-3
# A fit has settled once the loss can fall by at most this share of what it explains, and of what it leaves.
_SETTLED = 1e-4
SATURATED = f"the fit is saturated: it explains over {1 - _UNEXPLAINED:.1%} of the null deviance"
SETTLED = "smaller lambdas no longer change the fit"


@dataclass(frozen=True)
class Ending:
    """The user's choices. Whatever they are, an automatic path ends where no finite fit follows."""

    stop_early: bool = True
    max_nonzero: int | None = None

    def cut(self, solver: "PathSolver", before: Solution, part: Solution) -> Solution:
        """`part`, which follows the fits `before`; or its leading fits, with a `stop_reason`."""
        part = solver.cut(part)
        if self.max_nonzero is not None and (over := _sizes(solver, part) > self.max_nonzero).any():
            if before is solver.null.solution and (
                (before.lambdas[0] == np.inf and over[0]) or _sizes(solver, before)[0] > self.max_nonzero
            ):
                raise InputError(
                    f"Even the first model has over `max_nonzero`={self.max_nonzero} columns, since ridge and "
                    "unpenalised columns are in every model. Raise it."
                )
            part = _leading(part, over.argmax(), f"the next model has over {self.max_nonzero:,} columns")
        for reason, test in ((SATURATED, _saturated), (SETTLED, _settled)):
            if self.stop_early and len(part.lambdas) and (reached := test(solver, before, part)).any():
                count = reached.argmax() + 1
                part = _leading(part, count, reason if count < len(reached) else part.stop_reason or reason)
        return part


def _leading(part: Solution, count: int | np.intp, reason: str) -> Solution:
    return replace(part.rows(slice(count)), stop_reason=reason)


def _sizes(solver: "PathSolver", part: Solution) -> Array:
    """The columns in each model."""
    columns = part.coordinates // solver.objective.n_outputs
    return np.array(
        [len(np.unique(columns[(row != 0) & (columns < solver.objective.n_columns)])) for row in part.coefs]
    )


def _saturated(solver: "PathSolver", before: Solution, part: Solution) -> Array:
    objective, perfect = solver.objective, solver.saturated_loss
    reached = part.losses < perfect + _UNEXPLAINED * (solver.null.solution.losses[0] - perfect)
    if reached[-1] and not objective.family.separable:
        # Precise measurements and large counts are fitted that well for good reason, unless it takes a
        # coefficient for every second row. Gaussian ridge has those from the start.
        sizes = np.count_nonzero(part.coefs, axis=1) / objective.n_outputs
        reached &= (2 * sizes >= objective.moments.count) & (
            solver.null.solution.lambdas[0] < np.inf or not objective.family.always_finite
        )
    return reached & reached[-1]


def _settled(solver: "PathSolver", before: Solution, part: Solution) -> Array:
    """Where two estimates of what the loss can still fall by are both negligible.

    On a fixed set of columns the loss exceeds its limit by a multiple of lambda squared, which is half its
    slope in log lambda. That misses columns that are yet to enter, as on the level stretches of a non-convex
    or adaptive path. Each has a gradient g of at most its threshold, and on its own would gain g^2 / 2h.
    """
    null, objective = solver.null.solution, solver.objective
    total = null.losses[0] - solver.saturated_loss
    typical = objective.family.typical_curvature or min(objective.residual_size, total)
    curvature = solver.terms.entering_curvature(typical, not objective.family.quadratic)
    explained = null.losses[0] - part.losses
    # A fit that overflowed has an infinite loss, and is allowed nothing.
    allowed = _SETTLED * np.minimum(explained, total - explained).clip(0)
    reached = (solver.terms.l1 @ solver.terms.l1) * part.lambdas**2 < 2 * curvature * allowed
    # Ridge's grid already ends where its fit does.
    if not reached[-1] or null.lambdas[0] == np.inf:
        return reached & False
    lambdas, losses = (
        np.concatenate([getattr(before, own)[-1:], getattr(part, own)]) for own in ("lambdas", "losses")
    )
    reached &= losses[:-1] - losses[1:] < 2 * allowed * np.log(lambdas[:-1] / lambdas[1:])
    return reached & (part.losses - part.losses[-1] < allowed) & (part.kkt <= solver.settings.tol)
