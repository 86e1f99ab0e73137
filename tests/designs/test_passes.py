"""How often the rows are read, and what is held meanwhile."""

import threading
import time
import tracemalloc

import numpy as np
import pandas as pd
import psutil
import pytest
from storage_samples import sample

import shrinkage as sh
from shrinkage.designs.in_memory import MemoryDesign
from shrinkage.designs.streaming import sharing
from shrinkage.designs.streaming.mapping import release_pages
from shrinkage.problem.storage import as_budget


def passes(path):
    return path.problem.design.stream.passes


def peak_bytes(function, *arguments, **options):
    tracemalloc.start()
    try:
        function(*arguments, **options)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_gaussian_path_takes_one_pass_and_all_its_folds_another(stream):
    X, y = sample()
    assert passes(sh.fit(**stream(X, y=y))) == 1
    assert passes(sh.cross_validate(**stream(X, y=y), repeats=2).path) == 2


def test_a_logistic_path_takes_few_passes_and_its_folds_share_theirs(tmp_path):
    X, y = sample("binomial", rows=3000, columns=30)
    np.save(tmp_path / "X.npy", X)
    options = {"family": "binomial", "memory": "2MB", "threads": 1, "stop_early": False}
    path = sh.fit(tmp_path / "X.npy", y, **options)
    assert len(path) == 100
    assert passes(path) <= 80
    assert passes(sh.cross_validate(tmp_path / "X.npy", y, folds=6, **options).path) < 2.5 * passes(path)


def test_the_budget_holds_whatever_the_number_of_rows(tmp_path):
    X, y = sample(rows=200_000, columns=20)
    np.save(tmp_path / "X.npy", X.astype(np.float32))
    np.save(tmp_path / "y.npy", y)
    sh.cross_validate(X[:99], y[:99])
    assert peak_bytes(sh.cross_validate, tmp_path / "X.npy", tmp_path / "y.npy", folds=3, memory="4MB") < 4e6


def test_the_budget_counts_the_columns_that_a_table_becomes(tmp_path):
    X, y = sample(rows=30_000, columns=12)
    table = pd.DataFrame(X).add_prefix("x").assign(y=y)
    table.to_parquet(tmp_path / "rows.parquet")
    options = {"y": "y", "interactions": True, "lambdas": 0.1, "memory": "8MB"}
    sh.fit(table[:999], **options)
    assert peak_bytes(sh.fit, tmp_path / "rows.parquet", **options) < 4e6


@pytest.mark.skipif(not psutil.LINUX, reason="reads the resident size of one mapping")
def test_mapped_pages_do_not_stay_in_the_process(tmp_path):
    X, y = sample(rows=100_000, columns=20)
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    sh.fit(mapped, y, memory="4MB")
    resident = [own.rss for own in psutil.Process().memory_maps() if own.path == str(tmp_path / "X.npy")]
    assert sum(resident) < X.nbytes / 4


@pytest.mark.parametrize("mode", ["c", "r+"])
def test_releasing_pages_loses_no_change(tmp_path, mode):
    np.save(tmp_path / "X.npy", np.zeros((3000, 4)))
    mapped = np.load(tmp_path / "X.npy", mmap_mode=mode)
    mapped += 1
    release_pages(mapped[100:])
    assert (mapped == 1).all()


def test_what_fits_the_budget_is_loaded(tmp_path):
    X, y = sample("binomial")
    np.save(tmp_path / "X.npy", X)
    options = {"family": "binomial", "metric": "auc", "n_lambdas": 3}
    assert isinstance(sh.cross_validate(tmp_path / "X.npy", y, **options).path.problem.design, MemoryDesign)
    with pytest.raises(sh.InputError, match="in memory"):
        sh.cross_validate(tmp_path / "X.npy", y, memory="20kB", **options)


def test_budgets_are_read_as_people_write_them():
    sizes = {"500MB": 500_000_000, "1.5 gb": 1_500_000_000, "2GiB": 2**31, "64k": 64_000, 1e6: 1_000_000}
    assert {text: as_budget(text) for text in sizes} == sizes
    for wrong in ("lots", "-1GB", 2, float("nan")):
        with pytest.raises(sh.InputError, match="`memory` must be a size"):
            sh.fit(*sample(), memory=wrong)


def test_fits_of_unequal_length_share_every_pass():
    batches = []
    shared = sharing.SharedPasses(lambda jobs: batches.append(sorted(jobs)) or [-job for job in jobs])
    assert shared.map(lambda count: [shared.submit(count) for _ in range(count)], [3, 0, 1], 1) == [
        [-3] * 3,
        [],
        [-1],
    ]
    assert batches == [[1, 3], [3], [3]]


def test_more_fits_than_threads_take_turns():
    shared = sharing.SharedPasses(list)
    assert shared.map(shared.submit, range(100), 2) == list(range(100))


def test_fits_keep_to_the_threads_allowed():
    shared, computing, seen = sharing.SharedPasses(list), set(), []

    def fit(item):
        for _ in range(3):
            computing.add(item)
            time.sleep(0.001)
            seen.append(len(computing))
            computing.remove(item)
            shared.submit(item)

    shared.map(fit, range(8), 2)
    assert max(seen) <= 2


@pytest.mark.parametrize("where", ["fit", "pass"])
def test_a_failure_ends_every_fit(where):
    def fit(item):
        while True:
            shared.submit(1 / item if where == "fit" else item)

    shared, before = sharing.SharedPasses(lambda jobs: [1 / job for job in jobs]), threading.active_count()
    with pytest.raises(ZeroDivisionError):
        shared.map(fit, range(40), 2)
    assert threading.active_count() <= before


def test_a_fit_that_is_held_up_by_another_cannot_stop_the_passes(monkeypatch):
    monkeypatch.setattr(sharing, "_PATIENCE_SECONDS", 0.01)
    shared, lock = sharing.SharedPasses(list), threading.Lock()

    def fit(item):
        with lock:
            return shared.submit(item)

    assert shared.map(fit, [1, 2, 3], 1) == [1, 2, 3]
