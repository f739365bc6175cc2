"""DeepLabv3 with one binary head a class, and none for background."""

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from cil.export.graphs.deeplab import DILATIONS, STRIDE
from cil.learner.training.resnets import FIRST_STAGE, NARROW, resnet18

# The channels of the backbone's last stage, and of the features.
BACKBONES = {
    "resnet101": (2048, 256),
    "resnet50": (2048, 256),
    **{name: (8 * first, 4 * first) for name, first in FIRST_STAGE.items()},
}


def feature_width(backbone: str) -> int:
    return BACKBONES[backbone][1]


class DeepLabV3(nn.Module):
    """Randomly initialised: nothing is downloaded."""

    def __init__(self, backbone: str, classes: int) -> None:
        super().__init__()
        self.backbone: nn.Module = (
            resnet18(backbone, large_stem=True, pool="", stride=STRIDE)
            if backbone in NARROW
            else timm.create_model(backbone, num_classes=0, global_pool="", output_stride=STRIDE)
        )
        for module in self.backbone.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.momentum = 0.01
        channels, self.width = BACKBONES[backbone]
        self.aspp = nn.ModuleList(
            [self._unit(channels, 1), *(self._unit(channels, 3, dilation) for dilation in DILATIONS)]
        )
        self.pooled = self._unit(channels, 1)
        self.project = self._unit(self.width * (len(self.aspp) + 1), 1)
        self.dropout = nn.Dropout(0.1)
        self.neck = self._unit(self.width, 3)
        # While a step trains, its classes have a layer of their own, because they have their own learning rate.
        self.heads = nn.ModuleList([self._heads(classes)])

    def forward(self, images: Tensor) -> Tensor:
        """Normalised [N, 3, H, W] to logits [N, classes, H, W]."""
        return upsample(self.logits(self.features(images)), images)

    def features(self, images: Tensor) -> Tensor:
        return self.decode(self.backbone(images))

    def decode(self, x: Tensor) -> Tensor:
        """The ASPP and the neck, on the backbone's last stage."""
        pooled = self.pooled(x.mean((2, 3), keepdim=True)).expand(-1, -1, *x.shape[2:])
        x = torch.cat([*(branch(x) for branch in self.aspp), pooled], 1).contiguous(memory_format=torch.channels_last)
        features: Tensor = self.neck(self.dropout(self.project(x)))
        return features  # [N, width, H / 16, W / 16], rounded up

    def logits(self, features: Tensor) -> Tensor:
        """[N, width, ...] to [N, classes, ...]."""
        return torch.cat([head(features.movedim(1, -1)) for head in self.heads], -1).movedim(-1, 1)

    def add_heads(self, classes: int) -> None:
        self.heads.append(self._heads(classes))

    def join_heads(self) -> None:
        parts = [head.state_dict() for head in self.heads]
        state = {name: torch.cat([part[name] for part in parts]) for name in ("weight", "bias")}
        joined = nn.Linear(self.width, len(state["bias"]), device=state["bias"].device)
        joined.load_state_dict(state)
        self.heads = nn.ModuleList([joined])

    def _unit(self, channels: int, kernel: int, dilation: int = 1) -> nn.Sequential:
        convolution = nn.Conv2d(
            channels, self.width, kernel, padding=dilation * (kernel // 2), dilation=dilation, bias=False
        )
        nn.init.kaiming_normal_(convolution.weight)
        return nn.Sequential(convolution, nn.BatchNorm2d(self.width), nn.ReLU(inplace=True))

    def _heads(self, classes: int) -> nn.Linear:
        layer = nn.Linear(self.width, classes)  # its bias is uniform in ±1/√width
        nn.init.kaiming_normal_(layer.weight)
        return layer


def upsample(logits: Tensor, like: Tensor) -> Tensor:
    return functional.interpolate(logits, like.shape[-2:], mode="bilinear")


def decide(logits: Tensor) -> Tensor:
    """The best head, counted from 1, or 0 where none is positive."""
    best, head = logits.max(1)
    return (head + 1) * (best > 0)
