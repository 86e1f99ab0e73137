"""The bytes of a file or pipe, in memory that Arrow owns.

Arrow's threads may let go of what they were given after an error has ended the program. If that is a Python
object, they ask for the interpreter while it shuts down, and the process aborts. So they are given none.
"""

import csv
import io
import os
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import pyarrow as pa

from shrinkage.errors import InputError

_COMPRESSIONS = re.compile(rb"(?P<gzip>\x1f\x8b)|(?P<zstd>\(\xb5/\xfd)|(?P<bz2>BZh[1-9]1AY)")
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_PIECE_BYTES = 1 << 16


def read_content(source: str | os.PathLike[str]) -> pa.Buffer:
    """All the bytes of a file, or for "-" of standard input, decompressed."""
    path = Path(source).expanduser()
    if str(source) == "-":
        content = _copied(sys.stdin.buffer)
    elif path.is_file() and path.stat().st_size:
        with path.open("rb"), pa.memory_map(str(path.absolute())) as file:  # Python's error is the clearer
            content = file.read_buffer()
    else:
        with path.open("rb") as file:
            content = _copied(file)
    if compression := _COMPRESSIONS.match(head(content)):
        return _copied(pa.input_stream(content, compression=compression.lastgroup))
    return content


def head(content: pa.Buffer, size: int = 256) -> bytes:
    """The first bytes."""
    return bytes(memoryview(content)[:size])


def pieces(content: pa.Buffer) -> Iterator[bytes]:
    """All the bytes, a few at a time, so that a search stays in the cache."""
    view = memoryview(content)
    return (bytes(view[start : start + _PIECE_BYTES]) for start in range(0, len(view), _PIECE_BYTES))


def owned(data: bytes) -> pa.Buffer:
    """A copy that Arrow owns."""
    return _copied(io.BytesIO(data))


def as_utf8(content: pa.Buffer, encoding: str | None) -> pa.Buffer:
    """Text as UTF-8. Unless it is named, the encoding is that of Unicode or of Excel in western languages."""
    unusual = (i for i, piece in enumerate(pieces(content)) if not piece.isascii() or b"\0" in piece[:256])
    if encoding is None and (first := next(unusual, None)) is not None:
        import chardet

        sample = head(content[first * _PIECE_BYTES :], 2 * _PIECE_BYTES)  # plain ASCII says nothing
        encoding = chardet.detect(sample, include_encodings=_ENCODINGS)["encoding"]
    if encoding is None or encoding.lower().startswith("utf-8"):
        return content[3:] if head(content).startswith(b"\xef\xbb\xbf") else content
    return owned(str(content, encoding).removeprefix("\ufeff").encode())


def _copied(file: IO[bytes]) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    shutil.copyfileobj(file, sink, 1 << 20)
    return sink.getvalue()


@contextmanager
def explained(source: str | os.PathLike[str], encoding: str | None = None) -> Iterator[None]:
    """Turn any failure to read a file into an error that names it."""
    name = "standard input" if str(source) == "-" else f"'{source}'"
    try:
        yield
    except FileNotFoundError:
        raise InputError(f"There is no file {name}. Check its name and folder.") from None
    except UnicodeError:
        encoding = encoding or "UTF-8, UTF-16 or Windows-1252"
        raise InputError(
            f"Cannot read {name}: it is not a table in a known format, nor {encoding} text. "
            "Save it as CSV in UTF-8, or name its `encoding`, such as 'cp1251' or 'shift_jis'."
        ) from None
    except InputError as error:
        raise InputError(
            f"Cannot read {name}: ", error, "" if str(error).endswith((".", "?")) else "."
        ) from error
    except (OSError, pa.ArrowException, csv.Error) as error:
        reason = str(getattr(error, "strerror", None) or error).rstrip(".")
        if Path(source).expanduser().is_dir() and isinstance(error, pa.ArrowException):
            reason = f"a folder must hold Parquet files whose columns agree in type, and no others ({reason})"
        raise InputError(f"Cannot read {name}: {reason}.") from error
