"""The time and memory of whole `cil learn` commands on VOC, as ratios within this run."""

import shutil
import time
from pathlib import Path
from statistics import median

import numpy as np
import torch
from PIL import Image
from timing import Cost, time_cil
from trial import Trial, command_line, print_row

from cil import Learner
from cil.learner.backbones.vit import Vit
from cil.learner.device import choose_device
from cil.learner.mixture.backbone import Backbone
from cil.runtime.model.folder import ModelFolder
from cil.runtime.vision.images import read_image, resize_image

UNCACHED = Vit.__call__
REPEATS = 5  # of each short command
SPLIT = 10  # each VOC class becomes this many in the large model


def learn(trial: Trial, folder: Path, start: Path | None = None) -> Cost:
    return time_cil("learn", "--new-classes", folder, "--model", trial.model("timed", start))


def bare_seconds(model: Path, folder: Path) -> float:
    """The learner's own backbone, in its precision, on images that are decoded and resized already."""
    step = ModelFolder(model).load()
    settings, device = step.manifest.settings, choose_device("auto")
    images = [resize_image(read_image(path), settings.size) for path in (folder / "images").iterdir()]
    cached, Vit.__call__ = Vit.__call__, UNCACHED  # type: ignore[method-assign]
    start = time.perf_counter()
    for features, _ in Backbone(settings, step, device).features((image, None) for image in images):
        features[0, 0].item()  # waits for a GPU
    Vit.__call__ = cached  # type: ignore[method-assign]
    return time.perf_counter() - start


def large_step(trial: Trial, names: list[str]) -> None:
    few, many = (learn(trial, trial.folder(names, most)) for most in (50, 500))
    bare = bare_seconds(trial.work / "models" / "timed", trial.folder(names, 500))
    compare("Seconds for 500 images, and for the bare backbone", many.seconds, bare)
    compare("Peak MiB for 500 images, and for 50", many.peak_mib, few.peak_mib)


def small_step(trial: Trial, names: list[str]) -> None:
    folder = trial.folder(names[19:], 10)
    small, large = trial.learn(trial.model("small"), names[:19]), trial.model("large")
    Learner(large).learn(split_classes(trial.folder(names), names, trial.model("split-folder")))
    times = [[learn(trial, folder, model).seconds for model in (small, large)] for _ in range(REPEATS)]
    on_small, on_large = map(median, zip(*times, strict=True))
    compare(
        "Seconds to add a class from 10 images, and to relearn 20", on_small, learn(trial, trial.folder(names)).seconds
    )
    compare(f"The same with {len(ModelFolder(large).load().manifest.classes)} classes, and with 19", on_large, on_small)


def split_classes(source: Path, names: list[str], out: Path) -> Path:
    """Each class's images are dealt out to SPLIT classes."""
    shutil.copytree(source, out, symlinks=True)
    parts = [f"{name} {part}" for name in names for part in range(SPLIT)]
    (out / "classes.txt").write_text("\n".join(["background", *parts]), encoding="utf-8")
    dealt = np.zeros(len(names), int)
    for path in sorted((out / "masks").iterdir()):
        mask, table = np.asarray(Image.open(path)), np.arange(256, dtype=np.uint8)
        table[1 : len(names) + 1] = 1 + SPLIT * np.arange(len(names)) + dealt % SPLIT
        dealt += np.isin(np.arange(1, len(names) + 1), mask)
        Image.fromarray(table[mask]).save(path)
    return out


def compare(work: str, ours: float, other: float) -> None:
    print_row(work, ours, other, f"{ours / other:.3f}")


def main() -> None:
    parts = {"large": large_step, "small": small_step}
    arguments = command_line(__doc__, *parts)
    trial = arguments.trial("voc")
    print(f"{choose_device('auto')}, {torch.get_num_threads()} threads")
    for name in arguments.only:
        parts[name](trial, trial.names)


if __name__ == "__main__":
    main()
