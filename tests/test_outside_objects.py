"""A family and a penalty from outside the package work wherever the package's own do, or are refused."""

import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import statsmodels.api as sm
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from outside_family import Probit
from outside_penalty import Berhu
from scipy.stats import norm
from sklearn import metrics

import shrinkage as sh
from shrinkage.models.criteria import criterion_values
from shrinkage.sklearn import PenalizedClassifier, PenalizedRegressor

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(240, 5)) * [1, 2, 0.5, 1, 3]
Y = (X[:, :3] @ [0.9, -0.3, 0.4] + RANDOM.normal(size=240) > 0.3).astype(float)
LABELS, FOLDS = np.where(Y, "sick", "healthy"), np.arange(240) % 3
TABLE = pd.DataFrame(X, columns=list("abcde")).assign(state=LABELS)
PROBIT = sm.families.Binomial(sm.families.links.Probit())
BOTH = {"family": Probit(), "penalty": Berhu()}


def unpenalized(rows=slice(None)):
    return sm.GLM(Y[rows], sm.add_constant(X[rows]), PROBIT).fit(tol=1e-12)


@pytest.fixture(scope="module")
def cv():
    return sh.cross_validate(TABLE, "state", folds=FOLDS, n_lambdas=12, **BOTH)


def test_without_a_penalty_it_is_statsmodels_probit():
    expected, model = unpenalized(), sh.fit(X, LABELS, Probit(), lambdas=0, tol=1e-8)[0]
    assert_allclose([model.intercept, *model.coef], expected.params, atol=1e-6)
    assert_array_equal(model.predict(X, kind="class"), np.where(expected.predict() > 0.5, "sick", "healthy"))
    assert "positive class: 'sick'" in model.summary() and "odds_ratio" not in model.to_frame()
    assert_allclose(sh.debias(X, LABELS, family=Probit()).se, expected.bse[1:], rtol=1e-3)


def test_proportions_count_their_trials():
    trials = 1 + np.arange(240) % 7
    shares = np.random.default_rng(1).binomial(trials, norm.cdf(X[:, 0])) / trials
    expected = sm.GLM(shares, sm.add_constant(X), PROBIT, var_weights=trials).fit()
    result = sh.debias(X, shares, family=Probit(), weights=trials)
    assert_allclose([result.estimate, result.se], [expected.params[1:], expected.bse[1:]], atol=1e-4)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csc_array])
def test_together_they_reach_the_optimum_of_cvxpy(form):
    """CVXPY lacks an exact probit loss, so it takes Newton steps on statsmodels' derivatives."""
    scales, point = X.std(axis=0), np.zeros(6)
    probit, b = sm.Probit(Y, sm.add_constant(X / scales)), cp.Variable(6)
    penalty = cp.norm1(b[1:]) + cp.sum_squares(cp.pos(cp.abs(b[1:]) - 0.2)) / 0.4
    for _ in range(6):
        loss = cp.quad_form(b - point, -probit.hessian(point)) / 2 - probit.score(point) @ b
        cp.Problem(cp.Minimize(loss / len(Y) + 0.04 * penalty)).solve(solver="CLARABEL")
        point = b.value
    model = sh.fit(form(X), Y, lambdas=0.04, tol=1e-7, **BOTH)[0]
    assert model.converged and 0 < len(model.selected) < 5
    assert_allclose([model.intercept, *model.coef * scales], point, atol=2e-4)


@pytest.mark.parametrize(
    ("metric", "score"),
    [
        (None, lambda y, p: 2 * metrics.log_loss(y, p)),
        ("mse", metrics.mean_squared_error),
        ("mae", metrics.mean_absolute_error),
        ("brier", metrics.brier_score_loss),
        ("misclassification", lambda y, p: metrics.zero_one_loss(y, p > 0.5)),
        ("auc", metrics.roc_auc_score),
        (lambda y, p, weights: np.abs(y - p).max(), metrics.max_error),
    ],
)
def test_every_metric_equals_a_loop_over_the_folds(metric, score):
    options = {"lambdas": [0.02], "tol": 1e-8, **BOTH}
    cv, expected = sh.cross_validate(X, LABELS, folds=FOLDS, metric=metric, **options), []
    for held in (fold == FOLDS for fold in range(3)):
        expected.append(score(Y[held], sh.fit(X[~held], Y[~held], **options)[0].predict(X[held])))
    assert cv.mean[0] == pytest.approx(np.mean(expected), rel=1e-5)


def test_random_folds_balance_the_classes():
    counts = [Y[split.test].sum() for split in sh.cross_validate(X, Y, family=Probit(), n_lambdas=2).splits]
    assert np.ptp(counts) <= 1


