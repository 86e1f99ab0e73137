"""Choosing lambda without folds: information criteria, GCV and leave-one-out."""

from typing import Any

import numpy as np
from scipy.special import gammaln

from shrinkage._support.arguments import require_choice
from shrinkage._support.arrays import Array
from shrinkage._support.blas import single_threaded_blas
from shrinkage._support.memory import require_memory
from shrinkage.designs.base import Block, Sums
from shrinkage.designs.passes import PredictorPass
from shrinkage.errors import InputError
from shrinkage.models.fitting import AutomaticGrid, fit_path
from shrinkage.models.leave_one_out import leave_one_out
from shrinkage.models.leverage import Leverage
from shrinkage.models.model import Model
from shrinkage.models.observations import Observations, observations
from shrinkage.models.path import Path
from shrinkage.penalties import Lasso
from shrinkage.penalties.base import require_above, require_share
from shrinkage.problem.problem import Problem

CRITERIA = ("aic", "aicc", "bic", "ebic", "gcv", "loo")


def select(path: Path, criterion: str = "bic", **options: Any) -> Model:
    """The model that minimises a criterion; see `criterion_values` for the options."""
    for name in options:
        if name not in (known := criterion_values.__kwdefaults__ or ()):
            raise InputError(f"`select` has no option `{name}`; it takes `{'`, `'.join(known)}`.")
    values = criterion_values(path, criterion, **options)
    if values.min() == np.inf:
        raise InputError(
            f"No fit of this path is certified and has rows to spare for {criterion}. Use larger lambdas."
        )
    return path[int(values.argmin())]


def criterion_values(
    path: Path,
    criterion: str = "bic",
    *,
    frequency_weights: bool = False,
    variance: float | None = None,
    gamma: float = 1.0,
) -> Array:
    """A criterion at each lambda. Smaller is better, and it is infinite where a fit cannot be chosen.

    Parameters
    ----------
    path : Path
    criterion : {"aic", "aicc", "bic", "ebic", "gcv", "loo"}
    frequency_weights : bool
        Whether a row of weight w stands for w rows. Otherwise each row of positive weight counts once.
        The trials of proportions and the exposures of rates are recognised without it.
    variance : float, optional
        The noise variance of a Gaussian fit, or a gamma or Tweedie fit's dispersion; see `noise_variance`.
        For Huber and quantile fits it follows from the learned scale of the errors.
    gamma : float
        How much EBIC charges for searching many columns, from 0 (BIC) to 1.

    Returns
    -------
    ndarray of shape (L,)
    """
    family = path.family
    require_choice(criterion, CRITERIA, "criterion")
    require_share(gamma, "`gamma`")
    if variance is not None:
        require_above(variance, "`variance`", 0)
    if variance is not None and not family.dispersed:
        raise InputError(f"The {family.name} family has no `variance` to set.")
    if criterion == "gcv" and family.deviance_substitute:
        raise InputError(f"GCV does not apply to the {family.name} family; use 'aic' or `cross_validate`.")
    problem, variance = path.require_problem("An information criterion"), variance or family.dispersion
    seen = observations(problem, frequency_weights)
    # Declared trials count in the charge per coefficient, as they would one to a row.
    rows = problem.moments.weight * seen.unit if frequency_weights and criterion != "gcv" else seen.rows
    with single_threaded_blas():
        if criterion == "loo":
            values = leave_one_out(path, seen.repeated)
        else:
            values = _penalized_deviance(path, criterion, seen, rows, variance, gamma)
    return np.where(path.converged & ~np.isnan(values), values, np.inf)


def _penalized_deviance(
    path: Path, criterion: str, seen: Observations, rows: float, variance: float | None, gamma: float
) -> Array:
    problem, family = path.require_problem("An information criterion"), path.family
    # Several responses or levels are that many observations per row, with one variance.
    cells = rows * (1 if family.coupled else family.n_outputs)
    leverage = Leverage(path)
    freedom = _freedom(path, leverage)
    if criterion == "gcv":
        if leverage.interpolates and path.blend == 1 and rows == problem.moments.count:
            deviance, spare = leverage.remainders()
            return deviance * (cells / spare) ** 2
        # A sparse fit can reach zero deviance with a row or two to spare, where GCV would tend to 0.
        spare = np.where(
            freedom < (1 if problem.solver.terms.is_ridge else 0.8) * cells, cells - freedom, np.nan
        )
        return path.deviance * (cells / spare) ** 2
    unknown = seen.dispersed and variance is None
    if criterion == "aicc":
        freedom = freedom + unknown + family.n_estimated
        charge = 2 * freedom * cells / np.where(cells > freedom + 1, cells - freedom - 1, np.nan)
        if unknown and family.continuous:  # the variance is profiled out
            return cells * np.log(np.maximum(path.deviance * rows / cells, 1e-300)) + charge
    else:
        charge = freedom * (2 if criterion == "aic" else np.log(rows))
    if criterion == "ebic":
        charge += 2 * gamma * _log_models(path)
    total = problem.moments.weight * seen.unit
    return total * path.deviance / (noise_variance(problem, rows) if unknown else variance or 1.0) + charge


