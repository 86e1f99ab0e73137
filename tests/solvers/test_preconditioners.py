"""Hessians that are only about right: in float32, or scaled to each lambda. The referee judges the fits."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import shrinkage as sh
from benchmarks.race import workloads
from benchmarks.referee import kkt
from shrinkage.solvers import costs
from shrinkage.solvers.inner import triangular
from shrinkage.solvers.inner.active_set import ActiveSet
from shrinkage.solvers.path import working_set


@pytest.fixture
def precisions(monkeypatch):
    monkeypatch.setattr(costs, "_COMPILED_CELLS", 0)
    seen, solve = set(), ActiveSet.solve

    def noted(solver, *arguments):
        seen.add(solver.factor.dtype.name)
        solve(solver, *arguments)

    monkeypatch.setattr(ActiveSet, "solve", noted)
    return seen


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
@pytest.mark.parametrize("options", [{}, {"l1_ratio": 0.3, "lower": -0.03, "upper": 0.1}])
def test_a_float32_factor_serves_a_whole_path_with_equal_columns(family, options, precisions):
    X, y = workloads.genotypes(500, 1500, np.random.default_rng(0))
    X, y = np.hstack([X, X[:, :300]]).astype(float), y > 0 if family == "binomial" else y
    options = {"l1_ratio": 1.0} | options
    path = sh.fit(X, y, family, sh.penalties.ElasticNet(**options), stop_early=False)
    assert precisions == {"float32"}
    assert kkt(X, y, path, family, **options).max() <= 1e-4


@pytest.mark.parametrize("unit", [1e-45, 1e-10, 1e10, 1e45])
def test_the_unit_of_y_may_be_beyond_float32(unit, precisions):
    X, y = workloads.methylation(500, 1200, np.random.default_rng(1))
    path = sh.fit(X, y * unit)
    assert precisions == {"float32" if 1e-20 < unit < 1e20 else "float64"}
    assert kkt(X, y * unit, path, "gaussian").max() <= 1e-4


def test_a_ridge_beyond_float32_leaves_the_null_model():
    X, y = workloads.embeddings(2000, 80, np.random.default_rng(2))
    path = sh.fit(X, y, "binomial", "ridge", [1e45, 1.0, 1e-4])
    assert np.abs(path.coefs[0]).max() < 1e-40
    assert kkt(X, y, path, "binomial", l1_ratio=0.0).max() <= 1e-4


@pytest.mark.parametrize(("dtype", "error"), [(np.float64, 1e-12), (np.float32, 1e-4)])
def test_triangular_solves_agree_with_lapack(dtype, error):
    random = np.random.default_rng(3)
    matrix, vectors = np.cov(random.normal(size=(61, 300))), random.normal(size=(70, 61))
    lower = np.linalg.cholesky(matrix)
    factor = lower.T.astype(dtype, order="C")
    assert_allclose(triangular.solve(factor, vectors), np.linalg.solve(matrix, vectors.T).T, atol=error)
    assert_allclose(triangular.solve(factor, vectors, False), np.linalg.solve(lower, vectors.T).T, atol=error)


def test_counts_give_each_level_its_curvature(monkeypatch):
    X, y = workloads.policies(60_000, 60, np.random.default_rng(4))
    asked, scales = [], working_set.level_scales

    def noted(*arguments):
        asked.append(arguments[:3])
        return scales(*arguments)

    monkeypatch.setattr(working_set, "level_scales", noted)
    path = sh.fit(X, y, "poisson")
    assert kkt(X, y, path, "poisson").max() <= 1e-4

    objective, terms, hessian = asked[-1]
    point = np.where(
        objective.coordinates == 60, -2.5, np.random.default_rng(5).normal(0, 0.05, len(hessian))
    )
    found = scales(objective, terms, hessian, objective.evaluate(point[None], np.zeros(1)).gradients)[0]
    levels = objective.coordinates < 54
    true = objective.hessian(point, 0.0).diagonal()
    assert_allclose((found**2 * hessian.diagonal())[levels], true[levels], rtol=1e-5)
