import json
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from encoded_tables import encode
from numpy.testing import assert_array_equal

import shrinkage as sh
from shrinkage.errors import InputError
from shrinkage.problem.new_rows import role_values
from shrinkage.tables.schema import Schema

TARGET = {"target": "y"}
COLUMNS = {
    "x": [1.0, 2.0, 3.0, 4.0, 5.0],
    "y": [3, 1, 4, 1, 5],
    "city": ["b", "a", "c", "a", "b"],
    "sex": ["m", "f", "f", "m", "m"],
    "ill": [True, False, False, True, False],
}
MATRIX = [[1, 0, 1, 0, 1, 1], [2, 1, 0, 0, 0, 0], [3, 0, 0, 1, 0, 0], [4, 1, 0, 0, 1, 1], [5, 0, 1, 0, 1, 0]]
LIBRARIES = {
    "pandas": pd.DataFrame,
    "pandas objects": lambda columns: pd.DataFrame(columns, dtype=object),
    "pandas nullable": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "pandas on Arrow": lambda columns: pd.DataFrame(columns).convert_dtypes(dtype_backend="pyarrow"),
    "pandas categories": lambda columns: pd.DataFrame(columns).astype({"city": "category"}),
    "polars": pl.DataFrame,
    "polars categories": lambda columns: pl.DataFrame(columns).cast({"city": pl.Categorical}),
    "polars lazy": pl.LazyFrame,
    "pyarrow": pa.table,
    "pyarrow chunks": lambda columns: pa.Table.from_batches(pa.table(columns).to_batches(2)),
}


@pytest.fixture(params=LIBRARIES)
def make(request):
    return LIBRARIES[request.param]


def column_of(values, **options):
    return encode(pd.DataFrame({"y": np.arange(len(values)), "v": values}), roles=TARGET, **options)


def test_every_library_gives_the_same_matrix(make):
    encoded = encode(make(COLUMNS), roles=TARGET)
    schema = encoded.schema
    assert schema.feature_names == ("x", "city=a", "city=b", "city=c", "sex=m", "ill")
    assert schema.sources.tolist() == [0, 1, 1, 1, 2, 3]
    assert (schema.features_of("City"), schema.features_of("city=b")) == ([1, 2, 3], [2])
    assert_array_equal(encoded.matrix, MATRIX)
    assert encoded.roles["target"].tolist() == COLUMNS["y"]
    reordered = {"extra": list("vwxyz")} | dict(reversed(COLUMNS.items()))
    assert_array_equal(schema.transform(make(reordered)), MATRIX)


def test_missing_cells(make):
    table = make(COLUMNS | {"x": [1, None, 3, 4, 5], "city": ["b", "a", None, "a", "c"]})
    with pytest.raises(InputError, match=r"'x' \(1, first in data row 2\).*3 complete rows of 5"):
        encode(table, roles=TARGET)
    dropped = encode(table, roles=TARGET, missing="drop")
    assert dropped.kept.tolist() == [0, 3, 4]
    assert (dropped.matrix[:, 0].tolist(), dropped.roles["target"].tolist()) == ([1, 4, 5], [3, 1, 5])
    imputed = encode(table, roles=TARGET, missing="impute", interactions=["x:sex"])
    assert np.argwhere(np.isnan(imputed.matrix)).tolist() == [[1, 0], [1, 6], [1, 7], [2, 1], [2, 2], [2, 3]]
    assert_array_equal(imputed.schema.transform(table, allow_missing=True), imputed.matrix)
    with pytest.raises(InputError, match="missing in 'x'"):
        imputed.schema.transform(table)


def test_a_missing_role_is_never_imputed(make):
    table = make(COLUMNS | {"sex": ["m", "f", None, "m", "m"], "ill": [True, None, False, True, False]})
    roles = {"target": "sex", "event": "ill", "groups": "city"}
    with pytest.raises(InputError, match="Only predictors"):
        encode(table, roles=roles, missing="impute")
    kept = encode(table, roles=roles, missing="drop").roles
    assert [kept[role].tolist() for role in roles] == [["m"] * 3, [True, True, False], ["b", "a", "b"]]


def test_a_numeric_frame_is_not_copied():
    values = np.random.default_rng(0).normal(size=(50, 4))
    frame = pd.DataFrame(values, copy=False)
    encoded = encode(frame, roles={"target": "3"})
    assert np.shares_memory(encoded.matrix, values)
    assert_array_equal(encoded.matrix, values[:, :3])


def test_mixed_number_types_lose_nothing():
    columns = {"y": [1, 2], "a": np.float32([0.1, 2]), "b": [2**40 + 1, 3], "c": np.float16([0.5, 1])}
    for table in (columns, {name: columns[name] for name in "yab"}, columns | {"d": [Decimal("1.5"), 2]}):
        expected = np.array([np.array(table[name], dtype=float) for name in table if name != "y"]).T
        assert_array_equal(encode(pa.table(table), roles=TARGET).matrix, expected)


def test_interactions_do_not_depend_on_which_level_is_first():
    table = pd.DataFrame(COLUMNS)[["y", "x", "sex", "city"]]
    products = []
    for frame in (table, table.replace({"f": "z", "a": "q"})):
        encoded = encode(frame, roles=TARGET, interactions=True)
        products.append(sorted(map(tuple, encoded.matrix[:, encoded.schema.sources > 2].T)))
    assert products[0] == products[1]
    assert encoded.matrix[:, encoded.schema.features_of("sex=m:city=b")[0]].tolist() == [1, 0, 0, 0, 1]
    assert encoded.matrix[:, encoded.schema.features_of("x:city=q")[0]].tolist() == [0, 2, 0, 4, 0]


