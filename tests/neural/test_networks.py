"""The multi-layer perceptrons. Without a hidden layer they must give the core's answers."""

import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_friedman1
from sklearn.utils.estimator_checks import check_estimator

import shrinkage as sh

torch = pytest.importorskip("torch")

from shrinkage.neural import MLPClassifier, MLPRegressor  # noqa: E402

RANDOM = np.random.default_rng(0)
Z = RANDOM.normal(size=(200, 6)) + 0.5 * RANDOM.normal(size=(200, 1))
X = Z * [1, 100, 0.01, 1, 1, 1] + [0, 0, 1e6, 0, 0, 0]
Y = 1000 * (Z[:, :3] @ [2.0, -1.0, 0.5] + 30 + RANDOM.normal(size=200))
WEIGHTS = RANDOM.uniform(0, 2, 200) * (np.arange(200) > 4)
LINEAR = {"hidden_layer_sizes": (), "steps": 250, "learning_rate": 0.08}


@pytest.mark.parametrize("kind", [MLPRegressor, MLPClassifier])
def test_a_series_in_another_order_is_refused(kind):
    table, y = pd.DataFrame(X), pd.Series(Y.mean() < Y) * 1
    with pytest.raises(sh.InputError, match="in another order"):
        kind().fit(table, y[::-1])
    with pytest.raises(sh.InputError, match="in another order"):
        kind().score(table, y[::-1])


def assert_same_fit(network, model, tolerance=1e-4):
    assert_allclose(network.predict(X), model.predict(X), rtol=0, atol=tolerance * Y.std())


@pytest.mark.parametrize(
    "options", [{"penalty": None, "weight_decay": 0.3}, {"penalty": "ridge", "alpha": 0.3}]
)
def test_weight_decay_is_ridge(options):
    network = MLPRegressor(**LINEAR | options).fit(X, Y, WEIGHTS)
    assert_same_fit(network, sh.fit(X, Y, penalty="ridge", lambdas=0.3, weights=WEIGHTS)[0])


@pytest.mark.parametrize("penalty", ["lasso", "elastic_net"])
def test_the_proximal_step_is_the_lasso(penalty):
    network = MLPRegressor(**LINEAR, penalty=penalty, alpha=200).fit(X, Y)
    model = sh.fit(X, Y, penalty=penalty, lambdas=200)[0]
    assert_same_fit(network, model)
    assert network.selected_ == [f"x{column}" for column in model.selected] != list(model.feature_names)


def test_dropout_on_the_inputs_approaches_ridge():
    options = {"penalty": None, "input_dropout": 0.3, "steps": 1200, "learning_rate": 0.008}
    network = MLPRegressor(**LINEAR | options).fit(X, Y)
    path = sh.fit(X, Y, penalty="ridge", lambdas=[0.6, 0.3 / 0.7, 0.3, 0])
    distances = [np.std(network.predict(X) - model.predict(X)) / Y.std() for model in path]
    assert distances[1] < 0.015 < 0.04 < min(np.delete(distances, 1))


@pytest.mark.parametrize("family", ["binomial", "multinomial"])
def test_the_linear_classifier_is_logistic_ridge(family):
    cuts = [29_000, 31_000] if family == "multinomial" else [30_500]
    labels = np.array(["c", "a", "b"])[np.digitize(Y, cuts)]
    network = MLPClassifier(**LINEAR, penalty="ridge", alpha=0.05).fit(X, labels)
    model = sh.fit(X, labels, family=family, penalty="ridge", lambdas=0.05)[0]
    found = network.predict_proba(X)
    assert_allclose(found[:, 1] if family == "binomial" else found, model.predict(X), atol=1e-3)
    assert_array_equal(network.predict(X), model.predict(X, kind="class"))


def test_each_fold_learns_from_its_own_rows_alone():
    """The folds differ in scale, and cells are missing, so any leak would move the scores off the core's."""
    folds = np.arange(200) // 67
    x, y = X * (1 + folds[:, None] * [1, 0, 0, 3, 0, 0]), Y + 2000 * folds
    x[::9, 0] = np.nan
    options = {"penalty": "elastic_net", "missing": "impute"}
    grid, linear = [1000, 300, 30], LINEAR | {"steps": 600}
    network = MLPRegressor(**linear, **options, alpha=grid, cv=folds).fit(x, y, WEIGHTS)
    expected = sh.cross_validate(x, y, folds, lambdas=grid, weights=WEIGHTS, **options)
    assert_allclose(network.cv_.fold_scores, expected.fold_scores, rtol=1e-3)
    assert_allclose(network.cv_.se, expected.se, rtol=1e-2)
    assert_allclose(network.predict(x), expected.model().predict(x), rtol=1e-4)


