"""One view over time: its tracks, zones and lines. `cil serve` and `cil predict` share it, so their totals agree."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from cil.runtime.answers.objects.found import FoundObject
from cil.runtime.answers.prediction import Prediction
from cil.runtime.model.manifest import ClassRecord
from cil.runtime.scenes.cover import Cover
from cil.runtime.scenes.doubts import Endings, describe_doubts, note_beginning
from cil.runtime.scenes.gaps import Gaps
from cil.runtime.scenes.identity import identify
from cil.runtime.scenes.layout import Layout, Zone
from cil.runtime.scenes.lines import LineCounter
from cil.runtime.scenes.measuring import frame_size
from cil.runtime.scenes.residents import Resident, Residents
from cil.runtime.scenes.tally import Change, Tally, ZoneTally
from cil.runtime.scenes.totals import Ledger, Totals, describe_totals
from cil.runtime.scenes.track import Sighting, Track
from cil.runtime.scenes.tracking import Tracker
from cil.runtime.scenes.zones import ZoneCounter, follow_zones

_NO_SHAPES = Layout()


class Scene:
    """Takes a segmentation model's predictions, in order, from one thread at a time.

    It adds to `totals`, and shows them. Objects are followed in the layout's pixels, whatever the frames' size.
    """

    def __init__(
        self, layout: Layout = _NO_SHAPES, totals: Totals | None = None, residents: Iterable[Resident] = ()
    ) -> None:
        self._residents = Residents(residents)
        self._ledger = Ledger({} if totals is None else totals)
        self._tracker, self._endings, self._gaps = Tracker(), Endings(self._ledger), Gaps()
        self._zones: list[ZoneCounter] = []
        self._lines: list[LineCounter] = []
        self._covers: dict[tuple[Zone, bytes], Cover] = {}
        self._classes: Sequence[ClassRecord] = ()
        self._prediction: Prediction | None = None
        self._changes: list[Change] = []
        self._identified = _NO_SHAPES
        self.arrange(layout)

    @property
    def doubts(self) -> list[str]:
        """Why the totals may be wrong."""
        return describe_doubts(self._identified.shapes, self._ledger.totals)

    @property
    def in_motion(self) -> bool:
        """Whether a frame that is lost now could cost a count."""
        moving = (not (track.confirmed and track.rests) for track in self._tracker.tracks)
        return bool(self._identified.shapes) and (self._gaps.speed > 0 or any(moving))

    @property
    def residents(self) -> list[Resident]:
        """Those that rest in a zone, or did before an outage. Give them to the scene that follows a restart."""
        return [*self._residents.awaited, *(resident for zone in self._zones for resident in zone.residents())]

    def arrange(self, layout: Layout) -> None:
        """A shape that is renamed, moved or flipped keeps its totals."""
        self.layout = layout
        self._adopt(layout if all(shape.id for shape in layout.shapes) else identify(layout, self._identified))

    def reset(self) -> None:
        self._ledger.totals.clear()

    def update(self, prediction: Prediction, time: float, busy: float = 0.0) -> Tally:
        """`time` is the frame's, in seconds from any start. The engine was `busy` for some of those since the last."""
        frame_wh, layout = frame_size(prediction), self._identified
        if self._prediction and frame_wh != frame_size(self._prediction) and layout.shapes and not layout.drawn_wh:
            self._ledger.doubt("doubt: resized")
        self._follow_step(prediction)
        if (sized := self._identified.used_at(*frame_wh)) is not self._identified:
            self._adopt(sized)
        objects = sized.admitted(prediction.objects, *frame_wh)
        across, down = sized.stretch(*frame_wh)
        self._notice_gap(time, busy, min(frame_wh[0] / across, frame_wh[1] / down))
        boxes = [(x / across, y / down, w / across, h / down) for x, y, w, h in (found.box for found in objects)]
        seen = [Sighting(box, found.value, time) for box, found in zip(boxes, objects, strict=True)]
        ids = self._tracker.update(seen, time)
        self._gaps.note_tracks(self._tracker.tracks)
        for track in self._tracker.ended:
            self._changes += self._ending(track)
        self._endings.note(self._tracker.ended, sized.shapes)
        for track in self._tracker.tracks:
            if track.confirmed:
                self._changes += self._following(track)
        self._residents.give_up(time)
        return self._tally(tuple(replace(found, id=id_) for found, id_ in zip(objects, ids, strict=True)))

    def pass_over(self) -> None:
        """In place of `update`, for a frame that cannot be judged. Tracks bridge a few of them."""
        self._gaps.pass_over()

    def finish(self) -> Tally:
        """End every track, as the end of a recording does."""
        self._endings.note([track for track in self._tracker.tracks if not track.present], self._identified.shapes)
        self._end_tracks(lambda _: True)
        self._gaps.forget_time()
        return self._tally(())

    def interrupt(self) -> Tally:
        """The camera is down or cannot judge. What it shows afterwards is new."""
        self._gaps.note_outage()
        self._lose_tracks()
        return self.finish()

    def totals(self) -> dict[str, Any]:
        """For JSON."""
        return describe_totals(self._identified, self._ledger.totals, self._classes)

    def _adopt(self, layout: Layout) -> None:
        earlier, self._identified = self._identified, layout
        if earlier.drawn_wh and layout.drawn_wh not in (None, earlier.drawn_wh):
            self._end_tracks(lambda _: True)  # they are in other pixels
        zones = {zone.shape.id: zone for zone in self._zones}
        self._zones = [zones.get(zone.id) or ZoneCounter(zone, self._ledger, self._residents) for zone in layout.zones]
        for counter, zone in zip(self._zones, layout.zones, strict=True):
            counter.reshape(zone)
        lines = {(line.shape.id, line.shape.points, line.shape.anchor): line for line in self._lines}
        self._lines = [
            lines.get((line.id, line.points, line.anchor)) or LineCounter(line, self._ledger) for line in layout.lines
        ]
        for line_counter, line in zip(self._lines, layout.lines, strict=True):
            line_counter.shape = line
        self._ledger.follow(self._classes)
        self._covers = {}

    def _follow_step(self, prediction: Prediction) -> None:
        """After an undo, the next class gets the same mask value, and must not inherit tracks."""
        self._prediction = prediction
        if prediction.classes is self._classes:
            return
        kept = {(record.value, record.id) for record in prediction.classes if record.countable}
        lost = {record.value for record in self._classes if (record.value, record.id) not in kept}
        self._end_tracks(lambda track: track.value in lost)
        self._classes = prediction.classes
        self._adopt(identify(self._identified, self._identified, self._classes))

    def _notice_gap(self, time: float, busy: float, view_side: float) -> None:
        gap = self._gaps.before(time, busy, view_side)
        if gap.ends_tracks:
            self._lose_tracks()
        if gap.doubtful and self._identified.shapes:
            self._ledger.doubt("doubt: outage")

    def _lose_tracks(self) -> None:
        self._residents.expect(resident for zone in self._zones for resident in zone.residents())
        self._end_tracks(lambda _: True)

    def _end_tracks(self, ends: Callable[[Track], bool]) -> None:
        for track in list(filter(ends, self._tracker.tracks)):
            self._tracker.tracks.remove(track)
            self._changes += self._ending(track)

    def _following(self, track: Track) -> Iterator[Change]:
        news, track.news = track.news, []
        if len(news) > 1:  # it has just been confirmed
            note_beginning(news[0], news[1], self._identified.shapes, self._ledger)
        for seen in news:
            yield from follow_zones(self._zones, track, seen)
            for line in self._lines:
                yield from line.follow(track, seen)

    def _ending(self, track: Track) -> Iterator[Change]:
        counters: list[ZoneCounter | LineCounter] = [*self._zones, *self._lines]
        for counter in counters:
            yield from counter.end(track)

    def _tally(self, objects: tuple[FoundObject, ...]) -> Tally:
        changes, self._changes = self._changes, []
        present = Counter(track.value for track in self._tracker.tracks if track.present)
        return Tally(
            objects,
            counts={record.name: present[record.value] for record in self._classes if record.countable},
            zones=[self._zone_tally(zone) for zone in self._zones],
            lines=[line.tally() for line in self._lines],
            changes=changes,
            increments=self._ledger.take_increments(),
            layout=self._identified,
        )

    def _zone_tally(self, zone: ZoneCounter) -> ZoneTally:
        if (prediction := self._prediction) is None:
            return zone.tally({})
        stretch = prediction.stretch
        key = zone.shape, stretch.row_edges.tobytes() + stretch.column_edges.tobytes()
        if key not in self._covers:
            self._covers = {other: cover for other, cover in self._covers.items() if other[1] == key[1]}
            self._covers[key] = Cover(self._identified.corners(zone.shape, *frame_size(prediction)), stretch)
        shares, watched = self._covers[key].shares(prediction), self._ledger.watched(zone.shape)
        return zone.tally({record.name: shares.get(value, 0.0) for value, record in watched.items()})
