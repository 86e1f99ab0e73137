"""Fields of time by latitude by longitude."""

import numpy as np
import pytest
from storage_samples import QUICK, sample

import shrinkage as sh

xarray = pytest.importorskip("xarray")
da = pytest.importorskip("dask.array")

X, Y = sample(rows=120, columns=9)
SEA = np.array([[1, 1, 0, 1], [0, 1, 1, 1], [1, 0, 1, 1]], dtype=bool)


@pytest.fixture(params=["chunked", "loaded"])
def field(request):
    values = np.full((len(X), *SEA.shape), np.nan)
    values[:, SEA] = X
    axes = {
        "time": np.arange(len(X)).astype("datetime64[D]"),
        "lat": [10.0, 0.0, -10.0],
        "lon": [0, 90, 180, 270],
    }
    field = xarray.DataArray(values, axes, list(axes)).transpose("lat", "time", "lon")
    return field.chunk(time=50, lon=3) if request.param == "chunked" else field


def test_coefficients_come_back_on_the_grid(field):
    y = xarray.DataArray(Y, {"time": field.time})
    result, expected = sh.cross_validate(field, y, **QUICK), sh.cross_validate(X, Y, **QUICK)
    np.testing.assert_allclose(result.mean, expected.mean, rtol=1e-8)
    model = result.model("min")
    mapped = model.to_xarray()
    assert mapped.dims == ("lat", "lon")
    assert mapped.lat.equals(field.lat)
    np.testing.assert_array_equal(mapped.notnull(), SEA)
    np.testing.assert_allclose(mapped.values[SEA], expected.model("min").coef, atol=1e-8)
    assert model.feature_names[2] == "lat=10.0,lon=270"


def test_classes_get_a_dimension(field):
    model = sh.fit(
        field, np.array(["dry", "normal", "wet"])[np.digitize(Y, [-1, 1])], "multinomial", lambdas=0.05
    )[0]
    np.testing.assert_array_equal(model.to_xarray().sel({"class": "wet"}).values[SEA], model.coef[:, 2])


def test_a_saved_model_matches_new_cells_by_their_coordinates(field, tmp_path):
    sh.fit(field, Y, lambdas=0.01)[0].save(tmp_path / "model.json")
    model = sh.load(tmp_path / "model.json")
    turned = field.sortby("lat").roll(lon=1, roll_coords=True).transpose("lon", "lat", "time")
    np.testing.assert_allclose(model.predict(turned), X @ model.coef + model.intercept)
    with pytest.raises(sh.InputError, match=r"X has no lat=-10\.0"):
        model.predict(field.isel(lat=[0, 1]))


def test_a_cell_that_is_missing_only_at_times_is_not_land(field):
    field = field.where((field.time != field.time[70]) | (field.lon != 90))
    with pytest.raises(sh.InputError, match="is nan in row 70"):
        sh.fit(field, Y)
    assert len(sh.fit(field, Y, missing="impute", **QUICK).feature_names) == SEA.sum()


def test_a_response_for_other_times_is_refused(field):
    y = xarray.DataArray(Y, {"time": field.time + np.timedelta64(1, "D")})
    with pytest.raises(sh.InputError, match="X and y differ in their time coordinates"):
        sh.fit(field, y)
