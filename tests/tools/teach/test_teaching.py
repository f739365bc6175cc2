"""How the server directs its worker, which the test plays, and how the worker orders what it is asked."""

import asyncio
import threading
from concurrent.futures import Future
from queue import Queue
from types import SimpleNamespace

import numpy as np
import pytest
from support import GREEN, RED, toy_step

from cil.runtime.model import history
from cil.runtime.model.folder import ModelFolder
from cil.tools.teach import limits
from cil.tools.teach.marks import FrameMarks, Marking
from cil.tools.teach.messages import Call, Cancelled, Setup
from cil.tools.teach.process import WorkerDied
from cil.tools.teach.teaching import Teaching
from cil.tools.teach.worker import Lane

PIXELS = np.zeros((2, 3, 3), np.uint8)
CLEAN, DOUBTFUL = {"lookalikes": []}, {"lookalikes": [{"frame": 0}]}


class PlayedWorker:
    death = None

    def __init__(self):
        self.calls = []

    def call(self, method, *arguments, on_progress=None):
        self.calls.append(SimpleNamespace(method=method, arguments=arguments, future=Future()))
        return self.calls[-1].future

    def cancel(self, future):
        if not future.done():
            future.set_exception(Cancelled())

    def asked(self, method):
        return [call for call in self.calls if call.method == method]

    async def answer(self, method, result):
        await settle()
        future = self.asked(method)[-1].future
        future.set_exception(result) if isinstance(result, Exception) else future.set_result(result)
        await settle()


async def settle():
    for _ in range(10):
        await asyncio.sleep(0)


@pytest.fixture
def played(monkeypatch, tmp_path):
    """Runs a scenario on a model that knows red, with one frame marked so."""

    def run(scenario):
        async def main():
            teaching = Teaching(Setup(tmp_path / "model"))
            teaching.claim("me")
            frame = teaching.add(PIXELS)
            teaching.mark(frame, FrameMarks(marks=[Marking(name="Red", runs=[2, 4])], complete=["red"]))
            await scenario(teaching, worker, frame, ModelFolder(tmp_path / "model"))

        asyncio.run(main())

    toy_step(tmp_path / "model", {"red": RED})
    worker = PlayedWorker()
    monkeypatch.setattr("cil.tools.teach.assistant.WorkerProcess", lambda setup: worker)
    return run


def test_marks_stay_until_the_result_is_accepted_and_come_back_with_an_undo(played):
    async def scenario(teaching, worker, frame, folder):
        for is_accepted in (False, True):
            teaching.teach(review=True, force=False)
            await worker.answer("propose", (CLEAN, []))
            toy_step(folder.path, {"green": GREEN})
            await worker.answer("commit", {})
            assert teaching.describe("me")["review"]["applied"] and not teaching.desk.marked
            assert teaching.describe("another")["frames"] == [] and not teaching.describe("another")["taken"]
            if is_accepted:
                teaching.close_review()
            history.undo(folder)
            assert teaching.describe("me")["review"] is None
            assert teaching.desk.marked == ([] if is_accepted else [frame])

    played(scenario)


@pytest.mark.parametrize(
    ("review", "outcome", "state"),
    [
        (True, (CLEAN, ["It erases red."]), "held"),
        (True, (DOUBTFUL, []), "held"),
        (False, (CLEAN, ["It erases red."]), "failed"),
    ],
)
def test_a_doubtful_step_is_committed_only_when_forced_and_is_learned_once(played, review, outcome, state):
    async def scenario(teaching, worker, frame, folder):
        teaching.teach(review=review, force=False)
        await worker.answer("propose", outcome)
        assert (teaching.job.state, worker.asked("commit"), teaching.desk.marked) == (state, [], [frame])
        teaching.teach(review=review, force=True)
        await worker.answer("commit", {})
        assert (teaching.job.state, len(worker.asked("propose"))) == ("done", 1)
        assert worker.asked("commit")[0].arguments == (True,) and bool(teaching.desk.frames) == review

    played(scenario)


@pytest.mark.parametrize(("has_committed", "state"), [(True, "done"), (False, "failed")])
def test_the_store_decides_when_the_worker_dies_in_a_commit(played, has_committed, state):
    async def scenario(teaching, worker, frame, folder):
        teaching.teach(review=False, force=False)
        await worker.answer("propose", (CLEAN, []))
        step = toy_step(folder.path, {"green": GREEN}) if has_committed else None
        await worker.answer("commit", WorkerDied("It was killed."))
        assert (teaching.job.state, bool(teaching.desk.frames)) == (state, not has_committed)
        assert not step or teaching.job.report["model_hash"] == step.hash

    played(scenario)


def test_marks_follow_a_rename_and_its_undo_whoever_made_them(played):
    async def scenario(teaching, worker, frame, folder):
        history.rename(folder, "red", "scarlet")
        assert "scarlet" in teaching.describe("me")["undo"]
        assert (frame.marks.marks[0].name, frame.marks.complete) == ("scarlet", ["scarlet"])
        history.undo(folder)
        assert "scarlet" in teaching.describe("me")["redo"] and frame.marks.marks[0].name == "red"

    played(scenario)


def test_work_ahead_is_bounded_and_ends_with_its_frame(played):
    async def scenario(teaching, worker, frame, folder):
        for _ in range(50):
            teaching.remove(teaching.add(PIXELS))
        for _ in range(20):
            teaching.add(PIXELS)
        for method in ("embed", "prepare"):
            assert sum(not call.future.done() for call in worker.asked(method)) == limits.FRAMES_PREPARED

    played(scenario)


def test_idle_frames_are_dropped_in_both_processes(played, monkeypatch):
    async def scenario(teaching, worker, frame, folder):
        await asyncio.sleep(0.05)
        assert (teaching.describe("me")["frames"], teaching.describe("me")["timed_out"]) == ([], True)
        assert worker.asked("drop_frames")[-1].arguments == ([frame.id],) and worker.asked("release")

    monkeypatch.setattr(limits, "FRAME_SECONDS", 0.01)
    played(scenario)


def test_a_click_goes_before_waiting_embeddings_and_a_cancelled_call_stops():
    def embed(number):
        if number == 0:
            started.set()
            resume.wait()
            lane.report("", 0, 1)

    replies, started, resume = Queue(), threading.Event(), threading.Event()
    lane = Lane(replies.put, last="embed")
    lane.start(SimpleNamespace(embed=embed, outline=lambda number: None))
    for number, method in enumerate(["embed", "embed", "embed", "outline"]):
        lane.submit(Call(number, method, (number,)))
        started.wait()
    lane.cancel(1)
    lane.cancel(0)
    resume.set()
    lane.wait_until_idle()
    assert [reply[:2] for reply in replies.queue] == [(1, "cancelled"), (0, "cancelled"), (3, "done"), (2, "done")]
