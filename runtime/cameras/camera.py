"""One camera: its source, its region, and the loop from its frames to its results."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from cil.runtime.answers.prediction import Prediction
from cil.runtime.answers.predictor import LoadedStep
from cil.runtime.cameras.account import Account, State
from cil.runtime.cameras.config import CameraConfig
from cil.runtime.cameras.pace import Pace
from cil.runtime.cameras.precedence import Precedence
from cil.runtime.cameras.result import FrameResult
from cil.runtime.cameras.sight import Sight
from cil.runtime.cameras.tallying import Tallying
from cil.runtime.cameras.triggers import Entry, Outcome, Triggers, failure
from cil.runtime.cameras.turns import Turns
from cil.runtime.engines.interruption import Interrupted, Interruption, interruptible_by
from cil.runtime.engines.reuse import Reuse
from cil.runtime.errors import CilError
from cil.runtime.scenes.geometry import depth
from cil.runtime.scenes.layout import Layout
from cil.runtime.scenes.rules import CANNOT_JUDGE, judge, rule_problems
from cil.runtime.scenes.track import margin_of
from cil.runtime.subscribers import Subscribers
from cil.runtime.video.feed import Feed, Frame

NO_MODEL = "There is no model yet."
_NO_RULES = "Nothing says what fails a part. Give the camera rules, or teach good parts."

log = logging.getLogger(__name__)


class _Look(NamedTuple):
    """A frame that went through the engine."""

    frame: Frame
    step: LoadedStep
    prediction: Prediction
    seconds: float
    whole: bool  # no patch was reused
    waited: float  # seconds, for other cameras' passes


class Camera:
    def __init__(self, config: CameraConfig, account: Account | None = None) -> None:
        self.name, self.region, self.feed = config.name, config.view.region, Feed(config.source)
        self.account = account or Account()
        self.tallying = Tallying(config.view.layout, self.account)
        self.triggers = Triggers(self.name, self.account, config.frame_age, config.trigger_timeout)
        self.frames = self.feed.frames  # every frame that is read, whether or not it gets a result
        self.results: Subscribers[FrameResult] = Subscribers()
        self.newest: FrameResult | None = None
        self.count = self.skipped = 0  # of its results, and of those for which no patch had changed
        self._reuse = Reuse(config.look_every) if config.look_every else None
        self._pace, self._sight = Pace(), Sight()
        self._checked: object = None  # the layout, step and frame size whose problems were logged
        self.step: LoadedStep | None = None  # with this camera's region
        self._problem: str | None = None

    @property
    def layout(self) -> Layout:
        return self.tallying.layout

    @property
    def problems(self) -> list[str]:
        problems = [problem for problem in (self.feed.problem, self._problem) if problem] + self.feed.notes
        state, reason = self.condition
        if state == "cannot judge":
            problems.append(f"It cannot judge, because {reason}.")
        return problems + self._layout_problems()

    def _layout_problems(self) -> list[str]:
        newest, layout, roi = self.newest, self.layout, self.region.roi_xywh
        prediction = newest and newest.prediction
        if prediction and not prediction.segments and layout.shapes:
            return ["Zones and lines need a segmentation model, and this one classifies whole images."]
        frame_wh = _size(newest.frame) if newest else None
        problems = layout.problems(prediction.classes if prediction else None, frame_wh, roi)
        return problems + (rule_problems(prediction, layout, roi) if prediction else [])

    @property
    def working(self) -> bool:
        return self.feed.connected and not self._problem

    @property
    def age(self) -> float | None:
        """Seconds since the last result."""
        return self._pace.age

    @property
    def stale(self) -> bool:
        """Whether the newest result no longer shows the present."""
        return not self.working or self._pace.overdue

    @property
    def rate(self) -> float:
        """Results a second, lately."""
        return 0.0 if self.stale else self._pace.rate

    @property
    def state(self) -> State:
        return self.condition[0]

    @property
    def condition(self) -> tuple[State, str | None]:
        """The state, and its reason. A camera that is only starting has none."""
        if not (newest := self.newest) or self.stale:
            return "down", self.feed.problem or self._problem or ("Its frames are late." if newest else None)
        if newest.state == "no model":
            return "no model", NO_MODEL
        return ("cannot judge", reason) if (reason := self._sight.reason) else ("live", None)

    def obstacle(self) -> Outcome | None:
        """Why a trigger need not wait for a frame."""
        if problem := self.feed.problem or self._problem:
            return failure("camera", problem)
        return None if self.step else failure("model", NO_MODEL)

    def follow(self, step: LoadedStep | None) -> None:
        if (step and step.engine) is not (self.step and self.step.engine):
            self.step = step and LoadedStep(step.engine, self.region)
        self.tallying.follow(step.manifest.classes if step else ())
        self.feed.source.playback.value_range = step.manifest.settings.value_range if step else "own"

    def watch(self, stop: threading.Event, current_step: Callable[[], LoadedStep | None], turns: Turns) -> None:
        """Runs until `stop`, beside `feed.read` and `triggers.guard` on other threads."""
        precedence = Precedence(turns, self.feed, self.triggers, self.tallying, self._pace)
        # A frame is reported while the next is in the engine, which on a GPU takes about as long.
        with ThreadPoolExecutor(1) as reporter:
            report, reconnects = reporter.submit(lambda: None), 0
            while not stop.is_set():
                frame = self.feed.take()
                self.follow(current_step())
                if self.stale:
                    report.result()  # which may end that, as the first one does
                if self.stale or reconnects != self.feed.reconnects:
                    reconnects = self.feed.reconnects
                    report.result()
                    self.tallying.interrupt()
                if not frame or precedence.skips(frame):
                    continue
                try:
                    self.region.box(frame.pixels)
                    job = self.step and partial(self._look, frame, self.step, time.perf_counter())
                    look = precedence.run(job) if job else None
                except Interrupted:
                    continue
                except CilError as error:  # such as a frame too small for --roi
                    self._note(str(error))
                    continue
                self._note(None)
                report.result()
                report = reporter.submit(self._report, look.frame if look else frame, look)
                if self.triggers.busy:  # or the next frame would get a pass for a trigger that this one answers
                    report.result()
        self.tallying.interrupt()

    def _look(self, frame: Frame, step: LoadedStep, asked: float, interruption: Interruption | None) -> _Look:
        frame, start, layout = self.feed.newer_than(frame), time.perf_counter(), self.layout
        judges_every_frame = bool(layout.rules) and not any(zone.trigger for zone in layout.zones)
        answers_trigger = self.triggers.want(frame.arrived)
        reuse = None if judges_every_frame or answers_trigger else self._reuse
        with interruptible_by(None if answers_trigger else interruption):
            prediction = step.predict(frame.pixels, reuse, frame.clock)
        return _Look(frame, step, prediction, time.perf_counter() - start, reuse is None, start - asked)

    def _note(self, problem: str | None) -> None:
        if problem and problem != self._problem:
            log.warning("%s", problem)
        self._problem = problem

    def _report(self, frame: Frame, look: _Look | None) -> None:
        self.count += 1
        self._pace.tick()
        if look:
            self.skipped += look.prediction.still
            result = self._judged(self._counted(look), look)
        else:
            self.tallying.interrupt()
            result = FrameResult(self.name, self.count, frame, state="no model")
        self.newest = result
        self.results.publish(result)
        if look and (checked := (self.layout, look.step.hash, _size(frame))) != self._checked:
            self._checked = checked
            for problem in self._layout_problems():
                log.warning("%s: %s", self.name, problem)

    def _counted(self, look: _Look) -> FrameResult:
        frame, step, prediction, seconds, _, waited = look
        busy = waited + ((self.newest and self.newest.engine_seconds) or 0.0)
        unclear, lost_before = prediction.verdict == CANNOT_JUDGE, self._sight.reason
        self._sight.note((prediction.reason or "the picture is unfamiliar") if unclear else None, frame.clock)
        if (lost := self._sight.reason) != lost_before:
            log.warning("%s %s", self.name, f"cannot judge, because {lost}." if lost else "can judge again.")
        if lost:
            self.tallying.interrupt()
        elif unclear:
            self.tallying.pass_over()
        tally = None if lost or unclear else self.tallying.update(prediction, frame, busy)
        return FrameResult(
            *(self.name, self.count, frame, step, prediction, tally, seconds),
            state="cannot judge" if lost else "live",
            changes=self.tallying.take_changes(),
            mm_per_pixel=self.layout.mm_per_pixel(*_size(frame)),
        )

    def _judged(self, result: FrameResult, look: _Look) -> FrameResult:
        prediction = look.prediction
        layout, verdict, reason, number = self.layout, None, None, None
        if look.whole or (prediction.computed == 1 and not layout.rules):
            verdict, reason, _ = judge(prediction, layout, self.region.roi_xywh)
        if look.whole:
            outcome = _outcome(prediction, verdict, reason)
            number = self.triggers.settle(result.frame.arrived, outcome, _judgeable(result, layout))
        for change in result.changes:
            if change.kind == "enter" and (zone := layout.zone(change.place)) and zone.trigger:
                self.triggers.fire("zone", entry=(change.place, change.id))
        if number is None and (self._sight.reason or prediction.verdict == CANNOT_JUDGE):
            reason = self._sight.reason
            verdict = CANNOT_JUDGE if reason else None
        return replace(result, verdict=verdict, reason=reason, trigger=number)


def _judgeable(result: FrameResult, layout: Layout) -> set[Entry]:
    """Where a rule looks at one place, a part that has moved on would pass it unseen."""
    anywhere = not any(rule.zone for rule in layout.rules)
    frame_wh = _size(result.frame)
    return {
        (zone.name, found.id)
        for zone in layout.zones
        for found in (result.tally.objects if result.tally and zone.trigger else ())
        if anywhere or depth(zone.anchor_of(found.box), layout.corners(zone, *frame_wh)) >= -margin_of(found.box)
    }


def _outcome(prediction: Prediction, verdict: str | None, reason: str | None) -> Outcome:
    if verdict in (None, CANNOT_JUDGE):
        unclear = prediction.verdict == CANNOT_JUDGE
        return failure("picture" if unclear else "rules", reason or _NO_RULES, prediction.model_hash)
    return Outcome(str(verdict), reason or "Nothing fails the part.", None, prediction.model_hash)


def _size(frame: Frame) -> tuple[int, int]:
    return frame.pixels.shape[1], frame.pixels.shape[0]
