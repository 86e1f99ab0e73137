"""Held-out predictions and their scores against plain loops, and the single validation split."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model, metrics
from sklearn.model_selection import KFold, PredefinedSplit

import shrinkage as sh
from shrinkage.sklearn import LassoCV

FOLDS = np.arange(120) % 4


@pytest.fixture
def table():
    random = np.random.default_rng(0)
    X = random.normal(size=(120, 4))
    table = pd.DataFrame(X, columns=list("abcd"), index=[f"r{row}" for row in random.permutation(120)])
    return table.assign(y=X[:, 0] - X[:, 1] + random.normal(size=120))


def test_predictions_keep_the_index_and_the_places_of_dropped_rows(table):
    table.iloc[[2, 50], [1, 4]] = np.nan
    complete = table.dropna()
    for run in (sh.cross_validate, lambda *data, **options: sh.compare(*data, 3, n_lambdas=5, **options)):
        predicted = run(table, "y", missing="drop").held_out_predictions()
        pd.testing.assert_series_equal(
            predicted, run(complete, "y").held_out_predictions().reindex(table.index)
        )
    plain = sh.cross_validate(
        table.to_numpy()[:, :4], table.y.to_numpy(), missing="drop"
    ).held_out_predictions()
    assert np.flatnonzero(np.isnan(plain)).tolist() == [2, 50]
    classes = sh.cross_validate(complete.assign(y=pd.qcut(complete.y, 3, list("xyz"))), "y", 3, n_lambdas=4)
    assert classes.held_out_predictions().columns.tolist() == list("xyz")


def test_scores_are_those_of_the_held_out_predictions(table):
    table["y"] = table.y > 0.5
    cv = sh.cross_validate(table, "y", FOLDS)
    result, predicted = cv.evaluate("min"), cv.held_out_predictions("min")
    assert_allclose(result.metrics["auc"], metrics.roc_auc_score(table.y, predicted))
    assert_allclose(result.metrics["deviance"], cv.mean[cv.index("min")], rtol=1e-4)
    shares = [table.y[fold != FOLDS].mean() for fold in FOLDS]
    assert_allclose(result.null["deviance"], 2 * metrics.log_loss(table.y, shares))
    assert_array_equal(cv.predict(table, "min", kind="link"), cv.model("min").predict(table, kind="link"))
    empty = cv.evaluate("null")
    assert (empty.metrics["skill"], empty.metrics["auc"]) == (0, pytest.approx(0.5))
    with pytest.raises(sh.InputError, match="pickle"):
        pickle.loads(pickle.dumps(cv)).evaluate()


def test_held_out_survival_is_that_of_a_fit_without_the_row(table):
    table = table.assign(y=np.exp(table.y), died=np.arange(120) % 5 > 0, site=np.arange(120) % 3)
    outcome, options = sh.Survival("y", "died", strata="site"), {"lambdas": 0.05, "tol": 1e-9}
    curves = sh.cross_validate(table, outcome, FOLDS, **options).held_out_survival([0.5, 2])
    assert curves.index.equals(table.index)
    for fold in range(4):
        model = sh.fit(table[fold != FOLDS], outcome, **options)[0]
        assert_allclose(curves[fold == FOLDS], model.survival(table[fold == FOLDS], [0.5, 2]), atol=1e-7)


@pytest.mark.parametrize("rule", [None, "min"])
def test_nesting_repeats_the_whole_search_on_the_training_rows(table, rule):
    table.iloc[::7, 0] = np.nan
    options = {"l1_ratio": [0.5, 1], "n_lambdas": 12, "missing": "impute", "tol": 1e-8}
    cv, expected = sh.cross_validate(table, "y", KFold(4), **options), np.empty(120)
    for train, test in KFold(4).split(table):
        expected[test] = sh.cross_validate(table.iloc[train], "y", KFold(4), **options).predict(
            table.iloc[test], rule
        )
    assert_allclose(cv.held_out_predictions(rule, nested=True), expected, atol=1e-6)
    assert_allclose(
        cv.evaluate(rule, nested=True).metrics["mse"], np.mean((table.y - expected) ** 2), rtol=1e-6
    )


def test_the_scores_of_a_comparison_are_those_of_its_predictions(table):
    result = sh.compare(table, "y", 3, n_lambdas=5, penalty=sh.penalties.Lasso(factors={"a": 2}))
    assert_allclose([result.evaluate(method).metrics["mse"] for method in result.methods], result.mean)
    assert pickle.loads(pickle.dumps(result)).held_out == ()


def test_nesting_takes_the_flattery_out_of_noise():
    draws = np.random.default_rng(0).normal(size=(25, 40, 61))
    results = [
        sh.cross_validate(rows[:, 1:], rows[:, 0], 4, n_lambdas=8, lambda_min_ratio=0.2) for rows in draws
    ]
    flattered = np.mean([cv.evaluate("min").metrics["skill"] for cv in results])
    nested = np.mean([cv.evaluate(nested=True).metrics["skill"] for cv in results])
    assert -0.03 < nested < 0.005 < flattered


@pytest.mark.parametrize(
    ("options", "units"),
    [
        ({"repeats": 2}, np.arange(120)),
        ({"groups": np.arange(120) % 30}, np.arange(120) % 30),
        ({"folds": "blocked"}, np.arange(120) // 12),
        ({"folds": "blocked", "n_folds": 2, "groups": np.arange(120) % 20}, np.arange(120) % 20 // 2),
    ],
)
def test_intervals_keep_together_what_the_folds_did(table, options, units):
    rows = sh.cross_validate(table, "y", lambdas=0.1, **options).evaluate().rows
    assert_array_equal(rows.units, units[rows.positions])


@pytest.mark.parametrize(
    "folds", [0.25, [(np.arange(90), np.arange(90, 120))], PredefinedSplit(FOLDS // 3 - 1)]
)
def test_a_single_split_scores_one_fit(table, folds):
    cv = sh.cross_validate(table, "y", folds, n_lambdas=10)
    (split,) = cv.splits
    path = sh.fit(table[split.train], "y", lambdas=cv.lambdas)
    errors = [np.mean((model.predict(table[split.test]) - table.y[split.test]) ** 2) for model in path]
    assert_allclose(cv.mean, errors, rtol=1e-4)
    assert (split.test.sum(), cv.n_folds, cv.evaluate().n_rows) == (30, 10, 30)
    assert cv.index("1se") < cv.index("min")
    assert cv.scheme.startswith("one ")


def test_a_single_split_serves_the_estimators(table):
    X, pair = table.drop(columns="y"), [(np.arange(87), np.arange(87, 120))]
    ours, theirs = (
        kind(cv=pair, alphas=10, tol=1e-9).fit(X, table.y) for kind in (LassoCV, linear_model.LassoCV)
    )
    assert_allclose(ours.mse_path_, theirs.mse_path_, rtol=1e-6)


def test_a_single_split_balances_classes_and_keeps_groups(table):
    rare, groups = np.arange(120) % 6 == 0, np.arange(120) // 4
    (split,) = sh.cross_validate(table, rare, 0.25, n_lambdas=2).splits
    assert rare[split.test].sum() == 5
    (split,) = sh.cross_validate(table, "y", 0.2, groups, n_lambdas=2).splits
    assert set(np.bincount(groups[split.test])) == {0, 4}
    assert sh.compare(table, "y", 0.3, n_lambdas=5).evaluate("lasso").n_rows == 36
    with pytest.raises(sh.InputError, match="too near 0 or 1"):
        sh.cross_validate(table, "y", 0.001)


@pytest.mark.parametrize("folds", [4, 0.25])
def test_streamed_rows_get_the_same_scores(table, tmp_path, folds):
    table.assign(y=table.y > 0).to_parquet(file := tmp_path / "rows.parquet", index=False, row_group_size=50)
    streamed, loaded = (
        sh.cross_validate(file, "y", folds, n_lambdas=5, tol=1e-8, memory=own) for own in ("10kB", None)
    )
    assert streamed.path.problem.design.streamed
    assert_allclose(streamed.fold_scores, loaded.fold_scores, rtol=1e-6)
    pd.testing.assert_frame_equal(
        streamed.evaluate("min").to_frame(), loaded.evaluate("min").to_frame(), rtol=1e-5
    )
