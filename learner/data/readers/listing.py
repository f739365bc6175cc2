"""What a format's reader hands over. A reader finds files and draws labels; all else is common to every format."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from cil.learner.data.readers.layout import Split
from cil.runtime.arrays import Array
from cil.runtime.errors import CilError
from cil.runtime.model.manifest import Task
from cil.runtime.model.names import BACKGROUND, MAX_VALUE
from cil.runtime.wording import some

MAX_CLASSES = MAX_VALUE - 1
SizeWH = tuple[int, int]
BoxXYXY = tuple[float, float, float, float]
BOX = 1 << 14  # added to a NameList's code where the pixels are a filled box, and not the object's outline


def check_class_count(where: object, count: int) -> None:
    """`count` leaves background out."""
    if count > MAX_CLASSES:
        raise CilError(f"{where} has {count:,} classes, and the limit is {MAX_CLASSES:,}. Merge or remove classes.")


def size_mismatch(label: object, label_wh: tuple[float, ...], image: object, image_wh: SizeWH) -> CilError:
    return CilError(
        f"{label} has the size {label_wh[0]:g}x{label_wh[1]:g}, and {image} is {image_wh[0]}x{image_wh[1]}. "
        "Export labels and images at one size."
    )


class Readable(Protocol):
    """A file, or an image inside one. `str` of it names it in messages."""

    def read(self) -> bytes: ...


class DrawnObject(NamedTuple):
    code: int
    box_xyxy: BoxXYXY


class Drawing(NamedTuple):
    """One image's labels as integer codes, which a Legend names."""

    values: Array  # [H, W], upright or as the image is stored; [1, 1] for classification
    codes: Array | None = None  # the code of each value, where the two differ
    notes: tuple[str, ...] = ()  # each is reported once, with the files that gave it
    find_objects: Callable[[], Iterable[DrawnObject]] = tuple  # the check calls it, and loading does not


class Legend(Protocol):
    @property
    def needs_every_split(self) -> bool:
        """Whether a code can change its meaning with the codes of other splits."""

    def names(self, codes: Collection[int], warnings: list[str]) -> Mapping[int, str]:
        """A class name, BACKGROUND or IGNORED for each code that has one, given all the codes of the data set."""

    def explain(self, codes: Sequence[int]) -> str:
        """The cause and the remedy for a label file with these nameless codes."""

    def declared(self) -> Sequence[str]:
        """The class names in the order of their list."""

    def is_box(self, code: int) -> bool:
        """Whether this code's pixels are filled boxes."""


@dataclass(frozen=True, eq=False)
class NameList:
    """The legend of a reader that numbers the names itself: code i is `items[i]`."""

    items: Sequence[str]
    needs_every_split = False

    def names(self, codes: Collection[int], warnings: list[str]) -> Mapping[int, str]:
        return {code: self.items[code & ~BOX] for code in codes}

    def explain(self, codes: Sequence[int]) -> str:
        raise AssertionError("every code has a name")

    def declared(self) -> Sequence[str]:
        return self.items

    def is_box(self, code: int) -> bool:
        return bool(code & BOX)


@dataclass(frozen=True, slots=True, eq=False)
class Entry:
    image: Readable
    label: object  # names the label file in messages
    draw: Callable[[SizeWH], Drawing]  # given the upright image's size; raises CilError
    legend: Legend
    split: Split = "train"


_BACKGROUND_ALONE = NameList([BACKGROUND])


def background_entry(image: Readable, split: Split = "train") -> Entry:
    return Entry(image, image, lambda size_wh: Drawing(np.zeros(size_wh[::-1], np.uint8)), _BACKGROUND_ALONE, split)


@dataclass
class Listing:
    format: str
    task: Task
    entries: list[Entry] = field(default_factory=list)
    problems: list[tuple[Split | None, str]] = field(default_factory=list)  # each counts only if its split is used
    warnings: list[str] = field(default_factory=list)

    @contextmanager
    def collecting(self, split: Split | None = None) -> Iterator[None]:
        """Keep a fault for the one report of all problems, and go on."""
        try:
            yield
        except CilError as error:
            self.problems.append((split, str(error)))

    def leave_out(self, what: str, files: Sequence[object]) -> None:
        if files:
            self.warnings.append(f"{what} are left out: {some(files, 2)}.")

    def keep_first_annotation(self, images: Sequence[object]) -> None:
        """Label Studio lists an image once for each annotation, the newest first."""
        if images:
            files = some(dict.fromkeys(images), 2)
            self.warnings.append(f"Some images have several annotations, and the first (the newest) counts: {files}.")