def test_the_criteria_are_those_of_the_likelihood():
    path, expected = sh.fit(X, Y, lambdas=[0.05, 0], tol=1e-8, **BOTH), unpenalized()
    assert criterion_values(path, "aic")[1] == pytest.approx(expected.aic)
    assert criterion_values(path, "bic")[1] == pytest.approx(expected.bic_llf)
    for criterion in ("aicc", "ebic", "gcv"):
        assert np.isfinite(criterion_values(path, criterion)).all()
    rows = np.arange(80)
    short = sh.fit(X[rows], Y[rows], lambdas=0.05, **BOTH)
    left_out = [sh.fit(X[rows][rows != i], Y[rows][rows != i], lambdas=0.05, **BOTH)[0] for i in rows]
    predicted = [model.predict(X[[i]])[0] for i, model in enumerate(left_out)]
    exact = 2 * metrics.log_loss(Y[rows], predicted)
    assert criterion_values(short, "loo")[0] == pytest.approx(exact, rel=0.02)


def test_streaming_gives_what_memory_gives(cv, tmp_path):
    TABLE.assign(fold=FOLDS).to_parquet(tmp_path / "rows.parquet", row_group_size=50)
    streamed = sh.cross_validate(
        tmp_path / "rows.parquet", "state", folds="fold", lambdas=cv.lambdas, memory="20kB", **BOTH
    )
    assert streamed.path.problem.design.streamed
    assert_allclose(streamed.mean, cv.mean, rtol=1e-3)
    assert_array_equal(streamed.model().predict(TABLE, kind="class"), cv.model().predict(TABLE, kind="class"))


def test_plots_and_pages_describe_them(cv, tmp_path):
    model = cv.model("min")
    assert len(cv.plot(ax=Figure().subplots()).lines) and len(cv.path.plot(ax=Figure().subplots()).lines)
    assert model.plot("calibration", TABLE, ax=Figure().subplots()).get_xlabel().endswith("of sick")
    residuals = model.plot("residuals", TABLE, ax=Figure().subplots()).lines[-1].get_ydata()
    assert_allclose(residuals, PROBIT.resid_dev(Y, model.predict(TABLE)), atol=1e-6)
    report = cv.report(tmp_path / "report.html").read_text(encoding="utf-8")
    assert "probit regression (positive class sick) with the berhu penalty (knee at 0.2)" in report
    page = sh.explore(TABLE, "state", tmp_path / "page.html", show=False, resamples=2, n_lambdas=5, **BOTH)
    assert all(word in page.read_text(encoding="utf-8").lower() for word in ("probit", "berhu"))


@pytest.mark.parametrize("positive", ["sick", "healthy"])
def test_the_classifier_gives_probit_probabilities(positive):
    estimator = PenalizedClassifier(Berhu(), 0.0, family=Probit(positive=positive), tol=1e-8).fit(X, LABELS)
    expected = unpenalized()
    assert_allclose(estimator.predict_proba(X)[:, 1], expected.predict(), atol=1e-6)
    assert_allclose(estimator.coef_[0], expected.params[1:], atol=1e-6)
    assert_array_equal(estimator.predict(X) == "sick", estimator.decision_function(X) > 0)


def test_the_regressor_takes_an_outside_family_of_amounts():
    class Counts(sh.families.Family):
        name, link, mean = "counts", staticmethod(np.log), staticmethod(np.exp)
        rows, curvature = sh.families.Poisson.rows, sh.families.Poisson.curvature
        saturated = sh.families.Poisson.saturated

        def encode(self, y):
            return self, np.asarray(y, dtype=float)[None]

    y = np.random.default_rng(2).poisson(np.exp(X[:, 0]))
    estimator = PenalizedRegressor(Berhu(), family=Counts(), cv=3, n_lambdas=8).fit(X, y)
    assert estimator.score(X, y) == pytest.approx(metrics.d2_tweedie_score(y, estimator.predict(X), power=1))


def test_what_they_cannot_do_is_refused(cv, tmp_path):
    model = cv.model()
    refused = {
        "pickled, not saved": lambda: model.save(tmp_path / "model.json"),
        "`metric` must be": lambda: sh.cross_validate(X, Y, metric="concordance", **BOTH),
        "continuous response": lambda: cv.model(intervals=True),
        "need a Cox model": lambda: model.survival(TABLE, [1]),
        "no `variance`": lambda: cv.path.select("aic", variance=1.0),
        "needs 2 classes": lambda: sh.fit(X, FOLDS, **BOTH),
        "exposure": lambda: sh.fit(X, Y, exposure=1 + FOLDS, **BOTH),
        "not probit": lambda: PenalizedRegressor(family=Probit()).fit(X, Y),
        "starts from a lasso": lambda: sh.debias(X, Y, **BOTH),
    }
    for message, call in refused.items():
        with pytest.raises(sh.InputError, match=message):
            call()
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(TABLE), model.predict(TABLE))
