"""The namesakes against scikit-learn's own estimators, run to a tight tolerance."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import config_context, linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_selection import SelectFromModel
from sklearn.model_selection import GridSearchCV, GroupKFold, ShuffleSplit, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import shrinkage as sh
from shrinkage import sklearn as ours

NAMES = ("Ridge", "Lasso", "ElasticNet", "RidgeCV", "LassoCV", "ElasticNetCV")
TIGHT = {"tol": 1e-13, "max_iter": 100_000}


def simulate(rows=63, columns=8, targets=None):
    """Columns of unequal scales and means, and a y whose spread is far from 1 and differs between folds."""
    random = np.random.default_rng(rows + columns)
    X = (random.normal(size=(rows, columns)) + 1) * random.uniform(0.5, 3, columns)
    X *= random.random(X.shape) < 0.7
    Y = X[:, :4] @ random.normal(0, 4, (4, targets or 1)) + 5
    Y += random.normal(size=Y.shape) * np.linspace(1, 9, rows)[:, None] * 3.0 ** np.arange(Y.shape[1])
    return X, Y if targets else Y[:, 0], random.uniform(0, 5, rows) * (np.arange(rows) != 3)


def agree(name, X, y, weights=None, tolerance=1e-7, fit_params=None, **params):
    """Fit both, and compare every fitted attribute that does not describe the solver's work."""
    dense = X.toarray() if sparse.issparse(X) else X
    tight = {} if name == "RidgeCV" else TIGHT
    theirs = getattr(linear_model, name)(**params, **tight).fit(dense, y, weights, **(fit_params or {}))
    mine = getattr(ours, name)(**params).fit(X, y, weights, **(fit_params or {}))
    attributes = {key for key in vars(theirs) if key.endswith("_")}
    assert attributes == {key for key in vars(mine) if key.endswith("_")}
    for key in attributes - {"n_iter_", "dual_gap_", "solver_", "feature_names_in_"}:
        expected, found = getattr(theirs, key), getattr(mine, key)
        assert np.shape(found) == np.shape(expected), key
        assert_allclose(found, expected, rtol=0, atol=tolerance * np.abs(expected).max(), err_msg=key)
    assert_allclose(mine.predict(X), theirs.predict(dense), rtol=0, atol=10 * tolerance * np.abs(y).max())
    return mine


@pytest.mark.parametrize("name", NAMES)
def test_defaults_are_scikit_learns(name):
    assert getattr(ours, name)().get_params() == getattr(linear_model, name)().get_params()
    agree(name, *simulate()[:2])


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("shape", [(63, 8), (31, 90)])
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("intercept", [True, False])
def test_weights_storage_and_intercept(name, shape, storage, intercept):
    X, y, weights = simulate(*shape)
    grid = {"alphas": 8, "eps": 0.03} if name in ("LassoCV", "ElasticNetCV") else {}
    agree(name, storage(X), y, weights, fit_intercept=intercept, **grid)


@pytest.mark.parametrize("name", ["Ridge", "Lasso", "ElasticNet", "LassoCV", "ElasticNetCV"])
def test_positive(name):
    X, y, _ = simulate()
    fitted = agree(name, X, y, positive=True, tolerance=1e-5 if name == "Ridge" else 1e-7)
    assert fitted.coef_.min() == 0


@pytest.mark.parametrize("name", NAMES[:4])
@pytest.mark.parametrize("targets", [1, 3])
def test_targets_are_fitted_independently(name, targets):
    agree(name, *simulate(targets=targets))


def test_ridge_takes_an_alpha_per_target_and_a_scalar_weight():
    X, Y, weights = simulate(targets=3)
    agree("Ridge", X, Y, weights, alpha=np.array([0.0, 30.0, 900.0]))
    agree("Ridge", X, Y, 0.01)


