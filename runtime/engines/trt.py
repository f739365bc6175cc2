"""TensorRT, through Polygraphy. Each graph is its own engine, so a new head leaves the backbone's engine alone."""

import json
import logging
import math
import os
import sys
import sysconfig
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
import onnx

from cil.runtime.arrays import Array
from cil.runtime.engines.backend import (
    KEPT,
    NEXT,
    EngineRefused,
    Part,
    Precision,
    Stage,
    engine_name,
    first_line,
    is_transformer,
    with_state,
)
from cil.runtime.engines.cache import cached
from cil.runtime.engines.gpu import find_gpu
from cil.runtime.engines.half import half_precision
from cil.runtime.engines.packages import major_minor
from cil.runtime.model.folder import sha256

OLDEST_VERSION = (10, 3)
USUAL_TOKEN_SHARE = 1 / 8  # the count of patches that the partial engine is tuned for
INSTALL = 'In a checkout of cil, run: pip install ".[gpu]". On a Jetson, see docs/jetson.md.'

log = logging.getLogger(__name__)


def tensorrt_module() -> str:
    """TensorRT builds only on the GPU that it builds for. Its sibling for RTX cards builds anywhere."""
    if find_gpu() and find_spec("tensorrt"):
        return "tensorrt"
    if find_spec("tensorrt_rtx"):
        return "tensorrt_rtx"
    if find_gpu():
        raise EngineRefused(f"TensorRT is not installed. {INSTALL}")
    raise EngineRefused(
        "TensorRT needs an NVIDIA GPU, and no driver here reports one. Run this on the device that will serve, "
        "or build unverified engines here after: pip install tensorrt-rtx"
    )


@cache
def import_tensorrt() -> Any:
    name = tensorrt_module()
    try:
        module = import_module(name)
    except (ImportError, OSError) as error:
        raise EngineRefused(f"{name} is installed and does not load: {first_line(error)} {INSTALL}") from error
    if name == "tensorrt" and major_minor(module.__version__) < OLDEST_VERSION:
        raise EngineRefused(
            f"TensorRT {module.__version__} is too old: cil's graphs need 10.3 or later. "
            "Upgrade it, which on a Jetson means JetPack 6.1 or later, or use --engine cuda."
        )
    _set_up_polygraphy(rtx=name == "tensorrt_rtx")
    return module


