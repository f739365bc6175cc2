"""Masks for the objects that a data set labels with a box alone."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from rich.progress import Progress

from cil.learner.data.dataset import IGNORE, RULED_OUT, Dataset, LabelledObject, Mask, Sample
from cil.learner.data.outlines.windows import Window
from cil.runtime.arrays import Array, Pixels
from cil.runtime.errors import CilError, needs_extra
from cil.runtime.wording import some

if TYPE_CHECKING:
    from cil.learner.data.outlines.sam import Sam


SamLoader = Callable[[], "Sam"]


class _Outline(NamedTuple):
    label: int
    window: Window
    bits: Array  # the window's rows, packed


def with_masks_for_boxes(data: Dataset, load_sam: SamLoader | None, progress: Progress) -> Dataset:
    """Outlines take the place of the filled boxes. Without `load_sam` the boxes stay filled. A note says which."""
    if not data.boxed:
        return data
    boxes = _count_boxes(data)
    if load_sam is None:
        return replace(data, warnings=(*data.warnings, f"Filled {boxes}, so the masks will be box-shaped."))
    try:
        sam = load_sam()
    except CilError as error:
        raise CilError(f"{data.where} has boxes to outline. {error} Or give --fill-boxes to do without.") from error
    samples = []
    pixels: Counter[int] = Counter()
    for sample in progress.track(data.samples, description="Outlines"):
        image, mask = sample.load()
        outlines = _outline_sample(sam, image, sample, data.boxed)
        values, counts = np.unique(_painted(mask, sample, data.boxed, outlines), return_counts=True)
        found = np.where(values == RULED_OUT, 0, values).tolist()
        for label, area in zip(found, counts.tolist(), strict=True):
            pixels[label] += area
        load = partial(_load, sample, data.boxed, outlines)
        samples.append(replace(sample, load=load, load_boxes=None, labels=tuple(sorted(set(found) - {IGNORE}))))
    note = f"Outlined {boxes} with SAM 2.1. --dry-run --out sheet.png shows the outlines; --fill-boxes fills instead."
    return replace(
        data,
        samples=tuple(samples),
        pixel_counts=tuple(pixels[label] for label in range(len(data.names))),
        boxed=(),
        warnings=(*data.warnings, note),
    )


def plan_for_boxes(data: Dataset, *, fill: bool) -> tuple[str, ...]:
    """A dry run's note."""
    way = "fill them" if fill else "outline them, as the sheet of --out does, or fill them if given --fill-boxes"
    return (f"The shares count {_count_boxes(data)} as filled. Learning will {way}.",) if data.boxed else ()


def _count_boxes(data: Dataset) -> str:
    count = sum(len(_boxes(sample, data.boxed)) for sample in data.samples)
    return f"{count:,} {'box' if count == 1 else 'boxes'} of {some(repr(data.names[label]) for label in data.boxed)}"


def _boxes(sample: Sample, boxed: Sequence[int]) -> list[LabelledObject]:
    return [item for item in sample.objects if item.label in boxed and not item.outlined]


def sam_loader(device: str, weights: Path | None) -> SamLoader:
    """Torch is imported only once there is a box to outline."""

    def load() -> "Sam":
        with needs_extra("learn", "Outlining"):
            from cil.learner.data.outlines.sam import Sam
            from cil.learner.device import choose_device

        return Sam(choose_device(device), weights)

    return load


def _outline_sample(sam: "Sam", image: Pixels, sample: Sample, boxed: Sequence[int]) -> list[_Outline]:
    """Largest first, so that a small object is painted over the one behind it."""
    from cil.learner.data.outlines.outliner import Outliner, Prompt

    outliner, outlines = Outliner(sam, image), []
    # From left to right, so that small neighbours share a crop.
    for item in sorted(_boxes(sample, boxed), key=lambda item: item.box_xyxy):
        left, top, right, bottom = np.clip(item.box_xyxy, 0, sample.size_wh * 2).tolist()
        if left < right and top < bottom:
            box = left, top, right, bottom
            window = Window.covering(box)
            inside = outliner.outline(Prompt(box=box))[window.slices]
            outlines.append(_Outline(item.label, window, np.packbits(inside, axis=1)))
    return sorted(outlines, key=lambda outline: -outline.window.area)


def _load(sample: Sample, boxed: Sequence[int], outlines: Sequence[_Outline]) -> tuple[Pixels, Mask]:
    image, mask = sample.load()
    return image, _painted(mask, sample, boxed, outlines)


def _painted(mask: Mask, sample: Sample, boxed: Sequence[int], outlines: Sequence[_Outline]) -> Mask:
    """Only the filled boxes change: drawn outlines, and what is ignored, stay on top."""
    filled = np.isin(mask, boxed) & (sample.load_boxes() > 0 if sample.load_boxes else True)
    painted = np.where(filled, np.uint16(0), mask)
    for label, window, bits in outlines:
        inside = np.unpackbits(bits, axis=1, count=window.width).astype(bool)
        painted[window.slices][inside & filled[window.slices]] = label
    return painted
