"""Blending each patch's last-block feature with those around it. They err apart, so their mean is steadier."""

from cil.export.graphs.graph import Graph

WINDOW = 3  # patches along the square that is averaged


def blend_neighbours(graph: Graph, patches: str, grid_wh: tuple[int, int], share: float) -> str:
    """[N, patches, D] to the same shape. At the border, the mean is of the patches that exist."""
    across, down = grid_wh
    planes = graph.op("Reshape", graph.op("Transpose", patches, perm=[0, 2, 1]), graph.ints(0, 0, down, across))
    means = graph.op("AveragePool", planes, kernel_shape=[WINDOW] * 2, pads=[WINDOW // 2] * 4)
    means = graph.op("Transpose", graph.op("Reshape", means, graph.ints(0, 0, -1)), perm=[0, 2, 1])
    return graph.op("Add", graph.op("Mul", patches, 1 - share), graph.op("Mul", means, share))
