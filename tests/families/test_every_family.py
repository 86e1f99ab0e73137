"""What holds for every family, checked through the public interface by the independent referee."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from family_problems import FAMILIES, assert_same_fit, make_problem
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.stats import nbinom

import shrinkage as sh

TIGHT = {"tol": 1e-7}
pytestmark = pytest.mark.parametrize("family", FAMILIES)


@pytest.mark.parametrize(("n", "p"), [(120, 8), (40, 150)])
@pytest.mark.parametrize(("penalty", "l1_ratio"), [("lasso", 1), ("elastic_net", 0.5), ("ridge", 0)])
def test_default_path_is_certified(family, penalty, l1_ratio, n, p):
    problem = make_problem(family, n, p)
    path = problem.fit(penalty=penalty, n_lambdas=30)
    problem.assert_certified(path, l1_ratio=l1_ratio)
    assert (np.diff(path.lambdas) < 0).all()
    assert len(path) == 30 or path.stop_reason


def test_reported_certificate_is_the_true_one(family):
    problem = make_problem(family)
    path = problem.fit(tol=0.05)
    true = problem.referee(path).kkt(path.lambdas, path.coefs, path.intercepts)
    assert (true <= 1.01 * path.kkt + 1e-8).all()


@pytest.mark.parametrize("option", ["standardize", "intercept"])
def test_option_turned_off(family, option):
    problem = make_problem(family)
    problem = problem.with_columns(problem.X + 1)
    path = problem.fit(**{option: False})
    problem.assert_certified(path, **{option: False})
    assert option != "intercept" or not path.intercepts.any()


def test_factors_and_bounds(family):
    problem = make_problem(family)
    options = {
        "factors": [1, 0, 3, 0.5, 1, np.inf, 1, 1],
        "lower": [-0.015, -1, 0, -np.inf, 0, -1, -1, -1],
        "upper": [0.015, 0.01, np.inf, 0, 1, 1, 1, 1],
    }
    path = problem.fit(penalty=sh.penalties.ElasticNet(0.8, **options))
    problem.assert_certified(path, l1_ratio=0.8, **options)
    assert np.abs(path.coefs[:, 0]).max() == 0.015


def test_top_of_the_grid(family):
    problem = make_problem(family)
    options = {"weights": np.arange(120) % 4, "offset": problem.draw_offset()}
    factors = np.array([1, 0, 2, 1, 1, 1, 0.5, 1])
    path = problem.fit(penalty=sh.penalties.Lasso(factors=factors), **options)
    problem.assert_certified(path, factors=factors, **options)
    assert not path.coefs[0, factors > 0].any()
    assert path.coefs[0, 1].any()
    assert path.at(0.999 * path.lambdas[0]).coef[factors > 0].any()
    referee = problem.referee(path, factors=factors, **options)
    assert path.lambdas[0] == pytest.approx(referee.lambda_max(), rel=1e-5)


def test_lambda_off_the_grid_is_solved(family):
    problem = make_problem(family)
    path = problem.fit()
    for value in (np.sqrt(path.lambdas[2] * path.lambdas[3]), path.lambdas[-1] / 3):
        model = path.at(value)
        assert model.lambda_ == value
        assert problem.referee([model]).kkt([value], [model.coef], [model.intercept]) <= 1e-4


def test_given_grid_comes_back_whole(family):
    problem, lambdas = make_problem(family, 30, 60), [0.01, 1e3, 0.1, 0.002]
    path = problem.fit(lambdas=lambdas)
    assert_array_equal(path.lambdas, sorted(lambdas, reverse=True))
    problem.assert_certified(path)


def test_weights_are_repeated_rows(family):
    problem, counts = make_problem(family), np.arange(120) % 4
    weighted = problem.fit(weights=counts, **TIGHT)
    assert_same_fit(weighted, problem.rows(np.repeat(np.arange(120), counts)).fit(**TIGHT))
    assert_same_fit(weighted, problem.fit(weights=counts * 1e9, **TIGHT))


def test_offset_stands_in_for_a_known_slope(family):
    problem = make_problem(family)
    offset = np.multiply.outer(problem.X[:, 0], [0.3, -0.1, -0.2] if problem.outputs > 1 else 0.3)
    free = problem.fit(unpenalized=[0], **TIGHT)
    # With its robust scale, if it has learned one.
    shifted = problem.fit(unpenalized=[0], offset=offset, family=free.family, **TIGHT)
    assert_allclose(shifted.coefs[:, 1:], free.coefs[:, 1:], atol=1e-5)
    assert_allclose(shifted[-1].predict(problem.X, offset=offset), free[-1].predict(problem.X), rtol=1e-3)
    with pytest.raises(sh.InputError, match="offset"):
        shifted[-1].predict(problem.X)


def test_units_of_the_columns_do_not_matter(family):
    problem = make_problem(family)
    scales, means = 10.0 ** np.array([-9, 9, 0, 0, -4, 3, 0, 0]), np.array([0, 0, 1e7, -1e5, 1e3, 0, 0, 0])
    moved = problem.with_columns((problem.X + means) * scales)
    path, other = problem.fit(**TIGHT), moved.fit(**TIGHT)
    assert_allclose(np.moveaxis(other.coefs, 1, -1) * scales, np.moveaxis(path.coefs, 1, -1), atol=1e-5)
    assert_allclose(other[-1].predict(moved.X), path[-1].predict(problem.X), rtol=1e-4, atol=1e-5)


def read_only(X):
    X = X.copy()
    X.setflags(write=False)
    return X


def test_storage_does_not_matter(family):
    problem = make_problem(family)
    X = np.round(problem.X * 50)  # exact in every type below, while its sums of squares overflow them
    expected = problem.with_columns(X).fit(**TIGHT)
    for convert in (
        np.asfortranarray,
        lambda X: np.repeat(X, 2, axis=1)[:, ::2],
        read_only,
        lambda X: X.astype(np.float32),
        lambda X: X.astype(np.int16),
        sparse.csr_array,
        sparse.csc_matrix,
        sparse.coo_array,
        pd.DataFrame,
        pl.DataFrame,
    ):
        stored, y = convert(X.copy()), problem.y.copy()
        assert_same_fit(problem.with_columns(stored).fit(**TIGHT), expected)
        assert_array_equal(stored.toarray() if sparse.issparse(stored) else np.asarray(stored), X)
        assert_array_equal(problem.y, y)


def test_wide_sparse_equals_dense(family):
    problem = make_problem(family, 50, 200)
    options = {"penalty": "elastic_net", "weights": np.arange(50) % 3, **TIGHT}
    stored = problem.with_columns(sparse.csc_array(problem.X))
    assert_same_fit(stored.fit(**options), problem.fit(**options))


def test_constant_columns_get_zero(family):
    problem = make_problem(family)
    weights = np.r_[0, np.ones(119)]
    constants = np.c_[np.zeros(120), np.full(120, 0.1), np.r_[5, np.full(119, 1e9 / 7)]]
    for penalty in ("lasso", "ridge"):
        options = {"weights": weights, "penalty": penalty, "lambdas": [0.1, 0.001], **TIGHT}
        path = problem.with_columns(np.c_[constants, problem.X]).fit(**options)
        assert not path.coefs[:, :3].any()
        assert_allclose(path.coefs[:, 3:], problem.fit(**options).coefs, atol=1e-5)


def test_one_column(family):
    problem = make_problem(family)
    problem = problem.with_columns(problem.X[:, :1])
    problem.assert_certified(problem.fit())


def test_duplicate_columns(family):
    problem = make_problem(family)
    doubled = problem.with_columns(np.c_[problem.X, problem.X[:, 0]])
    for penalty in ("ridge", "elastic_net"):
        coefs = doubled.fit(penalty=penalty, lambdas=[0.1, 0.01], **TIGHT).coefs
        assert coefs[-1, 0].any()
        assert_allclose(coefs[:, 0], coefs[:, -1], atol=1e-6)
    path = problem.fit(**TIGHT)
    for plain, twice in zip(path, doubled.fit(family=path.family, **TIGHT), strict=True):
        assert_allclose(twice.predict(doubled.X), plain.predict(problem.X), rtol=1e-4, atol=1e-5)


def test_deficient_rank_at_lambda_zero_gives_the_minimum_norm(family):
    problem = make_problem(family)
    plain, doubled = (
        problem.fit(lambdas=[0], **TIGHT),
        problem.with_columns(np.c_[problem.X, problem.X[:, 0]]),
    )
    coefs = doubled.fit(lambdas=[0], family=plain.family, **TIGHT).coefs[0]
    assert_allclose(coefs[[0, -1]], [plain.coefs[0, 0] / 2] * 2, atol=1e-5)


def test_cross_validation_equals_a_plain_loop(family):
    problem, folds, weights = make_problem(family), np.arange(120) % 4, 1 + np.arange(120) % 3
    problem.X[folds == 0] *= 2  # so that scaling on all rows would show
    result = problem.cross_validate(folds=folds, metric="deviance", weights=weights, **TIGHT)
    errors = []
    for fold in range(4):
        train, test = folds != fold, folds == fold
        path = problem.rows(train).fit(lambdas=result.lambdas, weights=weights[train], **TIGHT)
        errors.append(2 * held_out_loss(problem, path, weights, test))
    mean = np.average(errors, axis=0, weights=np.bincount(folds, weights))
    if family in ("negative_binomial", "cox", "fine_gray"):  # their likelihoods are known up to a constant
        mean += result.mean[0] - mean[0]
    assert_allclose(result.mean, mean, rtol=1e-5)


def held_out_loss(problem, path, weights, test):
    def loss(rows):
        return problem.rows(rows).referee(path, weights=weights[rows]).loss(path.coefs, path.intercepts)

    if problem.is_survival:  # what the held-out rows add to the partial likelihood
        return (loss(test | ~test) * weights.sum() - loss(~test) * weights[~test].sum()) / weights[test].sum()
    if problem.family == "negative_binomial":
        means = np.array([model.predict(problem.X[test]) for model in path])
        thetas = np.array([[model.family.theta] for model in path])
        log_likelihood = nbinom.logpmf(problem.y[test], thetas, thetas / (thetas + means))
        return -np.average(log_likelihood, axis=1, weights=weights[test])
    return loss(test)


def test_threads_give_the_same_result(family):
    problem = make_problem(family, 1500, 20)
    one, two = (problem.cross_validate(folds=3, threads=threads) for threads in (1, 2))
    assert_allclose(one.mean, two.mean, rtol=1e-9)
    assert_same_fit(one.path, two.path, 1e-8)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_missing_value_is_named(family, bad):
    problem = make_problem(family)
    X = problem.X.copy()
    X[17, 5] = bad
    for stored in (X, sparse.csr_array(X)):
        with pytest.raises(sh.InputError, match=r"5.*row 17|row 17.*5"):
            problem.with_columns(stored).fit()
    with pytest.raises(sh.InputError, match=r"(?i)weights.*row 17|row 17.*weights"):
        problem.fit(weights=np.where(np.arange(120) == 17, bad, 1))
    problem.y = problem.y.astype(float)
    problem.y[17] = bad
    with pytest.raises(sh.InputError, match="row 17"):
        problem.fit()
