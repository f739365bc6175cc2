"""The OpenVINO engine. Those tests that run it need the `openvino` extra, which .ci/jetson installs."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec

import numpy as np
import pytest
from runtime.server.harness import flag, flag_labels
from support import BLUE, GREEN, RED, toy_step

from cil import CilError
from cil.export.sample import sample_step
from cil.runtime.engines import choice, processor
from cil.runtime.engines.backend import EngineRefused
from cil.runtime.engines.check import probe_image
from cil.runtime.engines.cpu import CpuBackend
from cil.runtime.engines.engine import Engine
from cil.runtime.engines.openvino import OpenVinoBackend

needs_openvino = pytest.mark.skipif(not find_spec("openvino"), reason="needs the openvino extra")
STEP = sample_step((56, 42), width=64, depth=2)


@pytest.fixture
def cpu_flags(tmp_path, monkeypatch):
    monkeypatch.setattr(processor, "CPU_INFO", tmp_path / "cpuinfo")
    monkeypatch.setattr(choice, "find_gpu", lambda: None)
    monkeypatch.setattr(choice, "find_spec", lambda name: True)
    return lambda flags: processor.CPU_INFO.write_text(f"model name\t: Any\nflags\t\t: {flags}\n")


@pytest.mark.parametrize(
    ("flags", "precision", "named", "chosen"),
    [
        ("avx2 avx512_bf16", "bf16", "auto", "openvino-bf16"),
        ("avx2 avx512f", "bf16", "auto", "cpu"),
        ("avx2 avx512_bf16", "", "auto", "cpu"),
        ("avx2 avx512_bf16", "", "openvino", "openvino"),
        ("avx2 avx512_bf16", "fp32", "auto", "cpu"),
    ],
)
def test_bf16_is_taken_only_when_asked_for(cpu_flags, monkeypatch, flags, precision, named, chosen):
    cpu_flags(flags)
    monkeypatch.setenv("CIL_PRECISION", precision)
    monkeypatch.setattr(OpenVinoBackend, "load", CpuBackend.load)
    engine = choice.open_engine(STEP, named)
    assert engine.name == choice.next_engine(engine, STEP).name == chosen


@needs_openvino
def test_auto_passes_over_an_openvino_that_is_wrong(cpu_flags, monkeypatch, caplog):
    cpu_flags("avx512_bf16")
    monkeypatch.setenv("CIL_PRECISION", "bf16")
    another_model, compile_graph = sample_step((56, 42), width=64, depth=1).read("backbone"), OpenVinoBackend._compile
    monkeypatch.setattr(
        OpenVinoBackend, "_compile", lambda *_: compile_graph(OpenVinoBackend(bf16=False), another_model)
    )
    assert choice.open_engine(STEP, "auto").name == "cpu"
    assert "Passing over the engine openvino" in caplog.text and "features are off" in caplog.text


@needs_openvino
@pytest.mark.parametrize(("bf16", "least", "most"), [(False, 0, 1e-5), (True, 1e-4, 0.02)])
def test_a_transformers_features_are_onnx_runtimes(bf16, least, most):
    if bf16 and "avx512bw" not in processor.CPU_INFO.read_text():
        pytest.skip("OpenVINO can emulate bf16 only with AVX-512")
    frame = probe_image((90, 70), seed=5)
    found, expected = (
        Engine(it, STEP).trunk.run(frame)["features"] for it in (OpenVinoBackend(bf16=bf16), CpuBackend())
    )
    assert least <= np.linalg.norm(found - expected) / np.linalg.norm(expected) < most


@needs_openvino
def test_threads_that_share_the_engine_get_their_own_answers(tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    step = toy_step(tmp_path / "model", {"red": RED, "green": GREEN, "blue": BLUE})
    engine = choice.open_engine(step, "openvino", threads=1)
    assert (engine.run(flag()).labels == flag_labels()).all()
    frames = [np.full((48, 64, 3), (RED, GREEN)[n % 2], np.uint8) for n in range(60)]
    with ThreadPoolExecutor(4) as pool:
        assert [np.unique(answer.labels).tolist() for answer in pool.map(engine.run, frames)] == [[1], [2]] * 30


@needs_openvino
def test_a_backbone_that_is_no_graph_gets_a_message():
    with pytest.raises(EngineRefused, match="OpenVINO cannot run"):
        OpenVinoBackend(bf16=False).load(b"not a graph", "backbone")


@needs_openvino
def test_its_telemetry_is_never_loaded(tmp_path):
    toy_step(tmp_path / "cil-model", {"red": RED})
    (tmp_path / "home").mkdir()
    program = "import cil, sys; cil.Predictor(engine='openvino'); print(*sys.modules)"
    environment = {**os.environ, "HOME": str(tmp_path / "home")}
    modules = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, env=environment, text=True)
    assert "openvino._pyopenvino" in modules and "telemetry" not in modules and "tools.ovc" not in modules
    assert not list((tmp_path / "home").iterdir())


@pytest.mark.skipif(find_spec("openvino") is not None, reason="it is installed")
def test_without_the_extra_the_engine_names_it():
    with pytest.raises(CilError, match=r'pip install ".\[openvino\]"'):
        choice.open_engine(STEP, "openvino")


SIGNAL_AFTER_UNLOADING = """
import gc, signal, threading
from cil.export.sample import sample_step
from cil.runtime.engines.openvino import OpenVinoBackend

stages = [OpenVinoBackend(bf16=False).load(sample_step((56, 42), width=64, depth=2).read("backbone"), "backbone")]
dropper = threading.Thread(target=lambda: (stages.clear(), gc.collect()))
dropper.start()
dropper.join()
signal.signal(signal.SIGTERM, lambda *_: print("handled"))
signal.raise_signal(signal.SIGTERM)
"""


@needs_openvino
def test_a_signal_is_handled_after_another_thread_has_dropped_the_engine():
    done = subprocess.run([sys.executable, "-c", SIGNAL_AFTER_UNLOADING], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "handled\n")
