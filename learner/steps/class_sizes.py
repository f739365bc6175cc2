"""How large each class is at a model's size. The size cannot be changed once the images are gone."""

from dataclasses import dataclass
from statistics import median

import numpy as np

from cil.export.graphs.vit import PATCH
from cil.learner.data.dataset import Dataset, Sample
from cil.learner.steps.guard import Objection
from cil.runtime.model.manifest import Settings
from cil.runtime.prefetch import prefetch
from cil.runtime.wording import some

IMAGES_A_CLASS = 5
_NEARLY_OWN_SCALE = 0.75


@dataclass(frozen=True)
class ClassSizes:
    sides: dict[str, float]  # of a square with a typical object's area, in the model's pixels
    notes: tuple[str, ...] = ()
    objections: tuple[Objection, ...] = ()


def class_sizes(data: Dataset, settings: Settings) -> ClassSizes:
    """A typical object is the median, over a few images, of the class's largest object or region in each."""
    if data.task != "segmentation":
        return ClassSizes({})
    chosen: dict[int, Sample] = {}
    for label in range(1, len(data.names)):
        showing = [(number, sample) for number, sample in enumerate(data.samples) if label in sample.labels]
        chosen |= showing[:IMAGES_A_CLASS]
    samples = list(chosen.values())
    scales = [_scale(sample, settings) for sample in samples]
    areas = list(prefetch(lambda sample: _largest_areas(sample, len(data.names)), samples))
    sides = {
        name: median(found)
        for label, name in enumerate(data.names)
        if (found := [area[label] ** 0.5 * scale for area, scale in zip(areas, scales, strict=True) if label in area])
    }
    if not (small := [f"{name!r} ({side:.0f})" for name, side in sides.items() if side < PATCH]):
        return ClassSizes(sides)
    is_shrunk = median(scales) < _NEARLY_OWN_SCALE
    remedy = "--tile 448, which keeps the images' own scale" if is_shrunk else "a larger --size, or a closer camera"
    warning = (
        f"At the model's size of {settings.size[0]}x{settings.size[1]}, these classes are under one patch of {PATCH} "
        f"pixels across, and will often be missed: {some(small)}. The size is fixed by the first step. "
        f"While you still have the images, try a new model with {remedy}."
    )
    return ClassSizes(sides, (warning,))


def _scale(sample: Sample, settings: Settings) -> float:
    """The model's pixels for each of the image's, along a side."""
    seen = np.minimum(sample.size_wh, settings.tile or sample.size_wh)
    return float(np.prod(np.divide(settings.size, seen)) ** 0.5)


def _largest_areas(sample: Sample, labels: int) -> dict[int, float]:
    from scipy import ndimage  # slow to import, and a later step does not need it

    mask, areas = sample.load()[1], {}
    for label in set(sample.labels) & set(range(1, labels)):
        regions = np.bincount(ndimage.label(mask == label, np.ones((3, 3)))[0].ravel())[1:]
        boxes = [item.box_xyxy for item in sample.objects if item.label == label]
        # Touching objects make one region, which their boxes tell apart.
        largest_box = max(((right - left) * (bottom - top) for left, top, right, bottom in boxes), default=np.inf)
        if len(regions):
            areas[label] = float(min(regions.max(), largest_box))
    return areas
