"""The `boxes` output: each cell's vote for the box of the object that it lies in, as in FCOS."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from onnx import TensorProto

from cil.export.graphs.graph import Graph
from cil.export.graphs.upsampling import SIDE
from cil.runtime.arrays import Array

BOX_OUTPUTS = 5  # the logs of the distances to the left, top, right and bottom side in cells, and centredness's logit
MAX_LOG_DISTANCE = 6.0


class BoxWeights(NamedTuple):
    """One class's network, from a patch's features to the outputs of its cells."""

    unit_weight: Array  # [K, D]
    unit_bias: Array  # [K]
    weight: Array  # [SIDE² · BOX_OUTPUTS, K]
    bias: Array


def add_box_votes(
    graph: Graph, features: str, probs: str, networks: Mapping[int, BoxWeights], grid_wh: tuple[int, int]
) -> None:
    """`networks` are by mask value, and `probs` [N, networks, rows, columns] are their classes' in each cell."""
    across, down = grid_wh
    probs = graph.op("Transpose", graph.op("Reshape", probs, graph.ints(0, 0, -1)), perm=[0, 2, 1])
    best = graph.op("ArgMax", probs, axis=2, keepdims=1)
    is_best = graph.op("Equal", best, graph.constant(np.arange(len(networks)), np.int64))
    chosen = graph.op("Unsqueeze", graph.op("Cast", is_best, to=TensorProto.FLOAT), graph.ints(3))
    outputs = graph.op("Concat", *(_outputs(graph, features, *item) for item in networks.items()), axis=3)
    outputs = graph.op("Reshape", outputs, graph.ints(0, down // SIDE, across // SIDE, SIDE, -1))
    outputs = graph.op("Transpose", outputs, perm=[0, 1, 3, 2, 4])
    outputs = graph.op("Reshape", outputs, graph.ints(0, across * down, len(networks), BOX_OUTPUTS))
    own = graph.op("ReduceSum", graph.op("Mul", outputs, chosen), graph.ints(2), keepdims=0)  # [N, cells, BOX_OUTPUTS]
    centredness = graph.op("Sigmoid", graph.slice(own, 2, 4, 5))
    score = graph.op("Mul", graph.op("ReduceMax", probs, graph.ints(2)), centredness)
    distances = graph.op("Exp", graph.op("Min", graph.slice(own, 2, 0, 4), MAX_LOG_DISTANCE))
    middles = (np.indices((down, across)).reshape(2, -1).T[:, ::-1] + 0.5) / grid_wh  # x, y
    outwards = np.array([-1 / across, -1 / down, 1 / across, 1 / down])
    corners = graph.op("Add", graph.op("Mul", distances, outwards), np.tile(middles, 2))
    votes = graph.op("Concat", graph.op("Gather", np.array(list(networks)), best), score, corners, axis=2)
    graph.output(
        "boxes", graph.op("Reshape", votes, graph.ints(0, down, across, 6)), np.float32, ["N", down, across, 6]
    )


def _outputs(graph: Graph, features: str, value: int, network: BoxWeights) -> str:
    """[N, patches, SIDE², BOX_OUTPUTS]"""

    def layer(x: str, prefix: str) -> str:
        weight, bias = (
            graph.op(
                "Cast",
                graph.constant(getattr(network, name), np.float16, f"weights/boxes/{value}/{name}"),
                to=TensorProto.FLOAT,
            )
            for name in (f"{prefix}weight", f"{prefix}bias")
        )
        return graph.op("Add", graph.op("MatMul", x, graph.op("Transpose", weight)), bias)

    outputs = layer(graph.gelu(layer(features, "unit_")), "")
    return graph.op("Reshape", outputs, graph.ints(0, 0, SIDE**2, BOX_OUTPUTS))
