"""What a format's reader hands over. A reader finds files and draws labels; all else is common to every format."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from cil.learner.data.readers.layout import Split
from cil.learner.data.readers.request import ASSUMPTIONS, Request
from cil.runtime.arrays import Array
from cil.runtime.errors import CilError
from cil.runtime.model.manifest import Task
from cil.runtime.model.names import BACKGROUND, MAX_VALUE
from cil.runtime.wording import some

MAX_CLASSES = MAX_VALUE - 1
SizeWH = tuple[int, int]
BoxXYXY = tuple[float, float, float, float]
# Added to a NameList's code: the pixels are a filled box, or an outline that is an upright rectangle.
BOX, RECTANGLE = 1 << 14, 1 << 13


def check_class_count(where: object, count: int) -> None:
    """`count` leaves background out."""
    if count > MAX_CLASSES:
        raise CilError(f"{where} has {count:,} classes, and the limit is {MAX_CLASSES:,}. Merge or remove classes.")


def size_mismatch(label: object, label_wh: tuple[float, ...], image: object, image_wh: SizeWH) -> CilError:
    return CilError(
        f"{label} has the size {label_wh[0]:g}x{label_wh[1]:g}, and {image} is {image_wh[0]}x{image_wh[1]}. "
        "Export labels and images at one size."
    )


def is_much(count: int, total: int) -> bool:
    """Up to a tenth is the share of empty images that Ultralytics advises, and so that ordinary exports have."""
    return count > max(1, total / 10)


class Readable(Protocol):
    """A file, or an image inside one. `str` of it names it in messages."""

    def read(self) -> bytes: ...


class DrawnObject(NamedTuple):
    code: int
    box_xyxy: BoxXYXY


class Drawing(NamedTuple):
    """One image's labels as integer codes, which a legend names."""

    values: Array  # [H, W], upright or as the image is stored; [1, 1] for classification
    codes: Array | None = None  # the code of each value, where the two differ
    notes: tuple[str, ...] = ()  # each is reported once, with the files that gave it
    find_objects: Callable[[], Iterable[DrawnObject]] = tuple  # the check calls it, and loading does not
    left_out: tuple[str, ...] = ()  # the reason for each label that is not drawn
    overshooting: int = 0  # how many of its boxes reach well beyond the image


class NameList:
    """The legend of a reader that numbers the names itself: code i is `declared[i]`."""

    needs_every_split = False  # whether a code can change its meaning with the codes of other splits

    def __init__(self, declared: Sequence[str]) -> None:
        self.declared = declared
        self.boxes: set[int] = set()  # the codes whose pixels are filled boxes, once `names` has seen them

    def names(self, codes: Counter[int], listing: "Listing") -> Mapping[int, str]:
        """A class name, BACKGROUND or IGNORED for each code that has one, given how often the data set uses each."""
        # Converters write boxes as polygons. A few rectangles, or some among other outlines, are true shapes.
        converted = [code for code in codes if code & RECTANGLE and codes[code] > 2 + 3 * codes[code - RECTANGLE]]
        self.boxes = {code for code in codes if code & BOX}
        if converted and "outlines" not in listing.request.assume:
            self.boxes.update(converted)
            listing.warnings.append(
                f"The outlines of {some(sorted(self.declared[code % RECTANGLE] for code in converted))} are upright "
                "rectangles, so they count as boxes. Give --assume outlines if the objects have that shape."
            )
        return {code: self.declared[code % RECTANGLE] for code in codes}

    def explain(self, codes: Sequence[int]) -> str:
        """The cause and the remedy for a label file with these nameless codes."""
        raise AssertionError("every code has a name")


@dataclass(frozen=True, slots=True, eq=False)
class Entry:
    image: Readable
    label: object  # the label file, or words that name it in messages
    draw: Callable[[SizeWH], Drawing]  # given the upright image's size; raises CilError
    legend: NameList
    split: Split = "train"
    kind: str | None = None  # its class, where the label is of the whole image


_BACKGROUND_ALONE = NameList([BACKGROUND])


def draw_nothing(size_wh: SizeWH) -> Drawing:
    return Drawing(np.zeros(size_wh[::-1], np.uint8))


def background_entry(image: Readable, split: Split = "train") -> Entry:
    return Entry(image, image, draw_nothing, _BACKGROUND_ALONE, split)


@dataclass
class Listing:
    format: str
    task: Task
    entries: list[Entry] = field(default_factory=list)
    request: Request = field(default_factory=Request)
    others: str = "Images without a label"  # what to call those of which the reader says nothing
    may_hide_masks: bool = False  # nothing says that its images are all photos
    sources: set[object] = field(default_factory=set)  # the files that were read, besides the entries' own
    left_out: dict[object, tuple[str, bool]] = field(
        default_factory=dict
    )  # each file's reason, and whether it is meant
    problems: list[tuple[Split | None, str]] = field(default_factory=list)  # each counts only if its split is used
    warnings: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)

    @contextmanager
    def collecting(self, split: Split | None = None) -> Iterator[None]:
        """Keep a fault for the one report of all problems, and go on."""
        try:
            yield
        except CilError as error:
            self.problems.append((split, str(error)))

    def leave_out(self, what: str, files: Iterable[object], *, meant: bool = False) -> None:
        """`meant` is for files that the format or the user sets aside. Too many others stop a step."""
        self.left_out.update(dict.fromkeys(files, (what, meant)))

    def doubt(self, cause: str, *words: str) -> None:
        """Stop a step before it trains, unless --assume has one of these words."""
        if self.request.assume.isdisjoint(words):
            choices = ", or ".join(f"--assume {word} {ASSUMPTIONS[word]}" for word in words)
            self.doubts.append(f"{cause} Give {choices}.")

    def take_as_background(self, images: Sequence[object], label: str) -> None:
        """For a format that writes no label file for an empty image, and none for one that nobody has labelled yet."""
        counts = f"{len(images):,} of {len(self.entries):,}"
        note = f"Images without {label} are background ({counts}): {some(images, 2)}."
        self.warnings += [note] * bool(images)
        if is_much(len(images), len(self.entries)):
            self.doubt(f"{counts} images have no {label[2:]}, such as {images[0]}. Label them.", "unlabelled-empty")
