"""One suite over every form of matrix, against NumPy on the same cells."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csc_array, csr_array

from shrinkage._support.compiled.panels import from_panel, to_panel
from shrinkage.matrices import Dense, Sparse
from shrinkage.matrices.by_rows import Codes, SparseRows
from shrinkage.matrices.picked import Picked
from shrinkage.matrices.side_by_side import SideBySide

ROWS = 40


def coded(random):
    codes = np.column_stack([random.integers(0, 9, ROWS), random.integers(9, 23, ROWS)]).astype(np.uint32)
    return Codes(codes, 22), np.eye(23)[codes].sum(axis=1)[:, :22]


def numbers(form, columns=25):
    def make(random, gap=False):
        cells = random.normal(size=(ROWS, columns)) * (random.random((ROWS, columns)) < 0.4)
        if gap:
            cells[[7, 5], [1, 2]] = np.nan
        return form(cells), cells

    return make


def side_by_side(other):
    def make(random, gap=False):
        (left, dense), (right, rest) = numbers(Dense, 3)(random, gap), other(random)
        is_dense, cells = np.isin(np.arange(25), [0, 11, 24]), np.empty((ROWS, 25))
        cells[:, is_dense], cells[:, ~is_dense] = dense, rest
        return SideBySide(left, right, is_dense), cells

    return make


WITH_GAPS = {
    "C order": numbers(Dense),
    "Fortran order": numbers(lambda cells: Dense(np.asfortranarray(cells))),
    "sparse": numbers(lambda cells: Sparse(csc_array(cells))),
    "sparse rows": numbers(lambda cells: SparseRows.of(csr_array(cells))),
    "beside codes": side_by_side(coded),
    "beside sparse": side_by_side(numbers(lambda cells: Sparse(csc_array(cells)), 22)),
}
FORMS = WITH_GAPS | {"codes": coded}


@pytest.mark.parametrize("count", [1, 3, 8, 19])
@pytest.mark.parametrize("form", FORMS)
def test_products(form, count):
    random = np.random.default_rng(count)
    whole, all_cells = FORMS[form](random)
    columns, shift = random.permutation(whole.shape[1])[:20], np.zeros(whole.shape[1])
    shift[[0, 4]] = 2.0
    views = [
        (whole, all_cells),
        (whole.take_rows(slice(3, 30)).take_columns(columns), all_cells[3:30, columns]),
        (whole.take_rows(columns).take_columns(slice(1, 21)), all_cells[columns, 1:21]),
        (whole.shifted(shift), all_cells - shift),
    ]
    for x, cells in views:
        (rows, width), close = cells.shape, {"atol": 1e-12}
        coefs, vectors, weights = (random.random(shape) for shape in ((count, width), (count, rows), rows))
        assert x.shape == cells.shape
        assert_array_equal(x.to_array(), cells)
        assert_array_equal(x.to_sparse().toarray(), cells)
        assert_allclose(x.forward(coefs), coefs @ cells.T, **close)
        assert_allclose(x.backward(vectors), vectors @ cells, **close)
        assert_allclose(x.gram(weights, count - 1), (cells.T * weights @ cells)[count - 1 :], **close)
        assert_allclose(x.gram(None), cells.T @ cells, **close)
        assert_allclose(x.square_sums(weights), weights @ cells**2, **close)
        assert_allclose(x.row_gram(coefs[0]), cells * coefs[0] ** 2 @ cells.T, **close)


@pytest.mark.parametrize("count", [1, 8, 19])
def test_picked_columns_equal_their_copy(count):
    random = np.random.default_rng(count)
    source, columns = np.asfortranarray(random.normal(5, size=(700, 90))), random.permutation(90)[:37]
    whole, all_cells, shift = Picked(source, columns, range(700)), source[:, columns], random.random(37)
    views = [
        (whole, all_cells),
        (whole.take_rows(slice(3, 650)).take_columns(slice(2, 30)), all_cells[3:650, 2:30]),
        (whole.shifted(shift).take_rows(slice(9, 30)), all_cells[9:30] - shift),
        (whole.take_rows(columns), all_cells[columns]),
    ]
    for x, cells in views:
        coefs, vectors = random.random((count, cells.shape[1])), random.random((count, len(cells)))
        assert_array_equal(x.to_array(), cells)
        assert_allclose(x.forward(coefs), coefs @ cells.T)
        assert_allclose(x.backward(vectors), vectors @ cells)
        gram = (cells.T * vectors[0] @ cells)[4:]
        assert_allclose(x.gram(vectors[0], 4), gram)
        assert_allclose(x.gram(vectors[0], 4, np.float32), gram, rtol=1e-4)
    rounded, centers = whole.rounded(1)
    assert_allclose(rounded.to_array() + centers, all_cells, atol=1e-6)


@pytest.mark.parametrize("form", FORMS)
def test_no_columns(form):
    x = FORMS[form](np.random.default_rng(0))[0].take_columns(np.empty(0, dtype=int))
    assert_array_equal(x.forward(np.empty((2, 0))), np.zeros((2, ROWS)))
    assert x.backward(np.ones((2, ROWS))).shape == (2, 0)
    assert x.gram(None).shape == (0, 0)


@pytest.mark.parametrize("form", WITH_GAPS)
def test_missing_cells(form):
    x, cells = WITH_GAPS[form](np.random.default_rng(0), gap=True)
    fills = np.arange(25.0)
    assert x.first_nonfinite()[:2] == tuple(np.argwhere(np.isnan(cells))[0])
    assert_array_equal(x.gaps().to_array(), np.isnan(cells))
    assert_array_equal(x.filled(fills).to_array(), np.where(np.isnan(cells), fills, cells))
    assert x.filled(fills).first_nonfinite() is None


@pytest.mark.parametrize("count", [2, 8, 13, 24, 31, 40, 48])
@pytest.mark.parametrize("shape", [(8, 1), (9, 700), (261, 35), (515, 513)])
def test_thin_product_in_every_layout(count, shape):
    random = np.random.default_rng(count)
    vectors, large = random.normal(size=(count, shape[1])), random.normal(size=(2 * shape[0], 2 * shape[1]))
    strided = large[::2, ::2]
    for matrix in (strided.copy(), np.asfortranarray(strided), strided, strided[::-1]):
        assert_allclose(
            from_panel(Dense(matrix).times(to_panel(vectors)), count), vectors @ matrix.T, atol=1e-11
        )


@pytest.mark.parametrize("count", [1, 9, 70])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("kind", ["i1", "f4", "?", ">f8"])
def test_other_types_are_converted_tile_by_tile(kind, order, count):
    random = np.random.default_rng(0)
    stored = np.asarray(random.integers(0, 3, (610, 1100)), kind, order=order)
    shift, coefs, vectors = random.random(1100), random.random((count, 1100)), random.random((count, 610))
    x, cells = Dense(stored).shifted(shift), stored - shift
    assert x.values is stored
    assert_allclose(x.forward(coefs), coefs @ cells.T, atol=1e-10)
    assert_allclose(x.backward(vectors), vectors @ cells, atol=1e-10)
    assert_allclose(x.square_sums(vectors[0]), vectors[0] @ cells**2)
