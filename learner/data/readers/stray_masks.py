"""Noticing masks among images by their pixels, since a layout that cil does not know can call them anything."""

import io
import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from cil.learner.data.readers.tree import File, fold
from cil.runtime.arrays import Array
from cil.runtime.errors import CilError
from cil.runtime.vision.images import open_image, upright_values

_IMAGES_EXAMINED = 32
_LEAST_SHARE = 1 / 8  # of those must be masks; fewer pair up by chance
_MOST_NAMESAKES = 8
_SAMPLED_SIDE = 256
_FLAT_SHARE = 0.85  # of a mask's pixels equal their neighbour, even with soft edges
_MOST_COLOURS = 64
_PHOTO_SHARE = 0.5  # of a sure photo's pixels differ from their neighbour
_PHOTO_CHANGES = 4  # times its mask's, so that a handwritten 1 is not the mask of an 8
_DARK = 64  # masks leave the background black, or number their classes from 0


class MaskAndImage(NamedTuple):
    mask: File
    image: File


class _Look(NamedTuple):
    sides: list[int]  # ascending, since a mask may be stored on its side
    edges: Array  # in some of its rows, where a pixel differs from its neighbour
    changes: float  # the share of such pixels
    plainness: int  # 0 for a photo, 1 for flat areas of a few colours or of greys, 2 if it is mostly dark too
    is_crisp: bool  # it has a few exact colours, as only a program paints them
    is_uniform: bool


def find_stray_mask(images: Sequence[File]) -> MaskAndImage | None:
    """A plain picture that shares its size and name with a richer one. A dark, crisp one need only share its shape."""
    sharing: dict[str, list[File]] = defaultdict(list)
    for image in images:
        for key in _name_keys(image):
            sharing[key].append(image)
    examined = [images[index] for index in np.random.default_rng(0).permutation(len(images))[:_IMAGES_EXAMINED]]
    look = cache(_look)
    pairs = []
    for file in examined:
        if (own := look(file)) and own.plainness:
            found = [other for other in _nearest_namesakes(file, sharing) if _could_label(own, look(other))]
            if own.is_crisp and own.plainness == 2 and not own.is_uniform:
                found += [other for other in examined if _is_photo_for(own, look(other))]
            if found:
                pairs.append((MaskAndImage(file, found[0]), own.is_uniform))
    drawn = [pair for pair, is_uniform in pairs if not is_uniform]
    return drawn[0] if drawn and len(pairs) >= _LEAST_SHARE * len(examined) else None


def _nearest_namesakes(file: File, sharing: Mapping[str, Sequence[File]]) -> list[File]:
    stem, *shortened = _name_keys(file)
    # A word that many images share, such as "frame", pairs nothing.
    groups = [sharing[stem], *(sharing[key] for key in shortened if len(sharing[key]) <= _MOST_NAMESAKES)]
    namesakes = dict.fromkeys(other for group in groups for other in group if other is not file)
    return sorted(namesakes, key=lambda other: len({*file.folders} ^ {*other.folders}))[:_MOST_NAMESAKES]


def _name_keys(file: File) -> list[str]:
    """The stem, and what is left of it without a word at either end."""
    stem = fold(file.stem)
    shortened = (re.sub(r"[-_. ]?[^\W\d_]+\Z", "", stem), re.sub(r"\A[^\W\d_]+[-_. ]?", "", stem))
    return [key for key in dict.fromkeys((stem, *shortened)) if key]


def _could_label(mask: _Look, image: _Look | None) -> bool:
    if image is None or mask.sides != image.sides or mask.plainness <= image.plainness:
        return False
    if not image.plainness:
        return image.changes >= _PHOTO_CHANGES * mask.changes
    # Two drawings: a mask's outlines are also those of its image.
    return mask.edges.shape != image.edges.shape or 2 * (mask.edges & image.edges).sum() >= mask.edges.sum()


def _is_photo_for(mask: _Look, image: _Look | None) -> bool:
    if image is None or image.changes < _PHOTO_SHARE:
        return False
    return math.isclose(mask.sides[0] / mask.sides[1], image.sides[0] / image.sides[1], rel_tol=0.01)


def _look(file: File) -> _Look | None:
    try:
        with open_image(io.BytesIO(file.read()), file) as image:
            sides, is_lossy = sorted(image.size), image.format == "JPEG"
            image.draft(None, (_SAMPLED_SIDE, _SAMPLED_SIDE))
            values = np.atleast_3d(upright_values(image))
    except CilError:
        return None  # the check reports it, with every other problem
    rows = values[:: max(1, len(values) // _SAMPLED_SIDE)]
    edges = (rows[:, 1:] != rows[:, :-1]).any(axis=2)
    share = edges.sum() / max(edges.size, 1)
    if share > 1 - _FLAT_SHARE:
        return _Look(sides, edges, share, plainness=0, is_crisp=False, is_uniform=False)
    colours = np.unique(np.concatenate([rows[:, 0], rows[:, 1:][edges]]), axis=0)
    has_few = len(colours) <= _MOST_COLOURS
    is_plain = has_few or bool((colours == colours[:, :1]).all())
    is_dark = bool(np.median(rows.max(axis=2)) < _DARK)
    plainness = 0 if not is_plain else 2 if is_dark else 1
    return _Look(sides, edges, share, plainness, is_crisp=has_few and not is_lossy, is_uniform=len(colours) == 1)
