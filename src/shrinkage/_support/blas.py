"""Keeping BLAS to one thread per caller, so that its idle threads do not spin against ours.

MKL and builds on OpenMP have a limit for each calling thread, and the others one for the whole process.
Apple's Accelerate has none that can be set, and is left as it is.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import scipy.linalg  # noqa: F401  (its BLAS must be loaded before the controller looks for libraries)
from threadpoolctl import LibController, ThreadpoolController

# The libraries that were lowered to one thread, each with the count that it had.
Lowered = dict[LibController, int]


class _ProcessLimit:
    """The first fit to start lowers the process-wide limits, and the last to end restores them."""

    def __init__(self) -> None:
        self.renew_lock()
        self.users = 0
        self.lowered: Lowered = {}

    def renew_lock(self) -> None:
        self.lock = threading.Lock()


_process, _thread = _ProcessLimit(), threading.local()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_process.renew_lock)


def blas_limits() -> list[int]:
    """The threads that each BLAS would use for this caller if no fit were running."""
    with _process.lock:
        lowered = _process.lowered | getattr(_thread, "lowered", {})
        libraries = _libraries(per_thread=False) + _libraries(per_thread=True)
        return [count for own in libraries if (count := lowered.get(own) or own.get_num_threads())]


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Limit BLAS to one thread for the calls of this thread. Any number of threads may overlap in this."""
    outer, own = getattr(_thread, "lowered", {}), _lower(_libraries(per_thread=True))
    _thread.lowered = own | outer
    with _process.lock:
        if _process.users == 0:
            _process.lowered = _lower(_libraries(per_thread=False))
        _process.users += 1
    try:
        yield
    finally:
        _thread.lowered = outer
        with _process.lock:
            _process.users -= 1
            if _process.users == 0:
                own, _process.lowered = own | _process.lowered, {}
            for library, count in own.items():
                _set(library, count)


@cache
def _libraries(per_thread: bool) -> list[LibController]:
    return [
        library
        for library in _all_libraries()
        if per_thread == (library.internal_api == "mkl" or library.info().get("threading_layer") == "openmp")
    ]


@cache
def _all_libraries() -> list[LibController]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


def _lower(libraries: list[LibController]) -> Lowered:
    lowered = {}
    for library in libraries:
        if (count := library.get_num_threads() or 1) > 1:
            _set(library, 1)
            if (
                library.get_num_threads() == 1
            ):  # not so while the user's own limit is in force on another thread
                lowered[library] = count
    return lowered


def _set(library: LibController, count: int) -> None:
    library.set_num_threads(count)
    # Since threadpoolctl 3.8 the thread that sets OpenBLAS's limit owns it, and all others are then ignored.
    if hasattr(library, "clear_controlling_thread"):
        library.clear_controlling_thread()
