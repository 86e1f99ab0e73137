"""What the commands print, and the files that they may write."""

import ast
import csv
import io
import json
import math
import os
import shlex
import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import is_dataclass
from pathlib import Path
from typing import Any, TextIO

from shrinkage.cli.options import KNOWN, Reading, split
from shrinkage.errors import InputError, Row, Wording

# A column's name must not be able to steer the terminal.
_CONTROLS = {code: f"\\x{code:02x}" for code in (*range(32), *range(127, 160)) if code != ord("\n")}
# What the library's messages call by another name.
_RENAMED = {
    "na_values": "--na",
    "factors": "--factor",
    "compare": "`shrinkage compare`",
    "converged": "`converged` in --json",
    "to_frame()": "--json or --output",
}
# A table of one of these names would not be what its name says.
_OTHER_FORMATS = {".xlsx", ".xls", ".ods", ".json", ".html", ".dta", ".sav", ".npy", ".zip", ".bz2", ".zst"}
_SWITCHES = {("header", "False"): "--no-header", ("cv.model(intervals", "True)"): "fitting with --intervals"}


class _CommandWording(Wording):
    """Options as they are typed, such as --missing drop, and rows as a file has them."""

    lacks = frozenset({"read_table"})

    def row(self, row: Row) -> str:
        return super().row(row._replace(of_table=True))

    def option(self, name: str, value: str) -> str | None:
        option = _RENAMED.get(name, "--" + name.replace("_", "-"))
        if (name, value) in _SWITCHES or not (option in KNOWN or name in _RENAMED):
            return _SWITCHES.get((name, value))
        if value in ("", "True"):
            return option
        try:
            given = ast.literal_eval(value)
        except (SyntaxError, ValueError):  # an object of Python
            return None
        typed = io.StringIO()
        csv.writer(typed, lineterminator="").writerow(given if isinstance(given, list) else [given])
        return f"{option}{'=' if typed.getvalue().startswith('-') else ' '}{shlex.quote(typed.getvalue())}"


WORDING = _CommandWording()


def say(text: str) -> None:
    """Print a result on standard output."""
    _write(sys.stdout, WORDING.part(text))


def note(text: str) -> None:
    """Print a remark on standard error."""
    _write(sys.stderr, text)


def say_json(value: Any) -> None:
    """Print strict JSON, in which a number that is not finite is null."""
    print(json.dumps(_strict(value), indent=2, allow_nan=False))


def _write(stream: TextIO, text: str) -> None:
    encoding = stream.encoding or "utf-8"
    print(text.translate(_CONTROLS).encode(encoding, "backslashreplace").decode(encoding), file=stream)


def _strict(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, dict):
        return {str(key): _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    return value if value is None or isinstance(value, str | int) else str(value)


def inputs_of(data: str | None, reading: Reading, *options: Any) -> list[str | None]:
    """The files that a command reads, with any .npy vectors that these options, or groups of them, name."""
    values = [value for own in options for value in (vars(own).values() if is_dataclass(own) else [own])]
    names = [name for own in values for name in (split(own) if isinstance(own, list) else [str(own)])]
    return [data, reading.join, *(name for name in names if name.lower().endswith(".npy"))]


def check_outputs(
    outputs: dict[str, Path | None], inputs: Iterable[str | Path | None], page: str = "--report"
) -> None:
    """Before any work, refuse an output that cannot be written or would replace an input or another output.

    The option `page` names an HTML file, --save a model, --plot a picture, and any other a table.
    """
    sources = []
    for source in filter(None, inputs):
        with suppress(OSError, ValueError):  # a missing input is reported when it is read
            sources.append(os.stat(sys.stdin.fileno() if source == "-" else os.path.expanduser(source)))
    seen: dict[Path, str] = {}
    for option, given in outputs.items():
        if given is None:
            continue
        path = Path(os.path.realpath(given.expanduser()))
        if os.path.isdir(path) or not os.path.isdir(path.parent):
            raise InputError(f"Cannot write {option} '{given}'. Give a file name in a folder that exists.")
        # An input may be a folder of Parquet files.
        places = [path, *(path.parents if path.suffix == ".parquet" else ())] if os.path.isfile(path) else []
        if any(os.path.samestat(place.stat(), status) for place in places for status in sources):
            raise InputError(f"{option} '{given}' would overwrite an input. Give another name.")
        if option == page and given.suffix.lower() not in (".html", ".htm"):
            raise InputError(f"{option} writes a web page, so its name must end in .html, not '{given}'.")
        if option == "--plot" and given.suffix.lower() not in (".png", ".svg", ".pdf"):
            raise InputError(
                f"--plot writes a picture, so its name must end in .png, .svg or .pdf, not '{given}'."
            )
        if option not in (page, "--save") and given.suffix.lower() in _OTHER_FORMATS:
            raise InputError(f"{option} writes a table as .csv, .tsv or .parquet, not as '{given}'.")
        if seen.setdefault(path, option) != option:
            raise InputError(f"{seen[path]} and {option} both name '{given}'. Give each its own file.")