def test_batches_reach_the_same_fit():
    network = MLPRegressor(**LINEAR, penalty="ridge", alpha=0.3, batch_size=50).fit(X, Y, WEIGHTS)
    assert_same_fit(network, sh.fit(X, Y, penalty="ridge", lambdas=0.3, weights=WEIGHTS)[0], 0.02)


def test_friedman_five_of_fifty():
    x, y = make_friedman1(2400, 50, noise=1, random_state=11)
    table = pd.DataFrame(x).add_prefix("input")
    network = MLPRegressor(cv=3, n_lambdas=10, steps=440).fit(table[:400], y[:400])
    assert network.selected_ == list(table.columns[:5])
    plain = MLPRegressor(penalty=None, weight_decay=0, steps=300).fit(x[:400], y[:400])
    lasso = sh.cross_validate(x[:400], y[:400]).model("min")
    rivals = [np.mean((model.predict(x[400:]) - y[400:]) ** 2) for model in (plain, lasso)]
    shuffled = table[400:][table.columns[::-1]].assign(input7=1e9)
    assert np.mean((network.predict(shuffled) - y[400:]) ** 2) < 0.4 * min(rivals)

    assert network.alpha_ == network.cv_.lambda_1se
    assert "5 of 50 inputs" in repr(network.network_) and "1se" in repr(network.cv_)
    assert network.path_.to_frame().shape == (10, 50)
    assert network.network_.to_frame().selected.sum() == 5
    for result in (network.path_, network.cv_):
        assert result.plot(ax=Figure().subplots()).lines
    assert network.cv_.plot("path", ax=Figure().subplots()).lines
    with pytest.raises(sh.InputError, match="linear model"):
        network.cv_.held_out_predictions()
    assert x[0, 0].tobytes() not in pickle.dumps(network)


def test_a_classifier_finds_an_interaction_and_keeps_a_category_whole():
    random = np.random.default_rng(1)
    table = pd.DataFrame(random.normal(size=(400, 4)), columns=list("abcd")).assign(fixed=1.0)
    table["site"], table["batch"] = random.choice(list("pqr"), (2, 400))
    y = np.where(table.site == "p", 3, -3) * table.b + random.logistic(size=400) > 0
    short = {"n_lambdas": 9, "steps": 160, "learning_rate": 0.04}
    network = MLPClassifier(8, cv=2, **short).fit(table, y)
    assert network.selected_ == ["b", "site"]
    assert len(network.network_.selected) == 4 and network.score(table, y) > 0.75
    # The same lambda, given, retraces the same path.
    again = MLPClassifier(8, alpha=network.alpha_, **short).fit(table, y)
    assert again.cv_ is None
    assert_allclose(again.predict_proba(table), network.predict_proba(table), atol=0.01)


@pytest.mark.parametrize("activation", ["silu", "relu", "tanh"])
def test_the_seed_fixes_everything_and_touches_no_global_state(activation):
    state = torch.get_rng_state()
    options = {"penalty": None, "dropout": 0.2, "steps": 60, "batch_size": 64}
    first, same, other = (
        MLPRegressor((16, 8), activation, **options, random_state=seed).fit(X, Y) for seed in (1, 1, 2)
    )
    assert_array_equal(first.predict(X), same.predict(X))
    assert not np.allclose(first.predict(X), other.predict(X))
    assert first.score(X, Y) > 0.7
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("kind", [MLPRegressor, MLPClassifier])
def test_check_estimator(kind):
    estimator = kind(8, penalty="ridge", alpha=0.001, steps=12, learning_rate=0.15)
    results = check_estimator(estimator, on_fail=None)
    failed = {row["check_name"] for row in results if row["status"] == "failed"}
    # These ask for 7 digits, which float32 training does not have. Weights are tested against the core above.
    assert failed <= {f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")}


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_the_gpu_gives_the_lasso():
    network = MLPRegressor(**LINEAR, penalty="lasso", alpha=200, device="cuda").fit(X, Y)
    assert_same_fit(network, sh.fit(X, Y, lambdas=200)[0])


@pytest.mark.parametrize(
    "options",
    [
        {"dropout": 1},
        {"activation": "step"},
        {"hidden_layer_sizes": (4, 0)},
        {"device": "cuda:99"},
        {"rule": "best"},
        {"learning_rate": 0},
        {"alpha": 1, "penalty": None},
    ],
    ids=str,
)
def test_a_bad_parameter_is_named(options):
    with pytest.raises(sh.InputError, match=next(iter(options))):
        MLPRegressor(**options).fit(X, Y)
