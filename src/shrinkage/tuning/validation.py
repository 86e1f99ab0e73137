"""Cross-validation: each fold learns from its training rows alone and solves the full-data grid."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from shrinkage.arrays import Array
from shrinkage.designs.in_memory import MemoryDesign
from shrinkage.designs.moments import sum_moments
from shrinkage.errors import InputError
from shrinkage.models.fitting import fit_path
from shrinkage.models.path import Path
from shrinkage.models.problem import Problem
from shrinkage.models.warning import warn_uncertified
from shrinkage.progress import Progress
from shrinkage.threads import parallel_map
from shrinkage.tuning.folds import Split
from shrinkage.tuning.metrics import Metric, score_rows, squared_error_from
from shrinkage.tuning.result import CrossValidation

# Below this many cells of X a fold is mostly interpreter time, which threads cannot share.
_LEAST_PARALLEL_CELLS = 20_000


class FoldScore(NamedTuple):
    """One fold's score at each lambda, its weight, and the state of its fits."""

    scores: Array
    weight: float
    converged: Array
    finite: Array


def validate(
    problem: Problem, splits: list[Split], metric: Metric, lambdas: Array | None, n_lambdas: int
) -> CrossValidation:
    """Fit all rows, then score each split on the same grid."""
    design = problem.design
    with Progress(
        "Cross-validating", (len(splits) + 1) * (n_lambdas if lambdas is None else len(lambdas))
    ) as progress:
        path = fit_path(problem, lambdas, n_lambdas, progress.advance)
        workers = (
            min(design.threads, len(splits))
            if design.n_rows * design.n_columns > _LEAST_PARALLEL_CELLS
            else 1
        )

        def run(split: Split) -> FoldScore:
            return score_split(
                problem, split, path.lambdas, metric, design.threads // workers, progress.advance
            )

        folds = parallel_map(run, splits, workers)
    scores, weights, converged, finite = (np.array(values) for values in zip(*folds, strict=True))
    converged = converged.all(axis=0) & path.converged
    warn_uncertified(path.lambdas, converged, finite.all(axis=0) & path.finite, " in the full fit or a fold")
    defined = ~np.isnan(scores).all(axis=1)
    if defined.sum() < 2:
        raise InputError(
            f"The {metric.name} is defined in fewer than 2 folds. Use fewer folds, or the deviance."
        )
    return CrossValidation(path, metric.name, metric.maximize, scores[defined], weights[defined], converged)


def score_split(
    problem: Problem,
    split: Split,
    lambdas: Array,
    metric: Metric,
    threads: int,
    advance: Callable[[int], None],
) -> FoldScore:
    """Fit one fold and score its held-out rows."""
    rows = removed = None
    if split.complementary and problem.incomplete is None:
        rows, total = problem.design.held_out(split.test), problem.moments
        removed = sum_moments(rows, problem.family, total.shift, total.products is not None)
    try:
        fold = problem.on_rows(split.train, threads, removed)
        path = fit_path(fold, lambdas, advance=advance)
    except InputError as error:
        raise InputError(
            f"In the training rows of a fold: {error} Merge or remove what is that rare."
        ) from None
    errors = None
    if (
        removed is not None
        and removed.products is not None
        and metric.name in ("mse", "deviance")
        and metric.additive
    ):
        errors, weight = squared_error_from(removed, path), removed.weight
    if not problem.family.rowwise and metric.additive:
        errors, weight = _partial_likelihood(problem, fold, split, path, metric)
    elif errors is None:
        errors, weight = score_rows(metric, path, rows or problem.rows_for(fold, split.test))
    return FoldScore(errors / weight, weight, path.converged, path.finite)


def _partial_likelihood(
    problem: Problem, fold: Problem, split: Split, path: Path, metric: Metric
) -> tuple[Array, float]:
    """What the held-out rows add to the deviance (Verweij and van Houwelingen), defined even with no event."""
    assert isinstance(problem.design, MemoryDesign) and isinstance(fold.design, MemoryDesign)
    response = problem.design.response
    both = response if split.complementary else response.reweighted(split.train | split.test)
    deviance, _ = score_rows(metric, path, MemoryDesign(fold.design.x, both, rowwise=False))
    return deviance - path.deviance * fold.moments.weight, float(response.weights @ split.test)
