"""Ordered classes, other links and competing causes: their codings, their limits and their scores."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, log_ndtr, ndtr

import shrinkage as sh
from shrinkage.families import Binomial, FineGray, Ordinal
from shrinkage.models.criteria import criterion_values

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(200, 4)) + [0, 5, 0, 0]  # noqa: RUF005
GRADES = np.digitize(X[:, 0] + RANDOM.logistic(size=200), [-1, 1])
ORDER = ["low", "medium", "high"]
WORDS = np.array(ORDER)[GRADES]
TIME, STATUS = np.ceil(10 * RANDOM.exponential(np.exp(-X[:, 0]))), RANDOM.integers(3, size=200)


def test_probit_is_exact_far_into_both_tails():
    eta, probit = np.r_[np.linspace(-34, 34, 999), 0][None], Binomial("probit")
    assert_allclose(probit.mean(eta), ndtr(eta), rtol=1e-12)
    assert_allclose(
        probit.log_probabilities(100 * eta), log_ndtr(np.r_[-eta, eta] * 100), rtol=1e-13, atol=1e-13
    )


def test_probabilities_follow_the_thresholds_in_the_users_units():
    model = sh.fit(X, GRADES, "ordinal", lambdas=0.001)[0]
    below = expit(np.subtract.outer(model.family.thresholds, X @ model.coef)).T
    assert_allclose(model.predict(X), np.diff(below, prepend=0, append=1))


def test_two_ordered_classes_are_logistic_regression():
    ordinal, logistic = (sh.fit(X, GRADES > 0, own, n_lambdas=9, tol=1e-8) for own in ("ordinal", "binomial"))
    assert_allclose(ordinal.coefs, logistic.coefs, atol=1e-7)
    assert_allclose([-model.family.thresholds[0] for model in ordinal], logistic.intercepts, atol=1e-6)


def test_the_order_of_text_is_declared_and_never_guessed():
    expected = sh.fit(X, GRADES, "ordinal", lambdas=0.01).coefs
    for y, family in ((pd.Categorical(WORDS, ORDER, ordered=True), "ordinal"), (WORDS, Ordinal(ORDER))):
        assert_allclose(sh.fit(X, y, family, lambdas=0.01).coefs, expected)
    for y in (WORDS, pd.Categorical(WORDS)):
        with pytest.raises(sh.InputError, match="order of the classes"):
            sh.fit(X, y, "ordinal")


def test_a_response_that_is_no_grade_is_named():
    with pytest.raises(sh.InputError, match=r"hihg.*row 7"):
        sh.fit(X, np.where(np.arange(200) == 7, "hihg", WORDS), Ordinal(ORDER))
    with pytest.raises(sh.InputError, match=r"row \d+.*2 to 100 classes"):
        sh.fit(X, X[:, 1], "ordinal")


def test_the_ranked_probability_score_is_that_of_a_plain_loop():
    folds, scores = np.arange(200) % 4, []
    for test in folds == np.arange(4)[:, None]:
        chances = sh.fit(X[~test], GRADES[~test], "ordinal", lambdas=0.02, tol=1e-8)[0].predict(X[test])
        scores.append(
            ((chances.cumsum(axis=1) - (GRADES[test, None] <= np.arange(3))) ** 2).sum(axis=1).mean()
        )
    cv = sh.cross_validate(X, GRADES, folds, family="ordinal", lambdas=[0.02], tol=1e-8)
    assert_allclose(cv.fold_scores[:, 0], scores, rtol=1e-6)


def test_leave_one_out_is_close_to_refitting():
    path = sh.fit(X[:60], GRADES[:60], "ordinal", lambdas=[0.3, 0.03])
    refitted = sh.cross_validate(
        X[:60], GRADES[:60], np.arange(60), family="ordinal", lambdas=path.lambdas, metric="deviance"
    )
    assert_allclose(criterion_values(path, "loo"), refitted.mean, rtol=0.06)


@pytest.mark.parametrize(
    "family", [Ordinal(), Binomial("probit"), Binomial("cloglog")], ids=lambda own: own.title
)
def test_separation_has_no_finite_fit(family):
    y = np.digitize(X[:, 0], [-0.5, 0.5] if family.has_thresholds else [0])
    with pytest.warns(sh.ConvergenceWarning, match="finite"):
        assert sh.fit(X, y, family, lambdas=[0.01, 0]).converged.tolist() == [True, False]


def test_without_a_competing_cause_fine_gray_is_cox():
    fine_gray, cox = (
        sh.fit(X, sh.Survival(TIME, STATUS > 0), own, n_lambdas=5) for own in ("fine_gray", "cox")
    )
    assert_allclose(fine_gray.coefs, cox.coefs)
    assert_allclose(fine_gray[-1].incidence(X, [3, 9]), 1 - cox[-1].survival(X, [3, 9]))


def test_without_censoring_a_competing_row_stays_at_risk_for_ever():
    cause = STATUS == 1
    fine_gray = sh.fit(X, sh.Survival(TIME, 2 - cause, event_value=1), "fine_gray", n_lambdas=5)
    assert_allclose(
        fine_gray.coefs, sh.fit(X, sh.Survival(np.where(cause, TIME, 1e9), cause), n_lambdas=5).coefs
    )


def test_causes_may_be_words_but_are_never_guessed():
    words = np.array(["alive", "relapse", "died"])[STATUS]
    named = sh.Survival(TIME, words, event_value="relapse", censored_value="alive")
    model, numbered = (
        sh.fit(X, y, FineGray(), lambdas=0.01)[0] for y in (named, sh.Survival(TIME, STATUS, event_value=1))
    )
    assert_allclose(model.coef, numbered.coef)
    refused = {
        "event_value": sh.Survival(TIME, STATUS),
        "marks censoring": sh.Survival(TIME, words, event_value="relapse"),
        "both the event and censoring": sh.Survival(TIME, STATUS, event_value=0),
        "no `start`": sh.Survival(TIME, STATUS, TIME / 2, event_value=1),
    }
    for message, y in refused.items():
        with pytest.raises(sh.InputError, match=message):
            sh.fit(X, y, "fine_gray")
    with pytest.raises(sh.InputError, match="incidence"):
        model.survival(X, [1])
