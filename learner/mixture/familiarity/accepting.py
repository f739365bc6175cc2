"""Making a flagged image pass. One small place among all good patches would move no prototype, so it gets its own."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from cil.learner.mixture.familiarity.good_parts import GoodParts, Rows, discount
from cil.learner.mixture.familiarity.tuning import GoodTuning

_GROWTH = 1.05


def accepted(
    parts: GoodParts, images: Sequence[Tensor], level: float, worst: int, tuning: GoodTuning, min_images: int
) -> GoodParts:
    """With prototypes that bring the score of each image [tiles, patches, D] down to `level`."""
    tiles = torch.cat(list(images)).float()
    source = torch.cat([torch.full((image[..., 0].numel(),), number) for number, image in enumerate(images)])
    patches = tiles.flatten(0, 1)
    scaled, distances = parts.scaled(patches), parts.distances(patches).amin(1)

    def failing() -> Tensor:
        """Bool: the patches above the level, in the tiles that are above it."""
        by_tile = distances.view(len(tiles), -1)
        by_tile = by_tile / discount(by_tile)
        return ((by_tile > level) & (by_tile.topk(worst).values.mean(1, keepdim=True) > level)).flatten()

    most = max(1, tuning.accepted_prototypes // 2)
    size = max(tuning.least_patches, int(failing().sum()) // most)
    rows, is_free = Rows.none(patches.shape[1]), torch.ones_like(source, dtype=torch.bool)
    while len(rows) < most and (open_ := failing() & is_free).any():
        # No two prototypes share a patch, which their difference might give away.
        gaps = (scaled - scaled[(distances * open_).argmax()]).norm(dim=1).masked_fill(~is_free, torch.inf)
        members = _nearest(gaps, source, size, min_images)
        if len(rows) and not is_free[members].all():
            break
        is_free[members] = False
        counts = torch.tensor([len(members)]), torch.tensor([len(source[members].unique())])
        rows += Rows(patches[members].mean(0, keepdim=True), counts[0].float(), counts[1], torch.ones(1))
        distances = distances.minimum((scaled - scaled[members].mean(0)).norm(dim=1))
    # A mean of several patches may be too far from the oddest of them. It then reaches just as far as it must.
    while (left := failing()).any():
        gaps = parts.with_rows(rows).distances(patches)
        is_needed = torch.isin(torch.arange(len(rows)), gaps[left].argmin(1))
        rows = replace(rows, reach=torch.where(is_needed, rows.reach * _GROWTH, rows.reach))
        distances = distances.minimum(parts.with_rows(rows).distances(patches).amin(1))
    return parts.with_rows(parts.rows + rows)


def _nearest(gaps: Tensor, source: Tensor, count: int, min_images: int) -> Tensor:
    """The `count` nearest patches, and the nearest one of each of the `min_images` nearest images."""
    best = torch.stack([gaps.masked_fill(source != image, torch.inf).argmin() for image in source.unique()])
    return torch.cat([gaps.argsort()[:count], best[gaps[best].argsort()[:min_images]]]).unique()
