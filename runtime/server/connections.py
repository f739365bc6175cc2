"""Limits on connections. Uvicorn's own let a client that never finishes its headers keep a place for ever.

Past the limit, a connection gets a spare place, which serves only health, metrics, triggers and inference. When those
run out too, a newcomer takes the place of whoever has the least claim. So viewers and strangers cannot crowd those out.
"""

import asyncio
import re
from typing import Any

from uvicorn.protocols.http.h11_impl import H11Protocol

from cil.runtime.server import limits
from cil.runtime.server.limits import Refusal

_ESSENTIAL_PATHS = re.compile(r"/metrics|/predict|/trigger|/v2(/.*)?")


class Connection(H11Protocol):
    _deadline: asyncio.TimerHandle | None = None
    _spare = _proven = False
    _last_active = 0.0

    def connection_made(self, transport: Any) -> None:
        self._spare = not self._has_room()
        spares = [other for other in self._others() if other._spare]
        if self._spare and len(spares) >= limits.SPARE_CONNECTIONS:
            min(spares, key=Connection._claim).transport.abort()
        self.app_state = {"connection": self}  # reaches the gate as the request's state
        super().connection_made(transport)
        self._expect_request()

    def admit(self, path: str) -> None:
        """For a request that has passed the check of access."""
        self._spare = self._spare and not self._has_room()
        if self._spare and not _ESSENTIAL_PATHS.fullmatch(path):
            raise Refusal(503, f"{limits.MAX_CONNECTIONS} connections are open. Try again.")
        self._proven = True

    def on_response_complete(self) -> None:
        self._expect_request()
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        if self._deadline:
            self._deadline.cancel()
        super().connection_lost(exc)

    @property
    def _idle(self) -> bool:
        return self.cycle is None or self.cycle.response_complete

    def _others(self) -> list["Connection"]:
        return [
            other for other in self.connections if isinstance(other, Connection) and not other.transport.is_closing()
        ]

    def _has_room(self) -> bool:
        return sum(not other._spare for other in self._others()) < limits.MAX_CONNECTIONS

    def _claim(self) -> tuple[bool, bool, float]:
        return self._proven, self._proven and not self._idle, self._last_active

    def _expect_request(self) -> None:
        if self._deadline:
            self._deadline.cancel()
        self._last_active = self.loop.time()
        self._deadline = self.loop.call_later(limits.PATIENCE_SECONDS, self._drop_if_idle)

    def _drop_if_idle(self) -> None:
        if self._idle:
            self.transport.abort()
