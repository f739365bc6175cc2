"""One committed step, loaded on one backend."""

import threading
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from cil.runtime.arrays import Array, Labels, Pixels
from cil.runtime.engines.backend import Backend, first_line
from cil.runtime.engines.check import check_backbone, check_head, check_resize, probe_image
from cil.runtime.errors import DamagedModel
from cil.runtime.model.folder import ModelFolder, Snapshot
from cil.runtime.vision.images import is_thumbnail, resize_image

MAX_GPU_FRAME_HW = (2160, 3840)  # larger frames are resized on the CPU, which bounds the GPU's memory
Result = TypeVar("Result")


class Answer(NamedTuple):
    labels: Labels  # [H, W], or 0-d for classification
    score: float | None
    confidence: Array | None = None  # [H, W] the probability of each pixel's label. Heads of format 1 give none
    box_votes: Array | None = None  # [n, 6] mask value, score, left, top, right, bottom; None without learned boxes
    extras: Mapping[str, Array] = {}  # the head's other outputs


class Trunk:
    """All that comes before the head. Steps with the same backbone share it."""

    def __init__(self, backend: Backend, snapshot: Snapshot) -> None:
        self.backend, self.size_wh = backend, snapshot.manifest.settings.size
        self.graph_hash = snapshot.manifest.objects["backbone"]
        # A GPU stage owns its output buffers, so frames take turns.
        self.turn: AbstractContextManager[Any] = threading.Lock() if backend.on_gpu else nullcontext()
        graph = snapshot.read("backbone")
        self._backbone = backend.load(graph, "backbone")
        if backend.on_gpu:
            from cil.runtime.engines.resize import resize_graph

            self._resize = backend.load(resize_graph(self.size_wh), "resize")
            check_resize(backend, self._resize, self.size_wh)
            self.probe = check_backbone(backend, self._backbone, graph, self.size_wh)

    @cached_property
    def probe(self) -> dict[str, Array]:
        """A generated `image` and its `features`, as arrays, for trying a head without running the backbone again."""
        return self.run(probe_image(self.size_wh))

    def suits(self, engine: "Engine") -> bool:
        return (self.backend.name, self.graph_hash) == (engine.name, engine.snapshot.manifest.objects["backbone"])

    def run(self, frame: Pixels) -> dict[str, Any]:
        """`image` and `features`, on the backend's device."""
        fits = frame.shape[0] <= MAX_GPU_FRAME_HW[0] and frame.shape[1] <= MAX_GPU_FRAME_HW[1]
        if self.backend.on_gpu and fits and not is_thumbnail(frame, self.size_wh):
            tensors = self._resize({"frame": np.ascontiguousarray(frame)})
        else:
            tensors = {"image": np.ascontiguousarray(resize_image(frame, self.size_wh))[None]}
        return tensors | self._backbone(tensors)


class Engine:
    """On a GPU, every part is compared with ONNX Runtime on the CPU before the engine exists."""

    def __init__(self, backend: Backend, snapshot: Snapshot, earlier: "Engine | None" = None) -> None:
        self.backend, self.snapshot, self.name = backend, snapshot, backend.name
        self.output_names: tuple[str, ...] = ()  # the head's, once it has been rehearsed
        head = snapshot.read("head")
        self.trunk: Trunk = earlier.trunk if earlier and earlier.trunk.suits(self) else Trunk(backend, snapshot)
        self._head = backend.load(head, "head")
        if backend.on_gpu:
            check_head(backend, self._head, head, self.trunk.probe)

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
        """RGB [H, W, 3] of any size, to labels at the model's size. Threads may share an engine.

        `box_votes` is still the head's own [rows, columns, 6], with corners as shares of the frame.
        """
        with self.trunk.turn:
            batch = self._head(self.trunk.run(frame))
            outputs = {name: self.backend.download(tensor)[0, ...] for name, tensor in batch.items()}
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
