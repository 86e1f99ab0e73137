"""Automatic grids that end early, against the whole grid."""

import pickle

import numpy as np
import pytest
from scipy import sparse, special

import shrinkage as sh
from shrinkage.tuning import resampling


def sample(family="gaussian", rows=200, columns=20, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, columns))
    eta = X[:, :3] @ [1, -0.7, 0.5]
    if family == "cox":
        return X, sh.Survival(random.exponential(np.exp(-eta)), random.random(rows) < 0.8)
    return X, random.random(rows) < special.expit(eta) if family == "binomial" else eta + random.normal(
        size=rows
    )


def assert_leads(early, whole):
    count = len(early.lambdas)
    np.testing.assert_array_equal(early.lambdas, whole.lambdas[:count])
    np.testing.assert_allclose(early.mean, whole.mean[:count], rtol=1e-3)
    assert (early.lambda_1se, early.setting) == (whole.lambda_1se, whole.setting)
    best = whole.index("min")
    assert abs(early.mean[early.index("min")] - whole.mean[best]) <= whole.se[best] / 4


@pytest.mark.parametrize("family", ["gaussian", "binomial", "cox"])
def test_a_path_ends_once_it_has_all_but_reached_the_last_fit(family):
    X, y = sample(family, 500, 10)
    early, whole = (sh.fit(X, y, family, stop_early=stop) for stop in (True, False))
    assert len(early) < 85 and "no longer change" in early.stop_reason
    assert len(whole) == 100 and whole.stop_reason is None
    np.testing.assert_allclose(early.coefs, whole.coefs[: len(early)], atol=1e-4)
    assert early.deviance[-1] - whole.deviance[-1] < 2e-4 * (whole.null_deviance - whole.deviance[-1])
    np.testing.assert_allclose(early.at(whole.lambdas[-1]).coef, whole.coefs[-1], atol=1e-5)
    assert early.select("bic").lambda_ == whole.select("bic").lambda_
    assert len(sh.fit(X, y, family, lambdas=whole.lambdas)) == 100


@pytest.mark.parametrize("penalty", ["lasso", "mcp", "adaptive_lasso", "l0"])
def test_a_path_goes_on_through_a_level_stretch_after_one_large_effect(penalty):
    X, y = sample(columns=6)
    path = sh.fit(X, y + 40 * X[:, 5], penalty=penalty)
    assert path.coefs[-1, :2].all()


def test_a_wide_gaussian_path_ends_when_it_is_saturated():
    path = sh.fit(*sample(rows=40, columns=100), lambda_min_ratio=1e-4)
    explained = 1 - path.deviance / path.null_deviance
    assert "saturated" in path.stop_reason and explained[-2] < 0.999 < explained[-1]


@pytest.mark.parametrize("function", [sh.fit, sh.cross_validate])
def test_the_limits_of_the_automatic_grid(function):
    X, y = sample()
    whole, limited = sh.fit(X, y, stop_early=False), function(X, y, max_nonzero=2, stop_early=False)
    assert len(limited.lambdas) == (whole.n_nonzero > 2).argmax() and "over 2" in limited.stop_reason
    for penalty in ("lasso", "ridge"):
        lambdas = function(X, y, penalty=penalty, n_lambdas=3, lambda_min_ratio=0.25).lambdas
        np.testing.assert_allclose(lambdas / lambdas[0], [1, 0.5, 0.25])


@pytest.mark.parametrize(
    "options",
    [
        {"max_nonzero": -1},
        {"max_nonzero": 3, "penalty": "ridge"},
        {"max_nonzero": 1, "unpenalized": [0, 1]},
        {"max_nonzero": 3, "lambdas": [1, 0.1]},
        {"lambda_min_ratio": 1},
        {"lambda_min_ratio": 0.1, "lambdas": [1, 0.1]},
        {"stop_early": "no"},
    ],
)
def test_limits_that_cannot_hold_are_refused(options):
    with pytest.raises(sh.InputError, match=next(iter(options))):
        sh.cross_validate(*sample(), **options)


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("gaussian", {}),
        ("gaussian", {"relax": True}),
        ("gaussian", {"penalty": "mcp"}),
        ("gaussian", {"l1_ratio": [0.2, 1]}),
        ("binomial", {"metric": "auc"}),
        ("binomial", {"penalty": "ridge"}),
        ("cox", {}),
    ],
)
def test_cross_validation_ends_early_and_chooses_as_the_whole_grid_does(family, options):
    X, y = sample(family, columns=40)
    early, whole = (sh.cross_validate(X, y, 5, family=family, stop_early=s, **options) for s in (True, False))
    assert len(early.lambdas) < len(whole.lambdas) == 100 and whole.stop_reason is None
    assert "past its best" in pickle.loads(pickle.dumps(early)).stop_reason and early.stop_reason in str(
        early
    )
    assert_leads(early, whole)


@pytest.mark.parametrize("first_effect", [0, 3])
def test_a_flat_start_or_a_first_dip_does_not_hide_columns_that_only_predict_together(first_effect):
    random = np.random.default_rng(1)
    X = random.normal(size=(200, 40))
    X[:, 1] = X[:, 0] + 0.1 * X[:, 1]
    y = first_effect * X[:, 2] + 10 * (X[:, 1] - X[:, 0]) + 0.5 * random.normal(size=200)
    early = sh.cross_validate(X, y)
    assert early.model().coef[:2].all()
    assert_leads(early, sh.cross_validate(X, y, stop_early=False))


def test_storage_and_threads_do_not_move_the_end(tmp_path):
    X, y = sample("binomial", 400, 60)
    np.save(tmp_path / "X.npy", X)
    plain = sh.cross_validate(X, y, 3, threads=1)
    for stored, options in ((X, {}), (sparse.csc_array(X), {}), (tmp_path / "X.npy", {"memory": "150kB"})):
        result = sh.cross_validate(stored, y, 3, threads=2, **options)
        assert result.stop_reason == plain.stop_reason is not None
        np.testing.assert_allclose(result.mean, plain.mean, rtol=1e-4)


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
@pytest.mark.parametrize("room", [0, 50_000])
def test_folds_that_give_up_their_state_between_stages_score_the_same(monkeypatch, family, room):
    X, y = sample(family, 150, 300)
    monkeypatch.setattr(resampling.Resampler, "room", lambda self, solving_bytes: room)
    early = sh.cross_validate(X, y, 3, family=family)
    assert len(early.lambdas) > 25
    np.testing.assert_allclose(
        early.mean, sh.cross_validate(X, y, 3, family=family, lambdas=early.lambdas).mean, rtol=1e-4
    )
