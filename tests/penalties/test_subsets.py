from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose

import shrinkage as sh
from shrinkage.penalties import L0


def losses_of_all_subsets(data):
    """Half the mean deviance of the unpenalised fit, less that of the empty model."""
    count, losses = data.X.shape[1], {frozenset(): 0.0}
    for size in range(1, count + 1):
        for subset in combinations(range(count), size):
            path = sh.fit(data.X[:, subset], data.y, data.family, lambdas=0)
            losses[frozenset(subset)] = (path.deviance[0] - path.null_deviance) / 2
    return losses


def test_l0_is_the_hard_threshold_on_an_orthonormal_design(orthonormal):
    X, y, z = orthonormal
    path = sh.fit(X, y, penalty="l0", n_lambdas=30)
    assert path.lambdas[0] == pytest.approx(np.abs(z).max())
    assert_allclose(path.coefs[1:], z * (np.abs(z) > path.lambdas[1:, None]), atol=1e-10)


@pytest.mark.parametrize("kind", ["gaussian", "responses", "binomial", "poisson", "grouped", "cox"])
def test_no_add_drop_or_swap_improves_and_most_fits_are_the_best_subset(sample, kind):
    data = sample(kind, p=6)
    path, losses, best = data.fit("l0", n_lambdas=25), losses_of_all_subsets(data), []
    for model, deviance in zip(path, path.deviance, strict=True):
        merits = {subset: loss + model.lambda_**2 / 2 * len(subset) for subset, loss in losses.items()}
        ours = frozenset(model.selected.tolist())
        near = [merits[other] for other in merits if len(other - ours) <= 1 and len(ours - other) <= 1]
        assert (deviance - path.null_deviance) / 2 == pytest.approx(losses[ours], abs=1e-9)
        assert merits[ours] <= min(near) + 1e-9
        best.append(merits[ours] <= min(merits.values()) + 1e-9)
    assert np.mean(best) >= 0.8
    assert not path[0].coef.any() and path.at(0.999 * path.lambdas[0]).coef.any()


def test_a_swap_replaces_a_proxy_by_the_true_column():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((200, 3))
    X[:, 2] = X[:, 0] + X[:, 1] + 0.8 * X[:, 2]
    path = sh.fit(X, X[:, 0] + X[:, 1] + 0.01 * rng.standard_normal(200), penalty="l0", n_lambdas=30)
    assert path[1].selected.tolist() == [2]
    assert path.at(0.05).selected.tolist() == [0, 1]


def test_l0_finds_the_support_among_many_columns():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((80, 1000))
    X[:, 999] = X[:, 998]
    model = sh.fit(X, X[:, :5].sum(axis=1) + 0.3 * rng.standard_normal(80), penalty="l0").at(0.25)
    assert model.selected.tolist() == [0, 1, 2, 3, 4]


def test_l0_takes_factors_and_bounds_and_ignores_units(sample):
    data = sample()
    penalty = L0(lower=0, factors=[0, np.inf, *np.ones(10)])
    path = data.fit(penalty, n_lambdas=20)
    assert (path.coefs >= 0).all() and not path.coefs[:, 1].any() and path.n_nonzero[-1] > 1
    assert_allclose(data.fit(penalty, n_lambdas=20, standardize=False).coefs, path.coefs, atol=1e-9)
