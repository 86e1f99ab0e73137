import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import shrinkage as sh
from benchmarks.coverage import respond
from shrinkage.inference.discovery import sampler
from shrinkage.inference.discovery.grouping import _judged


def discover(*arguments, **options):
    return sh.discover(*arguments, **{"draws": 400, "threads": 1} | options)


def sets(found):
    return sorted(sorted(group.tolist()) for group in found.groups)


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def twins(random):
    """Column 0 has an effect and 1 is nearly minus it; 2 has an effect and 3 correlates with it at 0.7."""
    x = random.normal(size=(250, 30))
    x[:, 1] = -x[:, 0] + 0.02 * x[:, 1]
    x[:, 3] += x[:, 2]
    return x, x[:, 0] - x[:, 2]


@pytest.mark.parametrize("family", ["gaussian", "binomial", "cox"])
def test_twins_are_one_discovery_and_a_bystander_is_none(twins, random, family):
    x, eta = twins
    found = discover(x, respond(random, family, eta), family=family)
    assert sets(found) == [[0, 1], [2]]
    effects = found.to_frame().groupby("discovery").first().set_index("variable")["effect"]
    assert effects["x2"] == pytest.approx(-1, abs=0.3)
    assert effects.get("x0", -effects.get("x1", 0)) == pytest.approx(1, abs=0.3)


def test_the_answer_depends_on_the_seed_but_not_on_threads_units_or_storage(twins, random):
    x, eta = twins
    y = eta + random.normal(size=len(x))
    found = discover(x, y)
    np.testing.assert_array_equal(discover(x, y, threads=2).column_probability, found.column_probability)
    assert (discover(x, y, seed=1).column_probability != found.column_probability).any()
    assert (
        sets(discover(1e-6 * x + 5, 1e9 * y - 3))
        == sets(discover(scipy.sparse.csr_array(x), y))
        == sets(found)
    )


@pytest.mark.parametrize("family", ["gaussian", "binomial", "cox"])
def test_a_tall_table_is_condensed_without_changing_a_probability(random, monkeypatch, family):
    x = np.c_[random.normal(size=(3000, 2)), random.random((3000, 2)) < [0.004, 0.02]]
    eta = x @ [0.8, 0.05, 1.2, 0.4]
    y = 1e3 * (eta + random.standard_t(3, 3000)) if family == "gaussian" else respond(random, family, eta)
    sizes, condensed = [], sampler.condensed

    def watched(*arguments):
        found = condensed(*arguments)
        sizes.append(found and found[0].x.shape[1])
        return found

    monkeypatch.setattr(sampler, "condensed", watched)
    quick = discover(x, y, family=family, draws=800)
    monkeypatch.setattr("shrinkage.inference.discovery.condensing._LEAST_ROWS", np.inf)
    whole = discover(x, y, family=family, draws=800)
    assert sizes[0] < 300 and sizes[1] is None
    np.testing.assert_allclose(quick.column_probability, whole.column_probability, atol=0.1)
    assert quick.candidates[0].effect == pytest.approx(whole.candidates[0].effect, rel=0.02)


def test_outliers_do_not_make_discoveries_of_rare_columns(random):
    x, y = np.c_[np.eye(80)[:, :40], random.normal(size=(80, 10))], random.standard_cauchy(80)
    assert abs(y[:40]).max() > 20
    assert discover(x, y).groups == []


def test_pure_noise_seldom_gives_a_discovery(random):
    x = random.normal(size=(50, 60)).cumsum(axis=1)
    assert sum(bool(discover(x, random.normal(size=50), draws=200).groups) for _ in range(20)) <= 2


def test_covariates_offsets_and_strata_are_adjusted_for(random):
    x, stratum = random.normal(size=(300, 8)), np.arange(300) % 2
    x[:, 1] += 2 * x[:, 0]
    x[:, 7] = 3 * x[:, 0]
    y = x[:, 0] + x[:, 2] + random.normal(size=300)
    found = discover(x, y, unpenalized=[0])
    assert sets(found) == sets(discover(x, y, offset=x[:, 0])) == [[2]]
    assert np.flatnonzero(np.isnan(found.column_probability)).tolist() == [0, 7]
    x[:, 4] = stratum + 0.1 * x[:, 4]
    times = respond(random, "cox", x[:, 2] + 2 * stratum)
    assert sets(discover(x, times)) == [[2], [4]]
    assert sets(discover(x, sh.Survival(times.time, times.event, strata=stratum))) == [[2]]


