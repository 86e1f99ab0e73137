"""A path refers to the user's arrays, so it must notice when they are overwritten."""

import numpy as np
import pytest

import shrinkage as sh


def test_a_new_lambda_is_refused_after_x_is_rescaled_in_place():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(60, 5)), rng.random(60) < 0.5
    path = sh.fit(X, y, "binomial")
    before = path[20].coef
    X *= 2
    with pytest.raises(sh.InputError, match="changed after the fit"):
        path.at(0.0123)
    assert np.array_equal(path[20].coef, before)


def test_a_baseline_hazard_is_refused_after_x_is_centred_in_place():
    rng = np.random.default_rng(0)
    X = rng.normal(3, size=(60, 5))
    path = sh.fit(X, sh.Survival(rng.exponential(size=60), np.ones(60)), "cox")
    X -= X.mean(axis=0)
    with pytest.raises(sh.InputError, match="changed after the fit"):
        path[20]
