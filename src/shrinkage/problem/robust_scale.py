"""The scale of the errors, for a family that `learns` it: from a pilot fit that outliers cannot dominate.

The pilot is a Huber lasso at a few lambdas. Its residuals are too small by about 1 - df / n, as in generalised
cross-validation, and the errors are those of the fit that is best after this correction.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from shrinkage._support.arrays import Array, to_host
from shrinkage._support.distribution import Distribution
from shrinkage.designs.base import Block, Sums
from shrinkage.designs.passes import Predictor, PredictorPass
from shrinkage.families import Family, Huber
from shrinkage.penalties import Lasso
from shrinkage.solvers.inner.base import Settings
from shrinkage.solvers.path.walk import Walk

if TYPE_CHECKING:
    from shrinkage.problem.problem import Problem

# The pilot's lambdas as shares of the largest. It ends at a model with the first share of a coefficient for each
# row, and does not believe one with the second.
_LAMBDAS, _ENOUGH, _TOO_MANY = 0.5 ** np.arange(1, 13), 0.2, 0.5
# A pilot that shrinks the scale to under this share had too large a delta, and is made again.
_REPEAT_BELOW = 0.1
# The least scale of the errors, as a share of that of y.
_LEAST_SCALE = 1e-4
# Rows are counted up to this. Twice as many residuals are told apart, which no merging takes below it.
_MOST_ROWS = 1 << 15
# Tight, so that the scale does not depend on how X is stored.
_PILOT_SETTINGS = Settings(tol=1e-6)


def learned_family(problem: "Problem", family: Family) -> Family:
    """`family` as the rows of `problem` teach it."""
    count, varying = problem.design.n_columns, problem.scaling.inverse
    y = errors = _residuals(
        problem, Predictor(np.arange(0), np.empty((1, 1, 0)), np.zeros((1, 1)), np.zeros(1))
    )
    # Rows are counted as distinct ones, so that a weight of 2 teaches the same as a repeated row.
    copies = 1 if problem.intercept else 2
    rows = len(y.values) // copies
    if rows < min(problem.moments.count, _MOST_ROWS):
        slopes = y.spread * varying * np.sqrt(np.arange(2, count + 2)) / count
        mixed = _residuals(problem, Predictor(None, slopes[None, None], np.zeros((1, 1)), np.zeros(1))).values
        rows = 1 + int((np.diff(mixed) > 1e-13 * (np.abs(mixed[1:]) + y.spread)).sum()) // copies
    while True:
        before, errors = errors.spread, _pilot_errors(problem, y, errors, rows)
        if errors.spread > _REPEAT_BELOW * before:
            return family.learn(y, errors, min(rows, _MOST_ROWS), int(np.count_nonzero(varying)))


def _pilot_errors(problem: "Problem", y: Distribution, errors: Distribution, rows: int) -> Distribution:
    """The least errors of a pilot whose delta follows from `errors`, or else those."""
    factors, family = problem.penalty.factors, Huber().learn(y, errors, rows, problem.design.n_columns)
    left_out = None if factors is None else np.where(np.isinf(np.asarray(factors, dtype=float)), np.inf, 1.0)
    free = np.zeros_like(problem.unpenalized)
    pilot = problem.changed(
        family=family,
        penalty=Lasso(factors=left_out),
        standardize=True,
        unpenalized=free,
        settings=_PILOT_SETTINGS,
    )
    solver, walk = pilot.solver, Walk(pilot.solver)
    tall = np.count_nonzero(solver.terms.l1) <= _ENOUGH * rows
    for lambda_ in solver.null.lambda_max * _LAMBDAS[-1 if tall else 0 :] if solver.null.lambda_max else ():
        fit = walk.extend(np.array([lambda_]), more=True)
        used, objective = np.count_nonzero(fit.coefs) / rows, solver.objective.restrict(fit.coordinates)
        if used < _TOO_MANY:
            found = _residuals(problem, objective.predictor(fit.coefs, fit.nuisance, objective.shift))
            factor = max(1 / (1 - used), _LEAST_SCALE * y.spread / found.spread)
            found = replace(found, values=found.values * factor)
            errors = found if found.spread < errors.spread else errors
        if used > _ENOUGH:
            break
    return errors


def _residuals(problem: "Problem", predictor: Predictor) -> Distribution:
    return problem.design.reduce(_Residuals(problem.family, predictor, not problem.intercept))[0]


@dataclass(frozen=True, eq=False)
class _Residuals(PredictorPass):
    # With no intercept to take up their level, each residual counts with both signs.
    about_zero: bool

    def __call__(self, block: Block) -> Sums:
        weights: Array = to_host(block.response.weights)
        residuals = to_host(block.response.y[0] - self.predictor.eta(block)[0, 0])
        if self.about_zero:
            residuals, weights = np.append(residuals, -residuals), np.tile(weights, 2)
        return (Distribution.of(residuals[weights > 0], weights[weights > 0], 2 * _MOST_ROWS),)
