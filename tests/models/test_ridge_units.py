"""Ridge with columns in very different units, and with hardly any penalty, against 80-digit arithmetic."""

from decimal import Decimal, localcontext
from functools import cache

import numpy as np
import pytest

import shrinkage as sh
from shrinkage.models.criteria import criterion_values, degrees_of_freedom
from shrinkage.sklearn import RidgeCV

ALPHAS = np.array([100, 1, 1e-12])
CASES = ["tall", "wide", "tall, large", "wide, large", "tall, huge", "wide, huge", "tall, large, twice"]


def data(case):
    random = np.random.default_rng(0)
    X = random.normal(size=(36, 30) if "tall" in case else (16, 40))
    y = 0.3 * X.sum(axis=1) + random.normal(size=len(X))
    # A duplicate, and a column that one row has to itself.
    X[:, 5], X[:, 6] = X[:, 4], np.arange(len(X)) == 0
    X[:, 2] *= 1e7 if "large" in case else 1e14 if "huge" in case else 1
    X[:, 3] = X[:, 2 if "twice" in case else 3]
    return X, y


@cache
def exact(case, alpha):
    """Coefficients, df, leave-one-out residuals and GCV, from the inverse of the bordered kernel matrix."""
    X, y = (np.vectorize(Decimal)(values) for values in data(case))
    with localcontext(prec=80):
        n, alpha = len(y), Decimal(alpha)
        system = np.full((n + 1, 2 * n + 2), Decimal(0))
        system[:n, :n] = X @ X.T + alpha * np.eye(n, dtype=int)
        system[n, :n] = system[:n, n] = Decimal(1)
        system[:, n + 1 :] += np.eye(n + 1, dtype=int)
        for row in range(n + 1):
            pivot = system[row] / system[row, row]
            system -= np.outer(system[:, row], pivot)
            system[row] = pivot
        inverse = system[:n, n + 1 : -1]
        duals, trace = inverse @ y, inverse.trace()
        found = X.T @ duals, n - 1 - alpha * trace, duals / inverse.diagonal(), n * (duals @ duals) / trace**2
        return [np.array(values, dtype=float) for values in found]


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("grid", [ALPHAS[:2], ALPHAS, np.append(np.geomspace(1e5, 200, 40), ALPHAS)], ids=len)
def test_ridge_and_its_criteria_are_exact_in_any_units(case, grid):
    X, y = data(case)
    path = sh.fit(X, y, penalty="ridge", standardize=False, lambdas=grid / len(y))
    at = np.flatnonzero(np.isin(grid, ALPHAS))
    coefs, freedom, left_out, gcv = map(
        np.array, zip(*(exact(case, alpha) for alpha in grid[at]), strict=True)
    )
    assert path.converged.all()
    np.testing.assert_allclose(path.coefs[at] * X.std(axis=0), coefs * X.std(axis=0), atol=1e-5)
    np.testing.assert_allclose(degrees_of_freedom(path)[at], freedom, rtol=1e-7)
    np.testing.assert_allclose(criterion_values(path, "loo")[at], (left_out**2).mean(axis=1), rtol=1e-5)
    np.testing.assert_allclose(criterion_values(path, "gcv")[at], gcv, rtol=1e-5)
    chosen = RidgeCV(grid, store_cv_results=True).fit(X, y)
    np.testing.assert_allclose(chosen.cv_results_.T[at], left_out**2, rtol=1e-4, atol=1e-7)


@pytest.mark.parametrize("case", CASES)
def test_the_automatic_grid_and_a_given_df_reach_the_small_columns(case):
    X, y = data(case)
    path, (_, freedom, *_) = sh.fit(X, y, penalty="ridge", standardize=False), exact(case, 1.0)
    assert degrees_of_freedom(path)[-1] > freedom
    assert path.at(df=float(freedom)).lambda_ * len(y) == pytest.approx(1, rel=1e-6)


@pytest.mark.parametrize("columns", [10, 60])
def test_logistic_ridge_treats_a_huge_column_as_unpenalised(columns):
    random = np.random.default_rng(0)
    X = random.normal(size=(40, columns))
    y = X[:, :4].sum(axis=1) + random.logistic(size=40) > 0
    options = {"standardize": False, "lambdas": [1, 0.1], "tol": 1e-7}
    free = sh.fit(X, y, "binomial", "ridge", unpenalized=[0], **options)
    units = np.where(np.arange(columns), 1, 1e7)
    scaled = sh.fit(X * units, y, "binomial", "ridge", **options)
    np.testing.assert_allclose(scaled.coefs * units, free.coefs, atol=1e-5)
    for criterion in ("aic", "loo"):
        np.testing.assert_allclose(
            criterion_values(scaled, criterion), criterion_values(free, criterion), 1e-5
        )
