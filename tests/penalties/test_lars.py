import pickle

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from sklearn.linear_model import lars_path

import shrinkage as sh
from benchmarks.referee import kkt


def test_the_diabetes_knots_of_efron_et_al(diabetes):
    path = pickle.loads(pickle.dumps(sh.lars(*diabetes)))
    events = [
        [*(enters + 1), *-(leaves + 1)] for enters, leaves in zip(path.entering, path.leaving, strict=True)
    ]
    assert events == [[3], [9], [4], [7], [2], [10], [5], [8], [6], [1], [-7], [7], []]
    assert path.to_frame()["leaves"][10] == "x6" and path.lambdas[-1] == 0


@pytest.mark.parametrize(("n", "p"), [(300, 120), (100, 1500)])
def test_the_knots_are_those_of_scikit_learn(sample, n, p):
    data = sample(n=n, p=p)
    deviations = data.X.std(axis=0)
    Z = (data.X - data.X.mean(axis=0)) / deviations
    lambdas, _, coefs = lars_path(Z, data.y - data.y.mean(), method="lasso", max_iter=5000)
    path = sh.lars(data.X, data.y)
    assert_allclose(path.lambdas, lambdas, atol=1e-9)
    assert_allclose(path.coefs * deviations, coefs.T, atol=1e-7)


def test_the_path_is_linear_between_knots_on_the_gasoline_spectra(shared_table):
    path = sh.lars(shared_table("gasoline.csv"), "octane")
    middles = sh.fit(
        shared_table("gasoline.csv"), "octane", lambdas=(path.lambdas[:120] + path.lambdas[1:121]) / 2
    )
    assert_allclose(middles.coefs, (path.coefs[:120] + path.coefs[1:121]) / 2, atol=1e-6)


@pytest.mark.parametrize("seed", range(40))
def test_ties_duplicates_and_options_leave_the_whole_path_optimal(seed):
    rng = np.random.default_rng(seed)
    n, p = rng.integers(5, 40), rng.choice([3, 20, 70, 400])
    X, y = rng.integers(2, size=(n, p)).astype(float), rng.integers(4, size=n).astype(float)
    X[:, 1] = X[:, 2]
    options = {"weights": rng.integers(1, 3, n), "standardize": seed % 2 == 0, "intercept": seed % 3 > 0}
    factors = np.r_[seed % 5 > 0, np.ones(p - 1)]
    path = sh.lars(scipy.sparse.csr_array(X) if seed % 4 else X, y, factors=factors, **options)
    assert path.lambdas[-1] == 0 and (np.diff(path.lambdas) < 0).all()
    assert kkt(X, y, path, factors=factors, **options).max() < 1e-4


def test_columns_that_tie_enter_at_one_knot():
    X = np.r_[np.eye(150), -np.eye(150)]
    path = sh.lars(X, X.sum(axis=1))
    assert [len(columns) for columns in path.entering] == [150, 0]


def test_max_knots_and_what_lars_refuses(diabetes):
    X, y = diabetes
    short = sh.lars(X, y, max_knots=4)
    assert_allclose(short.lambdas, sh.lars(X, y).lambdas[:4])
    assert "max_knots" in short.stop_reason and len(sh.lars(X, y, max_knots=1)) == 1
    with pytest.raises(sh.InputError, match="takes no `family`"):
        sh.lars(X, y, family="poisson")
    with pytest.raises(sh.InputError, match="one response"):
        sh.lars(X, np.c_[y, y])
