"""Learning the views that a model can judge. runtime/answers/lookout.py applies them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from cil.runtime.answers.lookout import unit_length
from cil.runtime.answers.picture import Quality
from cil.runtime.arrays import Array

MOST_VIEWS = 12
_SAME_VIEW = 0.1  # the gap within which two signatures are averaged
KEPT_GAPS = 64
_BATCH = 128  # images that are joined at a time


class Sighting(NamedTuple):
    """What one taught image adds."""

    signature: Array
    size_wh: tuple[int, int]
    quality: Quality


@dataclass(frozen=True)
class Views:
    centres: Array  # [V, E] of length 1. The gap between two is 1 less their product
    images: Array  # [V] behind each
    sizes: Array  # [V, 2] the width and height of one of its images
    gaps: Array  # [T] evenly ranked among the gaps from each taught image to the nearest view of the others
    least: Array  # [4] the worst of each measure of `Quality`

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Array]) -> "Views | None":
        if "scene/centre" not in tensors:
            return None
        centres = unit_length(tensors["scene/centre"])
        return cls(centres, *(tensors[f"scene/{name}"] for name in ("images", "size", "gaps", "least")))

    @classmethod
    def of(cls, sightings: Sequence[Sighting]) -> "Views":
        signatures, sizes, qualities = map(np.array, zip(*sightings, strict=True))
        return cls(unit_length(signatures), np.ones(len(sizes), int), sizes, np.zeros(0), qualities.min(0))

    def to_tensors(self) -> dict[str, Array]:
        scale = 127 / np.abs(self.centres).max(1, keepdims=True).clip(1e-9)
        return {
            "scene/centre": np.rint(self.centres * scale).astype(np.int8),
            "scene/images": self.images.astype(np.uint32),
            "scene/size": self.sizes.astype(np.uint32),
            "scene/gaps": self.gaps.astype(np.float32),
            "scene/least": self.least.astype(np.float32),
        }


def with_sightings(views: Views | None, sightings: Sequence[Sighting], min_images: int, *, vary: bool) -> Views:
    """With `vary`, the images also tell how much the pictures vary. An accepted view does so only if it is the one."""
    for start in range(0, len(sightings), _BATCH):
        new = Views.of(sightings[start : start + _BATCH])
        joined, members = clustered(_together(views, new) if views else new, min_images)
        if vary or (views and len(joined.images) == 1):
            gaps = _held_out_gaps(joined, new.centres, members[-len(new.centres) :])
            joined = replace(joined, gaps=_pooled(joined.gaps, views.images.sum() if views else 0, gaps, len(gaps)))
        views = joined
    assert views is not None
    return views


def merged(ours: Views, theirs: Views, min_images: int) -> Views:
    gaps = _pooled(ours.gaps, ours.images.sum(), theirs.gaps, theirs.images.sum())
    return replace(clustered(_together(ours, theirs), min_images)[0], gaps=gaps)


def _together(old: Views, new: Views) -> Views:
    columns = (np.concatenate([getattr(old, name), getattr(new, name)]) for name in ("centres", "images", "sizes"))
    return Views(*columns, gaps=old.gaps, least=np.minimum(old.least, new.least))  # type: ignore[misc]


def clustered(views: Views, min_images: int, most: int = MOST_VIEWS) -> tuple[Views, Array]:
    """Joins the closest two while they are alike, or too many, or too thin. Also gives where each view went."""
    centres, images, sizes = views.centres.copy(), views.images.astype(int), views.sizes.copy()
    members, alive = np.arange(len(images)), np.arange(len(images))
    while len(alive) > 1:
        gaps = 1 - centres[alive] @ centres[alive].T + np.diag(np.full(len(alive), np.inf))
        if len(alive) <= most and gaps.min() > _SAME_VIEW:
            gaps[images[alive] >= min_images] = np.inf
        if gaps.min() == np.inf:
            break
        kept, gone = np.sort(alive[list(np.unravel_index(gaps.argmin(), gaps.shape))])
        centres[kept] = unit_length(images[[kept, gone]] @ centres[[kept, gone]])
        images[kept] += images[gone]
        sizes[kept] = sizes[gone]  # the later one
        members[members == gone], alive = kept, alive[alive != gone]
    joined = replace(views, centres=centres[alive], images=images[alive], sizes=sizes[alive])
    return joined, np.searchsorted(alive, members)


def _held_out_gaps(views: Views, signatures: Array, members: Array) -> Array:
    """From each signature to the nearest view, once it is taken out of its own. A lone image has none."""
    gaps, counts = 1 - signatures @ views.centres.T, views.images[members]
    others = unit_length(views.centres[members] * counts[:, None] - signatures)
    gaps[np.arange(len(members)), members] = np.where(counts > 1, 1 - (others * signatures).sum(1), np.inf)
    nearest = gaps.min(1)
    return np.asarray(nearest[np.isfinite(nearest)])


def _pooled(first: Array, first_images: int, second: Array, second_images: int) -> Array:
    """Evenly ranked values of two samples, each of which stands for so many images."""
    values = np.concatenate([first, second])
    if len(values) <= KEPT_GAPS:
        return np.sort(values)
    each = [first_images / max(len(first), 1), second_images / max(len(second), 1)]
    order = values.argsort()
    ranks = np.repeat(each, [len(first), len(second)])[order].cumsum()
    return np.interp(np.linspace(0, ranks[-1], KEPT_GAPS), ranks, values[order])
