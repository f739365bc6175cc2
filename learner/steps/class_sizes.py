"""How large a step's things are, and the size and tiles that a first step chooses for them. It needs no torch."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from statistics import median
from typing import NamedTuple

import msgspec
import numpy as np

from cil.learner.data.dataset import Dataset, Sample
from cil.learner.flags import Configure, FixedFlags, show_setting
from cil.learner.steps.guard import Objection
from cil.learner.steps.replies import regions
from cil.runtime.arrays import Array
from cil.runtime.model.manifest import MAX_SIDE, Manifest, Settings
from cil.runtime.prefetch import prefetch
from cil.runtime.vision.tiles import OVERLAP, cut_into_tiles
from cil.runtime.wording import some


@dataclass(frozen=True)
class SizeRules:
    """Sizes are in patches. docs/development/guard.md has the measurements."""

    images_a_class: int = 12
    box_fill: float = 0.5  # of a box, by the outline in it
    thin: float = 4  # a line is as hard to find as a blob this many times its width across
    wanted: float = 1  # a smaller thing is often missed
    ample: float = 1.5  # a smaller one is outlined better at a larger size, if the images have the detail
    hopeless: float = 1 / 3
    enlargement: float = 1.5  # along each side: 588 patches become 1,323
    most_tiles_across: int = 4
    nearly_own_scale: float = 0.75  # above this, tiles have little more to show


class Thing(NamedTuple):
    """A class's typical object in one image, in that image's pixels."""

    side: float  # of a square with its area
    width: float
    image_wh: tuple[int, int]


@dataclass(frozen=True)
class Sizing:
    settings: Settings
    sides: dict[str, float] = field(default_factory=dict)  # of each new class's typical object, in the model's pixels
    notes: tuple[str, ...] = ()
    objections: tuple[Objection, ...] = ()


def size_step(
    data: Dataset,
    model: Manifest | None,
    flags: FixedFlags,
    configure: Configure,
    options: Mapping[str, str] | None = None,
    rules: SizeRules | None = None,
) -> Sizing:
    """The settings of the model, new or old, and how the new classes fit them. `data` still has its boxes filled."""
    settings, rules = model.settings if model else flags.settings(data, options or {}, configure), rules or SizeRules()
    new = [label for label, name in enumerate(data.names) if label and not (model and model.find(name))]
    if data.task != "segmentation" or not (things := _things(data, new, rules)):
        return Sizing(settings)
    ruler, notes = _Ruler(things, rules), []
    is_open = model is None and settings.method == "mixture" and flags.size is None and flags.tile is None
    if is_open and (chosen := ruler.choose(settings)) != settings:
        notes.append(ruler.explain_choice(settings, chosen))
        settings = replace(flags, size=chosen.size, tile=chosen.tile).settings(data, options or {}, configure)
    sides = ruler.sides(settings)
    if settings.method != "mixture":
        return Sizing(settings, sides)
    warnings, objections = ruler.check(settings, is_fixed=model is not None)
    return Sizing(settings, sides, (*notes, *warnings), objections)


@dataclass(frozen=True)
class _Ruler:
    things: Mapping[str, list[Thing]]
    rules: SizeRules

    def sides(self, settings: Settings) -> dict[str, float]:
        """In the model's pixels."""
        return self._medians(settings, lambda thing: thing.side)

    def extents(self, settings: Settings) -> dict[str, float]:
        """In patches. A thin thing counts by its width."""
        return self._medians(settings, lambda thing: min(thing.side, self.rules.thin * thing.width) / settings.patch)

    def choose(self, usual: Settings) -> Settings:
        """The cheapest size and tile at which every class fills a patch, or else the best within the cost."""
        rules, patch = self.rules, usual.patch
        width, height = (int(side / patch * rules.enlargement) * patch for side in usual.size)
        best = msgspec.structs.replace(usual, size=(width, height))
        enough = rules.ample if self._is_shrunk(best) else rules.wanted
        if min(self.extents(usual).values()) >= enough or _scale(self._image_wh, usual) >= 1:
            return usual
        # Tiles have the usual size, since attention's cost grows with the square of the patches.
        for across in range(2, rules.most_tiles_across + 1):
            if self._suits(best) or not self._is_shrunk(best):
                break
            zoom = across - (across - 1) * OVERLAP
            width, height = np.maximum(usual.size, np.ceil(np.divide(self._image_wh, zoom))).astype(int).tolist()
            if max(width, height) <= MAX_SIDE:
                best = msgspec.structs.replace(usual, tile=(width, height))
        return best

    def explain_choice(self, usual: Settings, chosen: Settings) -> str:
        small = some(repr(name) for name, extent in self.extents(usual).items() if extent < self.rules.ample)
        tiles = len(cut_into_tiles((0, 0, *self._image_wh), chosen.tile))
        seen = f"{tiles} tiles of {show_setting(chosen.tile)} pixels, each" if chosen.tile else "each image"
        cost = tiles * math.prod(chosen.size) / math.prod(usual.size)
        return (
            f"At the usual size of {show_setting(usual.size)}, {small} would be too small or thin. So the model sees "
            f"{seen} at {show_setting(chosen.size)}, and computes {cost:.1f} times as many patches. "
            "--size or --tile chooses otherwise."
        )

    def check(self, settings: Settings, *, is_fixed: bool) -> tuple[list[str], tuple[Objection, ...]]:
        """A class is refused where the model's size throws its detail away. Where the camera does, it is tried."""
        extents, size = self.extents(settings), show_setting(settings.size)
        start = "Learn it in a new model" if is_fixed else "Start the model"
        remedy = f"{start} with --tile 448, which keeps the images' own scale, or crop the images."
        if not self._is_shrunk(settings):
            remedy = f"{start} with a larger --size, or bring the camera closer."
        least = self.rules.hopeless * settings.patch
        lost = [name for name, side in self.sides(settings).items() if side < least and self._is_shrunk(settings)]
        objections = tuple(
            Objection(name, "too small", f"At the model's size of {size}, {name!r} is too small to be found. {remedy}")
            for name in lost
        )
        small = [repr(name) for name, extent in extents.items() if extent < self.rules.wanted and name not in lost]
        warning = (
            f"At the model's size of {size}, these classes are under one patch of {settings.patch} pixels across, or "
            f"very thin, and may be missed: {some(small)}. {remedy}"
        )
        return [warning] if small else [], objections

    @property
    def _image_wh(self) -> tuple[int, int]:
        sizes = sorted((item.image_wh for found in self.things.values() for item in found), key=math.prod)
        return sizes[len(sizes) // 2]

    def _suits(self, settings: Settings) -> bool:
        return min(self.extents(settings).values()) >= self.rules.wanted

    def _is_shrunk(self, settings: Settings) -> bool:
        return _scale(self._image_wh, settings) < self.rules.nearly_own_scale

    def _medians(self, settings: Settings, length: Callable[[Thing], float]) -> dict[str, float]:
        return {
            name: median(length(thing) * _scale(thing.image_wh, settings) for thing in found)
            for name, found in self.things.items()
        }


def _scale(image_wh: tuple[int, int], settings: Settings) -> float:
    """The model's pixels for each of the image's, along a side."""
    seen = np.minimum(image_wh, settings.tile or image_wh)
    return float(np.prod(np.divide(settings.size, seen)) ** 0.5)


def _things(data: Dataset, labels: list[int], rules: SizeRules) -> dict[str, list[Thing]]:
    wanted: dict[int, list[int]] = {}  # the labels to measure, by the sample's place
    for label in labels:
        showing = [number for number, sample in enumerate(data.samples) if _shows_shape(sample, label)]
        for number in showing[: rules.images_a_class]:
            wanted.setdefault(number, []).append(label)

    def measure(number: int) -> list[tuple[int, Thing]]:
        sample = data.samples[number]
        mask = sample.load()[1]
        return [(label, _typical(sample, label, mask == label, rules)) for label in wanted[number]]

    things: dict[str, list[Thing]] = {}
    for label, thing in sorted(item for items in prefetch(measure, sorted(wanted)) for item in items):
        things.setdefault(data.names[label], []).append(thing)
    return things


def _shows_shape(sample: Sample, label: int) -> bool:
    """A stroke across a thing says nothing of its size."""
    is_whole = label not in sample.partly_marked or any(item.label == label for item in sample.objects)
    return is_whole and label in sample.labels


def _typical(sample: Sample, label: int, mask: Array, rules: SizeRules) -> Thing:
    """The object that holds the class's median pixel, so that specks in a mask do not count."""
    objects = [item for item in sample.objects if item.label == label]
    boxes = np.diff(np.reshape([item.box_xyxy for item in objects], (-1, 2, 2)), axis=1)[:, 0]  # [n, width and height]
    if objects and not any(item.outlined for item in objects):
        box = boxes[_weighted_middle(boxes.prod(1))] * rules.box_fill**0.5
        return Thing(float(box.prod() ** 0.5), float(box.min()), sample.size_wh)
    numbers = regions(mask)[0]
    region = numbers == _weighted_middle(np.bincount(numbers[mask], minlength=1))
    area, edged = np.count_nonzero(region), np.pad(region, 1)
    # Steps along the two axes overstate an outline's length by 4/π on average.
    outline = math.pi / 4 * sum(np.count_nonzero(np.diff(edged, axis=axis)) for axis in (0, 1))
    # Touching objects make one region, which their boxes tell apart.
    side = min(area, boxes.prod(1).max(initial=0) or area) ** 0.5
    return Thing(float(side), float(2 * area / outline), sample.size_wh)


def _weighted_middle(areas: Array) -> int:
    order = np.argsort(areas, kind="stable")
    return int(order[np.searchsorted(areas[order].cumsum(), areas.sum() / 2)])
