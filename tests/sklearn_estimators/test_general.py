"""The estimators for every family and penalty."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import shrinkage as sh
from shrinkage.sklearn import PenalizedClassifier, PenalizedCox, PenalizedRegressor

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(150, 5)) * [1, 2, 1, 3, 1]
ETA = 0.8 * X[:, 0] - 0.3 * X[:, 1]
AMOUNTS = RANDOM.gamma(3, np.exp(ETA) / 3)
COUNTS = RANDOM.poisson(2 * AMOUNTS)
LABELS = np.array(["low", "mid", "high"])[np.digitize(ETA + RANDOM.logistic(size=150), [-0.5, 0.7])]
TIME, EVENT = RANDOM.exponential(np.exp(-ETA)), RANDOM.random(150) < 0.7


@pytest.mark.parametrize(
    "family", ["gaussian", "huber", "quantile", "poisson", "negative_binomial", "gamma", "tweedie"]
)
def test_cross_validation_is_the_cores(family):
    y = {"gamma": AMOUNTS, "huber": np.log(AMOUNTS), "quantile": np.log(AMOUNTS)}.get(family, COUNTS)
    fitted = PenalizedRegressor(family=family, cv=3, n_lambdas=10, random_state=4).fit(X, y)
    model = sh.cross_validate(X, y, 3, seed=4, family=family, n_lambdas=10).model()
    assert fitted.alpha_ == model.lambda_
    assert_array_equal(fitted.predict(X), model.predict(X))
    assert 0.1 < fitted.score(X, y) < 1


@pytest.mark.parametrize("penalty", [*sorted(set(sh.penalties.PENALTIES) - {"group_lasso"}), None])
def test_every_penalty_is_the_cores(penalty):
    penalty = penalty or sh.penalties.GroupLasso([0, 0, 1, 1, 2])
    fitted = PenalizedRegressor(penalty, 0.2).fit(X, AMOUNTS)
    assert_array_equal(fitted.coef_, sh.fit(X, AMOUNTS, penalty=penalty, lambdas=0.2)[0].coef)


def test_the_score_gives_no_credit_for_the_exposure():
    years = np.linspace(1, 30, len(X))
    counts = np.random.default_rng(0).poisson(years * np.exp(0.1 * X[:, 0]))
    fitted = PenalizedRegressor(alpha=0.01, family="poisson").fit(X, counts, exposure=years)
    skill = fitted.model_.evaluate(X, counts, exposure=years).metrics["skill"]
    assert fitted.score(X, counts, exposure=years) == pytest.approx(skill)


def test_poisson_ridge_and_its_score_are_scikit_learns():
    mine = PenalizedRegressor("ridge", 0.3, family="poisson", standardize=False, tol=1e-8).fit(X, COUNTS)
    theirs = PoissonRegressor(alpha=0.3, solver="newton-cholesky", tol=1e-12).fit(X, COUNTS)
    assert_allclose(mine.coef_, theirs.coef_, atol=1e-7)
    assert mine.score(X, COUNTS) == pytest.approx(theirs.score(X, COUNTS))


@pytest.mark.parametrize("y", [LABELS, LABELS == "mid"])
def test_logistic_ridge_is_scikit_learns(y):
    mine = PenalizedClassifier("ridge", 1 / len(y), standardize=False, tol=1e-8).fit(X, y)
    theirs = LogisticRegression(C=1, solver="newton-cholesky", tol=1e-12).fit(X, y)
    assert_array_equal(mine.classes_, theirs.classes_)
    assert_array_equal(mine.predict(X), theirs.predict(X))
    assert_allclose(mine.coef_, theirs.coef_, atol=1e-6)
    assert_allclose(mine.predict_proba(X), theirs.predict_proba(X), atol=1e-6)


def test_a_table_with_roles_is_searched_and_matched_by_name():
    table = pd.DataFrame(X).add_prefix("x").assign(band=LABELS, years=np.linspace(0.2, 2, 150))
    search = GridSearchCV(PenalizedRegressor(family="poisson"), {"alpha": [0.02, 50.0]}, cv=3)
    search.fit(table, COUNTS, exposure="years")
    model = sh.fit(table, COUNTS, family="poisson", lambdas=0.02, exposure="years")[0]
    assert_allclose(search.predict(table[table.columns[::-1]]), model.predict(table))
    assert_allclose(search.predict(table.assign(years=2 * table.years)), 2 * model.predict(table))


def test_groups_reach_the_folds_and_a_pickle_leaves_the_rows_behind():
    groups = np.arange(150) // 10
    fitted = PenalizedRegressor(cv=GroupKFold(3), n_lambdas=5).fit(X, AMOUNTS, groups=groups)
    expected = sh.cross_validate(X, AMOUNTS, GroupKFold(3), groups, n_lambdas=5)
    assert_array_equal(fitted.cv_.mean, expected.mean)
    assert X[:1].tobytes() not in pickle.dumps(fitted)


def test_every_form_of_a_survival_response_gives_the_same_fit():
    model = sh.fit(X, sh.Survival(TIME, EVENT), family="cox", lambdas=0.05)[0]
    forms = [
        sh.Survival(TIME, EVENT),
        np.column_stack([TIME, EVENT]),
        pd.DataFrame({"event": EVENT * 1, "time": TIME}),
        np.rec.fromarrays([EVENT, TIME], names="Status,Days"),
    ]
    for y in forms:
        fitted = PenalizedCox(alpha=0.05).fit(X, y)
        assert_allclose(fitted.coef_, model.coef, atol=1e-4)
    assert_allclose(fitted.predict_survival(X, [0.5, 1]), model.survival(X, [0.5, 1]), atol=1e-4)
    risks, earlier = fitted.predict(X), EVENT[:, None] & (TIME[:, None] < TIME)
    assert fitted.score(X, y) == pytest.approx((risks[:, None] > risks)[earlier].mean())


def test_the_grid_ends_where_the_parameters_say():
    whole = PenalizedRegressor(cv=3, n_lambdas=30, lambda_min_ratio=0.05, stop_early=False).fit(X, TIME).cv_
    assert len(whole.lambdas) == 30 and whole.lambdas[-1] == pytest.approx(0.05 * whole.lambdas[0])
    assert PenalizedRegressor(cv=3, max_nonzero=2).fit(X, TIME).cv_.path.n_nonzero.max() <= 2


def test_cox_and_the_classifier_work_in_a_searched_pipeline():
    y = pd.DataFrame({"time": TIME, "event": EVENT, "strata": LABELS == "mid"})
    pipeline = make_pipeline(StandardScaler(), PenalizedCox())
    search = GridSearchCV(pipeline, {"penalizedcox__alpha": [9.0, 0.03]}, cv=3).fit(X, y)
    assert search.cv_results_["mean_test_score"][0] == 0.5 < 0.65 < search.best_score_
    pipeline = make_pipeline(StandardScaler(), PenalizedClassifier(alpha=0.02))
    grid = {"penalizedclassifier__penalty": ["ridge", sh.penalties.ElasticNet(0.8)]}
    assert GridSearchCV(pipeline, grid, cv=3, scoring="roc_auc_ovr").fit(X, LABELS).best_score_ > 0.6


@pytest.mark.parametrize(
    ("estimator", "y", "message"),
    [
        (PenalizedRegressor(family="binomial"), EVENT, "must be gaussian"),
        (PenalizedRegressor(alpha=[1, 2]), TIME, "one number"),
        (PenalizedRegressor(missing="drop"), TIME, "'error' or 'impute'"),
        (PenalizedRegressor(rule="best"), TIME, "`rule`"),
        (PenalizedClassifier(), TIME, "continuous"),
        (PenalizedClassifier(), pd.Series(["a", None, "b"] * 50), "row 1"),
        (PenalizedRegressor(), "price", "not a name"),
        (PenalizedCox(), np.column_stack([EVENT, TIME]), "event"),
        (PenalizedCox(), pd.DataFrame({"days": TIME, "status": EVENT + 1}), "Name them"),
    ],
)
def test_bad_input_is_refused(estimator, y, message):
    with pytest.raises(sh.InputError, match=message):
        estimator.fit(X, y)


def test_ordered_classes_keep_their_order_behind_sorted_labels():
    order = ["low", "mid", "high"]
    fitted = PenalizedClassifier(alpha=0.01, family="ordinal").fit(
        X, pd.Categorical(LABELS, order, ordered=True)
    )
    model = sh.fit(X, LABELS, sh.families.Ordinal(order), lambdas=0.01)[0]
    assert_allclose(fitted.predict_proba(X), model.predict(X)[:, [2, 0, 1]])
    assert_array_equal(fitted.coef_, [model.coef])
    assert_array_equal(fitted.predict(X), model.predict(X, kind="class"))
    assert_array_equal(fitted.classes_[fitted.decision_function(X).argmax(axis=1)], fitted.predict(X))


def test_competing_risks_are_searched():
    y = np.c_[TIME, EVENT * (1 + np.arange(150) % 2)]
    search = GridSearchCV(PenalizedCox(family="fine_gray", event_value=2), {"alpha": [0.01, 5.0]}, cv=3).fit(
        X, y
    )
    model = sh.fit(X, sh.Survival(*y.T, event_value=2), "fine_gray", lambdas=0.01)[0]
    assert_array_equal(search.best_estimator_.predict_incidence(X, [0.5, 1]), model.incidence(X, [0.5, 1]))


def test_terms_are_the_cores():
    table = pd.DataFrame(X).add_prefix("x")
    for terms in ({"smooth": True}, {"formula": "s(x0) + x1"}):
        model = sh.fit(table, AMOUNTS, lambdas=0.05, **terms)[0]
        assert_array_equal(
            PenalizedRegressor(alpha=0.05, **terms).fit(table, AMOUNTS).predict(table), model.predict(table)
        )
