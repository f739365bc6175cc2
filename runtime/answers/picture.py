"""What a picture's pixels alone say of its light and its focus."""

from typing import NamedTuple

import numpy as np
from PIL import Image

from cil.runtime.arrays import Pixels

_SIDE = 192  # the longer side at which a picture is measured, so that a camera's resolution hardly matters
_SAMPLES = 2  # along each measured pixel. Their mean evens out a sensor's noise
_COARSE = 4  # pixels of the step against which the finest step is compared
_STRONGEST = 0.01  # the share of the pixels that count as a picture's brightest, or as its edges


class Quality(NamedTuple):
    """More of each is better."""

    light: float  # the grey level of the brightest parts
    contrast: float  # grey levels across the strongest edges, once the finest detail and the noise are averaged out
    sharpness: float  # 0 where edges are smooth slopes, and up to 1 where they are steps
    unclipped: float  # the share that is neither black nor white


def measure(picture: Pixels) -> Quality:
    grey = _small_grey(picture)
    levels = np.asarray(grey)
    if min(grey.size) <= _COARSE:
        return Quality(255, 255, 1, 1)  # a sliver has nothing to measure
    fine, coarse = _edge_strength(levels, 1), _edge_strength(levels, _COARSE)
    sharpness = (_COARSE * fine / coarse - 1) / (_COARSE - 1) if coarse else 0.0
    return Quality(
        light=_strongest(levels),
        contrast=_edge_strength(np.asarray(grey.reduce(2)), _COARSE // 2),
        sharpness=max(sharpness, 0.0),
        unclipped=float(np.mean((levels > 0) & (levels < 255))),
    )


def _small_grey(picture: Pixels) -> Image.Image:
    stride = max(1, max(picture.shape) // (_SIDE * _SAMPLES))
    grey = Image.fromarray(picture[::stride, ::stride]).convert("L")
    grey.thumbnail((_SIDE, _SIDE), Image.Resampling.BOX, reducing_gap=None)
    return grey


def _edge_strength(grey: Pixels, step: int) -> float:
    levels = grey.astype(np.int16)
    down, across = levels[step:, :-step] - levels[:-step, :-step], levels[:-step, step:] - levels[:-step, :-step]
    return _strongest(np.maximum(np.abs(down), np.abs(across)))


def _strongest(levels: Pixels) -> float:
    count = max(1, round(_STRONGEST * levels.size))
    return float(np.partition(levels, -count, axis=None)[-count:].mean())
