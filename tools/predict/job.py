"""One run of `cil predict` over its images and videos.

A picture is predicted on a worker thread, then tracked and listed in order, and then drawn on a worker again.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from cil.runtime.answers.overlay import draw_overlay
from cil.runtime.answers.prediction import Prediction
from cil.runtime.answers.predictor import LoadedStep
from cil.runtime.arrays import Pixels
from cil.runtime.errors import CilError
from cil.runtime.inputs import IMAGES_A_SECOND
from cil.runtime.prefetch import prefetch
from cil.runtime.scenes.tally import Tally
from cil.runtime.vision.images import read_image
from cil.tools.predict.outputs import Pictures, Tables, Wanted
from cil.tools.predict.plan import Input
from cil.tools.predict.shapes import draw_shapes

if TYPE_CHECKING:
    from cil.runtime.scenes.scene import Scene
    from cil.runtime.video import VideoFile, VideoFrame


@dataclass(frozen=True, eq=False)
class PredictedImage:
    input: Input
    pixels: Pixels
    prediction: Prediction
    time: float  # seconds into its recording
    frame: "VideoFrame | None" = None
    tally: Tally | None = None


@dataclass
class PredictionRun:
    """An input that cannot be predicted becomes a problem, and the run goes on. A failed write ends it."""

    step: LoadedStep
    wanted: Wanted
    pictures: Pictures
    tables: Tables
    ahead: int  # images or frames in work at once
    advance: Callable[[], object]
    answered: int = 0
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    totals: list[dict[str, Any]] = field(default_factory=list)  # of each recording's zones and lines

    def run_images(self, images: Sequence[Input]) -> None:
        """With zones, the images are the frames of one recording, as they are for the server."""

        def write_overlay(answer: PredictedImage) -> None:
            self.pictures.write_overlay(answer.input.stem, self._draw(answer))

        scene = self._new_scene() if self.wanted.layout and images else None
        for _ in prefetch(write_overlay, self._follow(self._answer_images(images), scene, "."), self.ahead):
            pass

    def run_video(self, item: Input, video: "VideoFile") -> None:
        from cil.runtime.video import VideoWriter

        def draw(answer: PredictedImage) -> tuple[Pixels, float, float | None]:
            return np.asarray(self._draw(answer)), answer.time, answer.frame.duration if answer.frame else None

        scene = self._new_scene() if self.wanted.needs_tracks else None
        answers = self._follow(self._answer_frames(item, video), scene, item.path)
        target = self.pictures.overlay_path(item.stem, ".mp4")
        with VideoWriter(target, video.rate, like=video) as writer:
            for picture, time, duration in prefetch(draw, answers, self.ahead):
                writer.write(picture, time, duration)
        self.notes += video.notes
        if writer.refitted:
            self.notes.append(f"{item.file} changes its size. In {target}, all frames are fitted into the first size.")

    def _answer_images(self, images: Sequence[Input]) -> Iterator[PredictedImage]:
        def run(numbered: tuple[int, Input]) -> PredictedImage | str:
            number, image = numbered
            try:
                pixels = read_image(image.file, value_range=self.step.manifest.settings.value_range)
            except CilError as error:
                return str(error)
            if isinstance(result := self._predict(pixels, image.stem), CilError):
                return f"{image.file}: {result}"
            return PredictedImage(image, pixels, result, number / IMAGES_A_SECOND)

        for result in prefetch(run, enumerate(images), self.ahead):
            self.advance()
            if isinstance(result, str):
                self.problems.append(result)
            else:
                yield result

    def _answer_frames(self, item: Input, video: "VideoFile") -> Iterator[PredictedImage]:
        def run(frame: "VideoFrame") -> PredictedImage | CilError:
            result = self._predict(frame.pixels, item.frame_stem(frame.number))
            return (
                result
                if isinstance(result, CilError)
                else PredictedImage(item, frame.pixels, result, frame.time, frame)
            )

        frames, refusals = video.frames(self.step.manifest.settings.value_range), Counter[str]()
        for position, result in enumerate(prefetch(run, frames, self.ahead)):
            self.advance()
            if isinstance(result, PredictedImage):
                yield result
            elif position == 0:  # a mistake in the flags, which need not wait for hours of video
                self.problems.append(f"{item.file}: {result}")
                return
            else:
                refusals[str(result)] += 1
        self.problems += [f"{item.file}, {count:,} of its frames: {cause}" for cause, count in refusals.items()]

    def _predict(self, pixels: Pixels, stem: str) -> Prediction | CilError:
        try:
            prediction = self.step.predict(pixels)
        except CilError as error:  # such as a frame too small for --roi
            return error
        self.pictures.write_masks(stem, prediction)
        if self.wanted.needs_tracks:
            _ = prediction.objects  # found here, so that the thread that keeps the order has less to do
        return prediction

    def _follow(self, answers: Iterable[PredictedImage], scene: "Scene | None", path: str) -> Iterator[PredictedImage]:
        """Lists every answer, and yields those that are to be drawn."""
        for number, answer in enumerate(answers):
            if scene and number == 0:
                height, width = answer.pixels.shape[:2]
                self.notes += scene.layout.unseen_shapes(width, height)
            tally = scene.update(answer.prediction, answer.time) if scene else None
            frame = answer.frame.number if answer.frame else None
            self.tables.add(answer.input.path, frame, answer.prediction, tally.objects if tally else None)
            self.answered += 1
            if self.wanted.overlay:
                yield replace(answer, tally=tally)
        if scene and self.wanted.layout:
            scene.finish()
            self.totals.append({"path": path, **scene.totals()})

    def _draw(self, answer: PredictedImage) -> Image.Image:
        image = draw_overlay(answer.pixels, answer.prediction, answer.tally.objects if answer.tally else None)
        if answer.tally and self.wanted.layout:
            draw_shapes(image, self.wanted.layout, answer.tally)
        return image

    def _new_scene(self) -> "Scene":
        from cil.runtime.scenes.scene import Scene  # SciPy is slow to import, and masks alone do not need it

        return Scene(self.wanted.layout) if self.wanted.layout else Scene()
