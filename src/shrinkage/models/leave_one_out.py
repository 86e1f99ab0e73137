"""The leave-one-out deviance of a path: one Newton step for each row, and a refit where that is in doubt."""

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage._support.threads import parallel_map
from shrinkage.errors import InputError
from shrinkage.models.fitting import fit_path
from shrinkage.models.leverage import Leverage
from shrinkage.models.path import Path
from shrinkage.problem.problem import Problem

# A step holds the selected columns and their signs fixed, so it overshoots for a row that decides them.
# A row is refitted if its step alone makes up this share of the criterion at some lambda.
_DOUBTFUL_SHARE = 0.02
_MOST_REFITS = 20


def leave_one_out(path: Path, frequency_weights: bool) -> Array:
    """The mean deviance of each row under the fit without it, at each lambda."""
    problem, family = path.require_problem("Leave-one-out"), path.family
    if not (problem.design.in_memory and family.rowwise):
        raise InputError(
            "Leave-one-out needs all rows in memory, and no survival model. Use `cross_validate`."
        )
    if not problem.solver.terms.convex or path.blend < 1 or problem.penalty.learns:
        raise InputError(
            "Leave-one-out without refitting would flatter a relaxed, adaptive or non-convex fit, since "
            "every row has a say in its columns. Use `cross_validate`."
        )
    leverage = Leverage(path, 1 / problem.weight_unit if frequency_weights else np.inf)
    with np.errstate(over="ignore", invalid="ignore"):
        if problem.solver.terms.is_ridge:
            losses = np.zeros(len(path))
            for part, response, eta in leverage.left_out():
                losses[part] += family.evaluate(eta, response, leverage.nuisance[part])[0]
        else:
            losses = _with_refits(problem, path, leverage)
    return 2 * (losses / problem.moments.weight - problem.solver.saturated_loss)


def _with_refits(problem: Problem, path: Path, leverage: Leverage) -> Array:
    kept = np.ones(problem.design.n_rows, dtype=bool)
    losses, shares = _stepped(problem, path, leverage, kept)
    doubtful = [row for row in np.argsort(-shares)[:_MOST_REFITS] if shares[row] > _DOUBTFUL_SHARE]
    refits = parallel_map(
        lambda row: _refitted(problem, path, row, leverage.most_weight), doubtful, problem.design.threads
    )
    kept[doubtful] = [refit is None for refit in refits]
    if kept.all():
        return losses
    return _stepped(problem, path, leverage, kept)[0] + sum(refit for refit in refits if refit is not None)


def _stepped(problem: Problem, path: Path, leverage: Leverage, kept: Array) -> tuple[Array, Array]:
    """The loss of the `kept` rows after their steps, and each step's largest share of the loss."""
    losses, shares, rises = np.zeros(len(path)), np.zeros(len(kept)), np.zeros(len(kept))
    for index in reversed(range(len(path))):  # the largest Hessian first, in case it is refused
        nuisance = leverage.nuisance[[index]]
        for rows, response, eta, moved in leverage.steps(index):
            loss, slopes, _ = path.family.evaluate(moved, response.reweighted(kept[rows]), nuisance)
            # The trapezoid rule gives each row's rise in loss from the slopes at both ends of its step.
            slopes += path.family.evaluate(eta, response, nuisance)[1]
            rises[rows] = 0.5 * np.einsum("lkn,lkn->n", slopes, moved - eta)
            losses[index] += loss[0]
        fitted = path.deviance[index] * problem.moments.weight / 2
        # Against the typical rise, lest one wild row hide the next.
        usual = np.minimum(rises, max(fitted, 1e-300)).sum()
        shares = np.fmax(shares, rises / max(fitted + usual, 1e-300))
    return losses, shares / np.maximum(problem.design.response.weights / leverage.most_weight, 1)


def _refitted(problem: Problem, path: Path, row: int, most_weight: float) -> Array | None:
    """One row's loss along the path that is fitted without it; None if there is no such fit."""
    factors, weight = np.ones(problem.design.n_rows), problem.design.response.weights[row]
    factors[row] -= min(1.0, most_weight / weight)
    try:
        refit = fit_path(rest := problem.on_rows(factors), path.lambdas)
    except InputError:
        return None
    alone = problem.rows_for(rest, factors < 1)
    losses = path.family.evaluate(alone.eta(refit.predictor()), alone.response, refit.nuisance)[0]
    return np.where(refit.converged, losses, np.nan)
