"""One camera: its source, its region, its scene, and the loop from its frames to its results."""

import logging
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass

from cil.runtime.answers.prediction import Prediction
from cil.runtime.answers.predictor import LoadedStep
from cil.runtime.arrays import Array, Pixels
from cil.runtime.cameras.config import CameraConfig
from cil.runtime.cameras.pace import Pace
from cil.runtime.cameras.result import FrameResult
from cil.runtime.cameras.stillness import block_means, has_changed
from cil.runtime.errors import CilError
from cil.runtime.scenes.scene import Scene
from cil.runtime.scenes.tally import Tally
from cil.runtime.subscribers import Subscribers
from cil.runtime.video.feed import Feed, Frame

MAX_SETTLING_LOOKS = 4  # at an unchanged picture, while the answers still differ

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class _Look:
    """A frame that went through the engine."""

    frame: Frame
    step: LoadedStep
    prediction: Prediction
    seconds: float
    blocks: Array | None  # of the frame, unless every frame is looked at


class Camera:
    def __init__(self, config: CameraConfig) -> None:
        self.name, self.region, self.feed = config.name, config.view.region, Feed(config.source)
        self.layout = config.view.layout  # may be replaced at any moment, and holds from the next frame
        self.frames = self.feed.frames  # every frame that is read, whether or not it gets a result
        self.results: Subscribers[FrameResult] = Subscribers()
        self.newest: FrameResult | None = None
        self.count = self.skipped = 0  # of its results, and of those that repeat the answer for a still scene
        self._look_every, self._pace, self._scene = config.look_every, Pace(), Scene()
        self._problem: str | None = None
        self._last_look: _Look | None = None
        self._settled, self._settling_looks = False, 0

    @property
    def problems(self) -> list[str]:
        problems = [problem for problem in (self.feed.problem, self._problem) if problem] + self.feed.notes
        step = None
        if newest := self.newest:
            step, (height, width) = newest.step, newest.frame.pixels.shape[:2]
            problems += self.layout.unseen_shapes(width, height)
        if step and step.manifest.settings.task == "segmentation":
            problems += self.layout.unknown_classes(step.names)
        elif step and (self.layout.zones or self.layout.lines):
            problems.append("Zones and lines need a segmentation model, and this one classifies whole images.")
        return problems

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

    def follow(self, step: LoadedStep | None) -> None:
        """Have 16-bit and float frames read as this model wants them."""
        self.feed.source.playback.value_range = step.manifest.settings.value_range if step else "own"

    def watch(self, stop: threading.Event, current_step: Callable[[], LoadedStep | None], turns: Executor) -> None:
        """Runs until `stop`, beside `feed.read` on another thread.

        Cameras share `turns`, which runs one job at a time in the order of asking. So each gets an equal share of the
        engine, and the engine needs the memory of one frame however many cameras there are.
        """
        # A frame is reported while the next is in the engine, which on a GPU takes about as long.
        with ThreadPoolExecutor(1) as reporter:
            report = reporter.submit(lambda: None)
            while not stop.is_set():
                if not (frame := self.feed.take()):
                    continue
                step = current_step()
                self.follow(step)
                try:
                    self.region.box(frame.pixels)
                    if still := step is not None and self._is_still(frame, step, report.result):
                        look = self._last_look
                    elif look := turns.submit(self._look, frame, step).result() if step else None:
                        frame, self._last_look = look.frame, look
                except CilError as error:  # such as a frame too small for --roi
                    self._note(str(error))
                    continue
                self._note(None)
                report.result()
                report = reporter.submit(self._report, frame, look, still)

    def _is_still(self, frame: Frame, step: LoadedStep, await_report: Callable[[], None]) -> bool:
        last = self._last_look
        if last is None or last.blocks is None:
            return False
        due = step is not last.step or frame.clock - last.frame.clock >= self._look_every
        resized = frame.pixels.shape != last.frame.pixels.shape
        if due or resized or has_changed(last.blocks, self._blocks(frame.pixels, last.prediction)):
            self._settling_looks = 0
            return False
        # Repeating a lone answer would turn a one-frame flicker into an entry, so two looks must agree first.
        await_report()
        if self._settled or self._settling_looks >= MAX_SETTLING_LOOKS:
            return True
        self._settling_looks += 1
        return False

    def _look(self, frame: Frame, step: LoadedStep) -> _Look:
        frame, start = self.feed.newer_than(frame), time.perf_counter()
        prediction = LoadedStep(step.engine, self.region).predict(frame.pixels)
        seconds = time.perf_counter() - start
        blocks = self._blocks(frame.pixels, prediction) if self._look_every else None
        return _Look(frame, step, prediction, seconds, blocks)

    def _blocks(self, pixels: Pixels, prediction: Prediction) -> Array:
        x, y, width, height = self.region.box(pixels)
        return block_means(pixels[y : y + height, x : x + width], math.sqrt(prediction.area_scale))

    def _note(self, problem: str | None) -> None:
        if problem and problem != self._problem:
            log.warning("%s", problem)
        self._problem = problem

    def _report(self, frame: Frame, look: _Look | None, still: bool) -> None:
        self.count, self.skipped = self.count + 1, self.skipped + still
        result = FrameResult(self.name, self.count, frame)
        if look:
            tally = self._tally(look.prediction, frame)
            seconds = None if still else look.seconds
            result = FrameResult(self.name, self.count, frame, look.step, look.prediction, tally, still, seconds)
        if not still:
            self._settled = self.newest is not None and _findings(self.newest) == _findings(result)
        self._pace.tick()
        self.newest = result
        self.results.publish(result)

    def _tally(self, prediction: Prediction, frame: Frame) -> Tally | None:
        if not prediction.labels.ndim:
            return None
        if (layout := self.layout) is not self._scene.layout:
            self._scene.arrange(layout)
        return self._scene.update(prediction, frame.clock)


def _findings(result: FrameResult) -> set[int | None]:
    """The tracks that were seen, or a classifier's answer."""
    if result.tally:
        return {found.id for found in result.tally.objects}
    return {int(result.prediction.labels)} if result.prediction else set()
