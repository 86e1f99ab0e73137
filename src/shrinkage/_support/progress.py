"""A progress bar for long work, shown only to a person."""

import sys
import threading
import time
from typing import Any

_PATIENCE_SECONDS = 2.0


class Progress:
    """Counts finished steps from any thread; draws on standard error once the work has proved long."""

    def __init__(self, description: str, total: int) -> None:
        self._description, self._total = description, total
        self._done = 0
        self._started = time.monotonic()
        self._lock = threading.Lock()
        self._bar: Any = None

    def advance(self, steps: int = 1) -> None:
        """Record finished steps."""
        with self._lock:
            self._done += steps
            if self._bar is None and time.monotonic() - self._started > _PATIENCE_SECONDS and _is_watched():
                from rich import console, progress

                self._bar = progress.Progress(
                    console=console.Console(stderr=True), transient=True, redirect_stdout=False
                )
                self._bar.add_task(self._description, total=self._total)
                self._bar.start()
            if self._bar is not None:
                self._bar.update(self._bar.task_ids[0], completed=self._done)

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *failure: object) -> None:
        if self._bar is not None:
            self._bar.stop()


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
