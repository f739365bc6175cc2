"""The head graph of a classifier of the mixture method."""

import numpy as np

from cil.export.graph import Graph
from cil.runtime.arrays import Array


def classification_head(
    whitening: Array,
    origin: Array,
    centres: Array,
    values: Array,
    temperature: float,
    unknown: float | None,
    rivals: Array,
) -> bytes:
    """The nearest of `rivals` [C, D] to `(features - origin) @ whitening`. Beyond `unknown` of all `centres`, 0."""
    graph = Graph("head")
    features = graph.input("features", np.float32, ["N", len(origin)])
    x = graph.op("MatMul", graph.op("Sub", features, origin), whitening)

    def closeness_to(points: Array) -> str:
        return graph.op("Add", graph.op("MatMul", x, 2 * points.T), -np.square(points).sum(1))  # |x|² - distance²

    closeness = closeness_to(rivals)
    labels = graph.best_value(closeness, values)
    chances = graph.op("Softmax", graph.op("Div", closeness, temperature), axis=1)
    score = graph.op("ReduceMax", chances, graph.ints(1), keepdims=0)
    if unknown is not None:
        length = graph.op("ReduceSumSquare", x, graph.ints(1), keepdims=0)
        squared = graph.op("Sub", length, graph.op("ReduceMax", closeness_to(centres), graph.ints(1), keepdims=0))
        far = graph.op("Greater", squared, unknown**2)
        labels = graph.op("Where", far, graph.constant(0, np.int32), labels)
        score = graph.op("Where", far, 0.0, score)
    graph.output("labels", labels, np.int32, ["N"])
    graph.output("score", score, np.float32, ["N"])
    return graph.serialize()
