"""The rows of docs/migrating.md that translate scikit-learn's calls."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model as theirs
from sklearn.model_selection import GroupKFold, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import shrinkage as sh

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(1, [1, 3, 0.5, 2], (60, 4))
Y = X @ [[1, 0.5], [-0.4, 0], [0, 1], [0.1, 0]] + RANDOM.normal(size=(60, 2))
y, WEIGHTS = Y[:, 0], RANDOM.uniform(size=60)
TIGHT, RIDGE = {"tol": 1e-11, "max_iter": 10_000}, {"penalty": "ridge"}


@pytest.mark.parametrize(
    ("peer", "target", "options"),
    [
        (theirs.Lasso(0.1), y, {"lambdas": 0.1}),
        (theirs.Lasso(0.1, positive=True), y, {"lambdas": 0.1, "penalty": sh.penalties.Lasso(lower=0)}),
        (theirs.Lasso(0.1, fit_intercept=False), y, {"lambdas": 0.1, "intercept": False}),
        (theirs.Ridge(9), y, RIDGE | {"lambdas": 9 / 60}),
        (theirs.LogisticRegression(C=0.2), y > 1, RIDGE | {"lambdas": 1 / 12, "family": "binomial"}),
        (
            theirs.LogisticRegression(C=0.2),
            np.digitize(y, [0, 2]),
            RIDGE | {"lambdas": 1 / 12, "family": "multinomial"},
        ),
        (theirs.PoissonRegressor(alpha=0.3), y.round() ** 2, RIDGE | {"lambdas": 0.3, "family": "poisson"}),
        (theirs.MultiTaskLasso(0.2), Y, {"lambdas": 0.2}),
    ],
)
def test_single_fits(peer, target, options):
    model = sh.fit(X, target, standardize=False, tol=1e-8, **options)[0]
    assert_allclose(model.coef.T, peer.set_params(**TIGHT).fit(X, target).coef_.squeeze(), atol=1e-5)


def test_a_scaler_and_weights():
    pipeline = make_pipeline(StandardScaler(), theirs.Lasso(0.1, **TIGHT)).fit(X, y)
    assert_allclose(sh.fit(X, y, lambdas=0.1)[0].predict(X), pipeline.predict(X), atol=1e-6)
    model = sh.fit(X, y, penalty="ridge", lambdas=9 / WEIGHTS.sum(), weights=WEIGHTS, standardize=False)[0]
    assert_allclose(model.coef, theirs.Ridge(9).fit(X, y, WEIGHTS).coef_, atol=1e-8)


def test_searches():
    peer = theirs.LassoCV(alphas=10, **TIGHT).fit(X, y)
    cv = sh.cross_validate(X, y, KFold(5), lambdas=peer.alphas_, standardize=False)
    assert_allclose(cv.model("min").coef, peer.coef_, atol=1e-6)
    assert sh.cross_validate(X, y, GroupKFold(3), groups=np.arange(60) % 6, n_lambdas=3).n_folds == 3
    alphas = np.geomspace(0.1, 100, 10)
    path = sh.fit(X, y, penalty="ridge", lambdas=alphas / 60, standardize=False)
    assert_allclose(path.select("loo").coef, theirs.RidgeCV(alphas).fit(X, y).coef_, atol=1e-8)
    knots, _, coefs = theirs.lars_path(X, y, method="lasso")
    path = sh.lars(X, y, standardize=False, intercept=False)
    assert_allclose(np.c_[path.lambdas, path.coefs], np.c_[knots, coefs.T], atol=1e-8)
    scaled = StandardScaler().fit_transform(X)
    assert_allclose(
        sh.lars(scaled, y).select("aic").coef, theirs.LassoLarsIC().fit(scaled, y).coef_, atol=1e-8
    )
