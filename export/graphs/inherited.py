"""The logits of a head of format 1 or 2, which had a hidden layer. A migrated model's classes start from them."""

from collections.abc import Mapping

import numpy as np
from onnx import TensorProto

from cil.export.graphs.graph import Graph
from cil.export.graphs.pixel_terms import COLOURS, MID_GREY, SCALES, SURROUND_CELLS
from cil.export.graphs.upsampling import CELL, SIDE, Upsampling
from cil.runtime.arrays import Array

OLD_TERMS = 10  # the first of today's, but not bounded
MAX_EVIDENCE, MAX_RIVAL_EVIDENCE = 5.0, 1.0  # the most that pixel terms add against background, and against a class
LEAST_SCORE = 1e-4
_PEAK_WINDOW = 5  # cells


class InheritedGraph:
    """`arrays` are that head's own weights, with the `mean` and `unit` of its features and its `temperature`."""

    def __init__(self, graph: Graph, arrays: Mapping[str, Array], prefix: str, upsampling: Upsampling) -> None:
        self._graph, self._arrays, self._upsampling, self._classes = graph, arrays, upsampling, len(arrays["gain"])
        stored = {
            name: graph.constant(array, array.dtype, f"{prefix}/{name}") for name, array in sorted(arrays.items())
        }
        self._weights = {name: graph.op("Cast", constant, to=TensorProto.FLOAT) for name, constant in stored.items()}

    def logits(self, features: str, planes: str) -> str:
        """[N, classes, H, W] against background."""
        graph, classes = self._graph, self._classes
        standard = graph.op("Div", graph.op("Sub", features, self._weights["mean"]), self._weights["unit"])
        scores = self._boosted(self._pooled(graph.op("Softmax", self._cell_logits(standard), axis=-1), standard))
        scores = self._upsampling.spread(graph, graph.op("Mul", scores, self._by_class("gain")), classes, planes)
        logs = graph.op("Log", graph.op("Clip", scores, LEAST_SCORE / 10))
        odds = graph.op("Sub", graph.slice(logs, 1, 1, classes), graph.slice(logs, 1, 0, 1))
        if "pixel_weight" not in self._arrays:
            return odds
        kernel = graph.op("Reshape", self._weights["pixel_weight"], graph.ints(0, 0, 1, 1))
        evidence = graph.slice(
            graph.op("Conv", _terms(graph, planes), kernel, self._weights["pixel_bias"]), 1, 1, classes
        )
        full, capped = (
            graph.op("Add", odds, graph.op("Clip", evidence, -MAX_EVIDENCE, most))
            for most in (MAX_EVIDENCE, MAX_RIVAL_EVIDENCE)
        )
        lead = graph.op("Sub", *(graph.op("ReduceMax", x, graph.ints(1)) for x in (full, capped)))
        return graph.op("Add", capped, lead)

    def _by_class(self, name: str) -> str:
        return self._graph.op("Reshape", self._weights[name], self._graph.ints(-1, 1, 1))

    def _cell_logits(self, standard: str) -> str:
        """[N, patches, SIDE², classes + 1]"""
        graph, weights, (hidden, width) = self._graph, self._weights, self._arrays["hidden_weight"].shape

        def linear(x: str, weight: str, bias: str, inputs: int) -> str:
            matrix = graph.op("Transpose", graph.op("Reshape", weight, graph.ints(-1, inputs)))
            return graph.op("Add", graph.op("MatMul", x, matrix), graph.op("Reshape", bias, graph.ints(-1)))

        def units(name: str) -> str:
            return graph.gelu(linear(standard, weights[f"{name}_weight"], weights[f"{name}_bias"], width))

        by_class = graph.ints(0, 0, self._classes, -1)
        shared = linear(
            units("hidden"), graph.slice(weights["class_weight"], 2, 0, hidden), weights["class_bias"], hidden
        )
        logits = graph.op("Reshape", shared, by_class)
        if "expert_weight" in weights:
            experts = graph.op("Transpose", graph.op("Reshape", units("expert"), by_class), perm=[0, 2, 1, 3])
            read_out = graph.slice(weights["class_weight"], 2, hidden, self._arrays["class_weight"].shape[2])
            own = graph.op("MatMul", experts, graph.op("Transpose", read_out, perm=[0, 2, 1]))
            logits = graph.op("Add", logits, graph.op("Transpose", own, perm=[0, 2, 1, 3]))
        return graph.op("Transpose", logits, perm=[0, 1, 3, 2])

    def _pooled(self, probs: str, standard: str) -> str:
        """[N, classes + 1, rows, columns], with a share of each class's from like patches. Background has the rest."""
        graph, (across, down) = self._graph, self._upsampling.grid_wh
        lengths = graph.op("Sqrt", graph.op("ReduceSumSquare", standard, graph.ints(2)))
        directions = graph.op("Div", standard, graph.op("Add", lengths, 1e-6))
        others = graph.op("Transpose", graph.op("Div", directions, self._weights["temperature"]), perm=[0, 2, 1])
        likeness = graph.op("Softmax", graph.op("MatMul", directions, others), axis=-1)
        pooled = graph.op("MatMul", likeness, graph.op("ReduceMean", probs, graph.ints(2), keepdims=0))
        change = graph.op(
            "Mul", graph.op("Sub", graph.op("Unsqueeze", pooled, graph.ints(2)), probs), self._weights["pooled_share"]
        )
        scores = graph.slice(graph.op("Add", probs, change), 3, 1, self._classes)
        rest = graph.op("Max", graph.op("Sub", 1.0, graph.op("ReduceSum", scores, graph.ints(3))), LEAST_SCORE)
        scores = graph.op(
            "Reshape", graph.op("Concat", rest, scores, axis=3), graph.ints(0, down // SIDE, across // SIDE, SIDE, -1)
        )
        scores = graph.op(
            "Reshape", graph.op("Transpose", scores, perm=[0, 1, 3, 2, 4]), graph.ints(0, down, across, -1)
        )
        return graph.op("Transpose", scores, perm=[0, 3, 1, 2])

    def _boosted(self, scores: str) -> str:
        """A class of few images is raised where it has no sure cell nearby."""
        graph, boost = self._graph, self._by_class("boost")
        peaks = graph.op("MaxPool", scores, kernel_shape=[_PEAK_WINDOW] * 2, pads=[_PEAK_WINDOW // 2] * 4)
        wanted = graph.op("Sub", graph.op("Div", 2.0, graph.op("Max", peaks, LEAST_SCORE)), 1.0)
        least = graph.op("Mul", boost, self._by_class("even_boost"))
        return graph.op("Mul", scores, graph.op("Min", graph.op("Max", wanted, least), boost))


def _terms(graph: Graph, planes: str) -> str:
    def mean(x: str, side: int) -> str:
        return graph.op("AveragePool", x, kernel_shape=[side] * 2, pads=[side // 2] * 4)

    colours = graph.op("Conv", planes, COLOURS[..., None, None])
    cells = graph.op("AveragePool", colours, kernel_shape=[CELL] * 2, strides=[CELL] * 2)
    surround, grey = graph.resize(mean(cells, SURROUND_CELLS), (CELL, CELL)), graph.slice(colours, 1, 0, 1)
    fine, coarse = mean(grey, 3), mean(grey, 7)
    terms = [
        graph.op("Sub", colours, MID_GREY),
        graph.op("Sub", colours, surround),
        graph.op("Abs", graph.op("Sub", fine, graph.slice(surround, 1, 0, 1))),
        graph.op("Sub", grey, fine),
        graph.op("Sub", fine, coarse),
        mean(graph.op("Abs", graph.op("Sub", grey, coarse)), 5),
    ]
    return graph.op("Mul", graph.op("Concat", *terms, axis=1), np.ascontiguousarray(SCALES[:, :OLD_TERMS]))
