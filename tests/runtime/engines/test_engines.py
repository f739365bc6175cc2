import numpy as np
import onnx
import onnxruntime
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from runtime.engines.stand_ins import CudaOnCpu, Faulty
from runtime.server.harness import flag, flag_labels
from support import BLUE, GREEN, RED, toy_step

from cil.export.sample import sample_step
from cil.runtime.engines import cache, choice, gpu
from cil.runtime.engines.backend import EngineRefused
from cil.runtime.engines.check import probe_image
from cil.runtime.engines.cpu import CpuBackend
from cil.runtime.engines.cuda import CudaBackend
from cil.runtime.engines.engine import Engine, with_newest_step
from cil.runtime.engines.resize import resize_graph
from cil.runtime.model.history import undo
from cil.runtime.vision.images import resize_image

RESIZE = CpuBackend().load(resize_graph((28, 20)), "resize")


@pytest.fixture
def step(tmp_path):
    return toy_step(tmp_path / "model", {"red": RED, "green": GREEN, "blue": BLUE})


@given(st.integers(1, 300), st.integers(1, 300))
def test_the_resize_graph_is_pillows_resize(width, height):
    frame = np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)
    expected = np.asarray(Image.fromarray(frame).resize((28, 20), Image.Resampling.BILINEAR))
    assert np.abs(RESIZE({"frame": frame})["image"][0] - expected.astype(int)).max() <= 1


def test_only_a_cast_reads_the_frame_as_tensorrt_demands():
    nodes = onnx.load_from_string(resize_graph((28, 20))).graph.node
    assert [node.op_type for node in nodes if "frame" in node.input] == ["Cast"]


@pytest.mark.parametrize("frame_wh", [(3840, 2160), (1279, 719), (392, 294), (197, 600)])
def test_the_resize_graph_at_the_sizes_of_cameras(frame_wh):
    frame = np.random.default_rng(0).integers(0, 256, (*frame_wh[::-1], 3), np.uint8)
    found = CpuBackend().load(resize_graph((392, 294)), "resize")({"frame": frame})["image"][0]
    assert np.abs(found - resize_image(frame, (392, 294)).astype(int)).max() <= 1
    columns_first = resize_image(resize_image(frame, (392, frame_wh[1])), (392, 294))  # Pillow may choose either order
    assert (found == columns_first).mean() > 0.99


def test_on_the_gpu_path_only_labels_come_back(step, monkeypatch):
    engine, downloads = Engine(CudaOnCpu("fp16"), step), []
    monkeypatch.setattr(engine.backend, "download", lambda tensor: downloads.append(tensor.shape()) or tensor.numpy())
    monkeypatch.setattr("cil.runtime.engines.engine.resize_image", None)
    assert (engine.run(flag(256, 100)).labels == flag_labels()).all()
    assert downloads == [[1, 48, 64]]


def test_a_frame_beyond_the_gpus_profile_is_resized_on_the_cpu(step):
    assert (Engine(CudaOnCpu("fp32"), step).run(flag(4096, 8)).labels == flag_labels()).all()


@pytest.mark.parametrize(("size", "resampling"), [((31, 23), "LANCZOS"), ((32, 23), "BILINEAR"), ((9, 24), "BILINEAR")])
def test_only_a_thumbnail_is_enlarged_with_the_lanczos_filter(step, size, resampling):
    frame = np.random.default_rng(0).integers(0, 256, (*size[::-1], 3), np.uint8)
    expected = np.asarray(Image.fromarray(frame).resize((64, 48), Image.Resampling[resampling]))
    assert np.array_equal(resize_image(frame, (64, 48)), expected)
    image = Engine(CudaOnCpu("fp32"), step).trunk.run(frame)["image"]
    assert np.abs((image if isinstance(image, np.ndarray) else image.numpy())[0] - expected.astype(int)).max() <= 1


def test_a_transformer_passes_the_check_in_fp16():
    step, frame = sample_step((56, 42), width=64, depth=2), probe_image((90, 70), seed=5)
    half, full = (Engine(backend, step).run(frame).labels for backend in (CudaOnCpu("fp16"), CpuBackend()))
    assert len(np.unique(full)) > 2 and (half == full).mean() > 0.99


