"""`GET /metrics`, through prometheus-client."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from prometheus_client import CollectorRegistry, Histogram, disable_created_metrics, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from cil.runtime.cameras.camera import Camera
from cil.runtime.cameras.readings import readings
from cil.runtime.cameras.result import FrameResult
from cil.runtime.predictor import LoadedStep

if TYPE_CHECKING:
    from cil.runtime.server.service import Service

MEDIA_TYPE = "text/plain; version=0.0.4"
BUCKET_SECONDS = (0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0)

_Family = type[GaugeMetricFamily] | type[CounterMetricFamily]
_OF_A_CAMERA: list[tuple[_Family, str, str, Callable[[Camera], float]]] = [
    (GaugeMetricFamily, "cil_camera_up", "Whether its results are live.", lambda camera: not camera.stale),
    (CounterMetricFamily, "cil_camera_frames", "Frames answered.", lambda camera: camera.count),
    (CounterMetricFamily, "cil_camera_still_frames", "Those that skipped the engine.", lambda camera: camera.skipped),
    (CounterMetricFamily, "cil_camera_dropped_frames", "Frames passed over.", lambda camera: camera.feed.dropped),
    (CounterMetricFamily, "cil_camera_reconnects", "Attempts to reopen it.", lambda camera: camera.feed.reconnects),
]
_OF_A_READING: dict[tuple[str, str], tuple[_Family, str, str]] = {
    ("camera", "count"): (GaugeMetricFamily, "cil_objects", "Objects in the picture."),
    ("zone", "count"): (GaugeMetricFamily, "cil_zone_objects", "Objects in the zone."),
    ("zone", "covered"): (GaugeMetricFamily, "cil_zone_covered_ratio", "The share of the zone that is covered."),
    ("zone", "entries"): (CounterMetricFamily, "cil_zone_entries", "Entries into the zone."),
    ("zone", "seconds"): (CounterMetricFamily, "cil_zone_seconds", "Time inside, of all objects together."),
    ("line", "forward"): (CounterMetricFamily, "cil_line_forward", "Crossings forward."),
    ("line", "backward"): (CounterMetricFamily, "cil_line_backward", "Crossings backward."),
}


class Metrics(Collector):
    """Durations are noted as they pass. All else is read from the service when somebody asks."""

    def __init__(self, service: "Service") -> None:
        disable_created_metrics()
        self._service, self._registry = service, CollectorRegistry()
        self._registry.register(self)
        self.request_seconds = self._histogram("cil_request_seconds", "From an image's request to its answer.")
        if service.cameras:
            self._frame_seconds = self._histogram("cil_frame_seconds", "From a frame to its labels.")
        for camera in service.cameras.values():
            camera.results.subscribe(self._note_frame)

    def exposition(self) -> bytes:
        return _model_info(self._service.watcher.current) + generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        yield from _model_metrics(self._service)
        yield from _request_metrics(self._service)
        if cameras := list(self._service.cameras.values()):
            yield from _source_metrics(cameras)
            yield from _camera_metrics(cameras)
            yield from _count_metrics(cameras)
        if mqtt := self._service.mqtt:
            yield GaugeMetricFamily("cil_mqtt_connected", "Whether the broker is reached.", mqtt.connected)

    def _histogram(self, name: str, meaning: str) -> Histogram:
        return Histogram(name, meaning, buckets=BUCKET_SECONDS, registry=self._registry)

    def _note_frame(self, result: FrameResult) -> None:
        if result.engine_seconds is not None:
            self._frame_seconds.observe(result.engine_seconds)


def _model_info(step: LoadedStep | None) -> bytes:
    """Written out, because the library sorts labels, and scripts that read this line expect the hash first."""
    sample = f'cil_model_info{{hash="{step.hash}",engine="{step.engine.name}"}} 1.0\n' if step else ""
    return f"# HELP cil_model_info The step served.\n# TYPE cil_model_info gauge\n{sample}".encode()


def _model_metrics(service: "Service") -> Iterator[Metric]:
    watcher, step = service.watcher, service.watcher.current
    yield GaugeMetricFamily("cil_step", "The number of the step served.", step.number if step else 0)
    yield GaugeMetricFamily("cil_classes", "Its classes.", len(step.manifest.classes) if step else 0)
    yield CounterMetricFamily("cil_swaps", "Steps taken up without a restart.", watcher.swaps)
    yield CounterMetricFamily("cil_refused_steps", "Steps refused as damaged or wrong.", watcher.refusals)


def _request_metrics(service: "Service") -> Iterator[Metric]:
    replies = CounterMetricFamily("cil_replies", "HTTP replies.", labels=["status"])
    for status, count in sorted(service.replies.items()):
        replies.add_metric([str(status)], count)
    yield replies
    yield GaugeMetricFamily("cil_queue", "Requests that upload, wait or run.", service.queued)


def _source_metrics(cameras: list[Camera]) -> Iterator[Metric]:
    """Of all cameras together."""
    feeds = [camera.feed for camera in cameras]
    yield GaugeMetricFamily("cil_source_connected", "Whether frames arrive.", all(feed.connected for feed in feeds))
    yield CounterMetricFamily("cil_source_reconnects", "Attempts to reopen.", sum(feed.reconnects for feed in feeds))
    yield CounterMetricFamily("cil_frames", "Frames answered.", sum(camera.count for camera in cameras))
    yield CounterMetricFamily("cil_dropped_frames", "Frames passed over.", sum(feed.dropped for feed in feeds))


def _camera_metrics(cameras: list[Camera]) -> Iterator[Metric]:
    for kind, name, meaning, read in _OF_A_CAMERA:
        family = kind(name, meaning, labels=["camera"])
        for camera in cameras:
            family.add_metric([camera.name], read(camera))
        yield family


def _count_metrics(cameras: list[Camera]) -> Iterator[Metric]:
    families = {
        (scope, measure): kind(name, meaning, labels=["camera", "class"] + [scope] * (scope != "camera"))
        for (scope, measure), (kind, name, meaning) in _OF_A_READING.items()
    }
    for camera in cameras:
        result = camera.newest
        for scope, place, measure, class_name, value in readings(result.tally) if result and result.tally else ():
            family = families[scope, measure]
            if family.type == "counter" or not camera.stale:  # what a lost camera last saw is not the present
                family.add_metric([camera.name, class_name, place] if place else [camera.name, class_name], value)
    return iter(families.values())
