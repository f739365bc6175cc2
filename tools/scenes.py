"""Generated scenes: textured objects on a textured ground, with exact masks."""

import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from cil.runtime.arrays import Array, Pixels
from cil.runtime.files import write_together

# name: (sides of its outline, colour, stripes across it)
OBJECTS = {
    "ball": (48, (215, 50, 45), 0),
    "crate": (4, (50, 90, 215), 5),
    "cone": (3, (245, 200, 40), 3),
    "nut": (6, (190, 70, 210), 0),
    "tile": (5, (40, 215, 215), 7),
}


def draw_scene(names: Sequence[str], size_wh: tuple[int, int], rng: np.random.Generator) -> tuple[Pixels, Array]:
    """One of each object, side by side. In the mask, value i + 1 is names[i]."""
    width, height = size_wh
    patches = Image.fromarray(
        (rng.normal(0, 14, (5, 7, 1)) + rng.normal((105, 120, 95), 6, (5, 7, 3))).astype(np.uint8)
    )
    image = np.asarray(patches.resize(size_wh, Image.Resampling.BICUBIC), np.float32)
    mask = np.zeros((height, width), np.uint8)
    rows, columns = np.indices(mask.shape)
    for slot, index in enumerate(rng.permutation(len(names))):
        sides, colour, stripes = OBJECTS[names[index]]
        radius = rng.uniform(0.7, 1) * min(0.36 * height, 0.55 * width / len(names))
        x, y = (slot + rng.uniform(0.4, 0.6)) * width / len(names), rng.uniform(radius, height - radius)
        outline = Image.new("1", size_wh)
        ImageDraw.Draw(outline).regular_polygon((x, y, radius), sides, rotation=rng.uniform(0, 360), fill=1)
        inside = np.asarray(outline)
        light = (
            1 - 0.25 * (rows - y + columns - x) / (2 * radius) - 0.15 * np.sin(stripes * np.pi * (rows - y) / radius)
        )
        image[inside] = light[inside][:, None] * rng.normal(colour, 8)
        mask[inside] = index + 1
    return (image + rng.normal(0, 4, image.shape)).clip(0, 255).astype(np.uint8), mask


def write_segmentation(
    folder: Path,
    names: Sequence[str],
    count: int,
    *,
    unlabelled: Sequence[str] = (),
    size_wh: tuple[int, int] = (320, 240),
    seed: int = 0,
) -> Path:
    """A plain step folder. `unlabelled` objects appear in every other image, marked "none of these"."""
    rng = np.random.default_rng([seed, *"".join(names).encode()])
    files = {folder / "classes.txt": "".join(f"{name}\n" for name in ["background", *names]).encode()}
    for number in range(count):
        image, mask = draw_scene([*names, *(unlabelled if number % 2 else ())], size_wh, rng)
        mask[mask > len(names)] = 0
        files[folder / "images" / f"scene{number:03}.jpg"] = _encoded(image, "JPEG", quality=92)
        files[folder / "masks" / f"scene{number:03}.png"] = _encoded(mask, "PNG")
    write_together(files, sync=False)
    return folder


def write_classification(
    folder: Path, names: Sequence[str], count: int, *, size_wh: tuple[int, int] = (64, 64), seed: int = 0
) -> Path:
    """One folder a class, with `count` images in each."""
    files = {}
    for name in names:
        rng = np.random.default_rng([seed, *name.encode()])
        for number in range(count):
            files[folder / name / f"{name}{number:03}.png"] = _encoded(draw_scene([name], size_wh, rng)[0], "PNG")
    write_together(files, sync=False)
    return folder


def _encoded(pixels: Pixels, format: str, **options: int) -> bytes:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, format, **options)
    return file.getvalue()
