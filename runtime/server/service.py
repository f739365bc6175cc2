"""What a running server holds, and the queue in front of its workers."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from cil.runtime.cameras.camera import Camera
from cil.runtime.predictor import LoadedStep
from cil.runtime.server import limits
from cil.runtime.server.audience import Audience
from cil.runtime.server.findings import Document, describe_step
from cil.runtime.server.limits import Refusal
from cil.runtime.server.steps import Steps
from cil.runtime.server.timings import Timings

WORKERS = 2  # one decodes or encodes while the other is in the engine


class Service:
    def __init__(self, steps: Steps, cameras: Sequence[Camera]) -> None:
        self.steps, self.audience = steps, Audience()
        self.cameras = {camera.name: camera for camera in cameras}
        self.queued = 0
        self.replies: Counter[int] = Counter()  # by status
        self.timings, self.frame_timings = Timings(), Timings()
        for camera in cameras:
            camera.results.subscribe(lambda result: self.frame_timings.add(result.engine_seconds))
        self.workers = ThreadPoolExecutor(WORKERS)
        self.painter = ThreadPoolExecutor(1)  # of the live page, which must not wait behind the queue

    @property
    def first_camera(self) -> Camera | None:
        return next(iter(self.cameras.values()), None)

    async def answer(self, request: Request, work: Callable[[LoadedStep, bytes], Response]) -> Response:
        """Run `work` on the request's body, with the step that is current when its turn comes."""
        limits.check_body_size(int(request.headers.get("content-length", 0)))
        if self.queued >= limits.MAX_QUEUE:
            raise Refusal(503, f"{limits.MAX_QUEUE} requests are waiting already. Try again shortly.")
        self.queued += 1
        try:
            start = time.perf_counter()
            try:
                body = await asyncio.wait_for(_read_body(request), limits.PATIENCE_SECONDS)
            except (asyncio.TimeoutError, ClientDisconnect) as error:
                raise Refusal(408, f"The whole body must arrive within {limits.PATIENCE_SECONDS} s.") from error
            response = await asyncio.wrap_future(self.workers.submit(lambda: work(self.steps.current, body)))
            self.timings.add(time.perf_counter() - start)
            return response
        finally:
            self.queued -= 1

    def status(self, step: LoadedStep) -> Document:
        settings, camera = step.manifest.settings, self.first_camera
        source = camera and {
            "name": camera.feed.source.name,
            "connected": camera.feed.connected,
            "frames_per_second": round(camera.rate, 2),
            "frames": camera.count,
            "dropped": camera.feed.dropped,
        }
        problems = [self.steps.problem, *(camera.problems if camera else ())]
        return describe_step(step) | {
            "task": settings.task,
            "names": step.names,
            "source": source,
            "problems": [problem for problem in problems if problem],
        }


async def _read_body(request: Request) -> bytes:
    chunks, size = [], 0
    async for chunk in request.stream():
        limits.check_body_size(size := size + len(chunk))
        chunks.append(chunk)
    return b"".join(chunks)
