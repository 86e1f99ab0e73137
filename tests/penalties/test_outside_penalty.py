"""Penalties defined outside the package are solved as what they are, or refused."""

from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from outside_penalty import Berhu, BerhuTerms

import shrinkage as sh
from shrinkage.penalties import Lasso, Penalty
from shrinkage.penalties.terms import Terms


def with_terms(kind, l1=1.0):
    """A penalty whose terms are of this `kind`."""

    class Outside(Penalty):
        name = "outside"

        def terms(self, columns):
            lasso = self.separable_terms(columns)
            return kind(l1 * lasso.l1, *lasso.arrays[1:])

    return Outside


@dataclass(frozen=True, eq=False)
class Unsolved(Terms):
    """The length of all penalised coefficients together, which is not separable."""

    def value(self, coefs, lambdas):
        return lambdas * np.linalg.norm(coefs * ~self.unpenalized, axis=1)

    def violation(self, coefs, gradients, lambdas):
        return np.abs(coefs - _shrink(self, coefs - gradients, lambdas)).max(axis=1)

    def entry(self, gradients):
        return np.linalg.norm(gradients * (self.l1 > 0), axis=1, keepdims=True) * (self.l1 > 0)

    def complete(self, coordinates):
        return np.flatnonzero(self.movable)


def _shrink(terms, values, lambdas):
    lengths = np.linalg.norm(values * (terms.l1 > 0), axis=1)
    return values * (1 - (lambdas / np.maximum(lengths, lambdas))[:, None] * (terms.l1 > 0))


class Length(Unsolved):
    proximal = _shrink


def berhu(b):
    return cp.norm1(b) + cp.sum_squares(cp.pos(cp.abs(b) - 0.2)) / 0.4


def optimum(X, y, family, lambda_, penalty, positive=False):
    b, scales = cp.Variable(X.shape[1], nonneg=positive), X.std(axis=0)
    eta = cp.Variable() + (X / scales) @ b
    loss = cp.sum_squares(y - eta) / 2 if family == "gaussian" else cp.sum(cp.logistic(eta)) - y @ eta
    gaps = {"tol_gap_abs": 1e-9, "tol_gap_rel": 1e-9}
    cp.Problem(cp.Minimize(loss / len(y) + lambda_ * penalty(b))).solve(solver="CLARABEL", **gaps)
    return b.value / scales


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
@pytest.mark.parametrize(
    ("penalty", "formula", "columns", "solver"),
    [
        (Berhu(), berhu, 12, "auto"),
        (Berhu(), berhu, 12, "fista"),
        (Berhu(lower=0), berhu, 150, "auto"),
        (with_terms(Length)(), cp.norm2, 12, "auto"),
    ],
)
def test_an_outside_penalty_equals_cvxpy(sample, family, penalty, formula, columns, solver):
    data = sample(family, n=80, p=columns)
    path = data.fit(penalty, n_lambdas=20, solver=solver, tol=1e-6)
    assert path.converged.all() and path.n_nonzero[0] == 0 < path.n_nonzero[1]
    expected = optimum(data.X, data.y, family, path.lambdas[8], formula, penalty.lower == 0)
    assert_allclose(path.coefs[8], expected, atol=2e-4)
    assert np.abs(data.fit("lasso", lambdas=path.lambdas[8]).coefs[0] - expected).max() > 0.02


@pytest.mark.parametrize("kind", ["poisson", "cox", "multinomial", "responses"])
def test_it_serves_every_family(sample, kind):
    data = sample(kind)
    assert data.fit(Berhu(), n_lambdas=15).converged.all()
    if not data.grouped:  # with its knee out of reach it is the lasso
        far, lasso = (data.fit(own, lambdas=[0.02], tol=1e-7) for own in (Berhu(1e3), "lasso"))
        assert_allclose(far.deviance, lasso.deviance, rtol=1e-5)


