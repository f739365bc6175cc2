"""Following objects from frame to frame: a Kalman filter for each, and one assignment for each frame.

Motion is measured in seconds, because frames are dropped, and in the object's own size, because near things move
further than far ones. Matching goes by distance and not by overlap, of which there is none at two frames a second.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import count

import numpy as np

from cil.runtime.answers.objects.found import FoundObject
from cil.runtime.arrays import Array

# Standard deviations, in object sizes. A size is the square root of the box's area.
POSITION_SIGMA = 0.15  # of a detection's centre
FIRST_SPEED_SIGMA = 2.0  # a second, before any motion has been seen
ACCELERATION_SIGMA = 0.7  # the change of speed in one second
SHAPE_SIGMA = 0.35  # of the logarithm of a detection's width or height

MAX_COST = 10.0  # twice the negative log-likelihood of the worst match that is accepted
MAX_DETOUR = 1.5  # sizes between where a lost object should be and where it is found again
MAX_STEP_SECONDS = 2.0  # motion is not projected further, or after a long gap even a resting object would be new
SHAPE_WEIGHT = 0.4  # of the newest box, in the running mean of width and height
CONFIRMING_SIGHTINGS = 2
MEMORY_SECONDS, MEMORY_FRAMES = 2.0, 2  # a track ends when it has been missed for longer than both
PRESENCE_SECONDS, PRESENCE_FRAMES = 1.0, 1  # and is left out of the counts after these


class Track:
    def __init__(self, track_id: int, found: FoundObject, time: float) -> None:
        self.id, self.found = track_id, replace(found, id=track_id)
        self.sightings, self.misses = 1, 0  # in all; since the last sighting
        self.seen_at = self._time = time
        self.centre, self.velocity = _centre(found), 0j  # x + yj
        self.log_shape = np.log(found.box[2:])
        # The covariance of position and speed is the same along both axes.
        self._position_variance = (POSITION_SIGMA * self.size) ** 2
        self._speed_variance = (FIRST_SPEED_SIGMA * self.size) ** 2
        self._covariance = 0.0

    @property
    def size(self) -> float:
        return math.exp((self.log_shape[0] + self.log_shape[1]) / 2)

    @property
    def confirmed(self) -> bool:
        return self.sightings >= CONFIRMING_SIGHTINGS

    @property
    def present(self) -> bool:
        return self.confirmed and not self._missed_beyond(PRESENCE_SECONDS, PRESENCE_FRAMES)

    @property
    def ended(self) -> bool:
        return self._missed_beyond(MEMORY_SECONDS, MEMORY_FRAMES) if self.confirmed else self.misses > 0

    @property
    def innovation_variance(self) -> float:
        """Of the next detection's centre around `centre`."""
        return self._position_variance + (POSITION_SIGMA * self.size) ** 2

    def predict(self, time: float) -> None:
        elapsed, self._time = min(max(0.0, time - self._time), MAX_STEP_SECONDS), time
        noise = (ACCELERATION_SIGMA * self.size) ** 2 * elapsed
        self.centre += self.velocity * elapsed
        self._position_variance += elapsed * (2 * self._covariance + elapsed * (self._speed_variance + noise / 3))
        self._covariance += elapsed * (self._speed_variance + noise / 2)
        self._speed_variance += noise

    def correct(self, found: FoundObject) -> None:
        position_gain = self._position_variance / self.innovation_variance
        speed_gain = self._covariance / self.innovation_variance
        error = _centre(found) - self.centre
        self.centre += position_gain * error
        self.velocity += speed_gain * error
        self._speed_variance -= speed_gain * self._covariance
        self._covariance *= 1 - position_gain
        self._position_variance *= 1 - position_gain
        self.log_shape += SHAPE_WEIGHT * (np.log(found.box[2:]) - self.log_shape)
        self.found, self.seen_at = replace(found, id=self.id), self._time
        self.sightings, self.misses = self.sightings + 1, 0

    def _missed_beyond(self, seconds: float, frames: int) -> bool:
        return self.misses > frames and self._time - self.seen_at > seconds


class Tracker:
    def __init__(self) -> None:
        self.tracks: list[Track] = []  # those that have not ended
        self._ids = count(1)

    def update(self, objects: Sequence[FoundObject], time: float) -> tuple[FoundObject, ...]:
        """The same objects in the same order, each with its track's id. `time` is in seconds, and rises."""
        for track in self.tracks:
            track.predict(time)
            track.misses += 1
        matches = _match(self.tracks, objects)
        for index, found in enumerate(objects):
            if index in matches:
                matches[index].correct(found)
            else:
                matches[index] = Track(next(self._ids), found, time)
                self.tracks.append(matches[index])
        self.tracks = [track for track in self.tracks if not track.ended]
        return tuple(matches[index].found for index in range(len(objects)))


def _match(tracks: Sequence[Track], objects: Sequence[FoundObject]) -> dict[int, Track]:
    """By the object's index."""
    if not tracks or not objects:
        return {}
    from scipy.optimize import linear_sum_assignment  # slow to import, and a server without cameras never needs it

    gains = (MAX_COST - _costs(tracks, objects)).clip(min=0)
    rows, columns = linear_sum_assignment(gains, maximize=True)
    return {int(column): tracks[row] for row, column in zip(rows, columns, strict=True) if gains[row, column] > 0}


def _costs(tracks: Sequence[Track], objects: Sequence[FoundObject]) -> Array:
    """[tracks, objects]. A track that is unsure of its place pays for that, so it cannot take a surer one's object."""
    sizes = np.array([[track.size] for track in tracks])
    variances = np.array([[track.innovation_variance] for track in tracks]) / sizes**2
    distances = np.abs(np.subtract.outer([track.centre for track in tracks], [_centre(o) for o in objects])) / sizes
    stretches = np.array([[track.log_shape] for track in tracks]) - np.log([found.box[2:] for found in objects])
    costs = distances**2 / variances + 2 * np.log(variances) + np.square(stretches / SHAPE_SIGMA).sum(-1)

    other_class = np.not_equal.outer([track.found.value for track in tracks], [found.value for found in objects])
    lost = np.array([[track.misses > 1] for track in tracks])
    return np.where(other_class | (lost & (distances > MAX_DETOUR)), np.inf, costs)


def _centre(found: FoundObject) -> complex:
    x, y, width, height = found.box
    return complex(x + width / 2, y + height / 2)
