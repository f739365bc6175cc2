"""The loop of an inspection: good parts, a flag, a name, a verdict."""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

from cil.learner.data.frames import Frame, Mark
from cil.learner.steps.learner import Learner
from cil.runtime.answers.predictor import Predictor
from cil.runtime.answers.region import Region
from cil.runtime.arrays import Pixels
from cil.tools.demo.parts import PIT, draw_part
from cil.tools.predict import predict_into

SIZE_WH = (196, 140)
GOOD_PARTS = 20


def run_inspection(out: Path, *, device: str, weights: Path | None, say: Callable[[str], None]) -> dict[str, str]:
    """Leaves a model and overlays in `out`, and returns each part's verdict with its reason."""
    model, rng = out / "cil-model", np.random.default_rng(0)
    learner, verdicts = Learner(model, device=device, weights=weights, progress=True), dict[str, str]()

    def judge(title: str, image: Pixels) -> None:
        prediction = Predictor(model).predict(image)
        verdicts[title] = ", ".join(filter(None, (prediction.verdict, prediction.reason)))
        say(f"{title.capitalize()}: {verdicts[title]}")
        with TemporaryDirectory() as folder:
            Image.fromarray(image).save(path := Path(folder, "part.png"))
            predict_into(path, out / title.replace(" ", "-"), model, "auto", Region.parse(None, None), overlay=True)

    learner.learn([Frame(draw_part(SIZE_WH, rng)[0]) for _ in range(GOOD_PARTS)], good=True, size=SIZE_WH)
    say(f"Learned {GOOD_PARTS} good parts, without labels.")
    flagged, outline = draw_part(SIZE_WH, rng, PIT)
    judge("spotted part", flagged)
    # On the page a click gives the outline. The generator's own saves the demo a second download.
    learner.learn([Frame(flagged, [Mark("pit", mask=outline)])])
    say('Named that spot "pit", as a click on the live page does.')
    judge("next spotted part", draw_part(SIZE_WH, rng, PIT)[0])
    judge("good part", draw_part(SIZE_WH, rng)[0])
    return verdicts
