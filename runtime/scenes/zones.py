"""Who enters a zone, and how long they stay."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from cil.runtime.model.manifest import ClassRecord
from cil.runtime.scenes.geometry import box_around, depth, dot, meetings
from cil.runtime.scenes.residents import Resident, Residents
from cil.runtime.scenes.shapes import Zone
from cil.runtime.scenes.tally import Change, Visitor, ZoneTally
from cil.runtime.scenes.totals import Ledger, shown_totals
from cil.runtime.scenes.track import Sighting, Track

SIGHTINGS = 2  # in a row, to enter or to leave
HANDOVER_SECONDS, HANDOVER_SIGHTINGS = 1.0, 4  # in the next zone, for one that rests just beyond their common edge


@dataclass
class _Visit:
    """One track's dealings with one zone."""

    track: Track
    point: complex  # where it was last seen
    time: float
    depth: float = -math.inf  # there, in margins; negative outside
    record: ClassRecord | None = None  # the class that it entered as, while it counts as inside
    contrary: int = 0  # sightings in a row that say otherwise
    entered_at: float = 0.0
    counted_until: float = 0.0
    handed_over: bool = False  # it was given to a neighbour, and must come a margin inside to return
    clear_at: complex | None = None  # where it last stood a margin outside, or was first seen outside
    touched: float | None = None  # seconds of its path inside since then, if any part was
    glimpse: complex | None = None  # where it stood a margin inside, since then
    passed: int = 0  # sightings in a row that say that it went through without entering


