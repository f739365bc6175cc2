"""One view over time: its tracks, zones and lines. `cil serve` and `cil predict` share it, so their totals agree."""

from collections import Counter
from typing import Any

import msgspec

from cil.runtime.answers.objects.finding import countable_classes
from cil.runtime.answers.objects.found import FoundObject
from cil.runtime.answers.prediction import Prediction
from cil.runtime.scenes.layout import Layout
from cil.runtime.scenes.lines import LineCounter
from cil.runtime.scenes.tally import Change, Tally
from cil.runtime.scenes.tracking import Tracker
from cil.runtime.scenes.zones import ZoneCounter

_NO_SHAPES = Layout()


class Scene:
    """Takes a segmentation model's predictions, in order, from one thread at a time."""

    def __init__(self, layout: Layout = _NO_SHAPES) -> None:
        self._tracker = Tracker()
        self._zones: list[ZoneCounter] = []
        self._lines: list[LineCounter] = []
        self._prediction: Prediction | None = None
        self.arrange(layout)

    def arrange(self, layout: Layout) -> None:
        """A zone or line that is unchanged keeps its totals."""
        zones, lines = {zone.shape: zone for zone in self._zones}, {line.shape: line for line in self._lines}
        self.layout = layout
        self._zones = [zones.get(zone) or ZoneCounter(zone) for zone in layout.zones]
        self._lines = [lines.get(line) or LineCounter(line) for line in layout.lines]

    def update(self, prediction: Prediction, time: float) -> Tally:
        """`time` is the frame's, in seconds from any start."""
        self._forget_lost_classes(prediction)
        self._prediction = prediction
        objects = self._tracker.update(list(filter(self.layout.admits, prediction.objects)), time)
        return self._tally(objects, self._settle())

    def finish(self) -> Tally:
        """End every track, as the end of a recording does."""
        self._tracker.tracks.clear()
        return self._tally((), self._settle())

    def totals(self) -> dict[str, Any]:
        """What has happened since the start, for JSON."""
        tally = self._tally((), [])
        zones = [{"name": zone.name, "entries": zone.entries, "seconds": zone.seconds} for zone in tally.zones]
        return {"zones": zones, "lines": msgspec.to_builtins(tally.lines)}

    def _settle(self) -> list[Change]:
        return [change for counter in self._counters for change in counter.update(self._tracker.tracks)]

    def _tally(self, objects: tuple[FoundObject, ...], changes: list[Change]) -> Tally:
        if (prediction := self._prediction) is None:
            return Tally(objects, {}, [], [], changes)
        classes = {record.value: record.name for record in prediction.classes}
        countable = countable_classes(prediction.classes)
        present = Counter(track.found.value for track in self._tracker.tracks if track.present)
        return Tally(
            objects,
            counts={name: present[value] for value, name in countable.items()},
            zones=[zone.tally(prediction.labels, classes, countable) for zone in self._zones],
            lines=[line.tally(countable) for line in self._lines],
            changes=changes,
        )

    @property
    def _counters(self) -> list[ZoneCounter | LineCounter]:
        return [*self._zones, *self._lines]

    def _forget_lost_classes(self, prediction: Prediction) -> None:
        """After an undo, the next class gets the same mask value, and must not inherit tracks and totals."""
        if self._prediction is None or self._prediction.classes is prediction.classes:
            return
        kept = {(record.value, record.id) for record in prediction.classes}
        for record in self._prediction.classes:
            if (record.value, record.id) not in kept:
                self._tracker.tracks = [track for track in self._tracker.tracks if track.found.value != record.value]
                for counter in self._counters:
                    counter.forget(record.value)
