"""The null model: the intercept and the unpenalised columns. Every path starts there."""

from dataclasses import dataclass

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage.errors import InputError
from shrinkage.penalties.terms import Terms
from shrinkage.solvers.certificate import KktScale, diverges
from shrinkage.solvers.inner.base import Settings
from shrinkage.solvers.objective import Objective
from shrinkage.solvers.path.newton import Batch, converge
from shrinkage.solvers.path.working_set import WorkingSet
from shrinkage.solvers.solution import Solution

# As shares of the residuals' size: the gradient that the null fit works to, and the one that counts as zero.
_FINEST, _NO_SIGNAL = 2e-13, 1e-11


@dataclass(frozen=True, eq=False)
class Null:
    """The null model and what follows from its gradient."""

    solution: Solution  # at the smallest lambda for which it is the solution; infinite for ridge
    gradient: Array
    start: Solution  # the intercept alone, from the family's guess
    lambda_max: float  # below which the first coordinate with a threshold enters
    kkt_scale: KktScale


def fit_null(objective: Objective, terms: Terms, l1_ratio: float) -> Null:
    """Fit the null model to rounding error, since the top of the grid depends on it."""
    family = objective.family
    coordinates = terms.unpenalized.nonzero()[0]
    coefs = np.zeros((1, len(coordinates)))
    intercepts = family.start(objective.target_means)
    if objective.intercept:
        coefs[0, -family.n_outputs :] = intercepts
    nuisance = np.array([family.start_nuisance(objective.target_means, objective.target_deviations)])
    restricted = objective.restrict(coordinates)
    found = restricted.evaluate(coefs, nuisance, full=True)
    zero, finite = np.zeros(1), np.ones(1, dtype=bool)
    start = Solution(zero, coordinates, coefs.copy(), nuisance.copy(), found.losses.copy(), zero, finite)

    target, own = _FINEST * objective.residual_size, found.gradients.take(coordinates, axis=1)
    violation, has_slopes = np.abs(own).max(axis=1, initial=0), len(restricted.columns) > 0
    if has_slopes or found.nuisance_sums is not None or violation[0] > target:
        working = WorkingSet(
            restricted, terms.without_penalty(), Settings(tol=1e-8), coordinates, precise=True
        )
        targets = np.array([target or 1.0])
        batch = Batch(zero, targets, coefs, nuisance, found.losses, own, found.nuisance_sums, np.zeros(1))
        converge(working, batch)
        found, violation = restricted.evaluate(coefs, nuisance, full=True), batch.violations
        if has_slopes:
            free = working.terms.unrestrained(coefs[0], 0.0)
            finite = np.array([not diverges(restricted, coefs[0], nuisance[0], free, start.coefs[0])])

    gradient, penalized = found.gradients[0], terms.movable & ~terms.unpenalized
    largest = float(np.abs(gradient).max())
    if largest <= _NO_SIGNAL * objective.residual_size or not penalized.any():
        largest, gradient = 0.0, np.zeros_like(gradient)
    lambda_max = float(terms.entry(gradient[None]).max())
    factors = terms.l1[terms.l1 > 0]
    factors.sort()
    typical = min(1.0, factors[len(factors) // 2] / l1_ratio) if len(factors) else 1.0
    kkt_scale = KktScale(largest, l1_ratio, typical)
    top = np.array([np.inf if largest and (penalized & terms.smooth).any() else lambda_max])
    kkt = violation / (largest or objective.residual_size or 1.0)
    solution = Solution(top, coordinates, coefs, nuisance, found.losses, kkt, finite)
    if "as_groups" not in terms.offers and "subsets" not in terms.offers:
        _check_terms(terms, solution, gradient, largest)
    return Null(solution, gradient, start, lambda_max, kkt_scale)


def _check_terms(terms: Terms, null: Solution, gradient: Array, largest: float) -> None:
    """Refuse terms from outside the package for which the null model would be returned in error."""
    name, coefs = type(terms).__name__, null.on(np.arange(len(gradient)))
    if terms.value(coefs * 1e6 + terms.unpenalized, np.ones(1))[0] != 0:
        raise InputError(
            f"{name} penalises coordinates whose `l1` and `l2` are both 0; make one of them positive."
        )
    pull = gradient[None] * (terms.movable & ~terms.unpenalized)
    if null.lambdas[0] < np.inf and terms.violation(coefs, pull, null.lambdas)[0] > 1e-8 * largest:
        raise InputError(f"The `entry` of {name} gives a lambda at which its `violation` at zero is not 0.")
