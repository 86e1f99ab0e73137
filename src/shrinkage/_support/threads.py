"""Parallel work: our own threads, each calling a single-threaded BLAS."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import scipy.linalg  # noqa: F401  (its BLAS must be loaded before the controller looks for libraries)
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

# Beyond this, the Python between two products is the bottleneck.
MOST_DEFAULT_THREADS = 16


def default_threads() -> int:
    """The cores that this process may use, and no more than its BLAS is allowed, as in a joblib worker."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    allowed = _limit.previous if _limit.users else [library.get_num_threads() for library in _libraries()]
    return min(cores or 1, MOST_DEFAULT_THREADS, *allowed)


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


class _BlasLimit:
    """BLAS's thread count is process-wide: the first fit to start lowers it, the last to end restores it."""

    def __init__(self) -> None:
        self.renew_lock()
        self.users = 0
        self.previous: list[int] = []

    def renew_lock(self) -> None:
        self.lock = threading.Lock()


_limit = _BlasLimit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_limit.renew_lock)


@cache
def _libraries() -> list[Any]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Keep BLAS to one thread per caller, so that idle BLAS threads do not spin against ours."""
    with _limit.lock:
        if _limit.users == 0:
            _limit.previous = [library.get_num_threads() for library in _libraries()]
            for library in _libraries():
                library.set_num_threads(1)
        _limit.users += 1
    try:
        yield
    finally:
        with _limit.lock:
            _limit.users -= 1
            if _limit.users == 0:
                for library, count in zip(_libraries(), _limit.previous, strict=True):
                    library.set_num_threads(count)
