import numpy as np
import pytest

import shrinkage as sh
from benchmarks.race.cases import draw_response
from benchmarks.referee import Referee


class Sample:
    """Correlated columns of uneven scale, and a response that four of them explain."""

    def __init__(self, kind="gaussian", n=120, p=12, seed=0):
        rng = np.random.default_rng(seed)
        self.name = {"responses": "gaussian", "grouped": "multinomial"}.get(kind, kind)
        outputs = 3 if kind in ("responses", "grouped", "multinomial") else 1
        X = rng.standard_normal((n, p))
        X[:, 1:] += 0.7 * X[:, :-1]
        y = draw_response(self.name, 0.4 * X[:, :4] @ rng.standard_normal((4, outputs)), rng)
        self.X = X * np.geomspace(0.3, 5, p) + 1
        self.y, self.raw = (sh.Survival(*y.T), tuple(y.T)) if kind == "cox" else (y, y)
        self.family = sh.families.Multinomial(grouped=True) if kind == "grouped" else self.name
        self.grouped = kind in ("responses", "grouped")

    def fit(self, penalty, **options):
        return sh.fit(self.X, self.y, self.family, penalty, **options)

    def referee(self, **problem):
        return Referee(self.X, self.raw, self.name, grouped=self.grouped, **problem)

    def kkt(self, path, **problem):
        return self.referee(**problem).kkt(path.lambdas, path.coefs, path.intercepts).max()


@pytest.fixture
def sample():
    return Sample


@pytest.fixture
def orthonormal():
    """Centred columns with X'X = n I, a response, and its least-squares coefficients."""
    rng = np.random.default_rng(1)
    X = rng.standard_normal((60, 12))
    X = np.linalg.qr(X - X.mean(axis=0))[0] * np.sqrt(60)
    y = X @ np.linspace(-3, 2.5, 12) + rng.standard_normal(60)
    return X, y, X.T @ y / 60
