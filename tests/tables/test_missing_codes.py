from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import shrinkage as sh
from shrinkage.errors import InputError
from shrinkage.tables.files import read_table

SHARED = Path(__file__).resolve().parents[3] / "shared" / "data"
WRITERS = {"csv": "to_csv", "xlsx": "to_excel", "parquet": "to_parquet"}


def written(frame, folder, kind="csv"):
    getattr(frame, WRITERS[kind])(folder / f"data.{kind}", index=False)
    return folder / f"data.{kind}"


@pytest.fixture
def frame():
    x, z, noise = np.random.default_rng(0).normal(size=(3, 40))
    return pd.DataFrame({"x": x, "z": z, "y": x + noise})


@pytest.mark.parametrize("kind", WRITERS)
def test_declared_codes_are_matched_by_value(tmp_path, kind):
    columns = {"a": [1.5, -999.0, 2.5], "b": [-999, 1, 99], "c": ["u", "?", "-999.0"], "d": [99, 2, 3]}
    frame = pd.DataFrame(columns).assign(e=np.float32([1, 2, -9.99]) if kind == "parquet" else [1, 2, -9.99])
    table = read_table(written(frame, tmp_path, kind), na_values=[-999, "?", "-9.990", "b=99"])
    assert table.to_pydict() == {
        "a": [1.5, None, 2.5],
        "b": [None, 1, None],
        "c": ["u", None, None],
        "d": [99, 2, 3],
        "e": [1, 2, None],
    }


@pytest.mark.parametrize("kind", WRITERS)
@pytest.mark.parametrize(
    ("column", "code"), [("z", -9.99), ("z", 9999), ("y", -999), ("z", 9.969209968386869e36)]
)
def test_an_undeclared_code_is_refused_where_it_is_used(tmp_path, frame, kind, column, code):
    frame.loc[[3, 8], column] = code
    path = written(frame, tmp_path, kind)
    with pytest.raises(InputError, match=f"in '{column}'.*`na_values=.*`numeric=") as error:
        sh.fit(path, "y")
    suggested = str(error.value).split("na_values=['")[1].split("'")[0]
    clean = sh.fit(frame.drop(index=[3, 8]), "y", lambdas=0)[0]
    declared = sh.fit(read_table(path, na_values=suggested), "y", lambdas=0, missing="drop")[0]
    np.testing.assert_allclose(declared.coef, clean.coef)
    assert sh.fit(read_table(path, numeric=column), "y", lambdas=0)[0].training.n_rows == 40
    if column == "z":
        assert sh.fit(path, "y", drop=["z"], lambdas=0)[0].feature_names == ("x",)
        with pytest.raises(InputError, match="codes for a missing value"):
            clean.predict(path)


def test_a_numeric_code_leaves_the_usual_words_missing(tmp_path):
    path = written(pd.DataFrame({"a": [1, -999], "b": ["NA", "u"]}), tmp_path)
    assert read_table(path, na_values=-999).to_pydict() == {"a": [1, None], "b": [None, "u"]}


def test_a_code_that_is_data_elsewhere_is_tied_to_its_column(tmp_path, frame):
    frame = frame.assign(grade=[99, 99, *np.arange(38) % 5], weight=np.arange(80, 120))
    with pytest.raises(InputError, match=r"na_values=\['grade=99'\]"):
        sh.fit(written(frame, tmp_path), "y")


@pytest.mark.parametrize("word", ["?", "***", "."])
@pytest.mark.parametrize("count", [1, 35])
def test_a_word_in_place_of_numbers_is_named_with_its_option(tmp_path, frame, word, count):
    frame["z"] = [word] * count + [1, 2, 3, 4, 5] + [1] * (35 - count)
    with pytest.raises(InputError) as error:
        sh.fit(written(frame, tmp_path), "y")
    assert f"`na_values=['{word}']`" in str(error.value)


@pytest.mark.parametrize(
    "values",
    [
        [-1, 0, 1],
        [-1, 1],
        [-1, 0.5, 1],
        [0, 99],
        [60, 75, 80, 99],
        [0, 0, 0, 1, 2, 9],
        [0, 5000, 5100],
        [-9, -5, 0, 4],
    ],
)
def test_ordinary_columns_raise_no_alarm(tmp_path, frame, values):
    path = written(frame.assign(z=np.resize(values, 40)), tmp_path)
    assert sh.fit(path, "y", lambdas=0)[0].feature_names == ("x", "z")


@pytest.mark.skipif(not SHARED.is_dir(), reason="needs the shared data")
def test_real_files_raise_no_alarm_but_for_true_codes():
    from shrinkage.tables.remarks import Remarks

    for path in SHARED.glob("*.csv*"):
        assert Remarks.of(read_table(path).schema) == Remarks(), path
    found = Remarks.of(read_table(SHARED / "as-published" / "co2_mm_mlo.csv").schema)
    assert found.codes == {"ndays": ["-1"], "sdev": ["-9.99"], "unc": ["-0.99"]}
    assert found.na_values == ["-1", "-9.99", "-0.99"]


def test_options_take_patterns_and_refuse_a_misspelt_column(tmp_path):
    (path := tmp_path / "table.csv").write_text("age,code_a,y\n99,1.1,1\n30,1.10,2\n")
    table = read_table(path, na_values="a*=99", categorical="code_*")
    assert table.to_pydict() == {"age": [None, 30], "code_a": ["1.1", "1.10"], "y": [1, 2]}
    for options in ({"na_values": "agee=99"}, {"numeric": "agee"}):
        with pytest.raises(sh.InputError, match=r"no column 'agee'\. Did you mean 'age'"):
            read_table(path, **options)
