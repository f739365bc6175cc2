"""Each pixel's colour and local contrast. Its twin in the graph is export/graphs/pixel_terms.py."""

import torch
import torch.nn.functional as F
from torch import Tensor

from cil.export.graphs import pixel_terms as fixed
from cil.export.graphs.upsampling import CELL


def pixel_terms(planes: Tensor, pixels: Tensor) -> Tensor:
    """Of `planes` [3, H, W] in levels of 255, at the flat indices `pixels` [n]: [n, TERMS]."""

    def mixed(matrix: Tensor, x: Tensor) -> Tensor:
        return torch.einsum("tc,chw->thw", matrix, x)[None]

    def stretched(cells: Tensor) -> Tensor:
        return F.interpolate(cells, scale_factor=CELL, mode="bilinear")

    colours = mixed(planes.new_tensor(fixed.COLOURS), planes)
    side, grey = fixed.SURROUND_CELLS, colours[:, :1]
    surround = stretched(F.avg_pool2d(F.avg_pool2d(colours, CELL), side, 1, side // 2, count_include_pad=False))
    padded = F.pad(grey, (fixed.FILTER_SIDE // 2,) * 4, mode="replicate")
    filtered = F.conv2d(padded, planes.new_tensor(fixed.grey_filters()))
    fine, coarse, lines = filtered[:, :1], filtered[:, 1:2], filtered[:, 2:]
    terms = [
        colours - planes.new_tensor(fixed.MID_GREY),
        colours - surround,
        (fine - surround[:, :1]).abs(),
        grey - fine,
        fine - coarse,
        stretched(F.avg_pool2d((grey - coarse).abs(), CELL)),
        lines.amax(1, keepdim=True),
        lines.amin(1, keepdim=True),
        mixed(planes.new_tensor(fixed.HUES), (planes + fixed.DARKEST).log()),
    ]
    chosen = torch.cat([term[0].flatten(1)[:, pixels] for term in terms]).T
    return fixed.BOUND * (chosen * planes.new_tensor(fixed.SCALES / fixed.BOUND).flatten()).tanh()
