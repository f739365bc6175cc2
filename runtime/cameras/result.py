"""What a camera made of one frame."""

from collections.abc import Sequence
from dataclasses import dataclass

from cil.runtime.answers.prediction import Prediction
from cil.runtime.answers.predictor import LoadedStep
from cil.runtime.cameras.account import State
from cil.runtime.scenes.tally import Change, Tally
from cil.runtime.video.feed import Frame


@dataclass(frozen=True, eq=False)
class FrameResult:
    camera: str
    number: int  # counts this camera's results, from 1
    frame: Frame
    step: LoadedStep | None = None  # None, like all that follows, while there is no model
    prediction: Prediction | None = None
    tally: Tally | None = None  # None for a classifier, and for a frame that cannot be judged
    engine_seconds: float | None = None  # from the frame to its labels
    state: State = "live"
    verdict: str | None = None  # "cannot judge" follows `state`, except on a triggered frame
    reason: str | None = None
    trigger: int | None = None  # the number of the trigger that it answers
    changes: Sequence[Change] = ()  # the tally's, after those of the tracks that an outage has ended
    mm_per_pixel: float | None = None
