"""Nested cross-validation of one search: each fold chooses its own setting and lambda from its training rows."""

from collections.abc import Sequence

from shrinkage.errors import InputError
from shrinkage.problem.problem import Problem
from shrinkage.tuning.chance import with_evidence
from shrinkage.tuning.folds import Folding, Split
from shrinkage.tuning.held_out import FoldRows, HeldOut, predict_fold
from shrinkage.tuning.resampling import Fold
from shrinkage.tuning.result import Search
from shrinkage.tuning.validation import best_setting

# As many as the outer ones, so that the choice is the one being judged; but the work grows with their square.
_MOST_INNER_FOLDS = 10


def nested_held_out(
    problem: Problem, splits: Sequence[Split], folding: Folding, search: Search, rule: str | None
) -> HeldOut:
    """The held-out rows, each predicted by a model whose tuning never saw it."""
    strata, plan = problem.family.strata(problem.design.loaded("`nested=True`").response.y), search.plan
    if plan is None:
        raise InputError("`nested=True` needs the result of `cross_validate`.")
    plan.require_repeatable()

    def predict(fold: Fold) -> FoldRows:
        inner = plan.inner_splits(fold.split.train, strata, min(folding.n_folds, _MOST_INNER_FOLDS))
        best, scored = best_setting(fold.problem, inner, search)
        tuned = scored[best][0] if rule else with_evidence(scored[best][0])
        return predict_fold(fold, tuned.path, tuned.index(rule))

    return HeldOut.of(problem, splits, folding, predict)
