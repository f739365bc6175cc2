"""The frames that one teacher is marking. They live here, in memory, and nowhere else."""

import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from cil.runtime.arrays import Pixels
from cil.runtime.server.limits import Refusal
from cil.runtime.video.feed import Frame
from cil.tools.teach import limits
from cil.tools.teach.marks import FrameMarks


@dataclass(eq=False)
class HeldFrame:
    pixels: Pixels
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    marks: FrameMarks = field(default_factory=FrameMarks)

    @property
    def size_wh(self) -> tuple[int, int]:
        return self.pixels.shape[1], self.pixels.shape[0]


class Desk:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.frames: dict[str, HeldFrame] = {}
        self.moments: tuple[Frame, ...] = ()  # the seconds before the last freeze
        self.timed_out = False  # whether the last frames were dropped unused
        self._clock, self.teacher = clock, ""
        self._seen = self._used = clock()

    @property
    def is_clear(self) -> bool:
        return not (self.frames or self.moments)

    @property
    def seconds_left(self) -> float:
        return limits.FRAME_SECONDS - (self._clock() - self._used)

    def is_open_to(self, teacher: str) -> bool:
        """A teacher who has gone leaves the frames to the next, who is often the same person in a new tab."""
        if teacher == self.teacher:
            self._seen = self._clock()
        return teacher == self.teacher or self.is_clear or self._clock() - self._seen > limits.ABSENCE_SECONDS

    def claim(self, teacher: str) -> None:
        if not self.is_open_to(teacher):
            raise Refusal(
                409,
                "Someone else is teaching on this server. You can teach when they have finished, "
                f"or {limits.ABSENCE_SECONDS} s after they have closed their page.",
            )
        self.teacher, self.timed_out = teacher, False
        self._seen = self._used = self._clock()

    def add(self, pixels: Pixels) -> HeldFrame:
        held_bytes = sum(frame.pixels.nbytes for frame in self.frames.values())
        if len(self.frames) >= limits.MAX_FRAMES or held_bytes + pixels.nbytes > limits.MAX_FRAME_BYTES:
            raise Refusal(
                413,
                f"One step holds {limits.MAX_FRAMES} pictures, and {limits.MAX_FRAME_BYTES // 2**20} MiB of pixels. "
                "Teach these first, or remove one.",
            )
        frame = HeldFrame(pixels)
        self.frames[frame.id] = frame
        return frame

    def frame(self, frame_id: str) -> HeldFrame:
        if frame_id not in self.frames:
            raise Refusal(404, "That picture is no longer here: it was taught or removed, or its time ran out.")
        return self.frames[frame_id]

    def moment(self, number: str) -> Frame:
        by_number = {str(index): moment for index, moment in enumerate(self.moments)}
        if number not in by_number:
            raise Refusal(404, "That moment is not held. Freeze the picture again.")
        return by_number[number]

    def clear(self) -> None:
        self.frames, self.moments = {}, ()
