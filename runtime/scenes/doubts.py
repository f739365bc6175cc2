"""Noticing when objects could not be followed, so that a wrong total does not look like a right one."""

from collections.abc import Sequence

from cil.runtime.scenes.geometry import depth, meetings
from cil.runtime.scenes.shapes import Shape, Zone
from cil.runtime.scenes.totals import Ledger
from cil.runtime.scenes.track import Sighting
from cil.runtime.scenes.tracking import Tracker


class Doubter:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    def watch(self, tracker: Tracker, shapes: Sequence[Shape]) -> None:
        for shape in shapes:
            watched = self._ledger.watched(shape)
            for stray in tracker.strays:
                if stray.leapt and stray.value in watched and _passes(shape, stray.news[0], stray.last):
                    self._ledger.doubt(
                        f"{shape.title} may have missed an object that moved too fast to be tracked. "
                        "Raise the frame rate, or widen the view."
                    )

    def gap(self, shapes: Sequence[Shape]) -> None:
        if shapes:
            self._ledger.doubt("Frames were missing while objects moved. They may have been missed or counted twice.")


def _passes(shape: Shape, first: Sighting, second: Sighting) -> bool:
    start, end = shape.anchor_of(first.box), shape.anchor_of(second.box)
    return bool(meetings(start, end, shape.corners)) or (isinstance(shape, Zone) and depth(end, shape.corners) >= 0)
