"""X in few bits: its products against float64, the bound on their error, and the fits that rest on that bound."""

import numpy as np
import pytest
from family_problems import make_problem
from numpy.testing import assert_allclose

from shrinkage.designs import in_memory
from shrinkage.matrices import Dense, coarse
from shrinkage.solvers import costs, objective
from shrinkage.solvers.objective import Objective


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", [np.float64, np.int8, bool])
@pytest.mark.parametrize("shape", [(16, 16), (21, 2431), (1061, 19), (528, 33)])
def test_products_are_within_their_bound(order, dtype, shape, monkeypatch):
    random = np.random.default_rng(0)
    cells = random.normal(size=shape) * 30
    cells = np.asarray(
        {np.float64: cells + 1e6, np.int8: cells.clip(-127, 127), bool: cells > 0}[dtype], dtype, order
    )
    vectors = random.normal(size=(11, shape[0])) * 1e-50
    monkeypatch.setattr(coarse, "_LEAST_SHARE", 100)
    rough, x = Dense(cells).coarse(3), cells.astype(float)
    errors = rough.errors(x.mean(axis=0), x.std(axis=0), 1 / len(x))
    bound = np.outer(np.linalg.norm(vectors, axis=1), errors) * len(x) ** 0.5
    for threads in (1, 3):
        assert (np.abs(rough.backward(vectors, threads) - vectors @ x) <= bound).all()
    assert bound.max() < 1e-2 * np.abs(vectors @ (x - x.mean(axis=0))).max()


@pytest.mark.parametrize("spike", [1.0, 1e20, 1e200])
def test_no_sum_overflows_where_vectors_equal_columns_or_one_cell_is_all(spike):
    x = np.random.default_rng(0).choice([-1.0, 1.0], (301, 24))
    x[:, 0], x[:, 1] = np.resize([1, -1], 301), np.arange(301) == 7
    vectors = x.T.copy()
    x[7, 1], vectors[:, 7] = spike, vectors[:, 7] * (spike == 1)
    rough = Dense(x).coarse()
    bound = np.outer(np.linalg.norm(vectors, axis=1), rough.errors(None, None, 1.0))
    assert (np.abs(rough.backward(vectors) - vectors @ x) <= bound).all()


@pytest.mark.parametrize("family", ["gaussian", "multi-response", "binomial", "multinomial", "cox"])
@pytest.mark.parametrize("dtype", [np.int8, np.float64])
def test_fits_that_are_checked_in_few_bits_are_certified(family, dtype, monkeypatch):
    problem = make_problem(family, 90, 400)
    problem = problem.with_columns(np.round(4 * problem.X / problem.X.std(axis=0)).astype(dtype) + 20)
    monkeypatch.setattr(costs, "_COMPILED_CELLS", 0)
    monkeypatch.setattr(objective, "_QUADRATIC_SINGLE_WORK", 0)
    options = {"n_lambdas": 30, "lambda_min_ratio": 0.1, "weights": np.arange(90) % 3}
    exact, checks, check = problem.fit(**options, tol=1e-7), [], Objective.evaluate_coarsely

    monkeypatch.setattr(in_memory, "_LEAST_COARSE", 0)
    monkeypatch.setattr(in_memory, "_COARSE_COLUMNS", 0)
    monkeypatch.setattr(
        Objective, "evaluate_coarsely", lambda *given: checks.append(check(*given)) or checks[-1]
    )
    path = problem.fit(**options)
    assert sum(found is not None for found in checks) > 1
    problem.assert_certified(path, weights=options["weights"])
    assert_allclose(path.deviance, exact.deviance, rtol=1e-3)
