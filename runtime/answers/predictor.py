"""`cil.Predictor`: answers from a committed step, without torch."""

import math
import os
from pathlib import Path

import numpy as np
from PIL import Image

from cil.runtime.answers.lookout import Lookout
from cil.runtime.answers.prediction import Prediction
from cil.runtime.answers.region import Region, RoiLike, TileLike
from cil.runtime.answers.verdict import judged
from cil.runtime.arrays import Array, Pixels
from cil.runtime.engines.choice import open_engine
from cil.runtime.engines.engine import Engine, with_newest_step
from cil.runtime.engines.reuse import Reuse
from cil.runtime.errors import CilError
from cil.runtime.model.folder import ModelFolder
from cil.runtime.vision.contrast import ValueRange, is_deep_frame, to_pixels
from cil.runtime.vision.images import read_image, upright_values

ImageLike = str | os.PathLike[str] | Array | Image.Image


class LoadedStep:
    """An engine with the names that belong to it. It never changes, so one answer cannot mix two steps."""

    def __init__(self, engine: Engine, region: Region) -> None:
        self.engine, self.manifest = engine, engine.snapshot.manifest
        self.region = region.for_model(self.manifest.settings)
        self.names, self.hash = self.manifest.names, engine.snapshot.hash
        self.number = len(self.manifest.steps)
        self._lookout = Lookout.of(engine.snapshot, self.region)

    @classmethod
    def open(cls, folder: ModelFolder, engine: str, region: Region, *, threads: int | None = None) -> "LoadedStep":
        return cls(with_newest_step(folder, lambda snapshot: open_engine(snapshot, engine, threads=threads)), region)

    @property
    def reuses(self) -> bool:
        """Whether `predict` takes up a camera's `Reuse`."""
        return self.engine.reuses

    def predict(self, frame: Pixels, reuse: Reuse | None = None, clock: float | None = None) -> Prediction:
        """Without `reuse`, every patch is computed. `clock` is the frame's time in seconds, by default the present."""
        reuse = reuse if self.reuses else None
        run = reuse.runner(self.engine, (self.region, frame.shape), clock) if reuse else self.engine.run
        answer = self.region.small_answer(frame, run)
        area_scale = math.prod(self.region.view_wh(frame)) / math.prod(self.manifest.settings.size)
        prediction = Prediction(
            answer.labels,
            self.names,
            answer.score,
            self.hash,
            self.manifest.classes,
            area_scale,
            answer.confidence,
            answer.box_votes,
            answer.stretch,
            computed=reuse.computed if reuse else 1.0,
            still=reuse is not None and reuse.still,
            fit_boxes="view" in answer.extras,  # the output that earlier heads lack
        )
        x, y, across, down = self.region.box(frame)
        picture = frame[y : y + down, x : x + across]
        obstacle = self._lookout.obstacle(picture, answer.extras.get("view")) if self._lookout else None
        return judged(prediction, answer.extras, obstacle)


class Predictor:
    """Runs the step that `model` holds now; make another to see later steps. Threads may share one.

    `engine` is auto, trt, cuda, cpu, int8 or openvino.
    `roi` is (x, y, width, height), and `tile` is N or (width, height), in pixels.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] = "cil-model",
        *,
        engine: str = "auto",
        roi: RoiLike = None,
        tile: TileLike = None,
    ) -> None:
        self._step = LoadedStep.open(ModelFolder(model), engine, Region.parse(roi, tile))

    @property
    def names(self) -> tuple[str, ...]:
        """Item i names mask value i."""
        return self._step.names

    @property
    def engine(self) -> str:
        """The engine in use, with its precision unless that is fp32: cpu, cpu-int8, trt-fp16 and so on."""
        return self._step.engine.name

    @property
    def model_hash(self) -> str:
        return self._step.hash

    def predict(self, image: ImageLike) -> Prediction:
        """`image` is a file, a PIL image, or a uint8 RGB array [H, W, 3].

        A model that was taught from 16-bit or float images also takes such arrays, grey or RGB.
        """
        return self._step.predict(as_pixels(image, self._step.manifest.settings.value_range))


def as_pixels(image: ImageLike, value_range: ValueRange) -> Pixels:
    if isinstance(image, str | os.PathLike):
        return read_image(Path(image).expanduser(), value_range=value_range)
    if isinstance(image, Image.Image):
        image = to_pixels(upright_values(image, value_range, in_place=False), value_range)
    if not isinstance(image, np.ndarray):
        raise CilError(f"Cannot predict from a {type(image).__name__}. Give a file, a PIL image or a NumPy array.")
    if is_deep_frame(image, value_range):
        return to_pixels(image, value_range)
    if image.dtype != np.uint8 or image.shape[2:] != (3,) or not image.size:
        raise CilError(f"The image is {image.dtype} with shape {image.shape}. Give uint8 RGB with shape (H, W, 3).")
    return image
