"""Cross-validation: each fold learns from its training rows alone and solves the full-data grid."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage._support.progress import Progress
from shrinkage.designs.base import Design
from shrinkage.designs.moments import Moments, sum_moments
from shrinkage.errors import InputError
from shrinkage.models.fitting import fit_path
from shrinkage.models.path import Path
from shrinkage.models.warning import warn_uncertified
from shrinkage.penalties import Penalty
from shrinkage.problem.problem import Problem
from shrinkage.tuning.folds import Folding, Split, in_memory
from shrinkage.tuning.metrics import Metric, score_rows, squared_error_from
from shrinkage.tuning.result import CrossValidation
from shrinkage.tuning.unseen import mixing_unseen

# Below this many cells of X a fold is mostly interpreter time, which threads cannot share.
_LEAST_PARALLEL_CELLS = 20_000

Advance = Callable[[int], None] | None


class FoldScore(NamedTuple):
    """One fold's score at each lambda, its weight, and the state of its fits."""

    scores: Array
    weight: float
    converged: Array
    finite: Array


class Fold:
    """One split of a problem: what its training rows teach, and the scoring of paths on the held-out rows."""

    def __init__(self, problem: Problem, split: Split, threads: int = 1) -> None:
        self.whole, self.split = problem, split
        self.rows: Design | None = None
        self.removed: Moments | None = None
        if split.complementary and problem.incomplete is None:
            self.rows, total = problem.design.held_out(split.test), problem.moments
            self.removed = sum_moments(self.rows, problem.family, total.shift, total.products is not None)
        self.problem = problem.on_rows(split.train, threads, self.removed)

    def fit(self, penalty: Penalty, lambdas: Array, advance: Advance = None) -> Path:
        """Fit the training rows."""
        try:
            return fit_path(with_penalty(self.problem, penalty), lambdas, advance=advance)
        except InputError as error:
            raise in_a_fold(error) from None

    def held_out(self) -> Design:
        """The held-out rows, imputed as the training rows teach."""
        if self.rows is None:
            self.rows = self.whole.rows_for(self.problem, self.split.test)
        return self.rows

    def score(self, path: Path, metric: Metric) -> FoldScore:
        """Score a path that was fitted to the training rows."""
        path, errors, removed = mixing_unseen(path), None, self.removed
        if removed is not None and removed.products is not None and metric.is_squared_error:
            errors, weight = squared_error_from(removed, path), removed.weight
        if not path.family.rowwise and metric.additive:
            errors, weight = self._partial_likelihood(path, metric)
        elif errors is None:
            errors, weight = score_rows(metric, path, self.held_out())
        return FoldScore(errors / weight, weight, path.converged, path.finite)

    def _partial_likelihood(self, path: Path, metric: Metric) -> tuple[Array, float]:
        """What the held-out rows add to the deviance (Verweij and van Houwelingen); it needs no event."""
        response, fold, split = self.whole.design.response, self.problem, self.split
        both = response if split.complementary else response.reweighted(split.train | split.test)
        deviance, _ = score_rows(metric, path, fold.design.with_response(both))
        return deviance - path.deviance * fold.moments.weight, float(response.weights @ split.test)


def in_a_fold(error: InputError, part: str = "the training rows of a fold") -> InputError:
    """The error of a fit to part of the rows, which all rows together do not raise."""
    return InputError(f"In {part}: {error} Merge or remove what is that rare.")


def with_penalty(problem: Problem, penalty: Penalty) -> Problem:
    """The same rows under `penalty`, sharing their moments."""
    return problem if penalty is problem.penalty else problem.changed(penalty=penalty)


def fold_workers(design: Design, tasks: int) -> int:
    """How many folds to fit at once."""
    return min(design.threads, tasks) if design.n_rows * design.n_columns > _LEAST_PARALLEL_CELLS else 1


def blended(path: Path, blend: float | None) -> Path:
    """The relaxed path, or for None the path itself."""
    return path if blend is None else path.relaxed(blend)


