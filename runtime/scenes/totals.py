"""Totals by the ids of shapes and classes, which outlast their names."""

from collections.abc import Mapping, MutableMapping, Sequence
from typing import Any

from cil.runtime.model.manifest import ClassRecord
from cil.runtime.scenes.layout import Layout
from cil.runtime.scenes.shapes import Doubt, Measure, Shape

Key = tuple[str, str, Measure | Doubt]  # a shape's id, a class's id, and the measure in a line's first direction
Totals = MutableMapping[Key, float]


def shown_totals(
    shape: Shape, measure: Measure, totals: Mapping[Key, float], records: Sequence[ClassRecord]
) -> dict[str, Any]:
    """By class name. Seconds are floats, and all else is whole."""
    amounts = {record.name: totals.get((shape.id, record.id, shape.shown(measure)), 0) for record in records}
    return {
        name: round(float(amount), 2) if measure == "seconds" else round(amount) for name, amount in amounts.items()
    }


def describe_totals(layout: Layout, totals: Mapping[Key, float], classes: Sequence[ClassRecord]) -> dict[str, Any]:
    """For JSON."""
    countable = [record for record in classes if record.countable]

    def describe(shape: Shape, *measures: Measure) -> dict[str, Any]:
        watched = [record for record in shape.watched(classes) if record in countable]
        return {"name": shape.name} | {measure: shown_totals(shape, measure, totals, watched) for measure in measures}

    return {
        "zones": [describe(zone, "entries", "seconds") for zone in layout.zones],
        "lines": [describe(line, "forward", "backward") for line in layout.lines],
    }


class Ledger:
    """Where zones and lines write what they count, and what they doubt."""

    def __init__(self, totals: Totals) -> None:
        self.totals = totals
        self.increments: Totals = {}
        self._classes: Sequence[ClassRecord] = ()
        self._watched: dict[Shape, dict[int, ClassRecord]] = {}

    def follow(self, classes: Sequence[ClassRecord]) -> None:
        self._classes, self._watched = classes, {}

    def watched(self, shape: Shape) -> dict[int, ClassRecord]:
        """By mask value."""
        if shape not in self._watched:
            self._watched[shape] = {record.value: record for record in shape.watched(self._classes)}
        return self._watched[shape]

    def add(self, shape: Shape, record: ClassRecord, measure: Measure, amount: float = 1) -> None:
        if amount:
            self._add((shape.id, record.id, shape.shown(measure)), amount)

    def doubt(self, doubt: Doubt, shape: Shape | None = None) -> None:
        """It is counted among the totals, so that it lasts as long as they do."""
        self._add((shape.id if shape else "", "", doubt), 1)

    def take_increments(self) -> Totals:
        increments, self.increments = self.increments, {}
        return increments

    def _add(self, key: Key, amount: float) -> None:
        for sums in (self.totals, self.increments):
            sums[key] = sums.get(key, 0) + amount
