"""`/zones`: reading and replacing a camera's zones and lines."""

import asyncio

import msgspec
from msgspec.structs import replace
from starlette.requests import Request
from starlette.responses import Response

from cil.runtime.cameras.camera import Camera
from cil.runtime.errors import CilError
from cil.runtime.scenes.layout import Layout
from cil.runtime.server.limits import MAX_ZONES_BYTES, Refusal
from cil.runtime.server.replies import json_reply
from cil.runtime.server.service import Service
from cil.runtime.sinks.findings import Document


class _Drawing(msgspec.Struct, forbid_unknown_fields=True):
    """Both are required, so that a request that forgets one does not erase it."""

    zones: list[object]
    lines: list[object]
    saved: bool = False  # a reply may be sent back as it is


def describe_layout(layout: Layout) -> Document:
    return {"zones": msgspec.to_builtins(layout.zones), "lines": msgspec.to_builtins(layout.lines)}


class ZonesRoute:
    def __init__(self, service: Service) -> None:
        self._service, self._turn = service, asyncio.Lock()

    async def answer(self, request: Request) -> Response:
        if not (camera := self._service.camera(request)):
            raise Refusal(404, "There are no zones without a source. Start the server with --source or --cameras.")
        if request.method == "PUT":
            await self._replace(camera, _read_drawing(await self._service.body(request)))
        saved = self._service.is_saved(camera)
        return json_reply(self._service.watcher.current, describe_layout(camera.layout) | {"saved": saved})

    async def _replace(self, camera: Camera, drawn: Layout) -> None:
        async with self._turn:
            layout = replace(camera.layout, zones=drawn.zones, lines=drawn.lines)
            await asyncio.to_thread(self._service.save_layout, camera, layout)


def _read_drawing(body: bytes) -> Layout:
    if len(body) > MAX_ZONES_BYTES:
        raise Refusal(413, f"Zones and lines may take {MAX_ZONES_BYTES:,} bytes. Draw them with fewer points.")
    try:
        drawing = msgspec.json.decode(body, type=_Drawing)
        return msgspec.convert({"zones": drawing.zones, "lines": drawing.lines}, Layout)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise CilError(f"These zones and lines cannot be used: {error}. Nothing has changed.") from error
