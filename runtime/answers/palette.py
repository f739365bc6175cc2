"""A colour for each mask value."""

from functools import cache

import numpy as np

from cil.runtime.arrays import Array, Pixels

FIRST = (64, 200, 255)  # sky blue
COLOURS = 255  # and then they repeat
_LEVELS = 9  # of each channel, among which the others are chosen
_LIGHTNESS, _LEAST_CHROMA = (0.58, 0.95), 0.06  # so that none passes for a shadow, a highlight or a grey
# The two matrices of Oklab, in which equal distances look about equal.
_CONES = np.array([[0.4122, 0.5363, 0.0514], [0.2119, 0.6807, 0.1074], [0.0883, 0.2817, 0.6300]])
_OPPONENTS = np.array([[0.2105, 0.7936, -0.0041], [1.9780, -2.4286, 0.4506], [0.0259, 0.7828, -0.8087]])


@cache
def palette(count: int) -> Pixels:
    """RGB [count, 3]. A value has the same colour in every step, and 0 is black."""
    return np.vstack([np.zeros((1, 3), np.uint8), np.resize(_distinct(), (count - 1, 3))])


def perceived(colours: Array) -> Array:
    """RGB [n, 3] to lightness, green to red, and blue to yellow."""
    return np.asarray(np.cbrt((colours / 255) ** 2.2 @ _CONES.T) @ _OPPONENTS.T)


@cache
def _distinct() -> Pixels:
    """Each is the one that looks least like all before it."""
    grid = np.indices((_LEVELS,) * 3).reshape(3, -1).T * 255 // (_LEVELS - 1)
    lightness, *hue = perceived(grid).T
    usable = (_LIGHTNESS[0] < lightness) & (lightness < _LIGHTNESS[1]) & (np.hypot(*hue) > _LEAST_CHROMA)
    offered = np.vstack([FIRST, grid[usable]])
    looks, nearest, chosen = perceived(offered), np.full(len(offered), np.inf), []
    for _ in range(COLOURS):
        chosen.append(best := nearest.argmax())
        nearest = np.minimum(nearest, np.square(looks - looks[best]).sum(axis=1))
    return np.asarray(offered[chosen], np.uint8)
