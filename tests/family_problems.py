"""One small problem for each family, for the tests that every family must pass."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.testing import assert_allclose

import shrinkage as sh
from benchmarks.race.cases import draw_response
from benchmarks.referee import Referee

FAMILIES = [
    "gaussian", "multi-response", "binomial", "multinomial", "poisson", "negative_binomial", "gamma",
    "tweedie", "cox",
]  # fmt: skip


@dataclass
class Problem:
    X: np.ndarray
    y: np.ndarray  # for Cox, the columns time and event
    family: str
    outputs: int

    def rows(self, rows):
        return replace(self, X=self.X[rows], y=self.y[rows])

    def with_columns(self, X):
        return replace(self, X=X)

    def draw_offset(self):
        shape = (len(self.y), self.outputs) if self.outputs > 1 else len(self.y)
        return np.random.default_rng(1).normal(0, 0.5, shape)

    def _call(self, function, options):
        if self.family == "cox":  # Efron's ties are the one place where weights are not repeated rows
            return function(self.X, sh.Survival(*self.y.T), family=sh.families.Cox("breslow"), **options)
        return function(self.X, self.y, family=self.family, **options)

    def fit(self, **options):
        return self._call(sh.fit, {"n_lambdas": 12} | options)

    def cross_validate(self, **options):
        return self._call(sh.cross_validate, {"n_lambdas": 8} | options)

    def referee(self, path, **options):
        if self.family == "negative_binomial":
            options["theta"] = [model.family.theta for model in path]
        y = tuple(self.y.T) if self.family == "cox" else self.y
        return Referee(self.X, y, self.family, ties="breslow", **options)

    def assert_certified(self, path, **options):
        assert path.converged.all()
        assert self.referee(path, **options).kkt(path.lambdas, path.coefs, path.intercepts).max() <= 1e-4


def make_problem(name, n=120, p=8, seed=0):
    """Correlated columns of unequal scale, a third of their cells zero, three of them in the truth."""
    rng = np.random.default_rng(seed)
    X = (rng.standard_normal((n, p)) + 0.6 * rng.standard_normal((n, 1))) * (rng.random((n, p)) < 0.7)
    outputs = 3 if name in ("multi-response", "multinomial") else 1
    family = "gaussian" if name == "multi-response" else name
    y = draw_response(family, X[:, :3] @ rng.choice([-0.5, 0.4, 0.6], (3, outputs)), rng)
    if family == "cox":
        y[:, 0] = np.ceil(y[:, 0] * 10)
    return Problem(X * rng.uniform(0.5, 4, p), y, family, outputs)


def assert_same_fit(path, other, tolerance=1e-5):
    assert_allclose(path.lambdas, other.lambdas, rtol=1e-6)
    assert_allclose(path.coefs, other.coefs, atol=tolerance * np.abs(other.coefs).max())
    assert_allclose(path.intercepts, other.intercepts, rtol=tolerance, atol=tolerance)
