"""A transformer's backbone graph, rewritten to compute only some of its tokens.

It maps `image` UINT8 [1, H, W, 3] and `tokens` INT32 [n] to every patch's `features`. Token 0 is the class token, and
the patches follow row by row. All tokens' keys, values and tapped outputs come in as inputs named `kept/...`, and go
out with the computed ones written over them, under the same names with `/next` added.
"""

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import NodeProto, TensorProto, helper, numpy_helper

from cil.runtime.arrays import Array
from cil.runtime.engines.attention import find_attention
from cil.runtime.engines.backend import KEPT, NEXT, EngineRefused

_WEIGHTS = "backbone/weights/"


def partial_graph(graph: bytes) -> bytes:
    """`graph` must be a vision transformer as export/graphs/vit.py spells it."""
    model = onnx.load_from_string(graph)
    if not any(find_attention(model.graph)):
        raise EngineRefused("This backbone has no attention that cil can run on a part of the patches.")
    _Rewrite(model.graph).apply()
    return bytes(model.SerializeToString(deterministic=True))


class _Rewrite:
    def __init__(self, graph: onnx.GraphProto) -> None:
        self._graph = graph
        self._constants = {item.name: item for item in graph.initializer}
        self._stored = {node.output[0]: node.input[0] for node in graph.node if node.op_type == "Cast"}
        self._tokens, self._width = self._constants[f"{_WEIGHTS}position"].dims
        self._added: list[NodeProto] = []
        self._replaced: dict[str, list[NodeProto]] = {}  # by a node's name: what takes its place

    def apply(self) -> None:
        graph = self._graph
        for item in (*graph.input, *graph.output):
            item.type.tensor_type.shape.dim[0].dim_value = 1
        graph.input.append(helper.make_tensor_value_info("tokens", TensorProto.INT32, ["n"]))
        attentions = list(find_attention(graph))
        head_width = int(self._array(attentions[0].key[-1].input[1])[-1])
        heads = self._width // head_width
        # Where ScatterND writes each token: [1, n, heads, 3] in the keys and values, and [1, n, 2] in a tap.
        by_head = self._of_tokens(np.indices((1, heads, self._tokens)).transpose(1, 3, 2, 0))
        by_token = self._of_tokens(np.indices((1, self._tokens)).transpose(1, 2, 0))
        self._embed()
        for _, _, key, value in attentions:
            shape = [1, heads, self._tokens, head_width]
            self._replace(key[0], "Transpose", self._keep(key[0].input[0], by_head, shape), perm=[0, 1, 3, 2])
            self._replace(value[0], "Identity", self._keep(value[0].input[0], by_head, shape))
        for norm in self._users("norm.weight"):  # all that follows a tap mixes tokens, and runs on all of them
            own = self._op(norm.op_type, *norm.input)
            self._added[-1].attribute.extend(norm.attribute)
            self._replace(norm, "Identity", self._keep(own, by_token, [1, self._tokens, self._width]))
        self._put_in_order()

    def _embed(self) -> None:
        """The patches' convolution becomes a product with the pixels of the chosen ones."""
        (convolution,), (placing,) = self._users("patch.weight"), self._users("position")
        planes, weight, bias = convolution.input
        side = self._constants[f"{_WEIGHTS}patch.weight"].dims[-1]
        across = max(1, round(self._graph.input[0].type.tensor_type.shape.dim[2].dim_value / side))
        # A strip is one row of a patch in one colour.
        strips = np.arange(3 * (self._tokens - 1) * side).reshape(3, -1, side, across).transpose(1, 3, 0, 2)
        strips = np.pad(strips.reshape(1, self._tokens - 1, -1), [(0, 0), (1, 0), (0, 0)])
        pixels = self._op("Gather", self._op("Reshape", planes, self._constant([-1, side])), self._of_tokens(strips))
        pixels = self._op("Reshape", pixels, self._constant([1, -1, 3 * side**2]))
        matrix = self._op("Transpose", self._op("Reshape", weight, self._constant([self._width, -1])))
        is_patch = self._of_tokens(np.arange(self._tokens, dtype=np.float32).clip(max=1).reshape(1, -1, 1))
        embedded = self._op("Mul", self._op("Add", self._op("MatMul", pixels, matrix), bias), is_patch)
        self._replace(placing, "Add", embedded, self._op("Gather", placing.input[1], "tokens"))

    def _keep(self, computed: str, places: str, shape: list[int]) -> str:
        name = f"{KEPT}{len(self._graph.output)}"
        self._graph.input.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))
        self._graph.output.append(helper.make_tensor_value_info(name + NEXT, TensorProto.FLOAT, shape))
        self._added.append(helper.make_node("ScatterND", [name, places, computed], [name + NEXT], name + NEXT))
        return name + NEXT

    def _put_in_order(self) -> None:
        """Leaves out the nodes and constants that nothing needs any longer."""
        graph = self._graph
        nodes = [new for node in graph.node for new in self._replaced.get(node.name, [node])]
        needed, kept = {item.name for item in graph.output}, []
        for node in reversed(nodes):
            if node.output[0] in needed:
                needed.update(node.input)
                kept.append(node)
        constants = [item for name, item in self._constants.items() if name in needed]
        graph.CopyFrom(helper.make_graph(kept[::-1], graph.name, graph.input, graph.output, constants))

    def _users(self, weight: str) -> list[NodeProto]:
        names = {_WEIGHTS + weight} | {cast for cast, source in self._stored.items() if source == _WEIGHTS + weight}
        return [node for node in self._graph.node if node.op_type != "Cast" and names.intersection(node.input)]

    def _replace(self, node: NodeProto, kind: str, *inputs: str, perm: list[int] | None = None) -> None:
        """The nodes that were added since the last call go in front."""
        last = helper.make_node(kind, inputs, node.output, node.name, perm=perm)
        self._replaced[node.name], self._added = [*self._added, last], []

    def _of_tokens(self, table: Array) -> str:
        """[1, all tokens, ...] to [1, n, ...]."""
        return self._op("Gather", self._constant(table), "tokens", axis=1)

    def _op(self, kind: str, *inputs: str, axis: int | None = None) -> str:
        name = f"partial/{kind}{len(self._replaced)}.{len(self._added)}"
        self._added.append(helper.make_node(kind, inputs, [name], name, axis=axis))
        return name

    def _constant(self, value: ArrayLike) -> str:
        name, array = f"partial/c{len(self._constants)}", np.asarray(value)
        self._constants[name] = numpy_helper.from_array(
            array.astype(np.int64) if array.dtype.kind == "i" else array, name
        )
        return name

    def _array(self, name: str) -> Array:
        return numpy_helper.to_array(self._constants[name])
