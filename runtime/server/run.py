"""Starting the server, and ending it cleanly."""

import asyncio
import logging
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from functools import partial

import uvicorn
from starlette.routing import BaseRoute

from cil.runtime.answers.predictor import LoadedStep
from cil.runtime.answers.region import Region
from cil.runtime.cameras.config import Site
from cil.runtime.errors import CilError
from cil.runtime.model.folder import ModelFolder
from cil.runtime.server import limits
from cil.runtime.server.access import read_token
from cil.runtime.server.connections import Connection
from cil.runtime.server.gate import Gate
from cil.runtime.server.heap import share_one_heap, trim_memory
from cil.runtime.server.routes import Routes
from cil.runtime.server.service import Service
from cil.runtime.server.watcher import ModelWatcher

GRACE_SECONDS = 10  # for the requests in hand
JOIN_SECONDS = 2.0

log = logging.getLogger(__name__)

# Entered before the server answers, and left after it has stopped. It gives further routes.
Extension = Callable[[Service], AbstractContextManager[Sequence[BaseRoute]]]


def serve(
    folder: ModelFolder,
    site: Site,
    *,
    host: str,
    port: int,
    token: str | None,
    engine: str,
    region: Region,
    on_ready: Callable[[str, LoadedStep | None], None],
    extension: Extension = lambda _: nullcontext(()),
    needs_model: bool = True,
) -> None:
    """Runs until SIGTERM or SIGINT. `on_ready` gets the server's URL.

    Without `needs_model`, a folder that holds no model is served too, and its first step is taken up when it lands.
    """
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: sys.exit(0))
    share_one_heap()
    token = read_token(token, host)
    with _listen(host, port) as listener:
        service = Service(ModelWatcher(folder, engine, region, needs_model=needs_model), site)
        url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        with closing(service.recorder) if service.recorder else nullcontext(), extension(service) as routes:
            server = _Server(service, routes, host, token, lambda: on_ready(url, service.watcher.current))
            # Uvicorn raises the signal again when it is done, which would make the exit status 143.
            for number in (signal.SIGTERM, signal.SIGINT):
                signal.signal(number, server.handle_exit)
            server.run([listener])
    if server.failure:
        raise server.failure
    if any(thread.is_alive() for thread in server.threads):
        # One waits inside a camera's driver or builds an engine. Python would crash it at exit, and nothing is unsaved.
        sys.stdout.flush()
        os._exit(0)


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError, TypeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise CilError(f"Cannot listen on {host} port {port}: {cause}. Choose another --host or --port.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or else a small reply waits 40 ms
    return listener


class _Server(uvicorn.Server):
    def __init__(
        self, service: Service, routes: Sequence[BaseRoute], host: str, token: str | None, on_ready: Callable[[], None]
    ) -> None:
        config = uvicorn.Config(
            Gate(Routes(service).router(routes), service, token),
            http=Connection,
            ws="none",
            lifespan="off",
            log_config=None,
            log_level="error",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=limits.PATIENCE_SECONDS,
            timeout_graceful_shutdown=GRACE_SECONDS,
        )
        super().__init__(config)
        self._service, self._host, self._on_ready, self._stop = service, host, on_ready, threading.Event()
        self.threads: list[threading.Thread] = []
        self.failure: Exception | None = None

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        service = self._service
        if service.modbus:
            await service.modbus.start(self._host)
            log.info("Answering Modbus on %s port %d.", self._host, service.modbus.port)
        await super().startup(sockets)
        jobs: list[Callable[[threading.Event], None]] = [service.watcher.follow, trim_memory]
        for camera in service.cameras.values():
            camera.follow(service.watcher.current)
            camera.results.subscribe(partial(service.listeners.receive, loop=asyncio.get_running_loop()))
            watch = partial(camera.watch, current_step=lambda: service.watcher.current, turns=service.camera_turns)
            jobs += [camera.feed.read, watch, partial(camera.triggers.guard, obstacle=camera.obstacle)]
        if service.recorder:
            log.info("Keeping totals and verdicts in %s", service.recorder.path.parent)
            jobs.append(partial(service.recorder.run, cameras=service.cameras.values()))
        if service.mqtt:
            jobs.append(service.mqtt.run)
        self.threads = [threading.Thread(target=self._supervise, args=[job], daemon=True) for job in jobs]
        for thread in self.threads:
            thread.start()
        self._on_ready()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        for camera in self._service.cameras.values():
            camera.triggers.close()  # while the sinks can still pass the answers on
        self._stop.set()
        self._service.listeners.close()
        await super().shutdown(sockets)
        if self._service.modbus:
            await self._service.modbus.stop()
        self._service.workers.shutdown(wait=False, cancel_futures=True)
        deadline = time.monotonic() + JOIN_SECONDS
        for thread in self.threads:
            thread.join(max(0, deadline - time.monotonic()))

    def _supervise(self, job: Callable[[threading.Event], None]) -> None:
        """A server that has lost a thread would look healthy, so it ends, and its supervisor can start it again."""
        try:
            job(self._stop)
        except Exception as error:
            self.failure, self.should_exit = error, True
