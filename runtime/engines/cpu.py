"""ONNX Runtime on the CPU. In fp32 it is the reference that every other engine is checked against."""

import os
import platform
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from functools import partial
from importlib import resources
from types import ModuleType
from typing import Any

import numpy as np

from cil.runtime.arrays import Array
from cil.runtime.engines.backend import NEXT, EngineRefused, Part, Stage, first_line, is_transformer, with_state
from cil.runtime.engines.cache import cached
from cil.runtime.engines.interruption import stopped_with
from cil.runtime.engines.packages import installed_versions, major_minor
from cil.runtime.engines.processor import cores_switched_off
from cil.runtime.engines.processor import cpu_threads as cpu_threads
from cil.runtime.errors import needs_extra
from cil.runtime.model.folder import sha256

PACKAGES = ("onnxruntime", "onnxruntime-gpu")
REINSTALL = "Run `pip uninstall onnxruntime onnxruntime-gpu`, then install exactly one of them."
_ERRORS_ONLY = 3
_REWRITERS = ("engines/attention.py", "engines/int8.py")
_LAST_TO_NEED_ALL_CORES = (1, 23)


def import_onnxruntime() -> ModuleType:
    # Its own builds keep a device identifier on the disk and report to Microsoft, unless told before they load.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    _refuse_a_crash_on_import()
    with needs_extra("cpu", "Running a model"):
        import onnxruntime
    if not hasattr(onnxruntime, "InferenceSession"):
        raise EngineRefused(f"ONNX Runtime is only partly installed. {REINSTALL}")
    module: ModuleType = onnxruntime
    return module


def _refuse_a_crash_on_import() -> None:
    """On Arm it writes past the end of its table of cores if some are off, which aborts or corrupts the heap."""
    if platform.machine() != "aarch64" or not (cores := cores_switched_off()):
        return
    for package, version in installed_versions(PACKAGES).items():
        if major_minor(version) <= _LAST_TO_NEED_ALL_CORES:
            raise EngineRefused(
                f"{cores} {package} {version} crashes on Arm unless all are. On a Jetson, choose a power mode that "
                "keeps every core on, such as MAXN, with `sudo nvpmodel -m N`. /etc/nvpmodel.conf lists the modes."
            )


def session_options() -> Any:
    options = import_onnxruntime().SessionOptions()
    options.log_severity_level = _ERRORS_ONLY
    return options


@contextmanager
def _stoppable_run(runtime: ModuleType) -> Iterator[Any]:
    options = runtime.RunOptions()
    with stopped_with(partial(setattr, options, "terminate", True)):
        yield options


class CpuBackend:
    """Its stages may run on several threads at once."""

    on_gpu = needs_checks = False

    def __init__(self, *, int8: bool = False, threads: int | None = None) -> None:
        self.name = "cpu-int8" if int8 else "cpu"
        self._int8, self._threads = int8, threads or cpu_threads()

    def load(self, graph: bytes, part: Part) -> Stage:
        options = session_options()
        options.intra_op_num_threads = self._threads
        # Threads that spin on after a run take the cores from the next stage, and from decoding.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        # A planned block comes on top of the first run's buffers, and doubles the memory of a head's pixel scores.
        options.enable_mem_pattern = part == "backbone"
        runtime = import_onnxruntime()
        try:
            if part == "backbone" or (part == "partial" and self._int8):
                graph = _for_the_cpu(graph, int8=self._int8)
            session = runtime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's errors have no common base
            raise EngineRefused(
                f"ONNX Runtime {runtime.__version__} cannot load the model's {part} graph: {first_line(error)} "
                "Run `cil doctor`, or go back a step with `cil undo`."
            ) from error
        inputs, outputs = [item.name for item in session.get_inputs()], [item.name for item in session.get_outputs()]
        shapes = {item.name: item.shape for item in session.get_inputs()}

        # A session keeps buffers for as many runs as ever overlapped, so each step's head would hold a chance amount.
        turn = threading.Lock() if part == "head" else nullcontext()

        def run(tensors: Mapping[str, Any]) -> dict[str, Any]:
            with turn, _stoppable_run(runtime) as run_options:
                arrays = session.run(outputs, {name: tensors[name] for name in inputs}, run_options)
            return dict(zip(outputs, arrays, strict=True))

        def run_in_place(tensors: Mapping[str, Any]) -> dict[str, Any]:
            """ScatterND copies nothing where its output is its input."""
            binding, tensors = session.io_binding(), with_state(tensors, shapes)
            for name in inputs:
                binding.bind_cpu_input(name, tensors[name])
            binding.bind_output("features")
            kept = {name: tensors[name.removesuffix(NEXT)] for name in outputs if name.endswith(NEXT)}
            for name, array in kept.items():
                binding.bind_output(name, "cpu", 0, np.float32, array.shape, array.ctypes.data)
            with _stoppable_run(runtime) as run_options:
                session.run_with_iobinding(binding, run_options)
            return kept | {"features": binding.get_outputs()[0].numpy()}

        return run_in_place if part == "partial" else run

    def download(self, tensor: Any) -> Array:
        return np.asarray(tensor)


class Int8Backend(CpuBackend):
    """8-bit products for a model that did not ask for them. Its name keeps a server on it from step to step."""

    def __init__(self, *, threads: int | None = None) -> None:
        super().__init__(int8=True, threads=threads)
        self.name = "int8"


def _for_the_cpu(graph: bytes, *, int8: bool) -> bytes:
    """A transformer's graph, rewritten once and then kept. Other backbones have nothing to rewrite."""
    if not int8 and b"Softmax" not in graph:
        return graph
    key = {name: sha256(resources.files("cil.runtime").joinpath(name).read_bytes()) for name in _REWRITERS}
    key |= {"graph": sha256(graph), "int8": str(int8)}
    return cached(key, partial(_rewrite, graph, int8=int8), classless=is_transformer(graph))


def _rewrite(graph: bytes, *, int8: bool) -> bytes:
    # Imported here, so that a start with the graph in the cache need not wait for onnx.
    from cil.runtime.engines.attention import fuse_attention
    from cil.runtime.engines.int8 import quantise

    return fuse_attention(quantise(graph) if int8 else graph)
