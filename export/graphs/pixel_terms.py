"""Fixed measures of each pixel's colour and local contrast, from which a class learns where its edges lie."""

import numpy as np

from cil.export.graphs.graph import Graph
from cil.export.graphs.upsampling import CELL
from cil.runtime.arrays import Array

TERMS = 14
SIGNED_CONTRASTS = (3, 7, 8, 10, 11)  # the terms that say how much brighter a pixel is than those around it
# RGB to brightness, green less red, and green less blue. The scales bring every term to about 1.
COLOURS = np.array([[1 / 3, 1 / 3, 1 / 3], [-3, 3, 0], [0, 3, -3]], np.float32) / 64
MID_GREY = np.array([2, 0, 0], np.float32).reshape(1, 3, 1, 1)
# The same two hues as ratios, which shadows do not change. Dark pixels are lifted, since their ratios are noise.
HUES, DARKEST = np.array([[-5, 5, 0], [0, 5, -5]], np.float32), 8.0
SURROUND_CELLS = 5
FILTER_SIDE, LINE_DIRECTIONS = 9, 6
SCALES = np.array([1, 1, 1, 3, 3, 3, 3, 5, 5, 5, 10, 10, 1, 1], np.float32).reshape(1, TERMS, 1, 1)
BOUND = 1.5  # terms level off here, so that a glaring pixel is no surer than a clear one


def grey_filters() -> Array:
    """[2 + LINE_DIRECTIONS, 1, side, side]: the means of 3×3 and 7×7 pixels, and thin lines less their flanks."""
    y, x = np.indices((FILTER_SIDE, FILTER_SIDE)) - FILTER_SIDE // 2

    def mean(weights: Array) -> Array:
        return np.asarray(weights / weights.sum())

    filters = [mean(np.maximum(abs(x), abs(y)) <= reach) for reach in (1, 3)]
    for angle in np.arange(LINE_DIRECTIONS) * np.pi / LINE_DIRECTIONS:
        along, across = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
        line, flanks = (mean(np.exp(-0.5 * ((along / 3) ** 2 + (across / width) ** 2))) for width in (0.8, 2.5))
        filters.append(line - flanks)
    return np.stack(filters)[:, None].astype(np.float32)


def pixel_terms(graph: Graph, planes: str) -> str:
    """[N, 3, H, W] in levels of 255, to [N, TERMS, H, W] as shares of BOUND.

    Its twin is learner/mixture/head/pixel_terms.py.
    """

    def cell_means(x: str) -> str:
        return graph.op("AveragePool", x, kernel_shape=[CELL] * 2, strides=[CELL] * 2)

    def distance(a: str, b: str) -> str:
        return graph.op("Abs", graph.op("Sub", a, b))

    colours = graph.op("Conv", planes, COLOURS[..., None, None])
    around = graph.op(
        "AveragePool", cell_means(colours), kernel_shape=[SURROUND_CELLS] * 2, pads=[SURROUND_CELLS // 2] * 4
    )
    surround, grey = graph.resize(around, (CELL, CELL)), graph.slice(colours, 1, 0, 1)
    padded = graph.op("Pad", grey, graph.ints(*(0, 0, FILTER_SIDE // 2, FILTER_SIDE // 2) * 2), mode="edge")
    filtered = graph.op("Conv", padded, grey_filters())
    fine, coarse, *lines = (graph.slice(filtered, 1, place, place + 1) for place in range(2 + LINE_DIRECTIONS))
    terms = [
        graph.op("Sub", colours, MID_GREY),
        graph.op("Sub", colours, surround),
        distance(fine, graph.slice(surround, 1, 0, 1)),
        graph.op("Sub", grey, fine),
        graph.op("Sub", fine, coarse),
        graph.resize(cell_means(distance(grey, coarse)), (CELL, CELL)),
        graph.op("Max", *lines),
        graph.op("Min", *lines),
        graph.op("Conv", graph.op("Log", graph.op("Add", planes, DARKEST)), HUES[..., None, None]),
    ]
    return graph.op("Tanh", graph.op("Mul", graph.op("Concat", *terms, axis=1), SCALES / BOUND))
