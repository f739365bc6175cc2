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
from cil.learner.data.outlines.windows import Window, shared_crops
from cil.runtime.arrays import Array, Pixels
from cil.runtime.errors import CilError, needs_extra
from cil.runtime.wording import count, some

if TYPE_CHECKING:
    from cil.learner.data.outlines.sam import Sam


SamLoader = Callable[[], "Sam"]
_MANY_BOXES = 200  # these take a CPU half a minute or more


class _Outline(NamedTuple):
    label: int
    window: Window
    bits: Array  # the window's rows, packed


def with_masks_for_boxes(data: Dataset, load_sam: SamLoader | None, progress: Progress) -> Dataset:
    """Outlines take the place of the filled boxes. Without `load_sam` the boxes stay filled. A note says which."""
    if not data.boxed:
        return data
    total, boxes = _count_boxes(data)
    if load_sam is None:
        return replace(data, warnings=(*data.warnings, f"Filled {boxes}, so the masks will be box-shaped."))
    try:
        sam = load_sam()
    except CilError as error:
        raise CilError(f"{data.where} has boxes to outline. {error} Or give --fill-boxes to do without.") from error
    samples = []
    pixels: Counter[int] = Counter()
    if total >= _MANY_BOXES and not progress.disable:
        warning = f"note: Outlining {boxes} can take minutes. To skip it, stop now and give --fill-boxes."
        progress.console.print(warning, markup=False, highlight=False, soft_wrap=True)
    bar = progress.add_task("Outlines", total=total)
    for sample in data.samples:
        image, mask = sample.load()
        outlines = _outline_sample(sam, image, sample, data.boxed, partial(progress.advance, bar))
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
    return (f"The shares count {_count_boxes(data)[1]} as filled. Learning will {way}.",) if data.boxed else ()


def _count_boxes(data: Dataset) -> tuple[int, str]:
    """As a number, and in words."""
    total = sum(len(_boxes(sample, data.boxed)) for sample in data.samples)
    return total, f"{count(total, 'box', 'boxes')} of {some(repr(data.names[label]) for label in data.boxed)}"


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


def _outline_sample(
    sam: "Sam", image: Pixels, sample: Sample, boxed: Sequence[int], advance: Callable[[], None]
) -> list[_Outline]:
    """Largest first, so that a small object is painted over the one behind it."""
    from cil.learner.data.outlines.outliner import Outliner, Prompt

    outliner, outlines = Outliner(sam, image), []
    items = _boxes(sample, boxed)
    boxes = [item.box_xyxy for item in items]  # each has pixels, and lies within the image
    for crop, indices in shared_crops(Window(0, 0, *sample.size_wh), boxes):
        for index in indices:
            window = Window.covering(boxes[index])
            inside = outliner.outline(Prompt(box=boxes[index]), crop)[window.slices]
            outlines.append(_Outline(items[index].label, window, np.packbits(inside, axis=1)))
            advance()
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
