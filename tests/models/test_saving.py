import copy
import json
import pickle
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import shrinkage as sh
from shrinkage.families import FAMILIES
from shrinkage.models import saving
from shrinkage.penalties import PENALTIES

FORMAT_1 = Path(__file__).parent / "saved"


def table(rows=120):
    random = np.random.default_rng(0)
    x, z = random.normal(size=(2, rows))
    mean = np.exp(0.5 * x)
    predictors = {
        "x": x,
        "größe": np.where(np.arange(rows) % 17, z, np.nan),
        "city": random.choice(list("abc"), rows),
    }
    responses = {
        "amount": random.gamma(2, mean),
        "count": random.poisson(3 * random.gamma(2, mean)),
        "label": np.where(x + random.normal(size=rows) > 0, "yes", "no"),
        "kind": np.digitize(x + random.normal(size=rows), [-0.5, 0.5]),
        "years": random.uniform(1, 2, rows),
    }
    return pd.DataFrame(predictors | responses)


CASES = {
    "gaussian": {"y": "amount", "offset": "years"},
    "binomial": {"y": "label"},
    "multinomial": {"y": "kind"},
    "poisson": {"y": "count", "exposure": "years"},
    "negative_binomial": {"y": "count"},
    "gamma": {"y": "amount"},
    "tweedie": {"y": "count", "family": sh.families.Tweedie(1.3)},
    "cox": {"y": sh.Survival("amount", "label", strata="kind", event_value="yes")},
}
FAMILIES_OF_FORMAT_1 = tuple(CASES)
CASES |= {
    "huber": {"y": "amount"},
    "quantile": {"y": "amount"},
    "ordinal": {"y": "kind"},
    "fine_gray": {"y": sh.Survival("amount", "kind", event_value=2)},
}


def fitted(family="gaussian", **options):
    options = {"family": family, "missing": "impute", "interactions": ["x:city"]} | CASES[family] | options
    return sh.fit(table(), lambdas=[0.01], drop=list(table().columns[3:]), **options)[0]


def reloaded(model, folder):
    model.save(folder / "model.json")
    return sh.load(folder / "model.json")


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_predicts_the_same_bit_for_bit(family, tmp_path):
    model, new = fitted(family), table().iloc[:, ::-1]
    assert model.coef.any()
    for twin in (reloaded(model, tmp_path), pickle.loads(pickle.dumps(model))):
        assert twin.family == model.family
        assert twin.summary() == model.summary()
        assert twin.to_frame().equals(model.to_frame())
        assert_array_equal(twin.predict(new), model.predict(new), strict=True)
        if model.classes:
            assert_array_equal(twin.predict(new, kind="class"), model.predict(new, kind="class"), strict=True)
        if family == "cox":
            assert_array_equal(twin.survival(new, [0.5, 2]), model.survival(new, [0.5, 2]))


@pytest.mark.parametrize("name", PENALTIES)
def test_every_penalty_comes_back(name, tmp_path):
    model = fitted(penalty=name)
    twin = reloaded(model, tmp_path)
    assert repr(twin.penalty) == repr(model.penalty)
    assert_array_equal(twin.predict(table()), model.predict(table()))


def test_a_relaxed_fit_keeps_its_blend_and_its_intervals(tmp_path):
    cv = sh.cross_validate(table(), "amount", missing="impute", relax=[0.25])
    model = cv.model("min", intervals=True)
    twin = reloaded(model, tmp_path)
    assert twin.blend == 0.25
    assert_array_equal(twin.predict_interval(table(), 0.8), model.predict_interval(table(), 0.8))


def test_a_field_keeps_its_grid(tmp_path):
    xarray = pytest.importorskip("xarray")
    values = np.random.default_rng(0).normal(size=(30, 2, 3))
    values[:, 1, 2] = np.nan
    field = xarray.DataArray(values, {"lat": [-2.5, 2.5], "lon": [0, 5, 10]}, ("time", "lat", "lon"))
    model = sh.fit(field, values[:, 0, 0], lambdas=[0.1])[0]
    twin = reloaded(model, tmp_path)
    assert twin.to_xarray().equals(model.to_xarray())
    assert_array_equal(twin.predict(field), model.predict(field))


def test_arrays_and_infinite_settings(tmp_path):
    X = np.random.default_rng(0).normal(size=(40, 3))
    y = X[:, 0] > 0
    penalty = sh.penalties.Lasso(factors=np.array([1, np.inf, 2]), lower=-np.inf, upper=[1, 2, 3])
    model = sh.fit(X, y, "binomial", penalty, lambdas=[0.05])[0]
    twin = reloaded(model, tmp_path)
    json.loads((tmp_path / "model.json").read_text(), parse_constant=pytest.fail)
    assert (twin.penalty.factors.tolist(), twin.penalty.lower) == ([1, np.inf, 2], -np.inf)
    assert_array_equal(twin.predict(X, kind="class"), model.predict(X, kind="class"))


