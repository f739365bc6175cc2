"""What the teacher says about a frame, as it travels from the page to the learner."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

import msgspec
import numpy as np
from msgspec import Meta, Struct, field
from msgspec.structs import replace

from cil.learner.data.frames import Frame, Mark
from cil.runtime.arrays import Array, Pixels
from cil.runtime.errors import CilError
from cil.runtime.model.manifest import Task
from cil.runtime.model.names import clean_name, name_key
from cil.tools.teach import limits

Document = TypeVar("Document")
Count = Annotated[int, Meta(ge=0, le=2**31)]


class Pointing(Struct, kw_only=True, forbid_unknown_fields=True):
    """Clicks are x, y and whether the point is inside. A box is left, top, right and bottom."""

    clicks: Annotated[list[tuple[float, float, bool]], Meta(max_length=limits.MAX_CLICKS)] = []
    box: tuple[float, float, float, float] | None = None

    def check(self, width: int, height: int) -> None:
        if not all(0 <= x < width and 0 <= y < height for x, y, _ in self.clicks):
            raise CilError(f"A click lies outside the frame. Give x and y within {width}x{height}.")
        if (box := self.box) and not (0 <= box[0] < box[2] <= width and 0 <= box[1] < box[3] <= height):
            raise CilError(f"The box is empty or outside the frame. Give left, top, right, bottom in {width}x{height}.")


class Marking(Pointing, kw_only=True):
    """The runs alone are learned. The clicks and the box are kept so that the page can go on with them."""

    name: str | None = field(name="class")  # None until it has been named
    runs: list[Count]
    negative: bool = False
    whole: bool = True


class FrameMarks(Struct, kw_only=True, forbid_unknown_fields=True):
    marks: Annotated[list[Marking], Meta(max_length=limits.MAX_MARKS)] = []
    complete: list[str] = []  # the classes of which all is marked
    name: str | None = field(name="class", default=None)  # of the whole frame, for a classifier
    good: bool = False  # it shows a good part

    @property
    def task(self) -> Task | None:
        if self.name is not None:
            return "classification"
        return "segmentation" if self.marks or self.complete else None

    @property
    def is_empty(self) -> bool:
        return not (self.task or self.good)

    def renamed(self, new_names: Mapping[str, str]) -> "FrameMarks":
        by_key = {name_key(old): new for old, new in new_names.items()}

        def current(name: str) -> str:
            return by_key.get(name_key(name), name)

        marks = [replace(mark, name=mark.name and current(mark.name)) for mark in self.marks]
        complete = list(map(current, self.complete))
        return replace(self, marks=marks, complete=complete, name=self.name and current(self.name))

    def check(self, width: int, height: int) -> None:
        if self.name is not None and (self.marks or self.complete):
            raise CilError("A frame has either a class of its own, for a classifier, or marks. Leave one out.")
        if self.good and self.task:
            raise CilError("A good part has no marks and no class. Leave them out, or leave out good.")
        for name in (*self.complete, *(mark.name for mark in self.marks), self.name):
            if name is not None:
                clean_name(name)
        for mark in self.marks:
            mark.check(width, height)
            if sum(mark.runs) != width * height or not any(mark.runs[1::2]):
                raise CilError(f"The runs of {mark.name!r} must add up to {width * height:,} pixels, some inside.")

    def on(self, image: Pixels) -> Frame:
        if self.good:
            return Frame(image)
        marks = [
            Mark(mark.name or "", RunMask(mark.runs, image.shape[:2]), negative=mark.negative, whole=mark.whole)
            for mark in self.marks
        ]
        return Frame(image, marks, self.complete, self.name)


@dataclass(frozen=True)
class RunMask:
    """A mask that is unpacked only while it is read, since hundreds of whole ones would fill the memory."""

    runs: list[int]  # lengths, outside and inside by turns, row by row
    shape: tuple[int, ...]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.repeat(np.arange(len(self.runs)) % 2 == 1, self.runs).reshape(self.shape)


def mask_runs(mask: Array) -> list[int]:
    edges = np.flatnonzero(np.diff(mask.ravel(), prepend=False))
    return np.diff(edges, prepend=0, append=mask.size).tolist()


def decode(body: bytes, kind: type[Document]) -> Document:
    try:
        return msgspec.json.decode(body or b"{}", type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise CilError(f"The request is not valid: {error}. docs/development/teaching.md describes it.") from error
