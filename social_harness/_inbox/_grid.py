"""Lays out the times of a poll as a grid for each week, on the reader's clock."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import date, datetime, time, timedelta, tzinfo
from typing import NamedTuple

_WORKING_DAYS = 5
_SPARSE = 1.5  # times a week. A weekly series reads better as a list


class Cell(NamedTuple):
    """One time that can be ticked. `value` is what the form sends for it."""

    value: str
    start: datetime


class Week(NamedTuple):
    """`rows` has, for each time of day, a cell or None under each of the `days`."""

    days: list[date]
    rows: list[tuple[str, list[Cell | None]]]


def weeks_of(times: Iterable[tuple[str, str]], zone: tzinfo) -> list[Week]:
    """The grids for these values and their stamps, or none if the times do not suit a grid."""
    by_monday: defaultdict[date, list[Cell]] = defaultdict(list)
    try:
        for value, stamp in times:
            start = datetime.fromisoformat(stamp).astimezone(zone)
            by_monday[start.date() - timedelta(days=start.weekday())].append(Cell(value, start))
        weeks = [_week(monday, cells) for monday, cells in sorted(by_monday.items())]
    except (ValueError, OverflowError):  # at the very ends of the calendar
        return []
    is_sparse = len(weeks) > 2 and sum(map(len, by_monday.values())) < _SPARSE * len(weeks)
    return [] if is_sparse else weeks


def _week(monday: date, cells: list[Cell]) -> Week:
    weekdays = sorted({*range(_WORKING_DAYS), *(cell.start.weekday() for cell in cells)})
    # When the clocks go back, an hour comes twice. `fold` gives the second one rows of its own.
    rows: defaultdict[tuple[time, int], dict[int, Cell]] = defaultdict(dict)
    for cell in cells:
        rows[cell.start.time(), cell.start.fold][cell.start.weekday()] = cell
    return Week(
        [monday + timedelta(days=weekday) for weekday in weekdays],
        [
            (_label(*key), [row.get(weekday) for weekday in weekdays])
            for key, row in sorted(rows.items(), key=lambda each: each[0])
        ],
    )


def _label(clock: time, fold: int) -> str:
    return clock.isoformat("seconds" if clock.second else "minutes") + (" again" if fold else "")
