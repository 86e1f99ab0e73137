"""The fit from which de-biasing starts."""

from typing import NamedTuple

import numpy as np

from shrinkage.errors import InputError
from shrinkage.models.criteria import has_rows_to_spare
from shrinkage.models.fitting import AutomaticGrid, fit_path
from shrinkage.models.observations import Observations
from shrinkage.models.path import Path
from shrinkage.models.warning import warn_uncertified
from shrinkage.problem.problem import Problem
from shrinkage.tuning.folds import FoldPlan, make_splits
from shrinkage.tuning.metrics import as_metric
from shrinkage.tuning.validation import score_penalties

METHODS = ("auto", "classical", "nodewise")
# With fewer events per column than this, maximum likelihood is visibly biased away from 0.
_EVENTS_PER_COLUMN = 10
# Sixteen lambdas a decade, of which early stopping leaves out the small and dear ones.
_GRID = AutomaticGrid(65, 1e-4)


class Pilot(NamedTuple):
    """The fits that a method needs, each a path of one lambda."""

    method: str
    start: Path
    # For a Gaussian lasso, a less shrunk fit, whose residuals give the noise variance.
    noise: Path | None = None


def fit_pilot(problem: Problem, method: str, seen: Observations, plan: FoldPlan) -> Pilot:
    """Choose the method, if it is "auto", and fit."""
    columns, distinct = int(problem.solver.terms.movable.sum()), problem.moments.count
    rows = problem.moments.weight * seen.unit if seen.totals and problem.family.separable else seen.rows
    if method == "classical" and (columns >= rows or columns > distinct):
        raise InputError(
            f"The classical fit needs more rows than the {columns} coefficients; use `method='auto'`."
        )
    if problem.family.quadratic:
        classical = has_rows_to_spare(rows, columns)
    else:
        classical = count_events(problem, seen) >= _EVENTS_PER_COLUMN * (columns - problem.intercept)
    if method == "classical" or (method == "auto" and classical and columns <= distinct):
        path = fit_path(problem, np.zeros(1))
        if path.converged[0]:
            return Pilot("classical", path)
        if method == "classical":
            reason = (
                "is not certified" if path.finite[0] else "does not exist: the columns separate the response"
            )
            raise InputError(f"The unpenalised fit {reason}. Use `method='auto'`.")
    return _lasso(problem, plan)


def count_events(problem: Problem, seen: Observations) -> float:
    """What carries information: the rarer class, the events or counts, or the positive responses."""
    response = problem.design.loaded("De-biasing").response
    used = response.weights > 0
    y, weights = response.y[:, used], response.weights[used] * seen.unit
    counts = weights if seen.repeated else np.ones(len(weights))
    sizes = weights if seen.totals else 1.0
    return problem.family.events(y, sizes, counts)


def _lasso(problem: Problem, plan: FoldPlan) -> Pilot:
    """The one-standard-error lasso. Each noise column that a smaller lambda lets in biases the others."""
    metric, splits = as_metric(None, problem.family), make_splits(problem, plan)
    curve, finite = score_penalties(problem, splits, metric, _GRID, [problem.penalty])[0]
    if not curve.converged.any():
        raise InputError(
            "No lasso fit is certified in every fold. Raise `max_iter`, or penalise any `unpenalized` "
            "column that separates the response."
        )
    path, reached = curve.path, slice(curve.index("min") + 2)
    warn_uncertified(
        path.lambdas[reached], curve.converged[reached], finite[reached], " in the lasso or its folds"
    )
    start = Path.of(problem, path.solution(curve.index("1se")))
    if problem.family.quadratic:
        # The shrinkage of `start` is projected out of each estimate, so it should not count as noise.
        return Pilot("nodewise", start, Path.of(problem, path.solution(curve.index("paired-1se"))))
    # With no dispersion to absorb it, shrinkage would misjudge the variances.
    if problem.family.counts_events and (refit := start.relaxed(0.0)).converged[0]:
        return Pilot("nodewise", refit)
    return Pilot("nodewise", start)
