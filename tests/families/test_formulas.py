"""The compiled form of each family's loss, against its NumPy form."""

from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import log_softmax

import shrinkage as sh
from shrinkage._support.compiled.panels import from_panel, to_panel
from shrinkage.families import Binomial, Gamma, Huber, Multinomial, Poisson, Quantile, Tweedie
from shrinkage.families.base import Response

FORMULAS = [
    *map(Binomial, ("logit", "probit", "cloglog")), Poisson(), Gamma(), Tweedie(1.3), Huber(0.3),
    Quantile(0.2, 0.1, spread=3.0),
]  # fmt: skip


@pytest.mark.parametrize("reach", [1e-9, 1, 40, 1000])
@pytest.mark.parametrize("family", FORMULAS, ids=lambda own: own.title)
def test_panels_equal_arrays_to_rounding(family, reach):
    random = np.random.default_rng(0)
    eta, intercepts, offset = (reach * random.uniform(-1, 1, shape) for shape in ((11, 50), 11, (1, 50)))
    response = Response(random.random((1, 50)), random.integers(0, 3, 50).astype(float), offset)
    losses, slopes, _ = family.evaluate(
        (eta + (intercepts[:, None] + offset))[:, None], response, np.zeros(11)
    )
    panel = to_panel(eta)
    found, totals, _ = family.evaluate_panel(panel, intercepts[:, None], response, np.zeros(11))
    assert_allclose(found, losses, rtol=1e-13)
    assert_allclose(from_panel(panel, 11), slopes[:, 0], rtol=1e-13, atol=2e-15)
    assert_allclose(totals, slopes.sum(axis=(1, 2)), rtol=1e-12, atol=1e-13)


@pytest.mark.parametrize("classes", [2, 3, 11])
def test_panels_of_several_classes_equal_the_softmax(classes):
    random = np.random.default_rng(0)
    eta, intercepts = 30 * random.normal(size=(11, classes, 50)), random.normal(size=(11, classes))
    y, weights = np.eye(classes)[:, random.integers(classes, size=50)], random.random(50)
    response = Response(y, weights, random.normal(size=(classes, 50)))
    logarithms = log_softmax(eta + intercepts[:, :, None] + response.offset, axis=1)
    panel = to_panel(eta.reshape(-1, 50), classes)
    family = Multinomial(classes=tuple(range(classes)))
    losses, _, _ = family.evaluate_panel(panel, intercepts, response, np.zeros(11))
    assert_allclose(losses, -(logarithms * y).sum(axis=1) @ weights, rtol=1e-13)
    slopes = from_panel(panel, 11 * classes, classes).reshape(eta.shape)
    assert_allclose(slopes, (np.exp(logarithms) - y) * weights, atol=1e-14)


def test_a_subclass_that_changes_the_loss_is_not_given_its_parents_kernel():
    @dataclass(frozen=True)
    class Doubled(Poisson):
        def rows(self, eta, y):
            return tuple(2 * part for part in super().rows(eta, y))

        def curvature(self, eta, response, nuisance):
            return 2 * super().curvature(eta, response, nuisance)

    random = np.random.default_rng(0)
    X = random.normal(size=(200, 4))
    y, lambdas = random.poisson(np.exp(X[:, 0] / 2)), np.geomspace(0.3, 0.01, 6)
    doubled, plain = sh.fit(X, y, Doubled(), lambdas=2 * lambdas), sh.fit(X, y, "poisson", lambdas=lambdas)
    assert_allclose(doubled.coefs, plain.coefs, atol=1e-4)
