"""GraphNet against CVXPY and the referee, by both of its solvers."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from family_problems import FAMILIES, assert_same_fit, make_problem
from numpy.testing import assert_allclose
from scipy import sparse

import shrinkage as sh
from benchmarks.maps import pacific_errors
from benchmarks.referee import Referee
from shrinkage.models.leverage import Leverage
from shrinkage.penalties import GraphNet
from shrinkage.solvers import costs
from shrinkage.solvers.inner import graph_columns
from shrinkage.solvers.inner.graph_columns import GraphColumns

EDGES = np.array([(0, 1), (1, 2), (2, 3), (0, 3), (3, 4), (2, 6), (5, 6)])


def chain(count):
    return np.arange(count - 1)[:, None] + [0, 1]


@pytest.mark.parametrize("family", ["gaussian", "binomial", "multi-response"])
@pytest.mark.parametrize(("l1_ratio", "standardize"), [(0.5, True), (0.05, False)])
def test_the_fit_is_that_of_a_general_convex_solver(family, l1_ratio, standardize):
    problem, strength = make_problem(family, n=50), 0.04
    X, y = problem.X + 1, problem.y.reshape(50, -1)
    w = np.random.default_rng(2).dirichlet(np.full(50, 3))
    limits = {"factors": np.array([1, 0, 2, 1, 0.5, 1, 1, 3]), "lower": -0.1, "upper": 0.15}

    coef, intercept = cp.Variable((8, y.shape[1])), cp.Variable((1, y.shape[1]))
    scaled = np.diag(np.sqrt(w @ (X - w @ X) ** 2) if standardize else np.ones(8)) @ coef
    eta, c = X @ coef + np.ones((50, 1)) @ intercept, np.sqrt(np.mean(w @ (y - w @ y) ** 2))
    loss, c = (cp.logistic(eta) - cp.multiply(y, eta), 1) if family == "binomial" else ((y - eta) ** 2 / 2, c)
    differences = cp.sum(cp.square(scaled[EDGES[:, 0]] - scaled[EDGES[:, 1]]), axis=1)
    penalty = l1_ratio * limits["factors"] @ cp.norm(scaled, axis=1)
    penalty += (1 - l1_ratio) / (2 * c) * np.sqrt(limits["factors"][EDGES].prod(axis=1)) @ differences
    objective = cp.Minimize(cp.sum(w @ loss) + strength * penalty)
    cp.Problem(objective, [coef >= -0.1, coef <= 0.15]).solve(cp.CLARABEL)

    options = {"weights": w, "standardize": standardize}
    model = sh.fit(X, problem.y, problem.family, GraphNet(EDGES, l1_ratio, **limits), [strength], **options)[
        0
    ]
    assert_allclose(model.coef.reshape(8, -1), coef.value, atol=2e-4)
    referee = Referee(X, problem.y, problem.family, l1_ratio=l1_ratio, edges=EDGES, **limits, **options)
    assert referee.kkt([strength], [model.coef], [model.intercept]) <= 1e-4
    assert referee.kkt([strength], [1.02 * model.coef], [model.intercept]) > 1e-3


@pytest.mark.parametrize(
    ("name", "method"),
    [(name, method) for name in FAMILIES for method in ("hessian", "columns")]
    + [(name, "fista") for name in ("gaussian", "binomial", "cox")],
)
def test_wide_paths_are_certified_by_each_solver(name, method, monkeypatch):
    calls, solve, on_columns = [], GraphColumns.solve, method != "hessian"
    monkeypatch.setattr(GraphColumns, "solve", lambda *arguments: calls.append(solve(*arguments)))
    monkeypatch.setattr(costs, "_MANY_NEIGHBOURS", 0 if on_columns else np.inf)
    monkeypatch.setattr(costs, "_SMALL_HESSIAN", 0)
    if method == "fista":
        monkeypatch.setattr(graph_columns, "_SPLIT_ROWS", 0)
    # With fewer columns a Gaussian fit would have their Gram.
    problem = make_problem(name, n=30, p=720 if name in ("gaussian", "multi-response") else 160)
    problem = problem.with_columns(problem.X + np.roll(problem.X, 1, axis=1))
    limits = {
        "factors": np.r_[1, 1, 1, 1, 0, np.ones(problem.X.shape[1] - 5)],
        "l1_ratio": 0.002,
        "lower": -0.01,
    }
    path = problem.fit(penalty=GraphNet(**limits), n_lambdas=6, lambda_min_ratio=0.1)
    problem.assert_certified(path, edges=chain(problem.X.shape[1]), **limits)
    assert bool(calls) == on_columns


@pytest.mark.parametrize("options", [{"solver": "cd"}, {"solver": "fista"}, {"solver": "admm"}, {}])
def test_every_solver_and_storage_gives_the_same_fit(options):
    problem, shared = make_problem("poisson"), {"penalty": GraphNet(EDGES, 0.1), "tol": 1e-7, "n_lambdas": 5}
    other = problem if options else problem.with_columns(sparse.csr_array(problem.X))
    assert_same_fit(other.fit(**shared, **options), problem.fit(**shared))


def test_cross_validation_equals_a_plain_loop():
    problem, labels = make_problem("gaussian", n=60, p=100), np.arange(60) % 3
    options = {"penalty": GraphNet(l1_ratio=0.1), "lambdas": [3, 1, 0.3], "tol": 1e-9}
    errors = [
        [
            np.mean((model.predict(problem.X[held]) - problem.y[held]) ** 2)
            for model in problem.rows(~held).fit(**options)
        ]
        for held in labels == np.arange(3)[:, None]
    ]
    assert_allclose(problem.cross_validate(folds=labels, **options).mean, np.mean(errors, axis=0), rtol=1e-6)


def test_degrees_of_freedom_are_the_trace_of_the_hat_matrix():
    problem, options = make_problem("gaussian", n=30), {"penalty": GraphNet(EDGES, 0.1), "lambdas": [0.5]}
    path = problem.fit(**options)
    z = ((problem.X - problem.X.mean(axis=0)) / problem.X.std(axis=0))[:, path[0].selected]
    differences = (np.eye(8)[EDGES[:, 0]] - np.eye(8)[EDGES[:, 1]])[:, path[0].selected]
    curvature = 30 * 0.5 * 0.9 / problem.y.std() * differences.T @ differences
    expected = 1 + np.trace(np.linalg.solve(z.T @ z + curvature, z.T @ z))
    assert Leverage(path).degrees_of_freedom()[0] == pytest.approx(expected)


def test_edges_by_name_repeated_or_by_default_are_the_same_edges(tmp_path):
    problem = make_problem("gaussian")
    table = pd.DataFrame(problem.X, columns=list("abcdefgh")).assign(y=problem.y)
    table.insert(4, "city", np.array(list("uvw"))[np.arange(120) % 3])
    named = [("a", "b"), ("c", "b"), ("b", "c"), ("c", "d"), ("d", "d"), ("e", "f"), ("f", "g"), ("g", "h")]
    expected = sh.fit(table, "y", penalty=GraphNet([(0, 1), (1, 2), (2, 3), (7, 8), (8, 9), (9, 10)]))
    for edges in (None, named, pd.DataFrame(named)):
        path = sh.fit(table, "y", penalty=GraphNet(edges))
        assert_same_fit(path, expected, 1e-12)
        path[30].save(tmp_path / "model.json")
        assert (sh.load(tmp_path / "model.json").predict(table) == path[30].predict(table)).all()


def test_the_lags_of_a_column_are_neighbours_but_not_those_of_two():
    problem = make_problem("gaussian")
    table = pd.DataFrame(problem.X[:, :2], columns=["a", "b"]).assign(y=problem.y)
    formula, within = "y ~ lag(a, 0, 2) + lag(b, 1, 2)", GraphNet([(0, 1), (1, 2), (3, 4)])
    assert_same_fit(
        sh.fit(table, formula, penalty="graph_net"), sh.fit(table, formula, penalty=within), 1e-12
    )


def test_without_edges_or_differences_it_is_the_lasso():
    problem = make_problem("binomial")
    assert_same_fit(problem.fit(penalty=GraphNet(l1_ratio=1)), problem.fit())
    assert_allclose(problem.fit(penalty=GraphNet([])).coefs, problem.fit().coefs, atol=1e-4)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"edges": [(0, 8)]}, "holds 8, which is not a column"),
        ({"edges": [(0, -1)]}, "holds -1"),
        ({"edges": [(0, 1.5)]}, "holds 1.5"),
        ({"edges": [(0, None)]}, "holds None"),
        ({"edges": [("x0", "z")]}, "'z'"),
        ({"edges": [(0, 1), (2,)]}, "pairs of columns"),
        ({"edges": sparse.eye_array(8)}, "adjacency matrix"),
        ({"l1_ratio": 0}, "above 0"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(sh.InputError, match=message):
        make_problem("gaussian").fit(penalty=GraphNet(**settings))


def test_a_number_that_labels_another_column_is_refused():
    problem = make_problem("gaussian")
    with pytest.raises(sh.InputError, match="Give labels as text"):
        sh.fit(pd.DataFrame(problem.X, columns=range(1, 9)), problem.y, penalty=GraphNet([(1, 2)]))


def test_a_smooth_pattern_in_the_pacific_is_recovered_twice_as_well_as_by_the_lasso():
    lasso, graph = pacific_errors(["lasso", "graph_net"], draws=1).mean(axis=0)[:, 0]
    assert graph < lasso / 2
