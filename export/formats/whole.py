"""A step's backbone and head as one self-contained ONNX file."""

import json

import onnx
from onnx import helper

from cil.runtime.engines.backend import Precision
from cil.runtime.engines.half import half_precision
from cil.runtime.model.folder import Snapshot


def whole_graph(snapshot: Snapshot, precision: Precision) -> onnx.ModelProto:
    """`image` UINT8 [N, H, W, 3] to the head's outputs, which export/graphs/graph.py lists."""
    graph = snapshot.read("backbone")
    if precision == "fp16":
        graph = half_precision(graph)
    model, head = onnx.load_from_string(graph), onnx.load_from_string(snapshot.read("head")).graph
    # The two share only the names `image` and `features`, so laying them end to end joins them.
    model.graph.node.extend(head.node)
    model.graph.initializer.extend(head.initializer)
    del model.graph.output[:]
    model.graph.output.extend(head.output)
    model.graph.name = "cil"
    helper.set_model_props(model, describe(snapshot, precision))
    return model


def describe(snapshot: Snapshot, precision: Precision) -> dict[str, str]:
    manifest = snapshot.manifest
    return {
        "names": json.dumps(manifest.names, ensure_ascii=False),
        "task": manifest.settings.task,
        "model_hash": snapshot.hash,
        "precision": precision,
        "tile": json.dumps(manifest.settings.tile),
        "value_range": json.dumps(manifest.settings.value_range),
    }