def _log_models(path: Path) -> Array:
    """The log of the number of models of each fit's size; past half of the columns it stays level."""
    terms, outputs = path.require_problem("EBIC").solver.terms, path.family.n_outputs
    optional = (terms.movable & ~terms.smooth)[:-outputs].reshape(-1, outputs)
    chosen = (path.slopes != 0) & optional[path.columns]
    if path.family.shares_selection:
        optional, chosen = np.any(optional, axis=1), chosen.any(axis=2, keepdims=True)
    total = optional.sum()
    size = np.minimum(chosen.sum(axis=(1, 2)), total / 2)
    return gammaln(total + 1) - gammaln(size + 1) - gammaln(total - size + 1)


def degrees_of_freedom(path: Path, intercept: bool = False) -> Array:
    """The effective number of coefficients at each lambda; `intercept` says whether to count that too.

    For the lasso it is the number of non-zeros that are not at a bound. A ridge part or a group's norm lowers
    it. For SCAD, MCP, L0 and relaxed fits, the freedom spent on choosing the columns is not counted.
    """
    problem = path.require_problem("Counting degrees of freedom")
    with single_threaded_blas():
        return np.maximum(_freedom(path, Leverage(path)) - (0 if intercept else _intercepts(problem)), 0)


def _freedom(path: Path, leverage: Leverage) -> Array:
    refitted = np.count_nonzero(path.slopes, axis=(1, 2)) + _intercepts(path.require_problem("A criterion"))
    return path.blend * leverage.degrees_of_freedom() + (1 - path.blend) * refitted


def _intercepts(problem: Problem) -> int:
    return problem.intercept * (problem.family.n_outputs - problem.family.coupled)


def has_rows_to_spare(rows: float, coefficients: float) -> bool:
    """Whether least squares leaves enough residual freedom to be worth having."""
    return rows - coefficients >= max(3, rows / 4)


def noise_variance(problem: Problem, rows: float) -> float:
    """The Pearson estimate of the noise variance, or of the dispersion, from `rows` observations.

    It comes from the unpenalised fit where that has rows to spare. Otherwise it comes from the lasso that
    AICc chooses, less its degrees of freedom (after Reid, Tibshirani and Friedman 2016).
    """
    family, factors = problem.family, problem.penalty.factors
    lasso = problem.changed(penalty=Lasso(factors=factors), standardize=True)
    tall = has_rows_to_spare(rows, np.count_nonzero(lasso.solver.terms.movable) / family.n_outputs)
    if tall:
        require_memory(3 * problem.design.n_columns**2, "The unpenalised fit's variance", "Give `variance`.")
    path = fit_path(lasso, np.zeros(1) if tall else AutomaticGrid())
    freedom = degrees_of_freedom(path, intercept=True) / family.n_outputs
    with np.errstate(all="ignore"):
        aicc = np.log(np.maximum(path.deviance, 1e-300)) + 2 * (freedom + 1) / np.maximum(
            rows - freedom - 2, 0
        )
    best = int(aicc.argmin())
    pearson = path.deviance[best]
    if not family.quadratic:
        pearson = problem.design.reduce(_Pearson(family, path.predictor([best])))[0] / problem.moments.weight
    estimate = pearson * rows / max(rows - freedom[best], 1) / family.n_outputs
    # A perfect fit must not divide by zero.
    return float(max(estimate, 1e-14 * path.null_deviance, 1e-300))


class _Pearson(PredictorPass):
    """The weighted sum of squared Pearson residuals at one lambda."""

    def __call__(self, block: Block) -> Sums:
        eta, response, family = self.predictor.eta(block), block.response, self.family
        scores = family.evaluate(eta, response, self.predictor.nuisance)[1][0, 0]
        variances = family.information(eta[0], response, self.predictor.nuisance[0]).diagonal
        return (float((scores**2 / np.maximum(variances, 1e-300)).sum()),)
