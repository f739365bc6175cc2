"""The JSON that the paths under /teach take, and what all their handlers share."""

import asyncio
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

from msgspec import Meta, Struct, field
from starlette.requests import Request
from starlette.responses import Response

from cil.runtime.answers.prediction import Prediction
from cil.runtime.answers.predictor import LoadedStep
from cil.runtime.answers.region import Region
from cil.runtime.arrays import Pixels
from cil.runtime.server.limits import Refusal
from cil.runtime.server.replies import json_reply, reply
from cil.runtime.server.service import Service
from cil.tools.teach import limits, pictures
from cil.tools.teach.marks import Document, decode

TEACHER_HEADER = "cil-teacher"
Result = TypeVar("Result")


class Nothing(Struct, forbid_unknown_fields=True):
    pass


class Freeze(Nothing):
    time: float | None = None  # of the frame that the teacher saw


class Teach(Nothing):
    review: bool = False
    force: bool = False


class Forget(Nothing):
    name: str = field(name="class")


class Rename(Forget):
    to: str


class Sensitivity(Forget):
    value: Annotated[int, Meta(ge=-5, le=5)]


class Countable(Forget):
    value: bool


def teacher_of(request: Request) -> str:
    """Any text that tells one teacher from another. It grants nothing: the server's token does that."""
    return request.headers.get(TEACHER_HEADER, "")


class Handler:
    def __init__(self, service: Service) -> None:
        self._service = service

    async def _document(self, request: Request, kind: type[Document]) -> Document:
        too_long = Refusal(413, f"The request has more than {limits.MAX_DOCUMENT_BYTES:,} bytes. Send fewer marks.")
        if int(request.headers.get("content-length", 0)) > limits.MAX_DOCUMENT_BYTES:
            raise too_long
        if len(body := await self._service.body(request)) > limits.MAX_DOCUMENT_BYTES:
            raise too_long
        return decode(body, kind)

    async def _in_thread(self, work: Callable[[], Result]) -> Result:
        return await asyncio.wrap_future(self._service.workers.submit(work))

    async def _predict(self, step: LoadedStep, pixels: Pixels) -> Prediction:
        """`pixels` is cut to a camera's region already."""
        return await self._in_thread(lambda: LoadedStep(step.engine, Region(None, step.region.tile_wh)).predict(pixels))

    def _json(self, document: Any) -> Response:
        return json_reply(self._service.watcher.current, document)

    async def _jpeg(self, pixels: Pixels) -> Response:
        data = await self._in_thread(lambda: pictures.jpeg(pixels))
        return reply(self._service.watcher.current, data, "image/jpeg")
