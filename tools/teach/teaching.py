"""A server's teaching: the desk, the worker, and the one change to the model that may be under way."""

import asyncio
import secrets
import time
from collections.abc import Coroutine
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any, Literal, TypeVar

from cil.learner.steps.report import step_report
from cil.runtime.arrays import Pixels
from cil.runtime.errors import CilError
from cil.runtime.model.folder import ModelFolder
from cil.runtime.server.limits import Refusal
from cil.runtime.sinks.findings import Document
from cil.tools.teach import limits
from cil.tools.teach.assistant import Assistant
from cil.tools.teach.desk import Desk, HeldFrame, Review
from cil.tools.teach.marks import FrameMarks, Pointing
from cil.tools.teach.messages import Cancelled, Setup
from cil.tools.teach.process import WorkerDied
from cil.tools.teach.stored import StoredModel

SETTLING_SECONDS = 0.3  # after the last change to the marks, the step is learned ahead
Result = TypeVar("Result")


@dataclass
class Job:
    number: int
    action: str
    state: Literal["running", "done", "held", "failed", "cancelled"] = "running"
    stage: str = ""
    done: int = 0
    total: int = 0
    error: str | None = None
    report: Document | None = None


class Teaching:
    """It belongs to the event loop."""

    def __init__(self, setup: Setup) -> None:
        self.desk, self.job = Desk(), Job(0, "", "done")
        self.model = StoredModel(ModelFolder(setup.model))
        self._assistant = Assistant(setup, self._advance)
        self._run = secrets.token_hex(4)  # by which a page sees that the server was started again
        self._timer: asyncio.TimerHandle | None = None
        self._settling: asyncio.TimerHandle | None = None
        self._task: asyncio.Task[None] | None = None
        self._awaited: Future[Any] | None = None  # by the job
        self._cancelled = False

    def close(self) -> None:
        self._assistant.close()

    def describe(self, teacher: str) -> Document:
        self._follow_model()
        desk, is_open, is_yours = self.desk, self.desk.is_open_to(teacher), teacher == self.desk.teacher
        frames = list(desk.frames.values()) if is_yours or (is_open and not desk.is_taught) else []
        return {
            **self._assistant.describe(),
            **self.model.describe(),
            "run": self._run,
            "preparing": bool(self._settling) or self._assistant.is_preparing,
            "yours": is_yours,
            "taken": not is_open,
            "frames": [frame.describe() | {"prepared": self._assistant.is_embedded(frame)} for frame in frames],
            "review": desk.review.describe() if desk.review and is_yours else None,
            "seconds_left": None if desk.is_clear else round(desk.seconds_left),
            "timed_out": desk.timed_out,
            "job": asdict(self.job) if self.job.number else None,
        }

    def claim(self, teacher: str, *, changing: bool = True) -> None:
        """`changing` requests wait for no job: they are refused, so that a step learns what the teacher saw."""
        self._follow_model()
        if teacher != self.desk.teacher:
            self.accept()
        self.desk.claim(teacher)
        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(limits.FRAME_SECONDS, self._time_out)
        if changing and self.job.state == "running":
            raise Refusal(409, "The model is being changed. Wait until that has finished, or cancel it.")

    def accept(self) -> None:
        """Drop the frames that the model has learned."""
        if self.desk.is_taught:
            self.clear()

    def close_review(self) -> None:
        self.accept()
        self.desk.review = None

    def add(self, pixels: Pixels, *, good: bool = False) -> HeldFrame:
        self.close_review()
        frame = self.desk.add(pixels, good=good)
        if good:
            self._marks_changed()
        elif len(self.desk.frames) <= limits.FRAMES_PREPARED:
            if self.model.task != "classification":
                self._assistant.embed(frame)
            if self.model.task:
                self._assistant.prepare(frame, self.model.task)
        return frame

    def remove(self, frame: HeldFrame) -> None:
        self._refuse_if_taught()
        del self.desk.frames[frame.id]
        self._assistant.forget([frame.id])
        if not frame.marks.is_empty:
            self._marks_changed()
        if not self.desk.frames:
            self._assistant.release()

    def clear(self) -> None:
        self._stop_settling()
        self._assistant.forget(list(self.desk.frames))
        self._assistant.release()
        self.desk.clear()

    def mark(self, frame: HeldFrame, marks: FrameMarks) -> None:
        self._refuse_if_taught()
        marks.check(*frame.size_wh)
        if marks.task and self.model.task not in (None, marks.task):
            remedy = "Give the frame marks." if marks.name else "Give the whole frame a class."
            raise CilError(f"This model is for {self.model.task}. {remedy}")
        if marks != frame.marks:
            frame.marks = marks
            if marks.task and len(self.desk.marked) <= limits.FRAMES_PREPARED:
                self._assistant.prepare(frame, marks.task)
            self._marks_changed()

    async def outline(self, frame: HeldFrame, pointing: Pointing) -> list[int]:
        pointing.check(*frame.size_wh)
        if not (pointing.box or any(inside for *_, inside in pointing.clicks[:1])):
            raise CilError("An outline starts with a box, or with a click inside the object.")
        return await self._assistant.ask("outline", frame.id, frame.pixels, pointing)

    async def preview(self, frame: HeldFrame) -> Document | None:
        """What the step under review finds in the frame, if the worker still holds it."""
        if self.desk.review and self._assistant.holds_proposal:
            return await self._assistant.ask("preview", frame.pixels)
        return None

    def teach(self, *, review: bool, force: bool) -> None:
        """With `review`, the frames stay until the result is accepted, and a doubtful step waits for `force`."""
        frames = self.desk.lesson()
        self._assistant.hurry(frames)
        self._start("learn", self._teach(frames, review=review, force=force))

    def change(self, action: str, method: str, *arguments: object) -> None:
        """Call a method of the worker's that commits."""
        self._assistant.drop_proposal()
        self._start(action, self._commit(method, *arguments))

    def cancel(self) -> None:
        self._cancelled = True
        if self.job.state == "running" and self._awaited:
            self._assistant.cancel(self._awaited)

    def _start(self, action: str, work: Coroutine[None, None, None]) -> None:
        async def run(job: Job) -> None:
            try:
                await work
            except Cancelled:
                job.state = "cancelled"
            except CilError as error:
                job.state, job.error = "failed", str(error)

        self._stop_settling()
        self.job, self._cancelled = Job(self.job.number + 1, action), False
        self._task = asyncio.create_task(run(self.job))

    async def _teach(self, frames: list[HeldFrame], *, review: bool, force: bool) -> None:
        before, self.desk.review = self.model.hash, None
        report, objections = await self._wait(self._assistant.propose(frames, before))
        if self._cancelled:
            raise Cancelled
        if objections and not (force or review):
            raise CilError(f'{" ".join(objections)} The model is unchanged. To override this, send {{"force": true}}.')
        if review and not force and (objections or report["lookalikes"]):
            self.desk.review, self.job.state = Review(frames, report, objections, before), "held"
            return
        await self._commit("commit", force, learned=True)
        if review:
            self.desk.review = Review(frames, report, objections, before, after=self.model.hash)
            self.desk.moments = ()
        else:
            self.clear()

    async def _commit(self, method: str, *arguments: object, learned: bool = False) -> None:
        started, before = time.perf_counter(), self.model.hash
        try:
            self.job.report = await self._wait(self._assistant.change(method, *arguments))
        except WorkerDied:
            self._follow_model()  # it may have died between its commit and its reply, so the store decides
            if self.model.hash == before:
                raise
            self.job.report = asdict(step_report(self.model.snapshot, started, changed=True, learned=learned))
        self._follow_model()
        self.job.state = "done"

    async def _wait(self, future: Future[Result]) -> Result:
        self._awaited = future
        return await asyncio.wrap_future(future)

    def _advance(self, stage: str, done: int, total: int) -> None:
        if (job := self.job).state == "running":
            job.stage, job.done, job.total = stage, done, total

    def _follow_model(self) -> None:
        """Whoever changed the model: marks follow a rename, and an undone step gives its marks back."""
        if renamed := self.model.refresh():
            for frame in self.desk.frames.values():
                frame.marks = frame.marks.renamed(renamed)
        review = self.desk.review
        if review and self.model.hash != (review.after or review.before):
            self._assistant.drop_proposal()
            if self.model.hash == review.before:
                self.desk.review = None
            else:
                self.close_review()

    def _refuse_if_taught(self) -> None:
        if self.desk.is_taught:
            raise Refusal(404, "That picture is taught already. To change its marks, undo the step.")

    def _marks_changed(self) -> None:
        self.desk.review = None
        self._stop_settling()
        self._assistant.drop_proposal()
        if self._assistant.learns_ahead and self.model.is_quick_to_teach:
            self._settling = asyncio.get_running_loop().call_later(SETTLING_SECONDS, self._learn_ahead)

    def _stop_settling(self) -> None:
        if self._settling:
            self._settling.cancel()
        self._settling = None

    def _learn_ahead(self) -> None:
        """While the teacher looks the marks over. What fails here fails again with Teach, and is told then."""
        self._settling = None
        with suppress(CilError):
            frames = self.desk.lesson()
            if len(frames) <= limits.FRAMES_PREPARED and not frames[0].marks.good:
                self._assistant.propose(frames, self.model.hash)

    def _time_out(self) -> None:
        self.desk.timed_out = bool(self.desk.frames) and not self.desk.is_taught
        self.clear()
