"""What teaching holds of the running cameras: their last seconds, and the frames that are worth a question."""

import time
from contextlib import suppress

from starlette.requests import Request

from cil.runtime.cameras.result import FrameResult
from cil.runtime.errors import CilError
from cil.runtime.server.limits import Refusal
from cil.runtime.server.service import Service
from cil.runtime.video.feed import Frame
from cil.tools.teach import limits
from cil.tools.teach.recent import RecentFrames
from cil.tools.teach.suggestions import Suggestions


class Watching:
    def __init__(self, service: Service) -> None:
        self._service, self.suggestions = service, Suggestions()
        self._recent = {name: RecentFrames(limits.MAX_RECENT_BYTES // len(service.cameras)) for name in service.cameras}
        for camera in service.cameras.values():
            camera.results.subscribe(self._receive)

    def moments(self, request: Request) -> list[Frame]:
        """The last seconds of the camera that is asked for, oldest first, cut to what the model sees of them."""
        camera = self._service.camera(request)
        if not camera or not (frames := self._recent[camera.name].frames):
            raise Refusal(404, "There is no picture from a camera to freeze. Add a photo instead.")
        moments = []
        for frame in frames:
            left, top, width, height = camera.region.box(frame.pixels)
            moments.append(frame._replace(pixels=frame.pixels[top : top + height, left : left + width]))
        return moments

    def _receive(self, result: FrameResult) -> None:
        self._recent[result.camera].add(result.frame)
        if result.prediction:
            with suppress(CilError):  # a region outside the frame is the camera's to report
                roi = self._service.cameras[result.camera].region.box(result.frame.pixels)
                self.suggestions.offer(result.camera, result.frame.pixels, roi, result.prediction, time.monotonic())
