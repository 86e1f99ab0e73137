"""Tables that are read in pieces are encoded as the whole table would be."""

import numpy as np
import pandas as pd
import pytest
from storage_places import BUDGET, dask_frame
from storage_samples import QUICK, ROWS, assert_same_path, assert_same_validation, sample

import shrinkage as sh


@pytest.fixture
def table():
    X, y = sample()
    random = np.random.default_rng(2)
    # Sorted, so that no piece has every city.
    city = np.sort(random.choice(["Oslo", "Lima", "Accra", "Pune"], ROWS))[::-1]
    return pd.DataFrame(
        {
            "age": X[:, 0],
            "city": city,
            "smoker": X[:, 1] > 0,
            "zone": random.integers(1, 4, ROWS),
            "dose": X[:, 2],
            "id": [f"patient {row}" for row in range(ROWS)],
            "y": y + (city == "Lima"),
        }
    )


OPTIONS = {"drop": ["id"], "categorical": ["zone"], **QUICK}


def test_categories_and_interactions(stream_table, table):
    options = OPTIONS | {"interactions": ["age:city"], "unpenalized": ["zone"], "folds": 3}
    result = sh.cross_validate(stream_table(table), "y", memory=BUDGET, **options)
    expected = sh.cross_validate(table, "y", **options)
    assert_same_validation(result, expected)
    assert result.path.training.schema == expected.path.training.schema


def test_many_levels_are_streamed_as_sparse_blocks(stream_table, table):
    table["zone"] = np.arange(ROWS) % 220
    options = OPTIONS | {"lambdas": [0.3, 0.1], "penalty": "elastic_net"}
    path = sh.fit(stream_table(table), "y", memory="100kB", **options)
    assert path.problem.design.sparse
    assert_same_path(path, sh.fit(table, "y", **options))


@pytest.mark.parametrize("missing", ["drop", "impute"])
def test_missing_text_and_a_level_that_only_dropped_rows_have(stream_table, table, missing):
    table.loc[::9, "city"] = None
    table.loc[400, ["city", "age"]] = "Nome", np.nan
    options = OPTIONS | {"missing": missing, "penalty": "elastic_net"}
    assert_same_path(
        sh.fit(stream_table(table), "y", memory=BUDGET, **options), sh.fit(table, "y", **options)
    )


def test_several_responses_by_name(stream_table, table):
    path = sh.fit(stream_table(table), ["y", "dose"], memory=BUDGET, **OPTIONS)
    assert_same_path(path, sh.fit(table, ["y", "dose"], **OPTIONS))


def test_the_order_of_pandas_categories_is_kept(table):
    table["city"] = pd.Categorical(table["city"], ["Pune", "Nome", "Accra", "Oslo", "Lima"])
    assert_same_path(sh.fit(dask_frame(table), "y", **OPTIONS), sh.fit(table, "y", **OPTIONS))


def test_the_response_may_be_a_dask_series_or_an_array(table):
    frame, expected = dask_frame(table), sh.fit(table, "y", **OPTIONS)
    for y in (frame["y"], table["y"].to_numpy()):
        assert_same_path(sh.fit(frame.drop(columns="y"), y, **OPTIONS), expected)


def test_folders_named_by_a_column(table, tmp_path):
    table.to_parquet(tmp_path / "cities", partition_cols=["city"])
    path = sh.fit(tmp_path / "cities", "y", memory=BUDGET, **OPTIONS)
    assert_same_path(path, sh.fit(tmp_path / "cities", "y", **OPTIONS))


def test_an_identifier_is_refused(stream_table, table):
    with pytest.raises(sh.InputError, match=r"'id' has 600 different texts"):
        sh.fit(stream_table(table), "y", memory=BUDGET)


def test_a_missing_response_is_named_by_its_place_among_all_rows(stream_table, table):
    table.loc[555, "y"] = np.nan
    with pytest.raises(sh.InputError, match=r"'y' is missing in data row 556"):
        sh.fit(stream_table(table), "y", memory=BUDGET, **OPTIONS)


def test_a_text_file_beyond_the_budget_is_refused(table, tmp_path):
    table.to_csv(tmp_path / "table.csv")
    with pytest.raises(sh.InputError, match=r"only Parquet and \.npy are read in chunks"):
        sh.fit(tmp_path / "table.csv", "y", memory="10kB")


@pytest.mark.parametrize(
    "terms",
    [
        {"formula": "s(age) + steps(dose) + C(zone, base=2) + anomaly(dose, by=city) + log(age + 99):smoker"},
        {"smooth": True, "interactions": ["age:city"], "drop": ["id"]},
    ],
)
def test_terms_are_learned_in_passes(stream_table, table, terms):
    table.loc[::9, "age"] = np.nan
    options = {"folds": 2, "missing": "impute", "lambdas": [0.3, 0.1], "tol": 1e-9, **terms}
    result = sh.cross_validate(stream_table(table), "y", memory=BUDGET, **options)
    assert result.path.problem.design.streamed
    assert_same_validation(result, sh.cross_validate(table, "y", **options))


def test_lags_are_refused(stream_table, table):
    with pytest.raises(sh.InputError, match="must be in memory"):
        sh.fit(stream_table(table), "y ~ lag(age, 1)", memory=BUDGET)
    with pytest.raises(sh.InputError, match="must be in memory"):
        sh.fit(table, "y ~ lag(age, 1)", lambdas=1e-3)[0].predict(dask_frame(table))
