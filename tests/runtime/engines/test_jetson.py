"""A Jetson's quirks, simulated by replacing what cil asks. That tests cil's answers, and no device."""

import platform

import pytest
import torch

from cil import CilError
from cil.learner.device import choose_device
from cil.runtime.engines import cpu, processor

TEGRA_FULL = 'NVML_SUCCESS == r INTERNAL ASSERT FAILED at "CUDACachingAllocator.cpp":1131, please report a bug'


@pytest.mark.parametrize(
    ("machine", "online", "version", "refused"),
    [
        ("aarch64", "0-7", "1.23.2", True),
        ("aarch64", "0-3", "1.20.1", True),
        ("aarch64", "0-11", "1.23.2", False),
        ("aarch64", None, "1.23.2", False),
        ("aarch64", "0-7", "1.32.0", False),
        ("x86_64", "0-7", "1.23.2", False),
    ],
)
def test_onnx_runtime_is_not_imported_where_it_would_abort(machine, online, version, refused, tmp_path, monkeypatch):
    if online:
        (tmp_path / "online").write_text(f"{online}\n")
        (tmp_path / "present").write_text("0-11\n")
    monkeypatch.setattr(processor, "CPU_LISTS", tmp_path)
    monkeypatch.setattr(platform, "machine", lambda: machine)
    monkeypatch.setattr(cpu, "installed_versions", lambda packages: {"onnxruntime-gpu": version})
    if refused:
        with pytest.raises(CilError, match=f"cores 0-11, only {online} are on.*nvpmodel"):
            cpu.import_onnxruntime()
    else:
        assert cpu.import_onnxruntime().InferenceSession


@pytest.mark.parametrize(
    "error",
    [torch.cuda.OutOfMemoryError(), RuntimeError(TEGRA_FULL), RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED")],
)
def test_full_memory_is_explained_however_it_is_reported(error):
    with pytest.raises(CilError, match="ran out of memory"), choose_device("cpu").explaining_full_memory():
        raise error


def test_another_error_keeps_its_traceback():
    with pytest.raises(RuntimeError, match="shapes"), choose_device("cpu").explaining_full_memory():
        raise RuntimeError("shapes cannot be multiplied")
