"""What one fixed camera keeps from frame to frame, so that the backbone runs only on the patches that changed."""

import math
import time
import weakref
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np

from cil.runtime.arrays import Pixels
from cil.runtime.engines.backend import NEXT, Stage
from cil.runtime.engines.changes import REFRESH_SECONDS as REFRESH_SECONDS
from cil.runtime.engines.changes import ChangeRule, Changes
from cil.runtime.engines.engine import Answer, Engine

MAX_KEPT_PATCHES = 8_000  # of one camera, at 41 kB each with DINOv2-S. Further tiles get the whole pass
GPU_SHARES = (1 / 16, 1 / 8, 1 / 4, 1 / 2, 1)  # of the patches. A GPU sets itself up for each new shape


@dataclass
class _Work:
    """On one frame, in tiles."""

    tiles: int = 0
    computed: float = 0.0
    changed: int = 0

    def add(self, computed: float, *, changed: bool) -> None:
        self.tiles, self.computed, self.changed = self.tiles + 1, self.computed + computed, self.changed + changed


class Reuse:
    """Give it one camera's frames in order, from one thread at a time. It may go on from one step to the next."""

    def __init__(self, refresh_seconds: float = REFRESH_SECONDS, *, rule: ChangeRule | None = None) -> None:
        self._rule = rule or ChangeRule(refresh_seconds)
        self._layout: Hashable = None
        self._tiles: list[_Tile] = []
        self._work = _Work()

    @property
    def computed(self) -> float:
        """The share of the newest frame's patches that went through the backbone."""
        return self._work.computed / self._work.tiles

    @property
    def still(self) -> bool:
        """Whether none of the newest frame's patches had changed."""
        return not self._work.changed

    def runner(self, engine: Engine, layout: Hashable, clock: float | None = None) -> Callable[[Pixels], Answer]:
        """In place of `engine.run`, for one frame's tiles in order. `layout` stands for where those tiles lie."""
        if (layout := (layout, engine.name, engine.trunk.graph_hash)) != self._layout:
            self._layout, self._tiles = layout, []
        self._work, numbers, now = _Work(), count(), time.monotonic() if clock is None else clock
        grid_wh, stage = engine.trunk.grid_wh, engine.trunk.partial()

        def run(view: Pixels) -> Answer:
            number = next(numbers)
            if stage is None or number >= max(1, MAX_KEPT_PATCHES // math.prod(grid_wh)):
                self._work.add(1, changed=True)
                return engine.run(view)
            if number == len(self._tiles):
                self._tiles.append(_Tile(Changes(grid_wh, self._rule)))
            return self._tiles[number].run(engine, stage, view, now, self._work)

        return run


class _Tile:
    def __init__(self, changes: Changes) -> None:
        self._changes = changes
        self._kept: dict[str, Any] = {}  # the partial graph's state, on the engine's device
        self._current = False  # whether that state goes with what `changes` has seen
        self._restless = False  # the last frame needed the whole pass
        self._last: tuple[weakref.ref[Engine], Answer] | None = None

    def run(self, engine: Engine, stage: Stage, view: Pixels, clock: float, work: _Work) -> Answer:
        trunk, patches = engine.trunk, self._changes.patches
        with trunk.turn:
            tensors = trunk.resize(view)
            image = tensors["image"]
            image = image if isinstance(image, np.ndarray) else engine.backend.download(image)
            ranked, needed, changed = self._changes.choose(image[0], clock)
            was_restless, self._restless = self._restless, needed == patches
            if was_restless and self._restless:  # the stored graph is a little faster, and keeps nothing
                self._current, tensors = False, tensors | trunk.backbone(tensors)
            elif self._current and not needed and self._last and self._last[0]() is engine:
                work.add(0, changed=False)
                return self._last[1]
            else:
                needed = _on_offer(needed, patches, engine.backend.on_gpu) if self._current else patches
                tokens = np.append(0, 1 + np.sort(ranked[:needed])).astype(np.int32)
                self._changes.begin(ranked[:needed])
                outputs = stage(tensors | self._kept | {"tokens": tokens})
                self._current, tensors = True, tensors | {"features": outputs.pop("features")}
                self._kept = {name.removesuffix(NEXT): tensor for name, tensor in outputs.items()}
            self._changes.note(ranked[:needed])
            work.add(needed / patches, changed=changed)
            self._last = None  # it is out of date, even if the head is cut short
            self._last = weakref.ref(engine), engine.answer(tensors)
        return self._last[1]


def _on_offer(needed: int, patches: int, on_gpu: bool) -> int:
    return next(math.ceil(share * patches) for share in GPU_SHARES if share * patches >= needed) if on_gpu else needed
