"""An error carries its place, and each front end words it."""

import pickle

import numpy as np
import pandas as pd
import pytest

import shrinkage as sh
from shrinkage.cli.console import WORDING
from shrinkage.sklearn import PenalizedRegressor

RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame(RANDOM.normal(size=(30, 3)), columns=["a", "b", "y"])


def refusal(function, *arguments, **options):
    with pytest.raises(sh.InputError) as caught:
        function(*arguments, **options)
    return caught.value


def test_an_error_carries_the_users_own_row_through_pickling():
    table = TABLE.assign(w=1.0)
    table.loc[2, "a"], table.loc[7, "w"] = np.nan, -1
    error = refusal(sh.fit, table, "y", weights="w", missing="drop")
    copy = pickle.loads(pickle.dumps(error))
    assert (copy.row, str(copy)) == (7, str(error))
    assert "in row 7 (counting from 0)" in str(copy) and "in data row 8" in WORDING.message(copy)


def test_an_error_carries_its_column_or_option():
    x = TABLE.to_numpy(copy=True)
    x[4, 1] = np.inf
    assert [
        (error.row, error.column, error.option)
        for error in (
            refusal(sh.fit, x, TABLE.y),
            refusal(sh.fit, TABLE.assign(b=x[:, 1]), "y"),
            refusal(sh.fit, TABLE, "y", solver="newton"),
        )
    ] == [(4, 1, None), (4, "b", None), (None, None, "solver")]


def test_a_cell_that_reads_like_a_row_number_is_quoted_as_it_is():
    cells = ["1.5"] * 29 + ["x in row 3 (counting from 0)"]
    message = WORDING.message(refusal(sh.fit, TABLE.assign(b=cells), "y"))
    assert f"{cells[-1]!r} in data row 30" in message


def test_the_command_line_spells_options_beside_a_stray_backtick():
    text = "'o`clock' needs `missing='drop'`, `na_values=['-9', 'a b']` or `penalty=Lasso()`."
    assert WORDING.part(text) == "'o`clock' needs --missing drop, --na='-9,a b' or `penalty=Lasso()`."


@pytest.mark.parametrize(
    "column",
    [
        pd.date_range("2020", periods=30),
        [f"person {i}" for i in range(30)],
        [[1]] * 30,
        [np.nan] * 30,
        [np.nan, *range(29)],
    ],
)
def test_an_estimator_suggests_no_option_that_it_lacks(column):
    X = TABLE[["a"]].assign(b=column)
    assert "drop" in str(refusal(sh.fit, X, TABLE.y))
    assert "drop" not in str(refusal(PenalizedRegressor(alpha=0.1).fit, X, TABLE.y))


def test_an_estimator_calls_options_by_its_own_names():
    assert "`cv`" in str(refusal(PenalizedRegressor(cv=1).fit, TABLE[["a"]], TABLE.y))
