"""Write a file whole or not at all."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from shrinkage.errors import InputError


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` once the block has ended without an error.

    The temporary file has the same name as `path`, so writers that go by the extension work. A file
    that is replaced keeps its permissions, and a symbolic link keeps pointing at it.

    Raises
    ------
    InputError
        If the file cannot be written. Whatever was at `path` is then untouched.
    """
    given = Path(path).expanduser()
    try:
        if given.is_dir():
            raise InputError(f"Cannot write '{path}': it is a folder. Give a file name.")
        if given.exists() and not given.is_file():
            yield given  # a pipe or a device, such as /dev/stdout, must not be replaced
            return
        destination = given.resolve()
        with _folder_beside(destination) as folder:
            temporary = folder / given.name
            yield temporary
            with temporary.open("rb+") as file:
                os.fsync(file.fileno())
            if destination.exists():
                shutil.copymode(destination, temporary)
            temporary.replace(destination)
    except OSError as error:
        raise InputError(
            f"Cannot write '{path}': {error.strerror or error}. Check that its folder exists and is writable."
        ) from error


@contextmanager
def _folder_beside(file: Path) -> Iterator[Path]:
    """A temporary folder with the usual permissions. On Windows a file keeps the private ones of `mkdtemp`."""
    folder = file.with_name(f".writing-{uuid.uuid4().hex}")
    folder.mkdir()
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
