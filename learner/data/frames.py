"""`cil.Frame` and `cil.Mark`: images in memory, as a data set. Nothing here touches a disk."""

import hashlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from cil.learner.data.dataset import IGNORE, RULED_OUT, Dataset, LabelledObject, Mask, Sample
from cil.learner.data.outlines.windows import Box, Window, bounding_box
from cil.learner.data.readers.listing import check_class_count
from cil.runtime.arrays import Pixels
from cil.runtime.errors import CilError
from cil.runtime.model.manifest import Manifest, Task
from cil.runtime.model.names import BACKGROUND, IGNORED, canonical, clean_name, name_key
from cil.runtime.wording import some

WHERE = "the set of frames"


@dataclass(frozen=True, eq=False)
class Mark:
    """A place in a frame that shows the class `name`, or with `negative`, that does not. Give a mask or a box."""

    name: str
    mask: ArrayLike | None = None  # [H, W], true or non-zero inside
    box: Box | None = None  # left, top, right, bottom, in pixels
    negative: bool = False
    whole: bool = True  # whether it is one whole object, and not a stroke or a heap of objects


@dataclass(frozen=True, eq=False)
class Frame:
    """An image with its marks, or for a classifier, with its `name`."""

    image: Pixels  # uint8 RGB [H, W, 3]
    marks: Sequence[Mark] = ()
    complete: bool | Collection[str] = True  # the classes of which all is marked. True is every class of the step
    name: str | None = None


def frames_dataset(frames: Sequence[Frame], model: Manifest | None) -> Dataset:
    _check_frames(frames)
    task: Task = "segmentation" if frames[0].name is None else "classification"
    names = _class_names(frames, task, model)
    label_of = {name_key(name): label for label, name in enumerate(names) if label}
    boxed = _boxed_labels(frames, label_of)
    samples, pixels = [], np.zeros(len(names), np.int64)
    for number, frame in enumerate(frames, 1):
        sample = _sample(frame, f"Frame {number}", label_of)
        mask = sample.load()[1]
        pixels += np.bincount(np.where(mask == RULED_OUT, 0, mask).ravel(), minlength=len(names))[: len(names)]
        samples.append((_fingerprint(sample, mask, names), sample))
    samples.sort(key=lambda pair: pair[0])
    return Dataset(
        where=WHERE,
        format="frames",
        task=task,
        names=names,
        samples=tuple(sample for _, sample in samples),
        pixel_counts=tuple(pixels.tolist()),
        image_bytes=sum(frame.image.nbytes for frame in frames),
        digest=hashlib.sha256(b"".join(fingerprint for fingerprint, _ in samples)).hexdigest()[:32],
        boxed=boxed,
    )


def frame_number(sample: Sample) -> int:
    """The place of a sample's frame in the list that it came from."""
    return int(sample.name.split()[-1]) - 1


def _check_frames(frames: Sequence[Frame]) -> None:
    if not frames or not all(isinstance(frame, Frame) for frame in frames):
        raise CilError("There is nothing to learn. Give a folder, or a list of cil.Frame.")
    for number, frame in enumerate(frames, 1):
        image = frame.image
        if not isinstance(image, np.ndarray) or image.dtype != np.uint8 or image.shape[2:] != (3,) or not image.size:
            raise CilError(f"The image of frame {number} must be a uint8 RGB array with shape (H, W, 3).")
        if (frame.name is None) != (frames[0].name is None) or (frame.name is not None and frame.marks):
            raise CilError(f"Frame {number} does not fit: name every frame for a classifier, or else give marks alone.")
        for mark in frame.marks:
            _check_mark(mark, f"The mark {mark.name!r} of frame {number}", image)


def _check_mark(mark: Mark, where: str, image: Pixels) -> None:
    height, width = image.shape[:2]
    if (mark.mask is None) == (mark.box is None):
        raise CilError(f"{where} needs either a mask or a box.")
    if mark.mask is not None and np.shape(mark.mask) != (height, width):
        raise CilError(f"{where} has a mask of shape {np.shape(mark.mask)}. Give it the image's: {height, width}.")
    if mark.mask is not None and not np.any(mark.mask):
        raise CilError(f"{where} has an empty mask. Leave the mark out.")
    if mark.box is not None:
        box = tuple(mark.box)
        if len(box) != 4 or not (0 <= box[0] < box[2] <= width and 0 <= box[1] < box[3] <= height):
            raise CilError(f"{where} has the box {box}. Give left, top, right and bottom, within {width}x{height}.")


def _complete_names(frame: Frame) -> Collection[str]:
    if isinstance(frame.complete, bool):
        return ()
    return [frame.complete] if isinstance(frame.complete, str) else frame.complete


