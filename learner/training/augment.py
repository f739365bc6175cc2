"""The published augmentations. Each maps an image and its mask to the model's size."""

import math

import numpy as np
from numpy.random import Generator

from cil.runtime.arrays import Array, Pixels
from cil.runtime.vision.images import resize_image, resize_labels

Size = tuple[int, int]  # width, height
ATTEMPTS = 10
PADDING = 4
BRIGHTNESS = 63 / 255


def random_box(image_wh: Size, area: tuple[float, float], aspect: float, rng: Generator) -> tuple[slice, slice]:
    """Rows and columns of a crop with a share of the area in `area`, within 3/4 to 4/3 of `aspect`."""
    width, height = image_wh
    narrowest, widest = aspect * 3 / 4, aspect * 4 / 3
    for _ in range(ATTEMPTS):
        pixels = width * height * rng.uniform(*area)
        ratio = math.exp(rng.uniform(math.log(narrowest), math.log(widest)))
        w, h = round(math.sqrt(pixels * ratio)), round(math.sqrt(pixels / ratio))
        if 0 < w <= width and 0 < h <= height:
            left, top = int(rng.integers(width - w + 1)), int(rng.integers(height - h + 1))
            break
    else:
        w, h = max(1, min(width, round(height * widest))), max(1, min(height, round(width / narrowest)))
        left, top = (width - w) // 2, (height - h) // 2
    return slice(top, top + h), slice(left, left + w)


def flip(image: Pixels, mask: Array, size: Size, rng: Generator) -> tuple[Pixels, Array]:
    image = resize_image(image, size)
    return (image[:, ::-1], mask[:, ::-1]) if rng.random() < 0.5 else (image, mask)


def crop_scene(image: Pixels, mask: Array, size: Size, rng: Generator) -> tuple[Pixels, Array]:
    box = random_box((image.shape[1], image.shape[0]), (0.5, 2), size[0] / size[1], rng)
    return flip(image[box], resize_labels(mask[box], size), size, rng)


def crop_object(image: Pixels, label: Array, size: Size, rng: Generator) -> tuple[Pixels, Array]:
    box = random_box((image.shape[1], image.shape[0]), (0.08, 1), size[0] / size[1], rng)
    return flip(image[box], label, size, rng)


def shift_and_brighten(image: Pixels, label: Array, size: Size, rng: Generator) -> tuple[Pixels, Array]:
    width, height = size
    padded = np.zeros((height + 2 * PADDING, width + 2 * PADDING, 3), np.float32)
    padded[PADDING:-PADDING, PADDING:-PADDING] = resize_image(image, size)
    left, top = rng.integers(2 * PADDING + 1, size=2)
    lit = padded[top : top + height, left : left + width] * rng.uniform(1 - BRIGHTNESS, 1 + BRIGHTNESS)
    return flip(np.minimum(lit, 255).astype(np.uint8), label, size, rng)
