"""Closed forms, and the hard cases on which other packages have gone wrong without a word.

The ones that concern every family are in test_every_family.py.
"""

import numpy as np
import pandas as pd
import pytest
from family_problems import make_problem
from numpy.testing import assert_allclose
from sklearn.linear_model import lars_path
from statsmodels.datasets import longley

import shrinkage as sh
from shrinkage.tuning.curve import choose

SEPARATED = np.array([[-1.0], [-1], [1], [1]]), [0, 0, 1, 1]


@pytest.mark.parametrize("penalty", ["lasso", "ridge"])
def test_longley_to_nine_digits(penalty):
    certified_by_nist = [
        -3482258.63459582, 15.0618722713733, -0.0358191792925910, -2.02022980381683, -1.03322686717359,
        -0.0511041056535807, 1829.15146461355,
    ]  # fmt: skip
    data = longley.load()
    X, y = data.exog.to_numpy(), data.endog.to_numpy()
    for model in (sh.fit(X, y, penalty=penalty, lambdas=[0])[0], sh.fit(X, y, penalty=penalty).at(0)):
        assert_allclose(np.r_[model.intercept, model.coef], certified_by_nist, rtol=1e-9)


def assert_equals_lars(X, y):
    path, deviations = sh.fit(X, y), X.std(axis=0)
    # scikit-learn's LARS stops at an absolute lambda of about 1e-7, so it gets a larger y.
    knots, _, exact = lars_path((X - X.mean(axis=0)) / deviations, 1e4 * (y - y.mean()), method="lasso")
    expected = np.array([np.interp(1e4 * path.lambdas, knots[::-1], row[::-1]) for row in exact]).T / 1e4
    assert_allclose(path.coefs * deviations, expected, atol=1e-6 * np.abs(expected).max())


def test_lasso_equals_lars_on_diabetes(diabetes):
    assert_equals_lars(*diabetes)


def test_lasso_equals_lars_on_spectra(shared_table):
    table = shared_table("gasoline.csv")
    assert_equals_lars(table.drop(columns="octane").to_numpy(), table["octane"].to_numpy())


def test_orthonormal_columns_are_soft_thresholded():
    rng = np.random.default_rng(0)
    X = np.linalg.qr(np.c_[np.ones(50), rng.standard_normal((50, 6))])[0][:, 1:] * np.sqrt(50)
    y = X @ np.arange(-2, 4) + rng.standard_normal(50)
    least_squares = X.T @ y / 50
    for ratio in (1, 0.3):
        path = sh.fit(X, y, penalty=sh.penalties.ElasticNet(ratio))
        lambdas = path.lambdas[:, None]
        shrunk = np.sign(least_squares) * np.maximum(np.abs(least_squares) - lambdas * ratio, 0)
        assert_allclose(path.coefs, shrunk / (1 + lambdas * (1 - ratio) / y.std()), atol=1e-12)


@pytest.mark.parametrize(("n", "p"), [(60, 8), (20, 90)])
def test_ridge_convention_and_grid(n, p):
    problem = make_problem("gaussian", n, p)
    X, y = problem.X - problem.X.mean(axis=0), problem.y - problem.y.mean()
    path = sh.fit(X, y, penalty="ridge", standardize=False)
    expected = [np.linalg.solve(X.T @ X + n * value * np.eye(p), X.T @ y) for value in path.lambdas]
    assert_allclose(path.coefs, expected, atol=1e-9)
    least_squares = np.linalg.lstsq(X, y)[0]
    assert np.linalg.norm(path.coefs[0]) < 0.02 * np.linalg.norm(least_squares)
    assert np.linalg.norm(path.coefs[-1] - least_squares) < 0.05 * np.linalg.norm(least_squares)


def test_intercept_is_not_shrunk():
    X = np.random.default_rng(0).normal(3, 1, (200, 4))
    model = sh.fit(X, np.arange(200) < 10, "binomial", lambdas=[10])[0]
    assert model.intercept == pytest.approx(np.log(0.05 / 0.95), abs=1e-8)


@pytest.mark.parametrize("penalty", ["lasso", "elastic_net"])
def test_units_of_y_do_not_matter(diabetes, penalty):
    X, y = diabetes
    path, scaled = sh.fit(X, y, penalty=penalty), sh.fit(X, 1e5 * y + 1e12, penalty=penalty)
    assert_allclose(scaled.lambdas, 1e5 * path.lambdas, rtol=1e-9)
    assert_allclose(scaled.coefs, 1e5 * path.coefs, rtol=1e-7, atol=1e-3)


