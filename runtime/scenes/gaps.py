"""The time between two frames, and whether objects can have passed in it unseen."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from cil.runtime.scenes.track import MEMORY_SECONDS, PRESENCE_SECONDS, Track

GAP_INTERVALS = 4  # frames are missing when one comes this many times later than the last did


class Gap(NamedTuple):
    doubtful: bool
    ends_tracks: bool


class Gaps:
    def __init__(self) -> None:
        self.speed = 0.0  # pixels a second, of the fastest among the last objects in view. 0 if they all rested
        self._missed_frames = 0.0  # since the last one that was followed
        self._time: float | None = None
        self._interval: float | None = None  # before the last frame

    def note_tracks(self, tracks: Sequence[Track]) -> None:
        """An empty view keeps the speed, since a belt runs on between its parts."""
        if seen := [track for track in tracks if track.confirmed and not track.misses]:
            self.speed = max(0.0 if track.rests else abs(track.velocity) for track in seen)

    def pass_over(self) -> None:
        self._missed_frames += 1

    def note_outage(self) -> None:
        self._missed_frames = math.inf

    def forget_time(self) -> None:
        self._time = None

    def before(self, time: float, busy: float, view_side: float) -> Gap:
        """Once for each frame. The `busy` seconds of the engine are no outage, as one whole pass can take that long."""
        elapsed = 0.0 if self._time is None else time - self._time
        late = max(PRESENCE_SECONDS, GAP_INTERVALS * self._interval) if self._interval else math.inf
        silence = elapsed - busy
        could_cross = elapsed > late and self.speed * elapsed > view_side
        doubtful = silence > late or could_cross or self._missed_frames >= GAP_INTERVALS
        self._time, self._interval, self._missed_frames = time, elapsed or self._interval, 0
        return Gap(doubtful, ends_tracks=silence > max(late, MEMORY_SECONDS))
