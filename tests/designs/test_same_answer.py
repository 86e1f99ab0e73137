"""Every kind of storage gives the answer that the same rows give in memory."""

from functools import cache

import numpy as np
import pytest
import scipy.sparse
from storage_samples import QUICK, ROWS, assert_same_path, assert_same_validation, sample

import shrinkage as sh
from benchmarks.referee import kkt

RANDOM = np.random.default_rng(1)
WEIGHTS = RANDOM.integers(0, 4, ROWS) * 1e6
LABELS = np.array(["north", "south", "east"])[RANDOM.integers(0, 3, ROWS)]
GROUPS = RANDOM.integers(0, 40, ROWS)
YEARS = np.array([f"year {12 - row // 50}" for row in range(ROWS)])
FAMILIES = {"responses": "gaussian", "proportions": "binomial"}
FAMILIES |= {name: name for name, family in sh.families.FAMILIES.items() if family.rowwise}
FAMILIES["quantile"] = sh.families.Quantile([0.2, 0.7])


def vectors_of(case):
    X, y = sample(case)
    vectors = {"y": y, "weights": WEIGHTS}
    if case == "poisson":
        vectors |= {"exposure": np.linspace(0.5, 2, ROWS), "offset": np.cos(np.arange(ROWS)) / 5}
    if case == "multinomial":
        vectors["offset"] = np.cos(np.arange(3 * ROWS)).reshape(ROWS, 3) / 5
    return X, vectors


@cache
def in_memory(case):
    X, vectors = vectors_of(case)
    return sh.cross_validate(X, family=FAMILIES[case], folds=3, **vectors, **QUICK)


# All sources run the same passes. They differ in how they read each form of response, and merge each form of sums.
CASES = dict.fromkeys(["memory map", "mock gpu", "gpu"], tuple(FAMILIES)) | {
    "parquet": ("gaussian", "responses", "proportions", "binomial", "multinomial"),
    "dask array": ("gaussian", "responses", "multinomial", "huber"),
    "dask frame": ("gaussian", "poisson"),
}


@pytest.mark.parametrize(
    ("store", "case"), [(kind, case) for kind, cases in CASES.items() for case in cases], indirect=["store"]
)
def test_every_family(store, case):
    X, vectors = vectors_of(case)
    arguments = store(X, **vectors) | {"memory": "90kB"}
    result = sh.cross_validate(family=FAMILIES[case], folds=3, **arguments, **QUICK)
    assert_same_validation(result, in_memory(case))
    assert result.model().classes == in_memory(case).model().classes


def test_numpy_files_by_name(tmp_path):
    X, vectors = vectors_of("poisson")
    for name, values in {"X": X, **vectors}.items():
        np.save(tmp_path / f"{name}.npy", values)
    files = {name: str(tmp_path / f"{name}.npy") for name in ("X", *vectors)}
    assert_same_path(sh.fit(**files, family="poisson", memory="60kB", **QUICK), in_memory("poisson").path)


@pytest.mark.parametrize("missing", ["drop", "impute"])
def test_sparse_partitions(missing):
    da = pytest.importorskip("dask.array")
    X, y = sample("poisson")
    X[np.cos(np.arange(X.size)).reshape(X.shape) < 0.5], X[7, 0] = 0, np.nan
    x = da.from_array(X, (250, 5)).map_blocks(scipy.sparse.csr_matrix)
    options = {"family": "poisson", "folds": 3, "missing": missing, **QUICK}
    assert_same_validation(sh.cross_validate(x, y, **options), sh.cross_validate(X, y, **options))


def test_certificate_holds_for_an_independent_referee(store):
    X, y = sample("poisson")
    path = sh.fit(family="poisson", **store(X, y=y), n_lambdas=20)
    assert kkt(X, y, path, "poisson").max() <= 1e-4


@pytest.mark.parametrize(
    "options",
    [
        {"penalty": "ridge", "standardize": False},
        {"penalty": "mcp", "unpenalized": [4]},
        {"penalty": "adaptive_lasso"},
        {"penalty": "elastic_net", "lambdas": [0.1, 0]},
    ],
    ids=lambda options: options["penalty"],
)
def test_other_penalties(store, options):
    X, y = sample()
    assert_same_path(sh.fit(**store(X, y=y), **options, **QUICK), sh.fit(X, y, **options, **QUICK))


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_wide_data_is_screened(store, family):
    if store.kind in ("parquet", "dask frame"):
        pytest.skip("so wide a table is slow to build, and is solved as an array is")
    X, y = sample(family, rows=40, columns=1100)
    options = {"family": family, "lambdas": [0.3, 0.2, 0.15], "tol": 1e-7}
    assert_same_path(sh.fit(**store(X, y=y) | {"memory": "1MB"}, **options), sh.fit(X, y, **options))


