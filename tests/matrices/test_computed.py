"""Columns that are computed in tiles, or looked up piece by piece, against the same columns from NumPy."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

from shrinkage._support.distribution import Distribution
from shrinkage.matrices import Sparse
from shrinkage.matrices.computed import BAND, RAMP, Computed
from shrinkage.matrices.piecewise import Piecewise

ROWS = 200_000  # more than one tile
RAMPS = [(-2, 2, -2), (0.5, 2, 0.5), (-2, -0.3, -0.3), (0, 1, 0), (1, 1, 1), (-1, 2, -1)]
BANDS = [(1, 2), (2, 3), (1, np.inf), (3, np.inf), (np.inf, np.inf)]


@pytest.fixture(params=["tiles", "products", "pieces"])
def pair(request):
    """A matrix whose first raw column has gaps, and its cells."""
    random = np.random.default_rng(0)
    a, codes, far = random.normal(size=ROWS), random.integers(0, 4, ROWS), 1e6 + random.normal(size=ROWS)
    a[::50] = np.nan
    elements = [(0, RAMP, *ramp, 2, np.nan) for ramp in RAMPS] + [
        (1, BAND, *band, 0, 1, np.nan) for band in BANDS
    ]
    elements.append((2, RAMP, -np.inf, np.inf, 0, 1, np.nan))
    cells = [2 * (a.clip(low, high) - zero) for low, high, zero in RAMPS]
    cells += [(low <= codes) & (codes < high) for low, high in BANDS] + [far]
    recipes = np.column_stack([random.permutation(12), np.full(12, -1)])
    cells = np.column_stack(cells)
    if request.param == "products":
        recipes[:4, 1] = 6, 7, 1, 1
    expected = cells[:, recipes[:, 0]] * np.where(recipes[:, 1] < 0, 1, cells[:, recipes[:, 1]])
    x = Computed.of(np.column_stack([a, codes, far]), np.array(elements), recipes)
    x = Piecewise.instead_of(x) if request.param != "tiles" else x
    assert x.sparse == (request.param == "pieces")
    return x, expected


def test_products_and_grams(pair):
    (x, cells), random = pair, np.random.default_rng(1)
    assert_array_equal(x.gaps().backward(np.ones((1, ROWS)))[0], np.isnan(cells).sum(axis=0))
    assert_array_equal(np.isnan(x.gram(None).diagonal()), np.isnan(cells).any(axis=0))
    fills, shift = random.normal(size=12), np.nanmean(cells, axis=0)
    x, cells = x.filled(fills).shifted(shift), np.where(np.isnan(cells), fills, cells) - shift
    for rows, columns in ((slice(None), slice(None)), (np.arange(7, 5000, 2), np.array([9, 0, 3, 4, 11]))):
        own, expected = x.take_rows(rows).take_columns(columns), cells[rows][:, columns]
        coefs, vectors = random.normal(size=(11, own.shape[1])), random.uniform(size=(3, own.shape[0]))
        assert_allclose(own.to_array(), expected, atol=1e-9)
        assert_allclose(own.forward(coefs), coefs @ expected.T, atol=1e-7)
        assert_allclose(own.backward(vectors), vectors @ expected, rtol=1e-8, atol=1e-4)
        assert_allclose(
            own.gram(vectors[0], 2), ((expected.T * vectors[0]) @ expected)[2:], rtol=1e-8, atol=1e-4
        )
        other = scipy.sparse.random_array((own.shape[0], 5), density=0.1, format="csc", random_state=0)
        cross = own.cross(Sparse(other), vectors[0])
        assert_allclose(cross, (expected.T * vectors[0]) @ other, rtol=1e-8, atol=1e-4)
        assert_allclose(own.square_sums(vectors[0]), vectors[0] @ expected**2, rtol=1e-8)


@pytest.mark.parametrize("draw", ["standard_cauchy", "standard_normal", "counts", "far"])
def test_a_distribution_does_not_depend_on_its_blocks(draw):
    random = np.random.default_rng(0)
    values = {
        "counts": random.poisson(3, 50_000) * -1.0,
        "far": 1e9 + np.sort(random.uniform(size=50_000)),
    }.get(draw)
    values = getattr(random, draw)(50_000) if values is None else values
    values[::9], weights = np.nan, random.integers(0, 3, 50_000) / 2
    whole = Distribution.of(values, weights)
    first, *rest = map(Distribution.of, np.split(values, 10), np.split(weights, 10))
    total = sum(rest, first)
    assert (whole.n_rows, whole.bits, whole.low, whole.high) == (
        total.n_rows,
        total.bits,
        total.low,
        total.high,
    )
    assert_allclose([whole.values, whole.weights], [total.values, total.weights], rtol=1e-12)
    used = (weights > 0) & ~np.isnan(values)
    assert np.dot(*whole.summary) == pytest.approx(np.average(values[used], weights=weights[used]))
