"""Parallel work: our own threads, each calling a single-threaded BLAS."""

import threading
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from shrinkage._support.blas import blas_limits, single_threaded_blas
from shrinkage._support.machine import usable_cores

Item = TypeVar("Item")
Result = TypeVar("Result")

# Beyond this, the Python between two products is the bottleneck.
MOST_DEFAULT_THREADS = 16


def default_threads() -> int:
    """The cores that this process may use, and no more than its BLAS is allowed, as in a joblib worker."""
    return min(usable_cores(), MOST_DEFAULT_THREADS, *blas_limits())


class _Cancelled(Exception):
    """Ends a worker after another one failed or the user pressed Ctrl-C."""


_worker = threading.local()


def check_cancelled() -> None:
    """Leave a long task early when the `parallel_map` that runs it has failed elsewhere."""
    if getattr(_worker, "failures", None):
        raise _Cancelled


def parallel_map(function: Callable[[Item], Result], items: Sequence[Item], threads: int) -> list[Result]:
    """Apply `function` to each item, on the calling thread and `threads - 1` others."""
    if threads <= 1 or len(items) <= 1:
        return [function(item) for item in items]
    results: list[Any] = [None] * len(items)
    failures: list[BaseException] = []
    queue = iter(range(len(items)))

    def work() -> None:
        outer, _worker.failures = getattr(_worker, "failures", None), failures
        try:
            with single_threaded_blas():
                for index in queue:
                    check_cancelled()
                    results[index] = function(items[index])
        except BaseException as error:
            failures.append(error)
        finally:
            _worker.failures = outer

    # Fresh threads cost microseconds and, unlike a pool's, survive a fork.
    others = [threading.Thread(target=work, daemon=True) for _ in range(min(threads, len(items)) - 1)]
    try:
        for thread in others:
            thread.start()
        work()
        for thread in others:
            thread.join()
    except BaseException as error:
        failures.append(error)
    if failures:
        raise failures[0]
    return results
