"""What a store says about itself: settings, classes, the log of steps, and the objects it names."""

import hashlib
import os
import unicodedata
from collections.abc import Iterable
from datetime import datetime, timezone
from difflib import get_close_matches
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from cil.runtime.errors import CilError
from cil.runtime.model.names import MAX_VALUE, UNUSED_VALUE, name_key, rejection_name
from cil.runtime.vision.contrast import ValueRange

FORMAT = 3
MAX_SIDE = 2048
MAX_SENSITIVITY = 5
MAX_COMMENT_LENGTH = 500

Task = Literal["segmentation", "classification"]
Role = Literal["backbone", "head", "weights", "previous"]  # only formats 1 and 2 name a previous store
Sha256 = Annotated[str, Meta(pattern=r"\A[0-9a-f]{64}\Z")]
ShortHash = Annotated[str, Meta(pattern=r"\A[0-9a-f]{32}\Z")]
Name = Annotated[str, Meta(pattern=r"\A[^\x00-\x1f\x7f-\x9f\u2028\u2029]{1,200}\Z")]
Count = Annotated[int, Meta(ge=0)]
Value = Annotated[int, Meta(ge=1, le=MAX_VALUE)]
Side = Annotated[int, Meta(ge=1, le=MAX_SIDE)]
Share = Annotated[float, Meta(ge=0, le=1)]
Recipe = dict[str, bool | int | float | str | list[int]]


