"""Hours, days and shifts in the server's time zone, summer time included."""

from collections.abc import Iterator, Mapping
from datetime import date, datetime, time, timedelta
from itertools import pairwise
from typing import NamedTuple

USUAL_DAYS = {"hour": 1, "day": 31, "shift": 7}  # that are shown unless the request says
MAX_DAYS = {"hour": 366, "day": 3660, "shift": 1098}
_DAY = timedelta(days=1)


class Period(NamedTuple):
    start: float  # seconds since 1970
    end: float
    label: str


def periods(by: str, first: date, last: date, shifts: Mapping[str, time], now: float) -> list[Period]:
    """Those that have begun and reach into these days. A shift has the date of its start."""
    days = [first + _DAY * number for number in range(-1, (last - first).days + 3)]
    starts = sorted(start for day in days for start in _starts(by, day, shifts))
    begin, end = _moment(first), _moment(last + _DAY)
    every = (Period(start, following, label) for (start, label), (following, _) in pairwise(starts))
    return [period for period in every if period.end > begin and period.start < min(end, now)]


def iso(moment: float) -> str:
    return datetime.fromtimestamp(moment).astimezone().isoformat(timespec="seconds")


def _starts(by: str, day: date, shifts: Mapping[str, time]) -> Iterator[tuple[float, str]]:
    if by == "day":
        yield _moment(day), str(day)
    elif by == "shift":
        yield from ((_moment(day, start), f"{day} {name}") for name, start in shifts.items())
    else:
        for start in range(int(_moment(day)), int(_moment(day + _DAY)), 3600):
            yield start, f"{datetime.fromtimestamp(start):%Y-%m-%d %H:%M}"


def _moment(day: date, clock: time = time.min) -> float:
    return datetime.combine(day, clock).timestamp()
