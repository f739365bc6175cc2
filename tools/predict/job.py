"""One run of `cil predict` over its images and videos.

A picture is predicted and its masks are written on worker threads. Then it is tracked, judged and listed in order,
and drawn on a worker again.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from cil.runtime.answers.overlay import Tags, draw_overlay
from cil.runtime.answers.prediction import Prediction
from cil.runtime.answers.predictor import LoadedStep
from cil.runtime.arrays import Pixels
from cil.runtime.engines.reuse import Reuse
from cil.runtime.errors import CilError
from cil.runtime.inputs import IMAGES_A_SECOND
from cil.runtime.prefetch import prefetch
from cil.runtime.scenes.layout import Layout
from cil.runtime.scenes.rules import CANNOT_JUDGE, Judgement, judge
from cil.runtime.scenes.scene import Scene
from cil.runtime.scenes.tally import Tally
from cil.runtime.vision.images import read_image
from cil.runtime.wording import count
from cil.tools.predict.outputs import Pictures, Wanted
from cil.tools.predict.plan import Input
from cil.tools.predict.shapes import draw_layout, draw_verdict
from cil.tools.predict.tables import Tables

if TYPE_CHECKING:
    from cil.runtime.video import VideoFile, VideoFrame

MIXED_SIZES = (
    "The images differ in size, and the zones and the scale are stretched from the first that holds them. "
    "If they show one view, give the size that these were drawn on as `frame`."
)


@dataclass(frozen=True, eq=False)
class PredictedImage:
    input: Input
    pixels: Pixels
    prediction: Prediction
    time: float  # seconds into its recording
    frame: "VideoFrame | None" = None
    layout: Layout | None = None  # as it was applied
    tally: Tally | None = None
    judgement: Judgement | None = None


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
    verdicts: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    totals: list[dict[str, Any]] = field(default_factory=list)  # of each recording's zones and lines

    def run_images(self, images: Sequence[Input]) -> None:
        """With shapes to count in, the images are the frames of one recording, as they are for the server."""

        def write_overlay(answer: PredictedImage) -> None:
            self.pictures.write_overlay(answer.input.stem, self._draw(answer))

        scene = Scene(self._layout) if self.wanted.counts_images and len(images) > 1 else None
        for _ in prefetch(write_overlay, self._follow(self._answer_images(images), scene, "."), self.ahead):
            pass

    def run_video(self, item: Input, video: "VideoFile") -> None:
        from cil.runtime.video import VideoWriter

        def draw(answer: PredictedImage) -> tuple[Pixels, float, float | None]:
            return np.asarray(self._draw(answer)), answer.time, answer.frame.duration if answer.frame else None

        segments = self.step.manifest.settings.task == "segmentation"
        scene = Scene(self._layout) if self.wanted.needs_objects and segments else None
        answers = self._follow(self._answer_frames(item, video), scene, item.path)
        target = self.pictures.overlay_path(item.stem, ".mp4")
        with VideoWriter(target, video.rate, like=video) as writer:
            for picture, time, duration in prefetch(draw, answers, self.ahead):
                writer.write(picture, time, duration)
        self.notes += video.notes
        if writer.refitted:
            self.notes.append(f"{item.file} changes its size. In {target}, all frames are fitted into the first size.")

    @property
    def _layout(self) -> Layout:
        return self.wanted.layout or Layout()

    def _answer_images(self, images: Sequence[Input]) -> Iterator[PredictedImage]:
        def run(numbered: tuple[int, Input]) -> PredictedImage | str:
            number, image = numbered
            try:
                pixels = read_image(image.file, value_range=self.step.manifest.settings.value_range)
            except CilError as error:
                return str(error)
            if isinstance(result := self._predict(pixels), CilError):
                return f"{image.file}: {result}"
            self._write(image.stem, result)
            return PredictedImage(image, pixels, result, number / IMAGES_A_SECOND)

        for result in prefetch(run, enumerate(images), self.ahead):
            self.advance()
            if isinstance(result, str):
                self.problems.append(result)
            else:
                yield result

    def _answer_frames(self, item: Input, video: "VideoFile") -> Iterator[PredictedImage]:
        def run(early: "tuple[VideoFrame, Prediction | CilError | None]") -> PredictedImage | CilError:
            frame, result = early
            if isinstance(result := result or self._predict(frame.pixels), CilError):
                return result
            self._write(item.frame_stem(frame.number), result)
            return PredictedImage(item, frame.pixels, result, frame.time, frame)

        # Reuse needs the frames in order, so then this thread runs the engine, and the workers do the rest.
        reuse = Reuse() if self.wanted.reuses and self.step.reuses else None
        frames = video.frames(self.step.manifest.settings.value_range)
        begun = ((frame, self._predict(frame.pixels, reuse, frame.time) if reuse else None) for frame in frames)
        refusals = Counter[str]()
        for position, result in enumerate(prefetch(run, begun, self.ahead)):
            self.advance()
            if isinstance(result, PredictedImage):
                yield result
            elif position == 0:  # a mistake in the flags, which need not wait for hours of video
                self.problems.append(f"{item.file}: {result}")
                return
            else:
                refusals[str(result)] += 1
        self.problems += [f"{item.file}, {number:,} of its frames: {cause}" for cause, number in refusals.items()]

    def _predict(self, pixels: Pixels, reuse: Reuse | None = None, time: float | None = None) -> Prediction | CilError:
        try:
            return self.step.predict(pixels, reuse, time)
        except CilError as error:  # such as a frame too small for --roi
            return error

    def _write(self, stem: str, prediction: Prediction) -> None:
        self.pictures.write_masks(stem, prediction)
        if self.wanted.needs_objects:
            _ = prediction.objects  # found here, so that the thread that keeps the order has less to do

    def _follow(self, answers: Iterable[PredictedImage], scene: Scene | None, path: str) -> Iterator[PredictedImage]:
        """Lists every answer, and yields those that are to be drawn."""
        sizes, declined, layout, roi = set(), 0, self._layout, self.step.region.roi_xywh
        for answer in answers:
            prediction, (height, width) = answer.prediction, answer.pixels.shape[:2]
            tally = scene.update(prediction, answer.time) if scene else None
            layout = tally.layout if tally else layout.used_at(width, height)
            if (width, height) not in sizes:
                sizes.add((width, height))
                self.notes += layout.problems(prediction.classes, (width, height), roi)
                if len(sizes) == 2 and not scene and (layout.zones or layout.scale) and not layout.frame:
                    self.notes.append(MIXED_SIZES)
            judgement = judge(prediction, layout, roi)
            frame = answer.frame.number if answer.frame else None
            self.tables.add_answer(answer.input.path, frame, prediction, judgement)
            if self.wanted.objects:
                objects = tally.objects if tally else layout.admitted(prediction.objects, width, height)
                found = [*objects, *prediction.unfamiliar_places]
                self.tables.add_objects(answer.input.path, frame, found, layout.mm_per_pixel(width, height))
            self.answered += 1
            self.verdicts.update(filter(None, [judgement.verdict]))
            declined += prediction.verdict == CANNOT_JUDGE
            if self.wanted.overlay:
                yield replace(answer, layout=layout, tally=tally, judgement=judgement)
        if scene and self.wanted.totals:
            scene.finish()
            doubts = scene.doubts
            if declined and self._layout.shapes:
                doubts.append(f"The model could not judge {count(declined, 'frame')}. verdicts.csv says which and why.")
            self.totals.append({"path": path, **scene.totals(), "doubts": doubts})
            self.notes += [
                f"The counts{'' if path == '.' else f' of {path}'} may be wrong. {doubt}" for doubt in doubts
            ]

    def _draw(self, answer: PredictedImage) -> Image.Image:
        tally, verdict = answer.tally, answer.judgement and answer.judgement.verdict

        def annotate(image: Image.Image, tags: Tags) -> None:
            if verdict:
                draw_verdict(image, tags, verdict)
            draw_layout(image, tags, answer.layout or self._layout, tally)

        return draw_overlay(answer.pixels, answer.prediction, tally.objects if tally else None, annotate)
