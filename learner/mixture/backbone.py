"""The frozen backbone of one model."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from cil.export.graph import stored_weights
from cil.export.vit import patch_grid, vit_graph
from cil.learner.device import Device
from cil.learner.dinov2 import fit_dinov2
from cil.learner.mixture.recipe import Recipe
from cil.learner.pretrained import load_pretrained
from cil.learner.resident import Resident
from cil.learner.vit import Vit
from cil.runtime.arrays import Array, Pixels
from cil.runtime.folder import Snapshot
from cil.runtime.manifest import Role, Settings

Extra = TypeVar("Extra")
_BATCH_PATCHES = {"cpu": 600, "cuda": 10_000}  # a CPU is fastest while one batch fits in its cache


class Backbone:
    def __init__(
        self,
        settings: Settings,
        previous: Snapshot | None,
        device: Device,
        local: Path | None = None,
        resident: Resident | None = None,
    ) -> None:
        self._settings, self._previous, self._device, self._local = settings, previous, device, local
        self._resident, self._latest = resident or Resident(), Resident()
        self._recipe, self._dense = Recipe.of(settings), settings.task == "segmentation"

    @cached_property
    def weights(self) -> dict[str, Array]:
        if self._previous:
            return stored_weights(self._previous.read("backbone"))
        return fit_dinov2(load_pretrained(self._settings.backbone, self._local), self._settings.size)

    def new_objects(self) -> dict[Role, bytes]:
        if self._previous:
            return {}
        taps, share = self._recipe.taps, self._recipe.neighbour_share
        graph = vit_graph(self.weights, self._settings.size, taps, dense=self._dense, neighbour_share=share)
        return {"backbone": graph}

    def features(self, items: Iterable[tuple[Pixels, Extra]]) -> Iterator[tuple[Tensor, Extra]]:
        """Each image's features, in the device's own precision. The extras pass through."""
        network, items = self.network, iter(items)
        across, down = patch_grid(self._settings.size)
        while batch := list(islice(items, max(1, _BATCH_PATCHES[self._device.where.type] // (across * down)))):
            images = torch.from_numpy(np.stack([image for image, _ in batch]))
            features = network(images.pin_memory() if self._device.where.type == "cuda" else images)
            yield from zip(features, (extra for _, extra in batch), strict=True)

    @cached_property
    def network(self) -> Vit:
        """On the device, in its own precision."""
        if self._previous is None:
            return self._network(self._device)
        version = self._previous.manifest.objects["backbone"], self._device
        return self._resident.get("backbone", version, lambda: self._network(self._device))

    @property
    def checked_features(self) -> Callable[[Pixels], Array] | None:
        """For `Outcome.features`."""
        return None if self._previous is None else lambda images: self.reference_features(images).numpy()

    def reference_features(self, images: Pixels) -> Tensor:
        """On the CPU. A new backbone's are exact, because its graph is checked against them."""
        digest = hashlib.sha256(np.ascontiguousarray(images)).digest()
        network = self.network if self._previous else self.exact
        # Kept, because a GPU need not give the same numbers twice, and the check compares two uses of them.
        return self._latest.get("features", digest, lambda: network(torch.tensor(images)).cpu())

    @cached_property
    def exact(self) -> Vit:
        """In fp32 on the CPU, where no product is silently rounded."""
        return self._network(Device(torch.device("cpu"), torch.float32))

    def _network(self, device: Device) -> Vit:
        taps, share = self._recipe.taps, self._recipe.neighbour_share
        return Vit(self.weights, taps, device, dense=self._dense, neighbour_share=share)
