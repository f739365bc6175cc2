"""Nodes that join a finished head: the picture's signature, and each patch's distance from the good parts."""

from dataclasses import dataclass

import numpy as np
import onnx
from onnx import TensorProto, helper

from cil.export.graphs.graph import Graph
from cil.export.graphs.vit import PATCH, patch_grid, whole_patches
from cil.runtime.arrays import Array, Pixels
from cil.runtime.model.manifest import Settings

SIGNATURE_WIDTH = 256
DISCOUNT_RANGE = (0.7, 1.4)  # of a picture's mean distance. So bounded, it cannot excuse a part that is all wrong
# The backbone hardly tells colours apart, so a good patch also has its green less red, and less blue, in steps of 3.
COLOURS = np.array([[-1, 1, 0], [0, 1, -1]], np.float32) / 3
_QUARTERS = 4
_VIEW, _GOOD = "head/view", "head/unfamiliarity"  # the prefixes of their nodes
_OUTPUTS = ("view", "unfamiliar", "unfamiliarity")


@dataclass(frozen=True)
class GoodWeights:
    """The twin of what uses them is `GoodParts.score`, in learner/mixture/familiarity/good_parts.py."""

    origin: Array  # [D]
    scale: Array  # [D]
    prototypes: Array  # [G, D] less the origin, and scaled
    reach: Array  # [G] divides the distances from each
    threshold: float
    worst: int  # patches, whose mean is the picture's unfamiliarity


def with_familiarity(head: bytes, settings: Settings, has_views: bool, good: GoodWeights | None) -> bytes:
    """`head` with these nodes in place of any that it had."""
    model = onnx.load_from_string(head)
    graph = model.graph
    for items in graph.node, graph.initializer, graph.output:
        kept = [item for item in items if not item.name.startswith((_VIEW, _GOOD)) and item.name not in _OUTPUTS]
        del items[:]
        items.extend(kept)
    if good and all(item.name != "image" for item in graph.input):
        graph.input.append(helper.make_tensor_value_info("image", TensorProto.UINT8, ["N", *settings.size[::-1], 3]))
    parts = ([_view_graph(settings)] if has_views else []) + ([_good_graph(good, settings)] if good else [])
    for part in parts:
        added = onnx.load_from_string(part.serialize()).graph
        for node in added.node:
            if node.op_type == "TopK":
                node.output.append(f"{node.name}/places")  # ONNX demands this second output
        graph.node.extend(added.node)
        graph.initializer.extend(added.initializer)
        graph.output.extend(added.output)
    return bytes(model.SerializeToString(deterministic=True))


def signature_of(features: Array, settings: Settings) -> Array:
    """The twin of the output `view`: the last block's last channels, averaged over each quarter of the picture.

    A classifier's features are averaged over all of the picture already.
    """
    if settings.task == "classification":
        return features[:, -SIGNATURE_WIDTH:]
    pooled = _quarter_means(settings) @ features[..., -SIGNATURE_WIDTH // _QUARTERS :]
    return np.asarray(pooled.reshape(len(features), SIGNATURE_WIDTH))


def with_colours(features: Array, picture: Pixels, settings: Settings) -> Array:
    """[patches, D] to [patches, D + 2], for a picture at the model's size."""
    rows, columns = _patch_means(settings)
    planes = (picture @ COLOURS.T).transpose(2, 0, 1)
    return np.hstack([features, (rows @ planes @ columns.T).reshape(len(COLOURS), -1).T])


def _patch_means(settings: Settings) -> tuple[Array, Array]:
    """[rows, H] and [columns, W], which average the pixels of each row and column of patches."""

    def means(pixels: int, patches: int) -> Array:
        members = np.arange(pixels) * patches // pixels == np.arange(patches)[:, None]
        return (members / members.sum(1, keepdims=True)).astype(np.float32)

    across, down = patch_grid(settings.size)
    return means(settings.size[1], down), means(settings.size[0], across)


def _quarter_means(settings: Settings) -> Array:
    """[4, patches]. A middle row or column belongs to both halves."""

    def halves(length: int) -> Array:
        first = np.arange(length) < length / 2
        return np.stack([first, first[::-1]]) / first.sum()

    across, down = patch_grid(settings.size)
    return np.kron(halves(down), halves(across)).astype(np.float32)


def _view_graph(settings: Settings) -> Graph:
    graph, end = Graph(_VIEW), np.iinfo(np.int32).max
    if settings.task == "classification":
        signature = graph.slice("features", 1, -SIGNATURE_WIDTH, end)
    else:
        channels = graph.op("Transpose", graph.slice("features", 2, -SIGNATURE_WIDTH // _QUARTERS, end), perm=[0, 2, 1])
        pooled = graph.op("Transpose", graph.op("MatMul", channels, _quarter_means(settings).T), perm=[0, 2, 1])
        signature = graph.op("Reshape", pooled, graph.ints(0, SIGNATURE_WIDTH))
    graph.output("view", signature, np.float32, ["N", SIGNATURE_WIDTH])
    return graph


def _good_graph(good: GoodWeights, settings: Settings) -> Graph:
    """Offsets are scaled to a length near 1 before anything is squared, so every number also fits in FP16."""
    graph, (across, down) = Graph(_GOOD), patch_grid(settings.size)
    planes = whole_patches(graph, graph.planes("image"), settings.size)
    means = graph.op("AveragePool", planes, kernel_shape=[PATCH] * 2, strides=[PATCH] * 2)  # [N, 3, rows, columns]
    means = graph.op("Transpose", graph.op("Reshape", means, graph.ints(0, 3, -1)), perm=[0, 2, 1])
    x = graph.op("Concat", "features", graph.op("MatMul", means, COLOURS.T), axis=2)
    x = graph.op("Mul", graph.op("Sub", x, good.origin), good.scale)
    doubled = (-2 * good.prototypes.T).astype(np.float16)
    products = graph.op("MatMul", x, graph.op("Cast", graph.constant(doubled, np.float16), to=TensorProto.FLOAT))
    lengths = np.square(doubled.astype(np.float32) / 2).sum(0)
    squared = graph.op("Add", graph.op("Add", graph.op("ReduceSumSquare", x, graph.ints(2)), lengths), products)
    nearest = graph.op("ReduceMin", graph.op("Mul", squared, good.reach**-2.0), graph.ints(2), keepdims=0)
    distances = graph.op("Sqrt", graph.op("Relu", nearest))  # [N, patches]
    discount = graph.op("Sqrt", graph.op("Clip", graph.op("ReduceMean", distances, graph.ints(1)), *DISCOUNT_RANGE))
    distances = graph.op("Div", distances, graph.op("Mul", discount, good.threshold))
    worst = graph.op("TopK", distances, graph.ints(good.worst), axis=1)
    graph.output("unfamiliarity", graph.op("ReduceMean", worst, graph.ints(1), keepdims=0), np.float32, ["N"])
    graph.output(
        "unfamiliar", graph.op("Reshape", distances, graph.ints(0, down, across)), np.float32, ["N", down, across]
    )
    return graph
