"""Choosing an engine by name, or the fastest that works."""

import logging
import os
from collections.abc import Callable, Iterator
from importlib.util import find_spec

from cil.runtime.engines.backend import Backend, EngineRefused, Precision, first_line
from cil.runtime.engines.cpu import CpuBackend, Int8Backend
from cil.runtime.engines.engine import Engine
from cil.runtime.engines.gpu import find_gpu, require_gpu
from cil.runtime.engines.processor import has_bf16
from cil.runtime.errors import CilError
from cil.runtime.model.folder import Snapshot
from cil.runtime.model.manifest import Manifest

log = logging.getLogger(__name__)


def read_precision(text: str, source: str) -> Precision:
    if text.lower() not in ("fp16", "fp32"):
        raise CilError(f"{source} is {text!r}, which is not a precision. Use fp16 or fp32.")
    return "fp16" if text.lower() == "fp16" else "fp32"


def gpu_precision() -> Precision:
    return "fp16" if _asks_for_bf16() else read_precision(os.environ.get("CIL_PRECISION") or "fp16", "CIL_PRECISION")


def _asks_for_bf16() -> bool:
    """What bf16 costs in accuracy has not been measured, so a CPU takes it only when asked."""
    return os.environ.get("CIL_PRECISION", "").lower() == "bf16"


def _trt(precision: Precision) -> Backend:
    require_gpu("trt")
    from cil.runtime.engines.trt import TrtBackend

    return TrtBackend(precision)


def _cuda(precision: Precision) -> Backend:
    require_gpu("cuda")
    from cil.runtime.engines.cuda import CudaBackend

    return CudaBackend(precision)


GPU_BACKENDS: dict[str, Callable[[Precision], Backend]] = {"trt": _trt, "cuda": _cuda}  # fastest first
ENGINES = ("auto", *GPU_BACKENDS, "cpu", "int8", "openvino")


def open_engine(snapshot: Snapshot, name: str, *, threads: int | None = None, earlier: Engine | None = None) -> Engine:
    """`threads` is for one run on the CPU. `earlier` lends its backbone, if the step has the same one."""
    if name not in ENGINES:
        raise CilError(f"There is no engine {name!r}. Choose one of: {', '.join(ENGINES)}.")
    if name in GPU_BACKENDS:
        return _on_gpu(name, snapshot, earlier)
    if name == "int8":
        if not has_transformer(snapshot.manifest):
            raise EngineRefused(
                f"The engine int8 is for DINOv2, and this model's backbone is {snapshot.manifest.settings.backbone}. "
                "Use --engine cpu."
            )
        return Engine(Int8Backend(threads=threads), snapshot, earlier)
    if name == "openvino":
        from cil.runtime.engines.openvino import OpenVinoBackend

        return Engine(OpenVinoBackend(bf16=_bf16_is_allowed(), threads=threads), snapshot, earlier)
    for candidate in _faster_than_cpu() if name == "auto" else ():
        try:
            return open_engine(snapshot, candidate, threads=threads, earlier=earlier)
        except EngineRefused as error:
            log.warning("Passing over the engine %s. %s", candidate, error)
    return Engine(CpuBackend(int8=snapshot.manifest.settings.int8, threads=threads), snapshot, earlier)


def has_transformer(manifest: Manifest) -> bool:
    return manifest.settings.backbone.startswith("dinov2")


def _faster_than_cpu() -> Iterator[str]:
    if find_gpu():
        yield from GPU_BACKENDS
    # In fp32 OpenVINO gains too little to pay for its slower start.
    if _bf16_is_allowed() and find_spec("openvino"):
        yield "openvino"


def _bf16_is_allowed() -> bool:
    return _asks_for_bf16() and has_bf16()


def _on_gpu(name: str, snapshot: Snapshot, earlier: Engine | None) -> Engine:
    try:
        return Engine(GPU_BACKENDS[name](gpu_precision()), snapshot, earlier)
    except CilError:
        raise
    except Exception as error:  # a missing cuDNN, or too little memory, shows only when a graph first runs
        raise EngineRefused(
            f"The engine {name} fails on this machine: {first_line(error)} Run `cil doctor`, or use another --engine."
        ) from error


def next_engine(earlier: Engine, snapshot: Snapshot) -> Engine:
    """A later step on the same kind of engine: a running server never changes engine by itself."""
    return open_engine(snapshot, earlier.name.partition("-")[0], earlier=earlier)
