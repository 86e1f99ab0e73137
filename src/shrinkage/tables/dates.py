"""Dates that are written as text."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import product

import numpy as np

from shrinkage._support.arrays import Array

# Dates with their separators turned into spaces. A year of two digits has no certain century or place.
_DATES = [
    date.replace("%m", month)
    for date in ("%Y %m %d", "%d %m %Y", "%m %d %Y", "%Y %m", "%m %Y")
    for month in ("%m", "%b", "%B")
]
_CLOCKS = ("", " %H %M", " %H %M %S", " %I %M %p", " %I %M %S %p")
_PART = re.compile(r"\d+|[^\W\d_]+")


def iso_seconds(labels: Sequence[str]) -> Array | None:
    """The seconds since 1970 of each label, if all are written as in 2024-01-31T12:00."""
    with suppress(ValueError):
        moments = map(datetime.fromisoformat, labels)
        return np.array([moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() for moment in moments])
    return None


def other_seconds(labels: Sequence[str]) -> Iterator[Array]:
    """The seconds since 1970 of each label, for each of the other ways in which they can all be read."""
    spaced = [" ".join(_PART.findall(label)) for label in labels]
    for date, clock in product(_DATES, _CLOCKS):
        with suppress(ValueError):
            moments = [datetime.strptime(label, date + clock) for label in spaced]
            yield np.array(moments, "datetime64[s]").astype(np.float64)
