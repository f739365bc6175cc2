"""Machines that are not here are simulated by replacing what doctor asks. That tests its advice, and no device."""

import json
import os
import subprocess
import sys
import threading
from importlib.machinery import ModuleSpec
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
from runtime.engines.stand_ins import CudaOnCpu, Faulty
from support import GREEN, RED, run_cil, toy_step

from cil.export.sample import sample_step
from cil.runtime.engines import gpu as driver
from cil.runtime.engines import trt
from cil.runtime.engines.gpu import Gpu
from cil.runtime.model.folder import ModelFolder
from cil.tools import doctor
from cil.tools.doctor import acceptance, peaks
from cil.tools.doctor import engines as doctor_engines

USERS_SETTINGS = {"CIL_SOURCE": "no-such-video.mp4", "CIL_TOKEN": "the-users-own-token"}  # they must not reach the test


@pytest.fixture
def examine(tmp_path, monkeypatch):
    monkeypatch.setattr(doctor, "_torch", lambda: ("absent", ""))
    trt.import_tensorrt.cache_clear()
    yield lambda name: next(item for item in doctor.examine(ModelFolder(tmp_path / "model")) if item.name == name)
    trt.import_tensorrt.cache_clear()


@pytest.fixture
def gpu(monkeypatch):
    for module in (doctor, doctor_engines, trt):
        monkeypatch.setattr(module, "find_gpu", lambda: Gpu("Orin", "8.7", "12.6"))


def test_a_sound_machine_passes_and_a_damaged_model_fails(tmp_path):
    step = toy_step(tmp_path / "model", {"red": RED, "green": GREEN})
    result = run_cil("doctor", "--full", "--json", "--model", step.folder.path, torch=False, env=USERS_SETTINGS)
    report = json.loads(result.stdout)
    assert (result.returncode, report["ok"], report["engines"][0]["engine"]) == (0, True, "cpu")
    assert report["engines"][0]["milliseconds"] > 0
    tasks = {task["name"]: task for task in report["tasks"]}
    assert [tasks[name]["state"] for name in ("learn", "export onnx", "serve cpu")] == ["absent", "ok", "ok"]
    assert 20 < tasks["serve cpu"]["peak_mib"] < 1000
    (step.folder.objects_path / step.manifest.objects["head"]).write_bytes(b"damage")
    result = run_cil("doctor", "--full", "--model", step.folder.path, torch=False)
    assert result.returncode == 1 and "is damaged" in result.stdout and "FAILED" in result.stdout


@pytest.fixture
def install(tmp_path, monkeypatch):
    def record(*packages):
        for package in packages:
            (tmp_path / f"{package}-1.20.0.dist-info").mkdir()
            (tmp_path / f"{package}-1.20.0.dist-info/METADATA").write_text(f"Name: {package}\nVersion: 1.20.0\n")
        monkeypatch.syspath_prepend(tmp_path)

    return record


def test_two_onnxruntime_packages(examine, install):
    install("onnxruntime", "onnxruntime_gpu")
    finding = examine("ONNX Runtime")
    assert finding.state == "problem" and "pip uninstall onnxruntime onnxruntime-gpu" in finding.detail


def test_a_missing_cudnn(examine, gpu, monkeypatch):
    def missing(name):
        raise OSError(name)

    monkeypatch.setattr(doctor, "ctypes", SimpleNamespace(CDLL=missing))
    runtime = SimpleNamespace(get_available_providers=lambda: ["CUDAExecutionProvider"])
    monkeypatch.setattr(doctor, "import_onnxruntime", lambda: runtime)
    finding = examine("CUDA engine")
    assert finding.state == "problem" and "onnxruntime-gpu[cuda,cudnn]" in finding.detail


