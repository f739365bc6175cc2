"""`GET /status`: the step that is served, and how each camera fares."""

import msgspec

from cil.runtime.answers.predictor import LoadedStep
from cil.runtime.cameras.camera import Camera
from cil.runtime.server.service import Service
from cil.runtime.server.zones import describe_layout
from cil.runtime.sinks.findings import Document, describe_step


def describe_status(service: Service, step: LoadedStep | None, chosen: Camera | None) -> Document:
    cameras = list(service.cameras.values())
    problems = [service.watcher.problem] if service.watcher.problem else []
    for camera in cameras:
        problems += [f"{camera.name}: {problem}" if len(cameras) > 1 else problem for problem in camera.problems]
    if recorder := service.recorder:
        problems += filter(None, (recorder.note, recorder.problem))
    if service.mqtt and service.mqtt.problem:
        problems.append(service.mqtt.problem)
    document = describe_step(step) | {
        "task": step and step.manifest.settings.task,
        "names": step.names if step else [],
        "source": chosen and {"name": chosen.feed.source.name, **_describe_flow(chosen)},
        "cameras": [_describe_camera(camera) | {"zones_file": service.is_saved(camera)} for camera in cameras],
        "records": recorder and {"folder": str(recorder.path.parent), "saving": not recorder.problem},
        "modbus_port": service.modbus and service.modbus.port,
        "problems": problems,
    }
    for extra in service.status_extras:
        document |= extra()
    return document


def _describe_flow(camera: Camera) -> Document:
    return {
        "connected": camera.feed.connected,
        "stale": camera.stale,
        "frames_per_second": round(camera.rate, 2),
        "frames": camera.count,
        "dropped": camera.feed.dropped,
    }


def _describe_camera(camera: Camera) -> Document:
    age, (state, reason) = camera.age, camera.condition
    return {
        "name": camera.name,
        "source": camera.feed.source.name,
        **_describe_flow(camera),
        "state": state,
        "reason": reason,
        "age": None if age is None else round(age, 2),
        "skipped": camera.skipped,
        "problems": camera.problems,
        "doubts": camera.tallying.doubts,
        "totals": camera.tallying.totals(),
        "last_verdict": msgspec.to_builtins(camera.triggers.last),
        "roi": camera.region.roi_xywh,
        **describe_layout(camera.layout, camera.tallying.classes),
    }
