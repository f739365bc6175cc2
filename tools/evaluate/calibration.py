"""How well a classifier's score foretells whether it is right."""

from dataclasses import dataclass

import numpy as np

from cil.runtime.arrays import Array

BINS = 15


@dataclass(frozen=True)
class ScoreBin:
    """The answers whose scores lie in one of BINS equal parts of 0 to 1."""

    answers: int
    score: float  # their mean, in percent
    accuracy: float


@dataclass(frozen=True)
class Calibration:
    error: float  # the expected calibration error, in points
    bins: tuple[ScoreBin, ...]  # those that are not empty


def calibration_of(scores: Array, rights: Array) -> Calibration:
    places = np.ceil(scores * BINS).clip(1, BINS)
    members = (places == place for place in np.unique(places))
    bins = tuple(
        ScoreBin(int(inside.sum()), float(100 * scores[inside].mean()), float(100 * rights[inside].mean()))
        for inside in members
    )
    return Calibration(sum(item.answers * abs(item.accuracy - item.score) for item in bins) / len(scores), bins)