def _set_up_polygraphy(*, rtx: bool) -> None:
    os.environ["POLYGRAPHY_USE_TENSORRT_RTX"] = str(int(rtx))  # read when Polygraphy is imported
    # Polygraphy searches this variable for the CUDA runtime, and does not know where pip puts CUDA 13's.
    folders = (os.environ.get("LD_LIBRARY_PATH"), f"{sysconfig.get_path('platlib')}/nvidia/cu13/lib")
    os.environ["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, folders))
    from polygraphy.logger import G_LOGGER
    from polygraphy.util import array

    G_LOGGER.use_python_logging_system = True  # its own log goes to standard output
    G_LOGGER.module_severity, G_LOGGER.colors = G_LOGGER.ERROR, False
    # To answer this it would import torch, or search the disk for it many times a frame.
    array.is_torch = lambda _: False


def start_cuda_runtime() -> None:
    """What a runner does first, and what fails without libcudart."""
    from polygraphy.cuda import Stream

    with _explained("start CUDA's runtime, libcudart"):
        Stream().free()


class TrtBackend:
    on_gpu = needs_checks = True

    def __init__(self, precision: Precision) -> None:
        self.name, self._precision = engine_name("trt", precision), precision
        self._trt = import_tensorrt()
        self.target = {
            "builder": f"{self._trt.__name__} {self._trt.__version__}",
            "gpu": str(find_gpu() or "none"),
            "platform": sys.platform,
        }

    def plan(self, graph: bytes, part: Part, *, rebuild: bool = False) -> bytes:
        """The serialised engine, for one image at a time."""
        halved = part in ("backbone", "partial") and self._precision == "fp16"
        graph = half_precision(graph) if halved else graph
        key = self.target | {"graph": sha256(graph), "tf32": str(halved)}
        classless = part == "resize" or is_transformer(graph)
        return cached(key, lambda: self._build(graph, part, tf32=halved), rebuild=rebuild, classless=classless)

    def load(self, graph: bytes, part: Part) -> Stage:
        plan = self.plan(graph, part)
        try:
            engine = _deserialise(plan, part)
        except EngineRefused:  # such as after a driver update that the key does not see
            engine = _deserialise(self.plan(graph, part, rebuild=True), part)
        # Minutes of building again would not mend what fails from here on, such as a missing library.
        return _Runner(engine, part)

    def download(self, tensor: Any) -> Array:
        array: Array = tensor.numpy()
        return array

    def _build(self, graph: bytes, part: Part, *, tf32: bool) -> bytes:
        from polygraphy.backend.trt import CreateConfig, Profile, engine_bytes_from_network, network_from_onnx_bytes

        if part in ("backbone", "partial"):
            log.warning("Building a TensorRT engine for the backbone. It can take minutes, and is kept for later.")
        with _explained(f"build the {part} engine"):
            builder, network, parser = network_from_onnx_bytes(graph, strongly_typed=True)
            profile = Profile()
            for name, shapes in _shape_ranges(graph, network).items():
                profile.add(name, *shapes)
            # No workspace limit, because large sizes need over 1 GiB.
            config = CreateConfig(tf32=tf32, profiles=[profile])(builder, network)
            # A new head has new weights and mostly the old shapes, so the kernels' timings hold.
            key = self.target | {"timings": "kernels"}
            timings = config.create_timing_cache(cached(key, bytes, classless=True))
            config.set_timing_cache(timings, ignore_mismatch=False)
            plan = bytes(engine_bytes_from_network((builder, network, parser), config))
            cached(key, lambda: bytes(timings.serialize()), rebuild=True, classless=True)
            return plan


def _shape_ranges(graph: bytes, network: Any) -> dict[str, list[tuple[int, ...]]]:
    """Each input's least, usual and largest shape."""
    shapes = {tensor.name: tuple(tensor.shape) for tensor in map(network.get_input, range(network.num_inputs))}
    ranges = {name: [(1, *shape[1:])] * 3 for name, shape in shapes.items()}
    if "frame" in shapes:
        (limit,) = onnx.load_from_string(graph).metadata_props
        largest = (*json.loads(limit.value), 3)
        ranges["frame"] = [(1, 1, 3), largest, largest]
    if "tokens" in shapes:
        tokens = next(shape[-2] for name, shape in shapes.items() if name.startswith(KEPT))
        ranges["tokens"] = [(1,), (1 + math.ceil(USUAL_TOKEN_SHARE * (tokens - 1)),), (tokens,)]
    return ranges


def _deserialise(plan: bytes, part: Part) -> Any:
    from polygraphy.backend.trt import engine_from_bytes

    with _explained(f"load the {part} engine"):
        return engine_from_bytes(plan)


class _Runner:
    def __init__(self, engine: Any, part: Part) -> None:
        from polygraphy.backend.trt import TrtRunner

        with _explained(f"start the {part} engine"):
            self._runner = TrtRunner(engine)
            self._runner.activate()
        inputs = self._runner.get_input_metadata(use_numpy_dtypes=False)
        self._shapes = {name: tuple(item.shape) for name, item in inputs.items()}
        weakref.finalize(self, _release, self._runner)

    def __call__(self, tensors: Mapping[str, Any]) -> dict[str, Any]:
        tensors = with_state(tensors, self._shapes)
        feed = {name: tensors[name] for name in self._shapes}
        outputs = dict(self._runner.infer(feed, check_inputs=False, copy_outputs_to_host=False))
        kept = (name for name in feed if name.startswith(KEPT))
        return outputs | {name + NEXT: _copied(outputs[name + NEXT], feed[name]) for name in kept}


def _copied(output: Any, earlier: Any) -> Any:
    """The runner's buffers serve every camera, so each camera's state goes to device memory of its own."""
    from polygraphy import cuda

    if isinstance(earlier, np.ndarray):
        earlier = cuda.DeviceArray(output.shape, np.float32)
        weakref.finalize(earlier, cuda.wrapper().free, earlier.ptr)
    cuda.wrapper().memcpy(earlier.ptr, output.ptr, output.nbytes, cuda.MemcpyKind.DeviceToDevice)
    return earlier


def _release(runner: Any) -> None:
    for buffer in runner.output_allocator.buffers.values():  # Polygraphy frees only the inputs
        buffer.free()
    runner.deactivate()


@contextmanager
def _explained(action: str) -> Iterator[None]:
    from polygraphy.exception import PolygraphyException

    try:
        yield
    except (PolygraphyException, OSError, RuntimeError, TypeError) as error:  # a builder that fails to start: TypeError
        raise EngineRefused(
            f"TensorRT cannot {action}: {first_line(error)} Run `cil doctor`, or use --engine cuda or --format onnx."
        ) from error
