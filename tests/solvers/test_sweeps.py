"""Tall fits, whose passes are one compiled sweep and whose first steps are in float32, at a small size."""

import numpy as np
import pandas as pd
import pytest
from family_problems import make_problem
from numpy.testing import assert_allclose
from scipy import sparse

import shrinkage as sh
from benchmarks.stress import as_if_large
from shrinkage.matrices import row_tiles

SWEPT = [
    "binomial",
    "multinomial",
    "poisson",
    "gamma",
    "tweedie",
    "cox",
    "probit",
    "huber",
    "quantiles",
    "fine_gray",
]


@pytest.fixture(autouse=True)
def sweeps(monkeypatch):
    """The type of the numbers in each sweep."""
    types, sweep = [], row_tiles.sweep
    monkeypatch.setattr(row_tiles, "sweep", lambda *given: types.append(given[-1][0].dtype) or sweep(*given))
    with as_if_large():
        yield types


@pytest.mark.parametrize("name", SWEPT)
@pytest.mark.parametrize("form", [np.ascontiguousarray, np.asfortranarray, sparse.csc_array])
def test_fits_are_certified_in_float64(name, form, sweeps):
    problem = make_problem(name, n=701, p=70 if form is np.ascontiguousarray else 9)
    problem.X[:, 4:] *= problem.X[:, 4:] > 1  # so that sparse X has both full and rare columns
    options = {"weights": np.arange(701) % 4, "offset": problem.draw_offset()}
    path = problem.with_columns(form(problem.X)).fit(n_lambdas=20, lambda_min_ratio=0.01, **options)
    problem.assert_certified(path, **options)
    assert {np.dtype("float32"), np.dtype("float64")} == set(sweeps)


@pytest.mark.parametrize("name", ["binomial", "gamma", "huber"])
@pytest.mark.parametrize(("unit", "origin"), [(1e-40, 0), (1e40, 0), (1, 1e7)])
def test_float32_limits_neither_the_digits_nor_the_units(name, unit, origin):
    problem = make_problem(name, n=700)
    expected = problem.fit(tol=1e-9)
    problem.X = problem.X + origin
    problem.y = problem.y if name == "binomial" else problem.y * unit
    path = problem.fit(tol=1e-9)
    assert path.converged.all()
    assert_allclose(path.coefs / (unit if name == "huber" else 1), expected.coefs, atol=1e-6)


def test_a_wild_cell_changes_nothing_in_the_fold_that_holds_it_out():
    problem, weights = make_problem("binomial", n=700), np.arange(700) != 11
    expected = problem.rows(weights).fit(tol=1e-7)
    problem.X[11, 0] = 1e100
    assert_allclose(problem.fit(weights=weights, tol=1e-7).coefs, expected.coefs, atol=1e-5)


def test_codes_beside_numbers_equal_their_indicators(sweeps):
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {"size": random.normal(50, 9, 3000), "place": random.integers(90, size=3000).astype(str)}
    )
    table["place"] = "in " + table["place"]
    y = random.poisson(np.exp(table["size"] / 50 - 1 + (table["place"] < "in 3")))
    path = sh.fit(table, y, "poisson", n_lambdas=20, tol=1e-7, threads=2)
    assert np.dtype("float32") in sweeps
    indicators = sh.fit(pd.get_dummies(table).to_numpy(float), y, "poisson", lambdas=path.lambdas, tol=1e-7)
    assert_allclose(path.deviance, indicators.deviance, rtol=1e-6)
