"""When a camera's pass gives way to a trigger, its own or another camera's."""

import time
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from cil.runtime.cameras.pace import OVERDUE_SECONDS, Pace
from cil.runtime.cameras.tallying import Tallying
from cil.runtime.cameras.triggers import Triggers
from cil.runtime.cameras.turns import Turns
from cil.runtime.engines.interruption import Interruption
from cil.runtime.video.feed import Feed, Frame

Result = TypeVar("Result")


class Precedence:
    def __init__(self, turns: Turns, feed: Feed, triggers: Triggers, tallying: Tallying, pace: Pace) -> None:
        self._turns, self._triggers, self._tallying, self._pace = turns, triggers, tallying, pace
        self._lossless = feed.source.lossless
        self._interruption = Interruption()  # of the newest pass
        self._arrived = self._pass_seconds = 0.0  # of the newest frame; of the last pass
        feed.frames.subscribe(self._note_frame)
        triggers.fired.subscribe(lambda _: self._clear_engine())

    def skips(self, frame: Frame) -> bool:
        return self._awaits_trigger() and not self._triggers.want(frame.arrived)

    def run(self, job: Callable[[Interruption | None], Result]) -> Result:
        """In the camera's turn. The job gets what may cut it short, and then raises Interrupted."""
        self._interruption = Interruption()
        timed = partial(self._timed, partial(job, None if self._lossless else self._interruption))
        return self._turns.run(timed, lambda: self._triggers.want(self._arrived), self._give_way)

    def _timed(self, job: Callable[[], Result]) -> Result:
        start, result = time.monotonic(), job()
        self._pass_seconds = time.monotonic() - start
        return result

    def _note_frame(self, frame: Frame) -> None:
        self._arrived = frame.arrived
        self._clear_engine()
        if self._triggers.want(frame.arrived):
            self._turns.make_way()

    def _clear_engine(self) -> None:
        if self._awaits_trigger():
            self._interruption.request()

    def _awaits_trigger(self) -> bool:
        """Whether a pass on another frame would hold up a trigger's, and can be spared."""
        needs_every_frame = self._lossless or self._tallying.in_motion
        return not needs_every_frame and self._triggers.want(time.monotonic() + self._pass_seconds)

    def _give_way(self) -> None:
        """To another camera's trigger, unless this one could lose a count by it, or seem to be down."""
        if not self._tallying.layout.shapes and (age := self._pace.age) is not None and age < OVERDUE_SECONDS / 2:
            self._interruption.request()
