"""One camera: its source, its region, and the loop from its frames to its results."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from cil.runtime.cameras.result import FrameResult
from cil.runtime.cameras.subscribers import Subscribers
from cil.runtime.errors import CilError
from cil.runtime.predictor import LoadedStep
from cil.runtime.region import Region
from cil.runtime.server.feed import Feed, Frame
from cil.runtime.server.sources import Source

DEFAULT_NAME = "camera"
RATE_WINDOW_SECONDS = 5.0
STALE_SECONDS, STALE_INTERVALS = 5.0, 3  # a result older than both is not live

log = logging.getLogger(__name__)


class Camera:
    def __init__(self, name: str, source: Source, region: Region) -> None:
        self.name, self.region, self.feed = name, region, Feed(source)
        self.frames = self.feed.frames  # every frame that is read, whether or not it gets a result
        self.results: Subscribers[FrameResult] = Subscribers()
        self.newest: FrameResult | None = None
        self.count = 0  # of its results
        self._problem: str | None = None
        self._recent: deque[float] = deque(maxlen=32)

    @property
    def problems(self) -> list[str]:
        return [problem for problem in (self.feed.problem, self._problem) if problem]

    @property
    def age(self) -> float | None:
        """Seconds since the last result."""
        return time.perf_counter() - self._recent[-1] if self._recent else None

    @property
    def stale(self) -> bool:
        """Whether the newest result no longer shows the present."""
        if (age := self.age) is None or self.problems:
            return True
        rate = self._last_rate()
        return age > max(STALE_SECONDS, STALE_INTERVALS / rate if rate else 0)

    @property
    def rate(self) -> float:
        """Results a second, lately."""
        return 0.0 if self.stale else self._last_rate()

    def _last_rate(self) -> float:
        times = list(self._recent)
        if len(times) < 2:
            return 0.0
        recent = [moment for moment in times[:-2] if moment > times[-1] - RATE_WINDOW_SECONDS] + times[-2:]
        return (len(recent) - 1) / (recent[-1] - recent[0])

    def watch(self, stop: threading.Event, current_step: Callable[[], LoadedStep | None]) -> None:
        """Runs until `stop`, beside `feed.read` on another thread."""
        # A frame is reported while the next is in the engine, which on a GPU takes about as long.
        with ThreadPoolExecutor(1) as reporter:
            report = reporter.submit(lambda: None)
            while not stop.is_set():
                if (frame := self.feed.take()) and (result := self._look(frame, current_step())):
                    report.result()
                    report = reporter.submit(self._report, result)

    def _look(self, frame: Frame, step: LoadedStep | None) -> FrameResult | None:
        start = time.perf_counter()
        try:
            self.region.box(frame.pixels)
            prediction = LoadedStep(step.engine, self.region).predict(frame.pixels) if step else None
        except CilError as error:  # such as a frame too small for --roi
            if str(error) != self._problem:
                log.warning("%s", error)
            self._problem = str(error)
            return None
        self._problem = None
        self._recent.append(end := time.perf_counter())
        self.count += 1
        return FrameResult(self.name, self.count, frame, step, prediction, end - start if step else None)

    def _report(self, result: FrameResult) -> None:
        self.newest = result
        self.results.publish(result)
