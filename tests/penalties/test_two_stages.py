"""The adaptive and the relaxed lasso."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import shrinkage as sh
from shrinkage.penalties import AdaptiveLasso, Lasso


def test_the_adaptive_lasso_is_a_lasso_weighted_by_least_squares(sample):
    data = sample()
    Z = (data.X - data.X.mean(axis=0)) / data.X.std(axis=0)
    sizes = np.abs(np.linalg.lstsq(Z, data.y - data.y.mean())[0])
    penalty = AdaptiveLasso(power=2, first_lambda=0)
    path, expected = data.fit(penalty), data.fit(Lasso(factors=(sizes.max() / sizes) ** 2))
    assert_allclose(path.coefs, expected.coefs, atol=1e-8)
    assert_allclose(path.at(0.0123).coef, expected.at(0.0123).coef, atol=1e-8)
    assert path.penalty is penalty and path[3].penalty is penalty


@pytest.mark.parametrize("p", [12, 150])
def test_each_fold_learns_its_own_adaptive_weights(sample, p):
    data, folds = sample(p=p), np.arange(120) % 4
    cv = sh.cross_validate(data.X, data.y, folds, penalty="adaptive_lasso", n_lambdas=10)
    errors = []
    for test in (folds == fold for fold in range(4)):
        path = sh.fit(data.X[~test], data.y[~test], penalty="adaptive_lasso", lambdas=cv.lambdas)
        errors.append([np.mean((model.predict(data.X[test]) - data.y[test]) ** 2) for model in path])
    assert_allclose(cv.mean, np.mean(errors, axis=0), rtol=1e-6)


def test_the_adaptive_lasso_does_not_depend_on_units(sample):
    data, scales = sample(), np.geomspace(1e-3, 1e3, 12)
    rescaled = sh.fit(data.X * scales, 1e4 * data.y, penalty="adaptive_lasso")
    assert_allclose(rescaled.coefs * scales / 1e4, data.fit("adaptive_lasso").coefs, atol=1e-7)


@pytest.mark.parametrize("kind", ["responses", "binomial", "multinomial", "cox"])
def test_the_second_stage_is_certified_for_other_families(sample, kind):
    data = sample(kind)
    path = data.fit("adaptive_lasso", n_lambdas=10)
    outputs = path.family.n_outputs
    terms = path.problem.solver.terms
    factors = np.where(terms.movable, terms.l1, np.inf)[:-outputs:outputs]
    assert factors.min() == 1 < factors.max()
    assert data.kkt(path, factors=factors) <= 1.01e-4


@pytest.mark.parametrize("kind", ["gaussian", "responses", "binomial", "poisson", "grouped", "cox"])
def test_blend_zero_is_the_unpenalised_fit_of_each_support(sample, kind):
    data = sample(kind)
    path = data.fit("lasso", n_lambdas=12)
    refits, half = path.relaxed(0), path.relaxed(0.5)
    for index in (1, 3, 6):
        chosen = path[index].selected
        expected = sh.fit(data.X[:, chosen], data.y, data.family, lambdas=0)[0]
        assert_allclose(refits[index].predict(data.X), expected.predict(data.X[:, chosen]), atol=1e-5)
    assert_allclose(half.coefs, (path.coefs + refits.coefs) / 2, atol=1e-12)
    assert_allclose(half.relaxed(1).coefs, path.coefs, atol=1e-12)
    assert (refits.deviance <= half.deviance + 1e-12).all() and (half.deviance <= path.deviance + 1e-12).all()
    assert refits.converged.all() and (half[2].blend, path[2].blend) == (0.5, 1)


def test_a_relaxed_path_relaxes_its_fits_off_the_grid(sample):
    data = sample()
    expected = data.fit("lasso", lambdas=0.0789, relax=0.25)[0]
    assert_allclose(data.fit("lasso").relaxed(0.25).at(0.0789).coef, expected.coef, atol=1e-9)


def test_a_refit_with_more_columns_than_rows_has_least_norm(sample):
    data = sample(n=20, p=60)
    model = data.fit(sh.penalties.ElasticNet(0.05), lambdas=0.1, relax=True)[0]
    Z = ((data.X - data.X.mean(axis=0)) / data.X.std(axis=0))[:, model.selected]
    assert len(model.selected) > 20
    expected = np.linalg.pinv(Z, 1e-10) @ (data.y - data.y.mean())
    assert_allclose((model.coef * data.X.std(axis=0))[model.selected], expected, atol=1e-7)


def test_a_refit_keeps_the_bounds(sample):
    path = sample().fit(Lasso(lower=-0.1, upper=0.1), relax=True)
    assert np.abs(path.coefs).max() == 0.1


def test_a_refit_that_separates_is_marked():
    path = sh.fit([[-1.0], [-1], [1], [1]], [0, 0, 1, 1], "binomial", lambdas=[1, 0.2])
    assert path.converged.all()
    assert path.relaxed(0.5).converged.tolist() == [True, False]


def test_a_pickled_relaxed_path_leaves_the_data_behind(sample):
    path = sample(n=5000).fit("lasso", relax=True)
    pickled = pickle.dumps(path)
    assert len(pickled) < 40_000
    assert_allclose(pickle.loads(pickled).coefs, path.coefs)
    with pytest.raises(sh.InputError, match="training data"):
        pickle.loads(pickled).relaxed(1)
