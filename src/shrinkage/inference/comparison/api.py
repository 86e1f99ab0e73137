"""`compare`: which method suits the data, and how well it predicts, by nested cross-validation."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Unpack

import numpy as np

from shrinkage._support.arguments import require_choice, whole_number
from shrinkage._support.arrays import Array
from shrinkage._support.blas import single_threaded_blas
from shrinkage.errors import InputError
from shrinkage.inference.comparison.result import Comparison
from shrinkage.inference.comparison.verdict import COLLINEAR, NULL
from shrinkage.inference.correlation import collinear_share
from shrinkage.models.fitting import AutomaticGrid, Grid, fit_path
from shrinkage.models.path import Path
from shrinkage.models.warning import warn_uncertified
from shrinkage.penalties import ElasticNet, Lasso, Penalty, Ridge, as_penalty
from shrinkage.problem.naming import with_names_spread
from shrinkage.problem.options import ModelKeywords, Options, TuningOptions, entry_point
from shrinkage.problem.problem import Problem
from shrinkage.tuning.api import planned_problem
from shrinkage.tuning.curve import RULES, Curve
from shrinkage.tuning.folds import Split, make_splits, repeats_of
from shrinkage.tuning.held_out import FoldRows, HeldOut, predict_fold
from shrinkage.tuning.metrics import Metric, as_metric
from shrinkage.tuning.resampling import Fold, Resampler, null_lambda
from shrinkage.tuning.validation import defined_folds, score_penalties


@entry_point
def compare(
    X: Any,
    y: Any,
    folds: Any = 10,
    groups: Any = None,
    repeats: int = 1,
    metric: Any = None,
    seed: int = 0,
    *,
    penalties: Sequence[str | Penalty] = (),
    rule: str = "min",
    inner_folds: int = 5,
    n_folds: int | None = None,
    gap: int = 0,
    maximize: bool = False,
    n_lambdas: int = 50,
    **options: Unpack[ModelKeywords],
) -> Comparison:
    """Compare the null model, the unpenalised fit, ridge, the lasso and the elastic net on the same folds.

    Each method chooses its grid and its lambda inside the training rows, by folds of the same kind, so the
    scores do not flatter as the minimum of a cross-validation curve does.

    Parameters
    ----------
    X, y, **options
        As for `fit`. With `unpenalized` columns, the null model is the fit to those alone.
    folds, groups, repeats, metric, seed, n_folds, gap, maximize
        As for `cross_validate`.
    penalties : sequence of str or Penalty
        Further methods.
    rule : {"min", "1se", "paired-1se"}
        How each method chooses its lambda.
    inner_folds, n_lambdas : int
        The folds and the grid from which it chooses.

    Returns
    -------
    Comparison
    """
    require_choice(rule, RULES, "rule")
    whole_number(inner_folds, "inner_folds", 2)
    tuning = TuningOptions.among(locals())
    extra = [penalties] if isinstance(penalties, str | Penalty) else list(penalties)
    named = _named(extra + ([options.pop("penalty")] if "penalty" in options else []))
    with single_threaded_blas():
        problem, plan = planned_problem(X, y, Options(**options), tuning)
        named = {
            name: with_names_spread(own, problem.schema, problem.design.n_columns)
            for name, own in named.items()
        }
        response = problem.design.loaded("`compare`").response
        strata, grid = problem.family.strata(response.y), AutomaticGrid(n_lambdas)
        metric, splits = as_metric(metric, problem.family, maximize), make_splits(problem, plan)

        def tune(own: Problem, train: Array) -> list[_Tuned]:
            inner = plan.inner_splits(train, strata, inner_folds)
            return _tune(own, inner, list(named.values()), metric, rule, grid)

        def run(fold: Fold) -> _Outcome:
            tuned = tune(fold.problem, fold.split.train)
            paths, parts = [own.path for own in tuned], fold.parts
            return _Outcome(
                [
                    [np.nan if path is None else part.score(path, metric).scores[0] for path in paths]
                    for part in parts
                ],
                [response.weights @ part.split.test for part in parts],
                [None if path is None else predict_fold(fold, path) for path in paths],
                [own.reason for own in tuned],
                np.concatenate([own.uncertified for own in tuned]),
            )

        final = tune(problem, response.weights > 0)
        outcomes = Resampler(problem, splits).map(run, "Comparing")
        if final[1].path is not None and problem.schema is not None and problem.schema.levels:
            # The same predictions, from coefficients that are identified: contrasts with a first level.
            options["unpenalized"] = ()
            contrasts, _ = planned_problem(X, y, Options(**options, identified=True), tuning)
            final[1] = _certified(fit_path(contrasts, np.zeros(1)), 0)
        collinear = collinear_share(problem, COLLINEAR)

    names = (NULL, "least_squares" if problem.family.quadratic else "unpenalized", *named)
    reasons = zip(*(outcome.reasons for outcome in outcomes), (own.reason for own in final), strict=True)
    omitted = {name: next(filter(None, own)) for name, own in zip(names, reasons, strict=True) if any(own)}
    if NULL in omitted or len(omitted) == len(names) - 1:
        name = NULL if NULL in omitted else "lasso"
        raise InputError(f"There is nothing to compare: for the {name} model, {omitted[name]}.")
    failed = np.concatenate([own.uncertified for own in final] + [own.uncertified for own in outcomes])
    warn_uncertified(failed, failed < 0, failed >= 0, " in some folds, so a method may be tuned badly")
    kept = [position for position, name in enumerate(names) if name not in omitted]
    scores = np.concatenate([outcome.scores for outcome in outcomes])[:, kept]
    weights, repeat = np.concatenate([outcome.weights for outcome in outcomes]), repeats_of(splits)
    folding = plan.record(splits, problem.family)
    predicted = list(zip(*(own.rows for own in outcomes), strict=True))
    defined = defined_folds(scores, repeat, metric)
    curve = Curve(
        scores[defined], weights[defined], repeat[defined], np.ones(len(kept), bool), metric.maximize
    )
    held_out_ratio = sum(split.test.sum() for split in splits) / sum(split.train.sum() for split in splits)
    return Comparison(
        methods=tuple(names[position] for position in kept),
        curve=curve,
        metric=metric.name,
        perfect=metric.perfect,
        folding=folding,
        rule=rule,
        overlap=float(np.sqrt(1 + min(curve.n_folds, folding.n_folds) * held_out_ratio)),
        models=tuple(own.path[0] for own in map(final.__getitem__, kept) if own.path is not None),
        omitted=omitted,
        collinear_share=collinear,
        held_out=tuple(HeldOut.joined(problem, splits, folding, predicted[position]) for position in kept),
    )


_UNCERTIFIED = "no fit is certified (raise `max_iter` or `tol`)"


class _Tuned(NamedTuple):
    """A path of the one fit that a method ends with, or why there is none."""

    path: Path | None
    reason: str | None = None
    uncertified: Array = np.empty(0)  # the lambdas that it could not choose for want of iterations


class _Outcome(NamedTuple):
    """One fold: the scores and weight of each of its parts, and for each method its predictions or its failure."""

    scores: list[list[float]]
    weights: list[float]
    rows: list[FoldRows | None]
    reasons: list[str | None]
    uncertified: Array


def _named(extra: Sequence[str | Penalty]) -> dict[str, Penalty]:
    named: dict[str, Penalty] = {penalty.name: penalty for penalty in (Ridge(), Lasso(), ElasticNet())}
    for given in extra:
        penalty = as_penalty(given)
        name = penalty.name if isinstance(given, str) or penalty.name not in named else repr(penalty)
        named[f"{name} {len(named)}" if name in named and not isinstance(given, str) else name] = penalty
    return named


def _tune(
    problem: Problem, splits: list[Split], penalties: list[Penalty], metric: Metric, rule: str, grid: Grid
) -> list[_Tuned]:
    """The null model, the unpenalised fit, and each penalty at the lambda that `splits` choose."""
    tuned = [_certified(fit_path(problem, null_lambda(problem)), 0)]
    if np.count_nonzero(problem.columns.usable) + problem.intercept < problem.moments.count:
        tuned.append(_certified(fit_path(problem, np.zeros(1)), 0))
    else:
        tuned.append(_Tuned(None, "there are too few training rows for that many columns"))
    for result, finite in score_penalties(problem, splits, metric, grid, penalties):
        found = (
            _certified(result.path, result.index(rule)) if result.can_choose else _Tuned(None, _UNCERTIFIED)
        )
        tuned.append(found._replace(uncertified=result.lambdas[finite & ~result.converged]))
    return tuned


def _certified(path: Path, index: int) -> _Tuned:
    if not path.converged[index]:
        if not path.finite[index]:
            return _Tuned(None, "the columns separate the response")
        return _Tuned(None, _UNCERTIFIED, path.lambdas[[index]])
    return _Tuned(Path.of(path.require_problem("A comparison"), path.solution(index)))
