import shlex
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

import shrinkage as sh
from shrinkage.cli.options import Reading
from shrinkage.cli.source import Source
from shrinkage.tables.files import read_table

SHARED = Path(__file__).resolve().parents[3] / "shared" / "data"
PLAIN = "--lambda 0 --json"


@pytest.fixture
def frame(mixed):
    return mixed[["x", "z", "u"]].assign(y=mixed.y_amount)


def least_squares(frame):
    design = frame.drop(columns="y").assign(one=1.0)
    return pytest.approx(
        dict(zip(design.columns[:-1], np.linalg.lstsq(design, frame.y)[0], strict=False)), rel=1e-5
    )


def suggestion(outcome):
    words = shlex.split("--na" + outcome.err.split("set --na")[1].split(". To keep")[0])
    return shlex.join(words)


def test_one_message_names_both_a_missing_header_and_its_gaps(run, frame):
    frame[["x", "z", "y"]].map(lambda value: None if value > 1 else value).to_csv(
        "bare.csv", header=False, index=False, na_rep="?"
    )
    message = run("fit bare.csv -y V3 --missing drop", 2).err
    assert "--no-header" in message
    assert "--na '?'" in message
    assert run("fit bare.csv -y V3 --missing drop --no-header --na ? --json").json["coefficients"]


def test_svmlight_stays_sparse_and_keeps_its_feature_numbers(run, frame):
    x = frame[["x", "z", "u"]].clip(lower=0).set_axis(["x1", "x2", "x3"], axis=1)
    dump_svmlight_file(x, frame.y, "train.svm", zero_based=False)
    assert sparse.issparse(Source("train.svm", Reading(), ()).data)
    fitted = run(f"fit train.svm {PLAIN} --save m.json").json
    assert fitted["coefficients"].pop("x0") == 0
    assert fitted["coefficients"] == least_squares(x.assign(y=frame.y))
    for rows in ("0 2:1.5\n", "0 2:1.5 9:4\n"):
        Path("new.svm").write_text(rows)
        expected = fitted["intercept"] + 1.5 * fitted["coefficients"]["x2"]
        assert run("predict m.json new.svm").table.prediction[0] == pytest.approx(expected)
    assert "no file 'w'" in run("evaluate m.json train.svm --weights w", 2).err


@pytest.mark.parametrize("kind", ["dta", "sav"])
def test_value_labels_and_missing_codes_of_stata_and_spss(run, kind):
    pyreadstat = pytest.importorskip("pyreadstat")
    gap = "a" if kind == "dta" else 8
    frame = pd.DataFrame({"arm": [2, 1, 2, 1], "pain": [1, 5, gap, 7], "y": [1.5, 2.5, 3.0, 1.0]})
    labels = {"arm": {1: "placebo", 2: "drug"}, "pain": {1: "none", 7: "worst"}}
    missing = {"missing_user_values" if kind == "dta" else "missing_ranges": {"pain": [gap]}}
    getattr(pyreadstat, f"write_{kind}")(frame, "trial", variable_value_labels=labels, **missing)
    table = read_table("trial")
    assert table["arm"].to_pylist() == ["drug", "placebo"] * 2
    assert table["pain"].to_pylist() == [1, 5, None, 7]
    assert list(run(f"fit trial -y y --missing drop {PLAIN}").json["coefficients"]) == ["arm=drug", "pain"]
    assert read_table("trial", numeric="arm", na_values="arm=1")["arm"].to_pylist() == [2, None, 2, None]
    Path("cut").write_bytes(Path("trial").read_bytes()[:200])
    assert "damaged" in run("inspect cut", 2).err


def test_sas_transport_and_a_reader_that_is_not_installed(run, frame, monkeypatch):
    pytest.importorskip("pyreadstat").write_xport(frame, "data.xpt")
    assert run(f"fit data.xpt -y y {PLAIN}").json["coefficients"] == least_squares(frame)
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    assert 'pip install "shrinkage[formats]"' in run("fit data.xpt -y y", 2).err


@pytest.mark.parametrize("format", ["NETCDF4", "NETCDF3_CLASSIC"])
def test_a_netcdf_field_with_a_response_in_it_or_in_another_file(run, frame, format):
    pytest.importorskip("netCDF4")
    xarray = pytest.importorskip("xarray")
    cells = np.column_stack([frame.x, frame.z, np.full(150, np.nan), frame.u]).reshape(150, 2, 2)
    axes = {
        "time": pd.date_range("2000-01-01", periods=150, freq="MS"),
        "lat": [-2.5, 2.5],
        "lon": [10.0, 15.0],
    }
    data = xarray.Dataset({"sst": (list(axes), cells), "y": ("time", frame.y)}, axes).transpose("lat", ...)
    data.to_netcdf("both.nc", format=format, encoding={"sst": {"_FillValue": -999.0}})
    data[["sst"]].to_netcdf("field.nc", format=format)
    frame[["y"]].set_axis(axes["time"].rename("time"))[::-1].to_csv("rain.csv")
    names = ["sst lat=-2.5 lon=10", "sst lat=-2.5 lon=15", "sst lat=2.5 lon=15", "y"]
    expected = least_squares(frame.set_axis(names, axis=1))
    assert run(f"fit both.nc -y y {PLAIN} --save m.json").json["coefficients"] == expected
    assert run(f"fit field.nc --join rain.csv -y y {PLAIN}").json["coefficients"] == expected
    assert run("predict m.json field.nc").table.prediction.mean() == pytest.approx(frame.y.mean())


