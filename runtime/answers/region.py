"""Which part of a frame the model sees, and in how many tiles."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from numbers import Integral

import numpy as np

from cil.runtime.answers.stitching import Stitched, stitch
from cil.runtime.arrays import Pixels
from cil.runtime.engines.engine import Answer
from cil.runtime.errors import CilError
from cil.runtime.model.manifest import Settings, Task
from cil.runtime.vision.tiles import cut_into_tiles

MIN_TILE = 16

RoiLike = str | Sequence[int] | None
TileLike = str | int | Sequence[int] | None


@dataclass(frozen=True)
class Region:
    roi_xywh: tuple[int, ...] | None = None
    tile_wh: tuple[int, ...] | None = None

    @classmethod
    def parse(cls, roi: RoiLike, tile: TileLike) -> "Region":
        box, sides = _whole_numbers(roi), _whole_numbers(tile)
        if box is not None and (len(box) != 4 or min(box) < 0 or min(box[2:]) < 1):
            raise CilError(f"--roi {roi} is not a rectangle. Give X,Y,WIDTH,HEIGHT in pixels, such as 0,120,640,360.")
        if sides is not None and (len(sides) not in (1, 2) or min(sides) < MIN_TILE):
            raise CilError(f"--tile {tile} is not a tile size. Give N or WxH in pixels, {MIN_TILE} or more a side.")
        return cls(box, sides and (sides[0], sides[-1]))

    def check_task(self, task: Task) -> None:
        if self.tile_wh and task == "classification":
            raise CilError("--tile needs a segmentation model, and this one classifies whole images. Leave it out.")

    def for_model(self, settings: Settings) -> "Region":
        """A model that learned from tiles sees tiles of that size, unless the user asks for another."""
        self.check_task(settings.task)
        return replace(self, tile_wh=self.tile_wh or settings.tile)

    def box(self, frame: Pixels) -> tuple[int, int, int, int]:
        """The x, y, width and height to work on."""
        height, width = frame.shape[:2]
        x, y, across, down = self.roi_xywh or (0, 0, width, height)
        if x + across > width or y + down > height:
            raise CilError(
                f"--roi {x},{y},{across},{down} reaches outside a frame of {width}x{height} pixels. "
                "Give X,Y,WIDTH,HEIGHT within it."
            )
        return x, y, across, down

    def view_wh(self, frame: Pixels) -> tuple[int, int]:
        """The size of what the model sees at a time."""
        _, _, across, down = self.box(frame)
        tile_width, tile_height = self.tile_wh or (across, down)
        return min(across, tile_width), min(down, tile_height)

    def answer(self, frame: Pixels, run: Callable[[Pixels], Answer]) -> Answer:
        """With labels at the frame's size."""
        answer = self.small_answer(frame, run)
        return Answer(answer.stretch.of(answer.labels) if answer.stretch else answer.labels, answer.score)

    def small_answer(self, frame: Pixels, run: Callable[[Pixels], Answer]) -> Stitched:
        """`run` gets the tiles in order. Votes are in the frame's pixels. Outside the region, every plane is 0."""
        x, y, across, down = self.box(frame)
        tiles = cut_into_tiles((x, y, across, down), self.tile_wh)
        answers = (run(frame[tile.rows.seen, tile.columns.seen]) for tile in tiles)
        first = next(answers)
        if first.labels.ndim:
            return stitch(frame.shape[:2], tiles, chain([first], answers))
        return Stitched(first.labels, first.score, None, (), first.extras, None)


def _whole_numbers(value: TileLike) -> tuple[int, ...] | None:
    """Empty if the value is anything else."""
    if value is None:
        return None
    if isinstance(value, str):
        words = re.split(r"\s*[,xX×]\s*|\s+", value.strip())
        return tuple(map(int, words)) if all(re.fullmatch(r"[0-9]{1,9}", word) for word in words) else ()
    items = np.ravel(value).tolist()
    return tuple(items) if all(isinstance(item, Integral) for item in items) else ()
