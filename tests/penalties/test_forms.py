"""`Path.at` by norm, fraction, degrees of freedom and textbook penalties; and the published figures."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import shrinkage as sh


def standardised(X):
    return (X - X.mean(axis=0)) / X.std(axis=0)


@pytest.mark.parametrize(("penalty", "form", "order"), [("lasso", "l1_norm", 1), ("ridge", "l2_norm", 2)])
@pytest.mark.parametrize("kind", ["gaussian", "binomial"])
def test_a_bound_on_the_norm_matches_cvxpy(sample, kind, penalty, form, order):
    data, b, level = sample(kind), cp.Variable(12), cp.Variable()
    eta = standardised(data.X) @ b + level
    loss = cp.sum_squares(data.y - eta) if kind == "gaussian" else cp.sum(cp.logistic(eta)) - data.y @ eta
    cp.Problem(cp.Minimize(loss), [cp.norm1(b) <= 0.4 if order == 1 else cp.sum_squares(b) <= 0.16]).solve(
        cp.CLARABEL
    )
    model = data.fit(penalty, n_lambdas=5).at(**{form: 0.4})
    assert_allclose(model.coef * data.X.std(axis=0), b.value, atol=1e-4)
    assert np.linalg.norm(model.coef * data.X.std(axis=0), order) == pytest.approx(0.4, rel=1e-6)
    assert_allclose(data.fit(penalty, lambdas=model.lambda_, tol=1e-8)[0].coef, model.coef, atol=1e-6)


@pytest.mark.parametrize(("penalty", "form"), [("lasso", "l1_norm"), ("ridge", "l2_norm")])
def test_the_two_ends_are_the_null_model_and_least_squares(sample, penalty, form):
    data = sample()
    path, expected = data.fit(penalty), np.linalg.lstsq(np.c_[data.X, np.ones(120)], data.y)[0][:-1]
    for model in (path.at(**{form: 1e6}), path.at(fraction=1)):
        assert model.lambda_ == 0
        assert_allclose(model.coef, expected, atol=1e-9)
    assert not path.at(**{form: 0}).coef.any()


def test_a_fraction_on_wide_data_is_of_the_end_of_the_lasso_path(sample):
    data = sample(n=20, p=50)
    half, end = data.fit("lasso").at(fraction=0.5), sh.lars(data.X, data.y)[-1]
    assert np.abs(half.coef) @ data.X.std(axis=0) == pytest.approx(np.abs(end.coef) @ data.X.std(axis=0) / 2)


@pytest.mark.parametrize(("n", "p"), [(120, 12), (30, 80)])
@pytest.mark.parametrize("kind", ["gaussian", "binomial"])
def test_df_is_the_trace_of_the_hat_matrix(sample, kind, n, p):
    data = sample(kind, n, p)
    model = data.fit("ridge", n_lambdas=5, unpenalized=[0]).at(df=5)
    Z, mean = np.c_[np.ones(n), standardised(data.X)], model.predict(data.X)
    gram = (Z.T * (1 if kind == "gaussian" else mean * (1 - mean))) @ Z / n
    ridge = model.lambda_ * np.diag(np.arange(p + 1) > 1)
    assert np.trace(np.linalg.solve(gram + ridge, gram)) - 1 == pytest.approx(5, abs=1e-4)


@pytest.mark.parametrize(("l1", "l2"), [(30, 0), (0, 50), (30, 50)])
def test_the_textbook_form_matches_cvxpy(sample, l1, l2):
    data, b, level, weights = sample(), cp.Variable(12), cp.Variable(), 1 + np.arange(120) % 3
    rss = weights @ cp.square(5 * data.y - data.X @ b - level)
    cp.Problem(cp.Minimize(rss + l1 * cp.norm1(b) + l2 * cp.sum_squares(b))).solve(cp.CLARABEL)
    model = sh.fit(data.X, 5 * data.y, weights=weights, standardize=False).at(l1=l1, l2=l2)
    assert_allclose(model.coef, b.value, atol=1e-5)


def test_the_prostate_table_of_the_elements_of_statistical_learning(shared_table):
    table = shared_table("prostate.csv")
    X, y = table.drop(columns=["lpsa", "train"]), table["lpsa"].to_numpy()
    X, train = (
        ((X - X.mean()) / X.std()).to_numpy(),
        table["train"].astype(str).str[0].isin(["T", "1"]).to_numpy(),
    )
    lasso, ridge = (
        sh.fit(X[train], y[train], penalty=name, standardize=False) for name in ("lasso", "ridge")
    )
    models = lasso.at(0), ridge.at(df=5), lasso.at(fraction=0.375)
    assert_allclose([models[0].intercept, models[0].coef[0]], [2.46493, 0.67953], atol=1e-5)
    errors = [np.mean((model.predict(X[~train]) - y[~train]) ** 2) for model in models]
    assert_allclose(errors, [0.521, 0.492, 0.479], atol=2e-3)


def test_the_hitters_lasso_of_an_introduction_to_statistical_learning(shared_table):
    # The book's figures are interpolated between two lambdas of its grid, so these are too.
    grid = np.geomspace(1e10, 1e-2, 100)[72:74]
    path, share = (
        sh.fit(shared_table("hitters.csv"), "Salary", lambdas=grid),
        (16.78016 - grid[1]) / -np.diff(grid),
    )
    coef = share * path.coefs[0] + (1 - share) * path.coefs[1]
    published = {"Hits": 1.874, "Walks": 2.218, "CRuns": 0.207, "CRBI": 0.413, "LeagueN": 3.27}
    published |= {"DivisionW": -103.48, "PutOuts": 0.220}
    assert {path.feature_names[j]: coef[j] for j in np.flatnonzero(coef)} == pytest.approx(
        published, rel=0.02
    )
    assert path.at(16.78016).selected.tolist() == np.flatnonzero(coef).tolist()


@pytest.mark.parametrize(
    ("penalty", "arguments", "message"),
    [
        ("lasso", {}, "takes one of"),
        ("lasso", {"lambda_": 1, "l1_norm": 1}, "takes one of"),
        ("lasso", {"l1_norm": -1}, "l1_norm must be"),
        ("lasso", {"fraction": 2}, "between 0 and 1"),
        ("lasso", {"df": 2}, "needs a ridge path"),
        ("ridge", {"l1_norm": 2}, "needs a lasso path"),
        ("mcp", {"fraction": 0.5}, "needs a lasso or ridge"),
        ("mcp", {"l1": 1}, "need a lasso"),
    ],
)
def test_a_form_that_does_not_apply_is_refused(sample, penalty, arguments, message):
    with pytest.raises(sh.InputError, match=message):
        sample().fit(penalty, n_lambdas=3).at(**arguments)


def test_bad_indices_are_explained(sample):
    path = sample().fit("lasso", n_lambdas=3)
    with pytest.raises(IndexError, match="has 3 fits"):
        path[3]
    for index in (0.5, slice(2), True):
        with pytest.raises(sh.InputError, match=r"path\.at"):
            path[index]
    assert path[np.int64(-1)].lambda_ == path.lambdas[-1]
