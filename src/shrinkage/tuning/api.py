"""`cross_validate`."""

from typing import Any

from shrinkage.models.fitting import as_lambdas
from shrinkage.models.inputs import build_problem
from shrinkage.threads import single_threaded_blas
from shrinkage.tuning.folds import make_splits
from shrinkage.tuning.metrics import as_metric
from shrinkage.tuning.result import CrossValidation
from shrinkage.tuning.validation import validate


def cross_validate(
    X: Any,
    y: Any,
    folds: Any = 10,
    *,
    metric: Any = None,
    maximize: bool = False,
    seed: int = 0,
    lambdas: Any = None,
    n_lambdas: int = 100,
    **options: Any,
) -> CrossValidation:
    """Fit a path and estimate its error on held-out rows.

    Centring, scaling, imputation and a negative binomial's theta are learned inside each fold.

    Parameters
    ----------
    X, y, lambdas, n_lambdas, **options
        As for `fit`.
    folds : int or array-like
        The number of random folds, balanced over classes or events, or one fold label per row.
    metric : str or callable, optional
        "deviance" (the default; for Gaussian, "mse"), "mse", "mae", "misclassification", "auc", "brier",
        "concordance", or a function `(y, predicted, weights) -> score`.
    maximize : bool
        Whether a larger value of a callable metric is better.
    seed : int
        Fixes the random folds.

    Returns
    -------
    CrossValidation
    """
    grid = None if lambdas is None else as_lambdas(lambdas)
    with single_threaded_blas():
        problem, extras = build_problem(
            X, y, extras={"folds": None if isinstance(folds, int) else folds}, **options
        )
        splits = make_splits(problem, extras.get("folds", folds), seed)
        return validate(problem, splits, as_metric(metric, problem.family, maximize), grid, n_lambdas)
