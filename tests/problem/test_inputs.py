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


def test_a_response_in_another_row_order_is_refused():
    with pytest.raises(sh.InputError, match="row labels of `X` in another order"):
        sh.fit(TABLE[["a", "b"]], TABLE.y[::-1])


@pytest.mark.parametrize("keyed", [dict, pd.Series])
def test_factors_and_bounds_are_matched_by_name(keyed):
    named = sh.penalties.Lasso(factors=keyed({"b": 0.1, "a": 3}), upper=keyed({"b": 0.01}))
    placed = sh.penalties.Lasso(factors=[3, 0.1], upper=[np.inf, 0.01])
    assert np.array_equal(sh.fit(TABLE, "y", penalty=named).coefs, sh.fit(TABLE, "y", penalty=placed).coefs)


def test_an_estimator_refuses_its_response_among_the_predictors():
    with pytest.raises(sh.InputError, match="so is a predictor"):
        sh.sklearn.PenalizedRegressor().fit(TABLE, TABLE.y)


def test_a_renamed_response_may_come_from_a_predictor():
    assert sh.fit(TABLE, TABLE.y.shift(-1, fill_value=0).rename("next"), n_lambdas=2).feature_names == (
        "a",
        "b",
        "y",
    )


@pytest.mark.parametrize(
    ("function", "option", "message"),
    [
        (sh.fit, "lamdas", "Did you mean `lambdas`"),
        (sh.cross_validate, "standardise", "Did you mean `standardize`"),
        (sh.fit, "folds", "takes no `folds`; `cross_validate` does"),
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


@pytest.fixture
def priced():
    columns = np.random.default_rng(0).integers(0, 4, size=(40, 4))
    return pd.DataFrame(columns, columns=["price", "code_a", "code_b", "size"])


def test_a_predictor_that_equals_the_response_is_refused(priced):
    for y in (priced["price"].to_numpy(), priced["price"].tolist(), priced[["size", "price"]].to_numpy()):
        with pytest.raises(sh.InputError, match="equals the response in every row"):
            sh.fit(priced, y)
    assert "price" not in sh.fit(priced, priced["price"].to_numpy(), drop="price").feature_names


@pytest.mark.parametrize("option", ["drop", "categorical", "unpenalized"])
def test_columns_are_listed_in_any_way(priced, option):
    def coefs(columns):
        return sh.fit(priced, "price", lambdas=0.1, **{option: columns}).coefs

    names = ["code_a", "code_b"]
    for columns in (iter(names), pd.Index(names), dict.fromkeys(names).keys(), "code_*"):
        np.testing.assert_array_equal(coefs(columns), coefs(names))
    np.testing.assert_array_equal(coefs(None), coefs([]))
