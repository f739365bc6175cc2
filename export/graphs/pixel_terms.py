"""Fixed measures of each pixel's colour and local contrast, from which a class learns where its edges lie."""

import numpy as np

from cil.export.graphs.graph import Graph
from cil.export.graphs.upsampling import CELL

# RGB to brightness, green less red, and green less blue. The scales bring every term to about 1.
COLOURS = np.array([[1 / 3, 1 / 3, 1 / 3], [-3, 3, 0], [0, 3, -3]], np.float32) / 64
MID_GREY = np.array([2, 0, 0], np.float32).reshape(1, 3, 1, 1)
SURROUND_CELLS = 5
FINE, COARSE, ROUGH = 3, 7, 5  # sides of the averaged squares, in pixels
SURROUND_SCALE, DETAIL_SCALE = 3.0, 5.0
TERMS, HUE_TERMS = 10, (1, 2, 4, 5)
HUE_CONTRAST_TERMS, BRIGHTNESS_CONTRAST_TERMS = (4, 5), (3, 7, 8)  # signed: a pixel less what lies around it
# The most log-odds that they may add against another class. Green says plant and not soil, but not weed and not crop.
MAX_RIVAL_EVIDENCE = 1.0
MAX_EVIDENCE = 5.0  # the most log-odds that the terms may add or take, so that colour alone never makes an object


def pixel_terms(graph: Graph, planes: str) -> str:
    """[N, 3, H, W] in levels of 255, to [N, TERMS, H, W]. Its twin is learner/mixture/head/pixel_terms.py."""

    def mean(x: str, side: int) -> str:
        return graph.op("AveragePool", x, kernel_shape=[side] * 2, pads=[side // 2] * 4)

    colours = graph.op("Conv", planes, COLOURS[..., None, None])
    cells = graph.op("AveragePool", colours, kernel_shape=[CELL] * 2, strides=[CELL] * 2)
    surround = graph.resize(mean(cells, SURROUND_CELLS), (CELL, CELL))
    grey = graph.slice(colours, 1, 0, 1)
    fine, coarse = mean(grey, FINE), mean(grey, COARSE)
    roughness = mean(graph.op("Abs", graph.op("Sub", grey, coarse)), ROUGH)
    standing_out = graph.op("Abs", graph.op("Sub", fine, graph.slice(surround, 1, 0, 1)))
    contrasts = graph.op("Concat", graph.op("Sub", colours, surround), standing_out, axis=1)
    details = graph.op("Concat", graph.op("Sub", grey, fine), graph.op("Sub", fine, coarse), roughness, axis=1)
    return graph.op(
        "Concat",
        graph.op("Sub", colours, MID_GREY),
        graph.op("Mul", contrasts, SURROUND_SCALE),
        graph.op("Mul", details, DETAIL_SCALE),
        axis=1,
    )
