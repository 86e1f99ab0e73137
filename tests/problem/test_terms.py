"""Curves, bands, polynomials, anomalies and pairs: against CVXPY, least squares, plain loops and invariances."""

import json
import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import shrinkage as sh
from shrinkage.families import FAMILIES
from shrinkage.sklearn import PenalizedClassifier, PenalizedRegressor

EVERY_TERM = (
    "s(a) + steps(b, monotone='increasing') + poly(c, 2) + log(c) + sqrt(count) + C(zone, base='north') "
    "+ anomaly(b, by=month) + a:sex + s(c):zone + steps(grade)"
)
pytestmark = pytest.mark.filterwarnings("ignore:(Some values lie far|In some rows nothing)")
PAIRS = {"smooth": True, "interactions": True}


def table(rows=240, seed=0):
    random = np.random.default_rng(seed)
    a, b = random.normal(size=(2, rows))
    columns = {
        "a": a,
        "b": b,
        "c": random.lognormal(size=rows),
        "count": random.poisson(1.0, rows),
        "month": random.integers(1, 5, rows),
        "zone": random.choice(["east", "north", "west"], rows),
        "sex": random.choice(["f", "m"], rows),
        "grade": pd.Categorical.from_codes(random.integers(0, 4, rows), ["low", "mid", "high", "top"], True),
    }
    signal = np.sin(2 * a) + (b > 0.5) + 0.5 * (columns["zone"] == "west") + 0.7 * a * (columns["sex"] == "m")
    return pd.DataFrame(columns).assign(y=signal + 0.4 * random.normal(size=rows))


def basis(model, rows):
    """The columns of the matrix, from the shapes' own polynomials, which share no code with the fit's."""
    schema, blocks = model.training.schema, []
    read = schema.read(rows, schema.formula.inputs).columns
    for term in schema.formula.terms:
        block = np.ones((len(rows), 1))
        for factor in term:
            own = factor.shape.basis(factor.input.values(read))
            block = (block[:, :, None] * own[:, None]).reshape(len(rows), -1)
        blocks.append(block)
    return np.hstack(blocks)


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_a_fit_is_the_optimum_on_its_basis(family):
    data, strength = table(), 0.02
    data["y"] = data.y if family == "gaussian" else 1.0 * (data.y > 0.5)
    model = sh.fit(data, f"y ~ {EVERY_TERM}", family, lambdas=strength, tol=1e-8)[0]
    X, y = basis(model, data), data.y.to_numpy()
    coef, intercept = cp.Variable(X.shape[1]), cp.Variable()
    eta = intercept + X @ coef
    loss = cp.square(y - eta) / 2 if family == "gaussian" else cp.logistic(eta) - cp.multiply(y, eta)
    objective = cp.mean(loss) + strength * cp.norm1(cp.multiply(X.std(axis=0), coef))
    cp.Problem(cp.Minimize(objective), [coef[model.training.schema.features_of("steps(b)")] >= 0]).solve(
        cp.CLARABEL
    )
    optimum, expected = objective.value, eta.value
    coef.value, intercept.value = model.coef, model.intercept
    assert objective.value <= optimum + 1e-8
    assert_allclose(model.predict(data, kind="link"), expected, atol=1e-4)


def test_unpenalised_terms_are_least_squares():
    data = table()
    formula = "y ~ poly(c, 3) + s(a, knots=[-1, 0.5]) + steps(b, cuts=[0, 1]) + C(zone, base=west)"
    formula += " + anomaly(b, by=month)"
    model = sh.fit(data, formula, lambdas=0)[0]
    a, b, c, zone = data.a, data.b, data.c, data.zone
    columns = [
        c**0,
        c,
        c**2,
        c**3,
        a,
        (a + 1).clip(0),
        (a - 0.5).clip(0),
        b >= 0,
        b >= 1,
        zone == "east",
        zone == "north",
    ]
    X = np.column_stack([*columns, b - b.groupby(data.month).transform("mean")]).astype(float)
    expected = np.linalg.lstsq(X, data.y)[0]
    assert_allclose(model.predict(data), X @ expected, atol=1e-7)
    assert_allclose(model.coef[-5:], expected[-5:], atol=1e-7)
    assert_allclose(np.corrcoef(basis(model, data)[:, :3].T), np.eye(3), atol=1e-9)


