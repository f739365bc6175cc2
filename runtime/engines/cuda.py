"""ONNX Runtime on a GPU. Tensors stay on the device from one stage to the next."""

from collections.abc import Mapping
from contextlib import redirect_stdout
from io import StringIO
from typing import Any

import numpy as np

from cil.runtime.arrays import Array
from cil.runtime.engines.backend import EngineRefused, Part, Precision, Stage, engine_name, first_line, with_state
from cil.runtime.engines.cpu import REINSTALL, import_onnxruntime, session_options
from cil.runtime.engines.half import half_precision

PROVIDER = "CUDAExecutionProvider"
# Installed alone, NVIDIA's packages may be for another CUDA than torch's, and overwrite its cuDNN.
LIBRARIES = (
    'In a checkout of cil, run: pip install ".[gpu]", or ".[gpu,learn]" where torch is installed. That brings '
    "onnxruntime-gpu[cuda,cudnn] in versions that fit together. On a Jetson, see docs/jetson.md."
)


class CudaBackend:
    on_gpu = needs_checks = True
    provider, device = PROVIDER, "cuda"

    def __init__(self, precision: Precision) -> None:
        self.name, self._precision = engine_name("cuda", precision), precision
        self._runtime = import_onnxruntime()
        if self.provider not in self._runtime.get_available_providers():
            raise EngineRefused(
                f"The engine cuda needs onnxruntime-gpu, and this ONNX Runtime has no CUDA. {REINSTALL}"
            )
        if hasattr(self._runtime, "preload_dlls"):  # finds the libraries in NVIDIA's pip packages
            with redirect_stdout(StringIO()):
                self._runtime.preload_dlls()

    def load(self, graph: bytes, part: Part) -> Stage:
        halved = part in ("backbone", "partial") and self._precision == "fp16"
        session = self._session(half_precision(graph) if halved else graph, tf32=halved)
        inputs, outputs = [item.name for item in session.get_inputs()], [item.name for item in session.get_outputs()]
        shapes = {item.name: item.shape for item in session.get_inputs()}

        def run(tensors: Mapping[str, Any]) -> dict[str, Any]:
            binding, tensors = session.io_binding(), with_state(tensors, shapes)
            for name in inputs:
                bind = binding.bind_cpu_input if isinstance(tensors[name], np.ndarray) else binding.bind_ortvalue_input
                bind(name, tensors[name])
            for name in outputs:
                binding.bind_output(name, self.device)
            session.run_with_iobinding(binding)
            binding.synchronize_outputs()  # the next stage has a stream of its own
            return dict(zip(outputs, binding.get_outputs(), strict=True))

        return run

    def download(self, tensor: Any) -> Array:
        return np.array(tensor.numpy())

    def _session(self, graph: bytes, *, tf32: bool) -> Any:
        options = session_options()
        options.intra_op_num_threads = 1
        settings = {"use_tf32": str(int(tf32)), "cudnn_conv_algo_search": "HEURISTIC"}
        try:
            with redirect_stdout(StringIO()):  # it announces there that it falls back to the CPU
                session = self._runtime.InferenceSession(graph, options, providers=[(self.provider, settings)])
        except Exception as error:  # ONNX Runtime's errors have no common base
            raise EngineRefused(f"ONNX Runtime cannot start on the GPU: {first_line(error)} {LIBRARIES}") from error
        # Without its libraries, ONNX Runtime still lists CUDA, and then makes a CPU session.
        if session.get_providers()[0] != self.provider:
            raise EngineRefused(f"ONNX Runtime could not load CUDA or cuDNN, and would run on the CPU. {LIBRARIES}")
        session.disable_fallback()
        return session
