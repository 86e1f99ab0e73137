"""Small seeded data for each family, and the comparison of two fits."""

import numpy as np

from shrinkage.designs.in_memory import MemoryDesign

ROWS = 600
# Tight, so that two certified fits agree to many digits.
QUICK = {"n_lambdas": 4, "tol": 1e-6}


def sample(family="gaussian", rows=ROWS, columns=5):
    """Columns on unlike scales, and a response."""
    random = np.random.default_rng(5)
    z = random.normal(size=(rows, columns))
    eta = 0.7 * z[:, 0] - 0.4 * z[:, 1] + 0.2 * z[:, 2]
    X = z * np.resize([1, 30, 0.1, 1, 2], columns) + np.resize([0, 0, 0, 1e4, 1], columns)
    mean, noise = np.exp(eta), random.logistic(size=rows)
    return X, {
        "gaussian": eta + noise,
        "huber": eta + noise**3,
        "quantile": eta + noise * mean,
        "ordinal": np.digitize(eta + noise, [-1, 0, 1.5]) * 10,
        "responses": np.column_stack([eta + noise, z[:, 3] - eta]),
        "binomial": np.where(eta + noise > 1, "yes", "no"),
        "proportions": np.clip(1 / (1 + np.exp(-eta - noise)), 0.1, 1),
        "multinomial": np.digitize(eta + noise, [-1, 1.5]) * 10,
        "poisson": random.poisson(mean),
        "negative_binomial": random.negative_binomial(2, 2 / (2 + mean)),
        "gamma": random.gamma(2, mean),
        "tweedie": random.gamma(2, mean) * (noise > 0),
    }[family]


def assert_same_path(path, expected):
    assert not isinstance(path.problem.design, MemoryDesign)
    assert path.converged.all()
    assert path.feature_names == expected.feature_names
    assert (path.training.n_rows, path.training.n_dropped) == (
        expected.training.n_rows,
        expected.training.n_dropped,
    )
    np.testing.assert_allclose(path.lambdas, expected.lambdas, rtol=1e-7)
    scales = expected.training.deviations.reshape(-1, *[1] * (expected.coefs.ndim - 2))
    np.testing.assert_allclose(path.coefs * scales, expected.coefs * scales, atol=1e-5)
    np.testing.assert_allclose(path.deviance, expected.deviance, rtol=1e-5)


def assert_same_validation(result, expected):
    assert_same_path(result.path, expected.path)
    assert result.converged.all()
    np.testing.assert_allclose(result.fold_weights, expected.fold_weights, rtol=1e-12)
    np.testing.assert_allclose(result.fold_scores, expected.fold_scores, rtol=1e-5)