@pytest.mark.parametrize(
    ("vectors", "plan"),
    [
        ({}, {"folds": 3, "repeats": 2, "seed": 7}),
        ({"folds": LABELS}, {}),
        ({"groups": GROUPS}, {"folds": 4, "repeats": 2}),
        ({}, {"folds": "blocked", "n_folds": 4, "gap": 9}),
        ({}, {"folds": "blocked", "n_folds": 3}),
        ({}, {"folds": "forward", "n_folds": 3, "gap": 2}),
        ({"groups": YEARS}, {"folds": "forward", "n_folds": 3, "gap": 1}),
        ({"groups": GROUPS.astype("datetime64[D]")}, {"folds": "blocked", "n_folds": 3}),
    ],
    ids=["repeats", "labels", "groups", "gap", "blocked", "forward", "steps", "dates"],
)
def test_folds_do_not_depend_on_the_storage(store, vectors, plan):
    X, y = sample()
    vectors = vectors | {"y": y, "weights": WEIGHTS}
    result = sh.cross_validate(**store(X, **vectors) | {"memory": "90kB"}, **plan, **QUICK)
    assert_same_validation(result, sh.cross_validate(X, **vectors, **plan, **QUICK))


@pytest.mark.parametrize("stream", ["memory map", "dask array"], indirect=True)
def test_groups_are_balanced_over_classes_alike(stream):
    X, y = sample("binomial")
    options = {"family": "binomial", "folds": 3, "metric": "brier", "lambdas": [0.05], "tol": 1e-7}
    result = sh.cross_validate(**stream(X, y=y, groups=np.arange(ROWS) // 3), **options)
    assert_same_validation(result, sh.cross_validate(X, y, groups=np.arange(ROWS) // 3, **options))


@pytest.mark.parametrize("missing", ["drop", "impute"])
def test_missing_cells(stream, missing):
    X, y = sample()
    X[:, 4] = 3.3
    X[::7, 1] = X[:200, 2] = X[5, 4] = np.nan
    options = {"missing": missing, "folds": 3, **QUICK}
    result = sh.cross_validate(**stream(X, y=y, weights=WEIGHTS), **options)
    assert_same_validation(result, sh.cross_validate(X, y, weights=WEIGHTS, **options))
    assert not result.path.coefs[:, 4].any()


@pytest.mark.parametrize("dtype", [np.float32, np.int16])
def test_narrow_types_are_summed_in_double_precision(store, dtype):
    X, y = sample()
    X = X.astype(dtype)
    assert_same_path(sh.fit(**store(X, y=y), **QUICK), sh.fit(X, y, **QUICK))


@pytest.mark.parametrize("stream", ["parquet", "dask array"], indirect=True)
def test_a_class_may_be_absent_from_whole_partitions(stream):
    X, y = sample("multinomial")
    X, y = X[y.argsort()], np.sort(y)
    options = {"family": "multinomial", "folds": 3, "lambdas": [0.02], "tol": 1e-7}
    assert_same_validation(sh.cross_validate(**stream(X, y=y), **options), sh.cross_validate(X, y, **options))


def test_a_lambda_off_the_grid_reads_the_rows_again(store):
    X, y = sample("poisson")
    model = sh.fit(family="poisson", **store(X, y=y), **QUICK).at(0.0123)
    np.testing.assert_allclose(
        model.coef, sh.fit(X, y, "poisson", lambdas=0.0123, tol=1e-7)[0].coef, atol=1e-5
    )


def test_a_bad_cell_is_named_by_its_place_among_all_rows(store):
    X, y = sample()
    X[433, 2] = np.nan
    with pytest.raises(sh.InputError, match=r"Column (2|'x2') of X is nan in row 433 "):
        sh.fit(**store(X, y=y))


@pytest.mark.parametrize(("role", "family"), [("y", "poisson"), ("weights", "poisson"), ("y", "binomial")])
def test_a_bad_response_is_named_by_its_place_among_all_rows(store, role, family):
    vectors = {"y": np.linspace(0, 1, ROWS), "weights": np.ones(ROWS)}
    vectors[role][511] = -1
    with pytest.raises(sh.InputError, match=rf"{role} is -1.0 in row 511 "):
        sh.fit(family=family, **store(sample()[0], **vectors))


def test_dropped_rows_count_in_the_place_of_an_error(store):
    X, y = sample("poisson")
    X[:50, 0], y[300] = np.nan, -5
    for arguments in (store(X, y=y), {"X": X, "y": y}):
        with pytest.raises(sh.InputError, match=r"y is -5\.0 in row 300 "):
            sh.fit(**arguments, family="poisson", missing="drop")
    X[400, 1] = np.inf
    for arguments in (store(X, y=y), {"X": X, "y": y}):
        with pytest.raises(sh.InputError, match=r"inf in row 400 |infinite in data row 401"):
            sh.fit(**arguments, missing="drop")


def test_a_response_of_the_wrong_length_is_refused(store):
    X, y = sample()
    with pytest.raises(sh.InputError, match="X has 600 rows, but y has"):
        sh.fit(**store(X, y=y) | {"y": y[1:]})
