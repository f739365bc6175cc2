"""The worker's learner."""

import time
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from cil.learner.data.frames import Frame
from cil.learner.steps.learner import Learner
from cil.learner.steps.proposal import Proposal
from cil.learner.steps.report import step_report
from cil.runtime.arrays import Pixels
from cil.runtime.errors import CilError
from cil.runtime.model import history
from cil.runtime.model.folder import ModelFolder
from cil.runtime.model.manifest import Task
from cil.runtime.progress import Listener
from cil.runtime.sinks.findings import Document
from cil.tools.teach.messages import Setup
from cil.tools.teach.pictures import describe_found


class Learning:
    """It holds the newest proposal, also after its commit, to show what that makes of the teacher's pictures."""

    def __init__(self, setup: Setup, progress: Listener) -> None:
        self._learner = Learner(setup.model, device=setup.device, weights=setup.weights, progress=progress)
        self._first_step: dict[str, Any] = {"preset": setup.preset, "size": setup.size}
        self._setup = setup
        self._proposal: Proposal | None = None

    def load_learner(self) -> None:
        self._learner.prepare(**self._first_step)

    def prepare(self, pixels: Pixels, task: Task) -> None:
        """Run the backbone while the teacher is still marking, so that the step need not."""
        if not self._first_tile:
            self._learner.prepare(pixels, task=task, **self._first_step)

    def propose(self, frames: Sequence[Frame], good: bool) -> tuple[Document, list[str]]:
        """Gives the report and the guard's objections."""
        self._proposal = None  # freed before its successor is made
        self._proposal = self._learner.propose(frames, good=good, tile=self._first_tile, **self._first_step)
        return asdict(self._proposal.report), [objection.text for objection in self._proposal.objections]

    def preview(self, pixels: Pixels) -> Document:
        return describe_found(self._held().preview(pixels))

    def commit(self, force: bool) -> Document:
        return asdict(self._learner.commit(self._held(), force=force))

    def edit(self, action: str, arguments: Sequence[object]) -> Document:
        """Call the Learner's method of that name, and give its report."""
        return asdict(getattr(self._learner, action)(*arguments))

    def view(self, pixels: Pixels) -> Document:
        return asdict(self._learner.learn([Frame(pixels)], view=True))

    def start_again(self) -> Document:
        started = time.perf_counter()
        history.start_again(ModelFolder(self._setup.model))
        return asdict(step_report(None, started, changed=True))

    def release(self) -> None:
        self._proposal = None
        self._learner.release()

    @property
    def _first_tile(self) -> str | None:
        return None if ModelFolder(self._setup.model).exists() else self._setup.tile

    def _held(self) -> Proposal:
        if self._proposal is None:
            raise CilError("The marks have changed since they were learned. Teach again.")
        return self._proposal
