"""The conversion table of docs/penalties.md. Its textbook row is tested in test_forms.py."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model

import shrinkage as sh
from shrinkage.penalties import ElasticNet, Lasso


def test_glmnet(diabetes):
    """The numbers are from glmnet(X[, 1:4], y, lambda = 8, thresh = 1e-16, ...)."""
    X, y, factors = diabetes[0][:, :4], diabetes[1], np.array([0, 1, 2, 5])
    for penalty, lambda_, expected in [
        ("lasso", 8, [0.000000, 0.000000, 7.219913, 0.969765]),
        (ElasticNet(0.3), 8, [0.020623, -2.728373, 7.601338, 1.253000]),
        ("ridge", 8 / y.std(), [0.178608, -8.395278, 7.732959, 1.359120]),
        (Lasso(factors=factors / factors.mean()), 8, [0.600268, 0.000000, 8.090706, 0.000000]),
    ]:
        assert_allclose(sh.fit(X, y, penalty=penalty, lambdas=lambda_)[0].coef, expected, atol=1e-5)


@pytest.mark.parametrize("ratio", [1, 0.3])
def test_scikit_learn_elastic_net(diabetes, ratio):
    X, y = diabetes
    theirs = linear_model.ElasticNet(2, l1_ratio=ratio, tol=1e-12, max_iter=100_000).fit(X, y)
    lambda_ = 2 * (ratio + (1 - ratio) * y.std())
    ours = sh.fit(X, y, penalty=ElasticNet(2 * ratio / lambda_), lambdas=lambda_, standardize=False)[0]
    assert_allclose(ours.coef, theirs.coef_, atol=1e-6)


def test_scikit_learn_ridge_and_logistic_regression(diabetes):
    X, y = diabetes
    options = {"penalty": "ridge", "standardize": False, "tol": 1e-9}
    ours = sh.fit(X, y, lambdas=50 / len(y), **options)[0]
    assert_allclose(ours.coef, linear_model.Ridge(50).fit(X, y).coef_, atol=1e-7)
    theirs = linear_model.LogisticRegression(C=0.1, solver="newton-cholesky", tol=1e-10).fit(X, y > 140)
    ours = sh.fit(X, y > 140, "binomial", lambdas=1 / (0.1 * len(y)), **options)[0]
    assert_allclose(ours.coef, theirs.coef_[0], atol=1e-6)
