"""Prediction intervals, relative risks and survival curves for new rows."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import shrinkage as sh
from shrinkage.models.evaluation.ranking import concordance


def weighted_rows(family, rows, seed, precise=True):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(size=(rows, 3)), columns=list("abc"))
    table["w"] = random.choice([1, 10, 100], rows)
    precision = table.w if precise else np.full(rows, 4)
    if family == "gamma":
        return table.assign(y=random.gamma(precision, np.exp(table.a) / precision))
    return table.assign(y=table.a + random.normal(size=rows) / np.sqrt(precision))


@pytest.mark.parametrize("precise", [True, False], ids=["precisions", "counts of rows"])
@pytest.mark.parametrize("family", ["gaussian", "gamma"])
def test_intervals_cover_at_each_weight(family, precise):
    cv = sh.cross_validate(weighted_rows(family, 4000, 0, precise), "y", 3, family=family, weights="w")
    new = weighted_rows(family, 20_000, 1, precise)
    lower, upper = cv.model(intervals=True).predict_interval(new, 0.9).T
    assert_allclose(new.y.between(lower, upper).groupby(new.w).mean(), 0.9, atol=0.025)


@pytest.mark.parametrize("family", ["gaussian", "gamma"])
def test_the_weights_of_new_rows_are_required_and_keep_their_units(family, tmp_path):
    table = weighted_rows(family, 200, 0)
    X, w = table[list("abc")].to_numpy(), table.w.to_numpy()
    model, scaled = (
        sh.cross_validate(X, table.y, 3, family=family, weights=w * unit).model(intervals=True)
        for unit in (1, 1e9)
    )
    model.save(tmp_path / "model.json")
    expected = model.predict_interval(X, weights=w)
    assert_array_equal(sh.load(tmp_path / "model.json").predict_interval(X, weights=w), expected)
    assert_allclose(scaled.predict_interval(X, weights=w * 1e9), expected, rtol=1e-6)
    assert_array_equal(model.predict_interval(X, weights=10)[w == 10], expected[w == 10])
    assert (model.predict_interval(X, weights=0)[:, 1] > 1e100).all()
    with pytest.raises(sh.InputError, match="give `weights`"):
        model.predict_interval(X)
    with pytest.raises(sh.InputError, match="cannot be negative"):
        model.predict_interval(X, weights=-1)
    with pytest.raises(sh.InputError, match="Leave out `weights`"):
        sh.cross_validate(X, table.y, 3, family=family).model(intervals=True).predict_interval(X, weights=w)


def patients(rows=200):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"x": random.normal(size=rows), "year": random.uniform(1990, 2020, rows)})
    time = random.exponential(np.exp(-table.x - 0.05 * (table.year - 2005)))
    return table, np.ceil(10 * time) / 10, random.random(rows) < 0.8


def test_relative_risks_are_centred_on_the_weighted_training_means():
    table, time, died = patients()
    weights, offset = np.arange(len(table)) % 3, np.linspace(5, 6, len(table))
    model = sh.fit(table, sh.Survival(time, died), "cox", weights=weights, offset=offset, lambdas=0.01)[0]
    eta = table @ model.coef + offset
    assert_allclose(model.predict(table, offset), np.exp(eta - np.average(eta, weights=weights)))
    assert model.intercept == 0


def test_held_out_risks_of_different_folds_can_be_pooled():
    table, time, died = patients()
    cv, moved = (
        sh.cross_validate(rows, sh.Survival(time, died), 5, family="cox", metric="concordance", n_lambdas=20)
        for rows in (table, table - [0, 2005])
    )
    risks, ones = cv.held_out_predictions("min"), np.ones(len(table))
    assert_allclose(risks, moved.held_out_predictions("min"), rtol=1e-3)
    pooled = concordance(risks, np.stack([time, died, -ones, ones]), ones)
    assert pooled == pytest.approx(cv.mean.max(), abs=0.02)


def test_survival_is_unknown_past_the_follow_up_of_each_stratum(tmp_path):
    table, time, died = patients()
    site = np.where(np.arange(len(table)) % 2, "long", "short")
    end = np.where(site == "short", 1.05, 3.05)
    outcome = sh.Survival(np.minimum(time, end), died & (time < end), strata=site)
    path = sh.fit(table, outcome, "cox", lambdas=0.01)
    path[0].save(tmp_path / "model.json")
    for model in (path[0], sh.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(path))[0]):
        with pytest.warns(UserWarning, match="ends at time 1.05 in stratum 'short'"):
            curves = model.survival(table[:2], [1.05 + 1e-15, 1.06, 3.05, 100], ["short", "long"])
        assert np.isnan(curves).tolist() == [[False, True, True, True], [False, False, False, True]]


@pytest.mark.parametrize("late", [False, True], ids=["from 0", "late entry"])
def test_times_that_differ_by_rounding_are_tied(late, tmp_path):
    table, time, died = patients()
    ages = np.random.default_rng(1).uniform(40, 70, (2, len(time))).round(1)
    start = np.floor(5 * time) / 10
    exact = sh.Survival(time, died, start if late else None)
    rough = sh.Survival(ages[0] + time - ages[0], died, ages[1] + start - ages[1] if late else None)
    options = {"family": "cox", "lambdas": [0.05, 0.01], "folds": 3, "tol": 1e-8}
    first, second = (sh.cross_validate(table, y, metric="concordance", **options) for y in (exact, rough))
    assert_allclose(second.path.coefs, first.path.coefs, rtol=1e-10)
    assert_allclose(second.fold_scores, first.fold_scores)
    curves = first.path[1].survival(table, [0.1, 0.3])
    assert_allclose(second.path[1].survival(table, [0.1 - 1e-13, 0.3 - 1e-13]), curves)
    np.save(tmp_path / "x.npy", table)
    streamed = sh.fit(tmp_path / "x.npy", rough, "cox", lambdas=[0.05, 0.01], tol=1e-8, memory="1MB")
    assert_allclose(streamed.coefs, first.path.coefs, rtol=1e-5)


@pytest.mark.parametrize("change", [lambda t: t * 1e-12, lambda t: t + 1.7e9, lambda t: t**12])
def test_distinct_times_stay_distinct_in_any_units(change):
    table, time, died = patients()
    first, second = (sh.fit(table, sh.Survival(t, died), "cox", lambdas=0.01) for t in (time, change(time)))
    assert_allclose(second.coefs, first.coefs)


def test_a_series_in_another_order_is_refused():
    table = weighted_rows("gamma", 100, 0)
    X, given = table[list("abc")], {"offset": table.b, "exposure": table.w, "weights": table.w}
    model = sh.cross_validate(X, table.y, 3, family="gamma", n_lambdas=5, **given).model(intervals=True)
    cox = sh.fit(X, sh.Survival(table.y, table.b.to_numpy() > 0, strata=table.w), "cox", lambdas=0.1)[0]
    for role, values in given.items():
        with pytest.raises(sh.InputError, match="another order"):
            model.predict_interval(X, **given | {role: values[::-1]})
    with pytest.raises(sh.InputError, match="another order"):
        model.predict(X, table.b[::-1], exposure=1)
    with pytest.raises(sh.InputError, match="another order"):
        cox.survival(X, [1], table.w[::-1])


def test_gamma_amounts_with_an_exposure_cover_at_each_exposure():
    old, new = (weighted_rows("gamma", rows, rows).eval("y = y * w") for rows in (4000, 20_000))
    cv = sh.cross_validate(old, "y", 3, family="gamma", exposure="w", n_lambdas=20)
    lower, upper = cv.model(intervals=True).predict_interval(new, 0.9).T
    assert_allclose(new.y.between(lower, upper).groupby(new.w).mean(), 0.9, atol=0.025)
    assert_allclose(cv.held_out_predictions("min"), cv.model("min").predict(old), rtol=0.05)


def test_one_case_brings_its_own_stratum():
    table, time, died = patients()
    table = table.assign(time=time, died=died, site=["a", "b"] * 100)
    model = sh.fit(table, sh.Survival("time", "died", strata="site"), lambdas=0.01)[0]
    assert_allclose(model.survival(table.iloc[1].to_dict(), [1]), model.survival(table, [1])[[1]])
    with pytest.raises(sh.InputError, match="not one of the model's strata"):
        model.survival(table.iloc[1].to_dict() | {"site": "c"}, [1])
