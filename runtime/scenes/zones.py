"""Who is inside a zone, for how long, and how much of it each class covers."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from cil.runtime.arrays import Array, Labels
from cil.runtime.scenes.layout import Zone, margin_of
from cil.runtime.scenes.tally import Change, Visitor, ZoneTally
from cil.runtime.scenes.tracking import Track

SIGHTINGS = 2  # in a row, to enter or to leave


@dataclass
class _Visit:
    track: Track
    inside: bool = False
    contrary: int = 0  # sightings in a row that say otherwise
    entered_at: float = 0.0
    last_inside_at: float = 0.0
    before: complex | None = None  # where it last stood outside
    glimpse: complex | None = None  # where it stood well inside, if that is its only sighting there

    @property
    def seconds(self) -> float:
        return self.last_inside_at - self.entered_at


class ZoneCounter:
    def __init__(self, zone: Zone) -> None:
        self.shape = zone
        self._starts = np.array(zone.corners)
        self._edges = np.roll(self._starts, -1) - self._starts
        self._visits: dict[int, _Visit] = {}  # by track id
        self._entries: Counter[int] = Counter()  # by mask value
        self._past_seconds: defaultdict[int, float] = defaultdict(float)
        self._labels: Labels | None = None
        self._pixels: Array = np.zeros(0, np.intp)  # the zone's, as indices into flattened labels
        self._shares: Array = np.zeros(0)

    def update(self, tracks: Sequence[Track]) -> Iterator[Change]:
        """`tracks` are all that have not ended."""
        for track_id in sorted(self._visits.keys() - {track.id for track in tracks}):
            if (visit := self._visits.pop(track_id)).inside:
                yield self._leave(visit)
        seen = [track for track in tracks if not track.misses and self.shape.watches(track.found.name)]
        points = [self.shape.anchor_of(track.found) for track in seen]
        for track, point, depth in zip(seen, points, self._depths(np.array(points, complex)), strict=True):
            visit = self._visits.setdefault(track.id, _Visit(track))
            follow = self._follow_inside if visit.inside else self._follow_outside
            yield from follow(visit, point, depth / margin_of(track.found))

    def forget(self, value: int) -> None:
        self._entries.pop(value, None)
        self._past_seconds.pop(value, None)
        self._visits = {key: visit for key, visit in self._visits.items() if visit.track.found.value != value}

    def tally(self, labels: Labels, classes: Mapping[int, str], countable: Mapping[int, str]) -> ZoneTally:
        counted = {value: name for value, name in countable.items() if self.shape.watches(name)}
        visits = [visit for visit in self._visits.values() if visit.inside]
        present = [visit for visit in visits if visit.track.present]
        counts, seconds = Counter(visit.track.found.value for visit in present), self._past_seconds.copy()
        for visit in visits:
            seconds[visit.track.found.value] += visit.seconds
        shares = dict(enumerate(self._covered_shares(labels).tolist()))
        return ZoneTally(
            self.shape.name,
            counts={name: counts[value] for value, name in counted.items()},
            entries={name: self._entries[value] for value, name in counted.items()},
            seconds={name: round(seconds[value], 2) for value, name in counted.items()},
            covered={name: round(shares.get(v, 0.0), 4) for v, name in classes.items() if self.shape.watches(name)},
            inside=[Visitor(visit.track.id, visit.track.found.name, round(visit.seconds, 2)) for visit in present],
        )

    def _follow_outside(self, visit: _Visit, point: complex, depth: float) -> Iterator[Change]:
        """`depth` is in margins, and negative outside the zone."""
        if depth >= 0:
            visit.contrary, visit.last_inside_at = visit.contrary + 1, visit.track.seen_at
            if visit.contrary == 1:
                visit.entered_at, visit.glimpse = visit.track.seen_at, point if depth > 1 else None
            if visit.contrary == SIGHTINGS:
                yield self._enter(visit)
            return
        # At a low frame rate, one sighting may be all there is. A flicker comes back, whereas a passer-by goes on.
        if visit.glimpse is not None and visit.before is not None:
            approach, departure = visit.glimpse - visit.before, point - visit.glimpse
            if (approach.conjugate() * departure).real > 0:
                yield self._enter(visit)
                yield self._leave(visit)
        visit.contrary, visit.before, visit.glimpse = 0, point, None

    def _follow_inside(self, visit: _Visit, point: complex, depth: float) -> Iterator[Change]:
        """It must get a margin away, or else an object that rests on the edge would enter again and again."""
        if depth >= -1:
            visit.contrary, visit.last_inside_at = 0, visit.track.seen_at
            return
        visit.contrary, visit.before = visit.contrary + 1, point
        if visit.contrary == SIGHTINGS:
            yield self._leave(visit)

    def _enter(self, visit: _Visit) -> Change:
        visit.inside, visit.contrary, visit.glimpse = True, 0, None
        self._entries[visit.track.found.value] += 1
        return Change("enter", self.shape.name, visit.track.id, visit.track.found.name)

    def _leave(self, visit: _Visit) -> Change:
        visit.inside, visit.contrary = False, 0
        self._past_seconds[visit.track.found.value] += visit.seconds
        return Change("exit", self.shape.name, visit.track.id, visit.track.found.name, seconds=round(visit.seconds, 2))

    def _depths(self, points: Array) -> list[float]:
        """Each point's distance from the nearest edge: positive inside, negative outside."""
        offsets, lengths = points[:, None] - self._starts, np.abs(self._edges).clip(min=1e-9)
        along = ((offsets * self._edges.conj()).real / lengths**2).clip(0, 1)
        distances = np.abs(offsets - along * self._edges).min(axis=1)
        inside = (points.real[:, None] < self._edge_columns(points.imag)).sum(axis=1) % 2
        return np.where(inside, distances, -distances).tolist()

    def _edge_columns(self, rows: Array) -> Array:
        """[rows, edges]: the x where each edge meets each row, or -inf. Inside, an odd number lie to the right."""
        below_start = rows[:, None] - self._starts.imag
        meets = (below_start < 0) != (below_start < self._edges.imag)
        slopes = self._edges.real / np.where(self._edges.imag == 0, 1, self._edges.imag)
        return np.where(meets, self._starts.real + below_start * slopes, -np.inf)

    def _covered_shares(self, labels: Labels) -> Array:
        """By mask value. A still scene brings the same labels again."""
        if self._labels is None or labels.shape != self._labels.shape:
            self._pixels = self._pixels_inside(*labels.shape)
        if labels is not self._labels:
            values = labels.take(self._pixels)
            self._labels, self._shares = labels, np.bincount(values[values > 0]) / max(1, len(values))
        return self._shares

    def _pixels_inside(self, height: int, width: int) -> Array:
        first_columns = np.ceil(self._edge_columns(np.arange(height) + 0.5) - 0.5).clip(0, width).astype(np.intp)
        edges_begun = np.zeros((height, width + 1), np.uint8)
        np.add.at(edges_begun, (np.arange(height)[:, None], first_columns), 1)
        edges_to_the_right = len(self._edges) - edges_begun[:, :width].cumsum(axis=1)
        return np.flatnonzero(edges_to_the_right % 2)
