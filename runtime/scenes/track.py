"""One object over time: a Kalman filter for its centre, and a vote on its class.

Motion is measured in seconds, because frames are dropped, and in the object's own size, because near things move
further than far ones.
"""

import math
from collections import defaultdict
from typing import NamedTuple

from cil.runtime.scenes.geometry import Box, centre_of

# Standard deviations, in object sizes. A size is the square root of the box's area.
POSITION_SIGMA = 0.15  # of a detection's centre
SHARED_SIGMA = 0.5  # of one that covers another track too
FIRST_SPEED_SIGMA = 2.0  # a second, before any motion has been seen
FIRST_STEP_SIGMA = 0.25  # a frame, where frames come so fast that this is more
ACCELERATION_SIGMA = 0.7  # the change of speed in one second
STEP_CHANGE_SHARE = 0.2  # of a fast object's step, by which the next may differ

MAX_STEP_SECONDS = 2.0  # motion is not projected further, or after a long gap even a resting object would be new
SHAPE_WEIGHT = 0.4  # of the newest box, in the running mean of width and height
VOTE_MEMORY = 0.97  # the weight that a sighting's class keeps at each later one
MARGIN_SHARE = 0.15  # of an object's size: how far its box may jitter without having moved
RESTING_SPEED = 0.2  # sizes a second; a walk is about 1
MEMORY_SECONDS, MEMORY_FRAMES = 2.0, 2  # a track ends when it has been missed for longer than both
PRESENCE_SECONDS, PRESENCE_FRAMES = 1.0, 1  # and is left out of the counts after these


def margin_of(box: Box) -> float:
    return MARGIN_SHARE * math.sqrt(box[2] * box[3])


class Sighting(NamedTuple):
    box: Box  # in the layout's pixels
    value: int  # of its class
    time: float

    @property
    def centre(self) -> complex:
        return centre_of(self.box)

    @property
    def log_shape(self) -> complex:
        """The logarithms of its width and height."""
        return complex(math.log(self.box[2]), math.log(self.box[3]))

    @property
    def margin(self) -> float:
        return margin_of(self.box)


class Track:
    def __init__(self, track_id: int, first: Sighting, velocity: complex = 0j) -> None:
        self.id, self.last, self.value = track_id, first, first.value
        self.sightings, self.misses = 1, 0  # in all; since the last sighting
        self.confirmed = self.leapt = False
        self.covered = False  # a like object stands where it should be, and may hide it
        self.news = [first]  # sightings that have not been counted yet; they wait until the track is confirmed
        self.centre, self.velocity, self.log_shape = first.centre, velocity, first.log_shape
        self._lately = first.centre  # a running mean of its place
        self._time, self._votes = first.time, defaultdict(float, {first.value: 1.0})
        # The covariance of position and speed is the same along both axes.
        self._position_variance = (POSITION_SIGMA * self.size) ** 2
        self._speed_variance = self._covariance = 0.0

    @property
    def size(self) -> float:
        return math.exp((self.log_shape.real + self.log_shape.imag) / 2)

    @property
    def box(self) -> Box:
        """Where it should be now."""
        width, height = math.exp(self.log_shape.real), math.exp(self.log_shape.imag)
        return self.centre.real - width / 2, self.centre.imag - height / 2, width, height

    @property
    def present(self) -> bool:
        return self.confirmed and not self._missed_beyond(PRESENCE_SECONDS, PRESENCE_FRAMES)

    @property
    def rests(self) -> bool:
        """By its last second or so, since the filter's speed is noisy at a high frame rate."""
        return abs(self.last.centre - self._lately) < RESTING_SPEED * self.size

    @property
    def ended(self) -> bool:
        if self.confirmed:
            return self._missed_beyond(MEMORY_SECONDS, MEMORY_FRAMES)
        return self.misses > (MEMORY_FRAMES if self.covered else 0)

    @property
    def innovation_variance(self) -> float:
        """Of the next detection's centre around `centre`."""
        return self._position_variance + (POSITION_SIGMA * self.size) ** 2

    def predict(self, time: float) -> None:
        elapsed, self._time = min(max(1e-3, time - self._time), MAX_STEP_SECONDS), time
        if self.sightings == 1:
            self._speed_variance = (max(FIRST_SPEED_SIGMA, FIRST_STEP_SIGMA / elapsed) * self.size) ** 2
        if abs(self.velocity) > 2 * FIRST_SPEED_SIGMA * self.size and not self.misses:
            self._speed_variance += (STEP_CHANGE_SHARE * abs(self.velocity)) ** 2
        noise = (ACCELERATION_SIGMA * self.size) ** 2 * elapsed
        self.centre += self.velocity * elapsed
        self._position_variance += elapsed * (2 * self._covariance + elapsed * (self._speed_variance + noise / 3))
        self._covariance += elapsed * (self._speed_variance + noise / 2)
        self._speed_variance += noise
        self.misses += 1

    def correct(self, seen: Sighting, *, shared: bool) -> None:
        """A `shared` sighting may be of two objects at once, and says little of either's place."""
        variance = self._position_variance + ((SHARED_SIGMA if shared else POSITION_SIGMA) * self.size) ** 2
        position_gain, speed_gain = self._position_variance / variance, self._covariance / variance
        error = seen.centre - self.centre
        self.centre += position_gain * error
        self.velocity += speed_gain * error
        self._speed_variance -= speed_gain * self._covariance
        self._covariance *= 1 - position_gain
        self._position_variance *= 1 - position_gain
        self.confirmed = True
        self._note(seen)

    def leap(self, seen: Sighting) -> None:
        """It is further off than its motion allows, so that starts afresh. A new track's next sighting must agree."""
        elapsed, noise = max(1e-3, seen.time - self.last.time), (POSITION_SIGMA * self.size) ** 2
        self.centre, self.velocity = seen.centre, (seen.centre - self.last.centre) / elapsed
        self._position_variance, self._covariance, self._speed_variance = noise, noise / elapsed, 2 * noise / elapsed**2
        if self.leapt and not self.confirmed:  # it stays near where it leapt to, so the first sighting was not of it
            self.news, self.leapt, self.confirmed = [self.last], False, True
        else:
            self.leapt = True
        self._note(seen)

    def _note(self, seen: Sighting) -> None:
        self.log_shape += SHAPE_WEIGHT * (seen.log_shape - self.log_shape)
        self._lately += (seen.centre - self._lately) * (1 - math.exp(min(0.0, self.last.time - seen.time)))
        self.last, self.sightings, self.misses = seen, self.sightings + 1, 0
        self.news.append(seen)
        for value in self._votes:
            self._votes[value] *= VOTE_MEMORY
        self._votes[seen.value] += 1
        self.value = max(self._votes, key=self._votes.__getitem__)

    def _missed_beyond(self, seconds: float, frames: int) -> bool:
        return self.misses > frames and self._time - self.last.time > seconds
