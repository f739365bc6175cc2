"""The head graph of a classifier of the mixture method. docs/development/classifier.md has the formulas."""

from dataclasses import dataclass

import numpy as np

from cil.export.graphs.graph import Graph
from cil.runtime.arrays import Array

LEAST_SQUARED_DISTANCE = 1e-6  # keeps its logarithm finite


@dataclass(frozen=True)
class Familiarity:
    """Where "none of the known classes" begins. Distances are those of the features themselves, unwhitened."""

    means: Array  # [C, D]
    limits: Array  # [C] the squared distance from each mean at which the odds are even
    temperature: float
    unknown_ratio: float | None = None  # beyond this many times every limit, the answer is "unknown"


def classification_head(
    whitening: Array,
    origin: Array,
    means: Array,
    values: Array,
    temperature: float,
    unknown: float | None,
    normalised_means: Array,
    *,
    log_priors: Array | float = 0.0,
    familiarity: Familiarity | None = None,
) -> bytes:
    """The arguments are the fields of learner/mixture/classifier/discriminant.py's `Discriminant`."""
    graph = Graph("head")
    features = graph.input("features", np.float32, ["N", len(origin)])
    centred = graph.op("Sub", features, origin)
    whitened = graph.op("MatMul", centred, whitening)
    distances = _squared_distances(graph, whitened, normalised_means)
    likelihoods = graph.op("Div", graph.op("Log", distances), -temperature)
    logits = graph.op("Add", likelihoods, log_priors)
    labels = graph.best_value(logits, values)
    if familiarity:
        plain_distances = _squared_distances(graph, centred, familiarity.means - origin)
        ratio = graph.op("ReduceMin", graph.op("Div", plain_distances, familiarity.limits), graph.ints(1))
        novelty = graph.op("Div", graph.op("Log", ratio), familiarity.temperature)
        none_of_them = graph.op("Add", graph.op("ReduceMax", likelihoods, graph.ints(1)), novelty)
        logits = graph.op("Concat", logits, none_of_them, axis=1)
    probabilities = graph.slice(graph.op("Softmax", logits, axis=1), 1, 0, len(values))
    score = graph.op("ReduceMax", probabilities, graph.ints(1), keepdims=0)
    far = None
    if unknown:
        nearest = graph.op("ReduceMin", _squared_distances(graph, whitened, means), graph.ints(1), keepdims=0)
        far = graph.op("Greater", nearest, unknown**2)
    elif familiarity and familiarity.unknown_ratio:
        far = graph.op("Greater", graph.op("Squeeze", ratio, graph.ints(1)), familiarity.unknown_ratio)
    if far:
        labels = graph.op("Where", far, graph.constant(0, np.int32), labels)
        score = graph.op("Where", far, 0.0, score)
    graph.output("labels", labels, np.int32, ["N"])
    graph.output("score", score, np.float32, ["N"])
    return graph.serialize()


def _squared_distances(graph: Graph, x: str, points: Array) -> str:
    """[N, D] and [C, D] to [N, C]."""
    products = graph.op("MatMul", x, -2 * points.T)
    lengths = graph.op("Add", graph.op("ReduceSumSquare", x, graph.ints(1)), np.square(points).sum(1))
    return graph.op("Max", graph.op("Add", lengths, products), LEAST_SQUARED_DISTANCE)
