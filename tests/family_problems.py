"""One small problem for each family, for the tests that every family must pass."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.testing import assert_allclose

import shrinkage as sh
from benchmarks.referee import Referee, learned
from benchmarks.responses import draw_response

FAMILIES = [
    "gaussian", "multi-response", "binomial", "multinomial", "poisson", "negative_binomial", "gamma",
    "tweedie", "cox", "probit", "cloglog", "huber", "quantile", "quantiles", "ordinal", "fine_gray",
]  # fmt: skip
# For the names that are not a family's: its name, and its settings.
VARIANTS = {
    "multi-response": ("gaussian", {}),
    "probit": ("binomial", {"link": "probit"}),
    "cloglog": ("binomial", {"link": "cloglog"}),
    "quantile": ("quantile", {"level": 0.3}),
    "quantiles": ("quantile", {"level": (0.2, 0.5, 0.9)}),
    # Efron's ties are the one place where weights are not repeated rows.
    "cox": ("cox", {"ties": "breslow"}),
    "fine_gray": ("fine_gray", {"ties": "breslow"}),
}


@dataclass
class Problem:
    X: np.ndarray
    y: np.ndarray  # for survival, the columns time and event
    family: str
    outputs: int  # of y and of an offset
    settings: dict

    @property
    def is_survival(self):
        return self.family in ("cox", "fine_gray")

    def rows(self, rows):
        return replace(self, X=self.X[rows], y=self.y[rows])

    def with_columns(self, X):
        return replace(self, X=X)

    def draw_offset(self):
        shape = (len(self.y), self.outputs) if self.outputs > 1 else len(self.y)
        return np.random.default_rng(1).normal(0, 0.5, shape)

    def _call(self, function, options):
        y = sh.Survival(*self.y.T, event_value=1) if self.is_survival else self.y
        return function(self.X, y, **{"family": sh.families.FAMILIES[self.family](**self.settings)} | options)

    def fit(self, **options):
        return self._call(sh.fit, {"n_lambdas": 12} | options)

    def cross_validate(self, **options):
        return self._call(sh.cross_validate, {"n_lambdas": 8} | options)

    def referee(self, path, **options):
        y = tuple(self.y.T) if self.is_survival else self.y
        return Referee(self.X, y, self.family, **self.settings | learned(path) | options)

    def assert_certified(self, path, **options):
        assert path.converged.all()
        assert self.referee(path, **options).kkt(path.lambdas, path.coefs, path.intercepts).max() <= 1e-4


def make_problem(name, n=120, p=8, seed=0):
    """Correlated columns of unequal scale, a third of their cells zero, three of them in the truth."""
    rng = np.random.default_rng(seed)
    X = (rng.standard_normal((n, p)) + 0.6 * rng.standard_normal((n, 1))) * (rng.random((n, p)) < 0.7)
    outputs = 3 if name in ("multi-response", "multinomial") else 1
    family, settings = VARIANTS.get(name, (name, {}))
    y = draw_response(family, X[:, :3] @ rng.choice([-0.5, 0.4, 0.6], (3, outputs)), rng)
    if family in ("cox", "fine_gray"):
        y[:, 0] = np.ceil(y[:, 0] * 10)
    return Problem(X * rng.uniform(0.5, 4, p), y, family, outputs, settings)


def assert_same_fit(path, other, tolerance=1e-5):
    assert_allclose(path.lambdas, other.lambdas, rtol=1e-6)
    assert_allclose(path.coefs, other.coefs, atol=tolerance * np.abs(other.coefs).max())
    assert_allclose(path.intercepts, other.intercepts, rtol=tolerance, atol=tolerance)
