"""`Ridge` and `RidgeCV`. Their alpha goes with a sum of squares, so it is lambda times the total weight."""

from collections.abc import Callable
from functools import partial
from inspect import signature
from typing import Any, Self

import numpy as np
from sklearn import linear_model
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import check_scoring

from shrinkage._support.arrays import Array, as_vector, require
from shrinkage._support.blas import single_threaded_blas
from shrinkage.errors import InputError
from shrinkage.models.fitting import fit_path
from shrinkage.models.leverage import Leverage
from shrinkage.models.path import Path
from shrinkage.models.warning import warn_uncertified
from shrinkage.problem.inputs import build_problem
from shrinkage.problem.options import Options
from shrinkage.problem.problem import Problem
from shrinkage.sklearn.conventions import AlignedScore
from shrinkage.sklearn.namesake import (
    fit_once,
    fits_of,
    index_pairs,
    options_of,
    routed,
    set_coefficients,
    training_data,
)
from shrinkage.sklearn.small import Fits, SmallProblem
from shrinkage.tuning.folds import make_splits
from shrinkage.tuning.resampling import Fold


class Ridge(AlignedScore, linear_model.Ridge):
    """scikit-learn's `Ridge`, with its parameters and attributes, solved and certified by shrinkage.

    It minimises `|y - Xw|^2 + alpha * |w|^2`. `solver`, `random_state` and `copy_X` only choose a route to
    that optimum, and have no effect.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit. `alpha` may hold one value for each column of y."""
        with training_data(self, X, y, sample_weight) as (X, y, weights):
            targets, alphas = y.reshape(len(y), -1), _as_alphas(self.alpha, "alpha")
            if len(alphas) not in (1, targets.shape[1]):
                raise InputError(f"y has {targets.shape[1]} targets, but `alpha` has {len(alphas)} values.")
            lambdas = alphas / (len(y) if weights is None else weights.sum())
            # Targets with the same alpha share one factorisation.
            parts = [targets] if len(lambdas) == 1 else targets.T
            fits = [
                fit_once(self, X, part, weights, one, 0) for part, one in zip(parts, lambdas, strict=True)
            ]
        coefs = np.vstack([own.coefs[0] for own in fits])
        set_coefficients(self, coefs, np.hstack([own.intercepts[0] for own in fits]), X, y)
        self.n_iter_ = np.repeat([own.iterations[0] for own in fits], len(coefs) // len(fits))
        self.solver_ = "shrinkage"
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.array_api_support, tags.input_tags.sparse = False, True
        return tags


class RidgeCV(AlignedScore, linear_model.RidgeCV):
    """scikit-learn's `RidgeCV`, with its parameters and attributes, solved and certified by shrinkage.

    By default alpha is chosen by the exact leave-one-out error. `gcv_mode` only chooses a route to that
    error, and has no effect.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Choose alpha and fit all rows. `params` are routed to the splitter and the scorer."""
        with training_data(self, X, y, sample_weight) as (X, y, weights):
            alphas = _as_alphas(self.alphas, "alphas")
            for_splitter, for_scorer = routed(self, weights, params)
            if self.cv is None:
                require(alphas > 0, alphas, "alphas", "leave-one-out needs values above 0")
                fits, predictions = self._leave_one_out(alphas, X, y, weights)
                scores = self._scores_of(predictions, X, y, weights, for_scorer)
                best = chosen = scores.argmax(axis=0)
            elif self.store_cv_results or self.alpha_per_target:
                raise InputError("`store_cv_results` and `alpha_per_target` need `cv=None`.")
            else:
                pairs, scorer = index_pairs(self, X, y, for_splitter), self._scorer(weights, for_scorer)
                with single_threaded_blas():
                    problem = self._problem(X, y, weights)
                    scores = self._mean_over_folds(problem, alphas, pairs, X, y, scorer)
                    best, chosen = np.where(np.isnan(scores), -np.inf, scores).argmax(), np.intp(0)
                    fits = fits_of(*_solve(problem, alphas[[best]]))
        self.alpha_ = alphas[best] if np.ndim(best) else float(alphas[best])
        self.best_score_ = scores.max(axis=0) if np.ndim(best) else float(scores[best])
        targets = np.arange(fits.coefs.shape[1])
        set_coefficients(self, fits.coefs[chosen, targets], fits.intercepts[chosen, targets], X, y)
        return self

    def _problem(self, X: Array, y: Array, weights: Array | None) -> Problem:
        return build_problem(X, y, Options(penalty="ridge", weights=weights, **options_of(self)))[0]

    def _leave_one_out(self, alphas: Array, X: Array, y: Array, weights: Array | None) -> tuple[Fits, Array]:
        """The fits, and each row's prediction by the fit to all others, as (alphas, targets, rows)."""
        small = SmallProblem.of(X, y, weights, self.fit_intercept)
        total = len(y) if weights is None else weights.sum()
        if small is not None and (found := small.leave_one_out(alphas / total, options_of(self)["tol"])):
            return found
        with single_threaded_blas():
            path, places = _solve(self._problem(X, y, weights), alphas)
            chunks = [eta[:, :, response.weights > 0] for _, response, eta in Leverage(path).left_out()]
        predictions = np.concatenate(chunks, axis=2)
        if weights is not None and not weights.all():  # a row of weight zero is left out already
            counted = predictions
            predictions = path.predict(X).reshape(len(y), len(path), -1).transpose(1, 2, 0)
            predictions[:, :, weights > 0] = counted
        return fits_of(path, places), predictions[places]

    def _scorer(self, weights: Array | None, metadata: dict[str, Any] | None) -> Callable[..., float]:
        """`(estimator, X, y, rows) -> score`, with the weights or the routed metadata of those rows."""
        scorer = check_scoring(self, self.scoring or "r2")
        if metadata is None:
            takes = "sample_weight" in signature(getattr(scorer, "_score_func", scorer)).parameters
            metadata = {"sample_weight": weights} if takes else {}
        given = {name: np.asarray(values) for name, values in metadata.items() if values is not None}
        return lambda model, X, y, rows: scorer(model, X, y, **{name: given[name][rows] for name in given})

    def _scores_of(self, results: Array, X: Array, y: Array, weights: Array | None, metadata: Any) -> Array:
        """From predictions, the score of each alpha: (alphas,) or, if each target has its own, (alphas, targets)."""
        targets = y.reshape(len(y), -1).T
        apart = self.alpha_per_target and len(targets) > 1
        if self.scoring is None:
            results -= targets
            results *= results
            if weights is not None:
                results *= weights
            scores = -results.mean(axis=2 if apart else (1, 2))
        else:
            score = partial(self._scorer(weights, metadata), _Predicted(), rows=slice(None))
            if apart:
                scores = np.array([list(map(score, own, targets)) for own in results])
            else:
                scores = np.array([score(own.T.reshape(y.shape), y) for own in results])
        if self.store_cv_results:
            self.cv_results_ = results.T.reshape(*y.shape, -1).astype(X.dtype, copy=False)
        return scores

    def _mean_over_folds(
        self, problem: Problem, alphas: Array, pairs: Any, X: Array, y: Array, scorer: Callable[..., float]
    ) -> Array:
        model, scores = Ridge(fit_intercept=self.fit_intercept), []
        model.n_features_in_ = X.shape[1]
        for split in make_splits(problem, pairs, 0):
            fits = fits_of(*_solve(Fold(problem, split, problem.design.threads).problem, alphas))
            rows = np.flatnonzero(split.test)
            held_out = X[rows], y[rows], rows
            for model.alpha, coefs, intercepts in zip(alphas, fits.coefs, fits.intercepts, strict=True):
                set_coefficients(model, coefs, intercepts, X, y)
                scores.append(scorer(model, *held_out))
        return np.reshape(scores, (-1, len(alphas))).mean(axis=0)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.array_api_support = False
        return tags


class _Predicted(RegressorMixin, BaseEstimator):
    """Lets a scorer, which wants an estimator, score predictions that are already made."""

    def predict(self, predictions: Array) -> Array:
        return predictions


def _as_alphas(values: Any, name: str) -> Array:
    alphas = as_vector(np.atleast_1d(values), name)
    if not len(alphas):
        raise InputError(f"`{name}` is empty; give at least one value.")
    require(alphas >= 0, alphas, name, "it cannot be negative")
    return alphas


def _solve(problem: Problem, alphas: Array) -> tuple[Path, Array]:
    """The fits at `alphas`, and the place of each alpha on their path."""
    distinct, places = np.unique(-alphas, return_inverse=True)
    path = fit_path(problem, np.abs(distinct) / (problem.moments.weight * problem.weight_unit))
    warn_uncertified(path.lambdas, path.converged, path.finite)
    return path, places
