"""OpenVINO for the backbone, on the CPU. The head stays in ONNX Runtime, where it costs little and loads at once."""

import sys
import threading
from collections.abc import Mapping
from functools import cache
from importlib import import_module
from typing import Any

from cil.runtime.engines.backend import KEPT, NEXT, EngineRefused, Part, Stage, first_line, with_state
from cil.runtime.engines.check import check_backbone
from cil.runtime.engines.cpu import CpuBackend
from cil.runtime.engines.processor import cpu_threads
from cil.runtime.errors import CilError, needs_extra

_CONVERTER = "openvino.tools.ovc"


@cache
def import_openvino() -> Any:
    """Without its model converter, which reports to Intel as it is imported. cil does not need it."""
    if "openvino" in sys.modules:
        return sys.modules["openvino"]
    sys.modules[_CONVERTER] = None  # type: ignore[assignment]  # makes its import fail, which OpenVINO allows for
    try:
        with needs_extra("openvino", "The engine openvino"):
            return import_module("openvino")
    finally:
        del sys.modules[_CONVERTER]


@cache
def _core() -> Any:
    """It is never freed. Its plugin gives the loading thread a signal stack, and frees that from whichever thread
    drops the last core, so the next signal would crash the process."""
    return import_openvino().Core()


class OpenVinoBackend(CpuBackend):
    """It takes one image a run. A backbone is compared with ONNX Runtime before it is handed out."""

    needs_checks = True

    def __init__(self, *, bf16: bool, threads: int | None = None) -> None:
        super().__init__(threads=threads)
        self.name, self._precision = ("openvino-bf16", "bf16") if bf16 else ("openvino", "f32")

    def load(self, graph: bytes, part: Part) -> Stage:
        if part not in ("backbone", "partial"):
            return super().load(graph, part)
        try:
            compiled = self._compile(graph)
            if part == "partial":
                return _in_place(compiled)

            def run(tensors: Mapping[str, Any]) -> dict[str, Any]:
                request = compiled.create_infer_request()  # its own for each run, because threads share the stage
                return {"features": request.infer({"image": tensors["image"]})["features"]}

            _, height, width, _ = compiled.input("image").shape
            check_backbone(self, run, graph, (width, height))
        except CilError:
            raise
        except Exception as error:  # OpenVINO's errors have no common base
            cause = first_line(error)
            raise EngineRefused(f"OpenVINO cannot run the model's backbone: {cause} Use --engine cpu.") from error
        return run

    def _compile(self, graph: bytes) -> Any:
        model = _core().read_model(graph)
        _, *image_shape = model.input("image").partial_shape
        model.reshape({"image": [1, *image_shape]})
        streams = max(1, cpu_threads() // self._threads)  # how many runs may go on at once
        settings = {
            "INFERENCE_PRECISION_HINT": self._precision,
            "NUM_STREAMS": str(streams),
            "INFERENCE_NUM_THREADS": streams * self._threads,
            "ENABLE_CPU_PINNING": False,  # the cores are shared with decoding, the head and perhaps a learner
        }
        return _core().compile_model(model, "CPU", settings)


def _in_place(compiled: Any) -> Stage:
    """One request serves all cameras in turn, because it remembers how to run each count of tokens."""
    request, turn, as_tensor = compiled.create_infer_request(), threading.Lock(), import_openvino().Tensor
    shapes = {item.any_name: list(item.shape) for item in compiled.inputs if item.any_name.startswith(KEPT)}

    def run(tensors: Mapping[str, Any]) -> dict[str, Any]:
        tensors = with_state(tensors, shapes)
        with turn:
            for name in shapes:
                kept = as_tensor(tensors[name], shared_memory=True)
                request.set_tensor(name, kept)
                request.set_tensor(name + NEXT, kept)
            request.infer({name: tensors[name] for name in ("image", "tokens")}, share_outputs=True)
            features = request.get_tensor("features").data.copy()
        return {name + NEXT: tensors[name] for name in shapes} | {"features": features}

    return run
