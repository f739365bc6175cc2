"""What this machine can run, and how to mend the rest."""

import ctypes
import platform
import tempfile
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import dataclass
from importlib import import_module, metadata
from importlib.util import find_spec
from io import StringIO
from pathlib import Path
from typing import Literal

from cil.export.sample import sample_step
from cil.runtime.engines.backend import first_line
from cil.runtime.engines.cpu import PACKAGES, REINSTALL, import_onnxruntime
from cil.runtime.engines.cuda import LIBRARIES, PROVIDER, CudaBackend
from cil.runtime.engines.engine import Engine
from cil.runtime.engines.gpu import find_gpu
from cil.runtime.engines.openvino import import_openvino
from cil.runtime.engines.packages import installed_versions, major_minor
from cil.runtime.engines.processor import cores_switched_off, cpu_name, cpu_threads, has_bf16
from cil.runtime.engines.trt import INSTALL, import_tensorrt, start_cuda_runtime
from cil.runtime.errors import CilError
from cil.runtime.files import cache_folder
from cil.runtime.model.folder import ModelFolder
from cil.runtime.version import __version__
from cil.runtime.video import import_opencv
from cil.runtime.video.sources import has_gstreamer
from cil.tools.doctor.peaks import proc_mib

State = Literal["ok", "absent", "problem"]  # absent: something optional is not here, and nothing is broken
Verdict = tuple[State, str]
JETSON_RELEASE = Path("/etc/nv_tegra_release")
OLDEST_GPU_FOR_CUDA_13 = (7, 5)  # Turing
TORCH_FOR_TRANSFORMERS_5 = (2, 6)
_OTHER_TORCH = "Install a build for this GPU. For a Jetson, see docs/jetson.md."
_CUDNNS = ("nvidia-cudnn-cu12", "nvidia-cudnn-cu13")
_JETSON_TORCH_NEEDS = {"libcusparseLt": "cuSPARSELt", "libcudss": "cuDSS"}  # JetPack has neither
_OPENCVS = ("opencv-python", "opencv-python-headless", "opencv-contrib-python", "opencv-contrib-python-headless")


@dataclass(frozen=True)
class CheckResult:
    name: str
    state: State
    detail: str  # with the remedy, unless all is well


def examine(folder: ModelFolder) -> list[CheckResult]:
    checks: dict[str, Callable[[], Verdict]] = {
        "cil": _cil,
        "machine": _machine,
        "ONNX Runtime": _onnxruntime,
        "OpenVINO": _openvino,
        "GPU": _gpu,
        "CUDA engine": _cuda,
        "TensorRT": _tensorrt,
        "cameras": _opencv,
        "learning": _torch,
        "engine cache": _cache,
        "model": lambda: _model(folder),
    }
    return [CheckResult(name, *_verdict(check)) for name, check in checks.items()]


def _verdict(check: Callable[[], Verdict]) -> Verdict:
    try:
        return check()
    except CilError as error:
        return "problem", str(error)
    except Exception as error:  # a broken package can raise anything while it is imported
        return "problem", f"It does not load: {first_line(error)} Install it again."


def _extra(name: str) -> str:
    return f'In a checkout of cil, run: pip install ".[{name}]"'


def _installed(packages: tuple[str, ...]) -> list[str]:
    return [f"{package} {version}" for package, version in installed_versions(packages).items()]


def _cil() -> Verdict:
    libraries = ", ".join(_installed(("numpy", "onnx", "pillow")))
    return "ok", f"{__version__} on Python {platform.python_version()}, with {libraries}."


def _machine() -> Verdict:
    parts = [f"{platform.system()} {platform.machine()}", cpu_name(), f"CPU threads: {cpu_threads()}"]
    if memory := proc_mib(Path("/proc/meminfo"), "MemTotal"):
        parts.append(f"{memory:,} MiB")
    if JETSON_RELEASE.is_file():  # such as "# R36 (release), REVISION: 4.3, GCID: ..."
        parts.append(f"Jetson {JETSON_RELEASE.read_text('utf-8').partition(', GCID')[0].strip('# ')}")
    return "ok", f"{', '.join(parts)}. {cores_switched_off() or ''}".strip()


def _onnxruntime() -> Verdict:
    if len(packages := _installed(PACKAGES)) > 1:
        return "problem", f"{' and '.join(packages)} are both installed, and overwrite each other. {REINSTALL}"
    return "ok", import_onnxruntime().__version__


def _openvino() -> Verdict:
    if find_spec("openvino"):
        more = ", or in bf16 with CIL_PRECISION=bf16" if has_bf16() else ": this CPU has no bf16"
        return "ok", f"{import_openvino().__version__}, in fp32{more}."
    if has_bf16():
        return "absent", f"This CPU has bf16, in which OpenVINO can serve faster. {_extra('openvino')}"
    return "absent", "It is not installed. It gains most on a CPU with bf16, which this is not."


