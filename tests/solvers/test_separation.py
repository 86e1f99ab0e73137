"""A non-convex path ends only where the local optimum that it follows does."""

import numpy as np
import pytest

import shrinkage as sh
from benchmarks.referee import Referee


def nearly_separated(seed, family):
    rng = np.random.default_rng(seed)
    rows, columns = [(100, 50), (60, 100), (80, 10)][seed % 3]
    X = rng.normal(size=(rows, columns))
    eta = X[:, :3].sum(axis=1) + [0.2, 0.6][seed % 2] * rng.normal(size=rows)
    if family == "poisson":
        return X, rng.poisson(np.exp(eta - 2))
    return X, np.digitize(eta, [0] if family == "binomial" else [-0.7, 0.7])


@pytest.mark.parametrize(
    ("family", "penalty", "seed"),
    [
        ("binomial", "mcp", 3),
        ("binomial", "mcp", 7),
        ("binomial", "scad", 16),
        ("multinomial", "mcp", 0),
        ("multinomial", "scad", 1),
        ("poisson", "mcp", 3),
    ],
)
def test_a_path_goes_on_while_a_certified_fit_follows(family, penalty, seed):
    X, y = nearly_separated(seed, family)
    path = sh.fit(X, y, family, penalty)
    assert "no finite fit" in path.stop_reason and path.converged.all()
    assert Referee(X, y, family, penalty=penalty).kkt(path.lambdas, path.coefs, path.intercepts).max() <= 1e-4
    assert not path.solve_at(path.lambdas[-1] ** 2 / path.lambdas[-2]).finite[0]


def test_a_fit_is_finite_whatever_lambdas_follow_it():
    X = np.random.default_rng(0).normal(size=(100, 50))
    y = X[:, :3].sum(axis=1) + 0.2 * np.random.default_rng(5).normal(size=100) > 0
    path = sh.fit(X, y, "binomial", "mcp")
    grid = path.lambdas[0] * 1e-4 ** (np.arange(30) / 99)
    assert len(path.lambdas) > 3
    for count in (8, 30):
        with pytest.warns(sh.ConvergenceWarning, match="No finite fit"):
            given = sh.fit(X, y, "binomial", "mcp", grid[:count])
        assert given.converged.tolist() == [row < len(path.lambdas) for row in range(count)]