def test_it_serves_sparse_columns_without_a_hessian():
    rng = np.random.default_rng(0)
    X, y = scipy.sparse.random_array((900, 1500), density=0.005, rng=rng), rng.normal(size=900)
    far, lasso = (sh.fit(X, y, penalty=own, lambdas=[0.015], tol=1e-6) for own in (Berhu(1e3), "lasso"))
    assert far.converged[0]
    assert_allclose(far.deviance, lasso.deviance, rtol=1e-5)


def test_cross_validation_equals_a_loop_over_cvxpy(sample):
    data, folds = sample(), np.arange(120) % 3
    cv = sh.cross_validate(data.X, data.y, penalty=Berhu(), folds=folds, lambdas=[0.1], tol=1e-6)
    errors = []
    for held in (folds == fold for fold in range(3)):
        X, y = data.X[~held], data.y[~held]
        slopes = optimum(X, y, "gaussian", 0.1, berhu)
        errors.append(np.mean((data.y[held] - y.mean() - (data.X[held] - X.mean(axis=0)) @ slopes) ** 2))
    assert cv.converged.all() and cv.mean[0] == pytest.approx(np.mean(errors), rel=1e-4)


def test_a_non_convex_penalty_needs_only_its_tangent(sample):
    class Log(Terms):
        convex = False

        def sparse_value(self, coefs, lambdas):
            return lambdas * (np.log1p(np.abs(coefs)) @ self.l1)

        def thresholds(self, coefs, lambdas):
            return lambdas[:, None] * self.l1 / (1 + np.abs(coefs))

        def tangent(self, coefs, lambda_):
            return Terms(self.l1 / (1 + np.abs(coefs)), *self.arrays[1:])

    data = sample()
    coefs = data.fit(with_terms(Log)(), lambdas=[0.05], tol=1e-7).coefs[0]
    reweighted = Lasso(factors=1 / (1 + np.abs(coefs * data.X.std(axis=0))))
    assert_allclose(coefs, data.fit(reweighted, lambdas=[0.05], tol=1e-7).coefs[0], atol=1e-6)


class WrongEntry(Length):
    entry = Terms.entry


@pytest.mark.parametrize(
    ("penalty", "solver", "message"),
    [
        (with_terms(Unsolved)(), "auto", "needs a method `proximal`"),
        (with_terms(Unsolved)(), "fista", "needs a method `proximal`"),
        (Berhu(), "cd", "does not serve BerhuTerms"),
        (with_terms(Length)(lower=0), "auto", "ignores bounds"),
        (with_terms(WrongEntry)(), "auto", "`entry` of WrongEntry"),
    ],
)
def test_a_pair_that_does_not_fit_is_refused(sample, penalty, solver, message):
    with pytest.raises(sh.InputError, match=message):
        sample().fit(penalty, solver=solver)


def test_terms_that_would_pass_for_a_lasso_or_for_no_penalty_are_refused(sample):
    with pytest.raises(TypeError, match="must define both"):
        type("Half", (Terms,), {"value": Unsolved.value})
    quartic = {
        "value": lambda _, coefs, lambdas: lambdas * (coefs**4).sum(axis=1),
        "violation": Unsolved.violation,
    }
    with pytest.raises(sh.InputError, match="`l1` and `l2` are both 0"):
        sample().fit(with_terms(type("Quartic", (Terms,), quartic), l1=0.0)())
    assert not type("Other", (BerhuTerms,), quartic).offers
    with pytest.raises(sh.InputError, match="needs a lasso"):
        sample().fit(Berhu(), n_lambdas=3).at(l1_norm=1)


def test_terms_that_leave_the_penalty_as_it_is_keep_the_exact_solver(sample):
    data = sample()
    doubled = data.fit(
        with_terms(type("Plain", (Terms,), {}), l1=2.0)(), lambdas=[0.05], solver="cd", tol=1e-8
    )
    assert_allclose(doubled.coefs, data.fit("lasso", lambdas=[0.1]).coefs, atol=1e-6)
