"""Following objects from frame to frame, with one assignment for each frame.

Matching goes by distance and not by overlap, of which there is none at two frames a second.
"""

from collections.abc import Sequence
from itertools import count

import numpy as np

from cil.runtime.arrays import Array
from cil.runtime.scenes.geometry import box_around, corners_of, overlap
from cil.runtime.scenes.shapes import MAX_COORDINATE
from cil.runtime.scenes.track import PRESENCE_SECONDS, Sighting, Track

SHAPE_SIGMA = 0.35  # of the logarithm of a detection's width or height
MAX_COST = 10.0  # twice the negative log-likelihood of the worst match that is accepted
OTHER_CLASS_COST = 7.0  # so an object changes its class only where no other fits, and its place and shape agree well
MAX_DETOUR = 1.5  # sizes between where a lost object should be and where it is found again
MAX_LEAP = 8.0  # sizes that a new object may move in one frame, unless it is alone
MAX_LEAP_STRETCH = 0.3  # by which the logarithms of its width and height may differ then
SAME_OBJECT_IOU = 0.7
COVERING_IOU = 0.3  # boxes that overlap by more are fused into one detection


class Tracker:
    def __init__(self) -> None:
        self.tracks: list[Track] = []  # those that have not ended
        self.ended: list[Track] = []  # in the last frame
        self._ids = count(1)

    def update(self, seen: Sequence[Sighting], time: float) -> list[int]:
        """Each sighting's track id. `time` is in seconds, and rises."""
        for track in self.tracks:
            track.predict(time)
        matches = _assign(self.tracks, seen, MAX_COST - _costs(self.tracks, seen)) if self.tracks and seen else {}
        pieces = self._correct(matches, seen)
        matches |= pieces
        matches |= self._leaps(seen, [index for index in range(len(seen)) if index not in matches])
        flow = self._flow()
        for index, sighting in enumerate(seen):
            if index not in matches:
                matches[index] = Track(next(self._ids), sighting, flow)
                self.tracks.append(matches[index])
        for track in self.tracks:
            if track.misses and not track.confirmed:
                track.covered = any(_covers(sighting, track) for sighting in seen)
        self.ended = [track for track in self.tracks if track.ended]
        self.tracks = [track for track in self.tracks if not track.ended]
        return [matches[index].id for index in range(len(seen))]

    def _correct(self, matches: dict[int, Track], seen: Sequence[Sighting]) -> dict[int, Track]:
        """Also returns the sightings that are the rest of a matched object, under another class."""
        pieces: dict[int, Track] = {}
        spare = [index for index in range(len(seen)) if index not in matches]
        unseen = set(self.tracks).difference(matches.values())
        for index, track in matches.items():
            whole = seen[index]
            for other in spare:
                if other not in pieces and track.confirmed and (joined := _joined(track, whole, seen[other])):
                    whole, pieces[other] = joined, track
            track.correct(whole, shared=any(_covers(whole, other) for other in unseen))
        return pieces

    def _leaps(self, seen: Sequence[Sighting], spare: list[int]) -> dict[int, Track]:
        """Objects too fast for the filter: new ones, and those that start or stop at once."""
        tracks = [track for track in self.tracks if track.misses == 1]
        if not tracks or not spare:
            return {}
        reach = MAX_LEAP if len(seen) > 1 else MAX_COORDINATE
        gains = np.array([[_leap_gain(track, seen[index], reach) for index in spare] for track in tracks])
        leaps = {spare[column]: track for column, track in _assign(tracks, spare, gains).items()}
        for index, track in leaps.items():
            track.leap(seen[index])
        return leaps

    def _flow(self) -> complex:
        """On a fast belt, a new object moves as the one before it. Else it would be taken for the one behind."""
        leapers = [track for track in self.tracks if track.leapt and track.confirmed and not track.misses]
        return leapers[-1].velocity if leapers else 0j


def _assign(tracks: Sequence[Track], columns: Sequence[object], gains: Array) -> dict[int, Track]:
    """By column. A pair without a gain is left out."""
    from scipy.optimize import linear_sum_assignment  # slow to import, and a server without cameras never needs it

    pairs = zip(*linear_sum_assignment(gains.clip(min=0), maximize=True), strict=True)
    return {int(column): tracks[row] for row, column in pairs if gains[row, column] > 0}


def _costs(tracks: Sequence[Track], seen: Sequence[Sighting]) -> Array:
    """[tracks, seen]. A track that is unsure of its place pays for that, so it cannot take a surer one's object."""
    sizes = np.array([[track.size] for track in tracks])
    variances = np.array([[track.innovation_variance] for track in tracks]) / sizes**2
    distances = np.abs(np.subtract.outer([track.centre for track in tracks], [item.centre for item in seen])) / sizes
    stretches = np.abs(np.subtract.outer([track.log_shape for track in tracks], [item.log_shape for item in seen]))
    costs = distances**2 / variances + 2 * np.log(variances) + (stretches / SHAPE_SIGMA) ** 2

    values = [item.value for item in seen]
    other_class = np.not_equal.outer([track.value for track in tracks], values)
    other_class &= np.not_equal.outer([track.last.value for track in tracks], values)
    lost = np.array([[track.misses > 1] for track in tracks])
    # After a while unseen, another class in the same place is another object.
    unseen = np.array([[track.misses > 2 or seen[0].time - track.last.time > PRESENCE_SECONDS] for track in tracks])
    impossible = (other_class & unseen) | (lost & (distances > MAX_DETOUR))
    return np.where(impossible, np.inf, costs + OTHER_CLASS_COST * other_class)


def _covers(seen: Sighting, track: Track) -> bool:
    return seen.value == track.value and overlap(seen.box, track.box) > COVERING_IOU


def _leap_gain(track: Track, seen: Sighting, reach: float) -> float:
    if seen.value != track.last.value or abs(seen.log_shape - track.log_shape) > MAX_LEAP_STRETCH:
        return 0.0
    if track.confirmed:  # nothing will check this leap, so it reaches only as far as a sudden start or stop would
        reach = 1 + abs(track.centre - track.last.centre) / track.size
    elif track.leapt:
        reach = 1
    return reach - abs(seen.centre - track.last.centre) / track.size


def _joined(track: Track, matched: Sighting, other: Sighting) -> Sighting | None:
    """The two as one, if they are the same place twice, or make up what was one object."""
    if other.value == matched.value or not overlap(other.box, track.box):
        return None
    both = box_around([*corners_of(matched.box), *corners_of(other.box)])
    completes = overlap(both, track.box) > SAME_OBJECT_IOU > overlap(matched.box, track.box)
    return matched._replace(box=both) if completes or overlap(matched.box, other.box) > SAME_OBJECT_IOU else None