def test_the_size_does_not_grow_with_the_rows(tmp_path):
    model = sh.fit(table(20_000), "amount", missing="impute", lambdas=[0.01])[0]
    model.save(tmp_path / "model.json")
    assert (tmp_path / "model.json").stat().st_size < 2500
    assert len(pickle.dumps(model)) < 2500


@pytest.mark.parametrize("family", FAMILIES_OF_FORMAT_1)
def test_format_1_still_opens(family):
    model, expected = (
        sh.load(FORMAT_1 / f"{family}.json"),
        json.loads((FORMAT_1 / "expected.json").read_text()),
    )
    new = pd.DataFrame(expected["rows"])
    assert_allclose(model.predict(new), expected[family], rtol=1e-13)
    if family == "cox":
        assert_allclose(model.survival(new, [0.5, 2]), expected["survival"], rtol=1e-13)


@pytest.mark.parametrize(
    "name", ["ridge", "elastic_net", "scad", "mcp", "adaptive_lasso", "group_lasso", "l0"]
)
def test_penalties_of_format_1_still_open(name):
    assert repr(sh.load(FORMAT_1 / f"{name}.json").penalty) == repr(PENALTIES[name]())


def test_intervals_and_grids_of_format_1_still_open():
    model = sh.load(FORMAT_1 / "field.json")
    expected = json.loads((FORMAT_1 / "expected.json").read_text())["field"]
    assert (model.feature_names, model.blend) == (("lat=-2.5", "lat=2.5"), 0.5)
    assert_allclose(model.predict_interval(np.eye(2), 0.8), expected, rtol=1e-13)


def test_format_1_predicts_as_it_did_where_a_new_fit_would_not():
    expected = json.loads((FORMAT_1 / "expected_changed.json").read_text())
    new, times = pd.DataFrame(expected.pop("rows")), expected.pop("times")
    curves = sh.load(FORMAT_1 / "cox_year.json").survival(new, times, unseen="ignore")
    assert_allclose(curves, expected.pop("survival"), rtol=1e-12)  # exp(-27) magnifies a last digit
    for name, values in expected.items():
        model = sh.load(FORMAT_1 / f"{name}.json")
        predict = partial(model.predict_interval, level=0.8) if "weighted" in name else model.predict
        assert_allclose(predict(new, unseen="ignore"), values, rtol=1e-13, err_msg=name)


@pytest.mark.parametrize("name", [None, 3, b"model.json"])
def test_saving_and_loading_need_a_file_name(name):
    for action in (sh.load, fitted().save):
        with pytest.raises(sh.InputError, match="needs a file name"):
            action(name)


def test_a_file_that_another_tool_reformatted_opens(tmp_path):
    document = json.loads((FORMAT_1 / "cox.json").read_text())
    (tmp_path / "model.json").write_text(json.dumps(document, indent=4, sort_keys=True), encoding="utf-8-sig")
    assert sh.load(tmp_path / "model.json").summary() == sh.load(FORMAT_1 / "cox.json").summary()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda text: text[: len(text) // 2], "damaged"),
        (lambda text: text.replace('"lambda_": 0.01', '"lambda_": 0.02'), "checksum"),
        (lambda text: text.replace('"format": 1', '"format": 3'), "newer release"),
        (lambda text: "[1, 2]", "not a saved model"),
        (lambda text: "[" * 100_000, "not a saved model"),
    ],
)
def test_a_damaged_or_newer_file_is_a_clear_error(change, cause, tmp_path):
    (tmp_path / "model.json").write_text(change((FORMAT_1 / "poisson.json").read_text()))
    with pytest.raises(sh.InputError, match=cause):
        sh.load(tmp_path / "model.json")


def places(node):
    for key, child in node.items() if isinstance(node, dict) else enumerate(node[:2]):
        yield node, key
        if isinstance(child, dict | list):
            yield from places(child)


@pytest.mark.parametrize("family", ["multinomial", "cox"])
def test_a_wrong_file_with_a_right_checksum_is_refused_or_works(family, tmp_path):
    original = json.loads((FORMAT_1 / f"{family}.json").read_text())
    head = {key: original.pop(key) for key in ("kind", "format", "written_by", "checksum")}
    new, refused = table(3), 0
    for position in range(len(list(places(original)))):
        for junk in (None, "text", -1, [], {"a": 1}):
            body = copy.deepcopy(original)
            node, key = list(places(body))[position]
            node[key] = junk
            (tmp_path / "model.json").write_text(
                json.dumps(head | body | {"checksum": saving._checksum(body)})
            )
            try:
                model = sh.load(tmp_path / "model.json")
                assert np.isfinite(model.survival(new, [1]) if family == "cox" else model.predict(new)).all()
            except sh.InputError:
                refused += 1
    assert refused > 200
