"""The worker's learner."""

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any

from cil.learner.data.frames import Frame
from cil.learner.steps.learner import Learner
from cil.runtime.arrays import Pixels
from cil.runtime.model.folder import ModelFolder
from cil.runtime.model.manifest import Task
from cil.runtime.progress import Listener
from cil.tools.teach.limits import FRAMES_PREPARED
from cil.tools.teach.messages import Cancelled, Setup

_REPORT_SECONDS = 0.1


class Learning:
    """`expect_ahead`, `expect_change` and `cancel` may be called while another method runs."""

    def __init__(self, setup: Setup, give_way: Callable[[], None]) -> None:
        self._learner = Learner(setup.model, device=setup.device, weights=setup.weights, progress=self._tick)
        self._first_step: dict[str, Any] = {"preset": setup.preset, "size": setup.size}
        self._setup, self._give_way, self._prepared = setup, give_way, 0
        self._listener: Listener | None = None  # of the change that waits or runs
        self._changing = self._cancelled = False
        self._reported = 0.0
        self._outdated = threading.Event()  # of the newest call to learn ahead
        self._ahead: threading.Event | None = None  # the same, of the one that runs

    @property
    def _first_tile(self) -> str | None:
        return None if ModelFolder(self._setup.model).exists() else self._setup.tile

    def load_learner(self) -> None:
        self._learner.prepare(**self._first_step)

    def prepare(self, pixels: Pixels, task: Task) -> None:
        """Run the backbone while the teacher is still marking, so that the step need not."""
        if self._prepared < FRAMES_PREPARED and not self._first_tile:
            self._prepared += 1
            self._tick("", 0, 0)
            self._learner.prepare(pixels, task=task, **self._first_step)

    def expect_ahead(self) -> threading.Event:
        """Outdates the earlier calls of `learn_ahead`, and gives the next one its first argument."""
        self._outdated.set()
        self._outdated = threading.Event()
        return self._outdated

    def learn_ahead(self, outdated: threading.Event, frames: Sequence[Frame]) -> None:
        self._ahead = outdated
        try:
            self._learner.learn_ahead(() if outdated.is_set() else frames, tile=self._first_tile, **self._first_step)
        finally:
            self._ahead = None

    def release(self) -> None:
        self._learner.release()
        self._prepared = 0

    def expect_change(self, listener: Listener) -> None:
        self._listener, self._cancelled = listener, False

    def cancel(self) -> None:
        self._cancelled = True

    def change(self, action: str, *arguments: object) -> dict[str, Any]:
        """Call the Learner's method of that name, and give its report."""
        self._changing = True
        try:
            self._tick("", 0, 0)
            flags = {**self._first_step, "tile": self._first_tile} if action == "learn" else {}
            return asdict(getattr(self._learner, action)(*arguments, **flags))
        finally:
            self._changing, self._listener = False, None

    def _tick(self, stage: str, done: int, total: int) -> None:
        if not self._changing:
            self._give_way()
            # A step that waits does what is left of a preparation itself, and takes over what is learned ahead.
            if self._ahead.is_set() if self._ahead else self._listener:
                raise Cancelled
        if not self._listener:
            return
        if self._cancelled:
            raise Cancelled
        if done == total or time.monotonic() - self._reported > _REPORT_SECONDS:
            self._reported = time.monotonic()
            self._listener(stage, done, total)