def test_categories_and_curves_are_tested_whole_and_copies_stay_together(random):
    table = pd.DataFrame(random.normal(size=(400, 3)), columns=["age", "dose", "idle"])
    table = table.assign(copy=1 - 2 * table["dose"], site=random.choice([*"abcd"], 400))
    table["ward"] = random.integers(60, size=400).astype(str)
    table["y"] = table.eval("age ** 2 + dose") + (table["site"] == "a") + random.normal(size=400)
    found = discover(table, "y ~ s(age) + dose + copy + idle + site + C(ward)", max_size=1)
    assert sorted(found.names) == [("age",), ("dose", "copy"), ("site",)]
    assert len(found.groups[found.names.index(("site",))]) == 4
    assert found.to_frame().set_index("variable")["variable_probability"]["copy"] == 0.5


def test_gaps_are_not_filled_in_favour_of_a_neighbour(random):
    table = pd.DataFrame(random.normal(size=(300, 3)), columns=["cause", "neighbour", "idle"])
    table["neighbour"] += table["cause"]
    table["y"] = table["cause"] + random.normal(size=300)
    table.loc[:100, "cause"] = np.nan
    assert discover(table, "y", missing="impute").names == [("cause",)]
    assert "101 incomplete rows" in discover(table, "y", missing="drop").summary()


def test_two_values_are_classes_and_a_series_is_remarked_on(random):
    x = random.normal(size=(200, 3))
    assert discover(x, (x[:, 0] > 0.5) * 1).family.name == "binomial"
    assert "time series" in discover(x, random.normal(size=200).cumsum()).summary()
    assert "time series" not in discover(x, np.sort(random.normal(size=200))).summary()


def test_a_group_is_judged_on_chains_that_did_not_choose_it():
    caught = np.repeat(np.eye(4, dtype=bool), 100, axis=0)  # each chain stays with another column
    assert _judged(caught, 0, 0.1, 25) == ([0, 1, 2, 3], 0.25, False)
    assert _judged(np.tile(np.eye(4, dtype=bool), (100, 1)), 0, 0.1, 25) == ([0, 1, 2, 3], 1.0, True)


def test_a_field_is_mapped(twins, random):
    xarray = pytest.importorskip("xarray")
    x, eta = twins
    field = xarray.DataArray(x.reshape(-1, 5, 6), dims=["time", "lat", "lon"])
    found = discover(field, eta + random.normal(size=len(x)))
    assert np.flatnonzero(found.to_xarray()["discovery"]).tolist() == [0, 1, 2]
    assert len(found.plot().collections[-1].get_offsets()) == 3
    assert len(found.plot("groups").patches) >= 3
    assert len(found.plot("columns").lines) == 3
    plt.close("all")


def test_nothing_found_is_still_a_result(random):
    found = discover(random.normal(size=(50, 4)), random.normal(size=50))
    assert found.summary().startswith("No discovery among 4 variables")
    assert found.to_frame().empty
    assert not found.plot().patches
    plt.close("all")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fdr": 10}, "`fdr` must be a share"),
        ({"draws": 10}, "`draws` must be"),
        ({"family": "poisson", "y": np.arange(40) % 5}, "gaussian, logistic or Cox"),
        (
            {"family": sh.families.Binomial(link="probit"), "y": np.arange(40) % 2},
            "gaussian, logistic or Cox",
        ),
        ({"y": np.arange(40) % 2, "weights": np.arange(40)}, "unequal `weights`"),
        ({"y": np.arange(40).clip(36)}, "y is 36 in 92% of the rows"),
        ({"unpenalized": [0, 1]}, "nothing to discover"),
        ({"y": np.arange(40) > 20, "unpenalized": [0]}, "separate the response"),
        ({"y": np.arange(40), "unpenalized": [0]}, "fit y exactly"),
        ({"weights": np.arange(40) < 5}, "at least 10 rows"),
    ],
)
def test_refusals(random, options, message):
    arguments = {"X": np.c_[np.arange(40), random.normal(size=40)], "y": random.normal(size=40)}
    with pytest.raises(sh.InputError, match=message):
        sh.discover(**arguments | options)
