"""Predictions for rows that are not in memory."""

import numpy as np
import pandas as pd
import pytest
from storage_samples import ROWS, sample

import shrinkage as sh
from shrinkage.problem import storage


@pytest.fixture(autouse=True)
def small_default_budget(monkeypatch):
    monkeypatch.setattr(storage, "DEFAULT_BUDGET", 60_000)
    monkeypatch.setattr(storage, "_ALWAYS_LOADED", 0)


def test_the_training_exposure_is_found_in_each_piece(store):
    X, y = sample("poisson")
    exposure = np.linspace(1, 3, ROWS)
    arguments = store(X, y=y, exposure=exposure)
    model = sh.fit(**arguments, family="poisson", lambdas=0.01)[0]
    given = None if store.kind in ("parquet", "dask frame") else arguments["exposure"]
    predicted = model.predict(arguments["X"], exposure=given)
    assert isinstance(predicted, np.ndarray) != store.kind.startswith("dask")
    np.testing.assert_allclose(predicted, exposure * np.exp(X @ model.coef + model.intercept))


@pytest.mark.parametrize("kind", ["response", "class"])
def test_classes(stream, kind):
    X, y = sample("multinomial")
    model = sh.fit(pd.DataFrame(X).add_prefix("x"), y.astype(str), "multinomial", lambdas=0.01)[0]
    predicted, expected = (
        np.asarray(model.predict(stream(X, y=y)["X"], kind=kind)),
        model.predict(X, kind=kind),
    )
    assert predicted.dtype == expected.dtype
    np.testing.assert_allclose(predicted.astype(float), expected.astype(float))


def test_a_bad_cell_is_named_by_its_place_among_all_rows(stream):
    X, y = sample()
    model = sh.fit(pd.DataFrame(X).add_prefix("x"), y, lambdas=0.01)[0]
    X[500, 1] = np.nan
    with pytest.raises(sh.InputError, match=r"in row 500 |in data row 501"):
        np.asarray(model.predict(stream(X, y=y)["X"]))
