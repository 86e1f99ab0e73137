"""Which rows train and which are held out."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import model_selection

import shrinkage as sh
from shrinkage.tuning.folds import FoldPlan

EVERYTHING = np.ones(60, dtype=bool)


@pytest.fixture(scope="module")
def data():
    random = np.random.default_rng(0)
    X = random.normal(size=(60, 4))
    return X, X[:, 0] + random.normal(size=60)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 2**40), st.integers(2, 6), st.sampled_from(["rows", "groups", "blocked"]))
def test_folds_partition_the_rows_in_use_and_keep_groups_whole(seed, count, kind):
    random = np.random.default_rng(seed)
    used, strata = random.random(80) < 0.9, (random.random(80) < 0.3).astype(int)
    groups = None if kind == "rows" else random.integers(0, 15, 80)
    plan = FoldPlan("blocked", groups, count) if kind == "blocked" else FoldPlan(count, groups, seed=seed)
    splits = plan.splits(used, strata)
    assert np.array_equal(sum(split.test.astype(int) for split in splits), used)
    for split in splits:
        assert split.test.any() and np.array_equal(split.train, used & ~split.test)
        assert groups is None or not set(groups[split.train]) & set(groups[split.test])
        for inner in plan.inner_splits(split.train, strata, 3):
            assert np.array_equal(inner.train | inner.test, split.train)
            assert groups is None or not set(groups[inner.train]) & set(groups[inner.test])
    if kind == "rows":
        assert np.ptp([strata[split.test].sum() for split in splits]) <= 1


@pytest.mark.parametrize("seed", range(5))
def test_groups_that_hold_a_rare_class_go_to_different_folds(seed):
    strata = np.isin(np.arange(60), [0, 7, 30]).astype(int)
    splits = FoldPlan(3, np.arange(60) // 3, seed=seed).splits(EVERYTHING, strata)
    assert [strata[split.test].sum() for split in splits] == [1, 1, 1]


def test_a_gap_keeps_the_neighbours_of_a_block_out_of_training():
    splits = FoldPlan("blocked", n_folds=3, gap=2).splits(EVERYTHING)
    assert np.flatnonzero(splits[1].test).tolist() == list(range(20, 40))
    assert np.flatnonzero(splits[1].train).tolist() == [*range(18), *range(42, 60)]


def test_forward_folds_train_on_the_past_alone():
    splits = FoldPlan("forward", n_folds=4, gap=1).splits(EVERYTHING)
    for split, start in zip(splits, (20, 30, 40, 50), strict=True):
        assert np.flatnonzero(split.test).tolist() == list(range(start, start + 10))
        assert np.flatnonzero(split.train).tolist() == list(range(start - 1))


def test_time_steps_follow_numbers_and_dates_in_order():
    years = np.random.default_rng(0).permutation(np.arange(60) // 2 + 1990)
    for steps in (years, (years - 1970).astype("datetime64[Y]").astype("datetime64[ns]")):
        for split in FoldPlan("forward", steps).splits(EVERYTHING):
            assert steps[split.train].max() < steps[split.test].min()


MONTHS = pd.date_range("1998-07-13 09:30", periods=30, freq="37D")
SPELLINGS = {
    **{
        pattern: MONTHS.strftime(pattern)
        for pattern in (
            *("%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y %H:%M", "%Y/%m", "%m/%Y", "%b %Y", "%B %d, %Y"),
            *("%d%b%Y", "%Y%m%d", "%Y-%m-%dT%H:%M:%S+01:00", "%m/%d/%Y %I:%M %p", "%G-W%V"),
        )
    },
    "quarters": [f"Q{step % 4 + 1} {1999 + step // 4}" for step in range(30)],
    "numbered": [f"week {step}" for step in range(30)],
    "numbers": [str(step - 5) for step in range(30)],
    "bands": pd.cut(np.arange(30) * 7 - 20, 30).astype(str),
    "date objects": MONTHS.date,
    "zoned": MONTHS.tz_localize("UTC"),
}


@pytest.mark.parametrize("kind", ["forward", "blocked"])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_text_dates_follow_time_whatever_the_order_of_the_rows(spelling, kind):
    steps = np.random.default_rng(0).permutation(np.arange(60) // 2)
    splits = FoldPlan(kind, np.asarray(SPELLINGS[spelling])[steps], gap=1).splits(EVERYTHING)
    for split, expected in zip(splits, FoldPlan(kind, steps, gap=1).splits(EVERYTHING), strict=True):
        assert (split.train == expected.train).all() and (split.test == expected.test).all()


@pytest.mark.parametrize(
    "labels",
    [
        ["01/02/2020", "02/01/2020", "03/01/2020"],
        ["30/01/99", "30/01/00", "30/01/01"],
        ["2020.1", "2020.2", "2020.10"],
        ["Dec", "Jan", "Feb"],
        ["t-3", "t-2", "t-1"],
    ],
)
def test_text_without_one_order_in_time_is_refused(labels):
    with pytest.raises(sh.InputError, match="Give numbers, or dates"):
        FoldPlan("forward", np.repeat(labels, 20)).splits(EVERYTHING)
    assert len(FoldPlan(3, np.repeat(labels, 20)).splits(EVERYTHING)) == 3


def test_a_column_that_names_folds_or_groups_is_no_predictor(data):
    X, y = data
    labels = np.array(list("abcde"))[np.arange(60) % 5]
    table = pd.DataFrame(X, columns=list("pqrs")).assign(y=y, site=labels)
    for named, given_as in (({"folds": "site"}, {"folds": labels}), ({"groups": "site"}, {"groups": labels})):
        result = sh.cross_validate(table, "y", **{"folds": 5} | named)
        assert result.path.feature_names == tuple("pqrs")
        np.testing.assert_allclose(result.mean, sh.cross_validate(X, y, **{"folds": 5} | given_as).mean)
        result.model().predict(table.drop(columns="site"))


def test_labels_lose_the_rows_that_are_dropped(data):
    X, y = data
    holed, labels = np.where(np.arange(60)[:, None] == 3, np.nan, X), np.arange(60) // 12
    result = sh.cross_validate(holed, y, folds=labels, missing="drop")
    others = (
        sh.compare(holed, y, labels, missing="drop", n_lambdas=5),
        sh.debias(holed, y, groups=labels, missing="drop"),
        sh.stability_selection(holed, y, groups=labels, missing="drop", pairs=2),
    )
    assert all("1 incomplete row was dropped" in repr(own) for own in (result, *others))
    expected = sh.cross_validate(*(np.delete(values, 3, axis=0) for values in (X, y, labels)))
    np.testing.assert_allclose(result.mean, expected.mean)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seed": -1}, "`seed`"),
        ({"seed": 1.5}, "`seed`"),
        ({"seed": None}, "`seed`"),
        ({"repeats": 0}, "`repeats`"),
        ({"repeats": 10**6}, "at most"),
        ({"repeats": 2, "folds": "blocked"}, "random folds"),
        ({"folds": 1}, "from 2"),
        ({"folds": 61}, "number of rows"),
        ({"folds": 2.5}, "whole number"),
        ({"folds": True}, "whole number"),
        ({"folds": None}, "whole number"),
        ({"folds": "block"}, "'blocked'"),
        ({"folds": np.zeros(60)}, "at least 2"),
        ({"folds": np.arange(59)}, "one label per row"),
        ({"groups": np.arange(60) % 3}, r"number of groups \(3\)"),
        ({"groups": np.arange(10)}, "`groups` must have one label"),
        ({"gap": 1}, "blocked"),
        ({"folds": "blocked", "gap": 40}, "smaller gap"),
        ({"folds": "forward", "n_folds": 50}, "`n_folds`"),
        ({"folds": np.arange(60) % 5, "groups": np.arange(60) // 6}, "group 0"),
        ({"folds": model_selection.GroupKFold(3)}, "groups"),
        ({"folds": [(np.arange(40), np.arange(39, 60))] * 2}, "row 39 both"),
        ({"folds": [(np.arange(40), np.arange(50, 70))] * 2}, "cannot split"),
        ({"l1_ratio": [0.5, 2]}, "`l1_ratio`"),
        ({"l1_ratio": 0.5, "penalty": "ridge"}, "no `l1_ratio`"),
        ({"relax": "yes"}, "`relax`"),
        ({"metric": "auc"}, "`metric`"),
        ({"maximize": True}, "callable"),
    ],
)
def test_bad_options_are_named(data, options, message):
    with pytest.raises(sh.InputError, match=message):
        sh.cross_validate(*data, **options)
