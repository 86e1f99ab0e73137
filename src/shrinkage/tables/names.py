"""Find a column by the name that a user typed."""

import difflib
import fnmatch
import unicodedata
from collections.abc import Collection, Iterable, Sequence

from shrinkage.errors import Advice, InputError

# The options of reading belong to `read_table` in Python, and to each command on the command line.
IN_READ_TABLE = Advice("read_table", " in `read_table`")
DROP_IT = Advice("drop", "name it in `drop`", "take it out of X")


def tidy(text: str) -> str:
    """`text` without differences that nobody can see: spacing, and how accents are stored."""
    return " ".join(unicodedata.normalize("NFC", text).replace("\0", " ").split())


def folded(text: str) -> str:
    """A key that is equal for spellings that differ only in spacing, letter case or width."""
    return tidy(unicodedata.normalize("NFKC", text)).casefold()


def quoted(text: object) -> str:
    """A name or a cell for a message: in quotes, short, and with control characters escaped."""
    text = str(text)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listing(items: Sequence[str], limit: int = 8) -> str:
    """The first few items, and how many are left."""
    rest = f" and {len(items) - limit:,} more" if len(items) > limit else ""
    return ", ".join(items[:limit]) + rest


def as_names(names: object) -> list[str]:
    """One name or several, as a list."""
    if names is None:
        return []
    return (
        [str(names)] if isinstance(names, str) or not isinstance(names, Iterable) else list(map(str, names))
    )


def lookalike(name: str, known: Iterable[str]) -> str | None:
    """The only known name that is `name` in another letter case or spacing, if there is one."""
    key = folded(name)
    matches = [candidate for candidate in known if folded(candidate) == key]
    return matches[0] if len(matches) == 1 else None


def fitting(name: str, known: Collection[str]) -> list[str]:
    """The known names that fit a pattern such as pr_*; none if `name` is no pattern, or is known itself."""
    return fnmatch.filter(known, name) if "*" in name and name not in known else []


def required(name: str, known: Collection[str], kind: str) -> str:
    """`name` as it is spelled among those that are known, which it must be."""
    if (found := name if name in known else lookalike(name, known)) is None:
        raise unknown(name, known, kind)
    return found


def closest(name: str, known: Iterable[str]) -> str | None:
    """The known name that is most like a misspelt one, if any is close."""
    spellings = {folded(candidate): candidate for candidate in known}
    nearest = difflib.get_close_matches(folded(name), spellings, n=1)
    return spellings[nearest[0]] if nearest else None


def unknown(name: str, known: Collection[str], kind: str = "column") -> InputError:
    """The error for a name that is not known, suggesting the nearest one."""
    if nearest := closest(name, known):
        advice = f"Did you mean {quoted(nearest)}?"
    else:
        advice = f"There are: {listing([quoted(candidate) for candidate in known], 12)}."
    return InputError(
        f"There is no {kind} {quoted(name)}. {advice}",
        column=name if kind in ("column", "predictor") else None,
    )


def on_its_side(evidence: str) -> InputError:
    """The error for a table whose variables seem to be in its rows."""
    return InputError(
        f"{evidence}. If the table has a variable in each row, set `transpose=True`", IN_READ_TABLE, "."
    )
