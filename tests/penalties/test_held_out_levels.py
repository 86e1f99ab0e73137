"""A level that only held-out rows have changes nothing that a fold learns."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import shrinkage as sh
from shrinkage.penalties import PENALTIES, GroupLasso


def table(levels):
    rng = np.random.default_rng(0)
    x, k = rng.normal(size=120), rng.choice(list(levels), 120)
    y = 2 * (k == "p") + 0.5 * x + rng.normal(size=120)
    return pd.DataFrame({"x": x, "k": k, "y": y, "fold": np.arange(120) % 4})


@pytest.mark.parametrize("levels", ["pq", "pqr"])
@pytest.mark.parametrize("penalty", [*PENALTIES, GroupLasso(within=0.5, l1_ratio=0.7)], ids=str)
def test_a_fold_is_fitted_as_its_training_rows_alone_would_be(penalty, levels):
    rows = table(levels)
    rows.loc[20::4, "k"] = list("ayzyz" * 5)  # in fold 0 only, before and after the other levels
    options = {"penalty": penalty, "lambdas": [0.2], "tol": 1e-8}
    held_out = sh.cross_validate(rows, "y", folds="fold", **options).held_out_predictions()
    alone = sh.fit(rows[rows.fold > 0], "y", drop="fold", **options)[0]
    assert_allclose(held_out[::4], alone.predict(rows[::4], unseen="ignore"), atol=1e-6)


def test_levels_without_weight_change_neither_the_grid_nor_the_fit():
    rows = table("pqr").drop(columns="fold").assign(weight=np.arange(120) < 30)
    rows.loc[30:, "k"] = [f"z{i % 40}" for i in range(90)]
    whole, alone = (
        sh.fit(part.astype({"weight": float}), "y", penalty="group_lasso", weights="weight", categorical="k")
        for part in (rows, rows[:30])
    )
    assert_allclose(whole.lambdas, alone.lambdas)
    assert_allclose(whole.coefs[:, :4], alone.coefs, atol=1e-4)
