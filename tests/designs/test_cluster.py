"""Fits on two workers that are reached over loopback, of which one is another process."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from storage_samples import QUICK, assert_same_path, assert_same_validation, sample

import shrinkage as sh

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")
distributed = pytest.importorskip("distributed")
DaskSource = pytest.importorskip("shrinkage.designs.streaming.cluster").DaskSource

PATIENT = {"distributed.comm.timeouts.connect": "300s", "distributed.comm.timeouts.tcp": "300s"}


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None, "silence_logs": 50}
    options |= {"scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"}}
    with (
        dask.config.set(PATIENT),
        distributed.LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


@pytest.fixture(scope="module", autouse=True)
def outside(client):
    """The worker in another process."""
    command = [sys.executable, "-m", "distributed.cli.dask_worker", client.scheduler.address]
    options = "--name outside --host 127.0.0.1 --nthreads 1 --no-nanny --no-dashboard"
    options += " --dashboard-address 127.0.0.1:0"
    with subprocess.Popen([*command, *options.split()], stderr=subprocess.DEVNULL) as process:
        try:
            client.wait_for_workers(2, timeout=300)
            yield process
        finally:
            process.kill()


def watch_passes(monkeypatch, after):
    """Call `after(result)` on the driver, after each round trip."""
    fold = DaskSource.fold

    def watched(*arguments):
        result = fold(*arguments)
        after(result)
        return result

    monkeypatch.setattr(DaskSource, "fold", watched)


def test_workers_return_only_small_sums(client, monkeypatch):
    X, y = sample("poisson", rows=5000)
    sizes, options = [], {"family": "poisson", "folds": 2, "lambdas": [0.1, 0.05], "tol": 1e-6}
    watch_passes(monkeypatch, lambda result: sizes.append(len(pickle.dumps(result))))
    result = sh.cross_validate(da.from_array(X, ((2000, 5, 2995), 5)).persist(), y, **options)
    assert_same_validation(result, sh.cross_validate(X, y, **options))
    assert 0 < max(sizes) < 5000


def test_a_frame_with_text(client):
    X, y = sample()
    table = pd.DataFrame({"x": X[:, 0], "side": np.where(X[:, 1] > 0, "left", "right"), "y": y})
    frame = dd.from_pandas(table, npartitions=3).persist()
    path = sh.fit(frame, "y", **QUICK)
    assert_same_path(path, sh.fit(table, "y", **QUICK))
    np.testing.assert_allclose(path[-1].predict(frame).compute(), path[-1].predict(table))


def test_killing_a_worker_changes_nothing(client, outside, monkeypatch):
    X, y = sample("binomial")
    x = client.persist(da.from_array(X, (100, 5)) + 0, workers="outside", allow_other_workers=True)
    options = {"family": "binomial", "lambdas": [0.1, 0.05, 0.01]}
    expected = sh.fit(x, y, **options)
    held = client.run(lambda dask_worker: (dask_worker.name, len(dask_worker.data)))
    assert dict(held.values())["outside"]
    trips = []

    def kill_once(result):
        trips.append(result)
        if len(trips) == 5:
            outside.kill()

    watch_passes(monkeypatch, kill_once)
    path = sh.fit(x, y, **options)
    assert len(trips) > 6
    assert outside.poll() is not None
    np.testing.assert_array_equal(path.coefs, expected.coefs)
    np.testing.assert_array_equal(path.kkt, expected.kkt)
