"""The mixture method, behind the interface of learner/method.py."""

from dataclasses import replace

from cil.learner.method import Outcome, Step
from cil.learner.mixture.backbone import Backbone
from cil.learner.mixture.classifier.step import learn_classification
from cil.learner.mixture.recipe import Recipe, configure
from cil.learner.mixture.segmenter.step import learn_segmentation
from cil.runtime.errors import CilError

__all__ = ["configure", "learn"]
OPTIONS = {"replay": ("on", "off"), "features": ("blended", "plain")}


def learn(step: Step) -> Outcome:
    _check_options(step)
    backbone = Backbone(step.manifest.settings, step.previous, step.device, step.weights, step.resident)
    run = learn_segmentation if step.data.task == "segmentation" else learn_classification
    with step.device.explaining_full_memory():
        outcome = run(step, backbone, replay=step.options.get("replay") != "off")
    notes = () if step.epochs is None else ("mixture looks at each image once, so --epochs changes nothing.",)
    return replace(outcome, notes=notes)


def _check_options(step: Step) -> None:
    for name, value in step.options.items():
        if value not in OPTIONS.get(name, ()):
            known = " and ".join(f"{option}={'|'.join(values)}" for option, values in OPTIONS.items())
            raise CilError(f"mixture does not take --set {name}={value}. Its options are {known}.")
    fixed = "blended" if Recipe.of(step.manifest.settings).neighbour_share else "plain"
    if (asked := step.options.get("features", fixed)) != fixed:
        raise CilError(
            f"--set features={asked} contradicts this model, whose features are {fixed}. "
            "Leave it out, or start another segmentation model with --model."
        )
