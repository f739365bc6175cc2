"""The cameras' part of `GET /metrics`."""

from collections.abc import Callable, Iterator

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from cil.runtime.cameras.camera import Camera
from cil.runtime.sinks.mqtt import MqttSink
from cil.runtime.sinks.readings import readings
from cil.runtime.sinks.records.recorder import Recorder

_Family = type[GaugeMetricFamily] | type[CounterMetricFamily]
_OF_A_CAMERA: list[tuple[_Family, str, str, Callable[[Camera], float]]] = [
    (
        GaugeMetricFamily,
        "cil_camera_up",
        "Whether its results are live and can be trusted.",
        lambda camera: camera.state in ("live", "no model"),
    ),
    (
        GaugeMetricFamily,
        "cil_camera_cannot_judge",
        "Whether its view is unlike what was taught.",
        lambda camera: camera.state == "cannot judge",
    ),
    (CounterMetricFamily, "cil_camera_frames", "Frames answered.", lambda camera: camera.count),
    (
        CounterMetricFamily,
        "cil_camera_still_frames",
        "Those in which nothing had changed.",
        lambda camera: camera.skipped,
    ),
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


def site_metrics(cameras: list[Camera], mqtt: MqttSink | None, recorder: Recorder | None) -> Iterator[Metric]:
    if cameras:
        yield from _source_metrics(cameras)
        yield from _camera_metrics(cameras)
        yield from _count_metrics(cameras)
    if recorder:
        yield GaugeMetricFamily("cil_records_saving", "Whether totals reach the disk.", not recorder.problem)
    if mqtt:
        yield GaugeMetricFamily("cil_mqtt_connected", "Whether the broker is reached.", mqtt.connected)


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
    verdicts = CounterMetricFamily("cil_verdicts", "Triggers answered.", labels=["camera", "verdict"])
    for camera in cameras:
        for reading in readings(camera):
            if reading.value is not None:
                labels = [camera.name, reading.record.name] + ([reading.shape.name] if reading.shape else [])
                families[reading.scope, reading.measure].add_metric(labels, reading.value)
        for verdict, count in camera.tallying.totals()["verdicts"].items():
            verdicts.add_metric([camera.name, verdict], count)
    yield from (*families.values(), verdicts)
