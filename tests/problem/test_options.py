"""The signatures of the entry points, and the option objects behind them, must agree."""

import inspect
from dataclasses import fields

import numpy as np
import pandas as pd
import pytest

import shrinkage as sh
from shrinkage.problem.options import Options, TuningKeywords, TuningOptions

ENTRY_POINTS = (sh.fit, sh.cross_validate, sh.lars, sh.compare, sh.debias, sh.stability_selection, sh.explore)
INTERNAL = ("identified", "as_given", "positional", "groups_are_times")


@pytest.mark.parametrize(
    ("function", "kinds"), [(sh.fit, [Options]), (sh.cross_validate, [Options, TuningOptions])]
)
def test_a_signature_shows_every_option_with_its_default(function, kinds):
    shown = {name: own.default for name, own in list(inspect.signature(function).parameters.items())[2:]}
    held = {field.name: field.default for kind in kinds for field in fields(kind)}
    # `blend` is held as `relax`.
    assert shown.keys() - {"blend"} == held.keys() - set(INTERNAL)
    assert all(shown[field.name] == field.default for field in fields(kinds[-1]) if field.name in shown)


def test_the_keywords_are_those_of_cross_validate():
    assert {"X", "y", *TuningKeywords.__annotations__} == set(inspect.signature(sh.cross_validate).parameters)


@pytest.mark.parametrize("function", ENTRY_POINTS)
@pytest.mark.parametrize(
    ("name", "message"), [*((name, "There is no option") for name in INTERNAL), ("wieghts", "mean `weights`")]
)
def test_an_unknown_option_is_refused_everywhere(function, name, message):
    with pytest.raises(sh.InputError, match=message):
        function(np.eye(3), np.arange(3.0), **{name: True})


def test_a_blend_relaxes_the_fit(diabetes):
    path = sh.fit(*diabetes, n_lambdas=5, blend=0.25)
    np.testing.assert_allclose(path.coefs, sh.fit(*diabetes, n_lambdas=5).relaxed(0.25).coefs)
    for options in ({"blend": 2}, {"blend": 0.5, "relax": 0.25}):
        with pytest.raises(sh.InputError, match="blend"):
            sh.fit(*diabetes, **options)


def test_columns_are_dropped_by_a_pattern(diabetes):
    table = pd.DataFrame(diabetes[0][:, :5], columns=["pr_a", "pr_b", "pr_c", "x*", "xy"])
    assert sh.fit(table, "pr_a", drop=["pr_*", "x*"], lambdas=1).feature_names == ("xy",)
    with pytest.raises(sh.InputError, match="no column 'tmp_"):
        sh.fit(table, "pr_a", drop="tmp_*")
