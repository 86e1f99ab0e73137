"""The compiled path of small problems and the general method, each against the referee and against the other."""

import numpy as np
import pytest
from family_problems import make_problem
from numpy.testing import assert_allclose

import shrinkage as sh
from shrinkage.solvers import costs
from shrinkage.solvers.path.tracer import Tracer


@pytest.fixture
def general_blocks(monkeypatch):
    """The lambdas of each block that the general method began."""
    blocks, begin = [], Tracer._begin
    monkeypatch.setattr(Tracer, "_begin", lambda self, *given: blocks.append(given[0]) or begin(self, *given))
    return blocks


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson", "gamma", "tweedie"])
@pytest.mark.parametrize("shape", [(61, 700), (150, 90), (203, 9)])
def test_both_methods_reach_the_certified_fit(family, shape, monkeypatch, general_blocks):
    problem, rng = make_problem(family, *shape), np.random.default_rng(1)
    problem.X[:, 4] = 2.0
    problem = problem.with_columns(np.asarray(problem.X + 30, order="CF"[shape[0] % 2]))
    lower = np.where(rng.random(shape[1]) < 0.3, 0, -np.inf)
    shared = {"weights": rng.integers(3, size=shape[0]), "offset": problem.draw_offset()}
    limits = {"lower": lower, "upper": 0.4, "factors": np.arange(shape[1]) != 5}
    penalty = sh.penalties.ElasticNet(0.7, **limits)
    options = shared | {"penalty": penalty, "n_lambdas": 40, "lambda_min_ratio": 0.05, "tol": 1e-7}

    compiled = problem.fit(**options)
    assert not general_blocks or (family == "gaussian" and shape[1] < 100)  # which has its Gram matrix
    monkeypatch.setattr(costs, "compiles_path", lambda *_: False)
    general = problem.fit(**options)
    assert general_blocks
    for path in (compiled, general):
        problem.assert_certified(path, l1_ratio=0.7, **limits, **shared)
    assert_allclose(compiled.coefs, general.coefs, atol=1e-5)
    assert_allclose(compiled.deviance, general.deviance, rtol=1e-6)


def test_the_general_method_goes_on_where_there_is_no_more_room(monkeypatch, general_blocks):
    problem = make_problem("binomial", 100, 600)
    monkeypatch.setattr(costs, "_COMPILED_ROOM", 20)
    path = problem.fit(n_lambdas=50)
    assert 3 < (path.lambdas > general_blocks[0][0]).sum() < 40
    problem.assert_certified(path)


def test_a_step_too_long_for_plain_newton_is_still_solved(general_blocks):
    rng = np.random.default_rng(0)
    problem = make_problem("poisson", 200, 5)
    problem.X[:, 0] = np.arange(200) == 0
    problem.y = np.append(1e6, rng.poisson(1.0, 199))
    path = problem.fit(lambdas=[1e-2])
    assert general_blocks
    problem.assert_certified(path)
