"""A field's neighbours, its covariates and its maps, through every way in."""

import json

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal

import shrinkage as sh
from shrinkage.cli import main
from shrinkage.penalties import GraphNet
from shrinkage.sklearn import PenalizedRegressor

xarray = pytest.importorskip("xarray")

SEA = np.array([[1, 1, 0, 1, 1], [0, 0, 0, 0, 0], [1, 0, 1, 1, 1], [1, 1, 1, 0, 1]], dtype=bool)
GLOBE = [0, 72, 144, 216, 288]
FIT = {"penalty": "graph_net", "lambdas": [0.1], "tol": 1e-9}


def dataset(lon=GLOBE):
    random = np.random.default_rng(0)
    values = np.where(SEA, random.normal(size=(60, *SEA.shape)) * random.uniform(1, 3, SEA.shape), np.nan)
    trend = np.arange(60.0) / 30
    rain = values[:, 2:, [0, 4]].sum(axis=(1, 2)) / 4 + trend + random.normal(size=60)
    variables = {"sst": (("time", "lat", "lon"), values), "trend": ("time", trend), "rain": ("time", rain)}
    return xarray.Dataset(
        variables, {"time": pd.date_range("2000", periods=60), "lat": [30, 10, -10, -30], "lon": lon}
    )


def edges(wrap):
    cells = np.argwhere(SEA)
    steps = np.abs(cells[:, None] - cells)
    return np.argwhere((steps.sum(axis=2) == 1) | (wrap & (steps == [0, 4]).all(axis=2)))


@pytest.mark.parametrize(
    ("lon", "wrap"),
    [
        (GLOBE, True),
        ([-144, -72, 0, 72, 144], True),
        ([100, 110, 120, 130, 140], False),
        ([160, 170, -180, -170, -160], False),
        ([340, 350, 0, 10, 20], False),
    ],
)
def test_neighbours_skip_land_and_wrap_only_round_the_globe(lon, wrap):
    data = dataset(lon)
    expected = sh.fit(data.sst.values[:, SEA], data.rain.values, **FIT | {"penalty": GraphNet(edges(wrap))})[
        0
    ]
    shuffled = data.isel(lon=[3, 0, 4, 2, 1], lat=[2, 0, 3, 1]).transpose("lon", "time", "lat")
    for X in (data.sst, shuffled.sst, shuffled.sst.chunk(time=25), shuffled[["sst"]]):
        mapped = (
            sh.fit(X, data.rain, **FIT)[0].to_xarray().sel(lat=data.lat, lon=data.lon).transpose("lat", "lon")
        )
        assert_allclose(mapped.values[SEA], expected.coef, atol=1e-8)
    estimator = PenalizedRegressor("graph_net", 0.1, tol=1e-9).fit(data.sst, data.rain)
    assert_allclose(estimator.predict(shuffled.sst), expected.predict(data.sst.values[:, SEA]), atol=1e-7)


def test_a_trend_goes_beside_the_field_and_is_saved_with_it(tmp_path):
    data = dataset()[["trend", "rain", "sst"]]
    X = np.column_stack([data.trend, data.sst.values[:, SEA]])
    expected = sh.fit(X, data.rain.values, unpenalized=[0], **FIT | {"penalty": GraphNet(edges(True) + 1)})[0]
    sh.fit(data, "rain", unpenalized="trend", **FIT)[0].save(tmp_path / "model.json")
    model = sh.load(tmp_path / "model.json")
    assert_allclose(model.coef, expected.coef, atol=1e-8)
    assert_array_equal(model.to_xarray().values[SEA], model.coef[1:])
    assert_allclose(model.predict(data.sortby("lat").drop_vars("rain")), expected.predict(X), atol=1e-7)
    with pytest.raises(sh.InputError, match="differ in their time coordinates"):
        sh.fit(data.drop_vars("rain"), data.rain[::-1])


def test_two_fields_on_one_grid_are_not_each_others_neighbours():
    data = dataset().drop_vars("trend")
    data["slp"] = data.sst.copy(data=data.sst.values[::-1])
    X = np.hstack([data.sst.values[:, SEA], data.slp.values[:, SEA]])
    both = GraphNet(np.vstack([edges(True), edges(True) + SEA.sum()]))
    mapped = sh.fit(data, "rain", **FIT)[0].to_xarray()
    expected = sh.fit(X, data.rain.values, **FIT | {"penalty": both})[0].coef
    assert_allclose(mapped.sel(variable=["sst", "slp"]).values[:, SEA].ravel(), expected, atol=1e-8)


