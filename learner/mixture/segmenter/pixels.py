"""A bounded sample of a step's pixels, with their rows and labels. It lives in memory only."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from cil.export.graphs.pixel_terms import TERMS
from cil.export.graphs.vit import PATCH, patched_size
from cil.learner.method import Step
from cil.learner.mixture.head.head import ONE, Base, Head
from cil.learner.mixture.head.rows import Picture
from cil.learner.mixture.recipe import Recipe
from cil.learner.mixture.segmenter.views import DENIED, IGNORED, View, view_count
from cil.learner.mixture.tuning import Tuning
from cil.runtime.vision.images import resize_labels

# The shares of a view's sample. Each pixel's count undoes its chance, so they change only the noise of a fit.
_EVEN, _CLASSES, _RING, _ALARMS = 0.4, 0.35, 0.25, 0.25
_LEAST_OF_A_CLASS = 0.02
_NEAR_ALARM_LOGIT = -2.0
_DIMMEST, _BRIGHTEST, _CAST = 0.3, 1.4, 0.15


@dataclass(frozen=True)
class Pixels:
    rows: Tensor  # [n, row + 1]
    code: Tensor  # [n] as in a view's mask
    count: Tensor  # [n] how many patches' worth of the step's pixels it stands for
    in_ring: Tensor  # [n] whether it lies just outside a mark
    image: Tensor  # [n] the sample's place in the step
    view: Tensor  # [n]
    patch: Tensor  # [n] equal for the pixels of one patch of one view
    base: Base


class PixelSampler:
    """Rare classes, the pixels around them and false alarms are sampled far more often than they occur."""

    def __init__(self, step: Step, tuning: Tuning, head: Head, generator: torch.Generator) -> None:
        settings, views = step.manifest.settings, view_count(step, tuning)
        total = min(max(tuning.rows_a_view * views, tuning.least_rows), tuning.most_rows)
        self._size_wh, self._labels, self._ring = patched_size(settings.size), len(step.values), tuning.ring
        self._each, self._corrected, self._generator = (
            total / views,
            head.only(step.values[1:] or head.values),
            generator,
        )
        self._head, self._bases = head, list[Base]()
        # With a fixed range, as a thermal camera has, a pixel's level is a measurement.
        self._relit_share = 0 if isinstance(settings.value_range, tuple) else tuning.relit_share
        images = np.array([max(1, step.data.images_with(label)) for label in range(1, self._labels)])
        # A view that shows a class of few images gives it many rows.
        self._class_rows = torch.tensor(_CLASSES * len(step.data.samples) / images / max(1, len(images)))
        # Pages that are never written take no memory.
        self._rows = torch.empty(2 * total, Recipe.of(settings).row_width + 1, device=generator.device)
        self._columns: list[tuple[Tensor, ...]] = []
        self._used = 0

    def add(self, picture: Picture, view: View) -> None:
        device, (width, _) = self._generator.device, self._size_wh
        code = torch.from_numpy(resize_labels(view.mask, self._size_wh).astype(np.int64)).to(device)
        in_ring, code = self._around((code > 0) & (code < self._labels)).flatten(), code.flatten()
        chance = self._chances(picture, code, in_ring)
        chosen = (torch.rand(len(chance), generator=self._generator, device=device) < chance).nonzero()[:, 0]
        if self._used + len(chosen) > len(self._rows):
            self._rows = F.pad(self._rows[: self._used], (0, 0, 0, len(chosen) + self._used // 4))
        rows = self._rows[self._used : self._used + len(chosen)]
        rows[:, :-1], rows[:, -1] = picture.rows(chosen), ONE
        if self._relit_share:
            relit = torch.rand(len(chosen), generator=self._generator, device=device) < self._relit_share
            rows[relit, -1 - TERMS : -1] = picture.relit_terms(chosen[relit], self._other_light())
        self._used += len(chosen)
        self._bases.append({value: logits[chosen] for value, logits in self._head.base_in(picture).items()})
        number = len(self._columns)
        patch = number * len(picture.features) + chosen // width // PATCH * (width // PATCH) + chosen % width // PATCH
        count = view.weight / PATCH**2 / chance[chosen]
        origins = torch.full_like(chosen, view.number), torch.full_like(chosen, number)
        self._columns.append((code[chosen], count, in_ring[chosen], *origins, patch))

    def pixels(self) -> Pixels:
        base = {value: torch.cat([part[value] for part in self._bases]) for value in self._bases[0]}
        code, count, in_ring, image, view, patch = map(torch.cat, zip(*self._columns, strict=True))
        return Pixels(self._rows[: self._used], code, count, in_ring, image, view, patch, base)

    def _other_light(self) -> Tensor:
        """[3] gains. Features hardly change with the light, and pixel terms must not make a class depend on it."""
        level, warmth = torch.rand(2, generator=self._generator, device=self._generator.device)
        gain = _DIMMEST * (_BRIGHTEST / _DIMMEST) ** level
        return gain * (1 + _CAST * (2 * warmth - 1) * level.new_tensor([1, 0, -1]))

    def _around(self, marked: Tensor) -> Tensor:
        near, side = marked, 2 * self._ring + 1
        for axis in (0, 1):
            sums = F.pad(near.transpose(axis, 1).int(), (self._ring + 1, self._ring)).cumsum(1)
            near = (sums[:, side:] > sums[:, :-side]).transpose(axis, 1)
        return near & ~marked

    def _chances(self, picture: Picture, code: Tensor, in_ring: Tensor) -> Tensor:
        labels = self._labels
        alarms = code == labels + DENIED
        if self._corrected.values and (code == 0).any():
            alarms |= (code == 0) & (self._corrected.logits_in(picture).amax(1) > _NEAR_ALARM_LOGIT)
        rows = F.pad(self._class_rows.clamp(min=_LEAST_OF_A_CLASS), (1, DENIED + 1)).float().to(code.device)
        shares = (rows / code.bincount(minlength=len(rows)).clamp(min=1))[code] + _EVEN / len(code)
        for share, place in (_RING, in_ring), (_ALARMS, alarms):
            shares += share * place / place.sum().clamp(min=1)
        return (self._each * shares).clamp(max=1) * (code != labels + IGNORED)
