import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import shrinkage as sh
from benchmarks.referee import kkt
from shrinkage.penalties import MCP, SCAD, AdaptiveLasso, ElasticNet, GroupLasso, Lasso

KINDS = ["gaussian", "responses", "binomial", "poisson", "gamma", "multinomial", "grouped", "cox"]
LAMBDAS = np.array([2.2, 1.0, 0.6, 0.2])


def soft(values, thresholds):
    return np.sign(values) * np.maximum(np.abs(values) - thresholds, 0)


def test_mcp_is_the_firm_threshold_on_an_orthonormal_design(orthonormal):
    X, y, z = orthonormal
    t = LAMBDAS[:, None]
    expected = np.where(np.abs(z) > 2.5 * t, z, soft(z, t) / (1 - 1 / 2.5))
    assert_allclose(sh.fit(X, y, penalty=MCP(2.5), lambdas=LAMBDAS).coefs, expected, atol=1e-7)


def test_scad_has_its_closed_form_on_an_orthonormal_design(orthonormal):
    X, y, z = orthonormal
    t = LAMBDAS[:, None]
    middle = (2.7 * z - np.sign(z) * 3.7 * t) / 1.7
    expected = np.where(np.abs(z) <= 2 * t, soft(z, t), np.where(np.abs(z) <= 3.7 * t, middle, z))
    assert_allclose(sh.fit(X, y, penalty="scad", lambdas=LAMBDAS).coefs, expected, atol=1e-7)


def test_mcp_and_scad_match_skglm_where_the_objective_is_convex(diabetes):
    """The numbers are from skglm 0.5, on standardised columns that are nearly uncorrelated."""
    X, y = diabetes[0][:, :4], diabetes[1]
    for penalty, lambda_, expected in [
        ("mcp", 4, [0.0, -1.001139, 37.586959, 19.375624]),
        ("scad", 4, [0.0, -0.646824, 37.589956, 19.289045]),
        ("mcp", 12, [0.0, 0.0, 41.952322, 8.11234]),
        ("scad", 12, [0.0, -0.0, 42.29607, 5.272305]),
    ]:
        coef = sh.fit(X, y, penalty=penalty, lambdas=lambda_)[0].coef
        assert_allclose(coef * X.std(axis=0), expected, atol=1e-5)


def test_a_group_is_shrunk_along_its_direction_on_an_orthonormal_design(orthonormal):
    X, y, z = orthonormal
    blocks = z.reshape(4, 3)
    kept = np.maximum(1 - LAMBDAS[:, None] * np.sqrt(3) / np.linalg.norm(blocks, axis=1), 0)
    path = sh.fit(X, y, penalty=GroupLasso(np.repeat(list("dbca"), 3)), lambdas=LAMBDAS)
    assert_allclose(path.coefs, (kept[:, :, None] * blocks).reshape(4, 12), atol=1e-7)


