"""Generated parts: a brushed plate on a dark belt, with or without a spot."""

import numpy as np
from PIL import Image, ImageDraw

from cil.runtime.arrays import Array, Pixels

PIT = (45, 40, 35)


def draw_part(
    size_wh: tuple[int, int], rng: np.random.Generator, spot: tuple[int, int, int] | None = None
) -> tuple[Pixels, Array]:
    """The picture, and the mask [H, W] of its spot, which has the colour `spot`."""
    width, height = size_wh
    plate, mask = Image.new("1", size_wh), Image.new("1", size_wh)
    corners = np.array([0.1, 0.1, 0.9, 0.9]) + np.tile(rng.uniform(-0.02, 0.02, 2), 2)
    ImageDraw.Draw(plate).rounded_rectangle((corners * (size_wh * 2)).round().tolist(), height // 10, fill=1)
    brushed = rng.normal(rng.uniform(150, 165), 5, (height, 1, 1))
    image = np.where(np.asarray(plate)[..., None], brushed, (50, 70, 90))
    if spot:
        (x, y), radius = rng.uniform(0.3, 0.7, 2) * size_wh, rng.uniform(10, 13)
        ImageDraw.Draw(mask).ellipse((x - radius, y - radius, x + radius, y + radius), fill=1)
        image[np.asarray(mask)] = spot
    return (image + rng.normal(0, 3, (height, width, 1))).clip(0, 255).astype(np.uint8), np.asarray(mask)
