"""Lags against pandas' shift on a complete calendar."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import shrinkage as sh

pytestmark = pytest.mark.filterwarnings("ignore:.*(history|lags)")
FORMULA, FIT = "rain ~ lag(nino, 0, 2) + lag(rain, 1)", {"lambdas": 0.01, "tol": 1e-9}


def series(frequency="MS", rows=90, seed=0):
    """Shuffled rows with a gap of two steps, and their lags."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame({"date": pd.date_range("2001-01-01", periods=rows, freq=frequency)})
    table["nino"] = random.normal(size=rows)
    table["rain"] = np.roll(table.nino, 2) + 0.3 * random.normal(size=rows)
    table.loc[[40, 41], ["nino", "rain"]] = np.nan
    lags = pd.concat([*map(table.nino.shift, range(3)), table.rain.shift(1)], axis=1).to_numpy()
    order = random.permutation(np.delete(np.arange(rows), [40, 41]))
    return table.iloc[order].reset_index(drop=True), lags[order]


def assert_lagged(table, lags, y, formula=FORMULA, **options):
    model, whole = sh.fit(table, formula, **FIT, **options)[0], ~np.isnan(lags).any(axis=1)
    expected = sh.fit(lags[whole], np.asarray(y)[whole], **FIT)[0]
    assert_allclose(model.coef, expected.coef, atol=1e-8)
    assert model.training.n_lagged == (~whole).sum()
    assert_allclose(
        model.predict(table), lags @ expected.coef + expected.intercept + 0 * lags.sum(axis=1), atol=1e-8
    )
    return model


@pytest.mark.parametrize("frequency", ["h", "D", "MS", "ME", "QS", "YS"])
def test_lags_follow_the_dates_and_stop_at_a_gap(frequency):
    table, lags = series(frequency)
    assert assert_lagged(table, lags, table.rain).training.n_lagged == 4


@pytest.mark.parametrize(
    "stored",
    [
        lambda table: table.set_index("date"),
        lambda table: table.set_index("date").to_period("M"),
        lambda table: table.assign(date=table.date.dt.to_period("M")),
        lambda table: table.assign(date=table.date.dt.tz_localize("Europe/London")),
        lambda table: table.assign(date=table.date.dt.date),
        lambda table: table.assign(date=table.date.dt.strftime("%Y-%m")),
        lambda table: table.assign(date=table.date.dt.strftime("15 %b %Y")),
        lambda table: table.assign(date=table.date.dt.strftime("%Y%m").astype(int)),
        lambda table: table.assign(date=(table.date.dt.year + (table.date.dt.month - 1) / 12).round(2)),
        lambda table: table.assign(year=table.date.dt.year, month=table.date.dt.month).drop(columns="date"),
        pl.from_pandas,
    ],
)
def test_times_in_every_form(stored):
    table, lags = series()
    assert_lagged(stored(table), lags, table.rain)


def test_a_saved_model_keeps_its_step(tmp_path):
    table, lags = series()
    model = assert_lagged(table, lags, table.rain)
    model.save(tmp_path / "model.json")
    table.to_csv(tmp_path / "new.csv", index=False)
    assert_allclose(sh.load(tmp_path / "model.json").predict(tmp_path / "new.csv"), model.predict(table))
    quarterly = table[table.date.dt.month % 3 == 0]
    assert np.isnan(sh.load(tmp_path / "model.json").predict(quarterly)).all()


def test_a_range_of_lags_is_one_variable():
    table, lags = series()
    model = assert_lagged(table, lags, table.rain)
    parts = model.explain(table)
    assert list(parts) == ["baseline", "lag(nino, 0, 2)", "lag(rain, 1)"]
    assert_allclose(parts.sum(axis=1, skipna=False), model.predict(table))


def test_no_lag_crosses_from_one_series_to_another():
    (first, first_lags), (second, second_lags) = series(), series(seed=1)
    table = pd.concat([first.assign(station="a"), second.assign(station="b")], ignore_index=True)
    assert_lagged(table, np.vstack([first_lags, second_lags]), table.rain, FORMULA[:-1] + ", by=station)")
    assert sh.cross_validate(table, FORMULA, 2, groups="station", **FIT).path.training.n_lagged == 8
    with pytest.raises(sh.InputError, match=r"'date' repeats a time in data row .*by=station"):
        sh.fit(table, FORMULA)


def test_without_times_the_rows_are_in_order():
    table = series()[0].drop(columns="date")
    lags = pd.concat([*map(table.nino.shift, range(3)), table.rain.shift(1)], axis=1).to_numpy()
    assert_lagged(table, lags, table.rain)
    assert_lagged(table.assign(year=2000), lags, table.rain, FORMULA[:-1] + ", time=None)")


def test_without_times_no_lag_crosses_between_groups():
    table = series()[0].drop(columns="date").assign(station=lambda own: own.index // 22)
    assert sh.cross_validate(table, FORMULA, 2, groups="station", **FIT).path.training.n_lagged == 4 * 2


def test_forward_folds_equal_a_loop_that_sees_only_the_past():
    table = series()[0].rename(columns={"date": "when"}).sort_values("when", ignore_index=True)
    table = table.assign(season=table.when.dt.month % 2, when=12 * table.when.dt.year + table.when.dt.month)
    formula = "rain ~ s(lag(nino, 2), knots=3) + lag(anomaly(nino, by=season), 1, 2)"
    cv = sh.cross_validate(table.sample(frac=1, random_state=0), formula, "forward", "when", n_folds=3, **FIT)
    timed, usable = formula[:-1] + ", time=when)", table.drop([0, 1, 40, 41])
    for score, test in zip(cv.fold_scores[:, 0], np.array_split(usable.index[28:], 3), strict=True):
        model = sh.fit(table[: test[0]], timed, **FIT)[0]
        assert score == pytest.approx(np.mean((table.rain - model.predict(table))[test] ** 2))
    assert_array_equal(np.isnan(cv.held_out_predictions()).sum(), 4 + 28)
    assert cv.model().training.variables.names == ("lag(nino, 2)", "lag(anomaly(nino, by=season), 1, 2)")


def test_a_missing_cell_is_not_mistaken_for_missing_history():
    table, _ = series()
    table.loc[table.date == "2002-06-01", "nino"] = np.nan
    with pytest.raises(sh.InputError, match=r"missing in 'nino' \(1.*'lag\(nino, 1\)' \(1"):
        sh.fit(table, FORMULA)
    training = sh.fit(table, FORMULA, missing="drop", **FIT).training
    assert (training.n_dropped, training.n_lagged) == (7, 4)
    assert sh.fit(table, FORMULA, missing="impute", **FIT).training.n_dropped == 4


@pytest.mark.parametrize(
    ("change", "formula", "message"),
    [
        (lambda table: table.assign(sent=table.date), FORMULA, "all hold dates"),
        (lambda table: table.assign(date=table.date.dt.strftime("%d/%m/%Y")), FORMULA, "in two ways"),
        (lambda table: table.drop(columns="date").assign(time=table.nino), FORMULA, "evenly spaced"),
        (lambda table: table, "rain ~ lag(nino, 1, 60)", "No row has all its lags"),
    ],
)
def test_unclear_times_are_refused(change, formula, message):
    with pytest.raises(sh.InputError, match=message):
        sh.fit(change(series()[0]), formula)
