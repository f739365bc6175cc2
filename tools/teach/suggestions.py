"""What the page proposes to teach: a few recent frames that the model found odd or was unsure of, in memory only."""

import secrets
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from cil.runtime.answers.objects.found import FoundObject
from cil.runtime.answers.prediction import Prediction
from cil.runtime.arrays import Array, Pixels
from cil.runtime.server.limits import Refusal
from cil.runtime.sinks.findings import Document
from cil.runtime.vision.images import resize_image
from cil.tools.teach import limits

# Under these scores, it is worth a question. docs/development/teaching.md has the objects' measurement.
SURE_ANSWER, SURE_OBJECT = 0.8, 0.6
LOOK_SECONDS = 0.25  # a camera's frames are looked at no more often
SAME_EVENT_SECONDS = 3.0  # doubts that follow each other so closely are taken to be about one thing
ALIKE_GREY_LEVELS = 8  # the mean difference of two places' thumbnails
BETTER = 1.1  # by this factor a frame must be more doubtful to replace another, so that the list stays calm
_THUMBNAIL_WH = (8, 8)
_DISMISSED_KEPT = 32


@dataclass(frozen=True, eq=False)
class Doubt:
    """The most doubtful thing in one picture."""

    kind: Literal["unfamiliar", "unsure"]
    weight: float  # above 1 for the unfamiliar, and under 1 for the unsure
    name: str | None = None  # the class that the model took it for
    place: FoundObject | None = None  # None for a whole picture
    origin: tuple[int, int] = (0, 0)  # where the picture begins in the frame that was answered

    @property
    def box(self) -> tuple[int, int, int, int] | None:
        if self.place is None:
            return None
        x, y, width, height = self.place.box
        return x - self.origin[0], y - self.origin[1], width, height


def find_doubt(prediction: Prediction) -> Doubt | None:
    if prediction.verdict == "cannot judge":
        return None
    if prediction.unfamiliar_places:
        place = max(prediction.unfamiliar_places, key=lambda found: found.score)
        return Doubt("unfamiliar", max(1, prediction.unfamiliarity or 1), place=place)
    if not prediction.segments:
        value, score = int(prediction.small_labels), prediction.score or 0.0
        if not value:
            return Doubt("unfamiliar", 1.0)
        return Doubt("unsure", 1 - score, prediction.names[value]) if score < SURE_ANSWER else None
    least = min(prediction.objects, key=lambda found: found.score, default=None)
    return Doubt("unsure", 1 - least.score, least.name, least) if least and least.score < SURE_OBJECT else None


@dataclass(frozen=True, eq=False)
class Suggestion:
    camera: str
    pixels: Pixels  # the camera's region
    doubt: Doubt
    model_hash: str
    clock: float
    look: Array  # a thumbnail of the place
    id: str = field(default_factory=lambda: secrets.token_hex(8))

    def resembles(self, other: "Suggestion") -> bool:
        is_same_event = self.camera == other.camera and abs(self.clock - other.clock) < SAME_EVENT_SECONDS
        return is_same_event or _look_alike(self.look, other.look)

    def mask(self) -> Array:
        mask = np.zeros(self.pixels.shape[:2], bool)
        if (place := self.doubt.place) and (box := self.doubt.box):
            x, y, width, height = box
            mask[y : y + height, x : x + width] = place.mask
        return mask

    def describe(self) -> Document:
        return {
            "id": self.id,
            "camera": self.camera,
            "kind": self.doubt.kind,
            "class": self.doubt.name,
            "box": self.doubt.box,
            "width": self.pixels.shape[1],
            "height": self.pixels.shape[0],
            "age": round(time.monotonic() - self.clock),
        }


class Suggestions:
    """Threads may share it."""

    def __init__(self) -> None:
        self._held: list[Suggestion] = []
        # A page may still show these, and a click must teach the picture that was seen.
        self._replaced: deque[Suggestion] = deque(maxlen=limits.MAX_SUGGESTIONS)
        self._dismissed: deque[tuple[float, Array]] = deque(maxlen=_DISMISSED_KEPT)
        self._looked: dict[str, float] = {}
        self._lock = threading.Lock()

    def offer(self, camera: str, frame: Pixels, roi_xywh: tuple[int, ...], prediction: Prediction, now: float) -> None:
        """Cheap, since it runs on the camera's thread."""
        if now - self._looked.get(camera, -LOOK_SECONDS) < LOOK_SECONDS:
            return
        self._looked[camera] = now
        self.expire(now)
        if not (doubt := find_doubt(prediction)):
            return
        left, top, width, height = roi_xywh
        doubt = replace(doubt, origin=(left, top))
        pixels = frame[top : top + height, left : left + width]
        self._admit(Suggestion(camera, pixels, doubt, prediction.model_hash, now, _look(pixels, doubt)))

    def held(self) -> list[Suggestion]:
        with self._lock:
            return sorted(self._held, key=lambda held: -held.doubt.weight)

    def find(self, suggestion_id: str) -> Suggestion:
        with self._lock:
            for suggestion in (*self._held, *self._replaced):
                if suggestion.id == suggestion_id:
                    return suggestion
        raise Refusal(404, "That suggestion is no longer here. Choose another.")

    def remove(self, suggestion: Suggestion) -> None:
        with self._lock:
            self._keep(lambda held: not held.resembles(suggestion))

    def dismiss(self, suggestion: Suggestion, now: float) -> None:
        """Its like is not proposed again for a while."""
        with self._lock:
            self._dismissed.append((now, suggestion.look))
        self.remove(suggestion)

    def revise(self, old: Suggestion, prediction: Prediction) -> None:
        """With a newer model's answer to the same picture, which may have no doubt left."""
        doubt = find_doubt(prediction)
        with self._lock:
            if old not in self._held:
                return
            self._held.remove(old)
            if doubt:
                look = _look(old.pixels, doubt)
                self._held.append(Suggestion(old.camera, old.pixels, doubt, prediction.model_hash, old.clock, look))
                self._replaced.append(old)

    def expire(self, now: float) -> None:
        with self._lock:
            self._keep(lambda held: now - held.clock < limits.FRAME_SECONDS)
            while self._dismissed and now - self._dismissed[0][0] >= limits.FRAME_SECONDS:
                self._dismissed.popleft()

    def _admit(self, new: Suggestion) -> None:
        with self._lock:
            if any(_look_alike(new.look, look) for _, look in self._dismissed):
                return
            rivals = [held for held in self._held if held.resembles(new)]
            if not rivals and len(self._held) >= limits.MAX_SUGGESTIONS:
                rivals = [min(self._held, key=lambda held: held.doubt.weight)]
            if all(new.doubt.weight > BETTER * rival.doubt.weight for rival in rivals):
                self._held = [*(held for held in self._held if held not in rivals), new]
                self._replaced.extend(rivals)

    def _keep(self, condition: Callable[[Suggestion], bool]) -> None:
        self._held = list(filter(condition, self._held))
        self._replaced = deque(filter(condition, self._replaced), self._replaced.maxlen)


def _look(pixels: Pixels, doubt: Doubt) -> Array:
    x, y, width, height = doubt.box or (0, 0, pixels.shape[1], pixels.shape[0])
    return resize_image(np.ascontiguousarray(pixels[y : y + height, x : x + width]), _THUMBNAIL_WH).astype(np.int16)


def _look_alike(one: Array, other: Array) -> bool:
    return bool(np.abs(one - other).mean() < ALIKE_GREY_LEVELS)
