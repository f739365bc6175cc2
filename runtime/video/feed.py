"""Reading a source as fast as it comes, keeping only its newest frame, and reopening it when it fails."""

import logging
import math
import threading
import time
from collections.abc import Iterator
from typing import NamedTuple

from cil.runtime.arrays import Pixels
from cil.runtime.errors import CilError
from cil.runtime.subscribers import Subscribers
from cil.runtime.video.backlog import Backlog
from cil.runtime.video.reader import VideoFrame
from cil.runtime.video.sources import Source

FIRST_BACKOFF_SECONDS, LAST_BACKOFF_SECONDS = 0.25, 8.0
SILENCE_SECONDS = 15.0  # longer than a network camera's own timeouts
_WAKE_SECONDS = 0.1

log = logging.getLogger(__name__)


class Frame(NamedTuple):
    pixels: Pixels
    time: float  # of its capture, in seconds since 1970
    clock: float  # for measuring motion: seconds that never jump as the date may, and in a video file its own
    arrived: float = 0.0  # time.monotonic() as a camera's read returned, or before an image's began


class Feed:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.frames: Subscribers[Frame] = Subscribers()
        self.connected = False
        self.problem: str | None = None
        self.notes: list[str] = []  # of what a recording lost in its last round, or a driver refused
        self.dropped = self.reconnects = 0
        self._due = self._recording_clock = 0.0
        self._newest: Frame | None = None
        self._overdue = math.inf  # when the frame that has been asked for is late
        self._backlog = Backlog()
        self._change = threading.Condition()

    def take(self) -> Frame | None:
        """The newest frame that nobody has taken, or None after a short wait."""
        with self._change:
            self._change.wait_for(lambda: self._newest, _WAKE_SECONDS)
            frame, self._newest = self._newest, None
            self._change.notify_all()
            # OpenCV can wait for ever, as it does on a GStreamer pipeline that names a missing element.
            if time.monotonic() > self._overdue:
                self._overdue = math.inf
                self._lose(
                    f"No frame has come from {self.source.name} for {SILENCE_SECONDS:.0f} s. "
                    "Check the camera, try a pipeline with gst-launch-1.0, and restart the server."
                )
        return frame

    def newer_than(self, frame: Frame) -> Frame:
        """In place of a frame that was taken and then had to wait, unless the source may lose none."""
        with self._change:
            if self._newest and not self.source.lossless:
                frame, self._newest = self._newest, None
                self.dropped += 1
        return frame

    def read(self, stop: threading.Event) -> None:
        backoff = FIRST_BACKOFF_SECONDS
        while not stop.is_set():
            try:
                self._play(stop)
            except (CilError, OSError) as error:
                self._overdue = math.inf
                backoff = FIRST_BACKOFF_SECONDS if self.connected else backoff
                self._lose(f"{error} Trying again.")
                stop.wait(backoff)
                backoff = min(2 * backoff, LAST_BACKOFF_SECONDS)
                self.reconnects += 1

    def _lose(self, problem: str) -> None:
        if problem != self.problem:
            log.warning("%s", problem)
        self.connected, self.problem = False, problem

    def _play(self, stop: threading.Event) -> None:
        for pixels, clock, arrived in self._paced(stop):
            self._take_notes()
            with self._change:
                if self.problem:
                    log.info("Reading %s again.", self.source.name)
                self.connected, self.problem = True, None
                while self.source.lossless and self._newest and not stop.is_set():
                    self._change.wait(_WAKE_SECONDS)
                self.dropped += self._newest is not None
                self._newest = frame = Frame(pixels, time.time(), clock, arrived)
                self._change.notify_all()
            self.frames.publish(frame)
        self._take_notes()

    def _take_notes(self) -> None:
        notes = self.source.playback.notes
        for note in notes:
            if note not in self.notes:
                log.warning("%s", note)
        self.notes = notes

    def _paced(self, stop: threading.Event) -> Iterator[tuple[Pixels, float, float]]:
        """Each frame when it is due, with its clock and its arrival."""
        usual_gap, last_time = 1 / self.source.rate if self.source.rate else 0.0, None
        self._overdue = time.monotonic() + SILENCE_SECONDS
        for item, asked in self._timed(stop, usual_gap):
            self._overdue = math.inf
            gap = item.time - last_time if isinstance(item, VideoFrame) and last_time is not None else usual_gap
            self._due = max(self._due + gap, time.monotonic())
            if stop.wait(self._due - time.monotonic()):
                return
            if isinstance(item, VideoFrame):
                last_time, self._recording_clock = item.time, self._recording_clock + gap
                yield item.pixels, self._recording_clock, time.monotonic()
            else:
                now = time.monotonic()
                yield item, now, asked if self.source.lossless else self._backlog.arrival(now)
            self._overdue = time.monotonic() + SILENCE_SECONDS

    def _timed(self, stop: threading.Event, gap: float) -> Iterator[tuple[Pixels | VideoFrame, float]]:
        """With the time of asking. An image is read only once it is due, because its file may be replaced."""
        items = self.source.open()
        while not (self.source.lossless and stop.wait(self._due + gap - time.monotonic())):
            asked = time.monotonic()
            if (item := next(items, None)) is None:
                return
            yield item, asked