@pytest.mark.parametrize(("n", "p"), [(120, 12), (40, 66)])
@pytest.mark.parametrize("kind", KINDS)
def test_the_referee_certifies_every_penalty(sample, kind, n, p):
    data, groups = sample(kind, n, p), np.arange(p) % (p // 3)
    shared = {"weights": np.random.default_rng(2).integers(0, 4, n), "standardize": False}
    narrow = {"l1_ratio": 0.8, "lower": -0.1, "upper": 0.3, "factors": np.linspace(0.5, 2, p)}
    for penalty, problem, options in [
        (Lasso(), {}, {}),
        (MCP(), {"penalty": "mcp"}, {}),
        (SCAD(**narrow), {"penalty": "scad", **narrow}, shared),
        (GroupLasso(groups), {"groups": groups}, {}),
        (GroupLasso(groups, 0.4, **narrow), {"groups": groups, "within": 0.4, **narrow}, shared),
    ]:
        path = data.fit(penalty, n_lambdas=7, lambda_min_ratio=0.03, **options)
        assert data.kkt(path, **problem, **options) <= 1.01e-4, penalty


@pytest.mark.parametrize("kind", ["gaussian", "responses"])
def test_the_sparse_group_lasso_matches_cvxpy(sample, kind):
    data, groups = sample(kind), np.arange(12) // 4
    Z, y = (data.X - data.X.mean(axis=0)) / data.X.std(axis=0), data.y.reshape(120, -1)
    b = cp.Variable((12, y.shape[1]))
    joint = sum(2 * cp.norm(b[groups == group], "fro") for group in range(3))
    loss = cp.sum_squares(y - y.mean(axis=0) - Z @ b) / 240
    cp.Problem(cp.Minimize(loss + 0.08 * (0.3 * cp.sum(cp.abs(b)) + 0.7 * joint))).solve(cp.CLARABEL)
    coef = data.fit(GroupLasso(groups, within=0.3), lambdas=0.08)[0].coef.reshape(12, -1)
    assert_allclose(coef * data.X.std(axis=0)[:, None], b.value, atol=1e-4)


def test_several_responses_match_scikit_learn(sample):
    from sklearn.linear_model import MultiTaskLasso

    data = sample("responses")
    theirs = MultiTaskLasso(0.2, tol=1e-12, max_iter=10_000).fit(data.X, data.y)
    ours = data.fit("lasso", lambdas=0.2, standardize=False)[0]
    assert_allclose(ours.coef, theirs.coef_.T, atol=1e-7)
    assert 0 < len(ours.selected) < 12


@pytest.mark.parametrize("within", [0, 0.5])
@pytest.mark.parametrize("kind", ["gaussian", "grouped"])
def test_the_grid_starts_where_the_first_group_enters(sample, kind, within):
    path = sample(kind).fit(GroupLasso(np.arange(12) // 3, within), n_lambdas=2)
    assert not path[0].coef.any()
    assert path.at(path.lambdas[0] * 0.999).coef.any()


@pytest.mark.parametrize("solver", ["cd", "fista", "admm"])
@pytest.mark.parametrize("kind", ["gaussian", "responses", "binomial"])
def test_all_solvers_agree(sample, kind, solver):
    data = sample(kind)
    # With so large a gamma the objective is convex, so that there is one answer.
    for penalty in ("lasso", "ridge", ElasticNet(lower=0), GroupLasso(np.arange(12) // 3, 0.2), MCP(500)):
        expected = data.fit(penalty, lambdas=[0.1, 0.03], tol=1e-7).coefs
        assert_allclose(
            data.fit(penalty, lambdas=[0.1, 0.03], tol=1e-7, solver=solver).coefs, expected, atol=1e-5
        )


@pytest.mark.parametrize("solver", ["cd", "fista", "admm"])
def test_a_solver_that_is_cut_short_says_so(sample, solver):
    with pytest.warns(sh.ConvergenceWarning):
        assert not sample().fit("lasso", lambdas=1e-3, solver=solver, max_iter=1).converged[0]


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_large_sparse_groups_need_no_hessian(family):
    rng = np.random.default_rng(0)
    X = scipy.sparse.random_array((500, 1500), density=0.006, format="csc", random_state=rng)
    y = X[:, :300].sum(axis=1) + rng.standard_normal(500)
    y, groups = y if family == "gaussian" else y > 1, np.arange(1500) // 5
    path = sh.fit(X, y, family, GroupLasso(groups), n_lambdas=8)
    assert path.n_nonzero[-1] > 700
    factors = np.where(np.diff(X.indptr), 1.0, np.inf)  # an empty column is in no group
    assert kkt(X, y, path, family, groups=groups, factors=factors).max() <= 1.01e-4


def test_a_categorical_enters_as_one_group():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({name: rng.choice(list("abcd"), 200) for name in ("town", "noise")})
    table["age"] = rng.standard_normal(200)
    table["y"] = (table["town"] == "b") + 0.5 * table["age"] + rng.standard_normal(200)
    path = sh.fit(table, "y", penalty="group_lasso")
    for name in ("town", "noise"):
        used = path.coefs[:, [feature.startswith(name) for feature in path.feature_names]] != 0
        assert (used.all(axis=1) == used.any(axis=1)).all() and used.any() and not used.all()


def test_an_unpenalised_or_constant_column_does_not_hold_its_group_in(sample):
    data = sample(n=30, p=90)
    data.X[:, 4] = 1.0
    path = data.fit(GroupLasso(np.arange(90) // 3), unpenalized=[0])
    assert path[0].selected.tolist() == [0]
    assert not path.coefs[:, 4].any()


def test_groups_survive_columns_with_huge_means_and_no_intercept(sample):
    data = sample("responses", 25, 30)
    data.X += 1e3 * data.X.std(axis=0)
    assert data.kkt(data.fit("lasso", lambdas=[1, 0.1], intercept=False), intercept=False) <= 1.01e-4


@pytest.mark.parametrize("penalty", ["mcp", "scad", "l0"])
def test_separation_is_marked_where_the_penalty_is_flat(penalty):
    with pytest.warns(sh.ConvergenceWarning, match="separate"):
        path = sh.fit([[-1.0], [-1], [1], [1]], [0, 0, 1, 1], "binomial", penalty, lambdas=[5, 0.05])
    assert path.converged.tolist() == [True, False]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: SCAD(2), "above 2"),
        (lambda: MCP("3"), "above 1"),
        (lambda: MCP(l1_ratio=0), "l1_ratio"),
        (lambda: GroupLasso(within=2), "within"),
        (lambda: GroupLasso(), "one label per column"),
        (lambda: GroupLasso([[0, 1], [2]]), "each of the 12 columns"),
        (lambda: AdaptiveLasso(power=0), "power"),
        (lambda: AdaptiveLasso(first_lambda=-1), "first_lambda"),
    ],
)
def test_bad_penalties_are_named(sample, make, message):
    with pytest.raises(sh.InputError, match=message):
        sample().fit(make())
