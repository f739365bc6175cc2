"""What a reader is asked, and what it hands over. It finds files and draws labels; all else is common to all."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol

import numpy as np

from cil.learner.data.readers.layout import Split
from cil.runtime.arrays import Array
from cil.runtime.errors import CilError
from cil.runtime.model.manifest import Task
from cil.runtime.model.names import BACKGROUND, MAX_VALUE
from cil.runtime.vision.contrast import ValueRange
from cil.runtime.wording import some

MAX_CLASSES = MAX_VALUE - 1
SizeWH = tuple[int, int]
BoxXYXY = tuple[float, float, float, float]
WantedRange = ValueRange | Literal["fit"]
# Added to a NameList's code: the pixels are a filled box, or an outline that is an upright rectangle.
BOX, RECTANGLE = 1 << 14, 1 << 13
ASSUMPTIONS = {
    "first-is-background": "if that line is your word for the background",
    "first-is-0": "if it is a class with the value 0",
    "first-is-1": "if it is a class with the value 1",
    "folder-classes": "if each folder is a class",
    "one-class": "if all show one class",
    "all-good": "if all are good",
    "one-product": "to learn them as one",
    "keypoints": "to learn the boxes alone",
    "outlines": "if they are outlines",
    "as-drawn": "if the labels are right",
    "unlabelled-empty": "if they show none of the classes",
    "rest-unwanted": "to learn without them",
    "clipping-harmless": "if what is clipped does not matter",
}


@dataclass
class Request:
    classes: Sequence[str] | None = None
    scoring: bool = False  # it gives any held-out split, and its doubts are also notes
    good: bool = False  # it gives the training images that show no class
    background: bool = False  # it gives all images, and none may show a class
    value_range: WantedRange = "fit"
    mask_threshold: int | None = None
    model_task: Task | None = None
    format: str | None = None  # then that reader alone is asked, and needs no evidence
    assume: str | Sequence[str] = ()  # keys of ASSUMPTIONS

    def __post_init__(self) -> None:
        typed = self.assume if isinstance(self.assume, str) else ",".join(self.assume)
        self.assume = re.findall(r"[^,\s]+", typed.lower())
        if unknown := [word for word in self.assume if word not in ASSUMPTIONS]:
            raise CilError(f"--assume {unknown[0]} settles nothing. Give some of: {', '.join(ASSUMPTIONS)}.")
        if self.mask_threshold is not None and not 1 <= self.mask_threshold <= 255:
            raise CilError(f"--mask-threshold {self.mask_threshold} is out of range. Give a grey from 1 to 255.")

    @property
    def is_unlabelled(self) -> bool:
        return self.good or self.background


def check_class_count(where: object, count: int) -> None:
    """`count` leaves background out."""
    if count > MAX_CLASSES:
        raise CilError(f"{where} has {count:,} classes, and the limit is {MAX_CLASSES:,}. Merge or remove classes.")


def size_mismatch(label: object, label_wh: tuple[float, ...], image: object, image_wh: SizeWH) -> CilError:
    sizes = f"{label_wh[0]:g}x{label_wh[1]:g}, and {image} is {image_wh[0]}x{image_wh[1]}"
    return CilError(f"{label} has the size {sizes}. Export labels and images at one size.")


def changed(file: object) -> CilError:
    return CilError(f"{file} changed while cil was reading it. Run the command again.")


def is_much(count: int, total: int) -> bool:
    """Ultralytics advises up to a tenth of empty images, so ordinary exports have that many."""
    return count > max(1, total / 10)


class Readable(Protocol):
    """A file, or an image inside one. `str` of it names it in messages."""

    def read(self) -> bytes: ...


class Drawing(NamedTuple):
    """One image's labels as integer codes, which a legend names."""

    values: Array  # [H, W], upright or as the image is stored; [1, 1] for classification
    codes: Array | None = None  # the code of each value, where the two differ
    find_objects: Callable[[], Iterable[tuple[int, BoxXYXY]]] = tuple  # the check calls it, and loading does not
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
        self.boxes = {code for code in codes if code & BOX}
        # Converters write boxes as polygons. A few rectangles, or some among other outlines, are true shapes.
        converted = [code for code in codes if code & RECTANGLE and codes[code] > 2 + 3 * codes[code - RECTANGLE]]
        if converted and "outlines" not in listing.request.assume:
            self.boxes.update(converted)
            note = f"The outlines of {some(self.declared[code % RECTANGLE] for code in sorted(converted))} are upright"
            listing.warnings.append(f"{note} rectangles, so they count as boxes. --assume outlines keeps their shape.")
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


def background_entry(image: Readable, split: Split = "train") -> Entry:
    return Entry(image, image, lambda size_wh: Drawing(np.zeros(size_wh[::-1], np.uint8)), _BACKGROUND_ALONE, split)


@dataclass
class Listing:
    format: str
    task: Task
    entries: list[Entry] = field(default_factory=list)
    request: Request = field(default_factory=Request)
    others: str = "Images without a label"  # what to call those of which the reader says nothing
    may_hide_masks: bool = False  # nothing says that its images are all photos
    sources: set[object] = field(default_factory=set)  # the files that were read, besides the entries' own
    left_out: dict[object, tuple[str, bool]] = field(default_factory=dict)  # the reason, and whether it is meant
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
        if not any(word in self.request.assume for word in words):
            choices = ", or ".join(f"--assume {word} {ASSUMPTIONS[word]}" for word in words)
            self.doubts.append(f"{cause} Give {choices}.")

    def take_as_background(self, images: Sequence[object], label: str) -> None:
        """For a format that writes no label file for an empty image, and none for one that nobody has labelled yet."""
        if images:
            self.warnings.append(f"Images without a {label} are background ({len(images):,}): {some(images, 2)}.")
        if is_much(len(images), total := len(self.entries)) and not self.request.is_unlabelled:
            self.doubt(f"{len(images):,} of {total:,} images have no {label}, such as {images[0]}.", "unlabelled-empty")
