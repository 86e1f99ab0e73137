"""What is particular to the GPU. Each test runs on a stand-in for CuPy, and on a GPU if there is one."""

import sys
from types import SimpleNamespace

import mock_cupy
import numpy as np
import pytest
import scipy.sparse
from storage_samples import QUICK, ROWS, assert_same_path, assert_same_validation, sample

import shrinkage as sh
from shrinkage.designs import gpu


def test_a_host_array_is_uploaded_on_request(card):
    X, y = sample("poisson")
    card(X, y=y)
    assert_same_path(sh.fit(X, y, "poisson", device="cuda", **QUICK), sh.fit(X, y, "poisson", **QUICK))


def test_the_response_may_be_on_the_card_and_the_fit_on_the_host(card):
    X, y = sample()
    on_card, expected = (card(X, y=y)["X"], card(y[:, None], y=y)["X"][:, 0]), sh.fit(X, y, **QUICK)
    assert_same_path(sh.fit(*on_card, **QUICK), expected)
    np.testing.assert_array_equal(sh.fit(*on_card, device="cpu", **QUICK).coefs, expected.coefs)


def test_rows_in_several_blocks_and_a_splitter(card, monkeypatch):
    from sklearn.model_selection import ShuffleSplit

    monkeypatch.setattr(gpu, "_BLOCK_CELLS", 3000)
    X, y = sample("binomial")
    options = {"family": "binomial", "folds": ShuffleSplit(2, test_size=0.4, random_state=0), **QUICK}
    for metric in ("misclassification", "brier"):
        result = sh.cross_validate(**card(X, y=y), metric=metric, **options)
        assert_same_validation(result, sh.cross_validate(X, y, metric=metric, **options))


@pytest.mark.parametrize("family", ["gaussian", "binomial", "multinomial"])
def test_nothing_of_length_n_comes_back(family, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", mock_cupy)
    monkeypatch.setattr(mock_cupy, "downloads", [])
    X, y = sample(family)
    sh.cross_validate(mock_cupy.asarray(X), y, family=family, folds=3, **QUICK)
    assert 0 < max(max(shape, default=1) for shape in mock_cupy.downloads) < ROWS // 10


def test_what_the_card_cannot_do_is_refused(card):
    X, y = sample("gamma")
    card(X, y=y)
    for arguments in (
        {"X": scipy.sparse.csr_array(X)},
        {"y": sh.Survival(y, y > 1), "family": "cox"},
    ):
        with pytest.raises(sh.InputError, match="cannot be fitted on the GPU"):
            sh.fit(**{"X": X, "y": y} | arguments, device="cuda")


def test_missing_cells_are_imputed_on_the_card(card):
    X, y = sample("binomial")
    X = np.where(np.random.default_rng(0).random(X.shape) < 0.05, np.nan, X)
    options = {"family": "binomial", "missing": "impute", "folds": 3, **QUICK}
    assert_same_validation(sh.cross_validate(**card(X, y=y), **options), sh.cross_validate(X, y, **options))


@pytest.mark.parametrize("kind", ["<f4", ">f8", "i1"])
@pytest.mark.parametrize("arrange", [np.asarray, np.asfortranarray, lambda x: x[::-1, ::2]])
def test_any_layout_is_uploaded_in_slabs(card, monkeypatch, kind, arrange):
    monkeypatch.setattr(gpu, "_SLAB_CELLS", 1000)
    X, y = sample()
    card(X, y=y)
    X = arrange((10 * X / X.std(axis=0)).clip(-100, 100).astype(kind))
    np.testing.assert_array_equal(gpu.upload(X).values.get(), X)
    assert_same_path(sh.fit(X, y, device="cuda", **QUICK), sh.fit(X, y, **QUICK))


def test_y_on_the_card_beside_x_on_the_host(card):
    X, y = sample()
    on_card = card(y[:, None], y=y)["X"][:, 0]
    np.testing.assert_array_equal(sh.fit(X, on_card, **QUICK).coefs, sh.fit(X, y, **QUICK).coefs)


def test_pytorch_tensors():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("no GPU")
    X, y = sample()
    tensors = [torch.tensor(values, device="cuda", requires_grad=True) for values in (X, y)]
    expected = sh.fit(X, y, **QUICK)
    assert_same_path(path := sh.fit(*tensors, **QUICK), expected)
    np.testing.assert_array_equal(sh.fit(*tensors, device="cpu", **QUICK).coefs, expected.coefs)
    np.testing.assert_allclose(path[-1].predict(tensors[0]), path[-1].predict(X))


def test_an_array_on_a_second_card_is_fitted_there(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", mock_cupy)
    X, y = sample("multinomial")
    with mock_cupy.Device(1):
        second = mock_cupy.asarray(X)
    options = {"family": "multinomial", "folds": 3, **QUICK}
    assert_same_validation(sh.cross_validate(second, y, **options), sh.cross_validate(X, y, **options))


def test_a_crowded_card_takes_smaller_blocks_and_no_copy(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", mock_cupy)
    monkeypatch.setattr(gpu, "_LEAST_BLOCK_CELLS", 1000)
    X, y = sample("binomial")
    X = np.asfortranarray(X)
    on_card, options = mock_cupy.asarray(X), {"family": "binomial", **QUICK}
    ample = sh.fit(on_card, y, **options)
    monkeypatch.setattr(mock_cupy.Device, "mem_info", (X.nbytes, 10**9))
    crowded = sh.fit(on_card, y, **options)
    assert_same_path(crowded, ample)
    assert ample.problem.design.x.values.flags.c_contiguous and crowded.problem.design.x.values is on_card
    assert len(crowded.problem.design._block_rows(1)) > len(ample.problem.design._block_rows(1))


def cuda_error(name, status):
    return type(name, (RuntimeError,), {"status": status})()


@pytest.mark.parametrize(
    ("failure", "message"),
    [
        (ImportError("libcublas.so.13: cannot open shared object file"), r"libcublas.*shrinkage\[gpu\]"),
        (MemoryError(), "does not fit in the free memory of the GPU"),
        (cuda_error("CUDADriverError", 2), "does not fit in the free memory of the GPU"),
        (cuda_error("CUBLASError", 3), "does not fit in the free memory of the GPU"),
        (cuda_error("CUDARuntimeError", 3), "CuPy cannot compute on this GPU"),
    ],
)
def test_a_missing_library_or_a_full_card_is_a_clear_error(failure, message, monkeypatch):
    def fail(*arguments):
        raise failure

    monkeypatch.setitem(sys.modules, "cupy", mock_cupy)
    monkeypatch.setattr(mock_cupy.ndarray, "__matmul__", fail)
    with pytest.raises(sh.InputError, match=message):
        sh.fit(*sample(), device="cuda")


def no_driver():
    raise RuntimeError("cudaErrorInsufficientDriver")


@pytest.mark.parametrize(
    ("cupy", "message"),
    [
        (None, r"needs CuPy and an NVIDIA card\. Install shrinkage\[gpu\]"),
        (
            SimpleNamespace(cuda=SimpleNamespace(runtime=SimpleNamespace(getDeviceCount=no_driver))),
            "no usable GPU",
        ),
    ],
)
def test_without_a_gpu_the_request_is_a_clear_error(cupy, message, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    with pytest.raises(sh.InputError, match=message):
        sh.fit(*sample(), device="cuda")
