"""X in float32: its products against float64, the bound on their error, and the fits that rest on that bound."""

import numpy as np
import pytest
from family_problems import make_problem
from numpy.testing import assert_allclose

from shrinkage.designs import in_memory
from shrinkage.matrices import Dense
from shrinkage.solvers import costs, objective
from shrinkage.solvers.objective import Objective


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", [np.float64, np.int8, bool])
@pytest.mark.parametrize("shape", [(16, 16), (21, 2431), (1061, 19), (528, 33)])
def test_products_are_within_their_bound(order, dtype, shape):
    random = np.random.default_rng(0)
    cells = random.normal(size=shape) * 30
    cells = np.asarray(
        {np.float64: cells + 1e6, np.int8: cells.clip(-127, 127), bool: cells > 0}[dtype], dtype, order
    )
    vectors = random.normal(size=(11, shape[0])) * 1e-50
    for rows in (slice(None), slice(3, None), slice(5)):
        single, x, own = Dense(cells).single().take_rows(rows), cells[rows].astype(float), vectors[:, rows]
        sizes = single.sizes(x.mean(axis=0), x.std(axis=0))
        bound = single.rounding * np.outer(np.linalg.norm(own, axis=1), sizes) * len(x) ** 0.5
        assert (np.abs(single.backward(own) - own @ x) <= bound).all()
        assert bound.max() < 1e-3 * np.abs(own @ (x - single.centers)).max()


@pytest.mark.parametrize("family", ["gaussian", "multi-response", "binomial", "multinomial", "cox"])
def test_fits_that_are_checked_in_float32_are_certified(family, monkeypatch):
    problem = make_problem(family, 90, 400)
    problem = problem.with_columns(np.round(4 * problem.X / problem.X.std(axis=0)).astype(np.int8) + 20)
    monkeypatch.setattr(costs, "_COMPILED_CELLS", 0)
    monkeypatch.setattr(objective, "_QUADRATIC_SINGLE_WORK", 0)
    options = {"n_lambdas": 30, "lambda_min_ratio": 0.1, "weights": np.arange(90) % 3}
    exact, checks, check = problem.fit(**options, tol=1e-7), [], Objective.evaluate_roughly

    monkeypatch.setattr(in_memory, "_LEAST_SINGLE", 0)
    monkeypatch.setattr(in_memory, "_SINGLE_COLUMNS", 0)
    monkeypatch.setattr(
        Objective, "evaluate_roughly", lambda *given: checks.append(check(*given)) or checks[-1]
    )
    path = problem.fit(**options)
    assert sum(found is not None for found in checks) > 1
    problem.assert_certified(path, weights=options["weights"])
    assert_allclose(path.deviance, exact.deviance, rtol=1e-3)
