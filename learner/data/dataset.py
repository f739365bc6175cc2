"""A labelled folder, as every reader yields it and every method takes it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cil.runtime.arrays import Pixels
from cil.runtime.model.manifest import Task
from cil.runtime.vision.contrast import ValueRange

IGNORE = 65535
RULED_OUT = 65534  # none of these, not even a class that is partly marked
Mask = NDArray[np.uint16]  # [H, W]: 0 is "none of these", i is Dataset.names[i], or one of the two values above


@dataclass(frozen=True)
class LabelledObject:
    label: int
    box_xyxy: tuple[float, float, float, float]  # in pixels of the upright image
    outlined: bool = True  # False where the labels give its box alone


@dataclass(frozen=True)
class Sample:
    """One image. Nothing is decoded until `load` is called, which any thread or forked worker may do."""

    name: str  # for messages only; it is never stored
    load: Callable[[], tuple[Pixels, Mask]]  # upright, one size. For classification the mask is [1, 1]
    size_wh: tuple[int, int]
    labels: tuple[int, ...]  # the labels that occur in it, ascending, without IGNORE
    objects: tuple[LabelledObject, ...] = ()  # empty where the labels do not tell objects apart
    partly_marked: tuple[int, ...] = ()  # labels that may also lie where the mask is 0
    unmasked_defect: str | None = None  # the kind of a bad part that has no mask. All its pixels are IGNORE
    load_boxes: Callable[[], Mask] | None = None  # 1 where it is a filled box; for a class that has outlines too


@dataclass(frozen=True)
class Account:
    """What became of a folder's files and labels. Those that are left out are counted by their reason."""

    images: int
    held_out_images: int
    label_files: int
    files_left_out: Mapping[str, int]
    labels: int
    held_out_labels: int
    labels_left_out: Mapping[str, int]

    def __str__(self) -> str:
        files, labels = sum(self.files_left_out.values()), sum(self.labels_left_out.values())
        return (
            f"Images: {self.images:,} to learn, {self.held_out_images:,} held out. "
            f"Labels: {self.labels:,} to learn, {self.held_out_labels:,} held out, {labels:,} left out. "
            f"Other files: {self.label_files:,} read as labels, {files:,} left out."
        )


@dataclass(frozen=True)
class Dataset:
    """A folder that has passed every check."""

    where: str
    format: str
    task: Task
    names: tuple[str, ...]  # names[0] stands for "none of these"; classification never uses label 0
    samples: tuple[Sample, ...]  # ordered by content, so that file names change nothing
    pixel_counts: tuple[int, ...]  # by label; images, for classification
    image_bytes: int  # of the image files
    digest: str  # 32 hex digits over pixels, masks and class names, in any order
    warnings: tuple[str, ...] = ()
    validation: "Dataset | None" = None  # a validation or test split: scored, never learned
    boxed: tuple[int, ...] = ()  # labels whose boxes are filled, and not yet outlined
    value_range: ValueRange = "own"  # under which its 16-bit and float images are loaded
    account: Account | None = None  # of a folder
    doubts: tuple[str, ...] = ()  # each stops a step, and names the flag that settles it

    @property
    def boxes_only(self) -> bool:
        return 0 < len(self.boxed) == len(self.names) - 1

    def images_with(self, label: int) -> int:
        return sum(label in sample.labels for sample in self.samples)