@pytest.mark.parametrize("name", NAMES)
def test_constant_columns_and_float32(name):
    X, y, _ = simulate()
    X[:, 5] = 2
    agree(name, X, y, fit_intercept=False, **({"alphas": [0.1, 2.0, 0.5]} if "CV" in name else {}))
    single = getattr(ours, name)().fit(X.astype(np.float32), y.astype(np.float32))
    assert single.coef_.dtype == single.predict(X.astype(np.float32)).dtype == np.float32
    assert_allclose(single.coef_, getattr(ours, name)().fit(X, y).coef_, atol=1e-4)


@pytest.mark.parametrize("cv", [4, ShuffleSplit(3, train_size=0.6, random_state=0), TimeSeriesSplit(3)])
def test_folds_and_several_ratios(cv):
    X, y, weights = simulate()
    agree("ElasticNetCV", X, y, weights, cv=cv, l1_ratio=[0.2, 1.0, 0.9], alphas=12)
    agree("ElasticNetCV", X, y, cv=cv, l1_ratio=[0.7, 0.4], alphas=[0.1, 3.0, 1.0])
    agree("RidgeCV", X, y, weights, cv=cv, alphas=[300.0, 0.0, 30.0])
    agree("RidgeCV", X, y, cv=cv, alphas=[3.0, 300.0, 30.0], scoring="neg_mean_absolute_error")


@pytest.mark.parametrize("scoring", [None, "neg_mean_absolute_error"])
@pytest.mark.parametrize("apart", [False, True])
def test_leave_one_out_options(scoring, apart):
    X, Y, weights = simulate(targets=3)
    options = {"alphas": [30.0, 0.1, 3000.0, 300.0], "store_cv_results": True, "alpha_per_target": apart}
    fitted = agree("RidgeCV", X, Y, weights + 0.1, scoring=scoring, **options)
    assert len(np.unique(fitted.alpha_)) > apart
    agree("RidgeCV", X, Y[:, 0], scoring=scoring, store_cv_results=True)


@pytest.mark.parametrize("name", ["LassoCV", "RidgeCV"])
def test_groups_are_routed_to_the_splitter(name):
    X, y, _ = simulate()
    groups = {"groups": np.arange(len(y)) % 7}
    with config_context(enable_metadata_routing=True):
        agree(name, X, y, cv=GroupKFold(3), alphas=[0.1, 1.0, 10.0], fit_params=groups)
    with pytest.raises(sh.InputError, match="enable_metadata_routing"):
        getattr(ours, name)(cv=GroupKFold(3)).fit(X, y, **groups)


def test_a_constant_response_gives_the_null_model():
    X, _, _ = simulate()
    fitted = agree("LassoCV", X, np.full(len(X), 2.0), alphas=3)
    assert not fitted.coef_.any()


@pytest.mark.parametrize("l1_ratio", [1.0, 0.5])
def test_the_dual_gap_bounds_the_distance_from_the_optimum(l1_ratio):
    X, y, _ = simulate(40, 300)

    def objective(model):
        penalty = l1_ratio * np.abs(model.coef_).sum() + (1 - l1_ratio) * model.coef_ @ model.coef_ / 2
        return np.mean((y - model.predict(X)) ** 2) / 2 + 0.05 * penalty

    exact = ours.ElasticNet(0.05, l1_ratio=l1_ratio, tol=0).fit(X, y)
    with pytest.warns(sh.ConvergenceWarning):
        rough = ours.ElasticNet(0.05, l1_ratio=l1_ratio, max_iter=1).fit(X, y)
    assert 0 <= exact.dual_gap_ < 1e-8 < objective(rough) - objective(exact) <= rough.dual_gap_


def test_a_gram_matrix_is_accepted():
    X, y, _ = simulate()
    X = X - X.mean(axis=0)
    mine, theirs = ours.Lasso(0.1, precompute=X.T @ X), linear_model.Lasso(0.1, precompute=X.T @ X, **TIGHT)
    assert_allclose(mine.fit(X, y).coef_, theirs.fit(X, y).coef_, atol=1e-7)


