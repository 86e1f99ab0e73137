"""Hessians that folds take from the fit to all rows."""

import numpy as np
import pytest
from scipy import sparse

import shrinkage as sh
from shrinkage.solvers import costs
from shrinkage.tuning import borrowing
from shrinkage.tuning.folds import make_splits
from shrinkage.tuning.resampling import Fold


def sample(classes):
    random = np.random.default_rng(0)
    X = (random.random((300, 5)) < [0.5, 0.3, 0.2, 0.1, 0.05]) * random.normal(3, 1, (300, 5))
    return X, (X[:, :classes] + random.gumbel(size=(300, classes)) * 2).argmax(axis=1)


@pytest.mark.parametrize(("family", "classes"), [("binomial", 2), ("multinomial", 3)])
@pytest.mark.parametrize("stored", [np.asarray, sparse.csc_array])
def test_a_borrowed_hessian_is_the_one_that_the_training_rows_give(family, classes, stored):
    X, y = sample(classes)
    problem = sh.fit(stored(X), y, family, lambdas=0.02).problem
    fold, outputs = Fold(problem, make_splits(problem, 5)[0]), problem.family.n_outputs
    everything, slopes = np.arange(6 * outputs), np.linspace(-0.3, 0.4, 5 * outputs).reshape(5, outputs)

    def coefs(own):
        return np.append(slopes * own.scaling.deviations[:, None], own.scaling.centers @ slopes - 0.5)

    lender, objective = borrowing.Lender(problem), fold.problem.objective.restrict(everything)
    lender.hessian(problem.objective.restrict(everything), coefs(problem), 0.0, True)
    borrower = borrowing.Borrower(lender, lambda: fold.held_out)
    borrower.steps(objective, np.array([0.02]))
    borrow, exact = borrower.hessian, objective.hessian(coefs(fold.problem), 0.0)
    nearby = coefs(fold.problem) + 0.02
    np.testing.assert_allclose(borrow(objective, nearby, 0.0, True), exact, atol=1e-10)
    # A block is lent it only once.
    np.testing.assert_allclose(borrow(objective, nearby, 0.0, True), objective.hessian(nearby, 0.0))


@pytest.mark.parametrize("family", ["binomial", "cox"])
def test_borrowing_leaves_the_curve_as_it_is(monkeypatch, family):
    X, y = sample(2)
    y = sh.Survival(np.random.default_rng(1).exponential(1 + y), np.ones(300)) if family == "cox" else y
    own = sh.cross_validate(X, y, 3, family=family)
    monkeypatch.setattr(borrowing, "_LEAST_CELLS", 0)
    borrowed = sh.cross_validate(X, y, 3, family=family)
    assert borrowed.converged.all()
    np.testing.assert_allclose(borrowed.mean, own.mean, rtol=1e-5)


def test_the_whole_fit_spares_the_folds_rounds(monkeypatch):
    random, rounds = np.random.default_rng(0), []
    X = random.standard_t(4, (4000, 6))
    y = random.poisson(np.exp(X[:, :3].clip(-3, 3).sum(axis=1) / 2))
    monkeypatch.setattr(
        Fold,
        "score",
        lambda *given, score=Fold.score: rounds.append(given[1].iterations.sum()) or score(*given),
    )
    monkeypatch.setattr(costs, "_COMPILED_CELLS", 0)
    for least in (np.inf, 0):
        monkeypatch.setattr(borrowing, "_LEAST_CELLS", least)
        sh.cross_validate(X, y, family="poisson", stop_early=False, n_lambdas=40, lambda_min_ratio=0.05)
    assert sum(rounds[10:]) < 0.9 * sum(rounds[:10])
