"""A bounded sample of a step's whole views, for learning to draw masks. It lives in memory only."""

import heapq
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from cil.export.graphs.vit import patched_size
from cil.learner.data.dataset import Dataset
from cil.learner.mixture.segmenter.views import View
from cil.runtime.vision.images import resize_labels

LEAST_PATCHES, PATCHES_A_CLASS, MOST_PATCHES = 28_000, 2_500, 100_000
LEAST_VIEWS = 8
_EMPTY_VIEW = 0.3  # the priority of a view without classes, beside one with a class that every image shows
_ZOOMED = 0.5


@dataclass(frozen=True, order=True)
class WholeView:
    priority: float
    features: Tensor = field(compare=False)  # [patches, D] fp16
    image: Tensor = field(compare=False)  # [H, W, 3] UINT8
    mask: Tensor = field(compare=False)  # [H, W] at a whole number of patches
    is_zoomed: bool = field(compare=False)
    number: int = field(compare=False)  # of its image
    rarest_label: int = field(compare=False)
    partly_marked: tuple[int, ...] = field(compare=False)  # labels that may also lie in its unmarked pixels


class ViewSampler:
    """Views of rare classes are the likeliest to stay."""

    def __init__(self, data: Dataset, size_wh: tuple[int, int], seed: int) -> None:
        self._size_wh, self._rng = patched_size(size_wh), np.random.default_rng(seed)
        images = Counter(label for sample in data.samples for label in sample.labels)
        self._rarity = np.array([0, *(1 / max(images[label], 1) for label in range(1, len(data.names))), 0, 0])
        self._least = _EMPTY_VIEW / len(data.samples)
        self._patches = min(LEAST_PATCHES + PATCHES_A_CLASS * (len(data.names) - 2), MOST_PATCHES)
        self.views: list[WholeView] = []

    def add(self, features: Tensor, view: View) -> None:
        mask = resize_labels(view.mask, self._size_wh)
        shown = np.bincount(mask.ravel(), minlength=len(self._rarity)) > 0
        rarity = max(self._rarity[shown].sum(), self._least) * (_ZOOMED if view.cut.is_zoomed else 1)
        pixels = torch.tensor(view.image), torch.from_numpy(mask.astype(np.int16))
        priority, rarest = rarity / (1 - self._rng.random()), int((self._rarity * shown).argmax())
        kept = WholeView(
            priority, features.half(), *pixels, view.cut.is_zoomed, view.number, rarest, view.sample.partly_marked
        )
        has_room = len(self.views) < max(LEAST_VIEWS, self._patches // len(features))
        (heapq.heappush if has_room else heapq.heappushpop)(self.views, kept)