@pytest.mark.parametrize("category", [ConvergenceWarning, sh.ConvergenceWarning])
def test_a_filter_on_either_warning_catches_it(category):
    with warnings.catch_warnings(), pytest.raises(category) as caught:
        warnings.resetwarnings()
        warnings.simplefilter("error", category)
        ours.Lasso(0.05, max_iter=1).fit(*simulate(40, 300)[:2])
    assert isinstance(pickle.loads(pickle.dumps(caught.value)), category)  # as from a worker of a search


def test_pipeline_search_and_selection_match():
    X, y, _ = simulate()
    frame = pd.DataFrame(X).add_prefix("c")
    grid = {"elasticnet__alpha": [0.01, 0.3, 3], "elasticnet__l1_ratio": [0.3, 0.9]}
    mine, theirs = (
        GridSearchCV(make_pipeline(StandardScaler(), model), grid, cv=3).fit(frame, y)
        for model in (ours.ElasticNet(), linear_model.ElasticNet(**TIGHT))
    )
    assert_allclose(mine.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"], rtol=1e-8)
    mine, theirs = (SelectFromModel(home.Lasso(3)).fit(frame, y) for home in (ours, linear_model))
    assert list(mine.get_feature_names_out()) == list(theirs.get_feature_names_out())


def test_names_are_recorded_and_forgotten_and_no_rows_are_kept():
    X, y, _ = simulate(2000)
    frame = pd.DataFrame(X).add_prefix("c")
    fitted = ours.LassoCV(alphas=5).fit(frame, y)
    with pytest.raises(ValueError, match="same order"):
        fitted.predict(frame[frame.columns[::-1]])
    assert len(pickle.dumps(fitted)) < 3000
    assert not hasattr(fitted.fit(X, y), "feature_names_in_")


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (ours.Lasso(precompute=np.eye(3)), "Gram matrix"),
        (ours.Lasso(alpha=-1), "alpha"),
        (ours.Ridge(solver="newton"), "solver"),
        (ours.Ridge(alpha=np.ones(2)), "1 targets"),
        (ours.ElasticNetCV(l1_ratio=0), "give `alphas`"),
        (ours.RidgeCV(alphas=[0, 1]), "above 0"),
        (ours.RidgeCV(cv=3, store_cv_results=True), "cv=None"),
        (ours.LassoCV(cv=100), "n_splits"),
    ],
)
def test_what_cannot_be_honoured_raises(estimator, message):
    with pytest.raises(sh.InputError, match=message):
        estimator.fit(*simulate()[:2])


@pytest.mark.parametrize("name", NAMES)
def test_a_missing_cell_is_named(name):
    X, y, _ = simulate()
    X[7, 2] = np.nan
    with pytest.raises(sh.InputError, match=r"column 2 is nan in row 7.*imputer"):
        getattr(ours, name)().fit(X, y)


@pytest.mark.parametrize("name", NAMES)
def test_a_series_in_another_row_order_is_refused(name):
    X, y, weights = simulate()
    X, y, weights, model = pd.DataFrame(X), pd.Series(y), pd.Series(weights), getattr(ours, name)()
    for call in (model.fit, model.fit(X, y).score):
        for arguments in ((y[::-1],), (y, weights[::-1])):
            with pytest.raises(sh.InputError, match="another order"):
                call(X, *arguments)


@pytest.mark.parametrize("name", NAMES[:4])
@pytest.mark.parametrize("change", ["none", "units", "mean", "twin", "constant", "lone"])
def test_a_small_array_is_fitted_as_the_same_sparse_matrix(name, change):
    """They take different routes."""
    X, y, weights = simulate()
    new = {"units": X[:, 0] * 1e7, "mean": X[:, 0] + 1e5, "twin": X[:, 1], "constant": 0.1, "lone": y == y[9]}
    X[:, 0] = new.get(change, X[:, 0])
    short, long = (getattr(ours, name)().fit(form(X), y, weights) for form in (np.asarray, sparse.csc_array))
    assert_allclose(short.predict(X), long.predict(X), atol=1e-6 * y.std())
    assert getattr(short, "best_score_", 0) == pytest.approx(getattr(long, "best_score_", 0))
    assert 0 <= getattr(short, "dual_gap_", 0) < 1e-5
