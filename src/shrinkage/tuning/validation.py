"""Cross-validation: the fit to all rows and the folds go down one grid together, stage by stage."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage._support.progress import Progress
from shrinkage.errors import InputError
from shrinkage.models.fitting import AutomaticGrid, Grid, start_walk
from shrinkage.models.path import Path
from shrinkage.models.warning import warn_uncertified
from shrinkage.penalties import Penalty
from shrinkage.problem.problem import Problem
from shrinkage.solvers.path.walk import Advance
from shrinkage.solvers.solution import Solution, join
from shrinkage.tuning.borrowing import Lender
from shrinkage.tuning.curve import Curve
from shrinkage.tuning.folds import Folding, FoldPlan, Split, repeats_of
from shrinkage.tuning.metrics import Metric
from shrinkage.tuning.patience import Patience, Verdict
from shrinkage.tuning.resampling import Fold, FoldScore, Resampler, blended, with_penalty
from shrinkage.tuning.result import CrossValidation, Search


class _Search:
    """One penalty's way down its grid: the fits to all rows, and each fold's scores at each blend."""

    def __init__(self, problem: Problem, grid: Grid, metric: Metric) -> None:
        self.problem, (self.lambdas, self.walk) = problem, start_walk(problem, grid)
        self.fits: list[Solution] = []
        self.stages: list[Array] = []  # each as (blends, [scores, converged, finite], folds, lambdas)
        self.weights, self.maximize = np.empty(0), metric.maximize
        self.end, self.stop_reason = Verdict(len(self.lambdas))
        self.lender, self.patience = Lender.of(problem), None
        self.walk.guide = self.lender
        if isinstance(grid, AutomaticGrid) and grid.stop_early:
            self.patience = Patience(problem, self.lambdas, metric.smooth)
        self.stage = slice(0, self.patience.stage_end() if self.patience else self.end)

    @property
    def more(self) -> bool:
        """Whether another stage may follow this one."""
        return self.stage.stop < self.end

    def fit(self, advance: Advance) -> None:
        """Solve this stage on all rows. The grid ends where that path does."""
        if self.lender is not None:
            self.lender.begin_stage()
        self.fits.append(fit := self.walk.extend(self.lambdas[self.stage], advance, self.more))
        if fit.stop_reason:
            self.end, self.stop_reason = self.stage.start + len(fit.lambdas), fit.stop_reason

    def record(self, folds: Sequence[Sequence[FoldScore]], repeats: Array) -> None:
        """Take each fold's scores in this stage, and choose the next, which is empty at the end."""
        self.weights = np.array([fold[0].weight for fold in folds])
        found = [[(own.scores, own.converged, own.finite) for own in fold] for fold in folds]
        self.stages.append(np.array(found).transpose(1, 2, 0, 3))
        done = until = min(self.stage.stop, self.end)
        if self.patience is not None:
            curves = []
            for scores, converged, _ in np.concatenate(self.stages, axis=3)[..., :done]:
                rows = ~np.isnan(scores).all(axis=1)
                curves.append(
                    Curve(
                        scores[rows], self.weights[rows], repeats[rows], converged.all(axis=0), self.maximize
                    )
                )
            until, reason = self.patience.review(curves, *self._training())
            if reason and until < self.end:
                self.end, self.stop_reason = until, reason
        self.stage = slice(done, min(until, self.end))

    def _training(self) -> tuple[Array, Array]:
        """The deviance of each fit to all rows, and the share that it uses of the coordinates that can be zero."""
        solver = self.problem.solver
        optional = solver.terms.movable & ~solver.terms.smooth
        sizes = np.concatenate(
            [(fit.coefs != 0) @ optional[fit.coordinates].astype(float) for fit in self.fits]
        )
        losses = np.concatenate([fit.losses for fit in self.fits])
        return losses - solver.saturated_loss, sizes / max(1, np.count_nonzero(optional))

    def path(self) -> Path:
        """The fit to all rows, up to the end."""
        solution = join(self.fits) if len(self.fits) > 1 else self.fits[0]
        if len(solution.lambdas) > self.end:
            solution = join([solution.rows(slice(self.end))])
        return Path.of(self.problem, replace(solution, stop_reason=self.stop_reason))


