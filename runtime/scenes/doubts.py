"""Noticing when an object could not be followed, so that a wrong total does not look like a right one."""

from collections.abc import Sequence

from cil.runtime.scenes.geometry import depth, meetings
from cil.runtime.scenes.shapes import Line, Shape, Zone
from cil.runtime.scenes.totals import Ledger
from cil.runtime.scenes.track import Track

OUTAGE = "Frames were lost while objects moved, so these may have been missed or counted twice."
RESIZED = "The frame changed its size, and the shapes kept their pixels. Give the size they were drawn on as `frame`."
TOO_FAST = "may have missed an object that moved too fast to be tracked. Raise the frame rate, or widen the view."
LOST = "may have missed an object that was lost just before it. Put it where objects are in plain view."


def doubt_ending(track: Track, shapes: Sequence[Shape], ledger: Ledger) -> None:
    for shape in shapes:
        if track.value not in ledger.watched(shape):
            continue
        last = shape.anchor_of(track.last.box)
        if track.leapt and not track.confirmed:
            inside = isinstance(shape, Zone) and depth(last, shape.corners) >= 0
            if inside or meetings(shape.anchor_of(track.news[0].box), last, shape.corners):
                ledger.doubt(f"{shape.title} {TOO_FAST}")
        elif track.confirmed and isinstance(shape, Line) and meetings(last, last + _next_stride(track), shape.corners):
            ledger.doubt(f"{shape.title} {LOST}")


def _next_stride(track: Track) -> complex:
    """Where it was heading, for a second or for its own size."""
    return track.velocity / max(1.0, abs(track.velocity) / track.size)
