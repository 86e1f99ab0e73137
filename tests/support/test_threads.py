import threading

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from shrinkage._support.threads import check_cancelled, default_threads, parallel_map, single_threaded_blas


def blas_threads():
    return [library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"]


def test_results_keep_their_order():
    assert parallel_map(lambda item: item**2, range(50), 4) == [item**2 for item in range(50)]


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


def test_blas_is_restored_when_the_last_fit_ends():
    before = blas_threads()
    with single_threaded_blas():
        with single_threaded_blas():
            pass
        assert 1 in blas_threads()
    assert blas_threads() == before


def test_a_limit_on_blas_limits_the_default():
    with threadpool_limits(1):
        assert default_threads() == 1
