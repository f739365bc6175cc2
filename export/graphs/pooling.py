"""Pooling over the patches of a picture that look alike, by which the sure parts of an object carry its unsure ones."""

from cil.export.graphs.graph import Graph

LIKENESS_CHANNELS = 128  # the last of the features, by which patches are compared
TEMPERATURE = 0.15
LEAST_LENGTH = 1e-3


def pooled(graph: Graph, values: str, features: str, width: int) -> str:
    """`values` [N, patches, C] to the same shape. Its twin is in learner/mixture/head/rows.py."""
    compared = graph.slice(features, 2, max(0, width - LIKENESS_CHANNELS), width)
    lengths = graph.op("Sqrt", graph.op("ReduceSumSquare", compared, graph.ints(2)))
    directions = graph.op("Div", compared, graph.op("Add", lengths, LEAST_LENGTH))
    across = graph.op("Transpose", graph.op("Div", directions, TEMPERATURE), perm=[0, 2, 1])
    return graph.op("MatMul", graph.op("Softmax", graph.op("MatMul", directions, across), axis=-1), values)
