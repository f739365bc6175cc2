"""DeepLabv3 as a backbone graph and a head graph, at one fixed size."""

from collections.abc import Mapping, Sequence

import numpy as np

from cil.export.graphs.graph import Graph
from cil.export.graphs.resnet import Layers
from cil.runtime.arrays import Array

STRIDE = 16
DILATIONS = (6, 12, 18)


def deeplab_graph(weights: Mapping[str, Array], size_wh: tuple[int, int]) -> bytes:
    """`features` is the neck's output, [N, D, H / 16, W / 16], rounded up."""
    graph = Graph("backbone")
    layers = Layers(graph, weights)

    def unit(x: str, name: str, dilation: int = 1) -> str:
        return graph.op("Relu", layers.convolve(x, f"{name}.0", f"{name}.1", dilation=dilation))

    image = graph.input("image", np.uint8, ["N", size_wh[1], size_wh[0], 3])
    x = layers.resnet(graph.normalised(image), dilate_last_stage=True)
    branches = [unit(x, f"aspp.{index}", dilation) for index, dilation in enumerate((1, *DILATIONS))]
    pooled = graph.op("Tile", unit(graph.op("GlobalAveragePool", x), "pooled"), graph.ints(1, 1, *_cells(size_wh)))
    x = unit(unit(graph.op("Concat", *branches, pooled, axis=1), "project"), "neck")
    graph.output("features", x, np.float32, ["N", len(weights["neck.0.weight"]), *_cells(size_wh)])
    return graph.serialize()


def binary_heads_graph(weight: Array, bias: Array, values: Sequence[int], size_wh: tuple[int, int]) -> bytes:
    """Row i of `weight` scores values[i]. Background scores 0, so it wins where no head is positive."""
    graph, (width, height) = Graph("head"), size_wh
    features = graph.input("features", np.float32, ["N", weight.shape[1], *_cells(size_wh)])
    logits = graph.op("Conv", features, np.pad(weight, ((1, 0), (0, 0)))[..., None, None], np.pad(bias, (1, 0)))
    # Sizes and not scales: a scale such as 100/7 can round to one pixel too few.
    leading = graph.op("Slice", graph.op("Shape", logits), graph.ints(0), graph.ints(2))
    sizes = graph.op("Concat", leading, graph.ints(height, width), axis=0)
    logits = graph.op("Resize", logits, "", "", sizes, mode="linear")
    graph.output("labels", graph.best_value(logits, [0, *values]), np.int32, ["N", height, width])
    confidence = graph.op("ReduceMax", graph.op("Softmax", logits, axis=1), graph.ints(1), keepdims=0)
    graph.output("confidence", confidence, np.float32, ["N", height, width])
    return graph.serialize()


def _cells(size_wh: tuple[int, int]) -> tuple[int, int]:
    return -(-size_wh[1] // STRIDE), -(-size_wh[0] // STRIDE)
