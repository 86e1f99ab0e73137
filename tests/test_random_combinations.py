"""A quick sample of `python -m benchmarks.stress`."""

import pytest

from benchmarks import stress


@pytest.mark.parametrize("first", range(0, 300, 50))
def test_certified_or_clearly_refused(first):
    outcomes = {seed: stress.run(stress.draw(seed)) for seed in range(first, first + 50)}
    assert not {seed: result for seed, result in outcomes.items() if result[0] not in stress.PASSES}
    assert sum(outcome == "certified" for outcome, _ in outcomes.values()) >= 40
