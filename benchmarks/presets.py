"""The presets on VOC 15-1: a table of accuracy, speed and bytes, and the plot WORK/accuracy-by-step.png."""

import time
from pathlib import Path
from statistics import mean, median

import numpy as np
import torch
from matplotlib.figure import Figure
from PIL import Image
from timing import time_cil
from trial import Trial, command_line, print_row

from cil.learner.data.scoring import score_dataset
from cil.learner.mixture.recipe import PRESETS
from cil.learner.star.network import DeepLabV3
from cil.runtime.model.folder import ModelFolder
from cil.runtime.progress import progress_bars


@torch.inference_mode()
def deeplab_seconds(passes: int = 8) -> list[float]:
    """The forward pass alone, at 512 px in fp32."""
    network, image, times = DeepLabV3("resnet101", 21).eval(), torch.randn(1, 3, 512, 512), []
    for _ in range(1 + passes):
        start = time.perf_counter()
        network(image)
        times.append(time.perf_counter() - start)
    return times[1:]


def measure(trial: Trial, preset: str) -> None:
    """The score is that of the masks which the timed `cil predict` wrote."""
    model, out, truth = trial.last_model("15-1", preset=preset), trial.model("masks"), trial.truth
    reference = deeplab_seconds()
    seconds = time_cil("predict", truth.where, "--out", out, "--model", model).seconds / len(truth.samples)
    reference += deeplab_seconds()
    step = ModelFolder(model).load()
    masks = (np.asarray(Image.open(out / f"{Path(sample.name).stem}.png")) for sample in truth.samples)
    miou = score_dataset(truth, step.manifest.names, lambda _: next(masks), progress_bars(show=False)).overall
    speed = f"{1000 * seconds:.0f} against {1000 * median(reference):.0f}", median(reference) / seconds
    print_row(
        preset, miou, *speed, *(f"{len(part):,}" for part in (step.data, step.read("head"), step.read("backbone")))
    )


def plot(trial: Trial, path: Path) -> None:
    def score(model: Path) -> tuple[tuple[str, ...], float]:
        names, scores = ModelFolder(model).load().manifest.names[1:], trial.score(model).by_class
        return names, mean(scores[name] for name in names)

    ours = [score(model) for model in trial.protocol("15-1")]
    curves = {
        "all at once (joint training)": [score(trial.learn(trial.model("joint"), names)) for names, _ in ours],
        "cil, step by step": ours,
        "plain fine-tuning": [score(model) for model in trial.protocol("15-1", options={"replay": "off"})],
    }
    figure = Figure(figsize=(6.4, 3.6), layout="constrained")
    axes = figure.subplots()
    for (label, points), style in zip(curves.items(), ("k--", "C0-o", "C3-s"), strict=True):
        axes.plot([len(names) for names, _ in points], [value for _, value in points], style, label=label)
    axes.set(title="VOC-1349, 15-1", xlabel="Classes learned", ylabel="Mean IoU of those classes", ylim=(0, 85))
    axes.legend(loc="center right")
    axes.grid(alpha=0.3)
    figure.savefig(path, dpi=110)


def main() -> None:
    arguments = command_line(__doc__, *PRESETS, "plot")
    trial = arguments.trial("voc")
    print_row("Preset", "mIoU", "ms an image", "Times DeepLabv3-R101", "Store bytes", "Head bytes", "Backbone bytes")
    for part in arguments.only:
        if part == "plot":
            plot(trial, arguments.work / "accuracy-by-step.png")
        else:
            measure(trial, part)


if __name__ == "__main__":
    main()
