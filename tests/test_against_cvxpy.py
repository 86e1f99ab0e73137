"""The documented objective, handed to a general convex solver."""

import cvxpy as cp
import numpy as np
import pytest
from family_problems import make_problem
from numpy.testing import assert_allclose

import shrinkage as sh
from benchmarks.referee import Referee, learned

LOSSES = {
    "gaussian": lambda y, eta: cp.square(y - eta) / 2,
    "binomial": lambda y, eta: cp.logistic(eta) - cp.multiply(y, eta),
    "poisson": lambda y, eta: cp.exp(eta) - cp.multiply(y, eta),
    "gamma": lambda y, eta: cp.multiply(y, cp.exp(-eta)) + eta,
    "tweedie": lambda y, eta: 2 * cp.multiply(y, cp.exp(-eta / 2)) + 2 * cp.exp(eta / 2),
    "negative_binomial": lambda y, eta: (
        cp.multiply(y + 2, cp.logistic(eta - np.log(2))) - cp.multiply(y, eta)
    ),
    "huber": lambda y, eta, delta, spread: cp.huber(y - eta, delta) / 2,
    "quantile": lambda y, eta, bandwidth, spread: (
        0.3 * (y - eta) + bandwidth * cp.logistic((eta - y) / bandwidth)
    ),
}


def deviation(values, w):
    return np.sqrt(w @ (values - w @ values) ** 2)


@pytest.mark.parametrize("family", LOSSES)
@pytest.mark.parametrize(("l1_ratio", "standardize"), [(1, True), (0.4, False), (0, True)])
def test_weights_offset_factors_and_bounds(family, l1_ratio, standardize):
    problem, strength = make_problem(family, n=50), 0.03
    X, y, offset = problem.X + 1, problem.y, problem.draw_offset()
    w = np.random.default_rng(2).dirichlet(np.full(50, 3))
    limits = {"factors": np.array([1, 0, 2, 1, 0.5, 1, 1, 3]), "lower": -0.1, "upper": 0.15}

    options = {"weights": w, "offset": offset, "standardize": standardize}
    settings = {"theta": 2} if family == "negative_binomial" else problem.settings
    penalty = sh.penalties.ElasticNet(l1_ratio, **limits)
    model = sh.fit(X, y, sh.families.FAMILIES[family](**settings), penalty, [strength], **options)[0]
    scales = learned([model]) if family in ("huber", "quantile") else {}

    coef, intercept = cp.Variable(8), cp.Variable()
    scaled = cp.multiply(deviation(X, w) if standardize else 1, coef)
    c = deviation(y - offset, w) if family == "gaussian" and 0 < l1_ratio < 1 else 1
    if family == "quantile" or (family == "huber" and l1_ratio > 0):
        c = scales["spread"]
    penalty = limits["factors"] @ (l1_ratio * cp.abs(scaled) + (1 - l1_ratio) / (2 * c) * cp.square(scaled))
    objective = w @ LOSSES[family](y, intercept + offset + X @ coef, **scales) + strength * penalty
    cp.Problem(cp.Minimize(objective), [coef >= limits["lower"], coef <= limits["upper"]]).solve(cp.CLARABEL)
    optimum, expected = objective.value, np.r_[intercept.value, coef.value]

    assert_allclose(np.r_[model.intercept, model.coef], expected, atol=2e-4)
    coef.value, intercept.value = model.coef, model.intercept
    assert objective.value <= optimum + 1e-7

    # The referee accepts this answer, and no other.
    referee = Referee(X, y, family, l1_ratio=l1_ratio, **settings, **scales, **limits, **options)
    assert referee.kkt([strength], [model.coef], [model.intercept]) <= 1e-4
    for column in range(8):
        moved = model.coef + 1e-3 * (np.arange(8) == column)
        assert referee.kkt([strength], [moved], [model.intercept]) > 1e-3
