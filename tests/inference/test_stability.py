"""Stability selection: its frequencies against a plain loop, its bound, and its clusters."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import lars_path

import shrinkage as sh
from benchmarks.coverage import autoregressive, respond, sparse
from shrinkage.inference.stability.api import false_selection_bound, half_samples


def sample(truth, seed=0, family="gaussian", rows=120):
    random = np.random.default_rng(seed)
    X = autoregressive(random, rows, len(truth), 0.3)
    return X, respond(random, family, X @ truth)


def test_frequencies_are_those_of_the_first_columns_to_enter_each_half():
    X, y = sample(sparse(20, [0, 5]))
    result = sh.stability_selection(X, y, n_selected=4, threshold=0.7, pairs=20)
    counts = np.zeros(20)
    for half in half_samples(sh.fit(X, y, n_lambdas=1).problem, 20):
        x = (X[half] - X[half].mean(axis=0)) / X[half].std(axis=0)
        counts[lars_path(x, y[half] - y[half].mean(), max_iter=4)[1]] += 1
    np.testing.assert_allclose(result.probability, counts / 40, atol=1e-12)


@pytest.mark.parametrize(("groups", "block"), [(None, None), (np.arange(120) // 3, None), (None, 10)])
def test_halves_are_complementary_and_keep_what_belongs_together(groups, block):
    X, _ = sample(np.zeros(2))
    y, weights = np.arange(120) % 10 == 0, np.arange(120) != 7
    halves = np.array(
        half_samples(sh.fit(X, y, "binomial", weights=weights, n_lambdas=1).problem, 10, groups, block)
    )
    assert ((halves[::2] ^ halves[1::2]) == weights).all() and len(np.unique(halves, axis=0)) > 10
    assert np.abs(halves.sum(axis=1) - 60).max() <= 3 and np.abs(halves @ (y * 1) - 6).max() <= 1
    if groups is not None:
        assert not any(
            set(groups[first]) & set(groups[second]) for first, second in halves.reshape(10, 2, -1)
        )
    if block is not None:
        assert (halves[:, 1:] != halves[:, :-1]).sum(axis=1).max() <= 14


def test_the_bound_follows_the_published_formulas():
    assert false_selection_bound(10, 1000, 0.6, 50) == pytest.approx(0.1 / (2 * (0.2 - 0.01)))
    assert false_selection_bound(10, 1000, 0.9, 50) == pytest.approx(0.1 * 4 * 0.11 / 1.02)
    # With most columns selected only Meinshausen and Bühlmann's holds.
    assert false_selection_bound(8, 10, 0.9, 50) == pytest.approx(6.4 / 0.8)


def test_false_selections_keep_within_the_bound_and_signals_are_found():
    truth = sparse(40, [5, 20], 0.8)
    results = [sh.stability_selection(*sample(truth, seed), pairs=10) for seed in range(10)]
    assert all({5, 20} <= set(result.selected) and result.expected_false <= 1 for result in results)
    assert np.mean([len(result.selected) - 2 for result in results]) <= results[0].expected_false


def test_near_copies_share_their_votes_but_their_cluster_is_stable():
    X, y = sample(sparse(30, [0], 1.0))
    X[:, :4] = X[:, :1] + 0.05 * np.random.default_rng(1).normal(size=(120, 4))
    result = pickle.loads(pickle.dumps(sh.stability_selection(X * np.logspace(-3, 3, 30), y, pairs=20)))
    assert [cluster.tolist() for cluster in result.clusters] == [[0, 1, 2, 3]]
    assert result.cluster_probability[0] == 1 > result.probability[:4].max()
    assert result.to_frame().cluster_probability[:4].tolist() == [1] * 4
    assert result.cluster_frame().features[0] == ("x0", "x1", "x2", "x3")


@pytest.mark.parametrize(
    ("family", "penalty"), [("binomial", "elastic_net"), ("cox", "lasso"), ("gaussian", "adaptive_lasso")]
)
def test_other_families_and_penalties_with_an_unpenalised_column(family, penalty):
    X, y = sample(sparse(12, [3], 2.0), family=family)
    result = sh.stability_selection(X, y, family=family, penalty=penalty, unpenalized=[0], pairs=5)
    assert result.probability[[0, 3]].tolist() == [1, 1]
    assert 3 in result.selected and 0 not in result.selected


def test_rows_lost_to_lags_are_not_called_incomplete():
    X, y = sample(sparse(6, [0]))
    result = sh.stability_selection(
        pd.DataFrame(X).add_prefix("x").assign(y=y), "y ~ . + lag(y, 1, 2)", pairs=2
    )
    assert result.remarks[-1] == "The lags cost 2 rows." and "incomplete" not in result.summary()


def test_riboflavin_gives_the_published_genes_the_highest_frequencies(shared_table):
    result = sh.stability_selection(shared_table("riboflavin.csv.gz"), "y")
    leading = {result.feature_names[column] for column in np.argsort(-result.probability)[:4]}
    assert {"LYSC_at", "YOAB_at", "YXLD_at"} <= leading


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threshold": 0.5}, "`threshold`"),
        ({"expected_false": 0}, "`expected_false`"),
        ({"expected_false": 1e-4}, "cannot be as low"),
        ({"expected_false": 1, "threshold": 0.8, "n_selected": 2}, "at most two"),
        ({"n_selected": 11}, "`n_selected`"),
        ({"pairs": 1}, "`pairs`"),
        ({"block": 50}, "at least 4"),
        ({"correlation": 0}, "`correlation`"),
        ({"seed": "a"}, "`seed`"),
        ({"penalty": "ridge"}, "selects"),
        ({"family": "binomial"}, "half of the rows.*lass True"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(sh.InputError, match=message):
        sh.stability_selection(sample(np.zeros(10))[0], np.arange(120) == 0, **options)


def test_a_group_lasso_counts_groups_so_that_a_large_one_can_be_selected():
    X, y = sample(sparse(40, [0, 2, 4, 6]))
    penalty = sh.penalties.GroupLasso(np.arange(40) // 8)
    result = sh.stability_selection(X, y, penalty=penalty, pairs=10, n_selected=1, threshold=0.9)
    assert result.selected.tolist() == list(range(8))
    assert result.expected_false == false_selection_bound(1, 5, 0.9, 10)
    assert "1 group of variables" in result.summary()


def test_a_category_is_one_variable_that_any_of_its_levels_selects():
    X, y = sample(sparse(12, [3], 0.5))
    codes = np.arange(120) % 6
    table = (
        pd.DataFrame(X).add_prefix("x").assign(city=np.array(list("abcdef"))[codes], y=y + 1.5 * (codes > 2))
    )
    result = sh.stability_selection(table, "y", n_selected=3, threshold=0.8, pairs=10)
    assert result.to_frame().feature.tolist() == list(table.columns[:-1])
    assert result.expected_false == false_selection_bound(3, 13, 0.8, 10)
    counts, encoded = np.zeros(13), np.column_stack([X, np.eye(6)[codes]])
    for half in half_samples(sh.fit(table, "y", n_lambdas=1).problem, 10):
        x, target = (encoded[half] - encoded[half].mean(axis=0)) / encoded[half].std(axis=0), table.y[half]
        entered = np.minimum(lars_path(x, (target - target.mean()).to_numpy(), max_iter=8)[1], 12)
        counts[list(dict.fromkeys(entered))[:3]] += 1
    np.testing.assert_allclose(result.probability, counts / 20, atol=1e-12)
    assert result.selected_names == ("x3", "city")
