"""One committed step, loaded on one backend."""

import logging
import math
import os
import threading
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from cil.runtime.arrays import Array, Labels, Pixels
from cil.runtime.engines.backend import Backend, Stage, first_line, is_transformer
from cil.runtime.engines.check import check_backbone, check_head, check_partial, check_resize, probe_image
from cil.runtime.engines.interruption import interruptible_by
from cil.runtime.errors import CilError, DamagedModel
from cil.runtime.model.folder import ModelFolder, Snapshot
from cil.runtime.vision.images import is_thumbnail, resize_image

# TensorRT reserves memory for the largest frame that it may get. Beyond the last, frames are resized on the CPU.
GPU_FRAMES_HW = ((720, 1280), (1080, 1920), (1536, 2688), (2160, 3840))
Result = TypeVar("Result")

log = logging.getLogger(__name__)


class Answer(NamedTuple):
    labels: Labels  # [H, W], or 0-d for classification
    score: float | None
    confidence: Array | None = None  # [H, W] the probability of each pixel's label. Heads of format 1 give none
    box_votes: Array | None = None  # [rows, columns, 6] mask value, score, and corners as shares of the frame
    extras: Mapping[str, Array] = {}  # the head's other outputs


class Trunk:
    """All that comes before the head. Steps with the same backbone share it."""

    def __init__(self, backend: Backend, snapshot: Snapshot) -> None:
        self.backend, self.size_wh = backend, snapshot.manifest.settings.size
        patch = snapshot.manifest.settings.patch
        self.grid_wh = max(1, round(self.size_wh[0] / patch)), max(1, round(self.size_wh[1] / patch))
        self.graph_hash = snapshot.manifest.objects["backbone"]
        # A GPU stage owns its output buffers, so frames take turns.
        self.turn: AbstractContextManager[Any] = threading.Lock() if backend.on_gpu else nullcontext()
        graph = snapshot.read("backbone")
        self.backbone = backend.load(graph, "backbone")
        self._snapshot, self._loading = snapshot, threading.Lock()
        self._partial: Stage | None = None
        self.has_partial = is_transformer(graph)  # until loading it shows otherwise
        if backend.on_gpu:
            self._load_resize(GPU_FRAMES_HW[0])
            self.probe = check_backbone(backend, self.backbone, graph, self.size_wh)

    @cached_property
    def probe(self) -> dict[str, Array]:
        """A generated `image` and its `features`, as arrays, for trying a head without running the backbone again."""
        return self.run(probe_image(self.size_wh))

    def partial(self) -> Stage | None:
        """The graph of partial.py, if it runs here. It is loaded at its first use: single images never need it."""
        with self._loading, interruptible_by(None):
            if self.has_partial and self._partial is None:
                try:
                    self.load_partial()
                except CilError as error:
                    log.warning("Every frame gets the whole pass. %s", error)
                    self.has_partial = False
        return self._partial

    def load_partial(self) -> None:
        from cil.runtime.engines.partial import partial_graph

        stage = self.backend.load(partial_graph(self._snapshot.read("backbone")), "partial")
        if self.backend.needs_checks:
            check_partial(self.backend, stage, self.probe, math.prod(self.grid_wh))
        self._partial = stage

    def suits(self, engine: "Engine") -> bool:
        return (self.backend.name, self.graph_hash) == (engine.name, engine.snapshot.manifest.objects["backbone"])

    def run(self, frame: Pixels) -> dict[str, Any]:
        """`image` and `features`, on the backend's device."""
        tensors = self.resize(frame)
        return tensors | self.backbone(tensors)

    def resize(self, frame: Pixels) -> dict[str, Any]:
        limit = next((hw for hw in GPU_FRAMES_HW if frame.shape[0] <= hw[0] and frame.shape[1] <= hw[1]), None)
        if self.backend.on_gpu and limit and not is_thumbnail(frame, self.size_wh):
            if limit > self._largest_hw:
                self._load_resize(limit)
            return self._resize({"frame": np.ascontiguousarray(frame)})
        return {"image": np.ascontiguousarray(resize_image(frame, self.size_wh))[None]}

    def _load_resize(self, largest_hw: tuple[int, int]) -> None:
        from cil.runtime.engines.resize import resize_graph

        stage = self.backend.load(resize_graph(self.size_wh, largest_hw), "resize")
        check_resize(self.backend, stage, self.size_wh)
        self._resize, self._largest_hw = stage, largest_hw


class Engine:
    """On a GPU, every part is compared with ONNX Runtime on the CPU before the engine exists."""

    def __init__(self, backend: Backend, snapshot: Snapshot, earlier: "Engine | None" = None) -> None:
        self.backend, self.snapshot, self.name = backend, snapshot, backend.name
        self.output_names: tuple[str, ...] = ()  # the head's, once it has been rehearsed
        head = snapshot.read("head")
        self.trunk: Trunk = earlier.trunk if earlier and earlier.trunk.suits(self) else Trunk(backend, snapshot)
        self._head = backend.load(head, "head")
        # A classifier's answer and a part's verdict never rest on an earlier frame.
        self._judges = snapshot.manifest.settings.task == "classification" or b"head/unfamiliarity" in head
        if backend.on_gpu:
            check_head(backend, self._head, head, self.trunk.probe)

    @property
    def reuses(self) -> bool:
        """Whether a camera's frames may reuse patches. On a GPU that is untried, and so must be asked for."""
        allowed = not self.backend.on_gpu or os.environ.get("CIL_GPU_REUSE") == "1"
        return allowed and self.trunk.has_partial and not self._judges

    def rehearse(self) -> None:
        """Run the head once, so that a step that loads but cannot answer is refused before anyone depends on it."""
        where, count = self.snapshot.folder.path, len(self.snapshot.manifest.names)
        try:
            outputs = self._head(self.trunk.probe)
            labels, self.output_names = self.backend.download(outputs["labels"]), tuple(outputs)
        except Exception as error:  # the engines' errors have no common base
            raise DamagedModel(
                f"The step in {where} does not run: {first_line(error)} Go back with: cil undo"
            ) from error
        if labels.min() < 0 or labels.max() >= count:
            raise DamagedModel(f"The step in {where} gives a label that has no name. Go back with: cil undo")

    def run(self, frame: Pixels) -> Answer:
        """RGB [H, W, 3] of any size, to labels at the model's size. Threads may share an engine."""
        with self.trunk.turn:
            return self.answer(self.trunk.run(frame))

    def answer(self, tensors: Mapping[str, Any]) -> Answer:
        """From `image` and `features`, during the trunk's turn."""
        outputs = {name: self.backend.download(tensor)[0, ...] for name, tensor in self._head(tensors).items()}
        score = float(outputs.pop("score")) if "score" in outputs else None
        return Answer(
            outputs.pop("labels"), score, outputs.pop("confidence", None), outputs.pop("boxes", None), outputs
        )


def with_newest_step(folder: ModelFolder, use: Callable[[Snapshot], Result]) -> Result:
    """Readers take no lock, so a commit may delete the objects of the step in hand. Then the newer step is used."""
    snapshot = folder.load()
    while True:
        try:
            return use(snapshot)
        except DamagedModel:
            if (newer := folder.load()).hash == snapshot.hash:
                raise
            snapshot = newer
