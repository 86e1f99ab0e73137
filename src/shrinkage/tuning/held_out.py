"""Out-of-fold predictions at one lambda, and the prediction intervals that their errors give."""

from collections.abc import Sequence

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage._support.blas import single_threaded_blas
from shrinkage.errors import InputError
from shrinkage.models.margins import Margins
from shrinkage.problem.problem import Problem
from shrinkage.tuning.folds import Split
from shrinkage.tuning.resampling import Fold, Resampler, blended
from shrinkage.tuning.unseen import mixing_unseen


def held_out_links(
    problem: Problem, splits: Sequence[Split], lambdas: Array, blend: float | None
) -> tuple[Array, Array]:
    """The held-out rows of each split, and their linear predictors (outputs, rows) at the last lambda."""
    problem.design.loaded("Predicting held-out rows")

    def predict(fold: Fold) -> Array:
        path = blended(fold.fit(problem.penalty, lambdas), blend)
        return fold.held_out.eta(mixing_unseen(path).predictor([-1]))[0]

    with single_threaded_blas():
        links = Resampler(problem, splits).map(predict)
    return np.concatenate([np.flatnonzero(split.test) for split in splits]), np.concatenate(links, axis=1)


def held_out_means(problem: Problem, splits: Sequence[Split], lambdas: Array, blend: float | None) -> Array:
    """Each row's mean prediction over the folds that held it out."""
    rows, links = held_out_links(problem, splits, lambdas, blend)
    count = problem.design.n_rows
    with np.errstate(invalid="ignore"):
        sums = np.array([np.bincount(rows, mean, count) for mean in problem.family.mean(links)])
        means = sums / np.bincount(rows, minlength=count)
    if problem.per_exposure is not None:  # amounts, as from `predict`
        means *= problem.per_exposure
    return means[0] if len(means) == 1 else means.T


def conformal_margins(
    problem: Problem, splits: Sequence[Split], lambdas: Array, blend: float | None
) -> Margins:
    """The margins of prediction intervals, from the held-out errors at the last lambda."""
    family = problem.family
    if not family.continuous or family.n_outputs > 1:
        raise InputError("Prediction intervals need one continuous response: the gaussian or gamma family.")
    rows, links = held_out_links(problem, splits, lambdas, blend)
    response = problem.design.response
    used = response.weights[rows] > 0
    rows, errors = rows[used], family.link(response.y[0, rows[used]]) - links[0, used]
    counts = 1 / np.bincount(rows)[rows]  # a row counts once, however many repeats held it out
    return Margins.of(errors, counts, response.weights[rows] * problem.weight_unit, not family.quadratic)
