"""Joint bilateral upsampling: each pixel takes the scores of the nine cells around it, by distance and by colour."""

from dataclasses import dataclass

import numpy as np

from cil.export.graph import Graph
from cil.export.vit import PATCH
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
        pixels = graph.op("Reshape", planes, graph.ints(0, 0, down, CELL, across, CELL))
        pixels = graph.op("Transpose", pixels, perm=[0, 2, 4, 3, 5, 1])
        return graph.op("Reshape", pixels, graph.ints(0, across * down, CELL**2, -1))

    def as_picture(self, graph: Graph, pixels: str) -> str:
        """[N, cells, CELL²] to [N, H, W]."""
        across, down = self.grid_wh
        pixels = graph.op("Reshape", pixels, graph.ints(0, down, across, CELL, CELL))
        pixels = graph.op("Transpose", pixels, perm=[0, 1, 3, 2, 4])
        return graph.op("Reshape", pixels, graph.ints(0, down * CELL, across * CELL))

    def add_to(self, graph: Graph, scores: str, planes: str) -> str:
        """`scores` [N, cells, C] and `planes` [N, 3, H, W] to [N, cells, CELL², C].

        The weights are not normalised, because that cannot change the ratios between classes.
        """
        around = graph.constant(self.neighbours(), np.int32)
        pixels = self.by_cell(graph, graph.op("Mul", graph.op("Sub", planes, GREY), 1 / self.colour_sigma))
        colours = graph.op("Gather", graph.op("ReduceMean", pixels, graph.ints(2), keepdims=0), around, axis=1)
        colours = graph.op("Transpose", colours, perm=[0, 1, 3, 2])  # [N, cells, 3, 9]
        own = graph.op("Mul", graph.op("ReduceSumSquare", colours, graph.ints(2)), -0.5)
        weights = graph.op("Add", graph.op("Add", graph.op("MatMul", pixels, colours), own), self.nearness())
        return graph.op("MatMul", graph.op("Exp", weights), graph.op("Gather", scores, around, axis=1))
