"""Finding a backbone graph's attention, and fusing it for ONNX Runtime on the CPU."""

from collections.abc import Iterator
from typing import NamedTuple

import onnx
from onnx import GraphProto, NodeProto, helper, numpy_helper

from cil.runtime.engines.int8 import RUNTIME_DOMAIN

_QUERY = ("Transpose", "Reshape", "Mul")  # from the product of queries and keys, backwards
_HEADS = ("Transpose", "Reshape")
_RESULT = ("Reshape", "Transpose", "MatMul", "Softmax", "MatMul")


class Attention(NamedTuple):
    """Each list runs backwards, along the nodes' first inputs."""

    result: list[NodeProto]
    query: list[NodeProto]
    key: list[NodeProto]
    value: list[NodeProto]


def find_attention(graph: GraphProto) -> Iterator[Attention]:
    """As export/graphs/vit.py spells it."""
    makers = {node.output[0]: node for node in graph.node}

    def chain(name: str, kinds: tuple[str, ...]) -> list[NodeProto]:
        """The nodes behind a tensor. Empty unless they are of these kinds."""
        nodes = []
        for kind in kinds:
            if name not in makers or makers[name].op_type != kind:
                return []
            nodes.append(makers[name])
            name = makers[name].input[0]
        return nodes

    for node in list(graph.node):
        if result := chain(node.output[0], _RESULT):
            mixing, scoring = result[2], result[4]
            parts = chain(scoring.input[0], _QUERY), chain(scoring.input[1], _HEADS), chain(mixing.input[1], _HEADS)
            if all(parts):
                yield Attention(result, *parts)


def fuse_attention(graph: bytes) -> bytes:
    """A graph without any comes back as it is."""
    model = onnx.load_from_string(graph)
    constants = {item.name: item for item in model.graph.initializer}
    spare: set[str] = set()
    for result, query, key, value in find_attention(model.graph):
        node = result[0]
        width, head_width = (numpy_helper.to_array(constants[part.input[1]])[-1] for part in (node, key[-1]))
        fused = helper.make_node(
            "MultiHeadAttention",
            [part[-1].input[0] for part in (query, key, value)],
            node.output,
            node.name,
            domain=RUNTIME_DOMAIN,
            num_heads=int(width // head_width),
            scale=float(numpy_helper.to_array(constants[query[-1].input[1]])),
        )
        spare |= {part.output[0] for part in (*result[1:], *query, *key, *value)}
        node.CopyFrom(fused)
    if not spare:
        return graph
    kept = [node for node in model.graph.node if node.output[0] not in spare]
    model.graph.ClearField("node")
    model.graph.node.extend(kept)
    if all(opset.domain != RUNTIME_DOMAIN for opset in model.opset_import):
        model.opset_import.append(helper.make_opsetid(RUNTIME_DOMAIN, 1))
    return bytes(model.SerializeToString())
