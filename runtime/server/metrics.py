"""`GET /metrics`, in Prometheus's text format."""

from collections.abc import Iterator, Mapping

from cil.runtime.predictor import LoadedStep
from cil.runtime.server.service import Service

MEDIA_TYPE = "text/plain; version=0.0.4"


def exposition(service: Service, step: LoadedStep) -> bytes:
    lines = []
    for name, kind, meaning, value in _metrics(service, step):
        lines += [f"# HELP cil_{name} {meaning}", f"# TYPE cil_{name} {kind}"]
        samples = value if isinstance(value, Mapping) else {"": value}
        lines += [f"cil_{name}{suffix} {float(number)}" for suffix, number in samples.items()]
    return "".join(f"{line}\n" for line in lines).encode()


def _metrics(service: Service, step: LoadedStep) -> Iterator[tuple[str, str, str, float | Mapping[str, float]]]:
    steps, replies = service.steps, {f'{{status="{code}"}}': count for code, count in sorted(service.replies.items())}
    yield "model_info", "gauge", "The step served.", {f'{{hash="{step.hash}",engine="{step.engine.name}"}}': 1}
    yield "step", "gauge", "Its number.", step.number
    yield "classes", "gauge", "Its classes.", len(step.manifest.classes)
    yield "swaps_total", "counter", "Steps taken up without a restart.", steps.swaps
    yield "refused_steps_total", "counter", "Steps refused as damaged or wrong.", steps.refusals
    yield "replies_total", "counter", "HTTP replies.", replies
    yield "queue", "gauge", "Requests that upload, wait or run.", service.queued
    yield "request_seconds", "histogram", "From an image's request to its answer.", service.timings.samples()
    if camera := service.first_camera:
        yield "source_connected", "gauge", "Whether frames arrive.", camera.feed.connected
        yield "source_reconnects_total", "counter", "Attempts to reopen the source.", camera.feed.reconnects
        yield "frames_total", "counter", "Frames segmented.", camera.count
        yield "dropped_frames_total", "counter", "Frames passed over for a newer one.", camera.feed.dropped
        yield "frame_seconds", "histogram", "From a frame to its labels.", service.frame_timings.samples()
