"""Checks of single arguments, so that each kind of slip is refused in the same words everywhere."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np

from shrinkage.errors import InputError


def require_choice(value: Any, choices: Collection[str], name: str) -> None:
    """Check that an option is one of its few names."""
    if not isinstance(value, str) or value not in choices:
        shown = repr(value) if isinstance(value, str | Real | None) else f"a {type(value).__name__}"
        raise InputError(
            f"`{name}` must be one of {', '.join(map(repr, choices))}, not {shown}.", option=name
        )


def whole_number(value: Any, name: str, least: int = 1, most: float = math.inf) -> int:
    """Check a count, a seed or a distance."""
    if not isinstance(value, Integral) or isinstance(value, bool) or not least <= int(value) <= most:
        limit = f" and at most {most:,}" if most < math.inf else ""
        raise InputError(
            f"`{name}` must be a whole number of at least {least}{limit}, not {value!r}.", option=name
        )
    return int(value)


def require_flag(value: Any, name: str) -> None:
    """Refuse anything but True or False."""
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"`{name}` must be True or False, not {value!r}.", option=name)
