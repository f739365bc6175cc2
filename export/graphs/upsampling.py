"""Joint bilateral upsampling: each pixel takes the logits of the nine cells around it, by distance and by colour."""

from dataclasses import dataclass

import numpy as np

from cil.export.graphs.graph import Graph
from cil.export.graphs.vit import PATCH
from cil.runtime.arrays import Array

_STEPS = np.array([(row, column) for row in (-1, 0, 1) for column in (-1, 0, 1)])
SIDE = 2  # cells along a patch
CELL = PATCH // SIDE  # pixels along a cell
GREY = 127.5  # colours are measured from here, which keeps their products small
LEAST_LIKENESS = -8.0  # a log weight. With it, a pixel that is like no cell still has weights in FP16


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

    def spread(self, graph: Graph, cells: str, channels: int, planes: str) -> str:
        """`cells` [N, channels, rows, columns] to [N, channels, H, W], along the colours of `planes` [N, 3, H, W]."""
        across, down = self.grid_wh
        neighbours = graph.constant(self.neighbours(), np.int32)

        def around(x: str) -> str:
            """[N, k, rows, columns] to [N, cells, 9, k + 1], whose last channel is 1."""
            x = graph.op("Pad", x, graph.ints(0, 0, 0, 0, 0, 1, 0, 0), 1.0)
            x = graph.op("Transpose", graph.op("Reshape", x, graph.ints(0, 0, -1)), perm=[0, 2, 1])
            return graph.op("Gather", x, neighbours, axis=1)

        def half_square(x: str) -> str:
            return graph.op("Conv", graph.op("Mul", x, x), np.full((1, 3, 1, 1), -0.5))

        # -|pixel - cell|² / 2 is one product of (cell, -|cell|² / 2, 1) and (pixel, 1, -|pixel|² / 2).
        planes = graph.op("Mul", graph.op("Sub", planes, GREY), 1 / self.colour_sigma)
        colours = graph.op("AveragePool", planes, kernel_shape=[CELL] * 2, strides=[CELL] * 2)
        own = half_square(planes)
        pixels = graph.op("Concat", planes, graph.op("Add", graph.op("Mul", own, 0.0), 1.0), own, axis=1)
        pixels = graph.op("Reshape", pixels, graph.ints(0, 5 * down, CELL, across, CELL))
        pixels = graph.op("Reshape", graph.op("Transpose", pixels, perm=[0, 1, 3, 2, 4]), graph.ints(0, 5, -1, CELL**2))
        pixels = graph.op("Transpose", pixels, perm=[0, 2, 1, 3])  # [N, cells, 5, CELL²]
        likeness = graph.op("MatMul", around(graph.op("Concat", colours, half_square(colours), axis=1)), pixels)
        weights = graph.op("Exp", graph.op("Add", graph.op("Clip", likeness, LEAST_LIKENESS), self.nearness().T))

        # The channel of ones sums the weights.
        sums = graph.op("MatMul", graph.op("Transpose", around(cells), perm=[0, 1, 3, 2]), weights)
        sums = graph.op("Transpose", sums, perm=[0, 2, 1, 3])  # [N, channels + 1, cells, CELL²]
        sums = graph.op(
            "Transpose", graph.op("Reshape", sums, graph.ints(0, -1, across, CELL, CELL)), perm=[0, 1, 3, 2, 4]
        )
        sums = graph.op("Reshape", sums, graph.ints(0, channels + 1, down * CELL, across * CELL))
        return graph.op("Div", graph.slice(sums, 1, 0, channels), graph.slice(sums, 1, channels, channels + 1))
