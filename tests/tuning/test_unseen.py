"""Levels that only held-out rows have are predicted as unseen levels of new rows are."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import shrinkage as sh


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"unpenalized": ["state"]},
        {"interactions": ["state:x", "kind:state"]},
        {"interactions": ["state:x", "kind:state"], "lambdas": 0},
        {"family": "poisson", "unpenalized": ["state"]},
    ],
)
def test_folds_of_whole_groups_equal_a_plain_loop(options):
    random, state = np.random.default_rng(0), np.arange(360) % 6
    table = pd.DataFrame(
        {"x": random.normal(size=360), "kind": random.choice(list("abc"), 360), "state": state}
    )
    table["y"] = random.poisson(np.exp(state / 3 + 0.3 * table.x))
    options = {"categorical": ["state"], "lambdas": 0.02, "tol": 1e-9} | options
    expected = np.empty(360)
    for level in range(6):
        model = sh.fit(table[state != level], "y", **options)[0]
        expected[state == level] = model.predict(table[state == level], unseen="ignore")
    result = sh.cross_validate(table, "y", folds="state", metric="mse", **options)
    assert_allclose(result.mean, np.mean((expected - table.y) ** 2), rtol=1e-6)
    assert_allclose(result.held_out_predictions("min"), expected, rtol=1e-6)
