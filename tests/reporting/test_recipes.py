"""The call and the command on a page give its model again, and hold no row."""

import shlex

import numpy as np
import pandas as pd
import pytest

import shrinkage as sh
from shrinkage.cli import main
from shrinkage.families import Binomial, Cox, NegativeBinomial, Ordinal, Quantile, Tweedie
from shrinkage.penalties import MCP, AdaptiveLasso, Lasso
from shrinkage.reporting.recipe import recipe_of_lambda, recipe_of_rule

ODD = "dose, 'mg' $HOME"


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(120, 3)).round(3), columns=["a", "b", ODD])
    table = table.assign(
        zone=random.integers(3, size=120), site=np.arange(120) % 6, w=random.integers(1, 4, 120)
    )
    table["y"] = 1 + random.poisson(np.exp(1 + table.a / 2 - table[ODD] / 2 + table.zone / 3))
    table["state"] = np.array(["well", "sick", "dead"])[np.digitize(table.y, [3, 6])]
    table["ill"] = np.where(table.y > 4, "yes", "no")
    table.to_csv("data.csv", index=False)
    return table


def run_command(line):
    with pytest.raises(SystemExit) as stopped:
        main([*shlex.split(line)[1:], "--save", "model.json"])
    assert stopped.value.code == 0
    return sh.load("model.json")


def run_python(text, **variables):
    exec(text, variables)
    return variables["model"]


@pytest.mark.parametrize(
    ("y", "options"),
    [
        (
            "y",
            {"categorical": ["zone"], "unpenalized": [ODD], "standardize": False, "weights": "w", "seed": 4},
        ),
        ("y", {"family": Tweedie(1.2), "exposure": "w", "groups": "site", "interactions": ["a:b"]}),
        ("y", {"family": NegativeBinomial(3), "folds": "site", "penalty": MCP(2.5)}),
        ("y", {"l1_ratio": [0.3, 0.9], "folds": "blocked", "n_folds": 3, "gap": 2}),
        ("y", {"penalty": Lasso(lower={ODD: -0.5}, upper=2, factors={"b": np.inf}), "intercept": False}),
        ("y", {"penalty": AdaptiveLasso(power=2), "metric": "mae", "repeats": 2}),
        ("y", {"family": Quantile([0.2, 0.8])}),
        ("ill", {"family": Binomial("probit", positive="no"), "drop": ["y", "state"]}),
        ("state", {"family": Ordinal(("well", "sick", "dead")), "drop": ["y", "ill"]}),
        (["a", "b"], {}),
        (
            sh.Survival("y", "ill", strata="zone", event_value="no"),
            {"family": Cox("breslow"), "drop": ["state"]},
        ),
        ("y ~ s(a) + C(zone) + log(w)", {"family": "poisson", "drop": ()}),
    ],
)
def test_both_texts_give_the_model(table, y, options):
    options = {"folds": 3, "n_lambdas": 8, "drop": ["state", "ill"]} | options
    cv = sh.cross_validate(table, y, **options)
    (python,), (command,), _ = recipe_of_rule(cv, None, "min")
    for model in (run_python(python, table=table), run_command(command)):
        assert model.lambda_ == pytest.approx(cv.lambda_min, rel=1e-9)
        np.testing.assert_allclose(model.coef, cv.model("min").coef, atol=1e-8)

    if "l1_ratio" not in options:
        python, command = (repr(cv.lambda_min).join(parts) for parts in recipe_of_lambda(cv, None)[:2])
        for model in (run_python(python, table=table), run_command(command)):
            assert model.lambda_ == cv.lambda_min
            np.testing.assert_allclose(model.coef, cv.model("min").coef, atol=2e-3)


def test_vectors_are_named_and_never_written(table):
    X, y, weights = table[["a", "b"]].to_numpy(), table.y + 0.123456, table.w + 0.654321
    cv = sh.cross_validate(X, y, table.site.tolist(), weights=weights, n_lambdas=5)
    (python,), (command,), remarks = recipe_of_rule(cv, None, "min")
    assert remarks[0] == "Give your own X, y, folds and weights." and len(python + command) < 300
    vectors = {"X": X, "y": y, "weights": weights, "folds": table.site}
    for name, values in vectors.items():
        np.save(name, values)
    for model in (run_python(python, **vectors), run_command(command)):
        np.testing.assert_allclose(model.coef, cv.model("min").coef)


def test_no_command_is_better_than_a_wrong_one(table):
    cv = sh.cross_validate(table[["a", "b", "y"]], "y", 3, relax=[0.3], n_lambdas=5)
    recipe = recipe_of_rule(cv, None, None)
    assert recipe.command == [] and "relax" in recipe.remarks[1] and "relax=[0.3]" in recipe.python[0]


def test_a_report_from_the_command_line_repeats_how_its_file_was_read(
    blank_pictures, table, text_of, tmp_path
):
    table.assign(b=table.b.mask(table.w == 1, -99)).to_csv("my file.txt", sep="\t", decimal=",", index=False)
    model = run_command(
        "shrinkage fit 'my file.txt' -y y --separator tab --na=-99 --missing impute --drop 'st*',ill --folds 3 "
        "--together a,b --factor 2 --factor w=1 --n-lambdas 8 --report r.html --include compare"
    )
    python, command = (text_of(tmp_path / "r.html", f'code class="{kind}"') for kind in ("python", "command"))
    for again in (run_python(python), run_command(command)):
        np.testing.assert_array_equal(again.coef, model.coef)
    assert "Which method suits" in text_of(tmp_path / "r.html")


def test_a_candidate_has_a_call_of_its_own(table):
    cv = sh.cross_validate(table[["a", "b", "y"]], "y", 3, l1_ratio=[0.1, 1], relax=[0, 1], n_lambdas=5)
    for candidate in cv.candidates:
        model = run_python(recipe_of_rule(candidate, None, "min").python[0], table=table[["a", "b", "y"]])
        np.testing.assert_allclose(model.coef, candidate.model("min").coef, atol=1e-6)
