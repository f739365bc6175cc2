"""Telling a scene that has changed from one that only shows its sensor's noise."""

import numpy as np
from PIL import Image

from cil.runtime.arrays import Array, Pixels

BLOCK = 4  # pixels at the model's size; the mean of a block has a fraction of a pixel's noise
MIN_CHANGE, MAX_CHANGE = 8, 24  # levels of 255: between these, the noise decides what is a change
NOISE_MULTIPLE = 9  # of the mean absolute difference, which is 0.8 of a standard deviation


def block_means(pixels: Pixels, scale: float) -> Array:
    """`scale` is the frame's pixels for each of the model's, along a side."""
    side = max(BLOCK, round(BLOCK * scale))
    height, width = pixels.shape[:2]
    # A sliver of a block at the edge would keep most of its noise.
    whole_blocks = 0, 0, width // side * side or width, height // side * side or height
    return np.asarray(Image.fromarray(pixels).reduce(side, whole_blocks), np.int16)


def has_changed(before: Array, now: Array) -> bool:
    if before.shape != now.shape:
        return True
    differences = np.abs(now - before)
    return bool(differences.max() > min(MAX_CHANGE, max(MIN_CHANGE, NOISE_MULTIPLE * differences.mean())))
