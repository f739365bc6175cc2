"""From the scores of good images that were held out, to the score above which a part fails."""

import math

import numpy as np
from scipy import special

from cil.learner.mixture.familiarity.tuning import GoodTuning
from cil.runtime.arrays import Array

_LEAST_DEVIATION = 0.03  # of the scores' logarithms. Identical scores do not promise identical parts
_LEAST_SCORE = 1.0  # an ordinary patch lies this far from its prototype


def threshold_of(scores: Array, percent: float) -> float:
    """A new good part scores higher in `percent` of cases.

    Few scores are taken as log-normal, and Student's t allows for how little they tell.
    Once there are enough for their ranks to answer, the answer is no lower than those give.
    """
    logs, share = np.sort(np.log(np.maximum(scores, _LEAST_SCORE))), percent / 100
    count = len(logs)
    deviation = max(float(logs.std(ddof=1)), _LEAST_DEVIATION)
    fitted = logs.mean() + special.stdtrit(count - 1, 1 - share) * deviation * math.sqrt(1 + 1 / count)
    rank = math.ceil((count + 1) * (1 - share))
    return math.exp(max(fitted, logs[rank - 1]) if rank <= count else fitted)


def odd_ones(scores: Array, tuning: GoodTuning) -> Array:
    """Bool: which images are far less like the others than those are like each other."""
    logs = np.log(np.maximum(scores, _LEAST_SCORE))
    above = logs - np.median(logs)
    deviation = 1.4826 * np.median(np.abs(above))  # of a normal distribution with this median deviation
    return np.asarray(above > max(math.log(tuning.odd_ratio), tuning.odd_deviations * deviation))
