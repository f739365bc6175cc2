"""A server's teaching: the desk, the worker, and the one change to the model that may be under way."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import asdict, dataclass
from typing import Any, Literal

from cil.learner.data.frames import Frame
from cil.runtime.arrays import Pixels
from cil.runtime.errors import CilError
from cil.runtime.model.manifest import Task
from cil.runtime.server.limits import Refusal
from cil.runtime.sinks.findings import Document
from cil.tools.teach import limits
from cil.tools.teach.desk import Desk, HeldFrame
from cil.tools.teach.marks import FrameMarks, Pointing
from cil.tools.teach.messages import Cancelled, Setup
from cil.tools.teach.process import WorkerProcess

SETTLING_SECONDS = 0.3  # after the last change to the marks, the step is learned ahead


@dataclass
class Job:
    number: int
    action: str
    state: Literal["running", "done", "failed", "cancelled"] = "running"
    stage: str = ""
    done: int = 0
    total: int = 0
    error: str | None = None
    report: Document | None = None

    def advance(self, stage: str, done: int, total: int) -> None:
        self.stage, self.done, self.total = stage, done, total


class Teaching:
    """It belongs to the event loop."""

    def __init__(self, setup: Setup, model_task: Callable[[], Task | None]) -> None:
        self.desk, self.job = Desk(), Job(0, "", "done")
        self._setup, self._model_task = setup, model_task
        self._timer: asyncio.TimerHandle | None = None
        self._settling: asyncio.TimerHandle | None = None
        self._learns_ahead = True
        self._start_worker()

    def close(self) -> None:
        self._process.close()

    def describe(self, teacher: str) -> Document:
        desk, is_open = self.desk, self.desk.is_open_to(teacher)
        frames = [
            {
                "id": frame.id,
                "width": frame.size_wh[0],
                "height": frame.size_wh[1],
                "prepared": self._is_embedded(frame),
            }
            for frame in desk.frames.values()
        ]
        learner, learner_problem = ("stopped", death) if (death := self._process.death) else _state(self._learner)
        outlines, outlines_problem = ("stopped", None) if death else _state(self._outlines)
        return {
            "learner": learner,
            "outlines": outlines,
            "problems": [problem for problem in (learner_problem, outlines_problem) if problem],
            "preparing": bool(self._settling) or not self._prepared.done(),
            "yours": teacher == desk.teacher,
            "taken": not is_open,
            "frames": frames if is_open else [],
            "seconds_left": None if desk.is_clear else round(desk.seconds_left),
            "timed_out": desk.timed_out,
            "job": asdict(self.job) if self.job.number else None,
        }

    def claim(self, teacher: str, *, changing: bool = True) -> None:
        """`changing` requests wait for no job: they are refused, so that a step learns what the teacher saw."""
        self.desk.claim(teacher)
        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(limits.FRAME_SECONDS, self._time_out)
        if changing and self.job.state == "running":
            raise Refusal(409, "The model is being changed. Wait until that has finished, or cancel it.")

    def add(self, pixels: Pixels) -> HeldFrame:
        frame = self.desk.add(pixels)
        if self._model_task() != "classification":
            self._embedded[frame.id] = self._worker().call("embed", frame.id, pixels)
        return frame

    def remove(self, frame: HeldFrame) -> None:
        del self.desk.frames[frame.id]
        self._embedded.pop(frame.id, None)
        self._process.call("drop_frames", [frame.id])
        if not frame.marks.is_empty:
            self._restart_ahead()
        if not self.desk.frames:
            self._process.call("release")

    def clear(self) -> None:
        self._drop_ahead()
        self._process.call("drop_frames", list(self.desk.frames))
        self._process.call("release")
        self._embedded.clear()
        self.desk.clear()

    def mark(self, frame: HeldFrame, marks: FrameMarks) -> None:
        marks.check(*frame.size_wh)
        task: Task = "segmentation" if marks.name is None else "classification"
        if not marks.is_empty and self._model_task() not in (None, task):
            remedy = "Give the frame marks." if marks.name else "Give the whole frame a class."
            raise CilError(f"This model is for {self._model_task()}. {remedy}")
        if frame.marks.is_empty and not marks.is_empty:
            self._prepared = self._worker().call("prepare", frame.pixels, task)
        if marks != frame.marks:
            frame.marks = marks
            self._restart_ahead()

    async def outline(self, frame: HeldFrame, pointing: Pointing) -> list[int]:
        pointing.check(*frame.size_wh)
        if not (pointing.box or any(inside for *_, inside in pointing.clicks[:1])):
            raise CilError("An outline starts with a box, or with a click inside the object.")
        return await asyncio.wrap_future(self._worker().call("outline", frame.id, frame.pixels, pointing))

    def teach(self) -> None:
        if not (frames := self._marked_frames()):
            raise CilError("Nothing is marked yet. Mark an object in a picture, and then teach.")
        self.change("learn", frames)

    def change(self, action: str, *arguments: object) -> None:
        if action != "learn" or self._settling:
            self._drop_ahead()
        job = self.job = Job(self.job.number + 1, action)
        future = self._worker().call("change", action, *arguments, on_progress=job.advance)
        asyncio.wrap_future(future).add_done_callback(self._finish)

    def cancel(self) -> None:
        if self.job.state == "running":
            self._process.call("cancel")

    def _marked_frames(self) -> list[Frame]:
        return [frame.marks.on(frame.pixels) for frame in self.desk.frames.values() if not frame.marks.is_empty]

    def _drop_ahead(self) -> None:
        if self._settling:
            self._settling.cancel()
        self._settling = None
        self._process.call("learn_ahead", [])

    def _restart_ahead(self) -> None:
        self._drop_ahead()
        if self._learns_ahead:
            self._settling = asyncio.get_running_loop().call_later(SETTLING_SECONDS, self._learn_ahead)

    def _learn_ahead(self) -> None:
        """While the teacher looks the marks over. What fails here fails again with Teach, and is told then."""
        self._settling = None
        if len(frames := self._marked_frames()) <= limits.FRAMES_PREPARED:
            self._prepared = self._process.call("learn_ahead", frames)

    def _finish(self, outcome: "asyncio.Future[Document]") -> None:
        job, error = self.job, outcome.exception()
        if error is None:
            job.state, job.report = "done", outcome.result()
            if job.action == "learn":
                self.clear()
        elif isinstance(error, Cancelled):
            job.state = "cancelled"
        else:
            job.state, job.error = "failed", str(error)

    def _time_out(self) -> None:
        self.desk.timed_out = bool(self.desk.frames)
        self.clear()

    def _is_embedded(self, frame: HeldFrame) -> bool:
        return frame.id not in self._embedded or self._embedded[frame.id].done()

    def _worker(self) -> WorkerProcess:
        """Started again only on demand, so that a device that is short of memory is not filled over and over."""
        if self._process.death:
            self._learns_ahead = False  # it may have been the cause, and would then end every later worker too
            self._start_worker()
        return self._process

    def _start_worker(self) -> None:
        self._process = WorkerProcess(self._setup)
        self._embedded: dict[str, Future[None]] = {}
        self._learner = self._prepared = self._process.call("load_learner")
        self._outlines = self._process.call("load_outlines")


def _state(loading: Future[Any]) -> tuple[str, str | None]:
    if not loading.done():
        return "loading", None
    error = loading.exception()
    return ("missing", str(error)) if isinstance(error, CilError) else ("ready", None)
