"""A step as a model repository for Triton Inference Server."""

import json
from pathlib import Path

from onnx import TensorProto, ValueInfoProto

from cil.export.destination import write_folder
from cil.export.formats.whole import whole_graph
from cil.runtime.engines.backend import Precision
from cil.runtime.model.folder import Snapshot

_TYPES: dict[int, str] = {
    TensorProto.UINT8: "TYPE_UINT8",
    TensorProto.INT32: "TYPE_INT32",
    TensorProto.FLOAT: "TYPE_FP32",
}


def write_repository(snapshot: Snapshot, out: Path, precision: Precision) -> None:
    model = whole_graph(snapshot, precision)
    # With Triton's own batching, a classifier's labels would be [N, 1] and not [N].
    lines = ['name: "cil"', 'backend: "onnxruntime"', "max_batch_size: 0"]
    lines += [_tensor("input", item) for item in model.graph.input]
    lines += [_tensor("output", item) for item in model.graph.output]
    for item in model.metadata_props:
        # Once names are escaped to ASCII, JSON and protobuf quote a string alike.
        value = json.dumps(json.dumps(snapshot.manifest.names) if item.key == "names" else item.value)
        lines.append(f'parameters {{ key: "{item.key}" value {{ string_value: {value} }} }}')
    files = {
        "cil/1/model.onnx": model.SerializeToString(deterministic=True),
        "cil/config.pbtxt": "".join(f"{line}\n" for line in lines).encode(),
    }
    write_folder(out, files)


def _tensor(field: str, item: ValueInfoProto) -> str:
    tensor = item.type.tensor_type
    dims = [axis.dim_value or -1 for axis in tensor.shape.dim]
    return f'{field} {{ name: "{item.name}" data_type: {_TYPES[tensor.elem_type]} dims: {dims} }}'
