"""Parallel work: our own threads, each calling a single-threaded BLAS."""

import os
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from shrinkage._support.blas import blas_limits, single_threaded_blas
from shrinkage._support.machine import usable_cores

Item = TypeVar("Item")
Result = TypeVar("Result")

# Beyond this, the Python between two products is the bottleneck.
MOST_DEFAULT_THREADS = 16
# A thread waits so long for more work. Starting one for each pass took a fifteenth of a path's time.
_IDLE_SECONDS = 0.5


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


# The inboxes of the threads that wait for work. A forked process has none of them.
_idle: list[SimpleQueue] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


def _serve(inbox: SimpleQueue) -> None:
    while True:
        try:
            work, finished = inbox.get(timeout=_IDLE_SECONDS)
        except Empty:
            with suppress(ValueError):  # a caller has just taken it
                return _idle.remove(inbox)
            continue
        work()
        del work  # which holds the caller's arrays
        _idle.append(inbox)
        finished.release()


def _begin(work: Callable[[], None]) -> Any:
    """Hand `work` to an idle thread, or else to a new one. Returns a lock that is released when it is done."""
    try:
        inbox = _idle.pop()
    except IndexError:
        threading.Thread(target=_serve, args=[inbox := SimpleQueue()], daemon=True).start()
    finished = threading.Lock()
    finished.acquire()
    inbox.put((work, finished))
    return finished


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

    try:
        others = [_begin(work) for _ in range(min(threads, len(items)) - 1)]
        work()
        for finished in others:
            finished.acquire()
    except BaseException as error:
        failures.append(error)
    if failures:
        raise failures[0]
    return results
