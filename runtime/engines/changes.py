"""Which patches of a fixed view must go through the backbone again."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PIL import Image

from cil.runtime.arrays import Array, Pixels

REFRESH_SECONDS = 10.0
BLOCKS = 4  # along a patch. A block's mean has little of a pixel's noise, and a speck still shows in it


@dataclass(frozen=True)
class ChangeRule:
    """Changes are in levels of 255. docs/development/reuse.md has the measurements behind these."""

    refresh_seconds: float = REFRESH_SECONDS  # no answer rests on a patch that is older
    batch_share: float = 0.05  # of the patches: a still scene refreshes so many at a time, and rests in between
    noise_multiple: float = 3.0  # of the median patch's change, beyond which a patch has changed
    least_change: float = 3.0  # the bounds of that threshold
    most_change: float = 16.0
    light_change: float = 8.0  # if the median patch has drifted further, the light has changed
    most_share: float = 0.5  # if more patches have changed, the camera has moved


class Choice(NamedTuple):
    ranked: Array  # every patch, the most pressing first
    needed: int  # how many of them must be computed
    changed: bool  # False if they are only due


class Changes:
    """It holds the mean colours of each patch's blocks as they were when the patch was last computed."""

    def __init__(self, grid_wh: tuple[int, int], rule: ChangeRule) -> None:
        self.patches, self._grid_wh, self._rule = grid_wh[0] * grid_wh[1], grid_wh, rule
        self._seen: Array | None = None  # [patches, BLOCKS² · 3]
        self._newest: Array = np.zeros(0)
        self._unfinished = np.zeros(self.patches, bool)  # whose state a run that was cut short has half written
        self._turn, self._owed = 0, 0.0  # the next patch to refresh, and how many should have been
        self._clock = 0.0

    def choose(self, image: Pixels, clock: float) -> Choice:
        """Follow it with `begin` and `note`."""
        rule, blocks = self._rule, self._blocks(image)
        (previous, self._newest), (earlier, self._clock) = (self._newest, blocks), (self._clock, clock)
        everything = Choice(np.arange(self.patches), self.patches, changed=True)
        if self._seen is None or not 0 <= clock - earlier < rule.refresh_seconds:
            return everything
        # A slow drift adds up against what was computed. A faint newcomer stands out best against the last frame.
        drift, jump = (np.abs(blocks - before).max(axis=1) for before in (self._seen, previous))
        needed = self._stands_out(drift) | self._stands_out(jump) | self._unfinished
        if np.median(drift) > rule.light_change or needed.mean() > rule.most_share:
            return everything
        changed, in_turn = bool(needed.any()), np.roll(np.arange(self.patches), -self._turn)
        needed[in_turn[: self._take_owed(clock - earlier, at_once=changed)]] = True
        return Choice(in_turn[np.argsort(~needed[in_turn], kind="stable")], int(needed.sum()), changed)

    def begin(self, patches: Array) -> None:
        """These patches are needed from now on, until they are noted."""
        self._unfinished[patches] = True

    def note(self, computed: Array) -> None:
        """These patches of the newest image have been computed."""
        self._unfinished[computed] = False
        if self._seen is None or len(computed) == self.patches:
            self._seen, self._owed = self._newest.copy(), 0.0
        else:
            self._seen[computed] = self._newest[computed]

    def _take_owed(self, seconds: float, *, at_once: bool) -> int:
        """How many patches have their turn to be refreshed. The turns come early by the longest wait for a batch."""
        batch = max(1.0, self._rule.batch_share * self.patches)
        self._owed += (self.patches + batch) * seconds / self._rule.refresh_seconds
        count = int(self._owed) if at_once or self._owed >= batch else 0
        self._owed, self._turn = self._owed - count, (self._turn + count) % self.patches
        return count

    def _stands_out(self, change: Array) -> Array:
        rule = self._rule
        return change > min(max(rule.noise_multiple * np.median(change), rule.least_change), rule.most_change)

    def _blocks(self, image: Pixels) -> Array:
        across, down = self._grid_wh
        means = np.asarray(Image.fromarray(image).resize((across * BLOCKS, down * BLOCKS), Image.Resampling.BOX))
        return means.reshape(down, BLOCKS, across, -1).swapaxes(1, 2).reshape(self.patches, -1).astype(np.int16)
