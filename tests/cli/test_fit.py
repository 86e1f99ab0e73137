import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Lasso

import shrinkage as sh
from shrinkage.families import FAMILIES
from shrinkage.penalties import PENALTIES

DIABETES = "fit diabetes.csv --target progression"
MIXED = "fit mixed.csv --drop 'y_*'"


def coefficients(result):
    return np.array(list(result["coefficients"].values()))


def test_the_main_job_agrees_with_scikit_learn(run):
    outcome = run(f"{DIABETES} --json")
    result, table = outcome.json, pd.read_csv("diabetes.csv")
    X = table.drop(columns="progression")
    peer = Lasso(result["lambda"], tol=1e-13, max_iter=10**6).fit(X / X.std(ddof=0), table["progression"])
    assert list(result["coefficients"]) == list(X)
    assert_allclose(list(result["per_sd"].values()), peer.coef_, atol=1e-7)
    assert_allclose(coefficients(result), peer.coef_ / X.std(ddof=0), atol=1e-7)
    assert result["intercept"] == pytest.approx(peer.intercept_)
    assert result["lambda_min"] < result["lambda_1se"] == result["lambda"]
    assert "gaussian family" in outcome.err
    assert all(word in run(DIABETES).out for word in ("1se", "min", "bmi", "certified"))


def test_help_loads_nothing_heavy_and_a_pipe_works(run):
    command = [sys.executable, "-X", "importtime", "-m", "shrinkage", "fit"]
    shown = subprocess.run([*command, "--help"], capture_output=True, text=True, check=True)
    assert "Examples" in shown.stdout
    assert not any(name in shown.stderr for name in ("numpy", "pyarrow", "numba"))
    with Path("diabetes.csv").open() as file:
        piped = subprocess.run(
            [*command, "-", "-y", "progression"], stdin=file, capture_output=True, text=True
        )
    assert piped.stdout == run(DIABETES).out
    assert not any(f" {name}\n" in piped.stderr for name in ("pandas", "sklearn", "matplotlib"))


@pytest.mark.parametrize(
    ("options", "family"),
    [
        ("-y y_amount", "gaussian"),
        ("-y y_amount,y_count", "gaussian"),
        ("-y y_label", "binomial"),
        ("-y y_kind", "multinomial"),
        ("-y y_count --exposure y_amount", "poisson"),
        ("-y y_count --family negative-binomial", "negative_binomial"),
        ("-y y_amount --family gamma", "gamma"),
        ("-y y_count --power 1.2", "tweedie"),
        ("--time y_amount --event y_label --event-value yes --strata y_kind --ties breslow", "cox"),
    ],
)
def test_every_family_is_fitted_saved_and_scored(run, mixed, options, family):
    result = run(
        f"{MIXED} {options} --folds 3 --n-lambdas 10 --save model.json --json -o coefficients.csv"
    ).json
    assert (result["family"], result["converged"]) == (family, True)
    mixed.iloc[:, ::-1].to_csv("new.csv", index=False, sep=";", decimal=",")
    predicted, expected = run("predict model.json new.csv").table, sh.load("model.json").predict(mixed)
    assert_allclose(predicted.select_dtypes("number").squeeze(), expected, rtol=1e-10)
    written = pd.read_csv("coefficients.csv").query("feature != '(intercept)'")["coefficient"]
    assert_allclose(written, coefficients(result).ravel())


def test_help_names_every_family_and_penalty(run):
    shown = run("fit --help").out
    assert all(name in shown for name in (*FAMILIES, *PENALTIES))


@pytest.mark.parametrize(
    ("options", "penalty"),
    [
        *((f"--penalty {name}", name) for name in PENALTIES),
        ("--l1-ratio 0.2", sh.penalties.ElasticNet(0.2)),
        ("--penalty mcp --gamma 9", sh.penalties.MCP(9)),
        ("--penalty adaptive_lasso --adaptive-power 2", sh.penalties.AdaptiveLasso(2)),
        (
            "--together 's[1-6]*' --together age,sex --within 0.1",
            sh.penalties.GroupLasso(list("aabcssssss"), 0.1),
        ),
        ("--factor age=0,bmi=3", sh.penalties.Lasso(factors=[0, 1, 3, *[1] * 7])),
        ("--lower 0,sex=-1 --upper 5", sh.penalties.Lasso(lower=[0, -1, *[0] * 8], upper=5)),
    ],
    ids=str,
)
def test_penalties_are_those_of_the_library(run, options, penalty):
    expected = sh.fit("diabetes.csv", "progression", penalty=penalty, lambdas=[2])[0].coef
    assert_allclose(coefficients(run(f"{DIABETES} --lambda 2 --json {options}").json), expected)


def test_ways_to_choose_lambda_are_those_of_the_library(run):
    data = ("diabetes.csv", "progression")
    path, relaxed = sh.fit(*data), sh.cross_validate(*data, 3, relax=True, l1_ratio=[0.5, 1])
    ways = {
        "--criterion bic": path.select("bic"),
        "--fraction 0.4": path.at(fraction=0.4),
        "--df 5": sh.fit(*data, penalty="ridge").at(df=5),
        "--l1 900 --l2 10": path.at(l1=900, l2=10),
        "--rule min --repeats 2 --seed 3": sh.cross_validate(*data, repeats=2, seed=3).model("min"),
        "--folds blocked --n-folds 4 --gap 9": sh.cross_validate(*data, "blocked", n_folds=4, gap=9).model(),
        "--groups age --metric mae": sh.cross_validate(*data, groups="age", metric="mae").model(),
        "--folds sex --lambdas 1,9,3": sh.cross_validate(*data, "sex", lambdas=[1, 3, 9]).model(),
        "--relax --l1-ratio 0.5,1 --folds 3": relaxed.model(),
    }
    for options, model in ways.items():
        assert_allclose(coefficients(run(f"{DIABETES} --json {options}").json), model.coef, err_msg=options)


