"""Unmarked things that look like a new class, in frames that are said to be fully marked.

The step learns them as background, so the proposed model may no longer find them. Their features still tell.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cil.export.graphs.vit import patch_grid
from cil.learner.data.dataset import Mask
from cil.learner.data.frames import frame_number
from cil.learner.data.outlines.windows import bounding_box
from cil.learner.method import Step
from cil.learner.resident import picture_key
from cil.learner.steps.replies import TOUCHING, Reply, regions, served_pictures
from cil.learner.steps.serving import KnownFeatures
from cil.runtime.arrays import Array
from cil.runtime.vision.images import resize_labels
from cil.runtime.vision.tiles import Tile
from cil.runtime.wording import count

ALIKE = 0.6  # of the way from the unmarked patches' usual likeness to that of the marked ones
LEAST_SHARE = 0.25  # of a marked object's usual area
MOST_LISTED = 20
POINTS = 4


@dataclass(frozen=True)
class Lookalike:
    frame: int  # the place in the list of frames
    name: str
    box: tuple[int, int, int, int]  # left, top, right, bottom


class _View(NamedTuple):
    frame: int
    tile: Tile
    features: Array  # [rows, columns, D]
    labels: Mask  # [rows, columns, POINTS²] at points in each patch
    partly_marked: tuple[int, ...]


class Lookalikes:
    def __init__(self, step: Step, features: KnownFeatures) -> None:
        self._step, self._features = step, features
        self._views: list[_View] = []

    def add(self, reply: Reply) -> None:
        settings = self._step.manifest.settings
        across, down = patch_grid(settings.size)
        for tile, picture in served_pictures(reply.image, settings):
            if (features := self._features.get(picture_key(picture))) is not None:
                points = resize_labels(reply.truth[tile.rows.seen, tile.columns.seen], (across * POINTS, down * POINTS))
                labels = points.reshape(down, POINTS, across, POINTS).swapaxes(1, 2).reshape(down, across, -1)
                frame, partly_marked = frame_number(reply.sample), reply.sample.partly_marked
                self._views.append(_View(frame, tile, features.reshape(down, across, -1), labels, partly_marked))

    def found(self) -> tuple[Lookalike, ...]:
        """Largest first."""
        step = self._step
        old = {record.value for record in step.previous.manifest.classes} if step.previous else set()
        new = [label for label, value in enumerate(step.values) if label and value not in old]
        ranked = sorted((item for label in new for item in self._of_class(label)), key=lambda item: -item[0])
        return tuple(lookalike for _, lookalike in ranked[:MOST_LISTED])

    def _of_class(self, label: int) -> Iterator[tuple[int, Lookalike]]:
        from scipy import ndimage

        if not self._views:
            return
        labels = np.stack([view.labels for view in self._views])
        shares, unmarked = (labels == label).mean(-1), (labels == 0).all(-1)
        if not shares.any() or not unmarked.any():
            return
        marked = shares >= shares.max() / 2
        features = np.stack([view.features for view in self._views], dtype=np.float32)
        features -= features[unmarked].mean(0)
        features /= features.std((0, 1, 2)) + 1e-3
        features /= np.linalg.norm(features, axis=-1, keepdims=True) + 1e-6
        likeness = features @ features[marked].mean(0)
        usual, own = np.median(likeness[unmarked]), np.median(likeness[marked])
        objects = sum(regions(plane)[1] for plane in marked)
        least, name = LEAST_SHARE * marked.sum() / objects, self._step.manifest.names[self._step.values[label]]
        for view, plane, share, is_free in zip(self._views, likeness, shares, unmarked, strict=True):
            if label in view.partly_marked:
                continue
            beside_mark = ndimage.binary_dilation(share > 0, TOUCHING)
            numbers, found = regions((plane > usual + ALIKE * (own - usual)) & is_free & ~beside_mark)
            for number in range(1, found + 1):
                place = numbers == number
                if (area := int(place.sum())) >= least and (box := _in_frame(place, view.tile)):
                    yield area, Lookalike(view.frame, name, box)


def _in_frame(place: Array, tile: Tile) -> tuple[int, int, int, int] | None:
    """None if its middle belongs to a neighbouring tile."""
    rows, columns = tile
    scale = columns.length / place.shape[1], rows.length / place.shape[0]
    corners = np.reshape(bounding_box(place), (2, 2)) * scale + (columns.seen.start, rows.seen.start)
    x, y = corners.mean(0)
    left, top, right, bottom = corners.round().astype(int).ravel().tolist()
    is_own = columns.kept.start <= x < columns.kept.stop and rows.kept.start <= y < rows.kept.stop
    return (left, top, right, bottom) if is_own else None


def lookalike_notes(lookalikes: tuple[Lookalike, ...]) -> tuple[str, ...]:
    if not lookalikes:
        return ()
    first = lookalikes[0]
    where = "Frame {} at {},{} to {},{}".format(first.frame + 1, *first.box)
    return (
        f"The step takes {count(len(lookalikes), 'unmarked place')} for background though it looks like a new class, "
        f"such as {first.name!r} in {where}. Mark those that are, or say that the frame is not fully marked.",
    )
