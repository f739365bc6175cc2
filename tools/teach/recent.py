"""A camera's last few seconds, so that the teacher can step back to what has just gone by."""

import numpy as np

from cil.runtime.video.feed import Frame
from cil.tools.teach import limits

_NEWEST_KEPT = 3  # one of these is what the page shows


class RecentFrames:
    def __init__(self, most_bytes: int) -> None:
        self._most_bytes = most_bytes
        self.frames: tuple[Frame, ...] = ()  # oldest first. It is replaced whole, so any thread may read it

    def add(self, newest: Frame) -> None:
        frames = [frame for frame in self.frames if newest.clock - frame.clock <= limits.RECENT_SECONDS]
        frames.append(newest)
        room = min(limits.MAX_RECENT_FRAMES, max(1, self._most_bytes // newest.pixels.nbytes))
        while len(frames) > room:
            del frames[_least_missed(frames)]
        self.frames = tuple(frames)


def _least_missed(frames: list[Frame]) -> int:
    """The frame whose neighbours are closest in time, so that those that stay span all the seconds."""
    times = np.array([frame.clock for frame in frames])
    gaps = (times[2:] - times[:-2])[: max(0, len(frames) - 1 - _NEWEST_KEPT)]
    return 1 + int(gaps.argmin()) if len(gaps) else 0
