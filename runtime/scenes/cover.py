"""How much of a zone each class covers, worked out at the model's size."""

from collections.abc import Sequence

import numpy as np

from cil.runtime.answers.prediction import Prediction
from cil.runtime.answers.stretch import Stretch
from cil.runtime.scenes.geometry import fill


class Cover:
    """For one zone, in frames of one size and region."""

    def __init__(self, corners: Sequence[complex], stretch: Stretch) -> None:
        inside = fill(corners, stretch.box)
        sums = np.pad(inside.cumsum(axis=0, dtype=np.int32), ((1, 0), (0, 0)))[stretch.row_edges].cumsum(axis=1)
        areas = np.diff(np.diff(np.pad(sums, ((0, 0), (1, 0)))[:, stretch.column_edges], axis=0), axis=1)
        self._pixels = np.flatnonzero(areas)  # of the small plane
        self._shares = areas.take(self._pixels) / max(1, areas.sum())

    def shares(self, prediction: Prediction) -> dict[int, float]:
        """By mask value."""
        values = prediction.small_labels.take(self._pixels)
        named = np.flatnonzero(values)
        return dict(enumerate(np.bincount(values[named], self._shares[named]).round(4).tolist()))
