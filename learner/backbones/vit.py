"""DINOv2's forward pass over the same named weights as its graph in export/graphs/vit.py.

It is written out here because importing timm and torchvision would take longer than a small step does.
"""

from collections.abc import Mapping

import torch
import torch.nn.functional as F
from torch import Tensor

from cil.export.graphs.blending import WINDOW
from cil.export.graphs.graph import IMAGENET_MEAN, IMAGENET_STD
from cil.export.graphs.vit import HEAD_WIDTH, NORM_EPSILON, PATCH, Taps, patch_grid, patched_size
from cil.learner.device import Device
from cil.runtime.arrays import Array


class Vit:
    def __init__(
        self, weights: Mapping[str, Array], taps: Taps, device: Device, *, dense: bool, neighbour_share: float = 0
    ) -> None:
        self.taps, self.device, self.dense, self.neighbour_share = taps, device, dense, neighbour_share
        # Matrix products run in low precision. The residual stream and the norms stay in fp32.
        self.weights = {
            name: torch.tensor(value).to(device.where, torch.float32 if _stays_fp32(name) else device.dtype)
            for name, value in weights.items()
        }
        self.mean, self.std = (255 * torch.tensor(v, device=device.where) for v in (IMAGENET_MEAN, IMAGENET_STD))

    @torch.no_grad()
    def __call__(self, images: Tensor) -> Tensor:
        """UINT8 [N, H, W, 3] to fp32 [N, patches, D], or [N, 2·D] unless dense."""
        weights = self.weights
        x = whole_patches((images.to(self.device.where, non_blocking=True) - self.mean) / self.std)
        x = x.to(self.device.dtype).unfold(1, PATCH, PATCH).unfold(2, PATCH, PATCH)
        x = x.flatten(3).flatten(1, 2)  # [N, patches, 3·14·14]
        x = F.linear(x, weights["patch.weight"].flatten(1), weights["patch.bias"])
        x = F.pad(x, (0, 0, 1, 0)) + weights["position"]
        parts = []
        for layer in range(1, max(self.taps) + 1):
            x = self._block(x, str(layer))
            if layer in self.taps:
                parts.append(self._norm(x, "norm")[..., : self.taps[layer]])
        if self.dense:
            parts = [part[:, 1:] for part in parts]
            if self.neighbour_share:
                means = _neighbourhood_means(parts[-1], patch_grid((images.shape[2], images.shape[1])))
                parts[-1] = parts[-1].lerp(means, self.neighbour_share)
            return torch.cat(parts, dim=-1)
        x = torch.cat(parts, dim=-1)
        x = torch.cat([x[:, 0], x[:, 1:].mean(1)], dim=-1)
        return x * x.square().mean(-1, keepdim=True).rsqrt()

    def _block(self, x: Tensor, name: str) -> Tensor:
        y = self._norm(x, f"{name}.norm1").to(self.device.dtype)
        query, key, value = (
            self._linear(y, f"{name}.{part}").unflatten(-1, (-1, HEAD_WIDTH)).transpose(1, 2)  # [N, heads, T, 64]
            for part in ("query", "key", "value")
        )
        y = _attend(query, key, value).transpose(1, 2).flatten(2)
        x = x.addcmul_(self._linear(y, f"{name}.proj"), self.weights[f"{name}.gain1"])
        y = F.gelu(self._linear(self._norm(x, f"{name}.norm2").to(self.device.dtype), f"{name}.fc1"))
        return x.addcmul_(self._linear(y, f"{name}.fc2"), self.weights[f"{name}.gain2"])

    def _linear(self, x: Tensor, name: str) -> Tensor:
        return F.linear(x, self.weights[f"{name}.weight"].T, self.weights[f"{name}.bias"])

    def _norm(self, x: Tensor, name: str) -> Tensor:
        return F.layer_norm(x, x.shape[-1:], self.weights[f"{name}.weight"], self.weights[f"{name}.bias"], NORM_EPSILON)


def whole_patches(images: Tensor) -> Tensor:
    """Stretch float [N, H, W, 3] to the nearest whole number of patches."""
    width, height = patched_size((images.shape[2], images.shape[1]))
    if images.shape[1:3] == (height, width):
        return images
    return F.interpolate(images.permute(0, 3, 1, 2), (height, width), mode="bilinear").permute(0, 2, 3, 1)


def _neighbourhood_means(patches: Tensor, grid_wh: tuple[int, int]) -> Tensor:
    """[N, patches, D] to the same shape, as in export/graphs/blending.py."""
    planes = patches.mT.unflatten(2, grid_wh[::-1])
    return F.avg_pool2d(planes, WINDOW, 1, WINDOW // 2, count_include_pad=False).flatten(2).mT


def _attend(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    if query.is_cpu and query.dtype == torch.bfloat16:
        # On a CPU, plain bf16 products take half the time of the fused kernel.
        return ((query * HEAD_WIDTH**-0.5) @ key.mT).softmax(-1) @ value
    return F.scaled_dot_product_attention(query, key, value)


def _stays_fp32(name: str) -> bool:
    return "norm" in name or "gain" in name or name == "position"
