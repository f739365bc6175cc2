"""The server's paths."""

import asyncio
from collections.abc import Sequence
from importlib import resources
from pathlib import PurePath

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import BaseRoute, Route, Router
from starlette.types import Receive, Scope, Send

from cil.runtime.errors import CilError
from cil.runtime.server import inference, limits, metrics, page
from cil.runtime.server.limits import Refusal
from cil.runtime.server.replies import json_reply, parameters, reply
from cil.runtime.server.service import Service
from cil.runtime.server.station import StationRoutes
from cil.runtime.server.status import describe_status
from cil.runtime.server.uploads import predict_upload
from cil.runtime.server.zones import ZonesRoute
from cil.runtime.sinks.listeners import Listeners
from cil.runtime.version import __version__

PAGE_WAIT_SECONDS = 0.5
_MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
    ".png": "image/png",
}


class Routes:
    def __init__(self, service: Service) -> None:
        self._service, self._watcher = service, service.watcher
        self._files = {
            f"/{file.name}": (file.read_bytes(), kind)
            for file in (resources.files("cil.runtime.server") / "static").iterdir()
            if (kind := _MEDIA_TYPES.get(PurePath(file.name).suffix))
        }
        self._files["/"] = self._files.pop("/index.html")

    def router(self, extra: Sequence[BaseRoute]) -> Router:
        routes = [
            *extra,
            *(Route(path, self.file) for path in self._files),
            Route("/live.json", self.live),
            Route("/status", self.status),
            Route("/events", self.events),
            Route("/zones", ZonesRoute(self._service).answer, methods=["GET", "PUT"]),
            *StationRoutes(self._service).routes(),
            Route("/metrics", self.metrics),
            Route("/predict", self.predict, methods=["POST"]),
            Route("/v2", self.server_metadata),
            Route("/v2/health/live", self.alive),
            Route("/v2/health/ready", self.ready),
        ]
        for model in ("/v2/models/{name}", "/v2/models/{name}/versions/{version}"):
            routes += [
                Route(model, self.model_metadata),
                Route(f"{model}/ready", self.ready),
                Route(f"{model}/infer", self.infer, methods=["POST"]),
            ]
        return Router(routes)

    async def file(self, request: Request) -> Response:
        return reply(self._watcher.current, *self._files[request.scope["path"]])

    async def live(self, request: Request) -> Response:
        """The page asks again when it has drawn, so a slow browser sees fewer frames and never old ones."""
        camera, shown = self._service.camera(request), request.query_params.get("after")

        def has_news() -> bool:
            return shown != str(camera.newest.number if camera and camera.newest else 0)

        await self._service.listeners.wait_until(has_news, PAGE_WAIT_SECONDS)
        result = camera.newest if camera and has_news() else None
        step = result.step if result else self._watcher.current
        picture = await asyncio.wrap_future(self._service.painter.submit(page.picture, result)) if result else None
        status = describe_status(self._service, step, camera)
        return json_reply(step, status | {"legend": page.legend(step), "picture": picture})

    async def status(self, request: Request) -> Response:
        step = self._watcher.current
        return json_reply(step, describe_status(self._service, step, self._service.camera(request)))

    async def events(self, request: Request) -> Response:
        if not self._service.camera(request):
            raise Refusal(404, "There are no events without a source. Start the server with --source.")
        if (outlines := request.query_params.get("outlines", "false").lower()) not in ("true", "1", "false", "0"):
            raise CilError("outlines must be true or false.")
        return _EventStream(self._service.listeners, request.query_params.get("camera"), outlines in ("true", "1"))

    async def metrics(self, request: Request) -> Response:
        return reply(self._watcher.current, self._service.metrics.exposition(), metrics.MEDIA_TYPE)

    async def predict(self, request: Request) -> Response:
        content_type, form = (
            request.headers.get("content-type", ""),
            parameters(request, "format").get("format", "json"),
        )
        return await self._service.answer(request, lambda step, body: predict_upload(step, body, content_type, form))

    async def server_metadata(self, request: Request) -> Response:
        document = {"name": "cil", "version": __version__, "extensions": ["binary_tensor_data"]}
        return json_reply(self._watcher.current, document)

    async def alive(self, request: Request) -> Response:
        return json_reply(self._watcher.current, {"live": True})

    async def ready(self, request: Request) -> Response:
        """Ready once a step is loaded and has run. From then on there always is one."""
        _check_model(request)
        return json_reply(self._watcher.require(), {"name": inference.MODEL_NAME, "ready": True})

    async def model_metadata(self, request: Request) -> Response:
        _check_model(request)
        step = self._watcher.require()
        return json_reply(step, inference.model_metadata(step))

    async def infer(self, request: Request) -> Response:
        _check_model(request)
        return await self._service.answer(request, lambda step, body: inference.infer(step, body, request.headers))


def _check_model(request: Request) -> None:
    served = {"name": inference.MODEL_NAME, "version": inference.MODEL_VERSION}
    if not request.path_params.items() <= served.items():
        raise Refusal(404, f"There is no such model here. Ask for {inference.MODEL_NAME}, with no version.")


class _EventStream(StreamingResponse):
    def __init__(self, listeners: Listeners, camera: str | None, outlines: bool) -> None:
        unbuffered = {"x-accel-buffering": "no"}  # nginx would hold the events back
        super().__init__(listeners.events(camera, outlines), headers=unbuffered, media_type="text/event-stream")
        self._listeners, self._outlines = listeners, outlines

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._listeners.streams.total() >= limits.MAX_STREAMS:
            raise Refusal(503, f"{limits.MAX_STREAMS} event streams are open already. Close one.")
        self._listeners.streams[self._outlines] += 1
        try:
            await super().__call__(scope, receive, send)
        finally:
            self._listeners.streams[self._outlines] -= 1
