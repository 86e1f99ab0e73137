import json
from pathlib import Path

import pandas as pd
import statsmodels.api as sm
from numpy.testing import assert_allclose

import shrinkage as sh

DATA = "diabetes.csv --target progression"


def test_compare(run):
    result = run(f"compare {DATA} --folds 3 --penalty mcp --json --save model.json").json
    expected = sh.compare("diabetes.csv", "progression", 3, penalties=["mcp"])
    assert result["verdict"] == expected.verdict
    assert_allclose([row["mean"] for row in result["methods"]], expected.mean)
    assert_allclose(sh.load("model.json").coef, expected.model().coef)


def test_debiasing_tall_data_is_near_least_squares(run):
    assert "bmi" in run(f"debias {DATA} --columns bmi,bp --adjust bh -o tests.csv").out
    table, found = pd.read_csv("diabetes.csv"), pd.read_csv("tests.csv")
    classical = sm.OLS(table.pop("progression"), sm.add_constant(table)).fit()
    assert_allclose(found["estimate"], classical.params[["bmi", "bp"]], rtol=0.05)
    assert_allclose(found["se"], classical.bse[["bmi", "bp"]], rtol=0.05)


def test_stability(run):
    result = run(f"stability {DATA} --pairs 10 --block 4 --seed 2 --json").json
    expected = sh.stability_selection("diabetes.csv", "progression", pairs=10, block=4, seed=2)
    assert_allclose([row["probability"] for row in result["features"]], expected.probability)
    assert "bmi" in result["selected"]


def test_dropped_rows_are_reported(run, mixed):
    mixed.assign(z=mixed["z"].where(mixed.index > 6)).to_csv("gaps.csv", index=False)
    command = "stability gaps.csv -y y_amount --drop 'y_*' --groups site --pairs 2 --missing drop"
    assert "7 incomplete rows were dropped" in run(command).out
    assert json.loads(run(f"{command} --json").out)["n_dropped"] == 7


def test_pages_are_written_without_a_browser(run, monkeypatch):
    opened = []
    monkeypatch.setattr("webbrowser.open", lambda *arguments, **options: opened.append(arguments))
    assert run("explore -o lesson.html --resamples 2").out.strip().endswith("lesson.html")
    run(f"explore {DATA} -o page.html --resamples 2 --folds 3")
    run(f"fit {DATA} --report report.html")
    pages = [Path(f"{name}.html").read_text(encoding="utf-8") for name in ("lesson", "page", "report")]
    assert ['"bmi"' in page for page in pages] == [False, True, True]
    assert not opened
