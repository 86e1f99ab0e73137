"""Cross-validation against plain loops, its rules, and its prediction intervals."""

import pickle

import numpy as np
import pytest
from sklearn import model_selection

import shrinkage as sh
from shrinkage.tuning.curve import Curve
from shrinkage.tuning.folds import FoldPlan

GRID = [0.5, 0.1, 0.02]


@pytest.fixture(scope="module")
def data():
    random = np.random.default_rng(0)
    X = random.normal(size=(60, 8)) * np.arange(1, 9) + np.linspace(0, 5, 60)[:, None]
    return X, X[:, 0] - X[:, 3] / 4 + random.normal(size=60), random.integers(0, 4, 60)


def plain_loop(X, y, weights, pairs, blend=1.0, **options):
    scores = []
    for train, test in pairs:
        path = sh.fit(X[train], y[train], weights=weights[train], lambdas=GRID, **options).relaxed(blend)
        scores.append([np.average((m.predict(X[test]) - y[test]) ** 2, weights=weights[test]) for m in path])
    return np.array(scores)


@pytest.mark.parametrize(
    "splitter",
    [
        model_selection.KFold(4),
        model_selection.TimeSeriesSplit(3, gap=2),
        model_selection.ShuffleSplit(4, train_size=0.5, test_size=0.3, random_state=0),
    ],
    ids=lambda splitter: type(splitter).__name__,
)
@pytest.mark.parametrize("penalty", ["lasso", "ridge", "adaptive_lasso", "mcp"])
def test_any_splitter_equals_a_loop_that_sees_training_rows_alone(data, splitter, penalty):
    X, y, weights = data
    X = np.where(np.random.default_rng(1).random(X.shape) < 0.1 * (penalty == "lasso"), np.nan, X)
    options = {"penalty": penalty, "missing": "impute", "tol": 1e-9}
    result = sh.cross_validate(X, y, splitter, weights=weights, lambdas=GRID, **options)
    pairs = list(splitter.split(X))
    expected, totals = plain_loop(X, y, weights, pairs, **options), [weights[test].sum() for _, test in pairs]
    np.testing.assert_allclose(result.fold_scores, expected, rtol=1e-5)
    mean = np.average(expected, axis=0, weights=totals)
    variance = np.average((expected - mean) ** 2, axis=0, weights=totals)
    np.testing.assert_allclose(
        [result.mean, result.se], [mean, np.sqrt(variance / (len(pairs) - 1))], rtol=1e-4
    )


def test_ratios_and_blends_are_searched_on_the_same_folds(data):
    X, y, weights = data
    splitter = model_selection.KFold(4)
    result = sh.cross_validate(
        X, y, splitter, weights=weights, lambdas=GRID, l1_ratio=[0.3, 1], relax=[0, 0.5, 1]
    )
    assert len(result.candidates) == 6
    for candidate in result.candidates:
        ratio, blend = candidate.setting["l1_ratio"], candidate.setting["blend"]
        expected = plain_loop(X, y, weights, splitter.split(X), blend, penalty=sh.penalties.ElasticNet(ratio))
        np.testing.assert_allclose(candidate.fold_scores, expected, rtol=1e-6)
    assert result.mean.min() == min(candidate.mean.min() for candidate in result.candidates)
    model = result.model("min")
    assert {"l1_ratio": model.penalty.l1_ratio, "blend": model.blend} == result.setting


def test_repeats_average_the_curves_and_show_how_far_the_choice_moves(data):
    X, y, _ = data
    result = sh.cross_validate(X, y, 5, repeats=3, stop_early=False, seed=7)
    splits = FoldPlan(5, repeats=3, seed=7).splits(np.ones(60, dtype=bool))
    pairs = [(np.flatnonzero(split.train), np.flatnonzero(split.test)) for split in splits]
    singles = [sh.cross_validate(X, y, pairs[start : start + 5], stop_early=False) for start in (0, 5, 10)]
    np.testing.assert_allclose(singles[0].mean, sh.cross_validate(X, y, 5, seed=7, stop_early=False).mean)
    assert not np.allclose(singles[0].mean, singles[1].mean)
    np.testing.assert_allclose(result.mean, np.mean([single.mean for single in singles], axis=0))
    np.testing.assert_allclose(result.se, np.mean([single.se for single in singles], axis=0))
    assert result.repeat_lambdas("min").tolist() == [single.lambda_min for single in singles]
    assert sh.cross_validate(X, y, model_selection.RepeatedKFold(n_splits=3, n_repeats=2)).n_repeats == 2