@pytest.mark.parametrize("family", ["gaussian", "poisson", "gamma", "tweedie", "negative_binomial"])
@pytest.mark.parametrize("penalty", ["lasso", "elastic_net", "ridge"])
def test_constant_y_gives_the_null_model(diabetes, family, penalty):
    X, level = diabetes[0], 0.1 if family in ("gaussian", "gamma") else 3
    path = sh.fit(X, np.full(len(X), level), family, penalty)
    assert path.converged.all()
    assert np.isfinite(path.lambdas).all()
    assert not path.coefs.any()
    assert_allclose(path[-1].predict(X), level)


def test_constant_column_is_fitted_when_there_is_no_intercept():
    path = sh.fit(np.full((5, 1), 2.0), [1, 2, 3, 4, 5], intercept=False, lambdas=[1, 0])
    assert_allclose(path.coefs[:, 0], [(6 - 1) / 4, 6 / 4])


def test_wide_least_squares_has_the_minimum_norm():
    problem = make_problem("gaussian", 15, 40)
    expected = np.linalg.lstsq(problem.X - problem.X.mean(axis=0), problem.y - problem.y.mean())[0]
    assert_allclose(problem.fit(lambdas=[0], standardize=False).coefs[0], expected, atol=1e-9)


def test_separated_classes_have_a_finite_lasso():
    lambdas = np.array([0.4, 0.1, 1e-3, 1e-4])
    path = sh.fit(*SEPARATED, "binomial", lambdas=lambdas)
    assert_allclose(path.coefs[:, 0], np.log((1 - lambdas) / lambdas), atol=2e-4)


@pytest.mark.parametrize(
    ("y", "family", "options"),
    [
        (SEPARATED[1], "binomial", {"lambdas": [0]}),
        (SEPARATED[1], "binomial", {"lambdas": [0.01], "penalty": "mcp"}),
        (SEPARATED[1], "binomial", {"lambdas": [0.01], "penalty": "scad"}),
        (SEPARATED[1], "binomial", {"lambdas": [0.1], "unpenalized": [0]}),
        ([0, 1, 1, 1], "binomial", {"lambdas": [0]}),
        (["a", "a", "b", "c"], "multinomial", {"lambdas": [0]}),
        ([0, 0, 2, 3], "poisson", {"lambdas": [0]}),
        (sh.Survival([4, 3, 2, 1], [1, 1, 1, 1]), "cox", {"lambdas": [0]}),
    ],
)
def test_no_finite_fit_is_said(y, family, options):
    with pytest.warns(sh.ConvergenceWarning, match="(?i)no finite") as caught:
        path = sh.fit(SEPARATED[0], y, family, **options)
    assert len(caught) == 1
    assert not path.converged.any()


def test_exposure():
    X, counts, exposure = np.array([[1], [1.5], [2], [3]]), [0, 1, 2, 2], np.array([1, 1, 2, 2])
    for options in ({"exposure": exposure}, {"offset": np.log(exposure)}):
        model = sh.fit(X, counts, "poisson", lambdas=[0], **options)[0]
        assert_allclose([model.intercept, *model.coef], [-1.0845508, 0.4114909], atol=1e-7)


@pytest.mark.parametrize("family", ["poisson", "negative_binomial", "tweedie"])
def test_extreme_counts(family):
    problem, rng = make_problem(family, 400), np.random.default_rng(0)
    signal = problem.X[:, 0] / problem.X[:, 0].max()
    for problem.y in (rng.poisson(1e6**signal), rng.poisson(3, 400) * (rng.random(400) < 0.05)):
        problem.assert_certified(problem.fit(n_lambdas=30))
    with pytest.raises(sh.InputError, match=r"(?i)zero|\b0\b"):
        sh.fit(problem.X, np.zeros(400), family)


def test_counts_with_no_overdispersion_give_the_poisson_limit():
    X = np.random.default_rng(0).standard_normal((200, 3))
    counts = np.round(np.exp(1 + 0.3 * X[:, 0]))
    path, poisson = (sh.fit(X, counts, name, lambdas=[0.1, 0]) for name in ("negative_binomial", "poisson"))
    assert path[-1].family.theta > 1e5
    assert_allclose(path.coefs, poisson.coefs, atol=1e-4)


@pytest.mark.parametrize(("ties", "slope"), [("breslow", np.log(2)), ("efron", np.log(6) / 2)])
@pytest.mark.parametrize("order", [[0, 1, 2], [1, 0, 2], [2, 1, 0], [1, 2, 0]])
def test_cox_ties_in_any_row_order(ties, slope, order):
    x, time, event = np.array([[1, 1, 1], [0, 1, 1], [0, 2, 0]])[order].T
    model = sh.fit(x[:, None], sh.Survival(time, event), sh.families.Cox(ties), lambdas=[0])[0]
    assert model.coef[0] == pytest.approx(slope, abs=1e-7)


