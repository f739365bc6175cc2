"""Noticing when an object could not be followed, so that a wrong total does not look like a right one."""

from collections.abc import Mapping, Sequence

from cil.runtime.scenes.geometry import depth, meetings
from cil.runtime.scenes.shapes import Doubt, Shape, Zone
from cil.runtime.scenes.totals import Key, Ledger
from cil.runtime.scenes.track import MEMORY_FRAMES, MEMORY_SECONDS, Sighting, Track
from cil.runtime.scenes.tracking import MAX_LEAP

_OF_THE_VIEW: dict[Doubt, str] = {
    "doubt: outage": "Frames were lost or could not be judged, so objects may have been missed or counted twice.",
    "doubt: resized": "The frame changed its size, and the shapes kept their pixels. "
    "Give the size they were drawn on as `frame`.",
}
_OF_A_SHAPE: dict[Doubt, str] = {
    "doubt: untracked": "may have missed an object that moved too fast, or was found too seldom, to be tracked. "
    "Raise the frame rate, widen the view, or teach such frames.",
    "doubt: lost": "may have missed an object that was lost, or first seen, right beside it. "
    "Put it where whole objects are in plain view.",
}


def describe_doubts(shapes: Sequence[Shape], totals: Mapping[Key, float]) -> list[str]:
    causes = {("", doubt): words for doubt, words in _OF_THE_VIEW.items() if shapes}
    causes |= {(shape.id, doubt): f"{shape.title} {words}" for shape in shapes for doubt, words in _OF_A_SHAPE.items()}
    return [
        words if times == 1 else f"{words} This happened {times:,} times."
        for (shape_id, doubt), words in causes.items()
        if (times := round(totals.get((shape_id, "", doubt), 0)))
    ]


def note_beginning(first: Sighting, second: Sighting, shapes: Sequence[Shape], ledger: Ledger) -> None:
    """Doubts a shape that a new track has just left behind, or would have been before one step earlier."""
    for shape in shapes:
        start, then = shape.anchor_of(first.box), shape.anchor_of(second.box)
        departs = abs(then - start) > second.margin and not _is_inside(then, shape)
        was_there = _is_inside(start, shape) or meetings(2 * start - then, start, shape.corners)
        if departs and was_there and second.value in ledger.watched(shape):
            ledger.doubt("doubt: lost", shape)


class Endings:
    """Doubts a shape that an object may have passed while it had no track."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._strays: list[list[Track]] = []  # by frame, lately: tracks that ended before they were confirmed

    def note(self, ended: Sequence[Track], shapes: Sequence[Shape]) -> None:
        """Once for each frame."""
        for shape in shapes:
            for track in (track for track in ended if track.value in self._ledger.watched(shape)):
                if track.confirmed and _was_heading_through(track, shape):
                    self._ledger.doubt("doubt: lost", shape)
                elif not track.confirmed and self._strayed_through(track, shape):
                    self._ledger.doubt("doubt: untracked", shape)
        self._strays = [*self._strays[-MEMORY_FRAMES:], [track for track in ended if not track.confirmed]]

    def _strayed_through(self, track: Track, shape: Shape) -> bool:
        """By a leap that nothing bore out, or from where a like stray was seen just before."""
        last = shape.anchor_of(track.last.box)
        earlier = [other.last for frame in self._strays for other in frame if other.value == track.value]
        starts = [seen for seen in earlier if abs(seen.centre - track.last.centre) < MAX_LEAP * track.size]
        starts += track.news[:1] * track.leapt
        return any(
            _is_inside(last, shape) or meetings(shape.anchor_of(seen.box), last, shape.corners) for seen in starts
        )


def _was_heading_through(track: Track, shape: Shape) -> bool:
    """Within the time for which it was awaited."""
    last = shape.anchor_of(track.last.box)
    ahead = last + track.velocity * MEMORY_SECONDS
    return not (track.rests or _is_inside(last, shape)) and bool(meetings(last, ahead, shape.corners))


def _is_inside(point: complex, shape: Shape) -> bool:
    return isinstance(shape, Zone) and depth(point, shape.corners) >= 0
