"""The frames that one teacher is marking. They live here, in memory, and nowhere else."""

import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from cil.runtime.arrays import Pixels
from cil.runtime.errors import CilError
from cil.runtime.server.limits import Refusal
from cil.runtime.sinks.findings import Document
from cil.runtime.video.feed import Frame
from cil.tools.teach import limits
from cil.tools.teach.marks import FrameMarks


@dataclass(eq=False)
class HeldFrame:
    pixels: Pixels
    marks: FrameMarks = field(default_factory=FrameMarks)
    id: str = field(default_factory=lambda: secrets.token_hex(8))

    @property
    def size_wh(self) -> tuple[int, int]:
        return self.pixels.shape[1], self.pixels.shape[0]

    def describe(self) -> Document:
        return {"id": self.id, "width": self.size_wh[0], "height": self.size_wh[1]}


@dataclass(frozen=True)
class Review:
    """What Teach made of the frames. They stay on the desk until the teacher has accepted it."""

    frames: list[HeldFrame]  # to which the report's numbers point
    report: Document
    objections: list[str]
    before: str | None  # the hash of the model that it was learned on
    after: str | None = None  # the same of the model that it made; None while it is held back

    def describe(self) -> Document:
        return {
            "applied": self.after is not None,
            "frames": [frame.id for frame in self.frames],
            "objections": self.objections,
            "report": self.report,
        }


class Desk:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.frames: dict[str, HeldFrame] = {}
        self.moments: tuple[Frame, ...] = ()  # the seconds before the last freeze
        self.review: Review | None = None
        self.timed_out = False  # whether the last frames were dropped unused
        self._clock, self.teacher = clock, ""
        self._seen = self._used = clock()

    @property
    def is_clear(self) -> bool:
        return not (self.frames or self.moments)

    @property
    def is_taught(self) -> bool:
        """Whether the model holds the frames already, so that they are kept only for an undo."""
        return self.review is not None and self.review.after is not None

    @property
    def marked(self) -> list[HeldFrame]:
        return [] if self.is_taught else [frame for frame in self.frames.values() if not frame.marks.is_empty]

    @property
    def seconds_left(self) -> float:
        return limits.FRAME_SECONDS - (self._clock() - self._used)

    def is_open_to(self, teacher: str) -> bool:
        """A teacher who has gone leaves the frames to the next, who is often the same person in a new tab."""
        now = self._clock()
        if teacher == self.teacher:
            self._seen = now
            return True
        patience = limits.IDLE_SECONDS if self.marked else limits.ABSENCE_SECONDS
        has_left = now - self._seen > limits.ABSENCE_SECONDS or now - self._used > patience
        return self.is_clear or self.is_taught or has_left

    def check_open_to(self, teacher: str) -> None:
        if not self.is_open_to(teacher):
            raise Refusal(
                409,
                "Someone else is teaching on this server. You can teach when they have finished, "
                f"or have done nothing for {limits.IDLE_SECONDS} s.",
            )

    def claim(self, teacher: str) -> None:
        self.check_open_to(teacher)
        self.teacher, self.timed_out = teacher, False
        self._seen = self._used = self._clock()

    def add(self, pixels: Pixels, *, good: bool = False) -> HeldFrame:
        most = limits.MAX_GOOD_FRAMES if good else limits.MAX_FRAMES
        held_bytes = sum(frame.pixels.nbytes for frame in self.frames.values())
        if len(self.frames) >= most or held_bytes + pixels.nbytes > limits.MAX_FRAME_BYTES:
            raise Refusal(
                413,
                f"One step holds {most} pictures, and {limits.MAX_FRAME_BYTES // 2**20} MiB of pixels. "
                "Teach these first, or remove one.",
            )
        if good and any(np.array_equal(pixels, frame.pixels) for frame in self.frames.values()):
            raise Refusal(409, "This very picture is here already. Show another good part.")
        frame = HeldFrame(pixels, FrameMarks(good=good))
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

    def lesson(self) -> list[HeldFrame]:
        """The frames of the coming step."""
        if not (frames := self.marked):
            raise CilError("Nothing is marked yet. Mark an object in a picture, and then teach.")
        if any(mark.name is None for frame in frames for mark in frame.marks.marks):
            raise CilError("A mark has no name. Give it the name of its class, or remove it.")
        if len({frame.marks.good for frame in frames}) > 1:
            raise CilError("Good parts and marked pictures are separate steps. Teach one kind, and then the other.")
        return frames

    def clear(self) -> None:
        self.frames, self.moments, self.review = {}, (), None
