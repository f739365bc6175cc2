"""Each pixel's colour and local contrast. Its twin in the graph is export/graphs/pixel_terms.py."""

import torch
import torch.nn.functional as F
from torch import Tensor

from cil.export.graphs import pixel_terms as fixed
from cil.export.graphs.upsampling import CELL


def pixel_terms(planes: Tensor) -> Tensor:
    """[3, H, W] in levels of 255, to [TERMS, H, W]."""
    colours = torch.einsum("tc,chw->thw", planes.new_tensor(fixed.COLOURS), planes)[None]
    surround = _mean(F.avg_pool2d(colours, CELL), fixed.SURROUND_CELLS)
    surround = F.interpolate(surround, scale_factor=CELL, mode="bilinear")
    grey = colours[:, :1]
    fine, coarse = _mean(grey, fixed.FINE), _mean(grey, fixed.COARSE)
    contrasts = torch.cat([colours - surround, (fine - surround[:, :1]).abs()], 1)
    details = torch.cat([grey - fine, fine - coarse, _mean((grey - coarse).abs(), fixed.ROUGH)], 1)
    centred = colours - planes.new_tensor(fixed.MID_GREY)
    return torch.cat([centred, contrasts * fixed.SURROUND_SCALE, details * fixed.DETAIL_SCALE], 1)[0]


def _mean(planes: Tensor, side: int) -> Tensor:
    """Of the pixels that exist in the square around each. Shifted sums are several times as fast as torch's pooling."""
    for axis in (-2, -1):
        length, half = planes.shape[axis], side // 2
        padded = F.pad(planes, (half, half) if axis == -1 else (0, 0, half, half))
        total = padded.narrow(axis, 0, length).clone()
        for shift in range(1, side):
            total += padded.narrow(axis, shift, length)
        places = torch.arange(length, device=planes.device)
        counts = places.clamp(max=half) + 1 + places.flip(0).clamp(max=half)
        planes = total / (counts if axis == -1 else counts[:, None])
    return planes
