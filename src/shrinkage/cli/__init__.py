"""The command line. Nothing heavy is imported until a command runs, so that `--help` appears at once."""

import atexit
import errno
import gc
import os
import sys
import warnings
from collections.abc import Sequence

from shrinkage.cli.commands import run
from shrinkage.cli.console import WORDING, note
from shrinkage.errors import InputError

_OUTPUT_FAILURES = errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EPIPE


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command and exit: with 0 if it worked, with 2 and a message if its input was bad."""
    if arguments is None:
        # The process is ours. Collecting among the libraries' own objects, as they load and again at exit,
        # takes a quarter of a small job's time and frees nothing.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: note(f"Warning: {WORDING.part(str(message))}")
        try:
            try:
                run(sys.argv[1:] if arguments is None else arguments)
            finally:
                sys.stdout.flush()
        except InputError as error:
            note(f"Error: {WORDING.message(error)}")
            sys.exit(2)
        except OSError as error:
            if error.filename is not None or error.errno not in _OUTPUT_FAILURES:
                raise
            if error.errno != errno.EPIPE:  # as when `head` has seen enough
                note(f"Error: Cannot write the output: {error.strerror}.")
            if arguments is None:  # or else Python tries again as it exits
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(2)
        except MemoryError:
            note("Error: the job does not fit in memory. Store the data as Parquet and set --memory.")
            sys.exit(2)