def _gpu() -> Verdict:
    if not (gpu := find_gpu()):
        return "absent", "No NVIDIA driver reports one. If there is one, try nvidia-smi."
    if len(cudnns := _installed(_CUDNNS)) > 1:
        return "problem", f"{gpu}. {' and '.join(cudnns)} overwrite each other. Start a new environment. {LIBRARIES}"
    if _installed(("nvidia-cudnn-cu13",)):
        other_way = "install cil on Python 3.10, where it uses CUDA 12."
        if major_minor(gpu.capability) < OLDEST_GPU_FOR_CUDA_13:
            return "problem", f"{gpu}. The installed libraries are for CUDA 13, which starts at Turing, so {other_way}"
        if major_minor(gpu.cuda) < (13,):
            return "problem", f"{gpu}. The installed libraries are for CUDA 13. Get driver 580 or later, or {other_way}"
    return "ok", str(gpu)


def _cuda() -> Verdict:
    if not find_gpu():
        return "absent", "It needs an NVIDIA GPU."
    runtime = import_onnxruntime()
    if PROVIDER not in runtime.get_available_providers():
        return "absent", f"It needs onnxruntime-gpu. First run `pip uninstall onnxruntime`. {LIBRARIES}"
    if hasattr(runtime, "preload_dlls"):
        with redirect_stdout(StringIO()):
            runtime.preload_dlls()
    library = "cudnn64_9.dll" if platform.system() == "Windows" else "libcudnn.so.9"
    try:
        version = ctypes.CDLL(library).cudnnGetVersion()
    except OSError:
        return "problem", f"cuDNN 9 ({library}) is missing, so ONNX Runtime cannot use the GPU. {LIBRARIES}"
    Engine(CudaBackend("fp32"), sample_step((28, 28), width=64, depth=1))  # only a run shows that the libraries fit
    return "ok", f"It runs, with cuDNN {version // 10000}.{version // 100 % 100}."


def _tensorrt() -> Verdict:
    if not (find_spec("tensorrt_rtx") or (find_gpu() and find_spec("tensorrt"))):
        return "absent", f"It is not installed. {INSTALL}" if find_gpu() else "It needs an NVIDIA GPU."
    module = import_tensorrt()
    name = f"{module.__name__} {module.__version__}"
    if not find_gpu():
        return "absent", f"{name} builds engines here. Running them needs an NVIDIA GPU."
    start_cuda_runtime()
    return "ok", name


def _opencv() -> Verdict:
    if not find_spec("cv2"):
        return "absent", f"USB and CSI cameras need OpenCV. {_extra('camera')}"
    if len(packages := _installed(_OPENCVS)) > 1:
        return "problem", f"{' and '.join(packages)} overwrite each other. Uninstall all, then install one."
    name = f"OpenCV {import_opencv().__version__}"
    if has_gstreamer():
        return "ok", f"{name}, with GStreamer."
    if JETSON_RELEASE.exists():
        return "problem", f"{name} has no GStreamer, so CSI cameras will not open. Uninstall pip's, to use JetPack's."
    return "ok", f"{name}. It has no GStreamer, which only csi:// and gst: sources need."


def _torch() -> Verdict:
    if not find_spec("torch"):
        return "absent", f"This installation serves, and cannot learn. {_extra('learn')}"
    name = f"torch {metadata.version('torch')}"
    if transformers := _transformers_without_torch():
        return (
            "problem",
            f'{transformers} does not work with {name}, so no box gets an outline. Run: pip install "transformers<5"',
        )
    if not find_gpu():
        return "ok", f"{name}, on the CPU."
    try:
        import torch
    except (ImportError, OSError) as error:
        if not (needed := next((library for file, library in _JETSON_TORCH_NEEDS.items() if file in str(error)), None)):
            raise
        return "problem", f"{name} needs NVIDIA's {needed}: {first_line(error)} For a Jetson, see docs/jetson.md."
    if torch.cuda.is_available():
        try:  # a build without kernels for this GPU finds it all the same
            ones = torch.ones(8, 8, device="cuda")
            (ones @ ones).sum().item()
        except RuntimeError as error:
            return "problem", f"{name} finds this GPU and cannot compute on it: {first_line(error)} {_OTHER_TORCH}"
        return "ok", f"{name}, on the GPU."
    built_for = f"CUDA {torch.version.cuda}" if torch.version.cuda else "the CPU"
    return (
        "problem",
        f"{name} is built for {built_for}, and cannot use this GPU. Install a build for the driver's CUDA.",
    )


def _transformers_without_torch() -> str | None:
    """Its name and version, if it takes torch for too old and so switches it off."""
    if major_minor(metadata.version("torch")) >= TORCH_FOR_TRANSFORMERS_5 or not find_spec("transformers"):
        return None
    return None if import_module("transformers").utils.is_torch_available() else _installed(("transformers",))[0]


def _cache() -> Verdict:
    folder = cache_folder().absolute()
    try:
        tempfile.TemporaryFile(dir=next(path for path in (folder, *folder.parents) if path.exists())).close()
    except OSError as error:
        return (
            "problem",
            f"{folder}: {error.strerror}, so every start builds again. Set CIL_CACHE to a writable folder.",
        )
    return "ok", str(folder)


def _model(folder: ModelFolder) -> Verdict:
    if not folder.exists() and not folder.has_lost_its_store():
        return "absent", f"{folder.path} holds none. Create one with: cil learn --new-classes DIR"
    snapshot = folder.load()
    for role in snapshot.manifest.objects.keys() - {"previous"}:
        snapshot.read(role)
    return "ok", f"{folder.path} is whole, at step {len(snapshot.manifest.steps)} ({snapshot.hash[:12]})."
