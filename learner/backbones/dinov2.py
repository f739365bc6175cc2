"""DINOv2's published weights, renamed and fitted to one image size."""

from collections.abc import Mapping

import numpy as np
import torch
import torch.nn.functional as F

from cil.export.graphs.vit import patch_grid
from cil.runtime.arrays import Array

_BLOCK_PARTS = {
    "query": "attention.attention.query",
    "key": "attention.attention.key",
    "value": "attention.attention.value",
    "proj": "attention.output.dense",
    "fc1": "mlp.fc1",
    "fc2": "mlp.fc2",
    "norm1": "norm1",
    "norm2": "norm2",
}


def fit_dinov2(published: Mapping[str, Array], size_wh: tuple[int, int]) -> dict[str, Array]:
    """Matrices become [in, out] in fp16, which halves the model folder. The rest stays fp32."""
    weights = {
        "patch.weight": published["embeddings.patch_embeddings.projection.weight"],
        "patch.bias": published["embeddings.patch_embeddings.projection.bias"],
        "position": _positions(published, size_wh),
        "norm.weight": published["layernorm.weight"],
        "norm.bias": published["layernorm.bias"],
    }
    for index in range(sum(name.endswith(".norm1.bias") for name in published)):
        source, block = f"encoder.layer.{index}", index + 1
        for ours, theirs in _BLOCK_PARTS.items():
            weight = published[f"{source}.{theirs}.weight"]
            weights[f"{block}.{ours}.weight"] = weight.T.astype(np.float16, order="C") if weight.ndim == 2 else weight
            weights[f"{block}.{ours}.bias"] = published[f"{source}.{theirs}.bias"]
        for half in (1, 2):
            weights[f"{block}.gain{half}"] = published[f"{source}.layer_scale{half}.lambda1"]
    return weights


def _positions(published: Mapping[str, Array], size_wh: tuple[int, int]) -> Array:
    """[1 + patches, D], with the class token added into the first row."""
    table = torch.tensor(published["embeddings.position_embeddings"][0])
    side = round((len(table) - 1) ** 0.5)
    grid = table[1:].T.reshape(1, -1, side, side)
    grid = F.interpolate(grid, size=patch_grid(size_wh)[::-1], mode="bicubic")
    first = table[:1] + torch.tensor(published["embeddings.cls_token"][0])
    return torch.cat([first, grid[0].flatten(1).T]).numpy()
