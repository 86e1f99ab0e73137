"""The order in time of labels that are text. It follows from the labels alone, never from the rows."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage.errors import InputError
from shrinkage.tables import dates, text
from shrinkage.tables.names import listing, quoted

_DIGITS = re.compile(r"(\d+)")
_BAND = re.compile(r"[(\[](.+), .+[)\]]")


def time_ranks(labels: Sequence[str]) -> Array:
    """The rank in time of each distinct label. Every way to read them must give the same order."""
    if all(bands := list(map(_BAND.fullmatch, labels))):
        labels = [band[1] for band in bands if band]
    orders = [np.unique(keys, return_inverse=True)[1] for keys in _readings(labels)]
    if orders and all(np.array_equal(order, orders[0]) for order in orders):
        return orders[0]
    cause = "can be read in two orders" if orders else "has no certain order in time"
    raise InputError(
        f"`groups` gives the time steps, but text such as {listing(list(map(quoted, labels[:3])))} {cause}. "
        "Give numbers, or dates such as 2024-01-31."
    )


def _readings(labels: Sequence[str]) -> Iterator[Any]:
    """One sortable key per label, for each way in which they can all be read."""
    if (numbers := text.numbers(labels)) is not None:
        yield numbers
    elif (seconds := dates.iso_seconds(labels)) is not None:
        yield seconds
        return
    yield from dates.other_seconds(labels)
    if numbers is None:
        yield from _numbered(labels)


def _numbered(labels: Sequence[str]) -> Iterator[Array]:
    """Labels that differ only in one number, as "week 7", or in a year and one other, as "Q3 2020"."""
    parts = [_DIGITS.split(label) for label in labels]
    words = parts[0][::2]
    if any(own[::2] != words for own in parts):
        return
    numbers = np.array([own[1::2] for own in parts], dtype=np.float64).T
    years = np.all((numbers >= 1000) & (numbers < 3000), axis=1)
    varying = np.flatnonzero(np.ptp(numbers, axis=1))
    # In "t-1" the hyphen may be a minus, and "30/01/99" may come before "30/01/00".
    if len(varying) == 1 and (years.any() or (len(numbers) == 1 and not words[0].endswith("-"))):
        yield numbers[varying[0]]
    elif len(varying) == 2 and years[varying].sum() == 1:
        within, year = numbers[varying[years[varying].argsort()]]
        yield year * (within.max() + 1) + within