def test_the_command_line_gives_the_same_model(tmp_path, monkeypatch, capsys):
    pytest.importorskip("netCDF4")
    monkeypatch.chdir(tmp_path)

    def run(command):
        with pytest.raises(SystemExit) as stop:
            main(command.split())
        assert not stop.value.code
        return capsys.readouterr().out

    data = dataset()
    data.to_netcdf("data.nc")
    model = sh.fit(data.sst, data.rain, **FIT)[0]
    run("fit data.nc -y rain --drop trend --penalty graph_net --lambda 0.1 --tol 1e-9 --save cli.json")
    xarray.testing.assert_allclose(sh.load("cli.json").to_xarray(), model.to_xarray())
    assert_allclose(sh.load("cli.json").predict(data.sst), model.predict(data.sst))
    model.save("python.json")
    data.sortby("lat").transpose("lon", ...).to_netcdf("turned.nc")
    run("predict python.json turned.nc -o out.csv")
    assert_allclose(pd.read_csv("out.csv").prediction, model.predict(data.sst))

    names = np.array([f"cell{j}" for j in range(SEA.sum())])
    pd.DataFrame(data.sst.values[:, SEA], columns=names).assign(rain=data.rain).to_csv(
        "cells.csv", index=False
    )
    for header in (True, False):
        pairs = pd.DataFrame(names[edges(True)], columns=["from", "to"])
        pairs[pairs["from"] < pairs.to].to_csv("edges.csv", index=False, header=header)
        found = json.loads(run("fit cells.csv -y rain --edges edges.csv --lambda 0.1 --tol 1e-9 --json"))
        assert_allclose(list(found["coefficients"].values()), model.coef, atol=1e-8)


def test_a_model_is_drawn_on_its_grid_with_the_region_in_one_piece():
    data = dataset([160, 170, -180, -170, -160])
    model = sh.fit(data.sortby("lon"), "rain", unpenalized="trend", **FIT)[0]
    ax = model.plot(scale="original")
    expected = model.to_xarray().sel(lon=data.lon).sortby("lat")
    assert_array_equal(ax.collections[0].get_array().filled(np.nan), expected)
    assert ax.get_xlim() == (155, 205) and "trend" in ax.texts[-1].get_text()
    assert model.plot(top=3).get_yticklabels()[0].get_text() == model.feature_names[model.by_size[0]]
    with pytest.raises(sh.InputError, match="no grid"):
        sh.fit(data.trend.values[:, None], data.rain.values)[0].plot("map")
    pyplot.close("all")


def test_each_class_has_a_panel_and_one_axis_gives_a_line():
    data = dataset()
    terciles = np.array(["dry", "normal", "wet"])[np.digitize(data.rain, [0.3, 1.7])]
    model = sh.fit(data.sst, terciles, **FIT)[0]
    panels = {own.get_title(): own for own in model.plot(scale="original").child_axes}
    for name in model.classes:
        expected = model.to_xarray().sel({"class": name}).sortby("lat")
        assert_array_equal(panels[name].collections[0].get_array().filled(np.nan), expected)
    line = sh.fit(data.sst.isel(lat=3), data.rain, **FIT)[0]
    assert_array_equal(line.plot(scale="original").lines[1].get_ydata(), line.to_xarray())
    pyplot.close("all")


def test_stability_comes_back_on_the_grid():
    data = dataset().assign(season=("time", np.array(list("abc"))[np.arange(60) % 3]))[
        ["season", "sst", "rain"]
    ]
    result = sh.stability_selection(data, "rain", pairs=5, n_selected=4, threshold=0.6)
    mapped = result.to_xarray()
    assert_array_equal(mapped.notnull(), SEA)
    assert_array_equal(mapped.values[SEA], result.probability[1:])
    assert_array_equal(mapped.selected, mapped >= 0.6)
    assert len(result.plot().collections[1].get_offsets()) == mapped.selected.sum() > 0
    pyplot.close("all")


def test_intervals_come_back_on_the_grid_without_the_covariates():
    data = dataset()[["trend", "sst", "rain"]]
    result = sh.debias(data, "rain")
    design = np.column_stack([np.ones(60), data.trend, data.sst.values[:, SEA]])
    assert_allclose(
        result.to_xarray().estimate.values[SEA], np.linalg.lstsq(design, data.rain)[0][2:], atol=1e-8
    )
    assert_array_equal(result.to_xarray().p_value.notnull(), SEA)
    some = sh.debias(data, "rain", columns=[3, 0]).to_xarray().se
    assert some.count() == 1 and some.values[SEA][2] == pytest.approx(result.se[3])


def test_a_formula_keeps_the_map_of_its_plain_cells():
    data = dataset()
    model = sh.fit(data, "rain ~ . - trend + s(trend) + lag(rain, 1, 2)", **FIT)[0]
    coefs = dict(zip(model.feature_names, model.coef, strict=True))
    assert model.to_xarray().count() == SEA.sum()
    assert model.to_xarray().sel(lat=-30, lon=288) == coefs["sst lat=-30 lon=288"] != 0
