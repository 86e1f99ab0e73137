"""A query gives what `predict` does. SHRINKAGE_POSTGRES, a connection string for psql, adds a real PostgreSQL."""

import io
import os
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from outside_family import Probit
from shipping_problems import CASES, CITY, PRICE, fitted, table

import shrinkage as sh

NAME = 'new "rows"; --'
DIALECTS = ["duckdb", "sqlite", *(["postgres"] if "SHRINKAGE_POSTGRES" in os.environ else [])]
# These have the link of another family, so one database is enough.
SHARED_LINKS = ("huber", "quantile", "negative_binomial", "gamma", "tweedie", "fine_gray")
DUCKDB = duckdb.connect(config={"threads": 1})
pytestmark = pytest.mark.filterwarnings("ignore:Some values lie far", "ignore:In some rows nothing")


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def scored(model, rows, dialect, **options):
    rows, query = (
        rows.assign(id=np.arange(len(rows))),
        model.to_sql(NAME, dialect, **options) + " ORDER BY id",
    )
    if dialect == "duckdb":
        with closing(DUCKDB.cursor()) as database:
            # Arrow keeps NaN apart from NULL.
            cells = {name: pa.array(own, from_pandas=own.dtype.kind != "f") for name, own in rows.items()}
            database.from_arrow(pa.table(cells)).create_view("given", replace=True)
            return database.sql(f"CREATE TEMP TABLE {quoted(NAME)} AS FROM given; {query}").df()
    if dialect == "sqlite":
        with closing(sqlite3.connect(":memory:")) as database:
            rows.to_sql(NAME, database, index=False)
            return pd.read_sql(query, database)
    kinds = {"f": "double precision", "i": "bigint", "b": "boolean"}
    types = ["real" if own == np.float32 else kinds.get(own.kind, "text") for own in rows.dtypes]
    columns = ", ".join(f"{quoted(name)} {own}" for name, own in zip(rows, types, strict=True))
    script = f"""CREATE TEMP TABLE {quoted(NAME)} ({columns}); SET jit = off;
COPY {quoted(NAME)} FROM STDIN CSV;\n{rows.to_csv(header=False, index=False)}\\.\n{query};"""
    command = ["psql", "-X", "-q", "--csv", "-v", "ON_ERROR_STOP=1", os.environ["SHRINKAGE_POSTGRES"]]
    done = subprocess.run(command, input=script, capture_output=True, encoding="utf-8", check=False)
    assert not done.returncode, done.stderr
    return pd.read_csv(io.StringIO(done.stdout))


def assert_agrees(model, rows, dialect, **options):
    result, expected = scored(model, rows, dialect, **options), model.predict(rows, **options)
    found = result.prediction if expected.ndim == 1 else result.filter(regex="^(probability|prediction)_")
    assert_allclose(
        found if expected.ndim == 1 else found.iloc[:, : expected.shape[1]], expected, 1e-10, 1e-14
    )
    if expected.ndim == 2 and model.classes:
        assert result.prediction.tolist() == model.predict(rows, kind="class", **options).tolist()


@pytest.mark.parametrize(
    ("name", "gaps", "dialect"),
    [(*case, own) for case in CASES for own in DIALECTS if own == "sqlite" or case[0] not in SHARED_LINKS],
)
def test_a_query_equals_predict(name, gaps, dialect):
    rows = table(1, gaps, 60)
    rows.loc[:3, "link"] = [-3000, -40, 40, 3000]  # far into both tails of the link
    rows.loc[4:7, CITY] = [" New \t York ", "cafe\u0301", "Atlantis", "" if gaps else "O'Brien"]
    rows.loc[8, "zone"] = 99
    rows.loc[9:11, CITY] = ["NEW YORK", "CAFÉ", "o'brien"]
    assert_agrees(fitted(name, gaps)[1], rows, dialect, unseen="ignore")


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("gaps", [False, True], ids=["complete", "gaps"])
@pytest.mark.parametrize("name", ["multinomial", "bands"])
def test_a_row_that_predict_refuses_is_null(name, gaps, dialect):
    model, rows = fitted(name, gaps)[1], table(1, rows=20)
    rows.loc[0, CITY], rows.loc[1, CITY], rows.loc[2, PRICE] = "Atlantis", None, np.nan
    refused = 1 if gaps else 3
    assert scored(model, rows, dialect).prediction.isna().tolist() == [True] * refused + [False] * (
        20 - refused
    )
    assert_agrees(model, rows[refused:], dialect)


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("missing", ["error", "impute"])
def test_a_logarithm_that_is_not_defined_gives_null(dialect, missing):
    formula, rows = "count ~ steps(log(age)) + sqrt(link + 9)", table(1, rows=6)
    model = sh.fit(table(), formula, "poisson", exposure="years", lambdas=0.01, missing=missing)[0]
    rows.loc[0, "age"], rows.loc[1, "link"], rows.loc[2, "years"] = 0, -10, 0
    assert scored(model, rows, dialect).prediction.isna().tolist() == [True] * 3 + [False] * 3


