"""Joint bilateral upsampling: each pixel takes the scores of the nine cells around it, by distance and by colour."""

from dataclasses import dataclass

import numpy as np

from cil.export.graphs.graph import Graph
from cil.export.graphs.vit import PATCH
from cil.runtime.arrays import Array

_STEPS = np.array([(row, column) for row in (-1, 0, 1) for column in (-1, 0, 1)])
SIDE = 2  # cells along a patch
CELL = PATCH // SIDE  # pixels along a cell
GREY = 127.5  # colours are measured from here, which keeps the exponentials far from overflow


@dataclass(frozen=True)
class Upsampling:
    grid_wh: tuple[int, int]  # cells
    colour_sigma: float  # in levels of 255
    space_sigma: float  # in cells

    def neighbours(self) -> Array:
        """[cells, 9], row by row. The border repeats."""
        across, down = self.grid_wh
        rows, columns = (np.indices((down, across)).reshape(2, -1, 1) + _STEPS.T[:, None]).clip(0)
        return np.asarray(rows.clip(max=down - 1) * across + columns.clip(max=across - 1), np.int32)

    def nearness(self) -> Array:
        """[CELL², 9] log weights of the neighbours, for each pixel of a cell."""
        places = (np.indices((CELL, CELL)).reshape(2, -1).T + 0.5) / CELL - 0.5
        return np.asarray(np.square(places[:, None] - _STEPS).sum(-1) / (-2 * self.space_sigma**2), np.float32)

    def by_cell(self, graph: Graph, planes: str) -> str:
        """[N, channels, H, W] to [N, cells, CELL², channels]."""
        across, down = self.grid_wh
        # On a CPU, two transposes that each move one axis are several times faster than one that moves them all.
        pixels = graph.op("Transpose", planes, perm=[0, 2, 3, 1])
        pixels = graph.op("Reshape", pixels, graph.ints(0, down, CELL, across, -1))
        pixels = graph.op("Transpose", pixels, perm=[0, 1, 3, 2, 4])
        return graph.op("Reshape", pixels, graph.ints(0, across * down, CELL**2, -1))

    def as_picture(self, graph: Graph, pixels: str) -> str:
        """[N, cells, CELL²] to [N, H, W]."""
        across, down = self.grid_wh
        pixels = graph.op("Reshape", pixels, graph.ints(0, down, across, CELL, CELL))
        pixels = graph.op("Transpose", pixels, perm=[0, 1, 3, 2, 4])
        return graph.op("Reshape", pixels, graph.ints(0, down * CELL, across * CELL))

    def weights(self, graph: Graph, planes: str, neighbours: str) -> str:
        """`planes` [N, 3, H, W] to each pixel's weights of its `neighbours`, [N, cells, CELL², 9].

        They are not normalised, because that cannot change the ratios between classes.
        """
        planes = graph.op("Mul", graph.op("Sub", planes, GREY), 1 / self.colour_sigma)
        # A fourth channel of ones lets the product add each neighbour's own term.
        pixels = self.by_cell(graph, graph.op("Pad", planes, graph.ints(0, 0, 0, 0, 0, 1, 0, 0), 1.0))
        colours = graph.slice(graph.op("ReduceMean", pixels, graph.ints(2), keepdims=0), 2, 0, 3)
        own = graph.op("Mul", graph.op("ReduceSumSquare", colours, graph.ints(2)), -0.5)
        around = graph.op("Gather", graph.op("Concat", colours, own, axis=2), neighbours, axis=1)
        likeness = graph.op("MatMul", pixels, graph.op("Transpose", around, perm=[0, 1, 3, 2]))
        return graph.op("Exp", graph.op("Add", likeness, self.nearness()))

    def spread(self, graph: Graph, scores: str, weights: str, neighbours: str) -> str:
        """`scores` [N, cells, C] to [N, cells, CELL², C]."""
        return graph.op("MatMul", weights, graph.op("Gather", scores, neighbours, axis=1))
