"""The memory allowance changes how folds are run, and never their scores."""

import numpy as np
from numpy.testing import assert_allclose

import shrinkage as sh
from shrinkage.solvers import costs
from shrinkage.tuning import resampling


def test_folds_with_large_working_sets_take_turns(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.integers(3, size=(150, 900), dtype=np.int8)
    y = X[:, :30] @ rng.normal(size=30) + rng.normal(size=150)
    monkeypatch.setattr(costs, "_COMPILED_CELLS", 0)  # the compiled path keeps no working set
    together = sh.cross_validate(X.astype(float), y, threads=2)

    workers, stage = [], resampling.Resampler.stage
    monkeypatch.setattr(resampling, "_LEAST_RUNNING_ALLOWANCE", 0)
    monkeypatch.setattr(resampling, "_LEAST_ALLOWANCE", 0)
    monkeypatch.setattr(
        resampling.Resampler, "stage", lambda self, *work: workers.append(self.workers) or stage(self, *work)
    )
    in_turn = sh.cross_validate(X, y, threads=2)
    assert workers[-1] == 1
    assert_allclose(in_turn.mean, together.mean, rtol=1e-6)