def _class_names(frames: Sequence[Frame], task: Task, model: Manifest | None) -> tuple[str, ...]:
    """Every class that the frames speak of, also one that they only rule out."""
    shown = [frame.name for frame in frames if frame.name is not None]
    shown += [mark.name for frame in frames for mark in frame.marks if not mark.negative]
    denied = [mark.name for frame in frames for mark in frame.marks if mark.negative]
    denied += [name for frame in frames for name in _complete_names(frame)]
    spellings = {name_key(name): clean_name(name) for name in reversed([*shown, *denied])}
    check_class_count(WHERE, len(spellings))
    if task == "classification":
        return ("unknown", *(spellings[key] for key in sorted(spellings)))
    if reserved := [name for name in spellings.values() if canonical(name) in (BACKGROUND, IGNORED)]:
        raise CilError(f"{reserved[0]!r} cannot name a class. To show background, mark it as not being a class.")
    new = {key for key, name in spellings.items() if not (model and model.find(name))}
    if unseen := new - set(map(name_key, shown)):
        listed = some(repr(spellings[key]) for key in sorted(unseen))
        raise CilError(f"The model does not know {listed}, and no frame shows it. Mark one, or check the spelling.")
    if model is None and len(spellings) == 1 and not denied and not any(frame.complete is True for frame in frames):
        raise CilError(
            f"Nothing shows what is not {shown[0]!r}, so everything would be. "
            "Say of one frame that all of it is marked, or mark some of the background as not being it."
        )
    if not spellings and not all(frame.complete for frame in frames):
        raise CilError("Nothing is marked. Mark an object, or say that a frame shows none of a class.")
    return (BACKGROUND, *(spellings[key] for key in sorted(spellings)))


def _boxed_labels(frames: Sequence[Frame], label_of: dict[str, int]) -> tuple[int, ...]:
    shown = [mark for frame in frames for mark in frame.marks if not mark.negative]
    boxed = {name_key(mark.name) for mark in shown if mark.box is not None}
    if mixed := [mark.name for mark in shown if mark.box is None and name_key(mark.name) in boxed]:
        raise CilError(f"{mixed[0]!r} has both masks and boxes. Give one class only masks, or only boxes, in a step.")
    return tuple(sorted(label_of[key] for key in boxed))


def _sample(frame: Frame, title: str, label_of: dict[str, int]) -> Sample:
    size_wh = frame.image.shape[1], frame.image.shape[0]
    load = partial(_load, frame, label_of)
    labels = tuple(sorted({0 if value == RULED_OUT else value for value in np.unique(load()[1]).tolist()} - {IGNORE}))
    if frame.name is not None:
        return Sample(title, load, size_wh, labels)
    objects = tuple(
        LabelledObject(label_of[name_key(mark.name)], _box(mark), outlined=mark.box is None)
        for mark in frame.marks
        if mark.whole and not mark.negative
    )
    complete = label_of.keys() if frame.complete is True else set(map(name_key, _complete_names(frame)))
    partly_marked = tuple(sorted(label for key, label in label_of.items() if key not in complete))
    return Sample(title, load, size_wh, labels, objects, partly_marked)


def _box(mark: Mark) -> Box:
    left, top, right, bottom = bounding_box(np.asarray(mark.mask)) if mark.box is None else mark.box
    return float(left), float(top), float(right), float(bottom)


def _load(frame: Frame, label_of: dict[str, int]) -> tuple[Pixels, Mask]:
    """Negative marks lie lowest, then the boxes with the smallest on top, then the masks in their order."""
    if frame.name is not None:
        return frame.image, np.full((1, 1), label_of[name_key(frame.name)], np.uint16)

    def depth(mark: Mark) -> tuple[bool, int]:
        return not mark.negative, 0 if mark.box is None else -Window.covering(mark.box).area

    mask = np.zeros(frame.image.shape[:2], np.uint16)
    for mark in sorted(frame.marks, key=depth):
        place = np.asarray(mark.mask, bool) if mark.box is None else Window.covering(mark.box).slices
        mask[place] = RULED_OUT if mark.negative else label_of[name_key(mark.name)]
    return frame.image, mask


def _fingerprint(sample: Sample, mask: Mask, names: Sequence[str]) -> bytes:
    facts = [*map(name_key, names)], sample.size_wh, sample.partly_marked, [item.box_xyxy for item in sample.objects]
    digest = hashlib.sha256(ascii(facts).encode())
    digest.update(np.ascontiguousarray(sample.load()[0]).data)
    digest.update(mask.data)
    return digest.digest()
