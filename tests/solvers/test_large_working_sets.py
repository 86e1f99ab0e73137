"""Problems large enough for the routes that small ones never take, judged by the referee."""

import numpy as np
import pandas as pd
import pytest
from family_problems import make_problem
from numpy.testing import assert_allclose

import shrinkage as sh
from benchmarks.race import workloads
from benchmarks.race.cases import Case, simulate
from benchmarks.referee import kkt
from shrinkage.solvers.inner.descent import ColumnDescent
from shrinkage.solvers.objective import Objective


@pytest.fixture
def descents(monkeypatch):
    calls, solve = [], ColumnDescent.solve
    monkeypatch.setattr(ColumnDescent, "solve", lambda *arguments: calls.append(solve(*arguments)))
    return calls


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("gaussian", {}),
        ("gaussian", {"l1_ratio": 0.0}),
        ("gaussian", {"l1_ratio": 0.5, "lower": -0.01, "upper": 0.02}),
        ("binomial", {}),
        ("poisson", {"l1_ratio": 0.5}),
        ("multinomial", {}),
    ],
)
def test_descent_on_sparse_columns(family, options, descents):
    X, y = simulate(
        Case("", 1200, 2500, family=family, columns="sparse", responses=1 + 2 * (family[0] == "m"))
    )
    weights, options = np.random.default_rng(0).integers(3, size=1200), {"l1_ratio": 1.0} | options
    lambdas = np.geomspace(0.05, 0.004, 20)
    path = sh.fit(X, y, family, sh.penalties.ElasticNet(**options), lambdas, weights=weights, solver="auto")
    assert descents or options["l1_ratio"] == 0  # wide ridge is solved in the row space
    assert kkt(X, y, path, family, weights=weights, **options).max() <= 1e-4


@pytest.mark.parametrize("threads", [1, 2, 4])
@pytest.mark.parametrize("family", ["gaussian", "binomial", "multinomial"])
def test_descent_on_word_counts_with_blocks_that_overlap(family, threads, descents):
    rng = np.random.default_rng(0)
    X, y = (workloads.topics if family == "multinomial" else workloads.words)(600, 2000, rng)
    y = y + rng.normal(size=600) if family == "gaussian" else y
    lambdas = np.geomspace(0.1, 0.003, 37)
    path = sh.fit(X, y, family, lambdas=lambdas, threads=threads, tol=1e-6)
    assert descents
    assert_allclose(path.lambdas, lambdas)
    assert kkt(X, y, path, family).max() <= 1e-6
    again = sh.fit(X, y, family, lambdas=lambdas, threads=threads, tol=1e-6)
    assert np.array_equal(again.coefs, path.coefs)


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_thousands_of_rare_levels_need_no_large_hessian(family, monkeypatch):
    orders, hessian = [], Objective.hessian

    def counted(objective, *arguments, **options):
        orders.append(objective.hessian_rows)
        return hessian(objective, *arguments, **options)

    monkeypatch.setattr(Objective, "hessian", counted)
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"level": rng.integers(2000, size=6000).astype(str), "x": rng.normal(size=6000)})
    table["level"] = "c" + table["level"]
    y = table["x"].to_numpy() + rng.normal(size=6000)
    path = sh.fit(table, y if family == "gaussian" else y > 0, family, n_lambdas=20, stop_early=False)
    assert path.converged.all()
    assert path.n_nonzero[-1] > 1800
    assert max(orders) < 1000


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_threads_share_the_lambdas_of_many_groups(family):
    X, y = simulate(Case("", 200, 1500, family=family, penalty="group"))
    groups = np.arange(1500) // 5
    path = sh.fit(X, y, family, sh.penalties.GroupLasso(groups), n_lambdas=30, threads=3)
    assert path.n_nonzero[-1] > 200
    assert kkt(X, y, path, family, groups=groups).max() <= 1e-4


@pytest.mark.parametrize("family", ["gaussian", "binomial", "cox"])
@pytest.mark.parametrize("shape", [(6000, 90), (150, 3000)])
def test_chunks_and_threads_change_nothing(family, shape):
    X, y = simulate(Case("", *shape, family=family))
    X += np.where(np.arange(shape[1]) % 7, 0, 1e5)
    if family == "cox":  # the referee does not tie times that differ by rounding
        y[:, 0] = y[:, 0].round(6) + 1
    response, plain = (sh.Survival(*y.T), tuple(y.T)) if family == "cox" else (y, y)
    one, two = (sh.fit(X, response, family, n_lambdas=30, threads=threads, tol=1e-6) for threads in (1, 2))
    assert kkt(X, plain, two, family).max() <= 1e-4
    assert_allclose(two.coefs, one.coefs, atol=1e-5)


def test_single_precision_rows_are_summed_in_double():
    X, y = simulate(Case("", 30_000, 40))
    X = (X + 50).astype(np.float32)
    assert_allclose(sh.fit(X, y).coefs, sh.fit(X.astype(np.float64), y).coefs, atol=1e-11)


def test_a_cox_path_stops_before_it_orders_the_events():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 30))
    y = np.argsort(np.argsort(X[:, :5].sum(axis=1) + 0.2 * rng.normal(size=60))) + 1.0, np.ones(60)
    path = sh.fit(X, sh.Survival(*y), "cox")
    assert "diverging" in path.stop_reason
    assert kkt(X, y, path, "cox").max() <= 1e-4


def test_a_coarse_grid_on_wide_data_gives_the_fits_of_a_fine_one():
    problem = make_problem("cox", 60, 400)
    coarse, fine = (problem.fit(n_lambdas=count, lambda_min_ratio=0.03, tol=1e-7) for count in (3, 41))
    problem.assert_certified(coarse)
    assert_allclose(coarse.coefs, fine.coefs[::20], atol=1e-4)
