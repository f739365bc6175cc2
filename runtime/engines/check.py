"""Comparing another engine's stages with ONNX Runtime on the CPU.

cil keeps no images, so the probe is generated. A model may well call all of it background, and then a collapsed mask
would agree with the reference. So the backbone is judged by its features, and the head also by scattered features that
reach many classes.
"""

from typing import Any

import numpy as np

from cil.runtime.arrays import Array, Pixels
from cil.runtime.engines.backend import NEXT, Backend, EngineRefused, Stage
from cil.runtime.engines.cpu import CpuBackend
from cil.runtime.vision.images import resize_image

MAX_PIXEL_ERROR = 2  # grey levels
MAX_FEATURE_ERROR = 0.05  # relative, in the Euclidean norm
MAX_OUTPUT_ERROR = 0.05  # of a head's scores, confidence and boxes, likewise
MIN_AGREEMENT = 0.98
MIN_LABELS_COMPARED = 100
SCATTER = (0.0, 1.0, 4.0)  # in units of the features' own size


def probe_image(size_wh: tuple[int, int], seed: int = 0) -> Pixels:
    """Colour at every scale, with hard edges, as a photograph has."""
    rng = np.random.default_rng(seed)
    coarse, medium, fine = (resize_image(rng.integers(0, 256, (n, n, 3), np.uint8), size_wh) for n in (4, 16, 64))
    image: Pixels = (coarse // 128 * 160 + medium // 4 + fine // 8).astype(np.uint8)
    return image


def check_resize(backend: Backend, stage: Stage, size_wh: tuple[int, int]) -> None:
    frame = probe_image((max(640, (size_wh[0] + 1) // 2), 480))  # wide enough to be no thumbnail
    found = backend.download(stage({"frame": frame})["image"])[0]
    if (error := np.abs(found.astype(int) - resize_image(frame, size_wh)).max()) > MAX_PIXEL_ERROR:
        raise _wrong(backend, f"its resized image is off by {error} grey levels")


def check_backbone(backend: Backend, stage: Stage, graph: bytes, size_wh: tuple[int, int]) -> dict[str, Array]:
    """Returns the probe's `image` and true `features`, so that later heads are checked without the backbone."""
    probe = {"image": probe_image(size_wh)[None]}
    expected = CpuBackend().load(graph, "backbone")(probe)["features"]
    _check_features(backend, stage(probe)["features"], expected, "features")
    return probe | {"features": expected}


def check_partial(backend: Backend, stage: Stage, probe: dict[str, Array], patches: int) -> None:
    """The probe goes in whole, and then half of it again, which must change nothing."""
    tokens = np.arange(1 + patches, dtype=np.int32)
    outputs: dict[str, Any] = {}
    for chosen in (tokens, tokens[: 1 + patches // 2]):
        kept = {name.removesuffix(NEXT): tensor for name, tensor in outputs.items() if name.endswith(NEXT)}
        outputs = stage(kept | {"image": probe["image"], "tokens": chosen})
    _check_features(backend, outputs["features"], probe["features"], "reused features")


def _check_features(backend: Backend, tensor: Any, expected: Array, what: str) -> None:
    found = backend.download(tensor)
    if not np.isfinite(found).all():
        raise _wrong(backend, f"its {what} hold NaN or infinity")
    if (error := np.linalg.norm(found - expected) / np.linalg.norm(expected)) > MAX_FEATURE_ERROR:
        raise _wrong(backend, f"its {what} are off by {error:.0%}")


def check_head(backend: Backend, stage: Stage, graph: bytes, probe: dict[str, Array]) -> None:
    reference, rng = CpuBackend().load(graph, "head"), np.random.default_rng(0)
    features = probe["features"]
    size = float(np.sqrt(np.square(features).mean()))
    runs: list[dict[str, Array]] = []
    true_runs: list[dict[str, Array]] = []
    while sum(run["labels"].size for run in runs) < MIN_LABELS_COMPARED:  # a classifier gives one label a run
        for scatter in SCATTER:
            tensors = probe | {"features": features + scatter * size * rng.standard_normal(features.shape, np.float32)}
            runs.append({name: backend.download(tensor) for name, tensor in stage(tensors).items()})
            true_runs.append(reference(tensors))
    found, expected = ({name: np.stack([run[name] for run in side]) for name in side[0]} for side in (runs, true_runs))
    if not all(np.isfinite(output).all() for output in found.values()):
        raise _wrong(backend, "its scores hold NaN or infinity")
    _check_labels(backend, found.pop("labels"), expected["labels"])
    for name, output in found.items():
        _check_numbers(backend, name, output, expected[name])


def _check_labels(backend: Backend, found: Array, expected: Array) -> None:
    if found.min() == found.max() and expected.min() < expected.max():
        raise _wrong(backend, "its mask collapses to one class")
    if (agreement := (found == expected).mean()) < MIN_AGREEMENT:
        raise _wrong(backend, f"only {agreement:.1%} of its labels agree")


def _check_numbers(backend: Backend, name: str, found: Array, expected: Array) -> None:
    if name == "boxes":  # a vote counts by its score, and where that is 0, engines may differ on the class
        found, expected = (votes * votes[..., 1:2] for votes in (found, expected))
    if (error := np.linalg.norm(found - expected) / max(float(np.linalg.norm(expected)), 1)) > MAX_OUTPUT_ERROR:
        raise _wrong(backend, f"its output `{name}` is off by {error:.0%}")


def _wrong(backend: Backend, fault: str) -> EngineRefused:
    return EngineRefused(
        f"The engine {backend.name} fails its check against ONNX Runtime on the CPU: {fault}. "
        "Set CIL_PRECISION=fp32, or choose another --engine. `cil doctor --full` tries them all."
    )
