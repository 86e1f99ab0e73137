"""Columns, vectors and labels mean what the user declared, by every way in."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import shrinkage as sh
from shrinkage import sklearn as namesakes
from shrinkage.families import Binomial, Gamma, Tweedie
from shrinkage.penalties import GroupLasso, Lasso
from shrinkage.sklearn import PenalizedClassifier, PenalizedRegressor

ROWS = 240
EXACT = {"lambdas": 0, "tol": 1e-9}


@pytest.fixture
def table():
    random = np.random.default_rng(0)
    state = np.repeat(np.arange(12), ROWS // 12)
    x, z = random.normal(size=ROWS) + state / 4, random.normal(size=ROWS)
    y = state - 0.5 * x + random.normal(size=ROWS)
    return pd.DataFrame({"x": x, "z": z, "state": [f"s{code:02}" for code in state], "y": y})


@pytest.fixture(params=["frame", "file", "stream", "dask"])
def way_in(request, tmp_path):
    """Turns a pandas frame into X and the options that it needs."""

    def convert(frame):
        if request.param == "dask":
            return pytest.importorskip("dask.dataframe").from_pandas(frame, npartitions=3), {}
        if request.param == "frame":
            return frame, {}
        frame.to_parquet(tmp_path / "rows.parquet", row_group_size=100)
        return tmp_path / "rows.parquet", {
            "memory": "10kB",
            "threads": 1,
        } if request.param == "stream" else {}

    return convert


@pytest.mark.parametrize("option", ["categorical", "unpenalized"])
def test_fixed_effects_stay_beside_clustered_errors(table, option):
    result = sh.debias(table, "y", groups="state", **{option: ["state"]})
    expected = smf.ols("y ~ x + z + state", table).fit().params[["x", "z"]]
    assert_allclose(result.estimate[:2], expected, rtol=1e-7)
    assert sh.debias(table, "y", groups="state", drop=["state"], **{option: []}).feature_names == ("x", "z")


def test_weights_can_be_a_predictor_but_the_response_cannot(table, way_in):
    table["w"] = np.exp(table.pop("z"))
    X, options = way_in(table.assign(y=table.y.round()))
    options |= {"weights": "w", "unpenalized": ["w"], "drop": ["state"], "categorical": ["y"]}
    model = sh.fit(X, "y", "gaussian", **options, **EXACT)[0]
    expected = smf.wls("y.round() ~ x + w", table, weights=table.w).fit().params
    assert_allclose(model.coef, expected[["x", "w"]], rtol=1e-7)


def test_strata_that_are_named_as_categories_are_no_predictor(table):
    y = sh.Survival(np.exp(-table.pop("y")), np.ones(ROWS), strata="state")
    path = sh.fit(table, y, categorical=["state"], lambdas=0)
    assert path.converged.all() and path.feature_names == ("x", "z")


def test_least_squares_namesakes_take_booleans_as_numbers(table):
    X, y = table[["x", "z"]], table.y > 5
    for kind in (namesakes.Lasso, namesakes.Ridge):
        assert_allclose(kind(0.01).fit(X, y).coef_, kind(0.01).fit(X, y * 1.0).coef_)


def test_time_steps_in_a_column(table, way_in):
    months = pd.period_range("2001-01", periods=ROWS // 4, freq="M").repeat(4)[::-1]
    shared = {"folds": "forward", "n_folds": 3, "groups": "state", "lambdas": 0.1}
    expected = sh.cross_validate(table.assign(state=months.asi8), "y", **shared).mean
    for steps in (months, months.to_timestamp("D", "end").strftime("%d/%m/%Y")):
        X, options = way_in(table.assign(state=steps))
        assert_allclose(sh.cross_validate(X, "y", **shared, **options).mean, expected)


def test_an_estimator_keeps_its_groups_as_asked(table):
    X, y = table.drop(columns="y"), table.y
    assert len(PenalizedRegressor(alpha=0.1).fit(X, y, groups="state").coef_) == 2
    assert len(PenalizedRegressor(alpha=0.1, categorical=["state"]).fit(X, y, groups="state").coef_) == 14


@pytest.fixture
def policies():
    random = np.random.default_rng(1)
    x, z = random.normal(size=(2, ROWS))
    years = random.uniform(0.02, 1, ROWS) ** 2
    cost = random.gamma(0.2 + 4 * years, np.exp(0.4 * x))
    return pd.DataFrame({"x": x, "z": z, "years": years, "w": random.integers(1, 4, ROWS), "cost": cost})


@pytest.mark.parametrize(
    ("way_in", "family", "power"),
    [
        ("frame", Tweedie(1.6), 1.6),
        ("file", Gamma(), 2),
        ("stream", Tweedie(1.6), 1.6),
        ("dask", Gamma(), 2),
    ],
    indirect=["way_in"],
)
def test_amounts_are_fitted_as_rates_weighted_by_exposure(policies, way_in, family, power):
    X, options = way_in(policies)
    options |= {"exposure": "years", "weights": "w"}
    model = sh.fit(X, "cost", family, **options, **EXACT)[0]
    rate, weights, columns = policies.cost / policies.years, policies.w * policies.years, policies[["x", "z"]]
    peer = sm.GLM(rate, sm.add_constant(columns), sm.families.Tweedie(var_power=power), var_weights=weights)
    assert_allclose(model.predict(policies), peer.fit(tol=1e-12).predict() * policies.years, rtol=1e-5)

    shared = {"family": family, "folds": 3, "lambdas": [50, 0.05]}
    result = sh.cross_validate(X, "cost", **options, **shared)
    assert_allclose(result.mean, sh.cross_validate(columns, rate, weights=weights, **shared).mean, rtol=1e-4)
    assert_allclose(result.path[0].predict(policies) @ policies.w, policies.cost @ policies.w, rtol=1e-6)


def test_the_errors_and_the_score_of_rates(policies):
    rate, columns = policies.cost / policies.years, policies[["x", "z"]]
    family = sm.families.Tweedie(var_power=1.5)
    peer = sm.GLM(rate, sm.add_constant(columns), family, var_weights=policies.years).fit(tol=1e-12)
    result = sh.debias(policies, "cost", family="tweedie", exposure="years", drop=["w"])
    assert_allclose(result.se, peer.bse[1:], rtol=1e-3)
    estimator = PenalizedRegressor(alpha=0, family="tweedie").fit(
        columns, policies.cost, exposure=policies.years
    )
    score = estimator.score(columns, policies.cost, exposure=policies.years)
    assert score == pytest.approx(1 - peer.deviance / peer.null_deviance, rel=1e-4)


def test_the_total_cost_of_car_policies_is_met(shared_table):
    cars = shared_table("datacar.csv.gz").drop(columns=["numclaims", "clm"])
    model = sh.fit(cars, "claimcst0", "tweedie", exposure="exposure", lambdas=0.1)[0]
    assert model.predict(cars).sum() == pytest.approx(cars.claimcst0.sum(), rel=0.01)


@pytest.fixture
def cases(table):
    ill = table.z + np.random.default_rng(2).logistic(size=ROWS) > 0
    return table[["x", "z"]].assign(y=np.where(ill, "case", "control"))


def test_a_declared_order_names_the_positive_class(cases, way_in):
    expected = sm.Logit(cases.y == "case", sm.add_constant(cases[["x", "z"]])).fit(disp=0).params[1:]
    declared = pd.Categorical(cases.y, ["unused", "control", "case"], ordered=True)
    for family, y in ((None, declared), ("binomial", declared), (Binomial(positive="case"), cases.y)):
        X, options = way_in(cases.assign(y=y))
        model = sh.fit(X, "y", family, **options, **EXACT)[0]
        assert model.classes == ("control", "case")
        assert_allclose(model.coef, expected, rtol=1e-6)


def test_a_declared_order_in_a_vector_of_any_library(cases, tmp_path):
    X, order = cases[["x", "z"]].to_numpy(), ["control", "case"]
    enum = pl.Series(cases.y.tolist(), dtype=pl.Enum(order))
    for y in (pd.Categorical(cases.y, order), enum, enum.to_arrow(), enum.to_frame()):
        assert sh.fit(X, y, lambdas=0.01)[0].classes == tuple(order)
    assert sh.fit(cases.assign(y=pd.Categorical(cases.y, order)), ["y"], lambdas=1)[0].classes == tuple(order)
    sh.fit(X, cases.y, Binomial(positive="case"), lambdas=0.01)[0].save(tmp_path / "model.json")
    assert sh.load(tmp_path / "model.json").predict([[0, 9]], kind="class").tolist() == ["case"]
    with pytest.raises(sh.InputError, match="'ill', but the classes of y are 'case' and 'control'"):
        sh.fit(X, cases.y, Binomial(positive="ill"))


def test_several_classes_keep_their_order(table, way_in):
    bands = pd.qcut(table.y, 3, labels=["low", "mid", "high"])
    X, options = way_in(table[["x", "z"]].assign(y=bands))
    model = sh.fit(X, "y", lambdas=0.01, tol=1e-8, **options)[0]
    assert model.classes == ("low", "mid", "high")
    coded = sh.fit(table[["x", "z"]], bands.cat.codes, "multinomial", lambdas=0.01, tol=1e-8)[0]
    assert_allclose(model.predict(table), coded.predict(table), atol=1e-6)


@pytest.mark.parametrize("order", [["z", "a"], ["m", "z", "a"]])
def test_a_classifier_answers_in_sorted_order_whatever_its_model_follows(table, order):
    X, y = table[["x", "z"]], pd.qcut(table.y, len(order), labels=order)
    declared, plain = (PenalizedClassifier(alpha=0.01, tol=1e-9).fit(X, own) for own in (y, y.astype(str)))
    assert declared.model_.classes == tuple(order) and declared.classes_.tolist() == sorted(order)
    for name in ("coef_", "intercept_"):
        assert_allclose(getattr(declared, name), getattr(plain, name), atol=1e-6)
    assert_allclose(declared.predict_proba(X), plain.predict_proba(X), atol=1e-6)


def test_the_response_chooses_its_family(table, way_in):
    codes = np.arange(ROWS) % 3
    for y, categorical, family in (
        (codes, [], "gaussian"),
        (codes % 2, [], "gaussian"),
        (codes, ["y"], "multinomial"),
        (codes % 2, ["y"], "binomial"),
        (0.25 + codes % 2 / 2, ["y"], "binomial"),
        (codes > 0, [], "binomial"),
        (np.array(["a", "b", "c"])[codes], [], "multinomial"),
        (np.array(["a", "b", None])[codes], [], "binomial"),
        ((codes + 0.5).astype(str), [], "gaussian"),
    ):
        X, options = way_in(table[["x", "z"]].assign(y=y))
        assert (
            sh.fit(X, "y", categorical=categorical, missing="drop", lambdas=1, **options).family.name
            == family
        )
    X, options = way_in(table[["x", "z"]].assign(y=codes.astype(str)))
    with pytest.raises(sh.InputError, match="amounts or classes"):
        sh.fit(X, "y", **options)


def test_every_entry_point_lets_the_response_choose(cases):
    X, y = cases[["x", "z"]].to_numpy(), cases.y.tolist()
    assert sh.fit(X, sh.Survival(np.exp(cases.x), cases.y == "case"), lambdas=1).family.name == "cox"
    assert sh.cross_validate(X, y, folds=2, n_lambdas=3).path.family.name == "binomial"
    assert sh.debias(X, y).family.name == "binomial"
    assert sh.compare(X, y, folds=2, inner_folds=2, n_lambdas=3).metric == "deviance"
    assert sh.stability_selection(X, y, pairs=3, n_selected=1, threshold=0.9).probability.argmax() == 1


@pytest.mark.parametrize("options", [{"lambdas": 0}, {"lambdas": 0.05, "interactions": ["state:x"]}])
def test_an_unseen_level_is_the_training_mix(table, way_in, options, tmp_path):
    table["w"] = np.arange(ROWS) + 1.0
    X, more = way_in(table)
    sh.fit(X, "y", weights="w", **options, **more)[0].save(tmp_path / "model.json")
    model, row = sh.load(tmp_path / "model.json"), {"x": 1.5, "z": -1.0}
    expected = np.average(model.predict(table.assign(**row)), weights=table.w)
    assert_allclose(model.predict(table[:1].assign(state="new", **row), unseen="ignore"), expected)


def test_identifiers_are_refused_but_categories_with_many_levels_are_not(table, way_in):
    rows = np.arange(ROWS)
    long_tail = np.where(rows < 100, rows, 100 + rows % 5)
    for pattern, codes, refused in (
        ("person {}", rows // 2, True),
        ("name{}@example.org", rows // 10, True),
        ("variety {}", rows // 3, False),
        ("make {}", long_tail, False),
    ):
        X, options = way_in(table.assign(state=[pattern.format(code) for code in codes]))
        if refused:
            with pytest.raises(sh.InputError, match=r"identifier.*`groups`"):
                sh.fit(X, "y", **options)
        names = sh.fit(X, "y", lambdas=1, categorical=["state"] if refused else [], **options).feature_names
        assert len(names) == 2 + len(set(codes))


def test_a_series_in_another_order_is_refused_by_the_estimators(table):
    X, y, other = table[["x", "z"]], table.y, table.sort_values("z")
    regressor, classifier = (
        PenalizedRegressor(alpha=0.1).fit(X, y),
        PenalizedClassifier(alpha=0.1).fit(X, y > 5),
    )
    for call in (
        lambda: regressor.score(X, other.y),
        lambda: classifier.score(X, other.y > 5),
        lambda: regressor.fit(X, other.y),
        lambda: classifier.fit(X, y > 5, sample_weight=other.x**2),
        lambda: sh.fit(X.to_numpy(), y, weights=other.x**2),
    ):
        with pytest.raises(sh.InputError, match="in another order"):
            call()


def test_an_integer_is_never_both_a_label_and_another_position(table):
    X, y = table[["x", "z"]].assign(u=table.x * table.z).set_axis([1, 2, 3], axis=1), table.y
    for call in (
        lambda: sh.fit(X, y, unpenalized=[1]),
        lambda: sh.fit(X, y, unpenalized=[1], drop=[1]),
        lambda: sh.debias(X, y, columns=[1]),
        lambda: sh.fit(X.set_axis([2, 0, 1], axis=1), y, penalty=Lasso(factors=pd.Series([0, 1, 1]))),
    ):
        with pytest.raises(sh.InputError, match="Give labels as text"):
            call()
    for options in (
        {"unpenalized": ["1"]},
        {"penalty": Lasso(factors={1: 0})},
        {"penalty": Lasso(factors=pd.Series({3: 1, 2: 1, 1: 0}))},
    ):
        assert sh.fit(X, y, lambdas=99, **options)[0].selected.tolist() == [0]
    assert sh.fit(X.set_axis([0, 1, 2], axis=1), y, lambdas=99, unpenalized=[1])[0].selected.tolist() == [1]
    keyed, listed = GroupLasso(pd.Series({3: "a", 1: "b", 2: "b"})), GroupLasso(["b", "b", "a"])
    assert_allclose(*(sh.fit(X, y, penalty=own, lambdas=0.2).coefs for own in (keyed, listed)))


def test_bands_of_pandas_cut_in_every_role(table):
    table = table.drop(columns="state").assign(band=pd.cut(table.z, [-9, -0.5, 0.5, 9]), time=np.exp(table.x))
    names, coded = tuple(map(str, table.band.cat.categories)), table.assign(band=table.band.cat.codes)
    model = sh.fit(table, "y", lambdas=0.01)[0]
    assert model.training.schema.levels["band"] == names
    assert_allclose(model.predict(table.astype({"band": str})), model.predict(table))
    for y in ("band", table.band):
        assert sh.fit(table, y, drop=["band"], lambdas=0.1)[0].classes == names
    for options in ({"folds": "band"}, {"folds": "forward", "groups": "band"}):
        assert_allclose(*(sh.cross_validate(own, "y", lambdas=0.1, **options).mean for own in (table, coded)))
    y = sh.Survival("time", np.ones(ROWS), strata="band")
    assert_allclose(*(sh.fit(own, y, lambdas=0.1).coefs for own in (table, coded)))


@pytest.mark.parametrize("value", [False, True])
def test_a_boolean_that_is_constant_in_training_has_no_effect(table, way_in, value):
    X, options = way_in(table.assign(flag=value))
    model = sh.fit(X, "y", lambdas=0.1, **options)[0]
    assert model.feature_names[-1] == "flag"
    assert_allclose(model.predict(table.assign(flag=not value)), model.predict(table.assign(flag=value)))


def test_rows_are_dropped_for_a_missing_cell_in_a_vector(cases, way_in):
    y, weights = cases.pop("y").astype("string"), pd.Series(np.arange(ROWS) % 3 + 1, dtype="Int64")
    y[3], weights[7], cases.loc[9, "x"] = pd.NA, pd.NA, np.nan
    kept = ~cases.index.isin([3, 7, 9])
    expected = sh.fit(cases[kept], y[kept], weights=weights[kept], **EXACT)[0].coef
    for X, options in (way_in(cases), (cases.to_numpy(), {}), (pa.table(cases), {})):
        model = sh.fit(X, y, weights=weights, missing="drop", **options, **EXACT)[0]
        assert model.training.n_dropped == 3
        assert_allclose(model.coef, expected, rtol=1e-6)


def test_an_estimator_suggests_only_what_it_takes(table):
    table.loc[5, "x"] = np.nan
    with pytest.raises(sh.InputError, match="missing='impute'") as error:
        PenalizedRegressor().fit(table.drop(columns="y"), table.y)
    assert "drop" not in str(error.value)
