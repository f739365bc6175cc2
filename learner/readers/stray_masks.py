"""Noticing masks among images by their pixels, since a layout that cil does not know can call them anything."""

import io
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from cil.learner.readers.tree import File, fold
from cil.runtime.errors import CilError
from cil.runtime.images import open_image, upright_values

_IMAGES_EXAMINED = 32
_LEAST_SHARE = 1 / 8  # of those must be masks; fewer pair up by chance
_MOST_NAMESAKES = 8
_SAMPLED_SIDE = 256
_FLAT_SHARE = 0.85  # of a mask's pixels equal their neighbour, even with soft edges
_MOST_COLOURS = 64


class MaskAndImage(NamedTuple):
    mask: File
    image: File


class _Look(NamedTuple):
    sides: list[int]  # ascending, since a mask may be stored on its side
    plainness: int  # 0 for a photo, 1 for flat areas of a few colours or of greys, 2 if one of them is black
    is_uniform: bool


def find_stray_mask(images: Sequence[File]) -> MaskAndImage | None:
    """A plain picture that shares its size and its name with a richer one."""
    sharing: dict[str, list[File]] = defaultdict(list)
    for image in images:
        for key in _name_keys(image):
            sharing[key].append(image)
    examined = [images[index] for index in np.random.default_rng(0).permutation(len(images))[:_IMAGES_EXAMINED]]
    look = cache(_look)
    pairs = []
    for file in examined:
        namesakes = _nearest_namesakes(file, sharing)
        if namesakes and (own := look(file)) and own.plainness:
            images_of_it = (other for other in namesakes if _could_label(own, look(other)))
            if (found := next(images_of_it, None)) is not None:
                pairs.append((MaskAndImage(file, found), own.is_uniform))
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
    return image is not None and mask.sides == image.sides and mask.plainness > image.plainness


def _look(file: File) -> _Look | None:
    try:
        with open_image(io.BytesIO(file.read()), file) as image:
            sides = sorted(image.size)
            image.draft(None, (_SAMPLED_SIDE, _SAMPLED_SIDE))
            values = np.atleast_3d(upright_values(image))
    except CilError:
        return None  # the check reports it, with every other problem
    rows = values[:: max(1, len(values) // _SAMPLED_SIDE)]
    changes = (rows[:, 1:] != rows[:, :-1]).any(axis=2)
    is_uniform = bool((rows == rows[0, 0]).all())
    if changes.sum() > (1 - _FLAT_SHARE) * changes.size:
        return _Look(sides, 0, is_uniform)
    colours = np.unique(np.concatenate([rows[:, 0], rows[:, 1:][changes]]), axis=0)
    is_plain = len(colours) <= _MOST_COLOURS or bool((colours == colours[:, :1]).all())
    has_black = not colours.any(axis=1).all()
    return _Look(sides, is_plain + (is_plain and has_black), is_uniform)
