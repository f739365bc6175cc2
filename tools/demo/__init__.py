"""An inspection from good parts, and then classes step by step, on generated scenes with the real backbone."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from cil.learner.steps.learner import Learner
from cil.runtime.answers.region import Region
from cil.runtime.errors import CilError
from cil.tools.audit.run import audit_path
from cil.tools.demo.inspection import run_inspection
from cil.tools.evaluate import evaluate_model
from cil.tools.predict import predict_into
from cil.tools.scenes import write_segmentation

STEPS = (("ball", "crate"), ("cone",))
LEFT_TO_LEARN = ("nut",)
IMAGES = 20
MARK = ".cil-demo"
OUTPUTS = ("cil-model", "cil-model.onnx", "data", "inspection", "predictions")


@dataclass(frozen=True)
class Demo:
    iou: dict[str, float]
    store_bytes: int
    audit_ok: bool
    overlays: str
    verdicts: dict[str, str]


def run_demo(out: Path, *, device: str, weights: Path | None, say: Callable[[str], None]) -> Demo:
    _clear(out)
    verdicts = run_inspection(out / "inspection", device=device, weights=weights, say=say)
    say("A second model now learns objects, step by step.")
    model, data = out / "cil-model", out / "data"
    learner, known = Learner(model, device=device, weights=weights, progress=True), list[str]()
    for number, names in enumerate(STEPS, start=1):
        folder = write_segmentation(data / f"step{number}", names, IMAGES, unlabelled=known)
        report = learner.learn(folder)
        shutil.rmtree(folder)
        say(f"Step {number}: learned {', '.join(names)} on {report.device} in {report.seconds:.1f} s; images deleted.")
        known += names
    say(f"Exported {learner.export('onnx', out / 'cil-model.onnx')}")
    write_segmentation(data / f"step{len(STEPS) + 1}", LEFT_TO_LEARN, IMAGES, unlabelled=known)
    test = write_segmentation(data / "test", known, 6, seed=1)
    predict_into(test, out / "predictions", model, "auto", Region.parse(None, None), overlay=True)
    audit, scores = audit_path(model), evaluate_model(model, test, "auto").scores
    return Demo(scores.by_class, audit.store_bytes, audit.ok, str(out / "predictions" / "overlays"), verdicts)


def _clear(out: Path) -> None:
    """Only what an earlier demo wrote is ever deleted."""
    if not (out / MARK).exists() and out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise CilError(f"{out} exists and is not an earlier demo. Give --out a new or empty folder.")
    out.mkdir(parents=True, exist_ok=True)
    (out / MARK).touch()
    for path in (out / name for name in OUTPUTS):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
