"""`Lasso`, `ElasticNet` and their cross-validated forms.

Each inherits its parameters, their checks and `predict` from scikit-learn's class, and replaces `fit`.
"""

from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn import linear_model

from shrinkage._support.arrays import Array
from shrinkage._support.blas import single_threaded_blas
from shrinkage.errors import InputError
from shrinkage.models.fitting import as_lambdas
from shrinkage.problem.inputs import build_problem
from shrinkage.problem.options import Options
from shrinkage.problem.problem import Problem
from shrinkage.sklearn.conventions import AlignedScore
from shrinkage.sklearn.namesake import (
    fit_once,
    fits_of,
    index_pairs,
    options_of,
    penalty_of,
    routed,
    set_coefficients,
    training_data,
)
from shrinkage.sklearn.small import Fits
from shrinkage.tuning.folds import make_splits
from shrinkage.tuning.metrics import as_metric
from shrinkage.tuning.validation import validate


class _SingleFit(AlignedScore):
    """`fit` at one alpha."""

    alpha: float
    l1_ratio: float

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Fit each column of y on its own. The input is checked whatever `check_input` is."""
        with training_data(self, X, y, sample_weight) as (X, y, weights):
            targets = y.reshape(len(y), -1).T
            fits = [fit_once(self, X, target, weights, self.alpha, self.l1_ratio) for target in targets]
        _store(self, fits, self.alpha, self.l1_ratio, X, y)
        return self


class _CrossValidatedFit(AlignedScore):
    """`fit` at the alpha, and the `l1_ratio`, with the least unweighted mean of the folds' errors."""

    alphas: Any
    eps: float

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Cross-validate, and keep the best fit to all rows. `params` are routed to the splitter."""
        ratios = np.atleast_1d(getattr(self, "l1_ratio", 1.0))
        with training_data(self, X, y, sample_weight, False) as (X, y, weights), single_threaded_blas():
            pairs = index_pairs(self, X, y, routed(self, weights, params)[0])
            problem, _ = build_problem(X, y, Options(weights=weights, **options_of(self)))
            splits, metric = make_splits(problem, pairs, 0), as_metric("mse", problem.family)
            results = []
            for ratio in ratios:
                problem = problem.changed(penalty=penalty_of(self, ratio))
                grid = self._grid(problem)
                results.append(validate(problem, splits, metric, grid))

        # A single split is scored in parts, of which scikit-learn shows only the mean.
        errors = np.array(
            [result.fold_scores.T if len(splits) > 1 else result.mean[:, None] for result in results]
        )
        means = np.where([result.converged for result in results], errors.mean(axis=2), np.inf)
        if np.isinf(means).all():
            raise InputError("No alpha is certified in every fold, so none can be chosen. Raise `max_iter`.")
        best, index = divmod(int(means.argmin()), means.shape[1])
        grids = np.array([result.lambdas for result in results])
        self.mse_path_, self.alpha_ = np.squeeze(errors), grids[best, index]
        self.alphas_ = grids if len(grids) > 1 and self._count() else grids[0]
        if hasattr(self, "l1_ratio"):
            self.l1_ratio_ = ratios[best]
        _store(self, [fits_of(results[best].path, [index])], self.alpha_, ratios[best], X, y)
        return self

    def _count(self) -> int | None:
        """The length of the automatic grid, or None if a grid is given."""
        if self.alphas is None or isinstance(self.alphas, str):  # scikit-learn before 1.9 has `n_alphas`
            count = getattr(self, "n_alphas", None)
            return count if isinstance(count, int) else 100
        return int(self.alphas) if isinstance(self.alphas, Integral) else None

    def _grid(self, problem: Problem) -> Array:
        count = self._count()
        if count is None:
            return as_lambdas(self.alphas)
        if problem.penalty.mixing == 0:
            raise InputError(
                "Automatic alpha grid generation is not supported for l1_ratio=0; give `alphas`."
            )
        top, least = problem.solver.null.lambda_max, np.finfo(np.float64).resolution
        return as_lambdas(np.geomspace(top, top * self.eps, count) if top > 0 else np.full(count, least))


def _store(estimator: Any, fits: list[Fits], alpha: float, l1_ratio: float, X: Array, y: Array) -> None:
    """Set the fitted attributes from one fit per target."""
    set_coefficients(
        estimator, [own.coefs[0, 0] for own in fits], [own.intercepts[0, 0] for own in fits], X, y
    )
    gaps = [_duality_gap(own, alpha * l1_ratio, alpha * (1 - l1_ratio)) for own in fits]
    iterations = [int(own.iterations[0]) for own in fits]
    estimator.dual_gap_ = gaps[0] if len(fits) == 1 else np.array(gaps)
    estimator.n_iter_ = iterations[0] if len(fits) == 1 else iterations


def _duality_gap(fit: Fits, l1: float, l2: float) -> float:
    """The upper bound on the duality gap that the certificate implies, with no further pass over X."""
    slack = fit.slacks[0]
    if l2 > 0:
        return slack @ slack / (2 * l2)
    # The residuals, shrunk by this share, are feasible for the dual.
    share = most / (l1 + most) if (most := slack.max()) else most
    return share**2 * fit.deviances[0] / 2 + np.abs(fit.coefs[0, 0]) @ (share * l1 + (1 - share) * slack)


class ElasticNet(_SingleFit, linear_model.ElasticNet):
    """scikit-learn's `ElasticNet`, with its parameters and attributes, solved and certified by shrinkage.

    It minimises `|y - Xw|^2 / (2 n) + alpha * (l1_ratio * |w|_1 + (1 - l1_ratio) * |w|^2 / 2)`.
    `selection`, `random_state`, `warm_start`, `copy_X` and `precompute` only choose a route to that
    optimum, and have no effect. `dual_gap_` is the bound that the certificate implies.
    """


class Lasso(_SingleFit, linear_model.Lasso):
    """scikit-learn's `Lasso`, with its parameters and attributes, solved and certified by shrinkage.

    It minimises `|y - Xw|^2 / (2 n) + alpha * |w|_1`. See `ElasticNet` for the parameters without effect.
    """


class ElasticNetCV(_CrossValidatedFit, linear_model.ElasticNetCV):
    """scikit-learn's `ElasticNetCV`, with its grids, folds and attributes, solved and certified by shrinkage.

    `n_jobs` is the most cores to use; by default all.
    """


class LassoCV(_CrossValidatedFit, linear_model.LassoCV):
    """scikit-learn's `LassoCV`, with its grid, folds and attributes, solved and certified by shrinkage.

    `n_jobs` is the most cores to use; by default all.
    """
