"""The worker's outlines."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING

import numpy as np
from scipy import ndimage

from cil.learner.data.outlines.boxes import sam_loader
from cil.learner.data.outlines.outliner import Click, Outliner, Prompt
from cil.runtime.arrays import Array, Pixels
from cil.tools.teach.marks import Pointing, mask_runs
from cil.tools.teach.messages import Setup

if TYPE_CHECKING:
    from cil.learner.data.outlines.sam import Sam

FRAMES_KEPT = 8  # whose embeddings stay, at 4 MB for each view
GAP_SHARE = 0.2  # of an outline's side: the widest gap between two pieces of one object


def near_clicks(mask: Array, clicks: Sequence[Click]) -> Array:
    """The outline model sometimes adds a part of a like object elsewhere, which would then be taught as this one."""
    reach = 1 + round(GAP_SHARE * np.sqrt(mask.sum()))
    groups, _ = ndimage.label(ndimage.maximum_filter(mask, size=reach))
    clicked = {groups[int(y), int(x)] for x, y, inside in clicks if inside} - {0}
    return mask & np.isin(groups, list(clicked)) if clicked else mask


class Outlining:
    def __init__(self, setup: Setup) -> None:
        self._load = sam_loader(setup.device, setup.weights)
        self._outliners: dict[str, Outliner] = {}
        # Now, since two threads that import torch's parts at once can see them half made. `_load` tells of a failure.
        with suppress(ImportError):
            import_module("cil.learner.data.outlines.sam")

    @cached_property
    def _sam(self) -> "Sam":
        return self._load()

    def load_outlines(self) -> None:
        _ = self._sam

    def embed(self, frame_id: str, pixels: Pixels) -> None:
        self._outliner(frame_id, pixels).prepare()

    def outline(self, frame_id: str, pixels: Pixels, pointing: Pointing) -> list[int]:
        prompt = Prompt(tuple(Click(*click) for click in pointing.clicks), pointing.box)
        mask = self._outliner(frame_id, pixels).outline(prompt)
        return mask_runs(mask if prompt.box else near_clicks(mask, prompt.clicks))

    def drop_frames(self, frame_ids: list[str]) -> None:
        for frame_id in frame_ids:
            self._outliners.pop(frame_id, None)

    def _outliner(self, frame_id: str, pixels: Pixels) -> Outliner:
        kept = self._outliners.pop(frame_id, None)
        self._outliners[frame_id] = kept or Outliner(self._sam, pixels)
        if len(self._outliners) > FRAMES_KEPT:
            del self._outliners[next(iter(self._outliners))]
        return self._outliners[frame_id]
