"""The paths under /teach, which docs/development/teaching.md describes. A GET changes nothing, and claims no desk."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import resources

import msgspec
import numpy as np
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from cil.runtime.arrays import Pixels
from cil.runtime.server.limits import Refusal
from cil.runtime.server.replies import reply
from cil.runtime.server.service import Service
from cil.runtime.video import feed
from cil.tools.teach import limits, pictures, requests
from cil.tools.teach.desk import HeldFrame
from cil.tools.teach.marks import FrameMarks, Pointing, mask_runs
from cil.tools.teach.messages import Setup
from cil.tools.teach.requests import Handler, teacher_of
from cil.tools.teach.teaching import Teaching
from cil.tools.teach.watching import Watching

_MEDIA_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript"}

# For each path, the Learner's method and its arguments.
_EDITS: dict[str, tuple[str, type[msgspec.Struct]]] = {
    "undo": ("undo", requests.Nothing),
    "redo": ("redo", requests.Nothing),
    "forget": ("forget", requests.Forget),
    "rename": ("rename", requests.Rename),
    "sensitivity": ("set_sensitivity", requests.Sensitivity),
    "countable": ("set_countable", requests.Countable),
}


class TeachRoutes(Handler):
    def __init__(self, service: Service, setup: Setup) -> None:
        super().__init__(service)
        self._setup, self._calls, self._revising = setup, 0, False
        self._page = {file.name: file.read_bytes() for file in (resources.files("cil.tools.teach") / "page").iterdir()}
        self._teaching, self._watching = Teaching(setup), Watching(service)
        self._desk, self._suggestions = self._teaching.desk, self._watching.suggestions

    def close(self) -> None:
        self._teaching.close()

    def routes(self) -> list[Route]:
        return [
            Route("/teach", self.state),
            *(Route(f"/teach/page/{name}", self.page_file) for name in self._page),
            Route("/teach/claim", self.claim, methods=["POST"]),
            Route("/teach/freeze", self.freeze, methods=["POST"]),
            Route("/teach/moments/{number}", self.moment),
            Route("/teach/frames", self.add, methods=["POST"]),
            Route("/teach/frames", self.clear, methods=["DELETE"]),
            Route("/teach/frames/{id}", self.remove, methods=["DELETE"]),
            Route("/teach/frames/{id}/image", self.image),
            Route("/teach/frames/{id}/found", self.found),
            Route("/teach/frames/{id}/marks", self.marks, methods=["GET", "PUT"]),
            Route("/teach/frames/{id}/outline", self.outline, methods=["POST"]),
            Route("/teach/step", self.step, methods=["POST"]),
            Route("/teach/cancel", self.cancel, methods=["POST"]),
            Route("/teach/review", self.close_review, methods=["DELETE"]),
            Route("/teach/start-again", self.start_again, methods=["POST"]),
            Route("/teach/view", self.view, methods=["POST"]),
            Route("/teach/suggestions", self.suggestions),
            Route("/teach/suggestions/{id}", self.dismiss, methods=["DELETE"]),
            Route("/teach/suggestions/{id}/image", self.suggested_image),
            Route("/teach/suggestions/{id}/take", self.take, methods=["POST"]),
            *(Route(f"/teach/{name}", self.edit, methods=["POST"]) for name in _EDITS),
        ]

    async def page_file(self, request: Request) -> Response:
        name = request.scope["path"].rpartition("/")[2]
        return reply(self._service.watcher.current, self._page[name], _MEDIA_TYPES[name.rpartition(".")[2]])

    async def state(self, request: Request) -> Response:
        return self._json(self._teaching.describe(teacher_of(request)))

    async def claim(self, request: Request) -> Response:
        self._teaching.claim(teacher_of(request), changing=False)
        return await self.state(request)

    async def freeze(self, request: Request) -> Response:
        moments, shown = await self._moments(request)
        self._teaching.accept()
        self._desk.moments = tuple(moments)
        return self._json({"moments": [round(each.time - moments[shown].time, 3) for each in moments], "shown": shown})

    async def moment(self, request: Request) -> Response:
        self._desk.check_open_to(teacher_of(request))
        pixels = self._desk.moment(request.path_params["number"]).pixels
        return await self._jpeg(await self._in_thread(lambda: pictures.held_size(pixels)))

    async def add(self, request: Request) -> Response:
        self._teaching.claim(teacher_of(request))
        with self._admitted():
            if (number := request.query_params.get("moment")) is not None:
                whole = self._desk.moment(number).pixels
            else:
                body, model = await self._service.body(request), self._teaching.model.snapshot
                whole = await self._in_thread(
                    lambda: pictures.read_photo(body, model.manifest.settings if model else None)
                )
            frame = await self._hold(request, whole, good=request.query_params.get("good") == "true")
        return self._json(frame.describe())

    async def clear(self, request: Request) -> Response:
        self._teaching.claim(teacher_of(request))
        self._teaching.clear()
        return await self.state(request)

    async def remove(self, request: Request) -> Response:
        self._teaching.remove(self._frame(request))
        return await self.state(request)

    async def image(self, request: Request) -> Response:
        return await self._jpeg(self._frame(request).pixels)

    async def found(self, request: Request) -> Response:
        """By the step under review, or else by the one that is served."""
        frame = self._frame(request)
        with self._admitted():
            found = await self._teaching.preview(frame)
            if found is None and (step := self._service.watcher.current):
                prediction = await self._predict(step, frame.pixels)
                found = await self._in_thread(lambda: pictures.describe_found(prediction))
        return self._json(found)

    async def marks(self, request: Request) -> Response:
        if request.method != "PUT":
            return self._json(msgspec.to_builtins(self._frame(request).marks))
        marks = await self._document(request, FrameMarks)
        self._teaching.mark(self._frame(request), marks)
        return await self.state(request)

    async def outline(self, request: Request) -> Response:
        with self._admitted():
            pointing = await self._document(request, Pointing)
            return self._json({"runs": await self._teaching.outline(self._frame(request), pointing)})

    async def step(self, request: Request) -> Response:
        wish = await self._document(request, requests.Teach)
        self._teaching.claim(teacher_of(request))
        self._teaching.teach(review=wish.review, force=wish.force)
        return await self.state(request)

    async def cancel(self, request: Request) -> Response:
        self._teaching.claim(teacher_of(request), changing=False)
        self._teaching.cancel()
        return await self.state(request)

    async def close_review(self, request: Request) -> Response:
        self._teaching.claim(teacher_of(request))
        self._teaching.close_review()
        return await self.state(request)

    async def edit(self, request: Request) -> Response:
        action, kind = _EDITS[request.scope["path"].rpartition("/")[2]]
        arguments = msgspec.structs.astuple(await self._document(request, kind))
        self._teaching.claim(teacher_of(request))
        if arguments:  # an empty model may still have a change to undo or redo
            self._service.watcher.require()
        self._teaching.change(action, "edit", action, arguments)
        return await self.state(request)

    async def start_again(self, request: Request) -> Response:
        self._teaching.claim(teacher_of(request))
        self._teaching.change("start_again", "start_again")
        return await self.state(request)

    async def view(self, request: Request) -> Response:
        """Only the picture that the teacher saw, since a moment earlier the lens may really have been covered."""
        moments, shown = await self._moments(request)
        self._service.watcher.require()
        pixels = await self._sized(moments[shown].pixels)
        self._teaching.claim(teacher_of(request))
        self._teaching.change("view", "view", pixels)
        return await self.state(request)

    async def suggestions(self, request: Request) -> Response:
        """What an older step had doubts about is first shown to the one that is served now."""
        self._suggestions.expire(time.monotonic())
        step = self._service.watcher.current
        outdated = [held for held in self._suggestions.held() if step and held.model_hash != step.hash]
        if step and outdated and not self._revising and self._teaching.job.state != "running":
            self._revising = True
            try:
                self._suggestions.revise(outdated[0], await self._predict(step, outdated[0].pixels))
            finally:
                self._revising = False
        current = [held for held in self._suggestions.held() if step and held.model_hash == step.hash]
        return self._json({"suggestions": [held.describe() for held in current]})

    async def suggested_image(self, request: Request) -> Response:
        pixels = self._suggestions.find(request.path_params["id"]).pixels
        return await self._jpeg(await self._in_thread(lambda: pictures.held_size(pixels)))

    async def dismiss(self, request: Request) -> Response:
        self._suggestions.dismiss(self._suggestions.find(request.path_params["id"]), time.monotonic())
        return await self.state(request)

    async def take(self, request: Request) -> Response:
        """Put a suggestion on the desk. Its doubtful place comes with it, as `runs`."""
        self._teaching.claim(teacher_of(request))
        suggestion = self._suggestions.find(request.path_params["id"])
        frame = await self._hold(request, suggestion.pixels, good=request.query_params.get("good") == "true")
        self._suggestions.remove(suggestion)
        mask = await self._in_thread(lambda: pictures.fitted_mask(suggestion.mask(), frame.size_wh))
        return self._json(frame.describe() | {"runs": mask_runs(mask)})

    async def _moments(self, request: Request) -> tuple[list[feed.Frame], int]:
        """A camera's last seconds, and which of them the teacher saw."""
        seen = (await self._document(request, requests.Freeze)).time
        self._teaching.claim(teacher_of(request))
        moments = self._watching.moments(request)
        return moments, len(moments) - 1 if seen is None else int(np.argmin([abs(m.time - seen) for m in moments]))

    async def _sized(self, whole: Pixels) -> Pixels:
        model = self._teaching.model.snapshot
        tiled = bool(model.manifest.settings.tile if model else self._setup.tile)
        return await self._in_thread(lambda: pictures.held_size(whole, tiled=tiled))

    async def _hold(self, request: Request, whole: Pixels, *, good: bool) -> HeldFrame:
        pixels = await self._sized(whole)
        self._teaching.claim(teacher_of(request))  # again, since the desk was free to others meanwhile
        return self._teaching.add(pixels, good=good)

    @contextmanager
    def _admitted(self) -> Iterator[None]:
        if self._calls >= limits.MAX_CALLS:
            raise Refusal(503, f"{limits.MAX_CALLS} photos or outlines are in hand already. Try again shortly.")
        self._calls += 1
        try:
            yield
        finally:
            self._calls -= 1

    def _frame(self, request: Request) -> HeldFrame:
        if request.method in ("GET", "HEAD"):
            self._desk.check_open_to(teacher_of(request))
        else:
            self._teaching.claim(teacher_of(request))
        return self._desk.frame(request.path_params["id"])
