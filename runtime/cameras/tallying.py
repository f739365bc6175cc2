"""A camera's scene, joined to its account: lasting totals, and a layout whose ids last too."""

import time
from collections.abc import Sequence
from typing import Any

from cil.runtime.answers.prediction import Prediction
from cil.runtime.cameras.account import VERDICTS, Account, verdict_key
from cil.runtime.model.manifest import ClassRecord
from cil.runtime.scenes.identity import identify
from cil.runtime.scenes.layout import Layout
from cil.runtime.scenes.scene import Scene
from cil.runtime.scenes.tally import Change, Tally
from cil.runtime.scenes.totals import describe_totals
from cil.runtime.video.feed import Frame


class Tallying:
    """Any thread may call it."""

    def __init__(self, layout: Layout, account: Account) -> None:
        self._account, self._standing = account, account.standing
        self._scene = Scene(totals=self._standing.totals, residents=self._standing.residents)
        self.classes: Sequence[ClassRecord] = ()
        self._frame_wh: tuple[int, int] | None = None
        self._changes: list[Change] = []
        self.in_motion = False  # whether losing the next frame could cost a count
        self.tally: Tally | None = None  # the newest, unless its tracks have been ended
        if self._standing.layout and self._standing.layout.shapes:  # it counted before this start
            self._scene.interrupt()
        self.arrange(layout)

    @property
    def doubts(self) -> list[str]:
        with self._account.lock:
            return self._scene.doubts

    def arrange(self, layout: Layout) -> None:
        """It holds from the next frame. A shape that was renamed, moved or flipped keeps its totals."""
        standing = self._standing
        with self._account.lock:
            self.layout = layout = identify(layout, standing.layout, self.classes, self._frame_wh)
            self._scene.arrange(layout)
            names = dict(standing.names) | {shape.id: shape.name for shape in layout.shapes}
            names |= {record.id: record.name for record in self.classes}
            if (layout, names) != (standing.layout, standing.names):
                standing.layout, standing.names, self._account.pressing = layout, names, True

    def follow(self, classes: Sequence[ClassRecord]) -> None:
        if classes is not self.classes:
            with self._account.lock:
                self.classes = classes
                self.arrange(self.layout)

    def update(self, prediction: Prediction, frame: Frame, busy: float) -> Tally | None:
        """None for a classifier's answer."""
        _ = prediction.objects  # they take a while, and need no lock
        with self._account.lock:
            if (frame_wh := (frame.pixels.shape[1], frame.pixels.shape[0])) != self._frame_wh:
                self._frame_wh = frame_wh
                self.arrange(self.layout)
            if not prediction.segments:
                return None
            self.tally = self._noted(self._scene.update(prediction, frame.clock, busy), frame.time)
            return self.tally

    def pass_over(self) -> None:
        with self._account.lock:
            self._scene.pass_over()

    def interrupt(self) -> None:
        """Nobody saw what the objects did next, so their tracks end."""
        with self._account.lock:
            if self.tally:
                self.tally = None
                self._noted(self._scene.interrupt(), time.time())

    def take_changes(self) -> list[Change]:
        with self._account.lock:
            changes, self._changes = self._changes, []
        return changes

    def reset(self) -> None:
        """The history stays, and the triggers' numbers go on."""
        with self._account.lock:
            self._scene.reset()
            self._standing.totals.clear()
            self._standing.since, self._account.pressing = time.time(), True

    def totals(self) -> dict[str, Any]:
        """For JSON. They need no frame."""
        totals: Any = self._standing.totals
        with self._account.lock:
            verdicts = {verdict: round(totals.get(verdict_key(verdict), 0)) for verdict in VERDICTS}
            shapes = describe_totals(self.layout, totals, self.classes)
            return {"since": round(self._standing.since, 3), **shapes, "verdicts": verdicts}

    def _noted(self, tally: Tally, moment: float) -> Tally:
        self._account.note_counts(tally.increments, moment)
        self._changes += tally.changes
        self._standing.residents, self.in_motion = self._scene.residents, self._scene.in_motion
        self._account.pressing |= bool(tally.changes)
        return tally
