"""The sink that hands the cameras' results to event streams and to the live page."""

import asyncio
from collections import Counter, deque
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from typing import NamedTuple

import msgspec

from cil.runtime.cameras.result import FrameResult
from cil.runtime.sinks.findings import describe_result

EVENTS_KEPT = 256  # a listener further behind than this misses the oldest
HEARTBEAT_SECONDS = 10.0


class _Event(NamedTuple):
    number: int
    camera: str
    messages: dict[bool, bytes]  # with outlines, and without


class Listeners:
    """All but `receive` belongs to the event loop. Nobody who listens can hold up a camera."""

    def __init__(self) -> None:
        self.streams = Counter({True: 0, False: 0})  # that are open, by whether they want outlines
        self._events: deque[_Event] = deque(maxlen=EVENTS_KEPT)
        self._count = 0  # of all events so far
        self._news, self._closed = asyncio.Event(), False

    def receive(self, result: FrameResult, loop: asyncio.AbstractEventLoop) -> None:
        """Called on the camera's thread."""
        messages = {
            outlines: b"data: %b\n\n" % msgspec.json.encode(describe_result(result, outlines=outlines))
            for outlines, streams in self.streams.items()
            if streams
        }
        loop.call_soon_threadsafe(self._announce, result.camera, messages)

    def close(self) -> None:
        self._closed = True
        self._news.set()

    async def wait_until(self, condition: Callable[[], bool], seconds: float) -> None:
        """The condition is tested after each result."""

        async def wait() -> None:
            while not (condition() or self._closed):
                await self._news.wait()

        with suppress(asyncio.TimeoutError):
            await asyncio.wait_for(wait(), seconds)

    async def events(self, camera: str | None, outlines: bool) -> AsyncIterator[bytes]:
        """Server-sent events of one camera, or of all. Comments keep an idle stream from being taken for a dead one."""
        sent = self._count

        def unsent() -> list[bytes]:
            news = (event for event in self._events if event.number > sent and camera in (None, event.camera))
            return [event.messages[outlines] for event in news if outlines in event.messages]

        while not self._closed:
            messages, sent = unsent(), self._count
            yield b"".join(messages) or b":\n\n"
            await self.wait_until(lambda: bool(unsent()), HEARTBEAT_SECONDS)

    def _announce(self, camera: str, messages: dict[bool, bytes]) -> None:
        if messages:
            self._count += 1
            self._events.append(_Event(self._count, camera, messages))
        self._news.set()
        self._news = asyncio.Event()
