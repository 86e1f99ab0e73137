"""Sums over risk sets, against their definitions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from shrinkage.families.risk_sets import find_risk_sets


def start_stop_rows(rng, n=80):
    time = rng.integers(1, 25, n).astype(float)
    start = np.where(rng.random(n) < 0.6, time - rng.integers(1, 12, n), -np.inf)
    y = np.stack([time, rng.random(n) < 0.6, start, rng.integers(3, size=n)])
    sets = find_risk_sets(y, np.ones(n), efron=True)
    moment, stratum = sets.time[sets.moment, None], sets.stratum[sets.moment, None]
    at_risk = (start < moment) & (moment <= time) & (y[3] == stratum)
    return sets, at_risk * (1 - sets.fraction[:, None] * (time == moment) * y[1])


@pytest.mark.parametrize("careful", [False, True])
def test_risk_sets_equal_their_definition(careful):
    rng = np.random.default_rng(0)
    sets, membership = start_stop_rows(rng)
    rows, factors, events = rng.normal(size=(80, 16)), rng.random(80), rng.normal(size=(len(membership), 8))
    assert_allclose(sets.over_rows(rows, factors, careful), membership * factors @ rows, atol=1e-12)
    assert_allclose(sets.over_events(events, careful), membership.T @ events, atol=1e-12)


def test_late_entry_does_not_cancel():
    rng = np.random.default_rng(1)
    sets, membership = start_stop_rows(rng)
    risks = np.exp(rng.uniform(-100, 0, (80, 8)))
    assert_allclose(sets.over_rows(risks, np.ones(80)), membership @ risks, rtol=1e-12)
