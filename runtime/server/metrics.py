"""`GET /metrics`, through prometheus-client."""

from collections import Counter
from collections.abc import Callable, Iterator

from prometheus_client import CollectorRegistry, Histogram, disable_created_metrics, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from cil.runtime.answers.predictor import LoadedStep
from cil.runtime.cameras.camera import Camera
from cil.runtime.cameras.result import FrameResult
from cil.runtime.server.watcher import ModelWatcher
from cil.runtime.sinks.metrics import site_metrics
from cil.runtime.sinks.mqtt import MqttSink
from cil.runtime.sinks.records.recorder import Recorder

MEDIA_TYPE = "text/plain; version=0.0.4"
BUCKET_SECONDS = (0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0)


class Metrics(Collector):
    """Durations and replies are noted as they pass. All else is read when somebody asks."""

    def __init__(
        self,
        watcher: ModelWatcher,
        cameras: list[Camera],
        mqtt: MqttSink | None,
        recorder: Recorder | None,
        queued: Callable[[], int],
    ) -> None:
        disable_created_metrics()
        self._watcher, self._cameras, self._mqtt, self._queued = watcher, cameras, mqtt, queued
        self._recorder = recorder
        self.replies: Counter[int] = Counter()  # by status
        self._registry = CollectorRegistry()
        self._registry.register(self)
        self.request_seconds = self._histogram("cil_request_seconds", "From an image's request to its answer.")
        if cameras:
            self._frame_seconds = self._histogram("cil_frame_seconds", "From a frame to its labels.")
        for camera in cameras:
            camera.results.subscribe(self._note_frame)

    def exposition(self) -> bytes:
        return _model_info(self._watcher.current) + generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        yield from _model_metrics(self._watcher)
        yield from _request_metrics(self.replies, self._queued())
        yield from site_metrics(self._cameras, self._mqtt, self._recorder)

    def _histogram(self, name: str, meaning: str) -> Histogram:
        return Histogram(name, meaning, buckets=BUCKET_SECONDS, registry=self._registry)

    def _note_frame(self, result: FrameResult) -> None:
        if result.engine_seconds is not None:
            self._frame_seconds.observe(result.engine_seconds)


def _model_info(step: LoadedStep | None) -> bytes:
    """Written out, because the library sorts labels, and scripts that read this line expect the hash first."""
    sample = f'cil_model_info{{hash="{step.hash}",engine="{step.engine.name}"}} 1.0\n' if step else ""
    return f"# HELP cil_model_info The step served.\n# TYPE cil_model_info gauge\n{sample}".encode()


def _model_metrics(watcher: ModelWatcher) -> Iterator[Metric]:
    step = watcher.current
    yield GaugeMetricFamily("cil_step", "The number of the step served.", step.number if step else 0)
    yield GaugeMetricFamily("cil_classes", "Its classes.", len(step.manifest.classes) if step else 0)
    yield CounterMetricFamily("cil_swaps", "Steps taken up without a restart.", watcher.swaps)
    yield CounterMetricFamily("cil_refused_steps", "Steps refused as damaged or wrong.", watcher.refusals)


def _request_metrics(by_status: Counter[int], queued: int) -> Iterator[Metric]:
    replies = CounterMetricFamily("cil_replies", "HTTP replies.", labels=["status"])
    for status, count in sorted(by_status.items()):
        replies.add_metric([str(status)], count)
    yield replies
    yield GaugeMetricFamily("cil_queue", "Requests that upload, wait or run.", queued)
