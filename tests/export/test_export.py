import json
from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import onnx
import onnxruntime
import pytest
from google.protobuf import text_format
from msgspec import structs
from runtime.server.harness import flag, flag_labels
from support import BLUE, GREEN, RED, folder_bytes, run_cil, toy_step
from tritonclient.grpc import model_config_pb2

from cil.export.formats import export_model
from cil.export.formats.trt import write_engines
from cil.export.formats.whole import whole_graph
from cil.export.sample import sample_step
from cil.runtime.engines.gpu import find_gpu
from cil.runtime.engines.trt import TrtBackend
from cil.runtime.errors import CilError
from cil.runtime.model.folder import ModelFolder, sha256
from cil.runtime.model.store import Store

NAMES = ["background", "red", 'gr"ün\\ 🌱', "blue"]
needs_builder = pytest.mark.skipif(not find_spec("tensorrt_rtx"), reason="needs tensorrt-rtx")


def toy(folder, task="segmentation"):
    toy_step(folder / "model", dict(zip(NAMES[1:], (RED, GREEN, BLUE), strict=True)), task=task)
    return folder / "model"


def labels_from(path, images):
    return onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"]).run(["labels"], {"image": images})[0]


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_the_onnx_file_runs_alone_and_carries_the_names(tmp_path, precision):
    result = run_cil("export", "--model", toy(tmp_path), "--precision", precision, "--json", torch=False)
    report, model = json.loads(result.stdout), onnx.load(tmp_path / "model.onnx")
    onnx.checker.check_model(model, full_check=True)
    metadata = {item.key: item.value for item in model.metadata_props}
    assert (json.loads(metadata["names"]), metadata["model_hash"]) == (NAMES, report["model_hash"])
    labels = labels_from(report["out"], np.stack([flag(), flag()[:, ::-1]]))
    assert labels.dtype == np.int32 and (labels == [flag_labels(), flag_labels()[:, ::-1]]).all()


def test_the_same_step_gives_the_same_bytes(tmp_path):
    model = toy(tmp_path)
    first, second = (export_model(model, "onnx", tmp_path / name).read_bytes() for name in ("a.onnx", "new/b.onnx"))
    assert first == second


@pytest.mark.parametrize(("task", "dims"), [("segmentation", [-1, 48, 64]), ("classification", [-1])])
def test_the_triton_configuration_fits_tritons_schema_and_the_graph(tmp_path, task, dims):
    repository = export_model(toy(tmp_path, task), "triton")
    config = text_format.Parse((repository / "cil/config.pbtxt").read_text(), model_config_pb2.ModelConfig())
    session = onnxruntime.InferenceSession(
        repository / config.name / "1/model.onnx", providers=["CPUExecutionProvider"]
    )
    assert [(i.name, i.data_type, i.dims) for i in config.input] == [
        ("image", model_config_pb2.TYPE_UINT8, [-1, 48, 64, 3])
    ]
    assert [item.name for item in config.output] == [item.name for item in session.get_outputs()]
    assert (config.output[0].data_type, config.output[0].dims) == (model_config_pb2.TYPE_INT32, dims)
    assert json.loads(config.parameters["names"].string_value)[1:] == NAMES[1:]


@pytest.mark.parametrize(
    ("format", "out", "precision", "cause"),
    [
        ("tflite", None, None, "onnx, trt, triton"),
        ("onnx", None, "int4", "fp16 or fp32"),
        ("onnx", ".", None, "is a folder"),
        ("onnx", "model/prototypes.safetensors", None, "in the model folder"),
        ("triton", "file", None, "is a file"),
    ],
)
def test_a_mistake_writes_nothing(tmp_path, format, out, precision, cause):
    model = toy(tmp_path)
    (tmp_path / "file").write_text("mine")
    before = folder_bytes(tmp_path)
    with pytest.raises(CilError, match=cause):
        export_model(model, format, out and tmp_path / out, precision)
    assert folder_bytes(tmp_path) == before


@needs_builder
def test_a_new_step_builds_only_the_head(tmp_path, monkeypatch):
    monkeypatch.setenv("CIL_CACHE", str(tmp_path / "cache"))
    built, build = [], TrtBackend._build
    monkeypatch.setattr(TrtBackend, "_build", lambda *given, **named: built.append(given[2]) or build(*given, **named))
    model = toy(tmp_path)
    export_model(model, "trt")
    assert sorted(built) == ["backbone", "head", "resize"]
    step = toy_step(model, {"white": (255, 255, 255)})
    out = export_model(model, "trt")
    assert built[3:] == ["head"]
    description = json.loads((out / "engines.json").read_text())
    assert description["sha256"] == {path.name: sha256(path.read_bytes()) for path in out.glob("*.engine")}
    assert (description["precision"], description["model_hash"]) == ("fp16", step.hash)
    assert (description["verified"], description["names"]) == (find_gpu() is not None, [*NAMES, "white"])


@needs_builder
def test_tensorrt_builds_a_transformer_in_fp16_at_about_half_the_size(tmp_path):
    step = sample_step((56, 42), depth=2)
    for precision in ("fp16", "fp32"):
        write_engines(step, tmp_path / precision, precision)
    half, full = ((tmp_path / name / "backbone.engine").stat().st_size for name in ("fp16", "fp32"))
    assert half < 0.7 * full


@needs_builder
def test_tensorrt_builds_every_output_of_a_learned_head_and_names_the_tile(tmp_path):
    step = sample_step((60, 40), width=64, depth=1)  # not a whole number of patches, which adds operators
    tiled = structs.replace(step.manifest, settings=structs.replace(step.manifest.settings, tile=(120, 80)))
    write_engines(replace(step, manifest=tiled), tmp_path / "out", "fp16")
    plan = (tmp_path / "out/head.engine").read_bytes()
    assert all(name in plan for name in (b"labels", b"confidence", b"boxes"))
    assert json.loads((tmp_path / "out/engines.json").read_text())["tile"] == [120, 80]


def test_the_onnx_file_has_the_outputs_that_the_manual_lists():
    step, images = sample_step((60, 40), width=64, depth=1), np.stack([flag(60, 40), flag(60, 40)[:, ::-1]])
    session = onnxruntime.InferenceSession(whole_graph(step, "fp32").SerializeToString())
    labels, confidence, boxes = session.run(["labels", "confidence", "boxes"], {"image": images})
    assert labels.shape == confidence.shape == (2, 40, 60) and boxes.shape == (2, 2 * 3, 2 * 4, 6)
    assert confidence.min() > 0 and confidence.max() <= 1
    assert (boxes[..., 2:4] < boxes[..., 4:]).all()
    assert np.allclose(session.run(["boxes"], {"image": images[1:]})[0], boxes[1:], atol=1e-3)


def test_a_model_that_sees_tiles_is_exported_only_for_single_tiles(tmp_path):
    step = ModelFolder(model := toy(tmp_path)).load()
    tiled = structs.replace(step.manifest, settings=structs.replace(step.manifest.settings, tile=(120, 80)))
    with step.folder.writing() as writer:
        writer.commit(Store(tiled, step.tensors), {})
    with pytest.raises(CilError, match=r"tiles of 120x80.*--single-tile"):
        export_model(model, "onnx")
    assert not (tmp_path / "model.onnx").exists() and export_model(model, "onnx", single_tile=True).exists()
