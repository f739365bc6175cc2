"""What a camera made of one frame."""

from dataclasses import dataclass

from cil.runtime.answers.prediction import Prediction
from cil.runtime.answers.predictor import LoadedStep
from cil.runtime.scenes.tally import Tally
from cil.runtime.video.feed import Frame


@dataclass(frozen=True, eq=False)
class FrameResult:
    camera: str
    number: int  # counts this camera's results, from 1
    frame: Frame
    step: LoadedStep | None = None  # None, like all that follows, while there is no model
    prediction: Prediction | None = None
    tally: Tally | None = None  # None for a classifier
    still: bool = False  # the scene has not changed, so the prediction is an earlier frame's
    engine_seconds: float | None = None  # from the frame to its labels
