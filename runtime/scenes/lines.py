"""Crossings of a line, by direction."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from cil.runtime.scenes.layout import Line, margin_of
from cil.runtime.scenes.tally import Change, Direction, LineTally
from cil.runtime.scenes.tracking import Track

SIGHTINGS = 2  # on the far side, for a crossing


@dataclass
class _Passage:
    """Places are in the line's own frame: it runs from 0 to 1 on the real axis, and forward is the positive side."""

    track: Track
    place: complex
    side: int  # 1 or -1: where it counts as being
    has_cleared: bool  # whether it has been a margin away from the line on that side
    sightings_across: int = 0
    well_across: bool = False  # by a margin, at the last sighting
    between_the_ends: bool = False  # where it last went over


class LineCounter:
    """After a crossing, an object must get a margin away before another counts. So one that rests counts once."""

    def __init__(self, line: Line) -> None:
        self.shape = line
        self._start, end = line.corners
        self._span = end - self._start
        self._passages: dict[int, _Passage] = {}  # by track id
        self._crossings: Counter[tuple[int, Direction]] = Counter()  # by mask value

    def update(self, tracks: Sequence[Track]) -> Iterator[Change]:
        """`tracks` are all that have not ended."""
        for track_id in sorted(self._passages.keys() - {track.id for track in tracks}):
            # At a low frame rate, its only sighting on the far side may be its last.
            if (passage := self._passages.pop(track_id)).well_across:
                yield from self._cross(passage)
        for track in tracks:
            if not track.misses and self.shape.watches(track.found.name):
                yield from self._follow(track)

    def forget(self, value: int) -> None:
        self._crossings = Counter({key: count for key, count in self._crossings.items() if key[0] != value})
        self._passages = {key: item for key, item in self._passages.items() if item.track.found.value != value}

    def tally(self, countable: Mapping[int, str]) -> LineTally:
        counted = {value: name for value, name in countable.items() if self.shape.watches(name)}
        return LineTally(
            self.shape.name,
            forward={name: self._crossings[value, "forward"] for value, name in counted.items()},
            backward={name: self._crossings[value, "backward"] for value, name in counted.items()},
        )

    def _follow(self, track: Track) -> Iterator[Change]:
        place = ((self.shape.anchor_of(track.found) - self._start) / self._span).conjugate()
        side, clear = _side(place), abs(place.imag * self._span) > margin_of(track.found)
        passage = self._passages.setdefault(track.id, _Passage(track, place, side, clear))
        if side != _side(before := passage.place):
            meeting = before.real + (place.real - before.real) * before.imag / (before.imag - place.imag)
            passage.between_the_ends = 0 <= meeting <= 1
        passage.place, passage.well_across = place, side != passage.side and clear
        if side == passage.side:
            if clear:
                passage.has_cleared, passage.sightings_across = True, 0
        elif clear or passage.has_cleared:
            passage.sightings_across += 1
            if passage.sightings_across >= SIGHTINGS:
                yield from self._cross(passage)

    def _cross(self, passage: _Passage) -> Iterator[Change]:
        passage.side, passage.sightings_across = -passage.side, 0
        passage.has_cleared, passage.well_across = passage.well_across, False
        if passage.between_the_ends:
            direction: Direction = "forward" if passage.side > 0 else "backward"
            self._crossings[passage.track.found.value, direction] += 1
            yield Change("cross", self.shape.name, passage.track.id, passage.track.found.name, direction)


def _side(place: complex) -> int:
    return 1 if place.imag >= 0 else -1
