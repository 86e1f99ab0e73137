"""Slips in the arguments that would otherwise give a wrong fit, or a message about internals."""

import numpy as np
import pandas as pd
import pytest

import shrinkage as sh

TABLE = pd.DataFrame(np.random.default_rng(0).random((30, 3)), columns=["a", "b", "y"])


@pytest.mark.parametrize(
    ("y", "family"),
    [
        (TABLE.y, "gaussian"),
        (np.log(TABLE.y), "gaussian"),
        (TABLE[["y"]], "gaussian"),
        (sh.Survival(TABLE.y, np.ones(30)), "cox"),
    ],
)
def test_the_response_cannot_stay_among_the_predictors(y, family):
    with pytest.raises(sh.InputError, match="The response is called 'y', and so is a predictor"):
        sh.fit(TABLE, y, family)
    assert sh.fit(TABLE, y, family, drop=["y"], n_lambdas=2).feature_names == ("a", "b")


def test_a_response_may_inherit_a_predictors_name_by_arithmetic():
    assert sh.fit(TABLE, 2 * TABLE.a + np.arange(30) % 3, n_lambdas=2).feature_names == ("a", "b", "y")


def test_a_renamed_response_may_come_from_a_predictor():
    assert sh.fit(TABLE, TABLE.y[::-1].rename("next"), n_lambdas=2).feature_names == ("a", "b", "y")


@pytest.mark.parametrize(
    ("function", "option", "message"),
    [
        (sh.fit, "lamdas", "Did you mean `lambdas`"),
        (sh.cross_validate, "standardise", "Did you mean `standardize`"),
        (sh.fit, "folds", "`cross_validate` takes it"),
        (sh.fit, "xyz", r"There is no option `xyz`\.$"),
    ],
)
def test_an_unknown_option_is_named(function, option, message):
    with pytest.raises(sh.InputError, match=message):
        function(TABLE, "y", **{option: 3})


@pytest.mark.parametrize("option", ["standardize", "intercept"])
def test_a_flag_must_be_a_boolean(option):
    with pytest.raises(sh.InputError, match=f"`{option}` must be True or False, not 'no'"):
        sh.fit(TABLE, "y", **{option: "no"})


def test_an_error_counts_the_dropped_rows():
    table = pd.DataFrame({"x": [None, None, 1, 2, 3.0], "y": [1, 1, 1, 1, -5]})
    with pytest.raises(sh.InputError, match=r"y is -5\.0 in row 4 "):
        sh.fit(table, "y", "poisson", missing="drop")
