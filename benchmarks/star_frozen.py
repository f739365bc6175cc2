"""STAR on a frozen backbone whose outputs are cached, so that one CPU core can train steps of hundreds of iterations.

The losses, the counts, the optimiser and the loop stay cil's own. Only the ASPP, the neck and the heads learn.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from unittest.mock import patch

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn import functional

from cil.learner.data.dataset import Mask, Sample
from cil.learner.star import method
from cil.learner.star.network import BACKBONES, DeepLabV3
from cil.learner.training.augment import Size, flip
from cil.runtime.arrays import Pixels
from cil.runtime.files import write_atomically
from cil.runtime.model.folder import sha256
from cil.runtime.vision.images import resize_image, resize_labels

WIDTH = 64  # of the ASPP and the features. On held-out training images, the published 256 scored no higher


class TrimmedConvolution(nn.Conv2d):
    """A dilated 3×3 convolution that skips the taps which meet only padding. On a small map, most do."""

    def forward(self, x: Tensor) -> Tensor:
        rows, columns = (int(self.dilation[0] < cells) for cells in x.shape[2:])
        kernel = self.weight[:, :, 1 - rows : 2 + rows, 1 - columns : 2 + columns]
        dilation = (self.dilation[0] if rows else 1, self.dilation[1] if columns else 1)
        return functional.conv2d(x, kernel, padding=(rows * dilation[0], columns * dilation[1]), dilation=dilation)


@contextmanager
def frozen_backbone(folder: Path) -> Iterator[None]:
    """Training images must be `shrunk`. They are only flipped, since a crop would never be seen twice."""

    class FrozenDeepLabV3(DeepLabV3):
        def __init__(self, backbone: str, classes: int) -> None:
            super().__init__(backbone, classes)
            self.backbone.requires_grad_(False)
            self.folder = folder / backbone
            self.folder.mkdir(parents=True, exist_ok=True)
            for branch in self.aspp[1:]:
                branch.get_submodule("0").__class__ = TrimmedConvolution

        def features(self, images: Tensor) -> Tensor:
            paths = [self.folder / sha256(image.cpu().numpy().tobytes()) for image in images]
            if missing := [index for index, path in enumerate(paths) if not path.exists()]:
                for index, output in zip(missing, self.backbone.eval()(images[missing]), strict=True):
                    write_atomically(paths[index], safetensors.torch.save({"x": output.permute(1, 2, 0).contiguous()}))
            outputs = torch.stack([safetensors.torch.load(path.read_bytes())["x"] for path in paths])
            return self.decode(outputs.to(images.device).permute(0, 3, 1, 2))

    narrow = {name: (channels, WIDTH) for name, (channels, _) in BACKBONES.items()}
    with patch.dict(BACKBONES, narrow), patch.multiple(method, DeepLabV3=FrozenDeepLabV3, crop_scene=flip):
        yield


def shrunk(sample: Sample, size: Size) -> Sample:
    """At the model's size, and decoded only once."""

    @cache
    def load() -> tuple[Pixels, Mask]:
        image, mask = sample.load()
        return resize_image(image, size), resize_labels(mask, size)

    return replace(sample, load=load, size_wh=size)
