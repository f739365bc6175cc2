"""One run of `cil predict` over its images and videos."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from cil.runtime.arrays import Pixels
from cil.runtime.errors import CilError
from cil.runtime.images import read_image
from cil.runtime.overlay import draw_overlay
from cil.runtime.predictor import LoadedStep, Prediction
from cil.runtime.prefetch import prefetch
from cil.tools.predict.outputs import Pictures, Tables
from cil.tools.predict.plan import Input

if TYPE_CHECKING:
    from cil.runtime.video import VideoFile, VideoFrame

Answer = tuple["VideoFrame", Prediction]


@dataclass
class Job:
    """An input that cannot be predicted becomes a problem, and the run goes on. A failed write ends it."""

    step: LoadedStep
    pictures: Pictures
    tables: Tables
    ahead: int  # images or frames in work at once
    advance: Callable[[], object]
    note: Callable[[str], object]
    answered: int = 0
    problems: list[str] = field(default_factory=list)

    def run_images(self, images: Sequence[Input]) -> None:
        for image, result in zip(images, prefetch(self._run_image, images, self.ahead), strict=True):
            if isinstance(result, CilError):
                self.problems.append(str(result))
            else:
                self.tables.add(image.path, None, result)
                self.answered += 1
            self.advance()

    def _run_image(self, image: Input) -> Prediction | CilError:
        try:
            pixels = read_image(image.file, value_range=self.step.manifest.settings.value_range)
        except CilError as error:
            return error
        try:
            prediction = self.step.predict(pixels)
        except CilError as error:
            return CilError(f"{image.file}: {error}")
        self.pictures.write(image.stem, prediction, over=pixels)
        return prediction

    def run_video(self, item: Input, video: "VideoFile") -> None:
        from cil.runtime.video import VideoWriter

        def draw(answer: Answer) -> tuple["VideoFrame", Pixels]:
            frame, prediction = answer
            return frame, np.asarray(draw_overlay(frame.pixels, prediction))

        target = self.pictures.overlay_path(item.stem, ".mp4")
        wanted = (answer for answer in self._answer_frames(item, video) if self.pictures.overlays)
        with VideoWriter(target, video.rate, like=video) as writer:
            for frame, picture in prefetch(draw, wanted, self.ahead):
                writer.write(picture, frame.time, frame.duration)
        for note in video.notes:
            self.note(note)
        if writer.refitted:
            self.note(f"{item.file} changes its size. In {target}, all frames are fitted into the size of the first.")

    def _answer_frames(self, item: Input, video: "VideoFile") -> Iterator[Answer]:
        def run_frame(frame: "VideoFrame") -> tuple["VideoFrame", Prediction | CilError]:
            try:
                prediction = self.step.predict(frame.pixels)
            except CilError as error:  # such as a frame too small for --roi
                return frame, error
            self.pictures.write(item.frame_stem(frame.number), prediction)
            return frame, prediction

        frames, refusals = video.frames(self.step.manifest.settings.value_range), Counter[str]()
        for position, (frame, result) in enumerate(prefetch(run_frame, frames, self.ahead)):
            self.advance()
            if not isinstance(result, CilError):
                self.tables.add(item.path, frame.number, result)
                self.answered += 1
                yield frame, result
            elif position == 0:  # a mistake in the flags, which need not wait for hours of video
                self.problems.append(f"{item.file}: {result}")
                return
            else:
                refusals[str(result)] += 1
        self.problems += [f"{item.file}, {count:,} of its frames: {cause}" for cause, count in refusals.items()]
