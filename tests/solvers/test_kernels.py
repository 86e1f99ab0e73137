"""The hand-written products and sums, against NumPy and against their definitions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from shrinkage.designs.matrices import sparse_products
from shrinkage.designs.matrices.thin_product import thin_product
from shrinkage.families.risk_sets import find_risk_sets


@pytest.mark.parametrize("count", [2, 8, 13, 24, 31, 40, 48])
@pytest.mark.parametrize("shape", [(8, 1), (9, 700), (261, 35), (515, 513)])
def test_thin_product_in_every_layout(count, shape):
    rng = np.random.default_rng(count)
    vectors, large = rng.normal(size=(count, shape[1])), rng.normal(size=(2 * shape[0], 2 * shape[1]))
    strided = large[::2, ::2]
    for matrix in (strided.copy(), np.asfortranarray(strided), strided, strided[::-1]):
        assert_allclose(thin_product(vectors, matrix), vectors @ matrix.T, atol=1e-11)


@pytest.mark.parametrize("count", [1, 3, 8, 19])
def test_sparse_products(count):
    rng = np.random.default_rng(count)
    dense = rng.normal(size=(40, 25)) * (rng.random((40, 25)) < 0.15)
    x, coefs, vectors = sparse.csc_array(dense), rng.normal(size=(count, 25)), rng.normal(size=(count, 40))
    assert_allclose(sparse_products.combine_columns(x, coefs), coefs @ dense.T, atol=1e-12)
    assert_allclose(sparse_products.combine_rows(x, vectors), vectors @ dense, atol=1e-12)
    weights = rng.random(40)
    assert_allclose(sparse_products.gram(x, weights, count), (dense.T * weights @ dense)[count:], atol=1e-12)


def start_stop_rows(rng, n=80):
    time = rng.integers(1, 25, n).astype(float)
    start = np.where(rng.random(n) < 0.6, time - rng.integers(1, 12, n), -np.inf)
    y = np.stack([time, rng.random(n) < 0.6, start, rng.integers(3, size=n)])
    sets = find_risk_sets(y, np.ones(n), efron=True)
    moment, stratum = sets.time[sets.moment, None], sets.stratum[sets.moment, None]
    at_risk = (start < moment) & (moment <= time) & (y[3] == stratum)
    return sets, at_risk * (1 - sets.fraction[:, None] * (time == moment) * y[1])


@pytest.mark.parametrize("careful", [False, True])
def test_risk_sets_equal_their_definition(careful):
    rng = np.random.default_rng(0)
    sets, membership = start_stop_rows(rng)
    rows, factors, events = rng.normal(size=(80, 3)), rng.random(80), rng.normal(size=(len(membership), 3))
    assert_allclose(sets.over_rows(rows, factors, careful), membership * factors @ rows, atol=1e-12)
    assert_allclose(sets.over_events(events, careful), membership.T @ events, atol=1e-12)


def test_late_entry_does_not_cancel():
    rng = np.random.default_rng(1)
    sets, membership = start_stop_rows(rng)
    risks = np.exp(rng.uniform(-100, 0, (80, 2)))
    assert_allclose(sets.over_rows(risks, np.ones(80)), membership @ risks, rtol=1e-12)
