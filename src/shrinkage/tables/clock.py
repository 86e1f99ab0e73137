"""The order of a table's rows in time, which says for each row which other one is so many steps earlier."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage.errors import InputError, Row
from shrinkage.tables import dates, text
from shrinkage.tables.names import folded, listing, quoted

if TYPE_CHECKING:
    from shrinkage.tables.frame import Frame

# A distance counts as a whole number of steps if it is this near to one: months vary in length, and may be
# written as 1990.08 and 1990.17. Times are evenly spaced if this share of their distances count.
_SLACK, _EVEN_SHARE = 0.15, 0.8
_NUMBERED_TIMES = (("year", "month"), ("date",), ("time",), ("year",))


@dataclass(frozen=True)
class Clock:
    """How the time of a row is read.

    Attributes
    ----------
    columns
        A column of dates or numbers, or a year and a month. With none, the dates of a pandas index; with None,
        the order of the rows.
    by
        A column that tells several series apart.
    step
        The usual distance between consecutive times; for dates, in seconds.
    """

    columns: tuple[str, ...] | None
    by: str | None = None
    step: float = 1.0

    @classmethod
    def found(cls, frame: "Frame", by: str | None, groups: str | None, ordered: bool) -> Self:
        """The clock of a table whose formula names none. `groups` are its time steps if `ordered`, or its series."""
        series = [by] if by or ordered or groups is None else [None, groups]
        clocks = [
            cls(columns, own) for columns in _candidates(frame, groups if ordered else None) for own in series
        ]
        if not clocks and ordered:
            raise InputError("Lags need the times as a column of the table. Give `groups` as its name.")
        for clock in clocks:
            if clock._ordered(frame)[1].all():
                return clock.measured(frame)
        return (clocks[0] if clocks else cls(None, series[-1])).measured(frame)

    def measured(self, frame: "Frame") -> Self:
        """With the step of these rows."""
        distances = self._distances(frame)[1]
        distances = np.sort(distances[np.isfinite(distances)])
        if not len(distances):
            return self
        step = float(distances[(len(distances) - 1) // 2])
        if _are_whole(distances / step).mean() < _EVEN_SHARE:
            raise InputError(
                f"Lags need evenly spaced times, which those of {self._title} are not. Name others, as in "
                "lag(x, 1, time=visit); time=None takes the rows in their order."
            )
        return replace(self, step=step)

    @property
    def _title(self) -> str:
        return listing(list(map(quoted, self.columns))) if self.columns else "the index"

    def earlier(self, frame: "Frame", lags: Iterable[int]) -> dict[int, Array]:
        """For each lag, the row that lies so many steps before each row in its series, or -1 if there is none."""
        lags, (order, distances) = set(lags), self._distances(frame)
        steps, beyond = distances / self.step, max(lags) + 1
        regular = _are_whole(steps) & (steps < beyond)
        ticks = np.append(0, np.where(regular, steps.round(), beyond).cumsum())[: len(order)]
        rows = {}
        for lag in lags:
            places, rows[lag] = ticks.searchsorted(ticks - lag), np.empty_like(order)
            rows[lag][order] = np.where(ticks[places] == ticks - lag, order[places], -1)
        return rows

    def _ordered(self, frame: "Frame") -> tuple[Array, Array]:
        """The rows by series and time, and the time from each to the next: NaN between series, or if unknown."""
        from shrinkage.tables.columns import read_categories

        times = self._times(frame)
        series = (
            read_categories(frame, frame.require(self.by)).codes if self.by else np.zeros(len(times), int)
        )
        order = np.lexsort((times, series))
        apart = (np.diff(series[order]) != 0) | (series[order][1:] < 0)
        return order, np.where(apart, np.nan, np.diff(times[order]))

    def _distances(self, frame: "Frame") -> tuple[Array, Array]:
        order, distances = self._ordered(frame)
        if not distances.all():
            raise InputError(
                f"Lags need one row for each time, but {self._title} repeats a time",
                Row(int(order[np.argmax(distances == 0) + 1]), of_table=True),
                ". Name the series, as in lag(x, 1, by=station), or the times, as in lag(x, 1, time=date); "
                "time=None takes the rows in their order.",
            )
        return order, distances

    def _times(self, frame: "Frame") -> Array:
        if self.columns is None:
            return np.arange(frame.n_rows, dtype=np.float64)
        if len(self.columns) == 2:
            year, month = (_numbers(frame, frame.require(name)) for name in self.columns)
            return 12 * year + month
        name = frame.require(self.columns[0]) if self.columns else None
        if (seconds := frame.seconds(name)) is not None:
            return seconds
        if name is None:
            raise InputError("The model's lags follow the dates of a pandas index, which these rows lack.")
        return _numbers(frame, name)


@np.errstate(invalid="ignore")
def _are_whole(steps: Array) -> Array:
    return (np.abs(steps - steps.round()) <= _SLACK) & (steps > 0.5)


def is_dates(frame: "Frame", name: str) -> bool:
    """Whether a column holds dates, as such or as text."""
    if name in frame.number_names:
        return False
    cells = frame.column(name)[:200].drop_null().to_pylist()
    if cells and all(isinstance(cell, str) for cell in cells):
        return text.looks_like_dates(cells)
    return frame.seconds(name) is not None


def _candidates(frame: "Frame", named: str | None) -> Iterator[tuple[str, ...]]:
    """The columns that may hold the times, the likeliest first."""
    if named is not None:
        yield (named,)
    dated = [name for name in frame.names if name != named and is_dates(frame, name)]
    if len(dated) > 1 and named is None:
        raise InputError(
            f"Lags need one order in time, but {listing(list(map(quoted, dated)))} all hold dates. Name one, as "
            f"in lag(x, 1, time={dated[0]})."
        )
    yield from zip(dated)
    if frame.seconds(None) is not None:
        yield ()
    numbers = {folded(name): name for name in frame.number_names}
    for names in _NUMBERED_TIMES:
        if all(name in numbers for name in names):
            yield tuple(numbers[name] for name in names)


def _numbers(frame: "Frame", name: str) -> Array:
    """Numbers as they are, and dates that are written as text or as 20240131 in seconds."""
    from shrinkage.tables.columns import fault, read_categories

    cells = read_categories(frame, name)
    labels = cells.labels
    packed = all(label.isdecimal() and len(label) in (6, 8) and "18" <= label < "22" for label in labels)
    if packed and (seconds := dates.iso_seconds([(label + "01")[:8] for label in labels])) is not None:
        return cells.spread(seconds.tolist())
    if (numbers := text.numbers(labels)) is not None:
        return cells.spread(numbers)
    readings = (
        [seconds] if (seconds := dates.iso_seconds(labels)) is not None else list(dates.other_seconds(labels))
    )
    if not readings or any((own != readings[0]).any() for own in readings):
        cause = "can be read as dates in two ways" if readings else "is no date or number"
        raise fault(name, f"gives the times, but {quoted(labels[0])} {cause}. Write dates as in 2024-01-31.")
    return cells.spread(readings[0].tolist())
