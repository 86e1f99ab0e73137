"""`shrinkage export`."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import shrinkage as sh


@pytest.fixture
def model(run, mixed):
    rows = mixed.assign(city=mixed.city.replace("b", "=1+1"), years=1 + mixed.u**2)
    rows = rows[["x", "city", "years", "y_count"]]
    model = sh.fit(rows, "y_count", "poisson", exposure="years", lambdas=0.001)[0]
    model.save("model.json")
    return rows, model


def test_the_query_runs(run, model):
    rows, model = model
    run("export model.json --to sql --table main.cars --dialect sqlite --keep x --exposure 1 -o score.sql")
    with closing(sqlite3.connect(":memory:")) as database:
        rows.to_sql("cars", database)
        scored = pd.read_sql(Path("score.sql").read_text(), database)
    assert_allclose(scored, pd.DataFrame({"prediction": model.predict(rows, exposure=1), "x": rows.x}))
    assert run("export model.json --to sql").out == model.to_sql() + ";\n"


def test_the_table_is_that_of_effects_and_holds_no_formula(run, model):
    written = run("export model.json --to table --base city=c --base x=2").table
    assert_allclose(written.ratio, model[1].effects({"city": "c", "x": 2}).ratio)
    assert "'=1+1" in written.level.tolist()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--to excel", "sql"),
        ("--to table --dialect sqlite", "no meaning"),
        ("--to table --base city", "area=C"),
        ("--to sql --dialect nonesuch -o out.sql", "--dialect"),
        ("--to sql -o model.json", "overwrite"),
    ],
)
def test_slips_are_named(run, model, options, message):
    assert message in run(f"export model.json {options}", 2).err
    assert not Path("out.sql").exists()
