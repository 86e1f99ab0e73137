"""`cross_validate`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from shrinkage._support.arrays import as_vector
from shrinkage._support.blas import single_threaded_blas
from shrinkage.errors import InputError
from shrinkage.families import Family
from shrinkage.models.fitting import grid_of, is_unpenalized
from shrinkage.models.relaxing import BLENDS
from shrinkage.penalties import Penalty
from shrinkage.problem.inputs import build_problem
from shrinkage.problem.options import Options, TuningOptions, entry_point
from shrinkage.problem.problem import Problem
from shrinkage.problem.storage import is_npy, is_table
from shrinkage.tuning.chance import with_evidence
from shrinkage.tuning.folds import ORDERED, FoldPlan, fold_kind, make_splits
from shrinkage.tuning.metrics import as_metric
from shrinkage.tuning.result import CrossValidation
from shrinkage.tuning.validation import validate

MOST_SETTINGS = 100


@entry_point
def cross_validate(
    X: Any,
    y: Any,
    folds: Any = 10,
    groups: Any = None,
    repeats: int = 1,
    metric: Any = None,
    seed: int = 0,
    *,
    n_folds: int | None = None,
    gap: int = 0,
    maximize: bool = False,
    l1_ratio: Any = None,
    relax: Any = False,
    stop_early: bool = True,
    lambdas: Any = None,
    n_lambdas: int = 100,
    max_nonzero: int | None = None,
    lambda_min_ratio: float | None = None,
    family: str | Family | None = None,
    penalty: str | Penalty = "lasso",
    weights: Any = None,
    offset: Any = None,
    standardize: bool = True,
    intercept: bool = True,
    unpenalized: Any = (),
    tol: float = 1e-4,
    max_iter: int | None = None,
    solver: str = "auto",
    threads: int | None = None,
    exposure: Any = None,
    missing: str = "error",
    drop: Sequence[str] = (),
    categorical: Sequence[str] = (),
    interactions: Any = False,
    smooth: bool = False,
    formula: str | None = None,
    memory: int | str | None = None,
    device: str | None = None,
) -> CrossValidation:
    """Fit a path and estimate its error on held-out rows.

    Centring, scaling, imputation, knots, adaptive weights and a negative binomial's theta are learned inside each
    fold. A table's column that is named by `folds` or `groups` is not a predictor.

    Parameters
    ----------
    X, y
        As for `fit`, like `lambdas` and every option after it.
    folds : int, float, array-like, str or splitter
        A number of random folds, balanced over classes or events; one label per row, or the name of a column
        of them; "blocked" for contiguous blocks of rows; "forward" to predict each block from earlier rows
        only; a scikit-learn splitter; or a list of (training rows, held-out rows). A share, such as 0.2, holds
        out one random validation set.
    groups : array-like or str, optional
        Rows with the same label stay in one fold. With "blocked" and "forward" the labels are time steps.
    repeats : int
        How many times to draw random folds. The curves are averaged.
    metric : str or callable, optional
        "deviance" (the default; for Gaussian, "mse"), "mse", "mae", "misclassification", "auc", "brier",
        "concordance", the default of Huber ("robust_mse"), quantile ("pinball") and ordinal ("rps") fits, or a
        function `(y, predicted, weights) -> score`.
    seed : int
        Fixes the random folds.
    n_folds : int, optional
        The number of "blocked" or "forward" folds; 10 by default.
    gap : int
        For those folds: how many rows, or groups, next to the held-out block do not train.
    maximize : bool
        Whether a larger value of a callable metric is better.
    l1_ratio : float or sequence of float, optional
        The elastic net's ratio, or several to choose among on the same folds.
    relax : bool or sequence of float
        Also choose a blend of the penalised fit (1) and the unpenalised refit of its columns (0).
    stop_early : bool
        End the automatic grid once the held-out score is clearly past its best, or where `fit` would;
        `stop_reason` says which.

    Returns
    -------
    CrossValidation
    """
    arguments = locals()
    return cross_validate_with(X, y, Options.among(arguments), TuningOptions.among(arguments))


def cross_validate_with(X: Any, y: Any, options: Options, tuning: TuningOptions) -> CrossValidation:
    """`cross_validate`, given its options as objects."""
    grid, relax = grid_of(options), options.relax
    given = {name: getattr(own, name) for own in (tuning, options) for name in own.__match_args__}
    switch = relax is None or isinstance(relax, bool | np.bool_)
    blends = (BLENDS if relax else [None]) if switch else _shares(relax, "relax")
    if is_unpenalized(grid):
        options = replace(options, identified=True)
    with single_threaded_blas():
        problem, plan = planned_problem(X, y, options, tuning)
        ratios = [] if tuning.l1_ratio is None else _shares(tuning.l1_ratio, "l1_ratio")
        penalties = [problem.penalty.with_l1_ratio(ratio) for ratio in ratios]
        if penalties:
            problem = replace(problem, penalty=penalties[0])
        metric = as_metric(tuning.metric, problem.family, tuning.maximize)
        result = validate(problem, make_splits(problem, plan), metric, grid, penalties, blends, plan)
        return with_evidence(_remembering(result, {"X": X, "y": y} | given))


def _remembering(result: CrossValidation, arguments: dict[str, Any]) -> CrossValidation:
    """The result with the arguments that give it, and each of its candidates with those that give that alone."""
    candidates = []
    for own in result.candidates:
        alone = {"relax" if name == "blend" else name: [value] for name, value in own.setting.items()}
        candidates.append(replace(own, arguments=arguments | alone))
    return replace(result, arguments=arguments, candidates=tuple(candidates))


def planned_problem(X: Any, y: Any, options: Options, tuning: TuningOptions) -> tuple[Problem, FoldPlan]:
    """Build the problem and its `FoldPlan`. The labels of folds and groups may be column names."""
    folds = tuning.folds
    labelled = fold_kind(folds) == "labels" and (isinstance(folds, str) or not np.isscalar(folds))
    if labelled and isinstance(folds, str) and not is_table(X) and not is_npy(folds):
        FoldPlan(folds)  # an array has no such column: say what `folds` may be
    if tuning.groups is not None and fold_kind(folds) in ORDERED:
        options = replace(options, groups_are_times=True)
    problem, found = build_problem(X, y, options, folds=folds if labelled else None, groups=tuning.groups)
    scheme = tuning.n_folds, tuning.gap, tuning.repeats, tuning.seed
    return problem, FoldPlan(found.get("folds", folds), found.get("groups"), *scheme)


def _shares(values: Any, name: str) -> list[float]:
    """Distinct numbers between 0 and 1, the largest first."""
    shares = np.unique(as_vector(np.atleast_1d(values), f"`{name}`"))[::-1]
    if not 1 <= len(shares) <= MOST_SETTINGS or shares[0] > 1 or shares[-1] < 0:
        raise InputError(f"`{name}` must hold 1 to {MOST_SETTINGS} numbers between 0 and 1, not {values!r}.")
    return shares.tolist()