def test_a_tensorrt_too_old(examine, gpu, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorrt", SimpleNamespace(__version__="8.6.2", __spec__=ModuleSpec("trt", None)))
    finding = examine("TensorRT")
    assert finding.state == "problem" and "8.6.2 is too old" in finding.detail and "JetPack 6.1" in finding.detail


def test_pips_opencv_on_a_jetson(examine, tmp_path, monkeypatch):
    monkeypatch.setattr(doctor, "has_gstreamer", lambda: False)
    monkeypatch.setattr(doctor, "JETSON_RELEASE", tmp_path)
    finding = examine("cameras")
    assert finding.state == "problem" and "CSI" in finding.detail


def test_every_engine_is_tried_though_one_fails(gpu, monkeypatch):
    backends = {"broken": lambda _: Faulty("head", np.zeros_like), "sound": CudaOnCpu}
    monkeypatch.setattr(doctor_engines, "GPU_BACKENDS", backends)
    monkeypatch.setattr(doctor_engines, "find_spec", lambda name: None)  # these engines, and no optional one
    monkeypatch.setattr(doctor_engines, "milliseconds_a_run", lambda run: 1.0)
    reference, *broken, half, full = doctor_engines.try_engines(sample_step((56, 42), width=64, depth=1))
    assert [trial.engine for trial in broken if "collapses" in trial.problem] == ["broken-fp16", "broken"]
    assert (reference.problem, half.problem, full.problem) == (None, None, None)
    assert full.feature_error < half.feature_error < 1


@pytest.mark.parametrize(
    ("card", "cudnns", "advice"),
    [
        (Gpu("RTX 4090", "8.9", "13.0"), ["nvidia_cudnn_cu12", "nvidia_cudnn_cu13"], "overwrite each other"),
        (Gpu("RTX 4090", "8.9", "12.8"), ["nvidia_cudnn_cu13"], "driver 580"),
        (Gpu("GTX 1080", "6.1", "13.0"), ["nvidia_cudnn_cu13"], "starts at Turing"),
    ],
)
def test_libraries_that_do_not_fit_the_gpu(examine, install, monkeypatch, card, cudnns, advice):
    monkeypatch.setattr(doctor, "find_gpu", lambda: card)
    install(*cudnns)
    finding = examine("GPU")
    assert finding.state == "problem" and advice in finding.detail


def test_a_cuda_engine_that_has_its_cudnn_and_still_does_not_start(examine, gpu, monkeypatch):
    cudnn = SimpleNamespace(cudnnGetVersion=lambda: 91002)
    monkeypatch.setattr(doctor, "ctypes", SimpleNamespace(CDLL=lambda name: cudnn))
    monkeypatch.setattr(doctor, "PROVIDER", CudaOnCpu.provider)
    monkeypatch.setattr(doctor, "CudaBackend", CudaOnCpu)
    assert examine("CUDA engine").detail == "It runs, with cuDNN 9.10."
    monkeypatch.setattr(doctor, "CudaBackend", lambda precision: Faulty("head", np.zeros_like))
    assert examine("CUDA engine").state == "problem"


@pytest.mark.parametrize(("file", "library"), [("libcusparseLt.so.0", "cuSPARSELt"), ("libcudss.so.0", "cuDSS")])
def test_a_jetsons_torch_without_its_libraries(gpu, tmp_path, monkeypatch, file, library):
    (tmp_path / "torch.py").write_text(f"raise ImportError('{file}: cannot open shared object file')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "torch", raising=False)
    state, detail = doctor._torch()
    assert state == "problem" and f"needs NVIDIA's {library}" in detail


@pytest.mark.parametrize(
    ("program", "cause"),
    [
        ("import os; os.kill(os.getpid(), 9)", "ended by SIGKILL, as when memory runs out"),
        ("raise RuntimeError('undefined symbol: cusolverDnXsyev')", "undefined symbol: cusolverDnXsyev"),
    ],
)
def test_a_step_that_dies_is_reported_with_its_cause(tmp_path, monkeypatch, program, cause):
    start = subprocess.Popen
    monkeypatch.setattr(acceptance, "_obstacle_to_learning", lambda weights: None)
    monkeypatch.setattr(subprocess, "Popen", lambda _, **options: start([sys.executable, "-c", program], **options))
    (task,) = acceptance.learn(tmp_path / "model", tmp_path, "auto", None)
    assert (task.name, task.state) == ("learn step 1", "problem") and cause in task.detail


def test_a_model_that_learned_badly_fails(tmp_path, monkeypatch):
    toy_step(tmp_path / "model", {"ball": RED, "crate": GREEN, "cone": (250, 250, 250)})
    monkeypatch.setattr(acceptance, "_obstacle_to_learning", lambda weights: None)
    monkeypatch.setattr(acceptance, "STEPS", ())
    (task,) = acceptance.learn(tmp_path / "model", tmp_path, "auto", None)
    assert (task.name, task.state) == ("eval", "problem") and "should be 80 or more" in task.detail


def test_the_gpus_peak_is_the_deepest_fall_in_its_free_memory(monkeypatch):
    readings, all_read = [900, 800, 300, 700], threading.Event()

    def read_memory(free, total):
        free._obj.value = readings.pop(0) * peaks.MIB if readings else 700 * peaks.MIB
        if not readings:
            all_read.set()
        return 0

    fake = Mock(cuCtxSetCurrent=lambda context: 0, cuMemGetInfo_v2=read_memory)
    monkeypatch.setattr(driver, "_open_driver", lambda: (fake, 0))
    with peaks.watching(os.getpid()) as found:
        assert all_read.wait(60)
    assert found.gpu == 600 and found.memory > 20


def test_a_torch_that_finds_the_gpu_and_has_no_kernels_for_it(gpu, monkeypatch):
    torch = Mock(ones=Mock(side_effect=RuntimeError("CUDA error: no kernel image is available")))
    monkeypatch.setitem(sys.modules, "torch", torch)
    monkeypatch.setattr(doctor, "find_spec", lambda name: name == "torch")
    state, detail = doctor._torch()
    assert state == "problem" and "no kernel image" in detail


@pytest.mark.parametrize(("sees_torch", "state"), [(False, "problem"), (True, "ok")])
def test_a_transformers_that_switches_an_older_torch_off(monkeypatch, sees_torch, state):
    monkeypatch.setitem(sys.modules, "transformers", Mock(utils=Mock(is_torch_available=lambda: sees_torch)))
    monkeypatch.setattr(doctor.metadata, "version", {"torch": "2.5.0a0+872d972e41", "transformers": "5.20.2"}.get)
    monkeypatch.setattr(doctor, "find_spec", lambda name: True)
    monkeypatch.setattr(doctor, "find_gpu", lambda: None)
    assert doctor._torch()[0] == state


def test_reuse_is_timed_and_a_gpu_whose_state_is_wrong_fails(gpu, monkeypatch):
    backends = {"sound": CudaOnCpu, "broken": lambda _: Faulty("partial", np.zeros_like, only="kept/3/next")}
    monkeypatch.setattr(doctor_engines, "GPU_BACKENDS", backends)
    monkeypatch.setattr(doctor_engines, "find_spec", lambda name: None)
    monkeypatch.setattr(doctor_engines, "milliseconds_a_run", lambda run: float(len([run(), run()])))
    trials = doctor_engines.try_engines(sample_step((56, 42), width=64, depth=1))
    assert [trial.reuse_milliseconds for trial in trials] == [2, 2, 2, None, None]
    assert "reused features are off" in trials[-1].problem
