"""Cox models, whose response is held whole while X is streamed."""

import numpy as np
import pytest
from storage_samples import QUICK, ROWS, assert_same_path, assert_same_validation, sample

import shrinkage as sh

RANDOM = np.random.default_rng(3)
X, _ = sample(columns=12)
VECTORS = {
    "time": np.ceil(5 * RANDOM.exponential(np.exp(-X[:, 0]))),
    "event": RANDOM.random(ROWS) < 0.7,
    "start": RANDOM.random(ROWS),
    "strata": RANDOM.choice(["a", "b", "c"], ROWS),
}
OTHERS = {"weights": RANDOM.integers(0, 3, ROWS), "offset": RANDOM.normal(size=ROWS) / 4}
# Too little for X, and enough for two lambdas at a time.
TIGHT = "200kB"


def arguments(stream, X, **others):
    stored = stream(
        X, y=VECTORS["time"], **{name: VECTORS[name] for name in ("event", "start", "strata")}, **others
    )
    y = sh.Survival(*(stored.pop(name) for name in ("y", "event", "start", "strata")))
    return stored | {"y": y, "family": "cox", "memory": TIGHT}


@pytest.mark.parametrize("stream", ["memory map", "parquet", "dask array"], indirect=True)
def test_ties_strata_late_entry_and_the_baseline(stream):
    options = {"lambdas": [0.1, 0.03, 0.01], "tol": 1e-6}
    path = sh.fit(**arguments(stream, X, **OTHERS), **options)
    expected = sh.fit(X, sh.Survival(**VECTORS), "cox", **OTHERS, **options)
    assert_same_path(path, expected)
    curves = (own[-1].survival(X[:3], [2, 9], "b", offset=np.zeros(3)) for own in (path, expected))
    np.testing.assert_allclose(*curves, rtol=1e-4)


@pytest.mark.parametrize("missing", ["drop", "impute"])
def test_cross_validation(missing):
    da = pytest.importorskip("dask.array")
    gappy = X.copy()
    gappy[::11, 1] = np.nan
    options = {
        "y": sh.Survival(**VECTORS),
        "family": "cox",
        "folds": 3,
        "missing": missing,
        **OTHERS,
        **QUICK,
    }
    assert_same_validation(
        sh.cross_validate(da.from_array(gappy, 250), **options), sh.cross_validate(gappy, **options)
    )


def test_a_response_beyond_the_budget_is_refused(stream):
    with pytest.raises(sh.InputError, match=r"must hold their response\. 600 rows need 0\.2 MB"):
        sh.fit(**arguments(stream, X) | {"memory": "100kB"})
