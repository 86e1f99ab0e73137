"""A problem learns any transforms on a fold's training rows, and replays them on the held-out ones."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.testing import assert_allclose

from shrinkage.designs.transforms import Imputation, Transform, Transforms
from shrinkage.matrices import Dense
from shrinkage.problem.inputs import build_problem
from shrinkage.problem.options import Options


@dataclass(frozen=True, eq=False)
class SquaredDistances(Transform):
    """From the means, which are NaN unless the gaps were filled first."""

    means: object = None

    def learn(self, design):
        block = design.whole()
        return replace(self, means=np.average(block.x.to_array(), axis=0, weights=block.response.weights))

    def apply(self, x):
        return Dense((x.to_array() - self.means) ** 2)


def test_each_transform_learns_from_the_training_rows_and_the_steps_before_it():
    random = np.random.default_rng(0)
    X, train = random.normal(size=(20, 3)), np.arange(20) < 14
    X[[1, 17], 0] = np.nan
    problem, _ = build_problem(X, random.normal(size=20), Options())
    problem = problem.learning(problem.design, Transforms((Imputation(), SquaredDistances())))
    fold, means = problem.on_rows(train), np.nanmean(X[train], axis=0)
    expected = np.nan_to_num(X - means) ** 2
    assert_allclose(fold.design.whole().x.to_array(), expected, atol=1e-14)
    assert_allclose(problem.rows_for(fold, ~train).whole().x.to_array(), expected[~train], atol=1e-14)
    assert problem.n_gaps == 2
