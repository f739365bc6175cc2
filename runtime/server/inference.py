"""The Open Inference Protocol's REST messages, with Triton's extension for binary tensors."""

import json
import math
import zlib
from collections.abc import Mapping
from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta, Raw, Struct, field
from starlette.responses import Response

from cil.runtime.answers.predictor import LoadedStep
from cil.runtime.arrays import Array, Pixels
from cil.runtime.errors import CilError
from cil.runtime.server import limits
from cil.runtime.server.replies import reply
from cil.runtime.sinks.findings import Document, describe_step, describe_verdict

MODEL_NAME, MODEL_VERSION = "cil", "1"
JSON_LENGTH = "inference-header-content-length"
_DATATYPES = {
    "labels": "INT32",
    "score": "FP32",
    "confidence": "FP32",
    "unfamiliarity": "FP32",
    "unfamiliar_map": "FP32",
}


class _Parameters(Struct):
    binary_data_size: int | None = None
    binary_data: bool | None = None
    binary_data_output: bool = False
    classification: int = 0
    shared_memory_region: str = ""


class _Input(Struct):
    name: str
    datatype: str
    shape: tuple[int, int, int, int]
    data: Raw = Raw(b"[]")  # parsed only once its length is known to be right
    parameters: _Parameters = field(default_factory=_Parameters)


class _Output(Struct):
    name: str
    parameters: _Parameters = field(default_factory=_Parameters)


class _Request(Struct):
    inputs: tuple[_Input]
    outputs: list[_Output] | None = None
    id: str | None = None
    parameters: _Parameters = field(default_factory=_Parameters)


def model_metadata(step: LoadedStep) -> Document:
    return {
        "name": MODEL_NAME,
        "versions": [MODEL_VERSION],
        "platform": "cil",
        "inputs": [{"name": "image", "datatype": "UINT8", "shape": [-1, -1, -1, 3]}],
        "outputs": [{"name": n, "datatype": _DATATYPES[n], "shape": shape} for n, shape in _shapes(step).items()],
        "parameters": _parameters(step),
    }


def infer(step: LoadedStep, body: bytes, headers: Mapping[str, str]) -> Response:
    request, binary = _parse(_decompressed(body, headers.get("content-encoding", "identity")), headers.get(JSON_LENGTH))
    wanted = _wanted_outputs(request, step)
    predictions = [step.predict(image) for image in _images(request.inputs[0], binary)]
    outputs, blobs = [], []
    for name, as_binary in wanted.items():
        tensor: Array = np.array([getattr(item, name) for item in predictions], "<i4" if name == "labels" else "<f4")
        output: Document = {"name": name, "datatype": _DATATYPES[name], "shape": tensor.shape}
        if as_binary:
            blobs.append(tensor.tobytes())
        content = (
            {"parameters": {"binary_data_size": tensor.nbytes}} if as_binary else {"data": tensor.ravel().tolist()}
        )
        outputs.append(output | content)
    parameters = _parameters(step) | {"verdicts": json.dumps([describe_verdict(item) for item in predictions])}
    document = {"model_name": MODEL_NAME, "model_version": MODEL_VERSION, "parameters": parameters}
    text = msgspec.json.encode(document | {"outputs": outputs} | ({} if request.id is None else {"id": request.id}))
    if not blobs:
        return reply(step, text, "application/json")
    return reply(step, b"".join([text, *blobs]), "application/octet-stream", {JSON_LENGTH: str(len(text))})


def _shapes(step: LoadedStep) -> dict[str, list[int]]:
    planes, outputs = [-1, -1, -1], step.engine.output_names
    if step.manifest.settings.task == "classification":
        shapes = {"labels": [-1], "score": [-1]}
    else:
        shapes = {name: planes for name in ("labels", "confidence") if name in outputs}
    return shapes | ({"unfamiliarity": [-1], "unfamiliar_map": planes} if "unfamiliarity" in outputs else {})


def _parameters(step: LoadedStep) -> Document:
    """The protocol allows no lists here, so the names are a JSON string."""
    return describe_step(step) | {"names": json.dumps(step.names)}


def _decompressed(body: bytes, encoding: str) -> bytes:
    if encoding.lower() == "identity":
        return body
    try:
        data = zlib.decompressobj(32 + zlib.MAX_WBITS).decompress(body, limits.MAX_BODY_BYTES + 1)  # gzip or deflate
    except zlib.error as error:
        raise CilError(f"The body is not gzip or deflate ({error}). Send it without Content-Encoding.") from error
    limits.check_body_size(len(data))
    return data


def _parse(body: bytes, json_length: str | None) -> tuple[_Request, memoryview]:
    if json_length is not None and not (json_length.isdecimal() and float(json_length) <= len(body)):
        raise CilError(f"Inference-Header-Content-Length must give the JSON's bytes, of the body's {len(body):,}.")
    view, split = memoryview(body), len(body) if json_length is None else int(float(json_length))
    try:
        return msgspec.json.decode(view[:split], type=_Request), view[split:]
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise CilError(f"The request is not valid: {error}. Send one input, image, as UINT8 [N, H, W, 3].") from error


def _wanted_outputs(request: _Request, step: LoadedStep) -> dict[str, bool]:
    """For each, whether it goes as binary. Each further plane is as large as the labels, so it must be asked for."""
    known, wanted = _shapes(step), {}
    for output in request.outputs or [_Output(name) for name in known if name not in ("confidence", "unfamiliar_map")]:
        if output.name not in known:
            raise CilError(f"There is no output {output.name[:40]!r}. Ask for: {', '.join(known)}.")
        if output.parameters.classification or output.parameters.shared_memory_region:
            raise CilError("cil has no classification or shared-memory extension. Ask for the plain tensor.")
        binary = output.parameters.binary_data
        wanted[output.name] = request.parameters.binary_data_output if binary is None else binary
    return wanted


def _images(tensor: _Input, binary: memoryview) -> Pixels:
    shape = list(tensor.shape)
    if (tensor.name, tensor.datatype, shape[3]) != ("image", "UINT8", 3) or min(shape) < 1:
        raise CilError(
            f"The input is {tensor.name[:40]!r}, {tensor.datatype[:40]} {shape}. Send image, as UINT8 [N, H, W, 3]."
        )
    limits.check_image_size(*shape[:3])
    needed, declared = math.prod(shape), tensor.parameters.binary_data_size
    if declared is not None:
        if not needed == declared == len(binary):
            raise CilError(
                f"Shape {shape} takes {needed:,} bytes, binary_data_size is {declared:,}, and {len(binary):,} follow "
                "the JSON. Make the three agree."
            )
        return np.frombuffer(binary, np.uint8).reshape(shape)
    flat = bytes(tensor.data).translate(None, b"[]")  # data may be nested or flat
    if (count := flat.count(b",") + bool(flat.strip())) != needed:
        raise CilError(f"Shape {shape} takes {needed:,} numbers, and data has {count:,}. Make the two agree.")
    try:
        numbers = msgspec.json.decode(b"[%b]" % flat, type=list[Annotated[int, Meta(ge=0, le=255)]])
    except msgspec.DecodeError as error:
        raise CilError(f"The image's data is not valid: {error}. Send whole numbers from 0 to 255.") from error
    return np.frombuffer(bytes(numbers), np.uint8).reshape(shape)