@pytest.mark.parametrize("corner", ["", "gene"])
def test_genes_in_rows_and_a_response_in_a_second_file(run, frame, corner):
    frame.index = [f"S{i}" for i in frame.index]
    frame.drop(columns="y").T.rename_axis(corner or None).to_csv("genes.tsv", sep="\t")
    samples = frame[["y"]].assign(relapse=2 * frame.y).rename_axis("sample").sample(frac=1, random_state=0)
    samples.to_csv("samples.csv")
    command = f"fit genes.tsv --join samples.csv -y y {PLAIN}"
    assert "--transpose" in run(command, 2).err
    for key in ("", "--key sample"):
        outcome = run(f"{command} --transpose {key}")
        assert outcome.json["coefficients"] == least_squares(frame)
        assert "'relapse'" in outcome.err
    samples[1:].to_csv("samples.csv")
    assert "missing in 'y' (1," in run(f"{command} --transpose", 2).err
    pd.concat([samples, samples[:1]]).to_csv("samples.csv")
    assert "in 2 rows" in run(f"{command} --transpose", 2).err
    assert "overwrite an input" in run(f"{command} -o samples.csv", 2).err


def test_inspect_shows_every_problem_at_once(run, mixed):
    mixed = mixed.assign(when="2024-01-31", who=[f"p{i}" for i in range(150)], ID=range(150))
    mixed.loc[:2, ["x", "z"]] = [-999, np.nan]
    mixed.to_csv("messy.csv", index=False)
    found = run("inspect messy.csv --categorical site --json -o columns.csv").json
    columns = {entry["column"]: entry for entry in found["columns"]}
    assert [name for name, entry in columns.items() if entry["problem"]] == ["x", "when", "who"]
    assert (columns["z"]["missing"], columns["city"]["levels"], columns["site"]["levels"]) == (3, 3, 30)
    assert columns["ID"]["type"] == "row labels"
    assert list(pd.read_csv("columns.csv").column) == list(mixed)
    text = run("inspect messy.csv").out
    assert all(part in text for part in ("150 rows", "--na=-999", "holds dates", "--missing drop"))
    assert "refuse none" in run("inspect diabetes.csv").out


@pytest.mark.parametrize("memory", ["", "--memory 10kB"])
def test_codes_in_parquet_are_refused_then_declared_or_kept(run, frame, memory):
    coded = frame.assign(z=frame.z.mask(frame.index < 3, -999))
    coded.to_parquet("data.parquet", row_group_size=50)
    command = f"fit data.parquet -y y {PLAIN} {memory}"
    refusal = run(command, 2)
    assert "--numeric z" in refusal.err
    assert run(f"{command} --numeric z").json["coefficients"] == least_squares(coded)
    fitted = run(f"{command} {suggestion(refusal)} --missing drop --save m.json")
    assert fitted.json["coefficients"] == least_squares(frame[3:])
    assert "missing in 'z'" in run(f"predict m.json data.parquet --na=-999 {memory}", 2).err


@pytest.mark.skipif(not SHARED.is_dir(), reason="needs the shared data")
def test_published_files_give_the_result_of_a_clean_copy(run):
    folder = SHARED / "as-published"

    def fitted(path, options):
        return run(f"fit {path} {options} --lambda 0.01 --json").json["coefficients"]

    assert fitted(folder / "SAheart.data", "-y chd") == pytest.approx(
        fitted(SHARED / "saheart.csv", "-y chd")
    )
    options = "-y lpsa --drop train"
    assert fitted(folder / "prostate_spaces.data", options) == pytest.approx(
        fitted(SHARED / "prostate.csv", options), rel=1e-4
    )
    for name, target, options, clean in [
        ("co2_mm_mlo.csv", "average", "", {"na_values": [-1, -9.99, -0.99]}),
        ("processed.cleveland.data", "Target", "", {"na_values": "?"}),
        (
            "horse-colic.csv",
            "V4",
            "--no-header",
            {"na_values": "?", "names": [f"V{j + 1}" for j in range(28)], "index_col": False},
        ),
    ]:
        options += f" -y {target} --missing drop"
        declared = suggestion(run(f"fit {folder / name} {options}", 2))
        expected = sh.fit(pd.read_csv(folder / name, **clean), target, lambdas=0.01, missing="drop")[0]
        assert list(fitted(folder / name, f"{options} {declared}").values()) == pytest.approx(expected.coef)
