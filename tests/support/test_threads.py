import multiprocessing
import os
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
import scipy.linalg  # noqa: F401  # which loads its BLAS
from threadpoolctl import threadpool_info, threadpool_limits

from shrinkage._support import blas, threads
from shrinkage._support.blas import single_threaded_blas
from shrinkage._support.threads import check_cancelled, default_threads, parallel_map


def blas_threads():
    return [library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"]


limitable = pytest.mark.skipif(not blas_threads(), reason="this BLAS cannot be limited")


def test_results_keep_their_order():
    assert parallel_map(lambda item: item**2, range(50), 4) == [item**2 for item in range(50)]


def helpers():
    """The other threads of one `parallel_map` on two."""
    both = threading.Barrier(2, timeout=60)
    used = parallel_map(lambda _: (both.wait(), threading.current_thread())[1], [0, 1], 2)
    return set(used) - {threading.current_thread()}


def test_a_thread_serves_the_next_call_and_ends_when_idle(monkeypatch):
    monkeypatch.setattr(threads, "_IDLE_SECONDS", 60)
    first = helpers()
    assert len(first) == 1 and helpers() == first
    monkeypatch.setattr(threads, "_IDLE_SECONDS", 0.001)
    (last,) = helpers()
    last.join(60)
    assert not last.is_alive()
    assert all(len(helpers()) == 1 for _ in range(200))


def test_an_idle_thread_holds_nothing_of_its_last_task():
    def task(item):
        return item

    parallel_map(task, [0, 1], 2)
    reference = weakref.ref(task)
    del task
    assert reference() is None


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork here")
@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_a_forked_process_starts_threads_of_its_own():
    helpers()
    child = multiprocessing.get_context("fork").Process(target=helpers, daemon=True)
    child.start()
    child.join(90)
    assert child.exitcode == 0


def test_a_failure_stops_the_other_workers():
    started, deadline = threading.Event(), threading.Event()

    def task(item):
        if item == 0:
            started.wait(60)
            raise KeyError(item)
        started.set()
        for _ in range(60_000):
            check_cancelled()
            deadline.wait(0.001)
        deadline.set()

    with pytest.raises(KeyError):
        parallel_map(task, [0, 1], 2)
    assert not deadline.is_set()


@limitable
def test_blas_is_restored_when_the_last_fit_ends():
    before = blas_threads()
    with single_threaded_blas():
        with single_threaded_blas():
            pass
        assert 1 in blas_threads()
    assert blas_threads() == before


@limitable
def test_a_limit_on_blas_limits_the_default():
    with threadpool_limits(1):
        assert default_threads() == 1


@limitable
def test_overlapping_fits_restore_blas_and_leave_it_to_the_user():
    def limited_by_the_user():
        with threadpool_limits(1, "blas"):
            return max(blas_threads())

    before, first, second = blas_threads(), single_threaded_blas(), single_threaded_blas()
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        one.submit(first.__enter__).result()
        other.submit(second.__enter__).result()
        one.submit(first.__exit__, None, None, None).result()
        assert 1 in other.submit(blas_threads).result()
        other.submit(second.__exit__, None, None, None).result()
        assert blas_threads() == before
        assert limited_by_the_user() == 1


class LimitedPerThread:
    """A BLAS like MKL."""

    def __init__(self):
        self.own = threading.local()

    def get_num_threads(self):
        return getattr(self.own, "count", 8)

    def set_num_threads(self, count):
        self.own.count = count


def test_a_blas_with_a_limit_per_thread_is_limited_in_every_worker(monkeypatch):
    library, together = LimitedPerThread(), threading.Barrier(3)
    monkeypatch.setattr(blas, "_libraries", lambda per_thread: [library] if per_thread else [])

    def count(item):
        together.wait(60)
        return library.get_num_threads()

    with single_threaded_blas():
        assert parallel_map(count, range(3), 3) == [1, 1, 1]
        assert blas.blas_limits() == [8]
    assert library.get_num_threads() == 8
