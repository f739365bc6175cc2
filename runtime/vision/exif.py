"""EXIF's orientations, for arrays that Pillow does not turn itself."""

import numpy as np

from cil.runtime.arrays import Array

# By orientation. From 5 on, rows and columns are swapped first.
FLIPPED_AXES: dict[int, tuple[int, ...]] = {2: (1,), 3: (0, 1), 4: (0,), 5: (), 6: (1,), 7: (0, 1), 8: (0,)}


def turn_upright(stored: Array, orientation: int) -> Array:
    return np.flip(stored.swapaxes(0, 1) if orientation > 4 else stored, FLIPPED_AXES[orientation])
