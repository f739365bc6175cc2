"""The segmentation head graph of the mixture method. Its twin is learner/mixture/head/.

A class's logit at a pixel is linear in the pixel's row: the features around it, the last of those pooled over like
patches, its pixel terms, and 1. Background's is 0. The graph weighs the patches first and spreads the logits, which
is the same and far cheaper.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from cil.export.graphs.boxes import BoxWeights, add_box_votes
from cil.export.graphs.graph import Graph
from cil.export.graphs.inherited import InheritedGraph
from cil.export.graphs.pixel_terms import BOUND, TERMS, pixel_terms
from cil.export.graphs.pooling import pooled
from cil.export.graphs.upsampling import CELL, SIDE, Upsampling
from cil.export.graphs.vit import patch_grid, patched_size, whole_patches
from cil.runtime.arrays import Array
from cil.runtime.vision.images import resize_labels


@dataclass(frozen=True)
class HeadWeights:
    values: tuple[int, ...]  # the classes' mask values
    rows: Array  # [classes, features + pooled channels + TERMS + 1]
    shifts: Array  # [classes] what sensitivity adds to the logits
    boxes: Mapping[int, BoxWeights]  # by mask value
    inherited: Sequence[Mapping[str, Array]] = ()  # heads of earlier formats, whose logits these add to


def segmentation_head(weights: HeadWeights, width: int, size_wh: tuple[int, int], upsampling: Upsampling) -> bytes:
    """`width` is that of the features."""
    graph, (across, down) = Graph("head"), patch_grid(size_wh)
    features = graph.input("features", np.float32, ["N", across * down, width])
    image = graph.input("image", np.uint8, ["N", size_wh[1], size_wh[0], 3])
    planes = whole_patches(graph, graph.planes(image), size_wh)
    values = graph.constant((0, *weights.values), np.int32, "weights/values")

    logits = graph.op("Mul", graph.slice(planes, 1, 0, 1), 0.0)  # background's
    if weights.values:
        logits = graph.op("Concat", logits, _logits(graph, weights, features, width, planes, upsampling), axis=1)
    odds = graph.op("Exp", graph.op("Sub", logits, graph.op("ReduceMax", logits, graph.ints(1))))
    confidence = graph.op("Reciprocal", graph.op("ReduceSum", odds, graph.ints(1)))
    labels = graph.op("Gather", values, graph.op("ArgMax", logits, axis=1, keepdims=0))
    pictures = ("labels", labels, np.int32), ("confidence", graph.op("Squeeze", confidence, graph.ints(1)), np.float32)
    for name, picture, dtype in pictures:
        graph.output(name, _at_size(graph, picture, size_wh), dtype, ["N", size_wh[1], size_wh[0]])
    if weights.boxes:
        columns = graph.constant([1 + weights.values.index(value) for value in weights.boxes], np.int32)
        probs = graph.op("Mul", graph.op("Gather", odds, columns, axis=1), confidence)
        probs = graph.op("AveragePool", probs, kernel_shape=[CELL] * 2, strides=[CELL] * 2)
        add_box_votes(graph, features, probs, weights.boxes, upsampling.grid_wh)
    return graph.serialize()


def _logits(graph: Graph, weights: HeadWeights, features: str, width: int, planes: str, upsampling: Upsampling) -> str:
    """[N, classes, H, W]. An engine folds the slices of the stored weights once."""
    classes, length = weights.rows.shape
    terms_start, (across, down) = length - 1 - TERMS, upsampling.grid_wh
    stored = graph.constant(weights.rows, np.float32, "weights/rows")

    def weighed(x: str, start: int, stop: int) -> str:
        return graph.op("MatMul", x, graph.op("Transpose", graph.slice(stored, 1, start, stop)))

    last_block = graph.slice(features, 2, 2 * width - terms_start, width)
    patches = graph.op(
        "Add", weighed(features, 0, width), pooled(graph, weighed(last_block, width, terms_start), features, width)
    )
    bias = graph.op("Reshape", graph.slice(stored, 1, length - 1, length), graph.ints(-1))
    patches = graph.op("Transpose", graph.op("Add", patches, graph.op("Add", bias, weights.shifts)), perm=[0, 2, 1])
    cells = graph.resize(graph.op("Reshape", patches, graph.ints(0, 0, down // SIDE, across // SIDE)), (SIDE, SIDE))

    terms = graph.op("Reshape", pixel_terms(graph, planes), graph.ints(0, 0, -1))
    evidence = graph.op("MatMul", graph.op("Mul", graph.slice(stored, 1, terms_start, length - 1), BOUND), terms)
    evidence = graph.op("Reshape", evidence, graph.ints(0, 0, down * CELL, across * CELL))
    logits = graph.op("Add", upsampling.spread(graph, cells, classes, planes), evidence)
    for number, arrays in enumerate(weights.inherited):
        old = InheritedGraph(graph, arrays, f"weights/inherited/{number}", upsampling).logits(features, planes)
        mixing = ((np.array(weights.values)[:, None] == arrays["values"]) * arrays["shares"])[:, 1:]
        logits = graph.op("Add", logits, graph.op("Conv", old, mixing[..., None, None]))
    return logits


def inherited_head(arrays: Mapping[str, Array], size_wh: tuple[int, int], upsampling: Upsampling) -> bytes:
    """One of `HeadWeights.inherited` alone. It gives `logits` [N, its classes, H, W] at a whole number of patches."""
    graph, (across, down) = Graph("head"), patch_grid(size_wh)
    features = graph.input("features", np.float32, ["N", across * down, len(arrays["mean"])])
    planes = whole_patches(graph, graph.planes(graph.input("image", np.uint8, ["N", *size_wh[::-1], 3])), size_wh)
    logits = InheritedGraph(graph, arrays, "weights", upsampling).logits(features, planes)
    graph.output("logits", logits, np.float32, ["N", len(arrays["values"]) - 1, *patched_size(size_wh)[::-1]])
    return graph.serialize()


def _at_size(graph: Graph, picture: str, size_wh: tuple[int, int]) -> str:
    """From a whole number of patches to the model's size, by the nearest pixel."""
    for axis, inner, outer in zip((2, 1), patched_size(size_wh), size_wh, strict=True):
        if inner != outer:
            nearest = resize_labels(np.arange(inner)[None], (outer, 1))[0]
            picture = graph.op("Gather", picture, graph.constant(nearest, np.int32), axis=axis)
    return picture