@pytest.mark.parametrize("dialect", DIALECTS[1:])  # SQLite allows a depth of 1,000
def test_arrays_empty_models_and_long_sums(dialect):
    random = np.random.default_rng(0)
    X = random.normal(size=(5, 1010)).astype(np.float32)
    rows = pd.DataFrame(X).add_prefix("x")
    for model in (sh.fit(X, X[:, 0], penalty="ridge", lambdas=1)[0], sh.fit(X, X[:, 0], n_lambdas=2)[0]):
        assert_allclose(scored(model, rows, dialect, keep="id").prediction, model.predict(X), 1e-10)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_levels_that_differ_only_in_case_stay_apart(dialect):
    rows = pd.DataFrame({"gene": ["AA", "Aa", "aa"] * 5, "y": [0.0, 1, 3] * 5})
    model = sh.fit(rows, "y", categorical=["gene"], lambdas=0)[0]
    result = scored(model, rows, dialect)
    assert_allclose(result.prediction, rows.y, atol=1e-10)
    assert list(result) == ["prediction", "prediction_link", "gene", "y", "id"]


def test_a_query_keeps_the_columns_asked_for_and_takes_another_exposure():
    model, rows = fitted("poisson")[1], table(1, rows=10).assign(prediction=-1.0)
    assert list(scored(model, rows, "sqlite", keep=["id", CITY])) == ["prediction", "id", CITY]
    assert_agrees(model, rows, "duckdb", exposure=1, offset="link")
    with pytest.raises(Exception, match="no such column"):
        scored(model, rows.drop(columns=CITY), "sqlite")


def test_what_a_query_cannot_do_is_refused():
    rows, model = table(), fitted("poisson")[1]
    X = rows[["age", "link"]].to_numpy()
    for message, call in {
        "earlier rows of 'link'": sh.fit(rows, "amount ~ lag(link, 1, 2)", lambdas=0)[0].to_sql,
        "link_name": sh.fit(X, rows.flag, family=Probit(), lambdas=0.01)[0].to_sql,
        "needs it too": sh.fit(X, rows["count"], "poisson", exposure=rows.years, lambdas=0.01)[0].to_sql,
        "letter case": sh.fit(rows.rename(columns={"link": "AGE"})[["age", "AGE"]], rows.amount, lambdas=0)[
            0
        ].to_sql,
        "dialect": lambda: model.to_sql(dialect="postgrs"),
        "table": lambda: model.to_sql(table="a..b"),
        "positive number": lambda: model.to_sql(exposure=0),
    }.items():
        with pytest.raises(sh.InputError, match=message):
            call()


def test_the_pricing_example(shared_table, tmp_path, monkeypatch):
    policies = shared_table("datacar.csv.gz")[:12_000]
    page = (Path(__file__).parents[2] / "docs" / "examples" / "pricing.md").read_text()
    code, names = page.split("```py\n")[1].split("```")[0], {}
    monkeypatch.chdir(tmp_path)
    policies.to_csv("datacar.csv", index=False)
    exec(code, names)
    assert len(code.splitlines()) <= 8 and len(pd.read_csv("rating.csv")) > 2
    assert_allclose(duckdb.sql(names["query"]).df().prediction, names["model"].predict(policies), 1e-10)
