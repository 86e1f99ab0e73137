"""Whether the best model's held-out gain over the null model is more than chance gives.

The spread of the folds cannot tell: a tiny gain, from a column that noise favours, is alike in all of them, and
folds that are balanced over classes score a constant alike. So the gain in total deviance is put in units of the
dispersion, where it behaves like a likelihood ratio, and held against what pure noise reaches.
"""

from dataclasses import dataclass, replace

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage.designs.base import Block, Sums
from shrinkage.designs.passes import PredictorPass
from shrinkage.problem.problem import Problem
from shrinkage.tuning.curve import Curve
from shrinkage.tuning.metrics import as_metric
from shrinkage.tuning.result import CrossValidation, Evidence
from shrinkage.tuning.validation import score_penalties

# Pure noise passes `_LEAST + _PER_LOG_COLUMN * log(columns)` in 1 to 4% of samples: `benchmarks/default_rule.py`.
_LEAST, _PER_LOG_COLUMN = 3.5, 1.6
# A paired t above the first number, plus the second over its degrees of freedom, spares the check's pass over the rows.
_NO_DOUBT = 4, 40
# For another metric: how many lambdas are scored again, and a multiple of the first at which no fold keeps a column.
_RESCORED, _ABOVE_EVERY_FOLD = 3, 100


def with_evidence(cv: CrossValidation) -> CrossValidation:
    """The result with its `evidence`, unless there is no gain, no null model on the grid, or no doubt."""
    if not cv.can_choose or not cv.is_null(0) or cv.is_null(cv.index("min")):
        return cv
    if cv.paired_t > _NO_DOUBT[0] + _NO_DOUBT[1] / (cv.n_folds - 1):
        return cv
    problem = cv.path.require_problem("The default rule")
    deviances, dispersion, terms = _deviances(cv, problem), _dispersion(cv, problem), problem.solver.terms
    null, best = float(deviances.mean[0]), float(deviances.errors.min())
    if not (dispersion > 0 and 0 < best < np.inf and 0 < null < np.inf):
        return cv
    # An amount's dispersion under the null model includes the signal. The logarithm allows for that, as in the
    # likelihood ratio of least squares.
    gain = null * np.log(null / best) if problem.family.kind == "amount" else null - best
    weight = deviances.fold_weights.sum() / deviances.n_repeats
    chance = _LEAST + _PER_LOG_COLUMN * np.log(np.count_nonzero(terms.movable & ~terms.unpenalized))
    return replace(cv, evidence=Evidence(float(gain * weight / dispersion), float(chance)))


def _dispersion(cv: CrossValidation, problem: Problem) -> float:
    """That of the null model. Least squares without weights needs no pass for it."""
    if problem.family.quadratic and not problem.has_weights:
        return cv.path.null_deviance / problem.family.n_outputs
    solver, null = problem.solver, problem.solver.null.solution
    predictor = solver.objective.restrict(null.coordinates).predictor(null.coefs, null.nuisance, None)
    squares, curvature = problem.design.reduce(_Dispersion(problem.family, predictor))
    return float(squares / curvature)


def _deviances(cv: CrossValidation, problem: Problem) -> Curve:
    """The held-out deviances of the null model, first, and of models up to the best.

    The curve itself serves if it is of deviances, and if the folds' fits at its top are all but null. They are
    not where a column enters unshrunk.
    """
    blend, deviance = cv.setting.get("blend"), as_metric("deviance", problem.family)
    metric = cv.search.metric if cv.search else deviance
    alike = metric is deviance or (metric.is_squared_error and problem.family.quadratic)
    if alike and blend in (None, 1) and problem.solver.terms.convex:
        return cv
    places = np.unique(np.linspace(0, cv.index("min"), _RESCORED + 1)[1:].round().astype(int))
    lambdas = np.append(_ABOVE_EVERY_FOLD * cv.lambdas[0], cv.lambdas[places])
    return score_penalties(problem, cv.splits or (), deviance, lambdas, [problem.penalty], [blend])[0][0]


@dataclass(frozen=True, eq=False)
class _Dispersion(PredictorPass):
    """The sums of the squared derivatives and of the second derivatives of the weighted loss.

    Their ratio is the dispersion, whatever the weights mean and whether or not the family's variance holds.
    """

    def __call__(self, block: Block) -> Sums:
        eta, nuisance = self.predictor.eta(block), self.predictor.nuisance
        residuals: Array = self.family.evaluate(eta, block.response, nuisance)[1]
        curvature = self.family.curvature(eta[0], block.response, nuisance[0])
        return float((residuals**2).sum()), float(curvature.mean(axis=0).sum()) * eta.shape[1]
