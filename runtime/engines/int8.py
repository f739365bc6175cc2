"""A backbone graph with 8-bit weight matrices, for ONNX Runtime on the CPU. It needs no calibration images."""

import re

import numpy as np
import onnx
from onnx import helper, numpy_helper

RUNTIME_DOMAIN = "com.microsoft"
_LARGEST = 100  # below 127, because x86 CPUs without VNNI add two products in 16 bits
# The first block stays as it is: alone, it would cause as much error as the other eleven together.
_QUANTISED = re.compile(r"backbone/weights/(?!1\.)\d+\.\w+\.weight")


def quantise(graph: bytes) -> bytes:
    """Each column of a matrix has its own scale. Activations get theirs as the graph runs."""
    model = onnx.load_from_string(graph)
    stored = {item.name: item for item in model.graph.initializer if _QUANTISED.fullmatch(item.name)}
    casts = {node.output[0]: node for node in model.graph.node if node.op_type == "Cast" and node.input[0] in stored}
    nodes = []
    for node in model.graph.node:
        if node.op_type == "MatMul" and node.input[1] in casts:
            item = stored[casts[node.input[1]].input[0]]
            matrix = numpy_helper.to_array(item).astype(np.float32)  # [in, out]
            scale = np.abs(matrix).max(0).clip(1e-12) / np.float32(_LARGEST)
            item.CopyFrom(numpy_helper.from_array((matrix / scale).round().astype(np.int8), item.name))
            model.graph.initializer.append(numpy_helper.from_array(scale, f"{item.name}.scale"))
            inputs = [node.input[0], item.name, f"{item.name}.scale"]
            nodes.append(
                helper.make_node("DynamicQuantizeMatMul", inputs, node.output, node.name, domain=RUNTIME_DOMAIN)
            )
        elif node.output[0] not in casts:
            nodes.append(node)
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)
    model.opset_import.append(helper.make_opsetid(RUNTIME_DOMAIN, 1))
    return bytes(model.SerializeToString(deterministic=True))