@pytest.mark.parametrize("intercept", [True, False])
def test_identified_contrasts_have_full_rank_and_lose_nothing(intercept):
    random = np.random.default_rng(0)
    table = pd.DataFrame({name: random.choice(list(name), 200) for name in ("abc", "de", "fghi")})
    table = table.assign(x=random.normal(size=200), y=0.0)
    ones = np.ones((200, int(intercept)))
    for interactions in (False, True):
        options = {"roles": TARGET, "interactions": interactions, "intercept": intercept}
        full = np.hstack([ones, encode(table, **options).matrix])
        identified = np.hstack([ones, encode(table, identified=True, **options).matrix])
        assert np.linalg.matrix_rank(identified) == identified.shape[1] == np.linalg.matrix_rank(full)
    assert encode(table, roles=TARGET, unpenalized="abc").schema.feature_names[:3] == (
        "abc=b",
        "abc=c",
        "de=e",
    )


def test_many_levels_stay_sparse():
    codes = np.arange(3000) % 500
    table = pd.DataFrame({"y": 1.0, "x": codes / 7, "site": codes})
    encoded = encode(table, roles=TARGET, categorical=["site"])
    assert encoded.matrix.entries == 2 * 3000
    assert_array_equal(encoded.matrix.to_array(), np.column_stack([codes / 7, np.eye(500)[codes]]))
    assert_array_equal(
        encoded.schema.transform(table.astype(float)[:3]).to_array(), encoded.matrix.to_array()[:3]
    )


def test_unseen_categories():
    schema = encode(pa.table(COLUMNS), roles=TARGET).schema
    new = pa.table({"X ": [1, 2], "city": ["A", "d"], "sex": ["x", "m"], "ill": [0, 1]})
    with pytest.raises(InputError, match="'city' has 'd' in data row 2"):
        schema.transform(new)
    assert_array_equal(schema.transform(new, unseen="ignore"), [[1, 1, 0, 0, 0.5, 0], [2, 0, 0, 0, 1, 1]])


def test_one_column_never_stands_for_two():
    schema = encode(pa.table({"y": [1, 2], "t": [1, 2], "T": [3, 4]}), roles=TARGET).schema
    with pytest.raises(InputError, match=r"lack columns.*'T'"):
        schema.transform(pa.table({"t": [1]}))


def test_roles_of_new_rows():
    training = sh.fit(pa.table(COLUMNS), "y", "poisson", exposure="x", lambdas=1).training
    assert role_values(training, pa.table({"x": [2]}), "exposure", None, True, 1).tolist() == [2]
    with pytest.raises(InputError, match="give `exposure` or a column 'x'"):
        role_values(training, pa.table({"z": [2]}), "exposure", None, True, 1)
    assert role_values(training, pa.table({"x": [2]}), "offset", None, False, 1) is None


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (["1.5", "2", "oops", "4"], "'oops' in data row 3"),
        ([1.5, 2, "oops", 4], "'oops' in data row 3"),
        (["1.5", "2.5", "3,5", "4"], "'3,5' in data row 3"),
        (["ND"] * 30 + [str(i / 3) for i in range(10)], "'ND' in data row 1"),
        ([f"{i % 8} kg" for i in range(40)], "'0 kg' in data row 1"),
        ([f"${i % 8}" for i in range(40)], "not a plain number"),
        (["31/01/2024", "01/02/2024"] * 3, "dates"),
        (["3 Jan 2024", "4 Feb 2024"] * 3, "dates"),
        (pd.date_range("2024", periods=4), "dates"),
        (pd.period_range("2024", periods=4, freq="M"), "dates"),
        ([f"patient {i}" for i in range(20)], "identifier"),
        (["Aa", "aa", "AA"] * 2, "letter case"),
        ([1, 2, np.inf], "infinite in data row 3"),
        ([np.nan] * 3, "no values"),
        ([[1], [2], [3]], "not numbers or text"),
    ],
)
def test_a_doubtful_column_is_refused(values, cause):
    with pytest.raises(InputError, match=cause):
        column_of(values)


def test_text_that_is_plainly_numbers_or_plainly_categories():
    assert column_of(["1,234.5", " 2 ", "NA"], missing="drop").matrix.ravel().tolist() == [1234.5, 2]
    assert column_of(["<25", "25-29", ">35"] * 2).matrix.shape == (6, 3)
    assert column_of(["é", "e\u0301 ", "z"] * 2).matrix.ravel().tolist() == [1, 1, 0] * 2
    assert column_of(["Aa", "aa", "AA"] * 2, categorical="v").matrix.shape == (6, 3)
    assert column_of([10, 9, 2] * 2, categorical="v").schema.levels["v"] == ("2", "9", "10")
    ordered = pd.Categorical(["high", "low"] * 2, categories=["none", "low", "high"])
    assert column_of(ordered).schema.feature_names == ("v=high",)


def test_names_are_checked():
    with pytest.raises(InputError, match="Did you mean 'city'"):
        encode(pa.table(COLUMNS), roles=TARGET, drop=["citty"])
    with pytest.raises(InputError, match="Several columns are called 'a'"):
        encode(pd.DataFrame([[1, 2, 3]], columns=["y", "a", "a"]), roles=TARGET)
    with pytest.raises(InputError, match="limit"):
        encode(pd.DataFrame(np.zeros((2, 1500))), roles={"target": "0"}, interactions=True)


def test_a_schema_survives_json_and_pickle():
    schema = encode(pa.table(COLUMNS), roles=TARGET, interactions=True, unpenalized=["city"]).schema
    assert Schema.from_dict(json.loads(json.dumps(schema.to_dict()))) == schema
    assert pickle.loads(pickle.dumps(schema)) == schema
    with pytest.raises(InputError, match="damaged"):
        Schema.from_dict(schema.to_dict() | {"variables": ["x"]})
