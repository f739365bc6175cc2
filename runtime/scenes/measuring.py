"""An object's length, width and area."""

import numpy as np

from cil.runtime.answers.objects.found import FoundObject
from cil.runtime.answers.prediction import Prediction

_DIRECTIONS = np.exp(-1j * np.radians(np.arange(180)))  # to turn points by each whole degree


def frame_size(prediction: Prediction) -> tuple[int, int]:
    """The width and height of what a segmentation model was given."""
    return prediction.stretch.box[2:]


def length_and_width(found: FoundObject) -> tuple[float, float]:
    """In pixels: the sides of the narrowest rectangle around it, however it is turned."""
    mask = found.mask
    rows = np.flatnonzero(mask.any(axis=1))
    lefts, rights = mask[rows].argmax(axis=1), mask.shape[1] - 1 - mask[rows, ::-1].argmax(axis=1)
    ends = np.concatenate([lefts + 1j * rows, rights + 1j * rows])
    extents = np.ptp(np.outer(_DIRECTIONS, ends).real, axis=1) + 1  # a pixel reaches half beyond its centre
    narrowest = int(extents.argmin())
    return float(extents[narrowest - 90]), float(extents[narrowest])


def millimetres(found: FoundObject, mm_per_pixel: float | None) -> dict[str, float]:
    """For JSON and tables. Empty without a scale."""
    if mm_per_pixel is None:
        return {}
    length, width = length_and_width(found)
    sizes = {"length_mm": length * mm_per_pixel, "width_mm": width * mm_per_pixel}
    return {key: float(f"{size:.5g}") for key, size in (sizes | {"area_mm2": found.area * mm_per_pixel**2}).items()}
