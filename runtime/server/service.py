"""What a running server holds, and the queue in front of its workers."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from cil.runtime.answers.predictor import LoadedStep
from cil.runtime.cameras.camera import Camera
from cil.runtime.cameras.config import Site
from cil.runtime.cameras.layout_keys import written
from cil.runtime.cameras.saving import ChangedMeanwhile, Unwritable, layout_in, save_layout
from cil.runtime.cameras.site import ZONES_FILE
from cil.runtime.cameras.turns import Turns
from cil.runtime.scenes.layout import Layout
from cil.runtime.server import limits
from cil.runtime.server.limits import Refusal
from cil.runtime.server.metrics import Metrics
from cil.runtime.server.watcher import ModelWatcher
from cil.runtime.sinks.findings import Document
from cil.runtime.sinks.listeners import Listeners
from cil.runtime.sinks.modbus import ModbusSink
from cil.runtime.sinks.mqtt import MqttSink
from cil.runtime.sinks.records.recorder import Recorder

WORKERS = 2  # one decodes or encodes while the other is in the engine
# A camera's first frames would wait for these, and with them the first trigger.
_SLOW_IMPORTS = ("cil.runtime.answers.objects.finding", "scipy.optimize")


class Service:
    def __init__(self, watcher: ModelWatcher, site: Site) -> None:
        self.watcher, self.listeners = watcher, Listeners()
        for module in _SLOW_IMPORTS if site.cameras else ():
            import_module(module)
        self.recorder = Recorder(site.records, [camera.name for camera in site.cameras]) if site.records else None
        accounts = self.recorder.accounts if self.recorder else {}
        self.cameras = {config.name: Camera(config, accounts.get(config.name)) for config in site.cameras}
        self.shifts, self._site = site.shifts, site
        self._in_file = {config.name: written(config.view.layout) for config in site.cameras}
        cameras = list(self.cameras.values())
        self.mqtt = MqttSink(site.broker, cameras) if site.broker else None
        self.modbus = None if site.modbus_port is None else ModbusSink(cameras, site.modbus_port)
        self.status_extras: list[Callable[[], Document]] = []  # each adds keys to the status
        self.queued = 0
        self.metrics = Metrics(watcher, cameras, self.mqtt, self.recorder, lambda: self.queued)
        self.workers = ThreadPoolExecutor(WORKERS)
        self.camera_turns = Turns()
        self.painter = ThreadPoolExecutor(1)  # of the live page, which must not wait behind the queue

    def camera(self, request: Request) -> Camera | None:
        """The one that `?camera=NAME` asks for, or else the first, if there is any."""
        if (name := request.query_params.get("camera")) is None:
            return next(iter(self.cameras.values()), None)
        if name not in self.cameras:
            raise Refusal(404, f"There is no camera {name[:40]!r}. /status lists them.")
        return self.cameras[name]

    def is_saved(self, camera: Camera) -> bool:
        """Whether its layout is the one in its file."""
        return written(camera.layout) == self._in_file[camera.name]

    def save_layout(self, camera: Camera, layout: Layout) -> None:
        """One call at a time. If the file that cil chose itself cannot be written, the layout holds anyway."""
        assert self._site.path and self._site.records and self.recorder
        path, stored = self._site.path, layout_in(self._site.path, camera.name)
        if written(stored) != self._in_file[camera.name]:
            self._in_file[camera.name] = written(stored)
            camera.tallying.arrange(stored)
            raise ChangedMeanwhile(
                f"{path} was edited meanwhile. Its shapes and rules now hold. Make your change again."
            )
        try:
            save_layout(path, camera.name, layout)
            self._in_file[camera.name] = written(layout)
        except Unwritable:
            if path != self._site.records / ZONES_FILE:
                raise
        camera.tallying.arrange(layout)
        self.recorder.save(sync=True)  # its ids

    async def body(self, request: Request) -> bytes:
        limits.check_body_size(int(request.headers.get("content-length", 0)))
        try:
            return await asyncio.wait_for(_read_body(request), limits.PATIENCE_SECONDS)
        except (asyncio.TimeoutError, ClientDisconnect) as error:
            raise Refusal(408, f"The whole body must arrive within {limits.PATIENCE_SECONDS} s.") from error

    async def answer(self, request: Request, work: Callable[[LoadedStep, bytes], Response]) -> Response:
        """Run `work` on the request's body, with the step that is current when its turn comes."""
        limits.check_body_size(int(request.headers.get("content-length", 0)))
        if self.queued >= limits.MAX_QUEUE:
            raise Refusal(503, f"{limits.MAX_QUEUE} requests are waiting already. Try again shortly.")
        self.queued += 1
        try:
            start = time.perf_counter()
            body = await self.body(request)
            response = await asyncio.wrap_future(self.workers.submit(lambda: work(self.watcher.require(), body)))
            self.metrics.request_seconds.observe(time.perf_counter() - start)
            return response
        finally:
            self.queued -= 1


async def _read_body(request: Request) -> bytes:
    chunks, size = [], 0
    async for chunk in request.stream():
        limits.check_body_size(size := size + len(chunk))
        chunks.append(chunk)
    return b"".join(chunks)
