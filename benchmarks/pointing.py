"""How good is a class that is taught by pointing, beside one that is taught from masks?

VOC 15-1, with the first five images for each of the five later classes. The pointing is simulated from the true masks:
an object is a connected region, and each click goes to the middle of the largest mistake.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from feature_cache import remembered
from scipy import ndimage
from trial import Trial, command_line, print_row

from cil import Frame, Learner, Mark
from cil.learner.data.dataset import Dataset
from cil.learner.data.outlines.boxes import sam_loader
from cil.learner.data.outlines.outliner import Click, Outliner, Prompt
from cil.learner.data.outlines.windows import Window, bounding_box
from cil.runtime.arrays import Array, Pixels

WAYS = ("masks", "boxes", "clicks", "strokes", "filled-boxes")
OLD_CLASSES, IMAGES, CLICKS = 15, 5, 3
SMALLEST_OBJECT, GAP, STROKE_RADIUS = 100, 4, 3  # pixels

load_sam = cache(sam_loader("cpu", None))


def objects_in(truth: Array) -> list[Array]:
    regions, count = ndimage.label(ndimage.binary_closing(truth, iterations=GAP) | truth)
    objects = (truth & (regions == number) for number in range(1, count + 1))
    return [found for found in objects if found.sum() >= SMALLEST_OBJECT]


def middle(region: Array) -> tuple[int, int]:
    """The x and y that are furthest from the region's edge."""
    depth = ndimage.distance_transform_edt(np.pad(region, 1))[1:-1, 1:-1]
    y, x = np.unravel_index(depth.argmax(), depth.shape)
    return int(x), int(y)


def clicked(outliner: Outliner, truth: Array) -> Array:
    clicks: tuple[Click, ...] = ()
    found = np.zeros_like(truth)
    for _ in range(CLICKS):
        missed, extra = truth & ~found, found & ~truth
        inside = bool(missed.sum() >= extra.sum())
        x, y = middle(missed if inside else extra)
        clicks = (*clicks, Click(x + 0.5, y + 0.5, inside))
        found = outliner.outline(Prompt(clicks))
    return found


def stroke(region: Array) -> Array:
    """Level, through the region's middle, and clear of its edge."""
    rows = np.abs(np.arange(len(region)) - middle(region)[1]) <= STROKE_RADIUS
    return rows[:, None] & ndimage.binary_erosion(region, iterations=GAP)


def filled(truth: Array) -> Array:
    mask = np.zeros_like(truth)
    mask[Window.covering(bounding_box(truth)).slices] = True
    return mask


def outlines(image: Pixels, objects: list[Array], cache_folder: Path) -> Array:
    """[objects, 2, H, W], from a box and from clicks."""

    def outline() -> Array:
        outliner = Outliner(load_sam(), image)
        return np.array([[outliner.outline(Prompt(box=bounding_box(one))), clicked(outliner, one)] for one in objects])

    return remembered(cache_folder, b"outlines" + image.tobytes() + np.array(objects).tobytes(), outline)


def pointed_frame(way: str, image: Pixels, mask: Array, name: str, cache_folder: Path) -> Frame:
    objects = objects_in(mask == 1)
    if way == "strokes":
        marks = [Mark(name, line, whole=False) for line in map(stroke, objects) if line.any()]
        return Frame(image, [*marks, Mark(name, stroke(mask == 0), negative=True)], complete=False)
    ways: dict[str, Callable[[], list[Array]]] = {
        "masks": lambda: objects,
        "boxes": lambda: [pair[0] for pair in outlines(image, objects, cache_folder)],
        "clicks": lambda: [pair[1] for pair in outlines(image, objects, cache_folder)],
        "filled-boxes": lambda: [filled(one) for one in objects],
    }
    return Frame(image, [Mark(name, found) for found in ways[way]() if found.any()])


def first_by_file_name(data: Dataset) -> Dataset:
    return replace(data, samples=tuple(sorted(data.samples, key=lambda sample: sample.name)[:IMAGES]))


def measure(trial: Trial, base: Path, steps: list[Dataset], way: str, cache_folder: Path) -> None:
    learner, overlaps = Learner(model := trial.model(way, base)), []
    for data in steps:
        frames = []
        for image, mask in (sample.load() for sample in data.samples):
            frames.append(frame := pointed_frame(way, image, mask, data.names[1], cache_folder))
            marked = np.any([np.asarray(mark.mask) for mark in frame.marks if not mark.negative], axis=0)
            overlaps.append(100 * (marked & (mask == 1)).sum() / (marked | (mask == 1)).sum())
        learner.learn(frames)
    scores = trial.score(model).by_class
    new = [scores[name] for name in trial.names[OLD_CLASSES:]]
    print_row(way, float(np.mean(overlaps)), float(np.mean(new)), np.round(new))


def main() -> None:
    arguments = command_line(__doc__, *WAYS)
    trial = arguments.trial("voc")
    base = trial.learn(trial.model("base15"), trial.names[:OLD_CLASSES])
    steps = [first_by_file_name(trial.step([name])) for name in trial.names[OLD_CLASSES:]]
    print_row("Labels", "Their IoU with the truth", "New classes", "Each")
    for way in arguments.only:
        measure(trial, base, steps, way, arguments.work / "features")


if __name__ == "__main__":
    main()
