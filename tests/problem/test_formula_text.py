"""What the text of a formula means, and that none of it is run."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import shrinkage as sh


@pytest.fixture
def table():
    random = np.random.default_rng(0)
    columns = dict(zip(["y", "a", "b", "c"], random.lognormal(size=(4, 60)), strict=True))
    return pd.DataFrame(columns).assign(g=random.choice(list("uvw"), 60))


@pytest.mark.parametrize(
    ("formula", "names"),
    [
        ("y ~ .", "a b c g"),
        ("Y ~ . - B - g", "a c"),
        ("y ~ a*b + b:a", "a b a:b"),
        ("y ~ (a + b + c)**2 - a:b", "a b c a:c b:c"),
        ("y ~ a:b:g + a", "a a:b:g"),
        ("y ~ . + steps(a) + log(b + 1)", "b c g a log(b_+_1)"),
        ("y ~ a + s(a) + s(log(b)):g", "a s(a) log(b):g"),
        ("y + c ~ .", "a b g"),
        ("y ~ .**2 - a:c", "a b c g a:b a:g b:c b:g c:g"),
        ("y ~ (. - g)**3", "a b c a:b a:c b:c a:b:c"),
        ("y ~ . + .:g", "a b c g a:g b:g c:g"),
        ("y ~ C(g) + g\n + sqrt(a)", "g sqrt(a)"),
    ],
)
def test_operators(table, formula, names):
    found = sh.fit(table, formula, lambdas=0.1).training.variables.names
    assert [name.replace(" ", "_") for name in found] == names.split()


def test_a_wide_table_takes_products_that_are_few():
    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 500))).add_prefix("x")
    assert len(sh.fit(wide, "x0 ~ . + .:x1", lambdas=1)[0].coef) == 499 + 498
    with pytest.raises(sh.InputError, match="over 100,000 terms"):
        sh.fit(wide, "x0 ~ .**2")


def test_the_left_side_is_no_predictor_of_a_response_that_is_given_apart(table):
    path = sh.fit(table, np.log(table["y"].to_numpy()), formula="y ~ .", lambdas=0.1)
    assert path.training.variables.names == ("a", "b", "c", "g")
    assert sh.fit(table, None, formula="y ~ .", lambdas=0.1).training.targets == ["y"]


def test_plain_terms_are_the_plain_fit(table):
    options = {"lambdas": 0.01, "tol": 1e-9}
    expected = sh.fit(table, "y", interactions=["a:g"], intercept=False, **options)[0]
    model = sh.fit(table, "y ~ 0 + . + a:g", **options)[0]
    assert model.feature_names == expected.feature_names
    assert_allclose(model.coef, expected.coef)


def test_awkward_names(table):
    names = {"y": "rain ~ mm", "a": "class", "b": "Sepal.Length", "c": "größe (cm), `x", "g": "_0_"}
    expected = sh.fit(table, "y ~ s(a) + log(b) + C(g, base='v')", lambdas=0.01)[0].predict(table)
    renamed = table.rename(columns=names)
    model = sh.fit(renamed, "`rain ~ mm` ~ s(class) + log(Sepal.Length) + C(_0_, base='v')", lambdas=0.01)[0]
    assert_allclose(model.predict(renamed), expected)
    assert (
        len(sh.fit(renamed, "rain ~ mm", lambdas=1).training.variables) == 4
    )  # a column's name is no formula


def test_survival_on_the_left(table):
    table["status"] = np.arange(60) % 3
    expected = sh.fit(table, sh.Survival("y", "status", strata="g", event_value=2), lambdas=0.01)[0]
    model = sh.fit(table, "Survival(y, status, strata=g, event_value=2) ~ .", lambdas=0.01)[0]
    assert_allclose(model.coef, expected.coef)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ a + s(bb)", r"term 's\(bb\)': There is no column 'bb'. Did you mean 'b'"),
        ("y ~ . - cc", "no column 'cc'"),
        ("y ~ a + exp(b)", r"term 'exp\(b\)': There is no function 'exp'"),
        ("y ~ s(a * b)", "Arithmetic is not evaluated"),
        ("y ~ a^2", r"write poly\(a, 2\)"),
        ("y ~ a b", "between `a` and `b`"),
        ("y ~ s(a", "cannot be read"),
        ("y ~ a ~ b", "more than one ~"),
        ("y ~ 1", "no predictor"),
        ("y ~", "no predictor"),
        ("~ a", "needs the response"),
        ("log(y) ~ a", "left side"),
        ("y ~ s(y)", "it is the target"),
        ("y ~ lag(y, 0, 1)", "it is the target"),
        ("y ~ s(a, k=3)", r"arguments are s\(x, knots=, monotone=\)"),
        ("y ~ s(a, monotone='up')", "monotone"),
        ("y ~ s(a, knots=100000)", "knots"),
        ("y ~ poly(a)", "arguments are"),
        ("y ~ lag(a, -1)", "first"),
        ("y ~ log(s(a))", "calls nest"),
        ("y ~ s(g)", r"term s\(g\) needs numbers"),
        ("y ~ C(a) + log(a)", "is a category here"),
        ("y ~ C(g, base='x')", "no level 'x'"),
        ("y ~ log(a - 1)", r"log\(a - 1\) is not defined where 'a' is .* in data row"),
        ("y ~ s(a, monotone='increasing'):g", "cannot be monotone"),
        ("y ~ s(a) + s(a, knots=3)", "two different terms"),
        ("y ~ (a + b + c + g)**40", "over 100,000 terms"),
    ],
)
def test_an_error_points_at_the_term(table, formula, message):
    with pytest.raises(sh.InputError, match=message):
        sh.fit(table, formula)


@pytest.mark.parametrize(
    "template",
    ["y ~ {0}", "y ~ {{{0}}}", "y ~ s({0})", "y ~ s(a, knots={0})", "{0} ~ a", "Survival({0}, a) ~ b"],
)
def test_no_text_is_run(table, template, tmp_path):
    with pytest.raises(sh.InputError):
        sh.fit(table, template.format(f"open({str(tmp_path / 'made')!r}, 'w')"))
    assert not list(tmp_path.iterdir())
