"""The head graphs of the mixture method."""

from collections.abc import Mapping

import numpy as np
from onnx import TensorProto

from cil.export.graph import Graph
from cil.export.pooling import Pooling
from cil.export.upsampling import SIDE, Upsampling
from cil.export.vit import patch_grid, patched_size, whole_patches
from cil.runtime.arrays import Array
from cil.runtime.images import resize_labels


def segmentation_head(
    weights: Mapping[str, Array],
    mean: Array,
    unit: Array,
    size_wh: tuple[int, int],
    pooling: Pooling,
    upsampling: Upsampling,
) -> bytes:
    """`weights` are those of learner/mixture/head.py, and `boost` [C]."""
    graph = Graph("head")
    across, down = patch_grid(size_wh)
    classes, cells, hidden = weights["class_weight"].shape

    def weight(name: str) -> str:
        return graph.op("Cast", graph.constant(weights[name], np.float16, f"weights/{name}"), to=TensorProto.FLOAT)

    features = graph.input("features", np.float32, ["N", across * down, len(mean)])
    image = graph.input("image", np.uint8, ["N", size_wh[1], size_wh[0], 3])
    standard = graph.op("Div", graph.op("Sub", features, mean), unit)
    x = graph.op("MatMul", standard, graph.op("Transpose", weight("hidden_weight")))
    x = graph.gelu(graph.op("Add", x, weight("hidden_bias")))
    matrix = graph.op("Reshape", graph.op("Transpose", weight("class_weight")), graph.ints(hidden, -1))
    x = graph.op("Reshape", graph.op("MatMul", x, matrix), graph.ints(0, -1, cells, classes))
    x = graph.op("Softmax", graph.op("Add", x, graph.op("Transpose", weight("class_bias"))), axis=-1)
    x, gain = pooling.add_to(graph, x, standard), graph.op("Mul", weight("gain"), weight("boost"))
    x = graph.op("Reshape", graph.op("Mul", x, gain), graph.ints(0, down, across, SIDE, SIDE * classes))
    x = graph.op("Reshape", graph.op("Transpose", x, perm=[0, 1, 3, 2, 4]), graph.ints(0, -1, classes))  # row by row
    best = upsampling.add_to(graph, x, whole_patches(graph, graph.planes(image), size_wh))
    labels = graph.op("Gather", graph.constant(weights["values"], np.int32, "weights/values"), best)
    for axis, inner, outer in zip((2, 1), patched_size(size_wh), size_wh, strict=True):
        if inner != outer:
            nearest = resize_labels(np.arange(inner)[None], (outer, 1))[0]
            labels = graph.op("Gather", labels, graph.constant(nearest, np.int32), axis=axis)
    graph.output("labels", labels, np.int32, ["N", size_wh[1], size_wh[0]])
    return graph.serialize()
