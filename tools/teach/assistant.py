"""What the server asks of its worker, and above all what it asks ahead, while the teacher is still marking."""

import asyncio
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

from cil.runtime.errors import CilError
from cil.runtime.model.manifest import Task
from cil.runtime.progress import Listener
from cil.runtime.sinks.findings import Document
from cil.tools.teach.desk import HeldFrame
from cil.tools.teach.messages import Setup
from cil.tools.teach.process import WorkerProcess


@dataclass(frozen=True)
class _Draft:
    outcome: Future[tuple[Document, list[str]]]  # the report and the objections
    model_hash: str | None

    @property
    def has_failed(self) -> bool:
        return self.outcome.done() and self.outcome.exception() is not None


class Assistant:
    """It belongs to the event loop. `progress` hears of the proposal and of changes, from another thread."""

    def __init__(self, setup: Setup, progress: Listener) -> None:
        self._setup, self._progress = setup, progress
        self.learns_ahead = True
        self._draft: _Draft | None = None
        self._start()

    def close(self) -> None:
        self._process.close()

    def describe(self) -> Document:
        learner, learner_problem = ("stopped", death) if (death := self._process.death) else _state(self._learner)
        outlines, outlines_problem = ("stopped", None) if death else _state(self._outlines)
        problems = [problem for problem in (learner_problem, outlines_problem) if problem]
        return {"learner": learner, "outlines": outlines, "problems": problems}

    @property
    def is_preparing(self) -> bool:
        drafts = [self._draft.outcome] if self._draft else []
        return not all(future.done() for future in (self._learner, *self._prepared.values(), *drafts))

    @property
    def holds_proposal(self) -> bool:
        return not self._process.death and self._draft is not None

    def is_embedded(self, frame: HeldFrame) -> bool:
        return frame.id not in self._embedded or self._embedded[frame.id].done()

    def embed(self, frame: HeldFrame) -> None:
        future = self._worker().call("embed", frame.id, frame.pixels)
        self._embedded[frame.id] = future

    def prepare(self, frame: HeldFrame, task: Task) -> None:
        worker = self._worker()
        if frame.id not in self._prepared:
            self._prepared[frame.id] = worker.call("prepare", frame.pixels, task)

    def forget(self, frame_ids: list[str]) -> None:
        for frame_id in frame_ids:
            for work in (self._embedded, self._prepared):
                if frame_id in work:
                    self._process.cancel(work.pop(frame_id))
        self._process.call("drop_frames", frame_ids)

    def release(self) -> None:
        self.drop_proposal()
        self._process.call("release")

    def hurry(self, frames: list[HeldFrame]) -> None:
        """Drop all work ahead that a step of these frames does not need."""
        for future in self._embedded.values():
            self._process.cancel(future)
        for frame_id in self._prepared.keys() - {frame.id for frame in frames}:
            self._process.cancel(self._prepared.pop(frame_id))

    def propose(self, frames: list[HeldFrame], model_hash: str | None) -> Future[tuple[Document, list[str]]]:
        """The proposal that was begun ahead serves, unless it was dropped, has failed, or is of another model."""
        worker = self._worker()
        if self._draft is None or self._draft.has_failed or self._draft.model_hash != model_hash:
            self.drop_proposal()
            lesson = [frame.marks.on(frame.pixels) for frame in frames]
            outcome = worker.call("propose", lesson, frames[0].marks.good, on_progress=self._progress)
            self._draft = _Draft(outcome, model_hash)
        return self._draft.outcome

    def drop_proposal(self) -> None:
        if self._draft:
            self._process.cancel(self._draft.outcome)
        self._draft = None

    def change(self, method: str, *arguments: object) -> Future[Document]:
        return self._worker().call(method, *arguments, on_progress=self._progress)

    def cancel(self, future: Future[Any]) -> None:
        for work in (future, *self._prepared.values()):  # or it would first wait its turn behind these
            self._process.cancel(work)

    async def ask(self, method: str, *arguments: object) -> Any:
        return await asyncio.wrap_future(self._worker().call(method, *arguments))

    def _worker(self) -> WorkerProcess:
        """Started again only on demand, so that a device that is short of memory is not filled over and over."""
        if self._process.death:
            self.learns_ahead = False  # it may have been the cause, and would then end every later worker too
            self._start()
        return self._process

    def _start(self) -> None:
        self._process = WorkerProcess(self._setup)
        self._embedded: dict[str, Future[None]] = {}
        self._prepared: dict[str, Future[None]] = {}
        self._draft = None
        self._learner = self._process.call("load_learner")
        self._outlines = self._process.call("load_outlines")


def _state(loading: Future[Any]) -> tuple[str, str | None]:
    if not loading.done():
        return "loading", None
    error = loading.exception()
    return ("missing", str(error)) if isinstance(error, CilError) else ("ready", None)
