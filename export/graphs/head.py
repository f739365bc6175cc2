"""The segmentation head graph of the mixture method. Its twins are learner/mixture/head/network.py and drawing.py."""

import math
from collections.abc import Mapping
from functools import cached_property

import numpy as np
from onnx import TensorProto

from cil.export.graphs.boxes import BOX_OUTPUTS, add_box_votes
from cil.export.graphs.graph import Graph
from cil.export.graphs.pixel_terms import MAX_EVIDENCE, MAX_RIVAL_EVIDENCE, TERMS, pixel_terms
from cil.export.graphs.pooling import boost_faint, pool_similar
from cil.export.graphs.upsampling import CELL, SIDE, Upsampling
from cil.export.graphs.vit import patch_grid, patched_size, whole_patches
from cil.runtime.arrays import Array
from cil.runtime.vision.images import resize_labels

TINY = 1e-30


def segmentation_head(
    weights: Mapping[str, Array],
    mean: Array,
    std: Array,
    size_wh: tuple[int, int],
    pooling_temperature: float,
    upsampling: Upsampling,
) -> bytes:
    """`weights` are those of learner/mixture/head/network.py, with `boost` [C] and `sensitivity` [C]."""
    graph, (across, down) = Graph("head"), patch_grid(size_wh)
    features = graph.input("features", np.float32, ["N", across * down, len(mean)])
    image = graph.input("image", np.uint8, ["N", size_wh[1], size_wh[0], 3])
    standard = graph.op("Div", graph.op("Sub", features, mean), std)
    network = _Network(graph, weights, standard, (across, down))
    if network.classes == 1:
        for name in sorted(weights.keys() - {"values"}):
            network.weight(name)
        graph.constant(weights["values"], np.int32, "weights/values")
        nothing = graph.op("Mul", graph.op("ReduceMax", graph.planes(image), graph.ints(1), keepdims=0), 0.0)
        shape = "N", size_wh[1], size_wh[0]
        graph.output("labels", graph.op("Cast", nothing, to=TensorProto.INT32), np.int32, shape)
        graph.output("confidence", graph.op("Add", nothing, 1.0), np.float32, shape)
        return graph.serialize()

    probs = graph.op("Softmax", graph.op("Transpose", network.read_out("class"), perm=[0, 1, 3, 2]), axis=-1)
    scores = pool_similar(graph, probs, standard, network.weight("pooled_share"), pooling_temperature, network.classes)
    boosts = network.weight("boost"), network.weight("even_boost")
    scores = boost_faint(graph, network.row_by_row(scores), *boosts, upsampling.grid_wh)
    scores = graph.op("Mul", scores, graph.op("Mul", network.weight("gain"), network.weight("sensitivity")))

    planes = whole_patches(graph, graph.planes(image), size_wh)
    terms = upsampling.by_cell(graph, pixel_terms(graph, planes))
    weight, bias = (graph.slice(network.weight(name), 0, 1, network.classes) for name in ("pixel_weight", "pixel_bias"))
    evidence = graph.op("Gemm", graph.op("Reshape", terms, graph.ints(-1, TERMS)), weight, bias, transB=1)
    evidence = graph.op("Reshape", evidence, graph.ints(-1, across * down * SIDE**2, CELL**2, network.classes - 1))
    neighbours = graph.constant(upsampling.neighbours(), np.int32)
    likeness = upsampling.weights(graph, planes, neighbours)
    # Background stays apart, because to cut it from every pixel's scores and join it again is slow.
    background, classes = (
        upsampling.spread(graph, graph.slice(scores, 2, *span), likeness, neighbours)
        for span in ((0, 1), (1, network.classes))
    )
    best, confidence = _decide(graph, graph.op("Squeeze", background, graph.ints(3)), classes, evidence)
    labels = graph.op("Gather", graph.constant(weights["values"], np.int32, "weights/values"), best)
    for name, plane, dtype in ("labels", labels, np.int32), ("confidence", confidence, np.float32):
        picture = _at_size(graph, upsampling.as_picture(graph, plane), size_wh)
        graph.output(name, picture, dtype, ["N", size_wh[1], size_wh[0]])
    if "box_weight" in weights:
        add_box_votes(graph, network.boxes(), scores, weights["values"], network.weight("boxed"), upsampling.grid_wh)
    return graph.serialize()


