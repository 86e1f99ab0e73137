import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import shrinkage as sh
from shrinkage.errors import InputError
from shrinkage.tables.files import read_table

LOADED_AND_STREAMED = pytest.mark.parametrize("memory", [None, "10kB"])


@pytest.fixture
def frame():
    x, z, noise = np.random.default_rng(0).normal(size=(3, 300))
    return pd.DataFrame({"x": x, "z": z, "y": x + noise}).sort_values("y", ignore_index=True)


def least_squares(data, **options):
    model = sh.fit(data, "y", lambdas=0, **options)[0]
    return dict(zip(model.feature_names, model.coef, strict=True))


@LOADED_AND_STREAMED
@pytest.mark.parametrize("index", [pd.RangeIndex(5, 305), pd.Index(np.arange(300) ** 2 + 1)])
def test_a_named_index_is_no_predictor_but_can_have_a_role(tmp_path, frame, memory, index):
    path = tmp_path / "data.parquet"
    frame.set_axis(index.rename("visit")).to_parquet(path, row_group_size=100)
    assert least_squares(path, memory=memory) == pytest.approx(least_squares(frame))
    weighted = least_squares(frame, weights=index.to_numpy())
    assert least_squares(path, memory=memory, weights="visit") == pytest.approx(weighted)
    assert "visit" in least_squares(path, memory=memory, unpenalized=["visit"])


@pytest.mark.parametrize(
    "name", ["row.names", "Unnamed: 0", "...1", "X", "index", "ID", "Obs", "policy_id", "PassengerId"]
)
def test_a_counter_is_no_predictor_by_any_way_in(tmp_path, frame, name):
    counted = frame.assign(**{name: np.arange(1, 301)})
    counted.to_csv(tmp_path / "data.csv", index=False)
    counted.to_parquet(tmp_path / "data.parquet")
    for data in (counted, pl.from_pandas(counted), tmp_path / "data.csv", tmp_path / "data.parquet"):
        assert list(least_squares(data)) == ["x", "z"]
    assert list(least_squares(tmp_path / "data.parquet", memory="10kB")) == ["x", "z"]
    assert name in least_squares(read_table(tmp_path / "data.csv", numeric=name))


def test_the_index_that_pandas_wrote_and_read_back_is_no_predictor(frame, tmp_path):
    assert list(least_squares(pd.read_csv(io.StringIO(frame.to_csv())))) == ["x", "z"]
    pd.concat([frame, frame]).to_csv(tmp_path / "twice.csv")
    assert list(least_squares(tmp_path / "twice.csv")) == ["x", "z"]
    assert list(least_squares(pa.table(frame.set_axis(pd.Index(frame.y.values, name="key"))))) == ["x", "z"]


@pytest.mark.parametrize(
    "column",
    [
        {"year": np.arange(1700, 2000)},
        {"day": np.arange(300)},
        {"index": np.arange(100, 400)},
        {"X": np.arange(300) % 9},
    ],
)
def test_years_and_measurements_stay_predictors(frame, column):
    assert list(least_squares(frame.assign(**column))) == ["x", "z", *column]


@LOADED_AND_STREAMED
def test_a_folder_has_every_column_and_its_keys_keep_their_type(tmp_path, frame, memory):
    parts = {
        "2020": frame[:100].drop(columns="z"),
        "2021": frame[100:200],
        "2023": frame[200:280][["y", "z", "x"]],
    }
    parts["__HIVE_DEFAULT_PARTITION__"] = frame[280:]
    for key, part in parts.items():
        (tmp_path / f"year={key}").mkdir()
        part.to_parquet(tmp_path / f"year={key}" / "part.parquet")
    whole = pd.concat(part.assign(year=pd.to_numeric(key, errors="coerce")) for key, part in parts.items())
    for missing in ("drop", "impute"):
        expected = least_squares(whole, missing=missing)
        assert least_squares(tmp_path, memory=memory, missing=missing) == pytest.approx(expected, rel=1e-6)
    assert list(least_squares(tmp_path / "year=2021" / "part.parquet", memory=memory)) == ["x", "z"]
    with pytest.raises(InputError, match="'z'"):
        least_squares(tmp_path, memory=memory)


@LOADED_AND_STREAMED
def test_the_order_of_pandas_categories_survives_parquet(tmp_path, frame, memory):
    frame["arm"] = pd.Categorical.from_codes(np.arange(300) % 2, ["placebo", "drug"])
    frame.to_parquet(tmp_path / "data.parquet", row_group_size=100)
    assert "arm=drug" in least_squares(tmp_path / "data.parquet", memory=memory)
    assert "arm=drug" in least_squares(pa.table(frame))


def test_the_widest_integers_of_polars_are_numbers(frame):
    frame["z"] = (100 * frame.z).astype(int)
    wide = pl.from_pandas(frame).with_columns(pl.col("z").cast(pl.Int128))
    assert least_squares(wide) == pytest.approx(least_squares(frame))
