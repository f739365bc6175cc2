"""What happens around every request: the check of access, common headers, errors as JSON, and counting."""

import asyncio
import logging
from contextlib import suppress

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.responses import HTMLResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from cil.runtime.errors import CilError
from cil.runtime.server.access import check_access
from cil.runtime.server.limits import Refusal
from cil.runtime.server.page import sign_in_page
from cil.runtime.server.replies import HASH_HEADER, NO_MODEL, error_reply
from cil.runtime.server.service import Service
from cil.runtime.vision.images import ImageTooLarge

OPEN_PATHS = ("/v2/health/live", "/v2/health/ready")  # a supervisor's probes carry no token
LINGER_SECONDS = 2.0
_HEADERS = {
    "cache-control": "no-store",
    "content-security-policy": (
        "default-src 'self'; img-src 'self' data: blob:; base-uri 'none'; frame-ancestors 'none'"
    ),
    "cross-origin-resource-policy": "same-origin",
    "x-content-type-options": "nosniff",
}

log = logging.getLogger(__name__)


class Gate:
    def __init__(self, app: ASGIApp, service: Service, token: str | None) -> None:
        self._app, self._service, self._token = app, service, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        exchange = _Exchange(self._service, receive, send, uploading=scope["method"] not in ("GET", "HEAD"))
        try:
            if scope["path"] not in OPEN_PATHS:
                check_access(Headers(scope=scope), self._token)
                scope["state"]["connection"].admit(scope["path"])
            await self._app({**scope, "app": self}, exchange.receive, exchange.send)  # so the router raises its 404s
        except Exception as error:
            if exchange.started:
                raise
            response = error_reply(self._service.watcher.current, *_explain(error))
            if response.status_code == 401 and "text/html" in Headers(scope=scope).get("accept", ""):
                response = HTMLResponse(sign_in_page(), 401, {"www-authenticate": response.headers["www-authenticate"]})
            await response(scope, exchange.receive, exchange.send)


def _explain(error: Exception) -> tuple[int, str]:
    if isinstance(error, Refusal):
        return error.status, str(error)
    if isinstance(error, CilError):
        return 413 if isinstance(error, ImageTooLarge) else 400, str(error)
    if isinstance(error, HTTPException):
        return error.status_code, f"{error.detail}. docs/serve.md lists the paths and their methods."
    log.error("A request failed.", exc_info=error)
    return 500, "The server failed. Its log has the cause."


class _Exchange:
    def __init__(self, service: Service, receive: Receive, send: Send, *, uploading: bool) -> None:
        self._service, self._receive, self._send, self._uploading = service, receive, send, uploading
        self.started = False

    async def receive(self) -> Message:
        message = await self._receive()
        self._uploading = message.get("more_body", False)
        return message

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self.started = True
            self._service.metrics.replies[message["status"]] += 1
            headers = MutableHeaders(scope=message)
            headers.update(_HEADERS)
            step = self._service.watcher.current
            headers.setdefault(HASH_HEADER, step.hash if step else NO_MODEL)
        elif self._uploading and not message.get("more_body"):
            # Closing on a client that still uploads would show it a reset in place of the refusal.
            await self._send({**message, "more_body": True})
            with suppress(asyncio.TimeoutError):
                await asyncio.wait_for(self._discard_upload(), LINGER_SECONDS)
            message = {"type": "http.response.body"}
        await self._send(message)

    async def _discard_upload(self) -> None:
        while self._uploading:
            await self.receive()
