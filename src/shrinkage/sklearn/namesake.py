"""What the namesakes share: scikit-learn's arguments, translated into the core's."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from numbers import Number
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from sklearn import get_config
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import process_routing

from shrinkage import penalties
from shrinkage._support.arrays import Array
from shrinkage.api import fit
from shrinkage.errors import InputError, Row
from shrinkage.matrices import as_matrix
from shrinkage.models.path import Path
from shrinkage.penalties.base import TrainingColumns
from shrinkage.penalties.terms import Terms
from shrinkage.problem.alignment import refuse_misaligned
from shrinkage.sklearn.conventions import check_parameters, checked_arrays, checked_weights
from shrinkage.sklearn.small import Fits, SmallProblem

# scikit-learn's `tol` bounds a duality gap and may be 0. Ours is never looser than the core's default, nor
# tighter than rounding error lets a certificate be.
_LOOSEST, _TIGHTEST = 1e-4, 1e-9


@dataclass(frozen=True, eq=False, repr=False)
class _UnscaledElasticNet(penalties.ElasticNet):
    """The elastic net with `c = 1`, in every fold: its ridge part is not relative to the spread of y."""

    def terms(self, columns: TrainingColumns) -> Terms:
        return super().terms(replace(columns, response_deviation=1.0))


def penalty_of(estimator: Any, l1_ratio: float) -> penalties.Penalty:
    """The penalty for which the core's lambda is scikit-learn's alpha in a mean loss."""
    lower = 0.0 if getattr(estimator, "positive", False) else None
    if l1_ratio in (0, 1):
        return (penalties.Lasso if l1_ratio else penalties.Ridge)(lower=lower)
    return _UnscaledElasticNet(float(l1_ratio), lower=lower)


def options_of(estimator: Any) -> dict[str, Any]:
    """The arguments of `shrinkage.fit` that an estimator's parameters stand for."""
    jobs = getattr(estimator, "n_jobs", None)
    return {
        "standardize": False,
        "intercept": estimator.fit_intercept,
        "tol": min(max(getattr(estimator, "tol", _LOOSEST), _TIGHTEST), _LOOSEST),
        "max_iter": getattr(estimator, "max_iter", None),
        "threads": None if jobs is None else effective_n_jobs(jobs),
    }


@contextmanager
def training_data(
    estimator: Any, X: Any, y: Any, sample_weight: Any, multi_output: bool = True
) -> Iterator[tuple[Array, Array, Array | None]]:
    """Check the parameters and the data, and give X, y and the weights as arrays.

    X is not searched for NaN beforehand, since the core meets any in its first pass.
    """
    check_parameters(estimator)
    refuse_misaligned(X, y=y, sample_weight=sample_weight)
    X, y = checked_arrays(estimator, X, y, multi_output)
    if (shape := np.shape(getattr(estimator, "precompute", False))) not in ((), (X.shape[1],) * 2):
        raise InputError(
            f"X has {X.shape[1]} columns, but the Gram matrix in `precompute` has shape {shape}. Leave it out."
        )
    if isinstance(sample_weight, Number):
        sample_weight = np.full(X.shape[0], sample_weight)
    try:
        yield X, y, checked_weights(sample_weight, X.shape[0])
    except InputError:
        if found := as_matrix(X).first_nonfinite():
            row, column, value = found
            raise InputError(
                f"X contains NaN or infinity: column {column} is {value}",
                Row(row),
                ". Remove that row, or put an imputer ahead of this estimator in a Pipeline.",
                column=column,
            ) from None
        raise


def fit_once(
    estimator: Any, X: Array, y: Array, weights: Array | None, lambda_: float, l1_ratio: float
) -> Fits:
    """The fit at one of the core's lambdas. Several targets share their selection, so they are for ridge."""
    options, positive = options_of(estimator), getattr(estimator, "positive", False)
    small = SmallProblem.of(X, y, weights, estimator.fit_intercept)
    if small is not None and (fits := small.fit(lambda_, l1_ratio, positive, options["tol"])):
        return fits
    penalty = penalty_of(estimator, l1_ratio)
    return fits_of(fit(X, y, penalty=penalty, lambdas=lambda_, weights=weights, **options), [0])


def fits_of(path: Path, places: Any) -> Fits:
    """Those of a path's fits."""
    problem, slopes = path.require_problem("An estimator"), path.slopes[places].transpose(0, 2, 1)
    coefs = np.zeros((*slopes.shape[:2], problem.design.n_columns))
    coefs[:, :, path.columns] = slopes
    violations = (path.kkt * problem.solver.null.kkt_scale.divisor(path.lambdas))[places]
    slacks = violations[:, None] * problem.scaling.deviations
    return Fits(coefs, path.constants[places], path.iterations[places], path.deviance[places], slacks)


def routed(estimator: Any, weights: Array | None, params: dict[str, Any]) -> tuple[dict[str, Any], Any]:
    """The metadata for the splitter and for the scorer, if scikit-learn's routing is on."""
    if not get_config()["enable_metadata_routing"]:
        if params:
            raise InputError(
                f"`fit` takes {list(params)} only after sklearn.set_config(enable_metadata_routing=True)."
            )
        return {}, None
    routes = process_routing(estimator, "fit", sample_weight=weights, **params)
    return dict(routes.splitter.split), dict(routes.scorer.score) if "scorer" in routes else None


def index_pairs(estimator: Any, X: Array, y: Array, metadata: dict[str, Any]) -> list[tuple[Array, Array]]:
    """The training and the held-out rows of each fold; a count means consecutive folds, unshuffled."""
    try:
        return list(check_cv(estimator.cv).split(X, y, **metadata))
    except ValueError as error:
        raise InputError(str(error)) from None


def set_coefficients(estimator: Any, coef: Any, intercept: Any, X: Array, y: Array) -> None:
    """Store (targets, columns) and (targets,) in the shapes and the precision that scikit-learn gives."""
    estimator.coef_ = np.array(coef[0] if len(coef) == 1 else coef, dtype=X.dtype)
    intercept = np.array(intercept, dtype=X.dtype)
    estimator.intercept_ = (intercept[0] if y.ndim == 1 else intercept) if estimator.fit_intercept else 0.0