@pytest.mark.parametrize(
    ("part", "fault", "cause"),
    [
        ("resize", lambda image: image // 2, "grey levels"),
        ("backbone", lambda features: features * np.float32("nan"), "NaN"),
        ("backbone", lambda features: features * np.float32(1.2), "off by 20%"),
        ("head", np.zeros_like, "collapses to one class"),
        ("head", lambda labels: (labels + 1) % 4, "0.0% of its labels agree"),
    ],
)
def test_a_wrong_engine_is_refused(step, part, fault, cause):
    with pytest.raises(EngineRefused, match=cause):
        Engine(Faulty(part, fault), step)


@pytest.mark.parametrize(
    ("output", "fault"),
    [("confidence", np.sqrt), ("boxes", lambda votes: votes * np.float32([1, 1, 0.5, 0.5, 0.5, 0.5]))],
)
def test_an_engine_with_right_labels_and_other_outputs_wrong_is_refused(output, fault):
    with pytest.raises(EngineRefused, match=f"`{output}` is off"):
        Engine(Faulty("head", fault, only=output), sample_step((56, 42), width=64, depth=1))


@pytest.mark.parametrize("name", ["trt", "cuda"])
def test_without_a_gpu_a_named_engine_is_refused_and_auto_takes_the_cpu(step, name, monkeypatch):
    for module in (gpu, choice):
        monkeypatch.setattr(module, "find_gpu", lambda: None)
    with pytest.raises(EngineRefused, match="--engine cpu"):
        choice.open_engine(step, name)
    assert choice.open_engine(step, "auto").name == "cpu"


def test_auto_says_why_it_passes_over_an_engine(step, monkeypatch, caplog):
    monkeypatch.setattr(choice, "find_gpu", lambda: True)
    monkeypatch.setattr(choice, "GPU_BACKENDS", {"trt": lambda _: Faulty("head", np.zeros_like), "cuda": CudaOnCpu})
    assert choice.open_engine(step, "auto").name == "cuda-fp16"
    assert "Passing over the engine trt" in caplog.text and "collapses" in caplog.text
    monkeypatch.setenv("CIL_PRECISION", "fp32")
    assert choice.open_engine(step, "cuda").name == "cuda"


@pytest.mark.filterwarnings("ignore:Specified provider")
@pytest.mark.skipif("CUDAExecutionProvider" in onnxruntime.get_available_providers(), reason="CUDA would load")
def test_cuda_never_falls_back_to_the_cpu_in_silence(step):
    with pytest.raises(EngineRefused, match="needs onnxruntime-gpu"):
        CudaBackend("fp32")
    backend = CudaOnCpu("fp32")
    backend.provider = CudaBackend.provider  # as when ONNX Runtime lists CUDA and cannot load it
    with pytest.raises(EngineRefused, match="would run on the CPU"):
        Engine(backend, step)


def test_a_later_step_shares_the_backbone_only_if_it_is_the_same(step, tmp_path):
    engine = choice.open_engine(step, "cpu")
    assert choice.next_engine(engine, toy_step(step.folder.path, {"white": (255, 255, 255)})).trunk is engine.trunk
    other = choice.next_engine(engine, toy_step(tmp_path / "other", {"red": RED}, size_wh=(32, 32)))
    assert other.run(flag()).labels.shape == (32, 32)


def test_a_step_swept_away_while_it_loads_gives_way_to_the_newer(step):
    toy_step(step.folder.path, {"white": (255, 255, 255)})

    def load(snapshot):
        if "white" in snapshot.manifest.names:
            undo(step.folder)
            toy_step(step.folder.path, {"grey": (90, 90, 90)})  # which ends the chance to redo
        return Engine(CpuBackend(), snapshot)

    assert with_newest_step(step.folder, load).snapshot.manifest.names[-1] == "grey"


@pytest.fixture
def entries(tmp_path, monkeypatch):
    monkeypatch.setenv("CIL_CACHE", str(tmp_path))
    return tmp_path / "engines"


def test_a_damaged_or_foreign_cached_engine_is_built_again(entries):
    cache.cached({"gpu": "other"}, lambda: b"foreign")
    (foreign,) = entries.iterdir()
    cache.cached({"gpu": "this"}, lambda: b"first")
    (own,) = set(entries.iterdir()) - {foreign}
    assert cache.cached({"gpu": "this"}, lambda: b"again") == b"first"
    for data in (foreign.read_bytes(), own.read_bytes()[:-1], b""):
        own.write_bytes(data)
        assert cache.cached({"gpu": "this"}, lambda: b"again") == b"again"


def test_the_cache_stays_within_its_size(entries, monkeypatch):
    monkeypatch.setattr(cache, "MAX_CACHE_BYTES", 300)
    for number in range(5):
        cache.cached({"graph": str(number)}, lambda: bytes(100))
    assert len(list(entries.iterdir())) == 2


def test_an_unwritable_cache_costs_only_a_warning(entries, caplog):
    entries.write_text("a file")
    assert cache.cached({}, lambda: b"engine") == b"engine"
    assert "CIL_CACHE" in caplog.text