class _Network:
    """The learned layers. Weights are stored in fp16 under their own names, and an engine rearranges them once."""

    def __init__(self, graph: Graph, weights: Mapping[str, Array], features: str, grid_wh: tuple[int, int]) -> None:
        self._graph, self._weights, self._features, self._grid_wh = graph, weights, features, grid_wh
        self.classes, self._width = len(weights["values"]), len(weights["hidden_bias"])

    def weight(self, name: str) -> str:
        stored = self._graph.constant(self._weights[name], np.float16, f"weights/{name}")
        return self._graph.op("Cast", stored, to=TensorProto.FLOAT)

    def _linear(self, x: str, weight: str, bias: str, inputs: int) -> str:
        """[N, patches, inputs] to [N, patches, all the outputs of `weight` [..., inputs]]."""
        graph = self._graph
        matrix = graph.op("Transpose", graph.op("Reshape", weight, graph.ints(-1, inputs)))
        return graph.op("Add", graph.op("MatMul", x, matrix), graph.op("Reshape", bias, graph.ints(-1)))

    def _layer(self, name: str) -> str:
        weight, bias = self.weight(f"{name}_weight"), self.weight(f"{name}_bias")
        return self._graph.gelu(self._linear(self._features, weight, bias, self._weights["hidden_weight"].shape[1]))

    @cached_property
    def _hidden(self) -> str:
        """[N, patches, hidden]"""
        return self._layer("hidden")

    @cached_property
    def _experts(self) -> str:
        """[N, C, patches, K]"""
        graph = self._graph
        units = graph.op("Reshape", self._layer("expert"), graph.ints(0, 0, self.classes, -1))
        return graph.op("Transpose", units, perm=[0, 2, 1, 3])

    def read_out(self, name: str) -> str:
        """[N, patches, C, outputs] from the shared units and each class's own."""
        graph, weight, width = self._graph, self.weight(f"{name}_weight"), self._width
        shared = self._linear(self._hidden, graph.slice(weight, 2, 0, width), self.weight(f"{name}_bias"), width)
        shared = graph.op("Reshape", shared, graph.ints(0, 0, self.classes, -1))
        if "expert_weight" not in self._weights:
            return shared
        own = graph.slice(weight, 2, width, self._weights[f"{name}_weight"].shape[2])
        own = graph.op("MatMul", self._experts, graph.op("Transpose", own, perm=[0, 2, 1]))
        return graph.op("Add", shared, graph.op("Transpose", own, perm=[0, 2, 1, 3]))

    def row_by_row(self, x: str) -> str:
        """[N, patches, SIDE², channels] to [N, cells, channels]."""
        graph, (across, down) = self._graph, self._grid_wh
        x = graph.op("Transpose", graph.op("Reshape", x, graph.ints(0, down, across, SIDE, -1)), perm=[0, 1, 3, 2, 4])
        return graph.op("Reshape", x, graph.ints(0, across * down * SIDE**2, -1))

    def boxes(self) -> str:
        """[N, cells, C, BOX_OUTPUTS]"""
        graph = self._graph
        x = graph.op("Reshape", self.read_out("box"), graph.ints(0, 0, 0, SIDE**2, BOX_OUTPUTS))
        x = self.row_by_row(graph.op("Transpose", x, perm=[0, 1, 3, 2, 4]))
        return graph.op("Reshape", x, graph.ints(0, 0, self.classes, BOX_OUTPUTS))


def _decide(graph: Graph, background: str, classes: str, evidence: str) -> tuple[str, str]:
    """Each pixel's class, as its place with background first, and its score's share of them all.

    `background` is [N, cells, CELL²], and the others have a last axis of classes.
    All of the evidence decides which classes beat background, and less of it decides among those.
    """

    def over_classes(kind: str, scores: str) -> str:
        return graph.op(kind, scores, graph.ints(3), keepdims=0)

    odds = graph.op("Exp", graph.op("Clip", evidence, -MAX_EVIDENCE, MAX_EVIDENCE))
    full = graph.op("Mul", classes, odds)
    strongest = over_classes("ReduceMax", full)
    beats_background = graph.op("Greater", full, graph.op("Unsqueeze", background, graph.ints(3)))
    capped = graph.op("Mul", classes, graph.op("Clip", odds, "", math.exp(MAX_RIVAL_EVIDENCE)))
    contenders = graph.op("Mul", capped, graph.op("Cast", beats_background, to=TensorProto.FLOAT))
    winner = over_classes("ReduceMax", contenders)
    is_class = graph.op("Greater", winner, 0.0)
    place = graph.op("Add", graph.op("ArgMax", contenders, axis=3, keepdims=0), graph.constant(1, np.int64))
    place = graph.op("Where", is_class, place, graph.constant(0, np.int64))

    # Background is scaled as the cap scales the classes, so that the two can share one sum.
    best = over_classes("ReduceMax", capped)
    ratio = graph.op("Div", graph.op("Clip", best, TINY), graph.op("Clip", strongest, TINY))
    background = graph.op("Mul", background, ratio)
    total = graph.op("Add", background, over_classes("ReduceSum", capped))
    return place, graph.op("Div", graph.op("Where", is_class, winner, background), total)


def _at_size(graph: Graph, picture: str, size_wh: tuple[int, int]) -> str:
    """From a whole number of patches to the model's size, by the nearest pixel."""
    for axis, inner, outer in zip((2, 1), patched_size(size_wh), size_wh, strict=True):
        if inner != outer:
            nearest = resize_labels(np.arange(inner)[None], (outer, 1))[0]
            picture = graph.op("Gather", picture, graph.constant(nearest, np.int32), axis=axis)
    return picture