@pytest.mark.parametrize(
    "options", [{"formula": EVERY_TERM}, {"smooth": True}, PAIRS, {"formula": "zone:a + sex"}]
)
def test_cross_validation_equals_a_plain_loop(options):
    data, lambdas, folds = table(), [0.1, 0.02], np.arange(240) % 3
    data.loc[::13, "a"], data.loc[5::17, "zone"] = np.nan, None
    data.loc[[0, 3], ["zone", "month", "count"]] = "south", 9, 12  # values that only one fold has
    weights, options = (
        1.0 + np.arange(240) % 4,
        options | {"missing": "impute", "lambdas": lambdas, "tol": 1e-9},
    )
    cv = sh.cross_validate(data, "y", folds, weights=weights, **options)
    for fold, scores in enumerate(cv.fold_scores):
        path, test = (
            sh.fit(data[folds != fold], "y", weights=weights[folds != fold], **options),
            data[folds == fold],
        )
        errors = [(test.y - model.predict(test, unseen="ignore")) ** 2 for model in path]
        assert_allclose(scores, np.average(errors, axis=1, weights=weights[folds == fold]), rtol=1e-5)


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_takes_curves_and_replays_them(family, tmp_path):
    data = table()[["a", "b", "sex", "y"]]
    y, random = data.pop("y").to_numpy(), np.random.default_rng(1)
    kind = FAMILIES[family].kind
    response = {"binary": y > 0.5, "classes": np.digitize(y, [0, 1])}.get(kind, random.poisson(np.exp(y)) + 1)
    if kind == "survival":
        response = sh.Survival(np.exp(-y), random.integers(0, 3, 240), event_value=1)
    cv = sh.cross_validate(data, response, 3, family=family, n_lambdas=6, lambda_min_ratio=0.03, **PAIRS)
    straight = sh.cross_validate(data, response, 3, family=family, n_lambdas=6, lambda_min_ratio=0.03)
    assert cv.mean.min() < straight.mean.min()
    model, new = cv.model("min"), table(30, 1)
    model.save(tmp_path / "model.json")
    for twin in (sh.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(twin.predict(new), model.predict(new))
    links = basis(model, new) @ model.coef + model.intercept - model.center
    assert_allclose(model.predict(new, kind="link"), links, atol=1e-10)


def test_a_saved_model_holds_no_cell(tmp_path):
    data = table(60)
    sh.fit(data, f"y ~ {EVERY_TERM}", lambdas=0.01)[0].save(tmp_path / "model.json")
    saved = []
    json.loads((tmp_path / "model.json").read_text(), parse_float=lambda text: saved.append(float(text)))
    cells = data[["a", "b", "c", "y"]].to_numpy().ravel()
    assert np.abs(np.subtract.outer(cells, saved)).min() > 1e-9


def test_curves_do_not_depend_on_units_and_weights_repeat_rows():
    data, new, options = (
        table(),
        table(40, 1),
        {"formula": "s(a) * s(c) + poly(b, 3)", "lambdas": 0.01, "tol": 1e-9},
    )
    weights = np.arange(240) % 3
    expected = sh.fit(data.loc[data.index.repeat(weights)], "y", **options)[0].predict(new)

    def converted(rows):
        return rows.assign(a=1.8 * rows.a + 1e6, b=rows.b * 1e-9 - 1e-6, c=rows.c * 2.54)

    model = sh.fit(converted(data), "y", weights=weights * 1e9, **options)[0]
    assert_allclose(model.predict(converted(new)), expected, atol=1e-5)


def test_the_penalty_straightens_a_line_and_drops_noise():
    data = table(2000).assign(y=lambda rows: 2 * rows.a + np.random.default_rng(1).normal(size=2000))
    model = sh.cross_validate(data, "y ~ s(a) + s(b) + steps(c)").model()
    assert [model.feature_names[j] for j in model.selected] == ["s(a)"]


@pytest.mark.parametrize("penalty", ["lasso", "ridge", "mcp", "group_lasso", "adaptive_lasso"])
@pytest.mark.parametrize("function", ["s", "steps"])
def test_monotone_shapes_stay_so_and_are_level_far_out(function, penalty):
    data, grid = table(), pd.DataFrame({"a": [-1e9, *np.linspace(-6, 6, 200), 1e9]})
    for direction, sign in (("increasing", 1), ("decreasing", -1)):
        formula = f"y ~ {function}(a, monotone='{direction}')"
        path = sh.fit(data.assign(y=sign * data.y), formula, penalty=penalty, lambdas=[0.1, 0.01])
        for model in (path[1], path.relaxed(0)[1]):
            rises = sign * np.diff(model.predict(grid))
            assert rises.min() > -1e-12 and rises.sum() > 0.5
            assert_allclose(rises[[0, -1]], 0, atol=1e-12)


def test_a_pair_enters_only_beside_its_main_effects():
    data = table(600)[["a", "b", "c", "y"]]
    data["y"] = data.a * data.b + 0.3 * np.random.default_rng(1).normal(size=600)
    data.loc[::11, "b"] = np.nan
    path, seen = sh.fit(data, "y", n_lambdas=8, lambda_min_ratio=0.02, missing="impute", **PAIRS), set()
    for index, model in enumerate(path):
        parts = model.explain(data)
        varying = {name for name in parts if parts[name].std() > 1e-9}
        assert all(set(name.split(":")) <= varying for name in varying)
        assert_allclose(parts.sum(axis=1), path.problem.design.eta(path.predictor([index]))[0, 0], atol=1e-10)
        seen |= varying
    assert "a:b" in seen
    assert parts["a:b"].var() > 0.6 * data.y.var() > 10 * parts["a"].var()
    sizes = dict(zip(model.training.variables.names, model.training.variables.sizes(model.coef), strict=True))
    assert sizes["a:b"] == pytest.approx(parts["a:b"].std(), rel=0.25)


def test_options_name_variables():
    data, formula = table(), "y ~ s(a) + steps(b) + log(c) + C(zone)"

    def kept(strength=1e3, **options):
        model = sh.fit(data, formula, lambdas=strength, **options)[0]
        return [own.variable.name for own in model.training.variables.fitted(model.coef)]

    assert kept(unpenalized=["a", "C(zone)"]) == kept(unpenalized=["s(a)", "zone"]) == ["a", "zone"]
    assert kept(penalty=sh.penalties.Lasso(factors={"c": 0})) == ["log(c)"]
    assert kept(1e-3, penalty=sh.penalties.Lasso(factors=[np.inf, 1, 1, np.inf])) == ["b", "log(c)"]
    assert kept(0.1, penalty="group_lasso") == ["a", "b", "zone"]
    assert kept(0.1, penalty=sh.penalties.GroupLasso({"a": "x", "log(c)": "x"})) == [
        "a",
        "b",
        "log(c)",
        "zone",
    ]


def test_ties_get_one_knot_or_band_and_few_values_one_each():
    data = table(400).assign(
        z=lambda rows: rows.c * (rows.a > 1), flag=lambda rows: 1 * (rows.b > 0), same=3.0
    )
    model = sh.fit(
        data, "y ~ s(z) + steps(count) + s(month) + s(flag) + s(same) + steps(same)", lambdas=0.01
    )[0]
    z, count, month, flag, *_ = (term[0].shape for term in model.training.schema.formula.terms)
    assert z.width == 11 and z.breaks[0] == 0 and (np.diff(z.breaks) > 0).all()
    assert count.cuts == tuple(np.unique(data["count"])[1:])
    assert (month.breaks.tolist(), flag.breaks.tolist()) == ([1, 2, 3, 4], [0, 1])


def test_bands_of_text_follow_their_numbers_or_their_list():
    data = table().assign(band=lambda rows: np.array([">35", "<25", "25-29", "30-35"])[rows.month - 1])
    assert sh.fit(data, "y ~ steps(band)", lambdas=1).training.schema.levels["band"] == (
        "<25",
        "25-29",
        "30-35",
        ">35",
    )
    listed = sh.fit(data, "y ~ steps(zone, levels=['west', 'south', 'east', 'north'])", lambdas=1)
    assert listed.feature_names == ("steps(zone)>=east", "steps(zone)>=north")
    with pytest.raises(sh.InputError, match="order of its levels"):
        sh.fit(data.astype({"zone": "category"}), "y ~ steps(zone)")


@pytest.mark.parametrize(
    "formula", ["s(a) * s(b) + s(c) + shop", "s(a) + s(b) + s(c) + sex + month", "s(a) + s(b) + s(c) + shop"]
)
@pytest.mark.parametrize("missing", ["error", "impute"])
def test_a_basis_that_is_never_built_gives_the_same_fit(formula, missing):
    data = table(9000).assign(shop=lambda rows: rows.index % 250, y=lambda rows: rows.y > 0.5)
    options = {"lambdas": [0.03, 0.01], "tol": 1e-8, "missing": missing}
    data["month"] += 10**7
    if missing == "impute":
        data.loc[::7, "a"] = np.nan
    path = sh.fit(data, "y", formula=formula, categorical="shop", **options)
    assert not path.problem.design.x.is_array
    X = path.training.matrix(data, "error").to_array()
    assert_allclose(path[1].predict(data), sh.fit(X, data.y, **options)[1].predict(X), atol=1e-6)


def test_arrays_and_estimators():
    data = table()
    X, y = data[["a", "b", "c"]].to_numpy(copy=True), data.y.to_numpy()
    expected = sh.fit(data, "y ~ s(a) + s(b) + s(c)", lambdas=0.05, unpenalized="b")[0].predict(data)
    assert_allclose(sh.fit(X, y, smooth=True, lambdas=0.05, unpenalized=[1])[0].predict(X), expected)
    assert_allclose(
        PenalizedRegressor(alpha=0.05, smooth=True, unpenalized=[1]).fit(X, y).predict(X), expected
    )
    predictors = data.drop(columns="y")
    assert (
        PenalizedClassifier(formula="s(a) + steps(b)", cv=3)
        .fit(predictors, y > 0.5)
        .score(predictors, y > 0.5)
        > 0.8
    )
    for cell, message in ((np.inf, "'x1' is infinite"), (np.nan, "missing in 'x1'")):
        X[7, 1] = cell
        with pytest.raises(sh.InputError, match=message):
            sh.fit(X, y, smooth=True)


def test_the_base_of_stepped_levels_has_the_most_exposure():
    data = table().assign(claims=lambda rows: rows["count"] + 3 * rows.grade.cat.codes)
    data["years"] = np.where(data.grade == "high", 9.0, 1.0)
    effects = sh.fit(data, "claims ~ steps(grade)", "poisson", exposure="years", lambdas=1e-3)[0].effects()
    effects = effects[effects.variable == "grade"]
    assert set(effects.base) == {"high"}
    assert_allclose(effects.share, data.groupby("grade", observed=True).years.sum() / data.years.sum())


def test_a_number_with_few_values_has_one_of_them_as_its_base():
    data = table().assign(flag=lambda rows: 1 * (rows.b > 1), dose=lambda rows: rows["count"].clip(0, 2) / 2)
    model = sh.fit(data.assign(y=data.y + data.dose), "y ~ flag + dose + a", smooth=True, lambdas=0.01)[0]
    bases = model.effects().groupby("variable").base.first()
    assert (bases["flag"], float(bases["dose"])) == ("0", data.dose.median())
    assert "a (curve)" in model.summary() and "flag (curve)" not in model.summary()


def test_sparse_columns_take_curves():
    random = np.random.default_rng(0)
    X = random.poisson(0.7, (80, 3)).astype(float)
    y, stored = np.sqrt(X[:, 0]) + random.normal(size=80), scipy.sparse.csr_array(X)
    expected = sh.fit(X, y, smooth=True, lambdas=0.02)[0].predict(X)
    assert_allclose(sh.fit(stored, y, smooth=True, lambdas=0.02)[0].predict(stored), expected)
