"""Block descent on a dense float32 copy of the columns, which small problems never reach."""

import numpy as np
import pytest
from family_problems import make_problem

from shrinkage.penalties import GroupLasso
from shrinkage.solvers import costs
from shrinkage.solvers.inner.blocks import quadratic

GROUPS = np.arange(720) % 120


@pytest.fixture(autouse=True)
def roots(monkeypatch):
    made, make = [], quadratic._dense_root
    monkeypatch.setattr(quadratic, "_dense_root", lambda model: made.append(1) or make(model))
    monkeypatch.setattr(costs, "_SMALL_HESSIAN", 50)
    return made


@pytest.mark.parametrize("name", ["gaussian", "multi-response", "binomial", "poisson", "huber", "ordinal"])
@pytest.mark.parametrize("plain", [True, False])
def test_wide_groups_are_certified(name, plain, roots):
    problem = make_problem(name, n=45, p=720)
    penalty = {} if plain else {"within": 0.1, "l1_ratio": 0.8, "lower": -0.02, "factors": np.arange(720) > 0}
    options = {} if plain else {"weights": np.arange(45) % 4, "standardize": False}
    path = problem.fit(
        penalty=GroupLasso(GROUPS, **penalty), n_lambdas=12, lambda_min_ratio=0.1, threads=2, **options
    )
    problem.assert_certified(path, groups=GROUPS, **penalty, **options)
    assert roots


@pytest.mark.parametrize("unit", [1e-12, 1.0, 1e12, 1e60])
def test_float32_limits_neither_the_digits_nor_the_units(unit):
    problem = make_problem("gaussian", n=45, p=720)
    problem.y = problem.y * unit
    path = problem.fit(penalty=GroupLasso(GROUPS), n_lambdas=5, lambda_min_ratio=0.1, tol=1e-9)
    assert problem.referee(path, groups=GROUPS).kkt(path.lambdas, path.coefs, path.intercepts).max() < 1.1e-9
