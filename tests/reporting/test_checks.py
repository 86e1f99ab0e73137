"""Plots and pages judge a model as it was fitted, and name its class but no idle level."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import shrinkage as sh
from shrinkage.cli import main
from shrinkage.reporting import checks


@pytest.fixture(scope="module")
def policies():
    random = np.random.default_rng(0)
    x, years, w = random.normal(size=400), random.uniform(0.1, 5, 400), random.choice([0, 1, 20], 400)
    claims = 1 + random.poisson(years * np.exp(0.5 * x + (w == 20)))
    return pd.DataFrame({"x": x, "years": years, "w": w, "claims": claims})


@pytest.mark.parametrize("family", ["poisson", "negative_binomial", "gamma", "tweedie"])
@pytest.mark.parametrize("role", ["exposure", "offset"])
def test_an_intercept_alone_shows_no_lift(policies, family, role):
    table = policies if role == "exposure" else policies.assign(years=np.log(policies.years))
    model = sh.fit(table, "claims", family, weights="w", lambdas=1e4, **{role: "years"})[0]
    points = model.plot("calibration", table).lines[0].get_xydata()
    rate = policies.w @ policies.claims / (policies.w @ policies.years)
    assert_allclose(points, [[np.exp(model.intercept), rate]])


def test_a_weighted_model_is_not_judged_without_weights(policies):
    X, y, w = policies[["x"]].to_numpy(), policies.claims, policies.w
    model = sh.fit(X, y, weights=w, lambdas=0)[0]
    for kind in ("calibration", "residuals"):
        with pytest.raises(sh.InputError, match="give `weights`"):
            model.plot(kind, X, y)
        for given in ({"y": y[::-1], "weights": 1}, {"y": y, "weights": w[::-1]}):
            with pytest.raises(sh.InputError, match="another order"):
                model.plot(kind, policies[["x"]], **given)


def test_residuals_of_rates_are_those_of_a_weighted_glm(policies):
    model = sh.fit(policies, "claims", "tweedie", weights="w", exposure="years", lambdas=0, tol=1e-9)[0]
    used = policies[policies.w > 0]
    family, weights = sm.families.Tweedie(var_power=1.5), used.w * used.years
    theirs = sm.GLM(used.claims / used.years, sm.add_constant(used.x), family, var_weights=weights).fit()
    assert_allclose(model.plot("residuals", policies).lines[1].get_ydata(), theirs.resid_deviance, atol=1e-3)


def test_survival_curves_stop_with_their_strata(veteran, monkeypatch):
    y = sh.Survival("time", "status", strata="celltype")
    model, ends = sh.fit(veteran, y, "cox", lambdas=0.05)[0], veteran.groupby("celltype").time.max()
    rows = veteran.groupby("celltype").head(1)
    for line, stratum in zip(model.plot("survival", rows).lines, rows.celltype, strict=False):
        assert (np.isnan(line.get_ydata()) == (line.get_xdata() > ends[stratum])).all()
    monkeypatch.setattr(checks, "_SURVIVAL_CELLS", 5000)
    curve, estimate = (line.get_ydata() for line in model.plot("survival", veteran, y, groups=1).lines[:2])
    assert_allclose(curve, estimate, atol=0.05)


def test_every_output_names_the_class_and_pages_name_no_idle_level(blank_pictures, tmp_path, capsys):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"x": random.normal(size=200), "idle": random.normal(size=200)})
    table["town"] = random.choice(["Secretville", "Hiddenham", "Quietby"], 200)
    table["y"] = np.where(2 * table.x + random.logistic(size=200) > 0, "sick", "healthy")
    penalty = sh.penalties.Lasso(factors={"town": np.inf})
    options = {"family": "binomial", "penalty": penalty, "folds": 3, "lambdas": [0.3, 0.2, 0.1]}
    cv = sh.cross_validate(table, "y", **options)
    model = cv.model()
    for result in (cv, cv.path, model):
        assert "positive class: 'sick'" in result.summary()
    assert set(model.to_frame()["class"]) == {"sick"}
    for ax in (
        model.plot(),
        cv.plot("path"),
        model.plot("residuals", table),
        model.plot("calibration", table),
    ):
        assert "sick" in ax.get_xlabel() + ax.get_ylabel()
    assert "sick" in sh.debias(table, "y", family="binomial").plot().get_xlabel()
    explorer = sh.explore(table, "y", tmp_path / "b.html", show=False, resamples=2, **options)
    for page in (cv.report(tmp_path / "a.html"), explorer):
        text = page.read_text(encoding="utf-8")
        assert "class “sick”" in text
        assert '"1":"idle"' in text
        assert not any(town in text for town in set(table.town))
    table.to_csv(rows := tmp_path / "rows.csv", index=False)
    with pytest.raises(SystemExit):
        main(["fit", str(rows), "--target", "y", "--json", "--output", str(tmp_path / "out.csv")])
    assert json.loads(capsys.readouterr().out)["positive_class"] == "sick"
    assert set(pd.read_csv(tmp_path / "out.csv")["class"]) == {"sick"}
