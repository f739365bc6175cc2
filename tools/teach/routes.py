"""The paths under /teach, which docs/teach.md describes."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import resources
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct, field
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from cil.runtime.model.manifest import Settings
from cil.runtime.server.limits import Refusal
from cil.runtime.server.replies import json_reply, reply
from cil.runtime.server.service import Service
from cil.tools.teach import limits, pictures
from cil.tools.teach.desk import HeldFrame
from cil.tools.teach.marks import Document, FrameMarks, Pointing, decode
from cil.tools.teach.messages import Setup
from cil.tools.teach.recent import RecentFrames
from cil.tools.teach.teaching import Teaching

TEACHER_HEADER = "cil-teacher"
_MEDIA_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript"}
Result = TypeVar("Result")


class _Freeze(Struct, forbid_unknown_fields=True):
    time: float | None = None  # of the frame that the teacher saw


class _Undo(Struct, forbid_unknown_fields=True):
    pass


class _Forget(Struct, forbid_unknown_fields=True):
    name: str = field(name="class")


class _Rename(_Forget):
    to: str


class _Sensitivity(_Forget):
    value: Annotated[int, Meta(ge=-5, le=5)]


class _Countable(_Forget):
    value: bool


# For each path, the Learner's method and its arguments.
_EDITS: dict[str, tuple[str, type[Struct]]] = {
    "undo": ("undo", _Undo),
    "forget": ("forget", _Forget),
    "rename": ("rename", _Rename),
    "sensitivity": ("set_sensitivity", _Sensitivity),
    "countable": ("set_countable", _Countable),
}


class TeachRoutes:
    def __init__(self, service: Service, setup: Setup) -> None:
        self._service, self._setup, self._calls = service, setup, 0
        self._teaching = Teaching(setup, lambda: self._settings.task if self._settings else None)
        self._page = {file.name: file.read_bytes() for file in (resources.files("cil.tools.teach") / "page").iterdir()}
        self._desk = self._teaching.desk
        self._recent = {name: RecentFrames(limits.MAX_RECENT_BYTES // len(service.cameras)) for name in service.cameras}
        for name, camera in service.cameras.items():
            camera.results.subscribe(self._recent[name].receive)

    def close(self) -> None:
        self._teaching.close()

    def routes(self) -> list[Route]:
        return [
            Route("/teach", self.state),
            *(Route(f"/teach/page/{name}", self.page_file) for name in self._page),
            Route("/teach/freeze", self.freeze, methods=["POST"]),
            Route("/teach/moments/{number}", self.moment),
            Route("/teach/frames", self.add, methods=["POST"]),
            Route("/teach/frames", self.clear, methods=["DELETE"]),
            Route("/teach/frames/{id}", self.remove, methods=["DELETE"]),
            Route("/teach/frames/{id}/image", self.image),
            Route("/teach/frames/{id}/marks", self.marks, methods=["GET", "PUT"]),
            Route("/teach/frames/{id}/outline", self.outline, methods=["POST"]),
            Route("/teach/step", self.step, methods=["POST"]),
            Route("/teach/cancel", self.cancel, methods=["POST"]),
            *(Route(f"/teach/{name}", self.edit, methods=["POST"]) for name in _EDITS),
        ]

    async def page_file(self, request: Request) -> Response:
        name = request.scope["path"].rpartition("/")[2]
        return reply(self._service.watcher.current, self._page[name], _MEDIA_TYPES[name.rpartition(".")[2]])

    async def state(self, request: Request) -> Response:
        return self._json(self._teaching.describe(_teacher(request)))

    async def freeze(self, request: Request) -> Response:
        seen = (await self._document(request, _Freeze)).time
        self._teaching.claim(_teacher(request))
        camera = self._service.camera(request)
        if not camera or not (frames := self._recent[camera.name].frames):
            raise Refusal(404, "There is no picture from a camera to freeze. Add a photo instead.")
        moments = []
        for frame in frames:
            left, top, width, height = camera.region.box(frame.pixels)  # the model sees nothing else
            moments.append(frame._replace(pixels=frame.pixels[top : top + height, left : left + width]))
        self._desk.moments = tuple(moments)
        shown = frames[-1] if seen is None else min(frames, key=lambda frame: abs(frame.time - seen))
        seconds = [round(frame.time - shown.time, 3) for frame in frames]
        return self._json({"moments": seconds, "shown": seconds.index(0)})

    async def moment(self, request: Request) -> Response:
        self._teaching.claim(_teacher(request), changing=False)
        pixels = self._desk.moment(request.path_params["number"]).pixels
        return self._jpeg(await self._in_thread(lambda: pictures.jpeg(pictures.held_size(pixels))))

    async def add(self, request: Request) -> Response:
        self._teaching.claim(_teacher(request))
        with self._admitted():
            if (number := request.query_params.get("moment")) is not None:
                whole = self._desk.moment(number).pixels
            else:
                body = await self._service.body(request)
                whole = await self._in_thread(lambda: pictures.read_photo(body, self._settings))
            tiled = bool(self._settings.tile if self._settings else self._setup.tile)
            pixels = await self._in_thread(lambda: pictures.held_size(whole, tiled=tiled))
        self._teaching.claim(_teacher(request))  # again, since the desk was free to others meanwhile
        frame = self._teaching.add(pixels)
        return self._json({"id": frame.id, "width": frame.size_wh[0], "height": frame.size_wh[1]})

    async def clear(self, request: Request) -> Response:
        self._teaching.claim(_teacher(request))
        self._teaching.clear()
        return await self.state(request)

    async def remove(self, request: Request) -> Response:
        self._teaching.remove(self._frame(request))
        return await self.state(request)

    async def image(self, request: Request) -> Response:
        pixels = self._frame(request, changing=False).pixels
        return self._jpeg(await self._in_thread(lambda: pictures.jpeg(pixels)))

    async def marks(self, request: Request) -> Response:
        if request.method != "PUT":
            return self._json(msgspec.to_builtins(self._frame(request, changing=False).marks))
        marks = await self._document(request, FrameMarks)
        self._teaching.mark(self._frame(request), marks)
        return await self.state(request)

    async def outline(self, request: Request) -> Response:
        with self._admitted():
            pointing = await self._document(request, Pointing)
            return self._json({"runs": await self._teaching.outline(self._frame(request), pointing)})

    async def step(self, request: Request) -> Response:
        self._teaching.claim(_teacher(request))
        self._teaching.teach()
        return await self.state(request)

    async def edit(self, request: Request) -> Response:
        action, kind = _EDITS[request.scope["path"].rpartition("/")[2]]
        arguments = msgspec.structs.astuple(await self._document(request, kind))
        self._teaching.claim(_teacher(request))
        self._service.watcher.require()
        self._teaching.change(action, *arguments)
        return await self.state(request)

    async def cancel(self, request: Request) -> Response:
        self._teaching.claim(_teacher(request), changing=False)
        self._teaching.cancel()
        return await self.state(request)

    @property
    def _settings(self) -> Settings | None:
        step = self._service.watcher.current
        return step.manifest.settings if step else None

    @contextmanager
    def _admitted(self) -> Iterator[None]:
        if self._calls >= limits.MAX_CALLS:
            raise Refusal(503, f"{limits.MAX_CALLS} photos or outlines are in hand already. Try again shortly.")
        self._calls += 1
        try:
            yield
        finally:
            self._calls -= 1

    def _frame(self, request: Request, *, changing: bool = True) -> HeldFrame:
        self._teaching.claim(_teacher(request), changing=changing)
        return self._desk.frame(request.path_params["id"])

    async def _document(self, request: Request, kind: type[Document]) -> Document:
        too_long = Refusal(413, f"The request has more than {limits.MAX_DOCUMENT_BYTES:,} bytes. Send fewer marks.")
        if int(request.headers.get("content-length", 0)) > limits.MAX_DOCUMENT_BYTES:
            raise too_long
        if len(body := await self._service.body(request)) > limits.MAX_DOCUMENT_BYTES:
            raise too_long
        return decode(body, kind)

    async def _in_thread(self, work: Callable[[], Result]) -> Result:
        return await asyncio.wrap_future(self._service.workers.submit(work))

    def _json(self, document: Any) -> Response:
        return json_reply(self._service.watcher.current, document)

    def _jpeg(self, data: bytes) -> Response:
        return reply(self._service.watcher.current, data, "image/jpeg")


def _teacher(request: Request) -> str:
    """Any text that tells one teacher from another. It grants nothing: the server's token does that."""
    return request.headers.get(TEACHER_HEADER, "")
