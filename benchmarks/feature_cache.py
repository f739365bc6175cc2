"""Remembering the backbone's answers on disk, so that many protocols cost one pass over the images.

Only benchmarks do this. The cache holds features of single images, which cil itself never keeps.
"""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from cil.learner.backbones.vit import Vit
from cil.runtime.arrays import Array


def remembered(folder: Path, key: bytes, compute: Callable[[], Array]) -> Array:
    path = folder / f"{hashlib.sha256(key).hexdigest()}.npy"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        np.save(unfinished := folder / f"{os.getpid()}.npy", compute())
        unfinished.replace(path)
    return np.asarray(np.load(path))


def remember_features(folder: Path) -> None:
    """From now on, in this process."""
    forward = Vit.__call__

    def cached(network: Vit, images: Tensor) -> Tensor:
        name = f"{network.taps} {network.dense} {network.neighbour_share} {network.device} {images.shape[1:]}".encode()
        name += network.weights["norm.weight"].cpu().numpy().tobytes()

        def one(image: Tensor) -> Array:
            return remembered(
                folder, name + image.numpy().tobytes(), lambda: forward(network, image[None])[0].cpu().numpy()
            )

        return torch.from_numpy(np.stack([one(image) for image in images])).to(network.device.where)

    setattr(Vit, "__call__", cached)  # noqa: B010