def test_stored_data_gives_the_same_fit_under_a_memory_budget(run):
    table = pd.read_csv("diabetes.csv")
    table.to_parquet("data.parquet")
    np.save("X.npy", table.iloc[:, :-1].to_numpy())
    np.save("y.npy", table["progression"].to_numpy())
    expected = run(f"{DIABETES} --json --save model.json").json
    predictions = run("predict model.json diabetes.csv").table["prediction"]
    for data, target in (("data.parquet", "progression"), ("X.npy", "y.npy")):
        result = run(f"fit {data} -y {target} --memory 50kB --json --save model.json").json
        assert_allclose(coefficients(result), coefficients(expected), atol=1e-8)
        assert_allclose(run(f"predict model.json {data} --memory 50kB").table["prediction"], predictions)
    assert "overwrite" in run("fit X.npy -y y.npy --save y.npy", 2).err


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit diabetes.csv", "--target"),
        ("fit absent.csv -y a", "no file 'absent.csv'"),
        ("fit diabetes.csv -y progresion", "Did you mean 'progression'"),
        (f"{DIABETES} --drop bmii", "Did you mean 'bmi'"),
        (f"{DIABETES} --family gausian", "Did you mean 'gaussian'"),
        (f"{DIABETES} --penalty ridge --gamma 3", "takes no --gamma"),
        (f"{DIABETES} --lambda 1 --folds 5", "--folds needs cross-validation"),
        (f"{DIABETES} --lambda 1 --criterion bic", "both choose"),
        (f"{DIABETES} --lambdas a", "takes numbers"),
        (f"{DIABETES} --folds 1", "--folds"),
        (f"{DIABETES} --save ./diabetes.csv", "overwrite an input"),
        (f"{DIABETES} --edges mixed.csv -o mixed.csv", "overwrite an input"),
        (f"{DIABETES} --na agee=99", "Did you mean 'age'"),
        (f"{DIABETES} --save a.html --report a.html", "both name"),
        (f"{DIABETES} --save absent/model.json", "folder that exists"),
        (f"{DIABETES} --save model.json --report report.txt", ".html"),
        (f"{DIABETES} --save model.json --output table.xlsx", ".csv"),
        (f"{DIABETES} --output table.dta", ".csv"),
        ("fit mixed.csv -y y_count --drop 'y_*' --weights z", "in data row"),
        (f"{DIABETES} --event sex", "--event-value"),
        (f"{DIABETES} --family poisson --event sex", "survival family"),
        ("predict diabetes.csv mixed.csv", "not a saved model"),
        ("explore --target y", "need a file"),
    ],
)
def test_bad_input_exits_2_with_the_cause_and_writes_nothing(run, command, message):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    outcome = run(command, 2)
    assert message in outcome.err
    assert not outcome.out
    assert before == {path: path.read_bytes() for path in Path().iterdir()}


def test_names_cannot_steer_the_terminal_and_row_numbers_are_pointed_out(run, mixed):
    mixed[["x", "y_amount"]].rename(columns={"x": "\x1b[2Jx"}).to_csv("odd.csv", index_label="id")
    outcome = run("fit odd.csv -y y_amount")
    assert "\\x1b[2Jx" in outcome.out
    assert "Not among the predictors: 'id'" in outcome.err
    mixed[["x", "y_amount"]].to_csv("trend.csv", index_label="day")
    assert "'day' only numbers the rows" in run("fit trend.csv -y y_amount --lambda 1").err


def test_a_misspelt_kind_of_folds_gets_a_suggestion(run):
    assert "Did you mean 'blocked'?" in run("fit diabetes.csv -y progression --folds blokced", 2).err


def test_json_names_the_criterion(run):
    assert run("fit diabetes.csv -y progression --criterion bic --json").json["rule"] == "bic"


def test_cross_validation_at_lambda_zero_uses_contrasts(run):
    fit = "fit mixed.csv -y y_amount --drop 'y_*' --together x,city --json"
    validated, alone = (run(f"{fit} {option} 0").json["coefficients"] for option in ("--lambdas", "--lambda"))
    assert "city=a" not in validated
    assert validated == pytest.approx(alone)


@pytest.mark.parametrize("options", ["--frequency-weights", "--lambda 1 --n-lambdas 5"])
def test_an_option_that_would_be_ignored_is_refused(run, options):
    assert "Leave" in run(f"fit diabetes.csv -y progression {options}", 2).err


def test_a_formula_and_smooth_fit_what_python_does(run, mixed):
    formula = "y_count ~ s(x) + steps(z, bands=4) + C(site)"
    run(f"fit mixed.csv --formula '{formula}' --family poisson --lambda 0.05 --save model.json")
    expected = sh.fit(mixed, formula, "poisson", lambdas=0.05)[0].predict(mixed)
    assert_allclose(run("predict model.json mixed.csv").table["prediction"], expected)
    survival = "--formula 'Survival(y_amount, y_label, event_value=yes) ~ s(x) + u' --lambda 0.1 --json"
    assert run(f"fit mixed.csv {survival}").json["family"] == "cox"
    result = run(f"{MIXED} -y y_amount --smooth --interact x:z --lambda 0.05 --json").json
    expected = sh.fit(mixed, "y_amount", drop="y_*", smooth=True, interactions=["x:z"], lambdas=0.05)[0]
    assert_allclose(coefficients(result), expected.coef, atol=1e-6)
    assert "so does --target" in run("fit mixed.csv --formula 'x ~ z' -y u", status=2).err
