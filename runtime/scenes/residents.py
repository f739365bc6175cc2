"""Objects that rested in a zone when the picture was lost. If they are still there, they have not entered again."""

from collections.abc import Iterable, Sequence
from typing import Any

from cil.runtime.scenes.geometry import Box, overlap
from cil.runtime.scenes.track import MEMORY_FRAMES, MEMORY_SECONDS
from cil.runtime.scenes.tracking import SAME_OBJECT_IOU

Resident = tuple[str, str, Box]  # a zone's id, a class's id, and the box in the layout's pixels


class Residents:
    def __init__(self, awaited: Iterable[Sequence[Any]] = ()) -> None:
        self.awaited: list[Resident] = []
        self.expect((zone_id, class_id, tuple(box)) for zone_id, class_id, box in awaited)

    def expect(self, residents: Iterable[Resident]) -> None:
        self.awaited += residents
        self._frames = 0
        self._first_time: float | None = None

    def claim(self, zone_id: str, class_id: str, box: Box) -> bool:
        for resident in self.awaited:
            if resident[:2] == (zone_id, class_id) and overlap(resident[2], box) > SAME_OBJECT_IOU:
                self.awaited.remove(resident)
                return True
        return False

    def give_up(self, time: float) -> None:
        """Call it after each frame. They are awaited for as long as a track would be."""
        self._frames += 1
        self._first_time = time if self._first_time is None else self._first_time
        if self._frames > MEMORY_FRAMES and time - self._first_time > MEMORY_SECONDS:
            self.awaited = []
