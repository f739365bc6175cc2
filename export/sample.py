"""A model with DINOv2's shape and random weights, for trying an engine where there is no model and no network."""

import math
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from cil.export.graphs.boxes import BOX_OUTPUTS, BoxWeights
from cil.export.graphs.head import HeadWeights, segmentation_head
from cil.export.graphs.pixel_terms import TERMS
from cil.export.graphs.upsampling import SIDE, Upsampling
from cil.export.graphs.vit import PATCH, patch_grid, vit_graph
from cil.runtime.arrays import Array
from cil.runtime.model.folder import ModelFolder, Snapshot, sha256
from cil.runtime.model.manifest import Manifest, Role, Settings

CLASSES = 20
WIDTH, DEPTH = 384, 12  # of DINOv2-S
BOX_UNITS = 40  # as in a learned head


@dataclass(frozen=True)
class _InMemory(Snapshot):
    graphs: dict[Role, bytes]

    def read(self, role: Role) -> bytes:
        return self.graphs[role]


def sample_step(size_wh: tuple[int, int] = (336, 336), *, width: int = WIDTH, depth: int = DEPTH) -> Snapshot:
    weights = random_weights(size_wh, width, depth)
    graphs: dict[Role, bytes] = {
        "backbone": vit_graph(weights, size_wh, {depth: width}, dense=True, neighbour_share=0.5),
        "head": _head(size_wh, width),
    }
    settings = Settings(task="segmentation", method="mixture", backbone="random", size=size_wh, recipe={})
    manifest = Manifest.empty(settings).with_classes((f"class {n}", f"{n:016x}") for n in range(1, CLASSES + 1))
    manifest = replace(manifest, objects={role: sha256(graph) for role, graph in graphs.items()})
    return _InMemory(ModelFolder("sample"), b"", manifest, {}, graphs)


def random_weights(size_wh: tuple[int, int], width: int, depth: int) -> dict[str, Array]:
    rng, tokens = np.random.default_rng(0), 1 + math.prod(patch_grid(size_wh))

    def noise(*shape: int, fan_in: int = 100) -> Array:
        return rng.standard_normal(shape, np.float32) * np.float32(fan_in**-0.5)

    ones = np.ones(width, np.float32)
    weights = {
        "patch.weight": noise(width, 3, PATCH, PATCH, fan_in=3 * PATCH**2),
        "patch.bias": noise(width),
        "position": noise(tokens, width),
        "norm.weight": ones,
        "norm.bias": noise(width),
    }
    matrices = dict.fromkeys(("query", "key", "value", "proj"), (width, width))
    matrices |= {"fc1": (width, 4 * width), "fc2": (4 * width, width)}
    for block in range(1, depth + 1):
        for name, (rows, columns) in matrices.items():
            weights[f"{block}.{name}.weight"] = noise(rows, columns, fan_in=rows).astype(np.float16)
            weights[f"{block}.{name}.bias"] = noise(columns)
        for half in (1, 2):
            weights[f"{block}.norm{half}.weight"], weights[f"{block}.norm{half}.bias"] = ones, noise(width)
            weights[f"{block}.gain{half}"] = ones / 4
    return weights


def _head(size_wh: tuple[int, int], width: int) -> bytes:
    """The mixture method's own, with boxes, so that an engine meets all of its operators."""
    rng, values, outputs = np.random.default_rng(1), tuple(range(1, CLASSES + 1)), SIDE**2 * BOX_OUTPUTS

    def layer(*shape: int) -> tuple[Array, Array]:
        return rng.normal(scale=2 * shape[-1] ** -0.5, size=shape), rng.normal(scale=0.1, size=shape[:-1])

    boxes = {value: BoxWeights(*layer(BOX_UNITS, width), *layer(outputs, BOX_UNITS)) for value in values}
    weights = HeadWeights(values, layer(CLASSES, 2 * width + TERMS + 1)[0], np.zeros(CLASSES), boxes)
    across, down = patch_grid(size_wh)
    upsampling = Upsampling((across * SIDE, down * SIDE), colour_sigma=38, space_sigma=0.7)
    return segmentation_head(weights, width, size_wh, upsampling)
