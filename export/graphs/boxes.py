"""The `boxes` output: each cell's vote for the box of the object that it lies in, as in FCOS."""

import numpy as np
from onnx import TensorProto

from cil.export.graphs.graph import Graph
from cil.runtime.arrays import Array

BOX_OUTPUTS = 5  # the logs of the distances to the left, top, right and bottom side in cells, and centredness's logit
MAX_LOG_DISTANCE = 6.0


def add_box_votes(graph: Graph, outputs: str, scores: str, values: Array, boxed: str, grid_wh: tuple[int, int]) -> None:
    """`outputs` [N, cells, C, BOX_OUTPUTS] and `scores` [N, cells, C], row by row. `boxed` [C] is 1 or 0."""
    across, down = grid_wh
    probs = graph.op("Mul", graph.op("Div", scores, graph.op("ReduceSum", scores, graph.ints(2))), boxed)
    best = graph.op("ArgMax", probs, axis=2, keepdims=1)
    is_best = graph.op("Equal", best, graph.constant(np.arange(len(values)), np.int64))
    chosen = graph.op("Unsqueeze", graph.op("Cast", is_best, to=TensorProto.FLOAT), graph.ints(3))
    own = graph.op("ReduceSum", graph.op("Mul", outputs, chosen), graph.ints(2), keepdims=0)  # [N, cells, BOX_OUTPUTS]
    centredness = graph.op("Sigmoid", graph.slice(own, 2, 4, 5))
    score = graph.op("Mul", graph.op("ReduceMax", probs, graph.ints(2)), centredness)
    distances = graph.op("Exp", graph.op("Min", graph.slice(own, 2, 0, 4), MAX_LOG_DISTANCE))
    middles = (np.indices((down, across)).reshape(2, -1).T[:, ::-1] + 0.5) / grid_wh  # x, y
    outwards = np.array([-1 / across, -1 / down, 1 / across, 1 / down])
    corners = graph.op("Add", graph.op("Mul", distances, outwards), np.tile(middles, 2))
    votes = graph.op("Concat", graph.op("Gather", values.astype(np.float32), best), score, corners, axis=2)
    graph.output(
        "boxes", graph.op("Reshape", votes, graph.ints(0, down, across, 6)), np.float32, ["N", down, across, 6]
    )