def score_paths(
    problem: Problem,
    paths: Sequence[Path],
    splits: Sequence[Split],
    metric: Metric,
    blends: Sequence[float | None] = (None,),
    advance: Advance = None,
) -> list[tuple[CrossValidation, Array]]:
    """Cross-validate each path of `problem`, at each blend, on the same folds. It never warns.

    Beside each result it returns which lambdas have a finite fit everywhere.
    """
    workers = fold_workers(problem.design, len(splits))

    def run(split: Split) -> list[FoldScore]:
        fold = Fold(problem, split, problem.design.threads // workers)
        fits = (fold.fit(path.penalty, path.lambdas, advance) for path in paths)
        return [fold.score(blended(fit, blend), metric) for fit in fits for blend in blends]

    folds = problem.design.map_folds(run, splits, workers)
    candidates = [blended(path, blend) for path in paths for blend in blends]
    return [
        _collect(path, splits, scores, metric)
        for path, scores in zip(candidates, zip(*folds, strict=True), strict=True)
    ]


def _collect(
    path: Path, splits: Sequence[Split], folds: Sequence[FoldScore], metric: Metric
) -> tuple[CrossValidation, Array]:
    scores, weights, converged, finite = (np.array(values) for values in zip(*folds, strict=True))
    repeats = np.array([split.repeat for split in splits])
    defined = defined_folds(scores, repeats, metric)
    curve = scores[defined], weights[defined], repeats[defined], converged.all(axis=0) & path.converged
    result = CrossValidation(*curve, metric.maximize, path, metric.name, splits=tuple(splits))
    return result, finite.all(axis=0) & path.finite


def defined_folds(scores: Array, repeats: Array, metric: Metric) -> Array:
    """Which folds have a score; AUC, for one, has none in a fold of one class."""
    defined = ~np.isnan(scores).all(axis=1)
    if np.bincount(repeats, defined).min() < 2:
        raise InputError(
            f"The {metric.name} is defined in fewer than 2 folds. Use fewer folds, or the deviance."
        )
    return defined


def validate(
    problem: Problem,
    splits: Sequence[Split],
    metric: Metric,
    lambdas: Array | None,
    n_lambdas: int,
    penalties: Sequence[Penalty] = (),
    blends: Sequence[float | None] = (None,),
    folding: Folding | None = None,
) -> CrossValidation:
    """Fit all rows, then score each split on the same grid. Of several penalties or blends the best wins."""
    if not metric.additive:
        in_memory(problem, f"The {metric.name}, unlike the deviance,")
    penalties = penalties or [problem.penalty]
    steps = len(penalties) * (len(splits) + 1) * (n_lambdas if lambdas is None else len(lambdas))
    with Progress("Cross-validating", steps) as progress:
        paths = [
            fit_path(with_penalty(problem, own), lambdas, n_lambdas, progress.advance) for own in penalties
        ]
        scored = score_paths(problem, paths, splits, metric, blends, progress.advance)
    settings = [
        ({"l1_ratio": penalty.mixing} if len(penalties) > 1 else {})
        | ({} if blend is None else {"blend": blend})
        for penalty in penalties
        for blend in blends
    ]
    results = [
        replace(result, folding=folding or Folding(n_folds=result.n_folds), setting=setting)
        for (result, _), setting in zip(scored, settings, strict=True)
    ]
    best = int(np.argmin([_least_error(result) for result in results])) if len(results) > 1 else 0
    # A losing refit that separates is no news; a fit that was cut short might have won.
    failed = [i for i, (result, finite) in enumerate(scored) if (finite & ~result.converged).any()]
    result, finite = scored[failed[0] if failed and results[best].converged.all() else best]
    warn_uncertified(result.lambdas, result.converged, finite, " in the full fit or a fold")
    return replace(results[best], candidates=tuple(results)) if len(results) > 1 else results[0]


def _least_error(result: CrossValidation) -> float:
    errors = -result.mean if result.maximize else result.mean
    return float(errors[result.converged & np.isfinite(errors)].min(initial=np.inf))
