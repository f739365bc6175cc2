"""Crossings of a line, by direction."""

from collections.abc import Iterator
from dataclasses import dataclass

from cil.runtime.scenes.geometry import meeting
from cil.runtime.scenes.shapes import Line
from cil.runtime.scenes.tally import Change, Direction, LineTally
from cil.runtime.scenes.totals import Ledger, shown_totals
from cil.runtime.scenes.track import Sighting, Track

SIGHTINGS = 2  # on the far side, for a crossing


@dataclass
class _Passage:
    """Places are in the line's own frame: it runs from 0 to 1 on the real axis, and forward is the positive side."""

    place: complex
    side: int  # 1 or -1: where it counts as being
    has_cleared: bool  # whether it has been a margin away from the line on that side
    sightings_across: int = 0
    well_across: bool = False  # by a margin, at the last sighting
    between_the_ends: bool = False  # where it last went over


class LineCounter:
    """After a crossing, an object must get a margin away before another counts. So one that rests counts once."""

    def __init__(self, line: Line, ledger: Ledger) -> None:
        self.shape, self._ledger = line, ledger
        self._start, end = line.corners
        self._span = end - self._start
        self._passages: dict[int, _Passage] = {}  # by track id

    def follow(self, track: Track, seen: Sighting) -> Iterator[Change]:
        place = ((self.shape.anchor_of(seen.box) - self._start) / self._span).conjugate()
        side, clear = _side(place), abs(place.imag * self._span) > seen.margin
        passage = self._passages.setdefault(track.id, _Passage(place, side, clear))
        if side != _side(passage.place):
            passage.between_the_ends = meeting(passage.place, place, 0, 1) is not None
        passage.place, passage.well_across = place, side != passage.side and clear
        if side == passage.side:
            if clear:
                passage.has_cleared, passage.sightings_across = True, 0
        elif clear or passage.has_cleared:
            passage.sightings_across += 1
            if passage.sightings_across >= SIGHTINGS:
                yield from self._cross(track, passage)

    def end(self, track: Track) -> Iterator[Change]:
        """At a low frame rate, its only sighting on the far side may be its last."""
        if (passage := self._passages.pop(track.id, None)) and passage.well_across:
            yield from self._cross(track, passage)
        elif passage and passage.between_the_ends and passage.side != _side(passage.place) and not track.rests:
            self._doubt(track)

    def tally(self) -> LineTally:
        counted = [record for record in self._ledger.watched(self.shape).values() if record.countable]
        forward = shown_totals(self.shape, "forward", self._ledger.totals, counted)
        return LineTally(self.shape.name, forward, shown_totals(self.shape, "backward", self._ledger.totals, counted))

    def _doubt(self, track: Track) -> None:
        if track.value in self._ledger.watched(self.shape):
            self._ledger.doubt("doubt: lost", self.shape)

    def _cross(self, track: Track, passage: _Passage) -> Iterator[Change]:
        passage.side, passage.sightings_across = -passage.side, 0
        passage.has_cleared, passage.well_across = passage.well_across, False
        if passage.between_the_ends and (record := self._ledger.watched(self.shape).get(track.value)):
            direction: Direction = "forward" if passage.side > 0 else "backward"
            self._ledger.add(self.shape, record, direction)
            yield Change("cross", self.shape.name, track.id, record.name, direction)


def _side(place: complex) -> int:
    return 1 if place.imag >= 0 else -1
