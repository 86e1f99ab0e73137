"""Lets fits that know nothing of each other share their passes over the rows.

Each fit runs on its own thread and stops when it needs a pass. Once all have stopped, the calling thread
makes one pass for them all.
"""

import queue
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from shrinkage._support.blas import single_threaded_blas
from shrinkage._support.threads import Item, Result

# More fits than this take turns, since each adds its own sums to the memory of a pass.
MOST_AT_ONCE = 24
# A fit may be held up by another that waits for a pass, on a lock in the user's metric for instance.
_PATIENCE_SECONDS = 10.0


class SharedPasses:
    """Runs jobs through `run`, which makes one pass for a list of jobs and returns a result for each."""

    def __init__(self, run: Callable[[list[Any]], list[Any]]) -> None:
        self._run, self._local = run, threading.local()

    def submit(self, job: Any) -> Any:
        """The job's result: from a pass of its own or, inside `map`, from the next shared one."""
        inbox = getattr(self._local, "inbox", None)
        if inbox is None:
            return self._run([job])[0]
        answer: Future[Any] = Future()
        self._yield_core()
        inbox.put((job, answer))
        result = answer.result()
        self._take_core()
        return result

    def _take_core(self) -> None:
        self._local.has_core = self._local.cores.acquire(timeout=_PATIENCE_SECONDS)

    def _yield_core(self) -> None:
        if self._local.has_core:
            self._local.has_core = False
            self._local.cores.release()

    def map(self, function: Callable[[Item], Result], items: Sequence[Item], threads: int) -> list[Result]:
        """Apply `function` to all items at once. Between passes, at most `threads` of them compute."""
        cores = threading.Semaphore(threads)
        inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()

        def work(item: Item) -> Result:
            self._local.inbox, self._local.cores = inbox, cores
            self._take_core()
            try:
                with single_threaded_blas():
                    return function(item)
            finally:
                self._yield_core()

        waiting: list[tuple[Any, Future[Any]]] = []
        with ThreadPoolExecutor(MOST_AT_ONCE) as pool:
            fits = [pool.submit(work, item) for item in items]
            for fit in fits:
                fit.add_done_callback(inbox.put)
            try:
                self._serve(inbox, waiting, len(fits))
            except BaseException:
                _abandon(inbox, waiting, fits)
                raise
        return [fit.result() for fit in fits]

    def _serve(
        self, inbox: queue.SimpleQueue[Any], waiting: list[tuple[Any, Future[Any]]], running: int
    ) -> None:
        """The inbox brings requests for a pass, and the futures of fits that have ended."""
        while running:
            try:
                message = inbox.get(timeout=_PATIENCE_SECONDS)
            except queue.Empty:
                message = None
            if isinstance(message, Future):
                message.result()
                running -= 1
            elif message is not None:
                waiting.append(message)
            if waiting and (message is None or len(waiting) >= min(running, MOST_AT_ONCE)):
                for (_, answer), result in zip(waiting, self._run([job for job, _ in waiting]), strict=True):
                    answer.set_result(result)
                waiting.clear()


def _abandon(
    inbox: queue.SimpleQueue[Any], waiting: list[tuple[Any, Future[Any]]], fits: list[Future[Any]]
) -> None:
    """After a failure or Ctrl-C, end each fit at its next request."""
    for future in [*fits, *(answer for _, answer in waiting)]:
        future.cancel()
    while not all(fit.done() for fit in fits):
        if not isinstance(message := inbox.get(), Future):
            message[1].cancel()
