"""Huber and quantile fits: the scale that they learn, and what it buys."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import QuantileRegressor
from sklearn.metrics import mean_pinball_loss

import shrinkage as sh
from shrinkage.families import Huber, Quantile

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(12_000, 6))
NOISE = RANDOM.normal(size=len(X))
Y = 2 * X[:, 0] - X[:, 1] + NOISE
BOTH = pytest.mark.parametrize("family", [Huber(), Quantile(0.8)], ids=["huber", "quantile"])


@BOTH
@pytest.mark.parametrize("penalty", ["lasso", "elastic_net", "ridge", "mcp", "adaptive_lasso", "l0"])
@pytest.mark.parametrize("unit", [1e-6, 1e5])
def test_the_units_of_y_do_not_matter(family, penalty, unit):
    options = {
        "family": family,
        "penalty": penalty,
        "n_lambdas": 8,
        "tol": 1e-6,
    }
    plain, scaled = sh.fit(X[:150], Y[:150], **options), sh.fit(X[:150], (Y[:150] + 100) * unit, **options)
    assert_allclose(scaled.coefs / unit, plain.coefs, atol=1e-4)
    assert_allclose(scaled.intercepts / unit - 100, plain.intercepts, atol=1e-4)


@BOTH
def test_how_far_out_an_outlier_lies_does_not_matter(family):
    near, far = (
        sh.fit(X[:200], Y[:200] + size * (np.arange(200) < 6), family, n_lambdas=5) for size in (1e2, 1e8)
    )
    assert_allclose(near.coefs, far.coefs, atol=1e-3)


@pytest.mark.parametrize("signal", [0, 1, 300])
def test_the_scale_is_that_of_the_errors_not_of_y(signal):
    y = signal * (Y - NOISE) + 3 * NOISE + 1e4 * (np.arange(len(X)) % 50 == 0)
    assert sh.fit(X, y, "huber", n_lambdas=1).family.scale == pytest.approx(3, rel=0.08)


def test_huber_with_a_large_delta_is_least_squares():
    huber, squares = (
        sh.fit(X[:99], Y[:99], own, lambdas=[0.3, 0.01], tol=1e-8) for own in (Huber(1e3), None)
    )
    assert_allclose(huber.coefs, squares.coefs, atol=1e-8)


def test_outliers_change_neither_the_chosen_model_nor_that_of_bic_much():
    wide = np.c_[X[:200], np.random.default_rng(1).normal(size=(200, 300))]
    cv = sh.cross_validate(wide, Y[:200] + 500 * (np.arange(200) % 20 == 0), family="huber", folds=5)
    for model in (cv.model(), cv.path.select("bic")):
        assert len(model.selected) < 20
        assert_allclose(model.coef[:2], [2, -1], atol=0.45)


def test_lambda_is_that_of_the_textbook_check_loss():
    x, y = X[:400], Y[:400]
    ours = sh.fit(x, y, Quantile(0.7, bandwidth=1e-3), lambdas=0.05, standardize=False)[0]
    assert_allclose(ours.coef, QuantileRegressor(quantile=0.7, alpha=0.05).fit(x, y).coef_, atol=5e-3)


def test_several_levels_are_the_single_fits_in_order():
    levels, far = [0.45, 0.5, 0.55], 50 * X[100:200]
    fits = [sh.fit(X[:100], Y[:100], Quantile(own), lambdas=0.01, tol=1e-7)[0] for own in (levels, *levels)]
    with pytest.warns(UserWarning, match="range"):
        together, *apart = (model.predict(far) for model in fits)
    assert (np.diff(apart, axis=0) < 0).any()
    assert_allclose(together, np.sort(np.transpose(apart)), atol=1e-3)


def test_intervals_follow_the_row_and_cover():
    x = np.abs(X)
    y = x[:, 1] + (0.2 + x[:, 0]) * NOISE
    cv = sh.cross_validate(x[:4000], y[:4000], family=Quantile([0.1, 0.5, 0.9]), folds=3, n_lambdas=20)
    low, high = cv.model("min").predict_interval(x[4000:], 0.8).T
    assert_allclose([np.mean(y[4000:] < low), np.mean(y[4000:] > high)], 0.1, atol=0.02)
    assert np.corrcoef(high - low, x[4000:, 0])[0, 1] > 0.98
    assert_array_equal(cv.model().to_frame()["quantile"][:3], [0.1, 0.5, 0.9])
    with pytest.raises(sh.InputError, match=r"give `level` as 0\.8"):
        cv.model().predict_interval(x[:2], 0.9)


@BOTH
def test_the_default_metric_is_that_of_a_plain_loop(family):
    x, y, folds, errors = X[:90], Y[:90] + 40 * (np.arange(90) < 4), np.arange(90) % 3, []
    cv = sh.cross_validate(x, y, folds, family=family, lambdas=[0.1], tol=1e-7)
    for test in folds == np.arange(3)[:, None]:
        model = sh.fit(x[~test], y[~test], family, lambdas=0.1, tol=1e-7)[0]
        if family.levels:
            errors.append(mean_pinball_loss(y[test], model.predict(x[test]), alpha=0.8))
        else:
            errors.append(
                np.mean(np.minimum(abs(y[test] - model.predict(x[test])), 3 * model.family.scale) ** 2)
            )
    assert_allclose(cv.fold_scores[:, 0], errors, rtol=1e-5)


@BOTH
@pytest.mark.parametrize(
    "y", [np.full(300, 7.0), np.maximum(Y[:300] - 2, 0), np.round(Y[:300] / 3), X[:300, 0]]
)
def test_constant_mostly_zero_discrete_and_exact_responses_are_certified(family, y):
    assert sh.fit(X[:300], y, family, n_lambdas=20).converged.all()


@pytest.mark.parametrize(
    "make",
    [lambda: Huber(0), lambda: Huber("1"), lambda: Quantile(1), lambda: Quantile([0.9, 0.1]), lambda: Quantile([]),
     lambda: Quantile(0.5, -1), lambda: Quantile(0.5, [1, 2]), lambda: sh.families.Binomial("log")],
)  # fmt: skip
def test_bad_settings_are_refused(make):
    with pytest.raises(sh.InputError, match=r"delta|level|bandwidth|link"):
        make()
