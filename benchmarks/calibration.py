"""What a classifier's score means: its calibration on CIFAR-100 50-5, and its scores for CamVid's streets.

Models are learned step by step, and asked through their own head graphs.
"""

import argparse
import shutil
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from feature_cache import remember_features
from trial import print_row

from cil import Learner
from cil.learner.device import choose_device
from cil.learner.mixture.backbone import Backbone
from cil.runtime.arrays import Array
from cil.runtime.engines.cpu import CpuBackend
from cil.runtime.model.folder import ModelFolder
from cil.runtime.vision.images import read_image, resize_image
from cil.tools.evaluate.calibration import BINS

SURE = 0.9


def calibration_error(scores: Array, right: Array) -> float:
    """Expected calibration error: the gap between score and accuracy in equal bins, weighted by their images."""
    bins = np.minimum(scores * BINS, BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, scores - right)).sum() / len(scores))


def sampling_floor(scores: Array) -> float:
    """The error that perfectly calibrated scores would show on as few images."""
    draws = np.random.default_rng(0).random((200, len(scores)))
    return float(np.mean([calibration_error(scores, draw < scores) for draw in draws]))


def learn(model: Path, paths: Sequence[Path]) -> None:
    with TemporaryDirectory() as step:
        for path in paths:
            (folder := Path(step, path.parent.name)).mkdir(exist_ok=True)
            shutil.copy(path, folder)
        Learner(model).learn(step)


def answers(model: Path, paths: Sequence[Path]) -> tuple[Array, Array]:
    """Each image's class name and score."""
    step = ModelFolder(model).load()
    settings, head = step.manifest.settings, CpuBackend().load(step.read("head"), "head")
    backbone = Backbone(settings, step, choose_device("cpu")).exact
    features = [backbone(torch.tensor(resize_image(read_image(path), settings.size)[None])) for path in paths]
    outputs = head({"features": torch.cat(features).numpy()})
    return np.array(step.manifest.names)[outputs["labels"]], outputs["score"]


def report(title: str, model: Path, known: Sequence[Path], *strangers: Sequence[Path]) -> None:
    names, scores = answers(model, known)
    right = names == [path.parent.name for path in known]
    shares = [right.mean(), scores.mean(), calibration_error(scores, right), sampling_floor(scores)]
    shares.append((scores[right] > SURE).mean())
    shares += [(answers(model, paths)[1] > SURE).mean() for paths in strangers]
    print_row(title, len(known), *(100 * float(share) for share in shares))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds camvid and cifar100, each with train and test")
    parser.add_argument("work", type=Path, help="for models and cached features")
    parser.add_argument("--train", type=int, default=30, help="most training images a class in 50-5")
    parser.add_argument("--test", type=int, default=20, help="most test images a class in 50-5")
    parser.add_argument("--frames", type=int, default=233, help="CamVid test frames, evenly spaced")
    arguments = parser.parse_args()
    remember_features(arguments.work / "features")
    cifar, models = arguments.data / "cifar100", arguments.work / "calibration"
    names = sorted(path.name for path in (cifar / "train").iterdir())
    shutil.rmtree(models, ignore_errors=True)

    def images(split: str, classes: Sequence[str], most: int | None = None) -> list[Path]:
        return [path for name in classes for path in sorted((cifar / split / name).iterdir())[:most]]

    frames = sorted((arguments.data / "camvid/test/images").iterdir())
    streets = [frames[number * len(frames) // arguments.frames] for number in range(arguments.frames)]
    columns = ("Accuracy", "Mean score", "Calibration error", "Its floor", f"Right answers over {SURE}")
    print_row("Model", "Images", *columns, f"Streets over {SURE}", f"Other classes over {SURE}")
    learn(models / "five", images("train", names[:5]))
    report("5 classes", models / "five", images("test", names[:5]), streets, images("test", names[5:], arguments.test))
    for classes in (names[:50], *(names[start : start + 5] for start in range(50, len(names), 5))):
        learn(models / "50-5", images("train", classes, arguments.train))
    report("50-5", models / "50-5", images("test", names, arguments.test), streets)


if __name__ == "__main__":
    main()
