"""The frozen backbone of one model."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from cil.export.graphs.graph import stored_weights
from cil.export.graphs.vit import patch_grid, vit_graph
from cil.learner.backbones.dinov2 import fit_dinov2
from cil.learner.backbones.vit import Vit
from cil.learner.device import Device
from cil.learner.mixture.recipe import Recipe
from cil.learner.pretrained import load_pretrained
from cil.learner.resident import PREPARED, Resident, picture_key
from cil.runtime.arrays import Array, Pixels
from cil.runtime.model.folder import Snapshot
from cil.runtime.model.manifest import Role, Settings

Extra = TypeVar("Extra")
MOST_PREPARED = 192  # pictures; at the default size they take 290 MB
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
        name, size = self._settings.backbone, self._settings.size
        return self._resident.get(
            "weights", self._version, lambda: fit_dinov2(load_pretrained(name, self._local), size)
        )

    @property
    def _version(self) -> Hashable:
        if self._previous:
            return self._previous.manifest.objects["backbone"], self._device
        return self._settings.backbone, self._settings.size, self._dense, repr(self._recipe), self._local, self._device

    @property
    def _prepared(self) -> dict[bytes, Tensor]:
        return self._resident.get(PREPARED, self._version, dict)

    def prepare(self, image: Pixels) -> None:
        """Keep the features of an image at the model's size for the coming step."""
        if (digest := picture_key(image)) not in self._prepared:
            if len(self._prepared) >= MOST_PREPARED:
                del self._prepared[next(iter(self._prepared))]
            self._prepared[digest] = self.network(torch.tensor(image[None]))[0]

    def new_objects(self) -> dict[Role, bytes]:
        if self._previous:
            return {}
        taps, share = self._recipe.taps, self._recipe.neighbour_share
        graph = vit_graph(self.weights, self._settings.size, taps, dense=self._dense, neighbour_share=share)
        return {"backbone": graph}

    def features(self, items: Iterable[tuple[Pixels, Extra]]) -> Iterator[tuple[Tensor, Extra]]:
        """Each image's features, in the device's own precision. The extras pass through."""
        items, (across, down) = iter(items), patch_grid(self._settings.size)
        while batch := list(islice(items, max(1, _BATCH_PATCHES[self._device.where.type] // (across * down)))):
            features = self._run(np.stack([image for image, _ in batch]))
            for own, (image, extra) in zip(features, batch, strict=True):
                self._resident.show(image, own)
                yield own, extra

    def _run(self, images: Pixels) -> Tensor:
        ready = [self._prepared.get(picture_key(image)) if self._prepared else None for image in images]
        batch = torch.tensor(images[[features is None for features in ready]])
        fresh = iter(
            self.network(batch.pin_memory() if self._device.where.type == "cuda" else batch) if len(batch) else ()
        )
        return torch.stack([next(fresh) if features is None else features for features in ready])

    @cached_property
    def network(self) -> Vit:
        """On the device, in its own precision."""
        if self._previous:
            self._resident.drop("weights")
        return self._resident.get("backbone", self._version, lambda: self._network(self._device))

    @property
    def checked_features(self) -> Callable[[Pixels], Array] | None:
        """For `Outcome.features`."""
        return None if self._previous is None else lambda images: self.reference_features(images).numpy()

    def reference_features(self, images: Pixels) -> Tensor:
        """On the CPU. A new backbone's are exact, because its graph is checked against them."""

        def compute() -> Tensor:
            return self._run(images).cpu() if self._previous else self.exact(torch.tensor(images))

        # Kept, because a GPU need not give the same numbers twice, and the check compares two uses of them.
        return self._latest.get("features", picture_key(images), compute)

    @cached_property
    def exact(self) -> Vit:
        """In fp32 on the CPU, where no product is silently rounded."""
        return self._network(Device(torch.device("cpu"), torch.float32))

    def _network(self, device: Device) -> Vit:
        taps, share = self._recipe.taps, self._recipe.neighbour_share
        return Vit(self.weights, taps, device, dense=self._dense, neighbour_share=share)