def score_penalties(
    problem: Problem,
    splits: Sequence[Split],
    metric: Metric,
    grid: Grid,
    penalties: Sequence[Penalty],
    blends: Sequence[float | None] = (None,),
    advance: Advance = None,
) -> list[tuple[CrossValidation, Array]]:
    """Cross-validate each penalty, at each blend, on the same folds. It never warns.

    Beside each result it returns which lambdas have a finite fit everywhere.
    """
    resampler = Resampler(problem, splits)
    repeats = repeats_of(splits)
    # The fit to all rows goes first, on all cores, and spares the folds any lambdas past its end. On a stream it
    # runs beside them instead, to share their passes.
    beside = problem.design.streamed
    searches = active = [_Search(with_penalty(problem, penalty), grid, metric) for penalty in penalties]

    def fit_all_rows() -> None:
        for search in active:
            search.fit(advance)
            resampler.make_way(search.walk.nbytes)
            room = resampler.room(search.walk.nbytes) / len(active) if search.more else 0
            if search.walk.nbytes > room:
                search.walk.release(room)

    def fit_fold(fold: Fold) -> list[list[list[FoldScore]]]:
        scores, parts = [], fold.parts
        for search, (lambdas, more) in zip(active, plans, strict=True):
            path = fold.fit(search.problem.penalty, lambdas, advance, more, search.lender)
            paths = [blended(path, blend) for blend in blends]
            scores.append([[part.score(own, metric) for own in paths] for part in parts])
        goes_on = any(more for _, more in plans)
        fold.suspend(goes_on and resampler.room(fold.solving_bytes), goes_on * resampler.least_room)
        return scores

    while active:
        if not beside:
            fit_all_rows()
            for search in active:  # which may have ended with the last stage
                search.stage = slice(search.stage.start, min(search.stage.stop, search.end))
            if not (active := [search for search in active if search.stage.start < search.end]):
                break
        plans = [(search.lambdas[search.stage], search.more) for search in active]
        folds = resampler.stage(fit_fold, fit_all_rows if beside else None)
        for search, scores in zip(active, zip(*folds, strict=True), strict=True):
            search.record([part for parts in scores for part in parts], repeats)
        active = [search for search in active if search.stage.start < search.end]

    results = []
    for search in searches:
        path, found = search.path(), np.concatenate(search.stages, axis=3)[..., : search.end]
        for blend, (scores, converged, finite) in zip(blends, found, strict=True):
            own, rows = blended(path, blend), defined_folds(scores, repeats, metric)
            curve = scores[rows], search.weights[rows], repeats[rows], converged.all(axis=0) & own.converged
            result = CrossValidation(*curve, metric.maximize, own, metric.name, splits=tuple(splits))
            results.append((result, finite.all(axis=0) & own.finite))
    return results


def defined_folds(scores: Array, repeats: Array, metric: Metric) -> Array:
    """Which folds have a score; AUC, for one, has none in a fold of one class."""
    defined = ~np.all(np.isnan(scores), axis=1)
    if np.bincount(repeats, defined).min() < 2:
        raise InputError(
            f"The {metric.name} is defined in fewer than 2 folds. Use fewer folds, or the deviance."
        )
    return defined


def validate(
    problem: Problem,
    splits: Sequence[Split],
    metric: Metric,
    grid: Grid,
    penalties: Sequence[Penalty] = (),
    blends: Sequence[float | None] = (None,),
    plan: FoldPlan | None = None,
) -> CrossValidation:
    """Fit all rows and score each split on the same grid. Of several penalties or blends the best wins."""
    if not metric.additive:
        problem.design.loaded(f"The {metric.name}, unlike the deviance,")
    search = Search(metric, grid, tuple(penalties or [problem.penalty]), tuple(blends), plan)
    with Progress("Cross-validating", len(search.penalties) * (len(splits) + 1) * len(grid)) as progress:
        best, scored = best_setting(problem, splits, search, progress.advance)
    # A losing refit that separates is no news; a fit that was cut short might have won.
    failed = [i for i, (result, finite) in enumerate(scored) if (finite & ~result.converged).any()]
    result, finite = scored[failed[0] if failed and scored[best][0].converged.all() else best]
    warn_uncertified(result.lambdas, result.converged, finite, " in the full fit or a fold")
    results = tuple(result for result, _ in scored)
    return replace(results[best], candidates=results) if len(results) > 1 else results[0]


def best_setting(
    problem: Problem, splits: Sequence[Split], search: Search, advance: Advance = None
) -> tuple[int, list[tuple[CrossValidation, Array]]]:
    """What `score_penalties` gives, with each result's setting, after the position of the best. It never warns."""
    penalties, blends, plan = search.penalties, search.blends, search.plan
    scored = score_penalties(problem, splits, search.metric, search.grid, penalties, blends, advance)
    folding = Folding(n_folds=len(splits)) if plan is None else plan.record(splits, problem.family)
    settings = [
        ({"l1_ratio": penalty.mixing} if len(penalties) > 1 else {})
        | ({} if blend is None else {"blend": blend})
        for penalty in penalties
        for blend in blends
    ]
    scored = [
        (replace(result, folding=folding, setting=setting, search=search), finite)
        for (result, finite), setting in zip(scored, settings, strict=True)
    ]
    return int(np.argmin([result.errors.min() for result, _ in scored])) if len(scored) > 1 else 0, scored