class Record(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """Defaults are left out of the file, so a default is part of the format and never changes."""


class Settings(Record, frozen=True, kw_only=True):
    task: Task
    method: str
    backbone: str
    size: tuple[Side, Side]  # width, height
    recipe: Recipe  # every choice of the method that gives the stored numbers their meaning
    preset: str | None = None
    int8: bool = False  # CPU engines may run the backbone with 8-bit weights
    budget: Count | None = None  # most bytes in the store
    min_images: Count = 1  # fewest images behind any stored row
    unknown: float | None = None  # classification answers "unknown" beyond this distance. 0 is never; None, calibrated
    false_rejects: Annotated[float, Meta(gt=0, le=50)] | None = None  # percent of good parts; None is the default
    value_range: ValueRange = None  # how 16-bit and float images become 8 bits
    tile: tuple[Side, Side] | None = None  # the model sees frames in tiles of this many pixels
    patch: Side = 14  # mixture only: the side of the square of pixels behind one feature


class ClassRecord(Record, frozen=True, kw_only=True):
    id: Annotated[str, Meta(pattern=r"\A[0-9a-f]{16}\Z")]
    name: Name
    value: Value
    step: Count  # the step that introduced it, from 1
    images: Count
    sensitivity: Annotated[int, Meta(ge=-MAX_SENSITIVITY, le=MAX_SENSITIVITY)] = 0  # each notch doubles its odds
    countable: bool = True  # False for a surface such as road, which has no objects
    boxed: bool = False  # the head gives boxes for it, so touching objects are told apart
    min_score: Share = 0.0  # objects with a lower score are not reported
    former_names: tuple[Name, ...] = ()  # oldest first, so that files which name the class follow a rename


class StepRecord(Record, frozen=True, kw_only=True):
    kind: Literal["learn", "merge", "forget", "rename", "adjust"]
    link: str = ""  # hash of this record and the link before it
    digest: ShortHash | None = None  # of the images and labels learned, in any order
    merged: tuple[ShortHash, ...] = ()  # digests that a merge brought along
    values: tuple[Value, ...] = ()  # the classes it touched
    class_images: tuple[Count, ...] = ()  # how many images each of them gained
    images: Count = 0
    image_bytes: Count = 0
    tensor_bytes: Count = 0  # of the store's tensors after this step
    seed: Count = 0
    good: Count = 0  # how many of its images were good parts
    view: bool = False  # its images only showed a view that is fine, and changed no class
    # The day and no hour, so that a step that is repeated gives the same bytes.
    date: Annotated[str, Meta(pattern=r"\A\d{4}-\d\d-\d\d\Z")] | None = None
    comment: Annotated[str, Meta(max_length=MAX_COMMENT_LENGTH)] = ""


class Manifest(Record, frozen=True, kw_only=True):
    format: int
    settings: Settings
    classes: tuple[ClassRecord, ...]
    next_value: Annotated[int, Meta(ge=1, le=MAX_VALUE + 1)]
    steps: tuple[StepRecord, ...]
    objects: dict[Role, Sha256]
    checksum: Sha256

    @classmethod
    def empty(cls, settings: Settings) -> "Manifest":
        return cls(format=FORMAT, settings=settings, classes=(), next_value=1, steps=(), objects={}, checksum="0" * 64)

    @property
    def names(self) -> tuple[str, ...]:
        """Item i names mask value i. A value without a class has a placeholder."""
        known = {record.value: record.name for record in self.classes}
        known[0] = "background" if self.settings.task == "segmentation" else rejection_name(known.values())
        return tuple(known.get(value, f"(unused {value})") for value in range(self.next_value))

    def find(self, name: str) -> ClassRecord | None:
        key = name_key(name)
        return next((record for record in self.classes if name_key(record.name) == key), None)

    def require(self, name: str) -> ClassRecord:
        if record := self.find(name):
            return record
        known = [record.name for record in self.classes]
        choices = get_close_matches(name, known) or known
        raise CilError(f"The model has no class {name!r}. Name one that it has, such as: {', '.join(choices[:10])}.")

    def with_classes(self, names_and_ids: Iterable[tuple[str, str]]) -> "Manifest":
        """Add classes for the coming step, each with a mask value that this model never used."""
        classes, value = list(self.classes), self.next_value
        for name, class_id in names_and_ids:
            value += value == UNUSED_VALUE
            if value > MAX_VALUE:
                raise CilError(f"A model has {MAX_VALUE - 1} mask values, and they are used up. Start another model.")
            classes.append(ClassRecord(id=class_id, name=name, value=value, step=len(self.steps) + 1, images=0))
            value += 1
        return replace(self, classes=tuple(classes), next_value=value)

    def with_changed(self, record: ClassRecord) -> "Manifest":
        """With `record` in place of the class that has its mask value."""
        return replace(self, classes=tuple(record if item.value == record.value else item for item in self.classes))

    def with_step(self, step: StepRecord) -> "Manifest":
        """A step is always written in today's format. That is the whole migration of an earlier manifest."""
        step = replace(step, date=step.date or _today(), comment=clean_comment(step.comment))
        link = step_link(self.steps[-1].link if self.steps else "", step)
        return replace(self, format=FORMAT, steps=(*self.steps, replace(step, link=link)))


def canonical_json(value: Any) -> bytes:
    return msgspec.json.encode(value, order="sorted")


def step_link(previous_link: str, step: StepRecord) -> str:
    """It stands for what was done, so two devices that did the same agree, whenever and why they did it."""
    done = replace(step, link="", date=None, comment="")
    return hashlib.sha256(previous_link.encode() + canonical_json(done)).hexdigest()[:32]


def clean_comment(comment: str | None) -> str:
    """The form in which a step's comment is stored: one printable line. Call it before slow work, to fail early."""
    line = " ".join((comment or "").split())
    if len(line) > MAX_COMMENT_LENGTH:
        raise CilError(f"The comment has {len(line):,} characters. Shorten it to at most {MAX_COMMENT_LENGTH}.")
    if any(unicodedata.category(letter) in ("Cc", "Cs") for letter in line):
        raise CilError(f"The comment {line!r} holds a control character, or is not UTF-8. Type it again.")
    return line


def _today() -> str:
    epoch = os.environ.get("SOURCE_DATE_EPOCH", "")  # the usual way to ask for reproducible files
    return (
        (datetime.fromtimestamp(int(epoch), timezone.utc) if epoch.isdecimal() else datetime.now()).date().isoformat()
    )
