"""The backbone graph of a DINOv2 vision transformer, at one fixed size."""

from collections.abc import Mapping

import numpy as np
from onnx import TensorProto

from cil.export.graphs.blending import blend_neighbours
from cil.export.graphs.graph import Graph
from cil.runtime.arrays import Array

PATCH = 14
HEAD_WIDTH = 64
NORM_EPSILON = 1e-6
Taps = Mapping[int, int]  # block, counted from 1: how many of its channels go into the features


def patch_grid(size_wh: tuple[int, int]) -> tuple[int, int]:
    return max(1, round(size_wh[0] / PATCH)), max(1, round(size_wh[1] / PATCH))


def patched_size(size_wh: tuple[int, int]) -> tuple[int, int]:
    across, down = patch_grid(size_wh)
    return across * PATCH, down * PATCH


def whole_patches(graph: Graph, planes: str, size_wh: tuple[int, int]) -> str:
    """Stretch [N, 3, H, W] to the nearest whole number of patches."""
    width, height = patched_size(size_wh)
    # Resize rounds its output's size down, so a scale a hair too small would lose a pixel.
    scales = (height + 1e-3) / size_wh[1], (width + 1e-3) / size_wh[0]
    return planes if (width, height) == size_wh else graph.resize(planes, scales)


def vit_graph(
    weights: Mapping[str, Array], size_wh: tuple[int, int], taps: Taps, *, dense: bool, neighbour_share: float = 0
) -> bytes:
    """`features` joins the normalised outputs of the tapped blocks.

    It is [N, patches, D] if `dense`, and `neighbour_share` of a patch's last part is then its neighbourhood's mean.
    Otherwise it is [N, 2·D]: the class token's and the patches' mean, scaled to a root mean square of 1.
    Attention is spelled out, because some TensorRT versions miscompile the fused form.
    """
    graph = Graph("backbone")
    width = weights["norm.weight"].shape[0]
    tokens = weights["position"].shape[0]
    stored: dict[str, str] = {}

    def weight(name: str) -> str:
        if name not in stored:
            value = weights[name]
            stored[name] = graph.constant(value, value.dtype, f"weights/{name}")
            if value.dtype != np.float32:
                stored[name] = graph.op("Cast", stored[name], to=TensorProto.FLOAT)
        return stored[name]

    def linear(x: str, name: str) -> str:
        return graph.op("Add", graph.op("MatMul", x, weight(f"{name}.weight")), weight(f"{name}.bias"))

    def norm(x: str, name: str) -> str:
        return graph.op("LayerNormalization", x, weight(f"{name}.weight"), weight(f"{name}.bias"), epsilon=NORM_EPSILON)

    def heads(x: str, order: list[int]) -> str:
        return graph.op("Transpose", graph.op("Reshape", x, graph.ints(0, 0, -1, HEAD_WIDTH)), perm=order)

    def block(x: str, name: str) -> str:
        y = norm(x, f"{name}.norm1")
        query = heads(graph.op("Mul", linear(y, f"{name}.query"), HEAD_WIDTH**-0.5), [0, 2, 1, 3])  # [N, h, T, 64]
        key = heads(linear(y, f"{name}.key"), [0, 2, 3, 1])  # [N, h, 64, T]
        value = heads(linear(y, f"{name}.value"), [0, 2, 1, 3])
        y = graph.op("MatMul", graph.op("Softmax", graph.op("MatMul", query, key), axis=-1), value)
        y = graph.op("Reshape", graph.op("Transpose", y, perm=[0, 2, 1, 3]), graph.ints(0, 0, width))
        x = graph.op("Add", x, graph.op("Mul", linear(y, f"{name}.proj"), weight(f"{name}.gain1")))
        y = linear(graph.gelu(linear(norm(x, f"{name}.norm2"), f"{name}.fc1")), f"{name}.fc2")
        return graph.op("Add", x, graph.op("Mul", y, weight(f"{name}.gain2")))

    image = graph.input("image", np.uint8, ["N", size_wh[1], size_wh[0], 3])
    x = whole_patches(graph, graph.normalised(image), size_wh)
    x = graph.op("Conv", x, weight("patch.weight"), weight("patch.bias"), strides=[PATCH, PATCH])
    x = graph.op("Transpose", graph.op("Reshape", x, graph.ints(0, width, -1)), perm=[0, 2, 1])  # [N, patches, D]
    # The class token is folded into the first position, so an empty row makes room for it.
    x = graph.op("Add", graph.op("Pad", x, graph.ints(0, 1, 0, 0, 0, 0)), weight("position"))
    parts = []
    for layer in range(1, max(taps) + 1):
        x = block(x, str(layer))
        if layer in taps:
            parts.append(graph.slice(norm(x, "norm"), -1, 0, taps[layer]))
    channels = sum(taps.values())
    if dense:
        parts = [graph.slice(part, 1, 1, tokens) for part in parts]
        if neighbour_share:
            parts[-1] = blend_neighbours(graph, parts[-1], patch_grid(size_wh), neighbour_share)
        graph.output("features", graph.op("Concat", *parts, axis=-1), np.float32, ["N", tokens - 1, channels])
    else:
        x = graph.op("Concat", *parts, axis=-1)
        patches = graph.slice(x, 1, 1, tokens)
        token = graph.op("Gather", x, graph.constant(0, np.int64), axis=1)
        x = graph.op("Concat", token, graph.op("ReduceMean", patches, graph.ints(1), keepdims=0), axis=-1)
        size = graph.op("Sqrt", graph.op("ReduceMean", graph.op("Mul", x, x), graph.ints(1)))
        graph.output("features", graph.op("Div", x, size), np.float32, ["N", 2 * channels])
    return graph.serialize()