class ZoneCounter:
    def __init__(self, zone: Zone, ledger: Ledger, residents: Residents) -> None:
        self._ledger, self._residents = ledger, residents
        self._visits: dict[int, _Visit] = {}  # by track id
        self.reshape(zone)

    def reshape(self, zone: Zone) -> None:
        """Those who are inside stay so, and do not enter again."""
        self.shape, self._corners = zone, zone.corners
        self._box = box_around(self._corners)

    def locate(self, track: Track, seen: Sighting) -> _Visit | None:
        """Moves the visit to this sighting, and notes what lay on the way. None for a class that it does not count."""
        point, visit = self.shape.anchor_of(seen.box), self._visits.get(track.id)
        if track.value not in self._ledger.watched(self.shape) and not (visit and visit.record):
            self._visits.pop(track.id, None)
            return None
        is_first = visit is None
        visit = self._visits.setdefault(track.id, _Visit(track, point, seen.time))
        x, y, width, height = self._box
        reach = seen.margin + abs(point - visit.point)
        near = x - reach <= point.real <= x + width + reach and y - reach <= point.imag <= y + height + reach
        now = depth(point, self._corners) / seen.margin if near else -math.inf
        if is_first and now < 0:  # however near, or a step from the edge over the whole zone would not count
            visit.clear_at = point
        if near and not visit.record:
            ends = meetings(visit.point, point, self._corners) + [0.0] * (visit.depth >= 0) + [1.0] * (now >= 0)
            if ends:
                visit.touched = (visit.touched or 0.0) + (max(ends) - min(ends)) * (seen.time - visit.time)
        visit.point, visit.time, visit.depth = point, seen.time, now
        return visit

    def follow_inside(self, visit: _Visit, rivals: Sequence[_Visit]) -> Iterator[Change]:
        """It must get a margin away, or else an object that rests on the edge would enter again and again."""
        rivals = rivals if visit.depth < 0 else ()
        if any(_has_settled(rival) for rival in rivals):
            yield self._leave(visit)
            visit.handed_over = True
        elif visit.depth >= -1:
            visit.contrary = 0
            # Just outside, it may be leaving, or a neighbour's. Those seconds wait until that is known.
            if visit.depth >= 0 or (not rivals and visit.time - visit.counted_until > HANDOVER_SECONDS):
                self._count_seconds(visit, visit.time)
        else:
            visit.contrary += 1
            if visit.contrary == SIGHTINGS:
                yield self._leave(visit)

    def follow_outside(self, visit: _Visit, *, held: bool) -> Iterator[Change]:
        """While a neighbour has `held` on to it, it waits to enter."""
        if visit.depth >= visit.handed_over:
            visit.entered_at = visit.entered_at if visit.contrary else visit.time
            visit.contrary, visit.passed = visit.contrary + 1, 0
            visit.glimpse = visit.point if visit.depth > 1 else visit.glimpse
            if visit.contrary >= SIGHTINGS and not held:
                yield self._enter(visit, visit.entered_at, visit.time)
            return
        visit.contrary = 0
        if visit.depth >= -1:
            return
        visit.passed = visit.passed + 1 if visit.passed or self._went_through(visit) else 0
        if visit.passed == SIGHTINGS and self._went_through(visit):
            yield from self._pass_through(visit)
        if visit.passed != 1:
            self._start_afresh(visit)

    def end(self, track: Track) -> Iterator[Change]:
        """At a low frame rate, its only sighting inside or beyond may be its last."""
        visit = self._visits.pop(track.id, None)
        if visit and visit.record:
            yield self._leave(visit)
        elif visit and (visit.passed or visit.depth > 1) and track.value in self._ledger.watched(self.shape):
            yield from self._pass_through(visit)

    def residents(self) -> list[Resident]:
        resting = [visit for visit in self._visits.values() if visit.track.rests]
        return [(self.shape.id, visit.record.id, visit.track.last.box) for visit in resting if visit.record]

    def tally(self, covered: dict[str, float]) -> ZoneTally:
        watched = self._ledger.watched(self.shape)
        counted = [record for record in watched.values() if record.countable]
        present = [
            (visit, watched[visit.record.value].name)
            for visit in self._visits.values()
            if visit.record and visit.record.value in watched and visit.track.present
        ]
        counts = Counter(name for _, name in present)
        return ZoneTally(
            self.shape.name,
            counts={record.name: counts[record.name] for record in counted},
            entries=shown_totals(self.shape, "entries", self._ledger.totals, counted),
            seconds=shown_totals(self.shape, "seconds", self._ledger.totals, counted),
            covered=covered,
            inside=[Visitor(visit.track.id, name, _seconds(visit)) for visit, name in present],
        )

    def _went_through(self, visit: _Visit) -> bool:
        """A flicker comes back, whereas a passer-by goes on: to the far side, or through a corner."""
        if visit.touched is None or visit.clear_at is None:
            return False
        if visit.glimpse is not None and dot(visit.glimpse - visit.clear_at, visit.point - visit.glimpse) > 0:
            return True
        return bool(meetings(visit.clear_at, visit.point, self._corners))

    def _pass_through(self, visit: _Visit) -> Iterator[Change]:
        yield self._enter(visit, visit.time - (visit.touched or 0.0), visit.time)
        yield self._leave(visit)

    def _enter(self, visit: _Visit, since: float, until: float) -> Change:
        record = visit.record = self._ledger.watched(self.shape)[visit.track.value]
        visit.entered_at = visit.counted_until = since
        visit.contrary, visit.handed_over = 0, False
        if not self._residents.claim(self.shape.id, record.id, visit.track.last.box):
            self._ledger.add(self.shape, record, "entries")
        self._count_seconds(visit, until)
        return Change("enter", self.shape.name, visit.track.id, record.name)

    def _leave(self, visit: _Visit) -> Change:
        assert visit.record
        name = self._ledger.watched(self.shape).get(visit.record.value, visit.record).name
        visit.record, visit.contrary = None, 0
        self._start_afresh(visit)
        return Change("exit", self.shape.name, visit.track.id, name, seconds=_seconds(visit))

    def _count_seconds(self, visit: _Visit, until: float) -> None:
        assert visit.record
        self._ledger.add(self.shape, visit.record, "seconds", max(0.0, until - visit.counted_until))
        visit.counted_until = until

    @staticmethod
    def _start_afresh(visit: _Visit) -> None:
        visit.clear_at = visit.point if visit.depth < -1 else None
        visit.touched, visit.glimpse, visit.passed = None, None, 0
        visit.handed_over &= visit.depth >= -1


def follow_zones(zones: Sequence[ZoneCounter], track: Track, seen: Sighting) -> Iterator[Change]:
    """Zones that share an edge settle between them who has the object, so it is never in both."""
    visits = [(zone, visit) for zone in zones if (visit := zone.locate(track, seen))]
    inside, outside = (
        [(zone, visit) for zone, visit in visits if bool(visit.record) == side] for side in (True, False)
    )
    for zone, visit in inside:
        rivals = [other for rival, other in outside if other.depth >= other.handed_over and _comparable(zone, rival)]
        yield from zone.follow_inside(visit, rivals)
    for zone, visit in outside:
        held = any(other.record and other.depth < 0 and _comparable(zone, holder) for holder, other in inside)
        yield from zone.follow_outside(visit, held=held)


def _comparable(first: ZoneCounter, second: ZoneCounter) -> bool:
    return first.shape.anchor == second.shape.anchor


def _has_settled(visit: _Visit) -> bool:
    return visit.contrary >= HANDOVER_SIGHTINGS and visit.time - visit.entered_at >= HANDOVER_SECONDS


def _seconds(visit: _Visit) -> float:
    return round(visit.counted_until - visit.entered_at, 2)