def test_one_standard_error_rule():
    errors, se, eligible = np.array([2, 1.08, 1, 1.05]), np.full(4, 0.1), np.full(4, True)
    assert choose(errors, se, eligible) == (2, 1)
    assert choose(-errors, se, eligible, maximize=True) == (2, 1)


def test_imputation_and_adaptive_weights_are_learned_inside_each_fold():
    problem, folds = make_problem("gaussian"), np.arange(120) % 3
    X, y = problem.X + 3 * (folds == 0)[:, None], problem.y
    X[::7, 0] = np.nan
    for penalty in ("lasso", "adaptive_lasso"):
        result = sh.cross_validate(X, y, folds=folds, penalty=penalty, missing="impute", n_lambdas=8)
        errors = []
        for test in (folds == fold for fold in range(3)):
            filled = np.where(np.isnan(X), np.nanmean(X[~test], axis=0), X)
            path = sh.fit(filled[~test], y[~test], penalty=penalty, lambdas=result.lambdas)
            errors.append([np.mean((model.predict(filled[test]) - y[test]) ** 2) for model in path])
        assert_allclose(result.mean, np.mean(errors, axis=0), rtol=1e-7)


@pytest.mark.parametrize(
    ("family", "y"),
    [
        ("binomial", np.arange(100) < 4),
        ("multinomial", np.repeat(["a", "b", "c"], [60, 37, 3])),
        ("poisson", (np.arange(100) < 4) * 1),
        ("cox", sh.Survival(np.arange(1, 101), np.arange(100) < 4)),
    ],
)
def test_thin_sorted_classes_give_a_finite_curve(family, y):
    X = np.random.default_rng(0).standard_normal((100, 3))
    result = sh.cross_validate(X, y, family=family, n_lambdas=10)
    assert np.isfinite([result.mean, result.se]).all()


@pytest.mark.parametrize(("family", "others"), [("binomial", ["a"]), ("multinomial", ["a", "b"])])
def test_class_of_one_is_named(family, others):
    X, y = np.random.default_rng(0).standard_normal((40, 3)), [*np.resize(others, 39), "lonely"]
    with pytest.raises(sh.InputError, match="lonely"):
        sh.cross_validate(X, y, family=family, n_lambdas=5)


def test_category_seen_in_one_fold_only():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.random(60), "site": ["rare"] + ["a", "b"] * 29 + ["a"]})
    result = sh.cross_validate(table, table["x"] + rng.random(60), n_lambdas=10)
    assert np.isfinite([result.mean, result.se]).all()


def test_iteration_cap_warns_flags_and_cannot_be_chosen():
    problem, options = make_problem("binomial"), {"max_iter": 1, "lambdas": [5, 2, 0.03, 0.003]}
    with pytest.warns(sh.ConvergenceWarning, match="max_iter") as caught:
        path = problem.fit(**options)
    assert len(caught) == 1
    assert path.converged.tolist() == (path.kkt <= 1e-4).tolist() == [True, True, False, False]
    with pytest.warns(sh.ConvergenceWarning) as caught:
        result = problem.cross_validate(**options)
    assert len(caught) == 1
    assert result.mean.argmin() >= 2
    assert min(result.lambda_min, result.lambda_1se) >= 2


def test_lambda_that_fails_in_one_fold_cannot_be_chosen():
    x = np.linspace(-1, 1, 40)
    y = (x > 0) ^ (np.arange(40) == 22)  # separated once row 22 is held out
    with pytest.warns(sh.ConvergenceWarning, match="fold"):
        result = sh.cross_validate(x[:, None], y, np.arange(40) % 4, family="binomial", lambdas=[1, 0.4, 0])
    assert result.path.converged.all()
    assert result.lambda_min == 0.4


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_a_column_that_is_zero_in_every_row_of_weight_gets_no_coefficient(family):
    for seed in range(40):
        random = np.random.default_rng(seed)
        X, weights = random.normal(size=(12, 3)), random.integers(1, 8, 12) * (np.arange(12) > 0) / 7
        X[1:, 2] = 0
        path = sh.fit(X, random.poisson(3, 12), family, penalty="ridge", weights=weights, lambdas=0.1)
        assert path.training.deviations[2] == 0
        assert not path.coefs[:, 2].any()
