"""The station's paths: triggers, verdicts, the history, and the reset of totals."""

import asyncio
import re
import sqlite3
import time
from collections.abc import Callable, Mapping
from datetime import date, timedelta
from typing import TypeVar
from urllib.parse import quote

import msgspec
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from cil.runtime.cameras.camera import Camera
from cil.runtime.errors import CilError
from cil.runtime.server.limits import Refusal
from cil.runtime.server.replies import HASH_HEADER, json_reply, parameters, reply
from cil.runtime.server.service import Service
from cil.runtime.sinks.records import history
from cil.runtime.sinks.records.database import Bounds, Unusable
from cil.runtime.sinks.records.periods import MAX_DAYS, USUAL_DAYS, periods
from cil.runtime.sinks.records.recorder import COMMIT_SECONDS, Recorder

USUAL_VERDICTS = 20
Read = TypeVar("Read")


class StationRoutes:
    def __init__(self, service: Service) -> None:
        self._service, self._watcher, self._turn = service, service.watcher, asyncio.Lock()

    def routes(self) -> list[Route]:
        return [
            Route("/trigger", self.trigger, methods=["POST"]),
            Route("/totals/reset", self.reset, methods=["POST"]),
            Route("/verdicts", self.verdicts),
            Route("/history", self.history),
        ]

    async def trigger(self, request: Request) -> Response:
        if "camera" not in parameters(request, "camera") and len(self._service.cameras) > 1:
            raise CilError("There are several cameras. Say which, with ?camera=NAME.")
        answer = await asyncio.wrap_future(self._camera(request).triggers.fire("http").answer)
        response = json_reply(self._watcher.current, msgspec.to_builtins(answer))
        if answer.model_hash:
            response.headers[HASH_HEADER] = answer.model_hash
        return response

    async def reset(self, request: Request) -> Response:
        if "camera" not in parameters(request, "camera"):
            raise CilError("Name the camera whose totals are to go back to 0, with ?camera=NAME.")
        camera = self._camera(request)
        camera.tallying.reset()
        totals = camera.tallying.totals()
        await asyncio.to_thread(self._recorder.save, sync=True)
        return json_reply(self._watcher.current, totals | {"saved": not self._recorder.problem})

    async def verdicts(self, request: Request) -> Response:
        given, camera, most = parameters(request, "camera", "limit", "format"), self._camera(request), Bounds().verdicts
        as_csv = _choice(given, "format", "json", "csv") == "csv"
        limit = given.get("limit", str(most if as_csv else USUAL_VERDICTS))
        if not re.fullmatch(r"[0-9]{1,9}", limit) or not 0 < int(limit) <= most:
            raise CilError(f"limit must be a whole number from 1 to {most}.")

        def read() -> Response:
            rows = history.verdicts(self._recorder.path, camera.name, int(limit))
            if as_csv:
                return self._attachment(history.verdicts_csv(rows), f"{camera.name} verdicts")
            return json_reply(self._watcher.current, {"verdicts": rows})

        return await self._reading(read)

    async def history(self, request: Request) -> Response:
        given, camera = parameters(request, "camera", "by", "from", "to", "format"), self._camera(request)
        by, as_csv = _choice(given, "by", *USUAL_DAYS), _choice(given, "format", "json", "csv") == "csv"
        last = _date(given, "to") or date.today()
        first = _date(given, "from") or last - timedelta(days=USUAL_DAYS[by] - 1)
        if not 0 <= (last - first).days < MAX_DAYS[by]:
            raise CilError(f"By {by}, from and to must span 1 to {MAX_DAYS[by]:,} days, with the earlier first.")
        step = self._watcher.current

        def read() -> Response:
            spans = periods(by, first, last, self._service.shifts, time.time())
            classes = step.manifest.classes if step else ()
            document = history.history(self._recorder.path, camera.name, camera.account.standing, classes, spans)
            if as_csv:
                return self._attachment(history.history_csv(document), f"{camera.name} by {by} {first} to {last}")
            heading = {"camera": camera.name, "by": by, "from": str(first), "to": str(last)}
            return json_reply(step, heading | {"timezone": time.strftime("%Z")} | document)

        return await self._reading(read)

    @property
    def _recorder(self) -> Recorder:
        assert self._service.recorder  # every server with a camera has one
        return self._service.recorder

    def _camera(self, request: Request) -> Camera:
        if not (camera := self._service.camera(request)):
            raise Refusal(404, "There is no camera. Start the server with --source or --cameras.")
        return camera

    async def _reading(self, read: Callable[[], Read]) -> Read:
        """One at a time, so that many readers take no more from the cameras than one."""
        async with self._turn:
            await asyncio.to_thread(self._recorder.save, idle_seconds=COMMIT_SECONDS)
            try:
                return await asyncio.to_thread(read)
            except (sqlite3.Error, OSError, Unusable) as error:
                raise Refusal(
                    503, f"{self._recorder.path} cannot be read: {error}. See problems in /status."
                ) from error

    def _attachment(self, body: bytes, name: str) -> Response:
        file_name = quote(re.sub(r"[^\w-]+", "-", name))
        headers = {"content-disposition": f"attachment; filename*=UTF-8''{file_name}.csv"}
        return reply(self._watcher.current, body, "text/csv", headers)


def _choice(given: Mapping[str, str], name: str, *choices: str) -> str:
    """The first is the default."""
    if (choice := given.get(name, choices[0])) not in choices:
        raise CilError(f"{name} must be one of: {', '.join(choices)}.")
    return choice


def _date(given: Mapping[str, str], name: str) -> date | None:
    if not given.get(name):
        return None
    try:
        if 1970 <= (day := date.fromisoformat(given[name])).year < 3000:
            return day
    except ValueError:
        pass
    raise CilError(f"{name} must be a date such as 2026-01-31.")