@pytest.mark.parametrize("sign", [1, -1])
def test_the_paired_rule_sees_a_small_gain_through_folds_that_differ_much(sign):
    difficulty = np.array([-1.0, 1, -1, 1])[:, None]
    wobble = np.array([[0, 0.02, 0], [0, 0.02, 0], [0, -0.02, 0], [0, -0.02, 0]])
    scores = sign * (np.array([5.1, 5.01, 5.0]) + difficulty + wobble)
    curve = Curve(scores, np.ones(4), np.zeros(4, int), np.ones(3, bool), sign < 0)
    assert [curve.index(rule) for rule in ("1se", "paired-1se", "min")] == [0, 1, 2]
    np.testing.assert_allclose(curve.paired_se, [0, 0.02 / np.sqrt(3), 0], atol=1e-12)
    uncertified = Curve(scores, np.ones(4), np.zeros(4, int), np.array([True, False, True]), sign < 0)
    assert uncertified.index("paired-1se") == 2


def test_an_empty_model_is_explained():
    random = np.random.default_rng(0)
    result = sh.cross_validate(random.normal(size=(50, 5)), random.normal(size=50))
    assert "keeps no column" in repr(result)


def test_a_pickle_holds_nothing_per_row():
    def pickled(rows):
        X = np.random.default_rng(0).normal(size=(rows, 3))
        y = X.sum(axis=1) + X[::-1, 0]
        return pickle.dumps(sh.cross_validate(X, y, groups=np.arange(rows) // 5, relax=True, lambdas=GRID))

    assert len(pickled(5000)) < len(pickled(100)) + 100
    restored = pickle.loads(pickled(100))
    assert restored.model("paired-1se").converged
    with pytest.raises(sh.InputError, match="pickle"):
        restored.held_out_predictions()
    with pytest.raises(ValueError, match="read-only"):
        restored.mean[0] = 0


def test_held_out_predictions_give_the_curve(data):
    X, y, _ = data
    result = sh.cross_validate(X, y, 5, relax=True)
    errors = (result.held_out_predictions("min") - y) ** 2
    assert errors.mean() == pytest.approx(result.mean.min())
    assert np.isnan(sh.cross_validate(X, y, "forward").held_out_predictions()).sum() == 20


def test_an_interval_reaches_the_conformal_order_statistic(data):
    X, y, _ = data
    result = sh.cross_validate(X, y, 5)
    model, errors = result.model(intervals=True), np.sort(np.abs(result.held_out_predictions() - y))
    reach = errors[int(np.ceil(0.9 * 61)) - 1]
    np.testing.assert_allclose(model.predict_interval(X, 0.9), model.predict(X)[:, None] + [-reach, reach])
    with pytest.raises(sh.InputError, match=r"at most 0\.98"):
        model.predict_interval(X, 0.99)
    with pytest.raises(sh.InputError, match="continuous"):
        sh.cross_validate(X, y > 1, family="binomial", lambdas=GRID).model(intervals=True)


@pytest.mark.parametrize("family", ["gaussian", "gamma"])
def test_intervals_cover_new_rows(family):
    random = np.random.default_rng(0)
    X = random.normal(size=(6000, 10))
    y = X[:, 0] + random.standard_t(3, 6000) if family == "gaussian" else random.gamma(2, np.exp(X[:, 0]))
    model = sh.cross_validate(X[:1000], y[:1000], 5, family=family, n_lambdas=15).model(intervals=True)
    lower, upper = model.predict_interval(X[1000:], 0.8).T
    assert ((lower <= y[1000:]) & (y[1000:] <= upper)).mean() == pytest.approx(0.8, abs=0.04)


def test_the_note_says_when_only_unpenalised_columns_are_kept():
    random = np.random.default_rng(1)
    X = random.normal(size=(100, 6))
    y = 2 * X[:, 0] + random.normal(size=100)
    for response, family in ((y, "gaussian"), (y > 0, "binomial")):
        cv = sh.cross_validate(X, response, family=family, unpenalized=[0])
        assert cv.model().selected.tolist() == [0]
        assert "keeps no penalised column" in cv.note()
    assert sh.cross_validate(X, y).note() is None
