"""Telling a live frame from one that waited on its way."""

import math
from collections import deque
from statistics import fmean, median

STALL_INTERVALS, STALL_SECONDS = 3, 0.1  # a link has stalled after both
MAX_HELD_SECONDS = 10.0  # a stream that is silent for half as long is opened again
BURST_SHARE = 0.9  # of the usual interval. Frames that come sooner are still catching up
DRIFT = 1.05  # by which the due times may outrun the mean interval, so that they catch up after a lost frame


class Backlog:
    """A camera keeps its pace, so a frame that comes late was taken when it was due.

    After a stall, the frames that were held up come in a burst. They are no newer than the stall's start.
    """

    def __init__(self) -> None:
        self._intervals: deque[float] = deque(maxlen=15)
        self._last: float | None = None
        self._due = math.inf
        self._held_since, self._held_frames = math.inf, 0

    def arrival(self, now: float) -> float:
        """The time that a frame which comes `now` can be trusted to have."""
        last, self._last = self._last, now
        if last is None:
            return now
        usual = median(self._intervals) if self._intervals else now - last
        stall = max(STALL_SECONDS, STALL_INTERVALS * usual)
        steady = all(math.isclose(gap, usual, rel_tol=0.1) for gap in (now - last, *list(self._intervals)[-2:]))
        pace = fmean([gap for gap in self._intervals if gap <= stall] or [usual])  # a stall is no part of it
        self._due = now if steady else min(now, max(now - stall, self._due + DRIFT * pace))
        if now - last > stall:
            self._held_since = min(self._held_since, last)
        elif now - last >= BURST_SHARE * usual or self._held_frames * usual > MAX_HELD_SECONDS:
            self._due = now if self._held_frames else self._due
            self._held_since, self._held_frames = math.inf, 0  # the pace is back, or it has become quicker
        if self._held_since < math.inf:
            self._held_frames += 1
        if self._held_frames <= 1 or now - last > usual:  # a burst says nothing of the camera's pace
            self._intervals.append(now - last)
        return min(self._due, self._held_since)
