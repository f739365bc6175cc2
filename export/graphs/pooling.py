"""From the head's probabilities to each cell's scores. Its twin is learner/mixture/head/drawing.py."""

from cil.export.graphs.graph import Graph

LEAST_LENGTH = 1e-6
LEAST_SCORE = 1e-4
PEAK_WINDOW = 5  # cells


def pool_similar(graph: Graph, probs: str, features: str, shares: str, temperature: float, classes: int) -> str:
    """`probs` [N, patches, cells, C], with `shares` [C] of each class's taken from the patches that look alike.

    So the sure parts of a large object carry its unsure ones. Background is what the classes leave.
    """
    lengths = graph.op("Sqrt", graph.op("ReduceSumSquare", features, graph.ints(2)))
    directions = graph.op("Div", features, graph.op("Add", lengths, LEAST_LENGTH))
    across = graph.op("Transpose", graph.op("Div", directions, temperature), perm=[0, 2, 1])
    weights = graph.op("Softmax", graph.op("MatMul", directions, across), axis=-1)  # [N, patches, patches]
    pooled = graph.op("MatMul", weights, graph.op("ReduceMean", probs, graph.ints(2), keepdims=0))
    change = graph.op("Sub", graph.op("Unsqueeze", pooled, graph.ints(2)), probs)
    scores = graph.slice(graph.op("Add", probs, graph.op("Mul", change, shares)), 3, 1, classes)
    background = graph.op("Max", graph.op("Sub", 1.0, graph.op("ReduceSum", scores, graph.ints(3))), LEAST_SCORE)
    return graph.op("Concat", background, scores, axis=3)


def boost_faint(graph: Graph, scores: str, boosts: str, even: str, grid_wh: tuple[int, int]) -> str:
    """`scores` [N, cells, C] row by row, raised by up to `boosts` [C] where a class has no sure cell nearby.

    The factor puts an object's edge at half of its own peak, so a faint one is found and a clear one does not swell.
    The share `even` [C] of a boost applies everywhere.
    """
    across, down = grid_wh
    planes = graph.op("Reshape", graph.op("Transpose", scores, perm=[0, 2, 1]), graph.ints(0, 0, down, across))
    peaks = graph.op("MaxPool", planes, kernel_shape=[PEAK_WINDOW] * 2, pads=[PEAK_WINDOW // 2] * 4)
    peaks = graph.op("Transpose", graph.op("Reshape", peaks, graph.ints(0, 0, -1)), perm=[0, 2, 1])
    wanted = graph.op("Sub", graph.op("Div", 2.0, graph.op("Max", peaks, LEAST_SCORE)), 1.0)
    return graph.op("Mul", scores, graph.op("Min", graph.op("Max", wanted, graph.op("Mul", boosts, even)), boosts))
