"""What many tests share: running the command, and a toy model that needs no torch and no weights."""

import os
import subprocess
import sys

import numpy as np
import onnx
from msgspec.structs import replace
from onnx import TensorProto, helper

from cil.export.graphs.graph import Graph
from cil.runtime.model.folder import ModelFolder, sha256
from cil.runtime.model.manifest import Manifest, Settings, StepRecord
from cil.runtime.model.store import Store
from cil.tools.evaluate import evaluate_model

RED, GREEN, BLUE = (255, 0, 0), (0, 255, 0), (0, 0, 255)
_WITHOUT_TORCH = "import sys; sys.modules['torch'] = None; from cil.tools.cli import main; main()"


def cil_command(*arguments, torch=True):
    return [sys.executable, *(["-m", "cil"] if torch else ["-c", _WITHOUT_TORCH]), *map(str, arguments)]


def run_cil(*arguments, torch=True, env=None, cwd=None):
    """With torch=False, importing torch fails as it does on a device that only serves."""
    environment = {**os.environ, "COLUMNS": "200", **(env or {})}
    command = cil_command(*arguments, torch=torch)
    return subprocess.run(command, capture_output=True, text=True, env=environment, cwd=cwd, timeout=600)


def folder_bytes(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def toy_step(path, colours, *, task="segmentation", size_wh=(64, 48)):
    """Commit a step that adds classes, given as {name: RGB}. The model answers the nearest colour; black is value 0."""
    folder = ModelFolder(path)
    with folder.writing() as writer:
        if folder.exists():
            old = folder.load()
            manifest, values, centres = old.manifest, old.tensors["rows/class"], old.tensors["rows/centre"]
        else:
            manifest = Manifest.empty(Settings(task=task, method="mixture", backbone="toy", size=size_wh, recipe={}))
            values, centres = np.zeros(1), np.zeros((1, 3))
        manifest = manifest.with_classes((name, sha256(name.encode())[:16]) for name in colours)
        manifest = replace(manifest, classes=tuple(replace(record, images=10) for record in manifest.classes))
        new = [manifest.require(name).value for name in colours]
        tensors = _toy_tensors([*values, *new], [*centres, *(np.array(rgb) // 2 for rgb in colours.values())])
        step = StepRecord(
            kind="learn",
            digest=sha256(repr(colours).encode())[:32],
            values=tuple(new),
            images=10,
            image_bytes=100_000,
            tensor_bytes=sum(tensor.nbytes for tensor in tensors.values()),
        )
        objects = {"backbone": _toy_backbone(manifest.settings), "head": _toy_head(manifest.settings, tensors)}
        return writer.commit(Store(manifest.with_step(step), tensors), objects)


def with_confidence(model):
    """The toy model, with a head that also gives the probability of its label."""
    step = ModelFolder(model).load()
    head = onnx.load_from_string(step.read("head"))
    (scores,) = next(node for node in head.graph.node if node.op_type == "Conv").output
    head.graph.initializer.append(helper.make_tensor("class_axis", TensorProto.INT64, [1], [1]))
    head.graph.node.append(helper.make_node("Softmax", [scores], ["probabilities"], axis=1))
    head.graph.node.append(helper.make_node("ReduceMax", ["probabilities", "class_axis"], ["confidence"], keepdims=0))
    head.graph.output.append(helper.make_tensor_value_info("confidence", TensorProto.FLOAT, ["N", 48, 64]))
    with step.folder.writing() as writer:
        writer.commit(Store(step.manifest, step.tensors), {"head": head.SerializeToString()})
    return model


def _toy_tensors(values, centres):
    return {
        "rows/class": np.array(values, np.uint16),
        "rows/images": np.full(len(values), 10, np.uint32),
        "rows/count": np.full(len(values), 100, np.float32),
        "rows/centre": np.array(centres, np.int8),
        "rows/scale": np.full(len(values), 2 / 255, np.float32),
        "shared/axes": np.zeros((1, 3), np.int8),
        "shared/axis_scale": np.ones(1, np.float32),
        "shared/floor": np.full(3, 0.1, np.float16),
        "shared/mean": np.zeros(3, np.float16),
        "shared/unit": np.ones(3, np.float16),
    }


def _toy_backbone(settings):
    graph, (width, height) = Graph("backbone"), settings.size
    planes = graph.op("Div", graph.planes(graph.input("image", np.uint8, ["N", height, width, 3])), 255.0)
    if settings.task == "segmentation":
        graph.output("features", planes, np.float32, ["N", 3, height, width])
    else:
        graph.output("features", graph.op("ReduceMean", planes, graph.ints(2, 3), keepdims=0), np.float32, ["N", 3])
    return graph.serialize()


def _toy_head(settings, tensors):
    graph, (width, height) = Graph("head"), settings.size
    centres = tensors["rows/centre"] * tensors["rows/scale"][:, None]
    bias = -(centres**2).sum(1) / 2
    if settings.task == "segmentation":
        features = graph.input("features", np.float32, ["N", 3, height, width])
        scores, shape = graph.op("Conv", features, centres[..., None, None], bias), ["N", height, width]
    else:
        scores, shape = graph.op("Gemm", graph.input("features", np.float32, ["N", 3]), centres.T, bias), ["N"]
        best = graph.op("ReduceMax", graph.op("Softmax", scores, axis=1), graph.ints(1), keepdims=0)
    graph.output("labels", graph.best_value(scores, tensors["rows/class"]), np.int32, shape)
    if settings.task == "classification":
        graph.output("score", best, np.float32, ["N"])
    return graph.serialize()


def scores(model, folder):
    """What `cil eval` gives each class."""
    return evaluate_model(model, folder, "cpu").scores.by_class
