"""`cil doctor --full`: every engine that is present, run against ONNX Runtime on the CPU, and timed."""

import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from itertools import cycle

import numpy as np

from cil.runtime.arrays import Array, Pixels
from cil.runtime.engines.backend import Backend, Precision, engine_name, first_line
from cil.runtime.engines.check import MAX_FEATURE_ERROR, MIN_AGREEMENT, probe_image
from cil.runtime.engines.choice import GPU_BACKENDS, has_transformer
from cil.runtime.engines.cpu import CpuBackend, Int8Backend, import_onnxruntime
from cil.runtime.engines.cuda import PROVIDER
from cil.runtime.engines.engine import Engine
from cil.runtime.engines.gpu import find_gpu
from cil.runtime.engines.openvino import OpenVinoBackend
from cil.runtime.engines.processor import has_bf16
from cil.runtime.engines.reuse import Reuse
from cil.runtime.errors import CilError
from cil.runtime.model.folder import Snapshot

FRAME_WH = (1280, 720)
FRAMES = 4
MOVING_SHARE = 0.1
INT8_FEATURE_ERROR, INT8_AGREEMENT = 0.25, 0.9  # 8 bits are an approximation that the user asks for
_PRECISIONS: tuple[Precision, ...] = ("fp16", "fp32")


@dataclass(frozen=True)
class Trial:
    engine: str
    problem: str | None = None
    feature_error: float | None = None  # percent; the reference has none
    labels_agree: float | None = None  # percent
    milliseconds: float | None = None  # from a frame to its labels
    reuse_milliseconds: float | None = None  # the same for a fixed camera, in whose view a tenth changes


def try_engines(snapshot: Snapshot) -> list[Trial]:
    frames = [probe_image(FRAME_WH, seed) for seed in range(1, FRAMES + 1)]
    reference = Engine(CpuBackend(), snapshot)
    reference.rehearse()
    expected = _outputs(reference, frames)
    trials = [_with_times(Trial("cpu"), reference, frames)]
    for name, backend in _present(snapshot):
        try:
            trials.append(_compare(Engine(backend(), snapshot), frames, *expected))
        except Exception as error:  # whatever stops one engine, the others are still tried
            trials.append(Trial(name, str(error) if isinstance(error, CilError) else first_line(error)))
    return trials


def milliseconds_a_run(run: Callable[[], object], seconds: float = 1.0) -> float:
    """The median, after one run to warm up."""
    run()
    times: list[float] = []
    while len(times) < 3 or sum(times) < seconds:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


def _present(snapshot: Snapshot) -> Iterator[tuple[str, Callable[[], Backend]]]:
    if snapshot.manifest.settings.int8:
        yield "cpu-int8", partial(CpuBackend, int8=True)
    elif has_transformer(snapshot.manifest):
        yield "int8", Int8Backend
    if find_spec("openvino"):
        yield "openvino", partial(OpenVinoBackend, bf16=False)
        if has_bf16():
            yield "openvino-bf16", partial(OpenVinoBackend, bf16=True)
    for kind, backend in GPU_BACKENDS.items():
        if find_gpu() and is_installed(kind):
            yield from ((engine_name(kind, precision), partial(backend, precision)) for precision in _PRECISIONS)


def is_installed(gpu_engine: str) -> bool:
    installed = {
        "trt": bool(find_spec("tensorrt") or find_spec("tensorrt_rtx")),
        "cuda": PROVIDER in import_onnxruntime().get_available_providers(),
    }
    return installed.get(gpu_engine, True)


def _outputs(engine: Engine, frames: list[Pixels]) -> tuple[Array, Array]:
    features = [engine.backend.download(engine.trunk.run(frame)["features"]) for frame in frames]
    return np.stack(features), np.stack([engine.run(frame).labels for frame in frames])


def _compare(engine: Engine, frames: list[Pixels], true_features: Array, true_labels: Array) -> Trial:
    features, labels = _outputs(engine, frames)
    error = float(np.linalg.norm(features - true_features) / np.linalg.norm(true_features))
    if not np.isfinite(error):
        return Trial(engine.name, "Its features hold NaN or infinity. Use another --engine.")
    agreement = float((labels == true_labels).mean())
    in_8_bits = engine.name.endswith("int8")
    most, least = (INT8_FEATURE_ERROR, INT8_AGREEMENT) if in_8_bits else (MAX_FEATURE_ERROR, MIN_AGREEMENT)
    # A classifier gives too few labels here to judge by.
    passed = error <= most and (agreement >= least or labels.ndim == 1)
    problem = f"Features may be off by {most:.0%}, and {least:.0%} of labels must agree. Use another --engine."
    return _with_times(Trial(engine.name, None if passed else problem, 100 * error, 100 * agreement), engine, frames)


def _with_times(trial: Trial, engine: Engine, frames: list[Pixels]) -> Trial:
    """Reuse is tried on a GPU too, where a server leaves it off."""
    trial = replace(trial, milliseconds=milliseconds_a_run(partial(engine.run, frames[0])))
    if not engine.trunk.has_partial or engine.snapshot.manifest.settings.task != "segmentation":
        return trial
    try:
        engine.trunk.load_partial()
    except CilError as error:
        return replace(trial, problem=trial.problem or f"{error} With --no-reuse, this engine is not affected.")
    rows, columns = (slice(round(side * MOVING_SHARE**0.5)) for side in frames[0].shape[:2])
    moved = frames[0].copy()
    moved[rows, columns] = frames[1][rows, columns]
    reuse, views = Reuse(), cycle([frames[0], moved])
    return replace(trial, reuse_milliseconds=milliseconds_a_run(lambda: reuse.runner(engine, None, 0)(next(views))))
