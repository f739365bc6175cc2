"""A backbone graph with ONNX Runtime's fused attention, for the CPU."""

import onnx
from onnx import NodeProto, helper, numpy_helper

from cil.runtime.engines.int8 import RUNTIME_DOMAIN

_QUERY = ("Transpose", "Reshape", "Mul")  # from the product of queries and keys, backwards
_KEY = _VALUE = ("Transpose", "Reshape")
_RESULT = ("Reshape", "Transpose", "MatMul", "Softmax", "MatMul")


def fuse_attention(graph: bytes) -> bytes:
    """It looks for attention as export/graphs/vit.py spells it. A graph without any comes back as it is."""
    model = onnx.load_from_string(graph)
    makers = {node.output[0]: node for node in model.graph.node}
    constants = {item.name: item for item in model.graph.initializer}

    def chain(name: str, kinds: tuple[str, ...]) -> list[NodeProto]:
        """The nodes behind a tensor, along their first inputs. Empty unless they are of these kinds."""
        nodes = []
        for kind in kinds:
            if name not in makers or makers[name].op_type != kind:
                return []
            nodes.append(makers[name])
            name = makers[name].input[0]
        return nodes

    spare: set[str] = set()
    for node in model.graph.node:
        if not (result := chain(node.output[0], _RESULT)):
            continue
        mixing, scoring = result[2], result[4]
        query, key = chain(scoring.input[0], _QUERY), chain(scoring.input[1], _KEY)
        if not (query and key and (value := chain(mixing.input[1], _VALUE))):
            continue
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
